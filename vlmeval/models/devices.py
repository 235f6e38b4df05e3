"""Choose a device, and tell its faults from an item's. A fault ends the command, with options that avoid it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from vlmeval.errors import VlmevalError, first_line
from vlmeval.languages import tr
from vlmeval.remedies import DeviceFault, Remedy

SPLIT = "split"
"""As a device: spread the layers over all GPUs, with transformers' device map."""

# torch raises plain RuntimeErrors for most of these, so they are known by their words, here in lower case.
_DEVICE_FULL = (
    "out of memory",  # CUDA and MPS
    "invalid buffer size",  # MPS, for one tensor that is larger than it allows
    "status_alloc_failed",  # cuBLAS and cuDNN
)
_HOST_FULL = (
    "allocate mem",  # Linux and macOS
    "not enough memory",  # Windows
    "bad_alloc",
)
_NO_KERNEL = ("no kernel image is available", "not currently implemented for the mps device")
_LEFT_ON_CPU = (
    "expected all tensors to be on the same device",
    "placeholder storage has not been allocated on mps",
    "device type tensor to numpy",
)
_ASSERTED = ("device-side assert",)

_ON_CPU = Remedy("To run on the CPU", {"device": "cpu"})
_IN_HALF = Remedy("If it is in float32, to halve its size, which moves scores a little", {"dtype": "bfloat16"})


def choose_device(device: str | None) -> str:
    """The one asked for, or else the best there is, once it has been seen to work."""
    chosen = device or _best_device()
    if chosen == SPLIT or (error := _trial(chosen)) is None:
        return chosen
    if device:
        raise VlmevalError(
            "--device {device} cannot be used: {error}. Try cpu, cuda, cuda:1 or mps.",
            device=device,
            error=first_line(error)[:80],
        ) from error
    advice = tr(" Install a build of torch that supports this card.") if _says(error, _NO_KERNEL) else ""
    raise DeviceFault(
        "The default device, {chosen}, cannot be used: {error}.{advice}",
        [_ON_CPU],
        chosen=chosen,
        error=first_line(error),
        advice=advice,
    )


def one_device(device: str | None) -> str:
    """For a model that is never split, being small or of custom code."""
    return choose_device(None if device == SPLIT else device)


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


def _trial(device: str | torch.device) -> Exception | None:
    """It computes, since a card that torch has no kernels for can still hold a tensor."""
    try:
        ones = torch.ones(2, 2, device=device)
        (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return error
    return None


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or _says(error, _DEVICE_FULL + _HOST_FULL)


def is_gpu_full(error: BaseException) -> bool:
    return _says(error, _DEVICE_FULL)


@contextlib.contextmanager
def explaining_faults(dtype: str | None) -> Iterator[None]:
    """Around the loading of a model. A loader may have put the device's error into its own words."""
    try:
        yield
    except DeviceFault:
        raise
    except Exception as error:
        origin: BaseException = error
        while origin.__cause__:
            origin = origin.__cause__
        if cause := _why_it_cannot_run(origin):
            raise DeviceFault(cause, [_ON_CPU]) from error
        if is_gpu_full(origin):
            remedies = [_ON_CPU, _IN_HALF] if dtype in (None, "float32") else [_ON_CPU]
            cause = tr("The GPU has no room for the model. Another program, such as a trainer, may be using it.")
            raise DeviceFault(cause, remedies) from error
        raise


def stop_if_faulty(error: Exception, network: Any, borrowed: bool) -> None:
    """After an error in a run. If it is the device's, later items would fail too, and would count as wrong."""
    if network.device.type == "cpu":
        return
    cause = _why_it_cannot_run(error) or _why_it_has_stopped(error, network.device)
    if not cause:
        return
    cause += tr(" Finished work is kept.")
    if borrowed:
        raise DeviceFault("{cause} To run on the CPU, move the model there first.", [], cause=cause) from error
    # A large model would be float32 on the CPU, and answers in another precision are not resumed.
    precision = {"dtype": str(network.dtype).removeprefix("torch.")} if network.dtype.itemsize < 4 else {}
    raise DeviceFault(cause, [Remedy("To go on with the CPU", {"device": "cpu", **precision})]) from error


def _why_it_cannot_run(error: BaseException) -> str:
    if _says(error, _LEFT_ON_CPU):
        return tr(
            "The model's code uses a tensor that is not on the model's device: {error}. Give each new tensor a "
            "device, as in torch.arange(n, device=x.device), and keep tables with register_buffer.",
            error=first_line(error).rstrip("!"),
        )
    if _says(error, _NO_KERNEL):
        return tr(
            "This build of torch cannot run the model on this GPU: {error}.",
            error=first_line(error).partition(". ")[0],
        )
    return ""


def _why_it_has_stopped(error: Exception, device: torch.device) -> str:
    """After an assert or a bad address, CUDA fails every call until the process ends."""
    later = error if _says(error, _ASSERTED) else _trial(device)  # Of a split model, another card may have asserted.
    if later is None or is_out_of_memory(later):
        return ""
    return tr(
        "The GPU has failed, and stays so until this process ends: {error}. The usual cause is an index out of "
        "range in the model, and the CPU then names the item.",
        error=first_line(later),
    )


def _says(error: BaseException, phrases: tuple[str, ...]) -> bool:
    text = str(error).lower()
    return any(phrase in text for phrase in phrases)
