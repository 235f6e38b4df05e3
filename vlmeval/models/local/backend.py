"""Order requests so that like ones meet, batch them, and keep one item's failure from spoiling the rest."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from vlmeval.errors import ItemError, first_line
from vlmeval.models.backend import ModelInfo
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local import onednn
from vlmeval.models.local.eligibility import why_not_fast
from vlmeval.models.local.fast import FastPath
from vlmeval.models.local.plain import PlainPath
from vlmeval.models.local.preparing import Preparer, StockEyes
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.local.tree import common_length
from vlmeval.models.local.work import Reply, Work
from vlmeval.options import BackendOptions
from vlmeval.records import Request, Response

_PICTURES_PER_BATCH = 8  # Answers reach the journal a batch at a time, and pictures are slow.


class LocalBackend:
    def __init__(self, model: LoadedModel, options: BackendOptions) -> None:
        self.model, self.prompter, self._options = model, Prompter(model, options.bos), options
        on_cpu = model.network.device.type == "cpu"
        # A pack must fill the matrix units, yet attention within it grows with its square.
        self._pack, self._nodes = (384, 4096) if on_cpu else (2048, 16384)
        self._rows = options.batch_size or 256
        self._onednn = False

    @property
    def info(self) -> ModelInfo:
        return self.model.info

    def cannot(self, request: Request) -> str:
        if request.pictures and not self.info.sees:
            return f"{self.info.name} is a text-only model. Choose text tasks, or a model that sees pictures."
        if request.chat and not self.info.template:
            return f"{self.info.name} has no chat template. Leave out --chat."
        if request.max_new_tokens >= self.info.context:
            return f"the reply may fill the whole context of {self.info.context} tokens. Lower --max-new-tokens."
        if request.window > self.info.context:
            return f"the window is more than the context of {self.info.context} tokens. Lower --window."
        return ""

    def execution(self) -> dict[str, Any]:
        shared = not self._why_plain
        return {
            "device": str(self.model.network.device),
            "path": "shared" if shared else f"plain: {self._why_plain}",
            "batch": f"up to {self._rows} requests, {self._pack} tokens a pass" if shared else "1 request",
            "onednn": self._onednn,
        }

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        batch, nodes, pictures = list[Work](), 0, set[str]()
        for request in _like_with_like(requests):
            digests = {picture.digest for picture in request.pictures}
            if batch and (
                len(batch) >= (1 if self._why_plain else self._rows)
                or nodes >= self._nodes
                or len(pictures | digests) > _PICTURES_PER_BATCH
                or (request.kind == "generate") != (batch[0].request.kind == "generate")
            ):
                yield from self._run(batch)
                batch, nodes, pictures = [], 0, set()
            try:
                work = self._work(request)
            except Exception as error:
                yield request, _failure(error)
                continue
            nodes += _new_nodes(work, batch[-1] if batch else None)
            batch.append(work)
            pictures |= digests
        if batch:
            yield from self._run(batch)

    def _run(self, batch: list[Work]) -> Iterator[tuple[Request, Response]]:
        try:
            with torch.inference_mode():
                responses, smaller = self._respond(batch), False
        except Exception as error:
            responses = [_failure(error, work.prompt) for work in batch]
            smaller = _out_of_memory(error) and self._shrink()
        if any(response.error for response in responses):
            self._release()
        if smaller:
            for half in filter(None, (batch[: len(batch) // 2], batch[len(batch) // 2 :])):
                yield from self._run(half)
            return
        for work, response in zip(batch, responses, strict=True):
            if response.error and len(batch) > 1:  # A NaN spreads to the other items of its pass, so try it alone.
                yield from self._run([work])
            else:
                yield work.request, response

    @torch.inference_mode()
    def _work(self, request: Request) -> Work:
        try:
            return self._prepare(request)
        except Exception as error:
            if not _out_of_memory(error):
                raise
        self._release()  # The vision encoder may fit without the last batch's keys and values.
        return self._prepare(request)

    def _release(self) -> None:
        if isinstance(self._path, FastPath):
            self._path.forget()

    def _respond(self, batch: list[Work]) -> list[Response]:
        if batch[0].request.kind != "generate":
            return [work.scored(results) for work, results in zip(batch, self._path.score(batch), strict=True)]
        replies = [Reply(work, self.model, self.prompter.lead(work.request)) for work in batch]
        self._path.generate(replies)
        return [reply.response() for reply in replies]

    def _shrink(self) -> bool:
        if not isinstance(self._path, FastPath) or self._pack == 1:
            return False
        self._pack = self._path.pack = self._pack // 2
        self._nodes, self._rows = self._nodes // 2, max(self._rows // 2, 1)
        return True

    @functools.cached_property
    def _why_plain(self) -> str:
        if self._options.plain:
            return "asked for"
        with torch.inference_mode():
            reason = why_not_fast(self.model)
            if not reason and not self.model.borrowed:
                self._onednn = onednn.accelerate(self.model.network, *self.model.encoders)
        return reason

    @functools.cached_property
    def _path(self) -> PlainPath | FastPath:
        return PlainPath(self.model) if self._why_plain else FastPath(self.model, self._pack)

    @functools.cached_property
    def _prepare(self) -> Preparer:
        stock_eyes = StockEyes(self.model) if not self._why_plain and self.model.processor else None
        return Preparer(self.prompter, self.model.eyes or stock_eyes)


def _like_with_like(requests: Sequence[Request]) -> list[Request]:
    """By picture, and then by text. Pictures keep the data's order, which is the quick one to read them in."""
    first_seen: dict[str, int] = {}

    def key(request: Request) -> Any:
        pictures = [first_seen.setdefault(picture.digest, len(first_seen)) for picture in request.pictures]
        return request.kind, pictures, [message.text for message in request.messages]

    return sorted(requests, key=key)


def _new_nodes(work: Work, previous: Work | None) -> int:
    nodes, last = work.request.max_new_tokens // 4, previous.spans[-1].ids if previous and previous.spans else ()
    for span in work.spans:
        nodes, last = nodes + len(span.ids) - common_length(last, span.ids), span.ids
    return nodes


def _out_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "out of memory" in text or "allocate mem" in text


def _failure(error: Exception, prompt: str = "") -> Response:
    if isinstance(error, ItemError):
        return Response(prompt, error=str(error))
    return Response(prompt, error=f"{type(error).__name__}: {first_line(error)}.")


@contextlib.contextmanager
def undisturbed(live: Any) -> Iterator[None]:
    """Leave the random state, and a live model's training mode, as they were."""
    modes = [(module, module.training) for module in live.modules()] if isinstance(live, torch.nn.Module) else []
    with torch.random.fork_rng(devices=[]):  # Only building a model draws numbers, and that is on the CPU.
        try:
            for module, _ in modes:
                module.training = False
            yield
        finally:
            for module, training in modes:
                module.training = training
