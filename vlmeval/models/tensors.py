"""Read and hash weights without running anything from the file, and merge MiniMind's LoRA into them."""

import hashlib
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, first_line, some

Weights = dict[str, torch.Tensor]


def read_checkpoint(path: Path) -> tuple[Weights, dict[str, int]]:
    """A file's tensors, and the epoch and step if it is a resume file."""
    from safetensors.torch import load_file

    try:
        stored: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise VlmevalError(
                f"{path} holds Python objects that would run code when loaded, so it is refused. "
                "Save the weights alone, with torch.save(model.state_dict(), ...)."
            ) from error
        cause = "it is not a PyTorch file" if isinstance(error, pickle.UnpicklingError) else first_line(error)[:120]
        raise VlmevalError(f"{path} cannot be read: {cause}. If it is still being written, try again.") from error
    progress = {}
    if isinstance(stored, Mapping) and isinstance(stored.get("model"), Mapping):
        progress = {name: stored[name] for name in ("epoch", "step") if isinstance(stored.get(name), int)}
        stored = stored["model"]
    if not isinstance(stored, Mapping) or not stored or not all(map(torch.is_tensor, stored.values())):
        raise VlmevalError(f"{path} is not a checkpoint: expected a state dict, or a resume file with one in 'model'.")
    return unwrap(stored), progress


def unwrap(weights: Mapping[str, torch.Tensor]) -> Weights:
    """Drop the prefixes that multi-GPU and compiled training add, and old mask buffers."""
    named = {re.sub(r"^(?:module\.|_orig_mod\.)+", "", str(name)): tensor for name, tensor in weights.items()}
    return {name: tensor for name, tensor in named.items() if not name.endswith(".attention.mask")}


def hash_tensors(weights: Mapping[str, torch.Tensor]) -> str:
    """Not a hash of the file, which changes with its name and could be overwritten while we load it."""
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:16]


def split_lora(weights: Weights) -> tuple[Weights, Weights]:
    """The base weights, and the adapter's."""
    adapter = {name: tensor for name, tensor in weights.items() if ".lora." in name}
    return {name: tensor for name, tensor in weights.items() if name not in adapter}, adapter


def read_lora(path: Path) -> Weights:
    adapter = split_lora(read_checkpoint(path)[0])[1] if path.is_file() else {}
    if not adapter:
        raise VlmevalError(f"{path} is not a MiniMind LoRA file: it has no tensor named *.lora.A.weight.")
    return adapter


def merge_lora(weights: Mapping[str, torch.Tensor], adapter: Weights) -> Weights:
    """The tensors that the adapter changes: W + B·A in float32. MiniMind scales by no alpha."""
    layers = sorted({name.partition(".lora.")[0] for name in adapter})
    expected = {f"{layer}.lora.{half}.weight" for layer in layers for half in "AB"}
    if odd := expected ^ adapter.keys():
        raise VlmevalError(f"The LoRA is incomplete or of another kind; see {some(sorted(odd))}.")
    merged = {}
    for layer in layers:
        down, up = (adapter[f"{layer}.lora.{half}.weight"].float() for half in "AB")
        base = weights.get(f"{layer}.weight")
        if base is None or base.shape != (len(up), down.shape[1]):
            raise VlmevalError(f"The LoRA was trained for another model: {layer}.weight is absent or of another size.")
        merged[f"{layer}.weight"] = base.float() + (up @ down).to(base.device)
    return merged


def describe_lora(adapter: Weights) -> str:
    rank = next(len(tensor) for name, tensor in adapter.items() if name.endswith(".A.weight"))
    targets = sorted({name.partition(".lora.")[0].rpartition(".")[2] for name in adapter})
    return f"rank {rank} on {', '.join(targets)}"
