"""Answer requests in batches by the path that suits the model, and keep one item's failure from spoiling the rest."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from vlmeval import notices
from vlmeval.errors import ItemError, first_line
from vlmeval.languages import tr
from vlmeval.models.backend import ModelInfo
from vlmeval.models.custom_code.equivalent_stock import checked_length
from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.devices import is_gpu_full, is_out_of_memory, stop_if_faulty
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local import onednn
from vlmeval.models.local.batch_sizing import BatchSizer, Sizes
from vlmeval.models.local.batches import Batch, digests, sorted_for_sharing
from vlmeval.models.local.custom_batches import CustomBatchPath
from vlmeval.models.local.custom_forward import CustomForwardPath
from vlmeval.models.local.eligibility import Sharing, choose_path, has_custom_code
from vlmeval.models.local.kv_reuse import KvReusePath
from vlmeval.models.local.prefix_tree import PrefixTreePath
from vlmeval.models.local.preparing import Preparer, StockVisionTower
from vlmeval.models.local.prompts import Prompter, Tokenised
from vlmeval.models.local.reference import ReferencePath
from vlmeval.models.local.request_queue import RequestQueue
from vlmeval.models.local.vocabulary import check_ids
from vlmeval.models.local.work import Reply, Work
from vlmeval.notices import Notice
from vlmeval.options import BackendOptions
from vlmeval.records import Request, Response

_PICTURES_PER_BATCH = 8  # Answers reach the journal a batch at a time, and pictures are slow.
_BRANCHES_PER_BATCH = 32  # So are replies that are written one after another.


class LocalBackend:
    """Answers with a model in this process, by the fastest path that is known to be exact for it."""

    def __init__(
        self, model: LoadedModel, options: BackendOptions, say: Callable[[Sequence[Notice]], None] | None = None
    ) -> None:
        equivalent = model.find_equivalent() if model.find_equivalent and not options.plain else None
        self._custom_backend = LocalBackend(replace(model, find_equivalent=None), options, say) if equivalent else None
        """For requests that are longer than the self-check that the equivalent stock model passed."""
        model = equivalent or model
        self.model = model
        self.prompter = Prompter(model, options.bos)
        self._options = options
        self._say = say
        self._said_fault = False
        rows = options.batch_size or 256
        if model.network.device.type == "cpu":
            self._sizer = BatchSizer(Sizes(pack=_cpu_pack(model.network), nodes=4096, rows=rows))
        else:
            self._sizer = BatchSizer(Sizes(pack=2048, nodes=16384, rows=rows))
        self._onednn = False

    @functools.cached_property
    def info(self) -> ModelInfo:
        """The template's hash is followed by the ways in which we depart from it, as they change answers too."""
        info = self.model.info
        if not info.template:
            return info
        return replace(info, template=",".join([info.template, *self.prompter.template.departures]))

    def cannot(self, request: Request) -> str:
        if request.pictures and not self.info.sees:
            return tr(
                "{name} is a text-only model. Choose text tasks, or a model that sees pictures.", name=self.info.name
            )
        if request.chat and not self.info.template:
            return tr("{name} has no chat template. Leave out --chat.", name=self.info.name)
        if request.thinking and not (request.chat and self.prompter.template.can_think):
            return tr(
                "--thinking needs a chat template with a switch for it, and {name} is run without one.",
                name=self.info.name,
            )
        if request.max_new_tokens >= self.info.context:
            return tr(
                "the reply may fill the whole context of {context} tokens. Lower --max-new-tokens.",
                context=self.info.context,
            )
        if request.window > self.info.context:
            return tr(
                "the window is more than the context of {context} tokens. Lower --window.", context=self.info.context
            )
        return ""

    def execution(self) -> dict[str, Any]:
        tokens = self._custom_batches.tokens_per_pass if self._custom_batches else self._sizer.sizes.pack
        batch = f"up to {self._most_requests} requests, {tokens} tokens a pass"
        return {
            "device": str(self.model.network.device),
            "path": self._describe_path(),
            "batch": batch if self._sharing or self._custom_batches else "1 request",
            "onednn": self._onednn,
        }

    def _describe_path(self) -> str:
        sharing, reason = self._choice
        if sharing is PrefixTreePath:
            path = "shared"
        elif sharing is KvReusePath:
            path = f"branched: {reason}"
        elif isinstance(self.path, CustomBatchPath):
            path = self.path.describe(reason)
        else:
            path = f"plain: {reason}"
        if self._custom_backend:
            length = checked_length(self.model)
            return f"{path}, in a stock class that agreed with the custom code over {length} tokens"
        return path

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        batch = Batch()
        waiting = RequestQueue(self.prompter, sorted_for_sharing(requests, has_custom_code(self.model.network)))
        while waiting:
            self._look_ahead(waiting)
            request, tokenised = waiting.pop()
            if not self._has_room(batch, request):
                yield from self._run(batch.works, waiting=waiting)
                batch = Batch()
            try:
                work = self._work(request, tokenised)
                check_ids(self.model, work)
            except Exception as error:
                stop_if_faulty(error, self.model.network, self.model.borrowed)
                yield request, _failure(error)
                continue
            if self._custom_backend and _longest(work) > checked_length(self.model):
                yield from self._custom_backend.answer([request])
            else:
                batch.add(work)
        if batch.works:
            yield from self._run(batch.works)

    @torch.inference_mode()
    def _look_ahead(self, requests: Iterable[Request]) -> None:
        # After a failure, as when memory runs out, each picture is encoded alone and any error is its own item's.
        with contextlib.suppress(Exception):
            self._prepare.look_ahead(requests, min(_PICTURES_PER_BATCH, self._sizer.sizes.rows))

    @property
    def _most_requests(self) -> int:
        if self._sharing is PrefixTreePath or self._custom_batches:
            return self._sizer.sizes.rows
        if self._sharing is KvReusePath:
            return min(self._sizer.sizes.rows, _BRANCHES_PER_BATCH)
        return 1

    def _has_room(self, batch: Batch, request: Request) -> bool:
        if not batch.works:
            return True
        custom = self._custom_batches
        is_full = custom.is_full(batch.works) if custom else batch.nodes >= self._sizer.sizes.nodes
        if len(batch.works) >= self._most_requests or is_full:
            return False
        if self._sharing is KvReusePath and batch.pictures != digests(request):
            return False
        if len(batch.pictures | digests(request)) > _PICTURES_PER_BATCH:
            return False
        # A batch either generates or scores.
        batch_generates = batch.works[0].request.kind == "generate"
        return batch_generates == (request.kind == "generate")

    def _run(
        self, batch: list[Work], retry: Sizes | None = None, waiting: RequestQueue | None = None
    ) -> Iterator[tuple[Request, Response]]:
        """Answer a batch. If memory runs out it is tried in halves, and an item that fails is tried alone."""
        sizes = retry or self._sizer.sizes
        out_of_memory = False
        try:
            with torch.inference_mode():
                responses = self._respond(batch, sizes.pack, waiting)
        except Exception as error:
            stop_if_faulty(error, self.model.network, self.model.borrowed)
            responses = [_failure(error, work.prompt) for work in batch]
            out_of_memory = is_out_of_memory(error)
        self._say_fault()
        if not retry:
            self._sizer.note(out_of_memory)
        # Retries wait until here: within `except`, the traceback keeps the failed pass's tensors alive.
        if any(response.error for response in responses):
            self._release()
        if out_of_memory and (self._sharing or self._custom_batches) and sizes.pack > 1:
            middle = len(batch) // 2
            for half in filter(None, (batch[:middle], batch[middle:])):
                yield from self._run(half, sizes.halved())
            return
        for work, response in zip(batch, responses, strict=True):
            if response.error and len(batch) > 1:  # A NaN spreads to the other items of its pass, so try it alone.
                yield from self._run([work], sizes)
            else:
                yield work.request, response

    def _say_fault(self) -> None:
        """A user's class is checked as its batches come, so it may drop to one at a time in the course of a run."""
        fault = isinstance(self.path, CustomBatchPath) and (self.path.fault or self.path.decoding_fault)
        if fault and self._say and not self._said_fault:
            self._say([notices.SLOWER_PATH(reason=fault)])
            self._said_fault = True

    @torch.inference_mode()
    def _work(self, request: Request, tokenised: Tokenised | None) -> Work:
        """Prepare a request, with a second try if memory runs out."""
        try:
            return self._prepare(request, tokenised)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        self._release()  # The vision encoder may fit without the last batch's keys and values.
        return self._prepare(request, tokenised)

    @property
    def _overlaps(self) -> bool:
        """Whether to tokenise while scoring. A CPU has no time to spare, and a live class may use the tokenizer."""
        network = self.model.network
        return network.device.type != "cpu" and not (self.model.borrowed and has_custom_code(network))

    def _release(self) -> None:
        if isinstance(self.path, PrefixTreePath | KvReusePath):
            self.path.forget()

    def _respond(self, batch: list[Work], pack: int, waiting: RequestQueue | None) -> list[Response]:
        if isinstance(self.path, PrefixTreePath | KvReusePath | CustomBatchPath):
            self.path.pack = pack
        if batch[0].request.kind != "generate":
            path = self.path  # Choosing it may use the tokenizer.
            with waiting.tokenising_meanwhile() if waiting and self._overlaps else contextlib.nullcontext():
                predictions = path.score(batch)
            return [work.response(results) for work, results in zip(batch, predictions, strict=True)]
        replies = [Reply(work, self.model, self.prompter.lead(work.request)) for work in batch]
        self.path.generate(replies)
        return [reply.response() for reply in replies]

    @functools.cached_property
    def _choice(self) -> tuple[Sharing | None, str | Notice]:
        """Finding out runs the model, so it waits until it is needed.

        A model that may share is also switched to oneDNN if that helps, unless it is the caller's.
        """
        if self._options.plain:
            return None, "asked for"
        with torch.inference_mode():
            sharing, reason = choose_path(self.prompter)
            if sharing and not self.model.borrowed:
                self._onednn = onednn.accelerate(self.model.network, *self.model.encoders)
        if reason and self._say and not self._is_run_by_its_forward:  # That has a check, and a cause, of its own.
            self._say([notices.SLOWER_PATH(reason=reason)])
        return sharing, reason

    @property
    def _sharing(self) -> Sharing | None:
        return self._choice[0]

    @property
    def _is_run_by_its_forward(self) -> bool:
        network = self.model.network
        return isinstance(network, CustomForward) or (has_custom_code(network) and not self.info.sees)

    @property
    def _custom_batches(self) -> CustomBatchPath | None:
        """The path, while it is a user's class in batches."""
        return self.path if isinstance(self.path, CustomBatchPath) and not self.path.fault else None

    @functools.cached_property
    def path(self) -> ReferencePath | KvReusePath | PrefixTreePath | CustomForwardPath | CustomBatchPath:
        network = self.model.network
        if self._sharing:
            return self._sharing(self.model, self._sizer.sizes.pack)
        if not self._is_run_by_its_forward:
            return ReferencePath(self.model)
        if not isinstance(network, CustomForward):
            network = CustomForward(network, self.info.context)
        sizes = self._sizer.sizes
        return CustomForwardPath(network) if self._options.plain else CustomBatchPath(network, sizes.pack, sizes.rows)

    @functools.cached_property
    def _prepare(self) -> Preparer:
        vision_tower = self.model.vision_tower
        if self._sharing is PrefixTreePath and self.model.processor:  # Otherwise a stock VLM places its own pictures.
            vision_tower = vision_tower or StockVisionTower(self.model)
        return Preparer(self.prompter, vision_tower, sharing=bool(self._sharing))


def _cpu_pack(network: Any) -> int:
    """A pass stays within the processor's cache. In a very narrow model, a short one would be mostly Python."""
    is_narrow = not has_custom_code(network) and network.get_input_embeddings().weight.shape[1] <= 128
    return 1536 if is_narrow else 384


def _longest(work: Work) -> int:
    """The most tokens that the network will read at once. The last of a span or a reply is never read."""
    room_for_reply = work.request.max_new_tokens if work.request.kind == "generate" else 0
    return max((len(span.ids) for span in work.spans), default=0) + room_for_reply - 1


def _failure(error: Exception, prompt: str = "") -> Response:
    if isinstance(error, ItemError):
        return Response(prompt, error=str(error))
    if isinstance(error, MemoryError):
        return Response(
            prompt, error=tr("There is too little memory for this item. If it has large pictures, scale them down.")
        )
    if is_gpu_full(error):
        return Response(prompt, error="The GPU has no room for this item, even alone. Try --device cpu.")
    return Response(prompt, error=f"{type(error).__name__}: {first_line(error)}.")


@contextlib.contextmanager
def preserving_state(live: Any) -> Iterator[None]:
    """Leave as they were the random state, a live model's training mode, and the positions that Qwen's VLMs keep."""
    modules = list(live.modules()) if isinstance(live, torch.nn.Module) else []
    kept = [
        (module, name, getattr(module, name))
        for module in modules
        for name in ("training", "rope_deltas")
        if hasattr(module, name)
    ]
    with torch.random.fork_rng(devices=[]):  # Only building a model draws numbers, and that is on the CPU.
        try:
            for module in modules:
                module.training = False
            yield
        finally:
            for module, name, value in kept:
                setattr(module, name, value)
