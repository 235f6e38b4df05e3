"""Time a model's own forward pass, one request at a time, with none of our sharing. It is no score."""

import contextlib
import itertools
import platform
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import torch

from vlmeval.data.pictures import open_picture
from vlmeval.errors import NOT_FINITE, VlmevalError
from vlmeval.models.backend import Backend
from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.local.backend import LocalBackend
from vlmeval.models.local.custom_forward import CustomForwardPath
from vlmeval.models.local.eligibility import has_custom_code
from vlmeval.models.local.next_token import choose_tokens
from vlmeval.models.local.preparing import Preparer, StockVisionTower
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.local.work import Reply, Span, Work
from vlmeval.records import Message, Picture, Request

REPEATS = 5
_TEXT = "The river ran past the old mill, and children played on its banks until evening. "


@dataclass(frozen=True)
class Spread:
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values))


@dataclass(frozen=True)
class Speed:
    custom_code: bool
    """Whether the user's code ran, and not a stock class."""
    cached: bool
    """Whether decoding used a cache. If not, each token read the whole text again."""
    hardware: str
    first_token_seconds: Spread
    prompt_rate: Spread
    """In tokens a second, as is the next."""
    decoding_rate: Spread
    picture_seconds: Spread | None
    picture_size: tuple[int, int] | None
    peak_bytes: int
    """On a GPU, of its tensors. On a CPU, of the whole process, loading included."""
    on_cpu: bool


@torch.inference_mode()
def measure(backend: Backend, prompt_tokens: int, new_tokens: int, picture: Picture) -> Speed:
    """`backend` must have been opened with `plain`."""
    if not isinstance(backend, LocalBackend):
        raise VlmevalError("A server's speed is the server's to report. Name a checkpoint or a model's folder.")
    if new_tokens < 2 or prompt_tokens < 1 or prompt_tokens + new_tokens > backend.info.context:
        raise VlmevalError(
            "--prompt-tokens must be 1 or more, --max-new-tokens 2 or more, and both must fit the context of "
            "{context} tokens.",
            context=backend.info.context,
        )
    network = backend.model.network
    times = [_token_times(backend, prompt_tokens, new_tokens) for _ in range(1 + REPEATS)][1:]  # One warms up.
    picture_seconds = picture_size = None
    if backend.info.sees:
        request = Request("generate", (Message("user", "?", (picture,)),), backend.info.chat)
        picture_seconds = Spread.of([_encoding_time(backend.prompter, request) for _ in range(1 + REPEATS)][1:])
        picture_size = open_picture(picture).size
    path = backend.path
    return Speed(
        custom_code=has_custom_code(network),
        cached=not isinstance(path, CustomForwardPath) or path.forward.cache_holds(prompt_tokens + new_tokens),
        hardware=_hardware(network.device),
        first_token_seconds=Spread.of([each[0] for each in times]),
        prompt_rate=Spread.of([prompt_tokens / each[0] for each in times]),
        decoding_rate=Spread.of([(new_tokens - 1) / (each[-1] - each[0]) for each in times]),
        picture_seconds=picture_seconds,
        picture_size=picture_size,
        peak_bytes=_peak_bytes(network.device),
        on_cpu=network.device.type == "cpu",
    )


def _token_times(backend: LocalBackend, prompt_tokens: int, new_tokens: int) -> list[float]:
    """Seconds from the start to each token. Choosing one reads the device, so a GPU has finished by then."""
    words = backend.model.tokenizer.encode(_TEXT, add_special_tokens=False)
    prompt = Span(tuple(itertools.islice(itertools.cycle(words), prompt_tokens)))
    work = Work(Request("generate", (), max_new_tokens=new_tokens), "", (prompt,))
    reply = Reply(work, replace(backend.model, stop_ids=frozenset()), "")
    times = []

    def choose(replies: Sequence[Reply], logits: torch.Tensor) -> None:
        choose_tokens(replies, logits)
        times.append(time.perf_counter() - started)

    started = time.perf_counter()
    backend.path.generate([reply], choose)
    if len(times) < new_tokens:
        raise VlmevalError(NOT_FINITE)
    return times


def _encoding_time(prompter: Prompter, request: Request) -> float:
    """From the picture's file to the projector's output."""
    model = prompter.model
    ends = []

    def note_end(features: torch.Tensor) -> None:
        features.sum().item()  # Waits for a GPU.
        ends.append(time.perf_counter())

    started = time.perf_counter()
    work = Preparer(prompter, model.vision_tower)(request)
    [span] = work.spans
    if model.vision_tower:
        note_end(next(iter(work.features.values())))
    elif isinstance(model.network, CustomForward):
        _until_projected(model.network, span, note_end)
    else:
        note_end(StockVisionTower(model).embeddings(span.inputs))
    return ends[-1] - started


def _until_projected(custom: CustomForward, span: Span, note: Callable[[torch.Tensor], None]) -> None:
    projector = getattr(custom.network, "vision_proj", None)
    if projector is None:
        raise VlmevalError("The model has no vision_proj, so nothing shows when its picture is encoded.")
    with projector.register_forward_hook(lambda module, inputs, output: note(output)):
        custom.logits(span.ids, span.inputs)


def _hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        listed = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
        name = listed[1] if listed else name
    return f"{name}, threads: {torch.get_num_threads()}" if device.type == "cpu" else f"{name}, {device.type}"


def _peak_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    if device.type == "mps":
        return torch.mps.driver_allocated_memory()  # It keeps no peak, but frees little.
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
