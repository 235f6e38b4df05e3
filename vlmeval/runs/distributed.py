"""Several processes under torchrun. Rank 0 is the runner, and the others are more of its backend.

Only rank 0 reads data or writes files, so nodes need share no disk. Work goes out in rounds of some seconds,
and each round's answers are journalled before the next.
"""

import contextlib
import datetime
import functools
import itertools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vlmeval.errors import ItemError, VlmevalError, refuse_all
from vlmeval.languages import tr
from vlmeval.models.backend import Backend, ModelInfo
from vlmeval.models.opening import open_model
from vlmeval.options import ModelOptions
from vlmeval.records import Message, Picture, Request, Response, hashed_content, with_digest
from vlmeval.runs import sharding

_ROUND_SECONDS = 15.0
_FIRST_ROUND_COST = 4000
_MOST_GROWTH = 4  # From one round's budget to the next.


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if _size() > 1 else 0


def _size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "MASTER_ADDR" in os.environ else 1


@contextlib.contextmanager
def process_group(device: str | None) -> Iterator[str | None]:
    """Join torchrun's group if there is one, and yield the device for this process."""
    if _size() == 1:
        yield device
        return
    import torch
    import torch.distributed as dist

    # transformers imports this, and its default arguments would then keep our group alive. The group's threads would
    # outlast Python, and now and then abort a worker that had finished.
    import torch.distributed.nn  # noqa: F401

    if torch.cuda.is_available() and device in (None, "cuda"):
        device = f"cuda:{int(os.environ['LOCAL_RANK']) % torch.cuda.device_count()}"
        torch.cuda.set_device(device)
    # Our messages are Python objects, so GPUs need no NCCL, which some builds lack.
    # The timeout is long because workers wait while rank 0 downloads data or runs a judge.
    dist.init_process_group("gloo", timeout=datetime.timedelta(hours=24))
    try:
        yield device
    except VlmevalError:
        _dismiss()
        raise
    else:
        _dismiss()
    finally:
        dist.destroy_process_group()


def _dismiss() -> None:
    """Being sent None ends a worker's `serve`."""
    if rank() == 0:
        _scatter([None] * _size())


def serve(model: str, options: ModelOptions) -> None:
    """The life of a worker: say which model it has, then answer what it is sent."""
    with contextlib.ExitStack() as stack:
        try:
            backend = stack.enter_context(open_model(model, options))
            greeting: Any = backend.info
        except VlmevalError as error:
            greeting = str(error)
        while (work := _scatter(None)) is not None:
            if work == "greet":
                _gather(greeting)
            else:
                _gather(_answer_in_order(backend, work))


def distribute(backend: Backend) -> Backend:
    """A backend that shares its requests among the workers, once all have shown that they hold the same model."""
    if _size() == 1:
        return backend
    _scatter(["greet"] * _size())
    own = backend.info
    problems = []
    for worker, theirs in enumerate(_gather(own)):
        if isinstance(theirs, str):
            problems.append(tr("Worker {worker}: {cause}", worker=worker, cause=theirs))
        elif (theirs.identity, theirs.settings, theirs.template) != (own.identity, own.settings, own.template):
            problems.append(
                tr(
                    "Worker {worker} has other weights or settings than worker 0. Give each node the same.",
                    worker=worker,
                )
            )
    refuse_all(problems)
    return _Distributed(backend)


@dataclass(frozen=True)
class _Distributed:
    own: Backend

    @property
    def info(self) -> ModelInfo:
        return self.own.info

    def cannot(self, request: Request) -> str:
        return self.own.cannot(request)

    def execution(self) -> dict[str, Any]:
        return self.own.execution() | {"workers": _size()}

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        shards = sharding.shard(requests, _size())
        budget = float(_FIRST_ROUND_COST)
        while any(shards):
            started = time.monotonic()
            parts = [_take(shard, budget) for shard in shards]
            _scatter([[], *map(_with_bytes, parts[1:])])  # Our own part need not travel.
            answers = _gather(_answer_in_order(self.own, parts[0]))
            yield from zip(itertools.chain(*parts), itertools.chain(*answers), strict=True)
            # Costs have no unit of time, so the pace of this round sizes the next.
            seconds = max(time.monotonic() - started, 1e-3)
            budget *= min(_MOST_GROWTH, _ROUND_SECONDS / seconds)


def _take(shard: sharding.Shard, budget: float) -> list[Request]:
    """Remove requests from the front of the shard until their costs reach the budget."""
    taken = []
    spent = 0
    for request, cost in shard:
        if spent >= budget:
            break
        taken.append(request)
        spent += cost
    del shard[: len(taken)]
    return taken


def _answer_in_order(backend: Backend, requests: list[Request]) -> list[Response]:
    """A backend answers in any order, but only the responses are sent back, so position must identify them."""
    answers = {id(request): response for request, response in backend.answer(requests)}
    return [answers[id(request)] for request in requests]


def _with_bytes(requests: list[Request]) -> list[Request]:
    """Requests that carry their pictures, each picture once."""
    distinct = {picture.digest: picture for request in requests for picture in request.pictures}
    carried = {digest: _in_memory(picture) for digest, picture in distinct.items()}

    def carrying(message: Message) -> Message:
        return replace(message, pictures=tuple(carried[picture.digest] for picture in message.pictures))

    return [replace(request, messages=tuple(map(carrying, request.messages))) for request in requests]


def _in_memory(picture: Picture) -> Picture:
    """A picture that can be pickled. An unreadable one carries its error, so that only its own items fail."""
    try:
        read = functools.partial(bytes, hashed_content(picture))
    except (OSError, ItemError) as error:
        read = functools.partial(_fail, error)
    return with_digest(Picture(picture.name, read), picture.digest)


def _fail(error: Exception) -> bytes:
    raise error


def _scatter(parts: list[Any] | None) -> Any:
    """Rank 0 gives a part for each process, and the others give None. Each gets its own part."""
    import torch.distributed as dist

    received: list[Any] = [None]
    with _noticing_loss():
        dist.scatter_object_list(received, parts, src=0)
    return received[0]


def _gather(part: Any) -> list[Any]:
    """Each process gives its part, and rank 0 gets them all."""
    import torch.distributed as dist

    parts: list[Any] = [None] * _size()
    with _noticing_loss():
        dist.gather_object(part, parts if rank() == 0 else None, dst=0)
    return parts


@contextlib.contextmanager
def _noticing_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise OSError(tr("A worker was lost, so the job has stopped")) from error
