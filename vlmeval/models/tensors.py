"""Read and hash weights without running anything from the file, and merge MiniMind's LoRA into them."""

import hashlib
import pickle
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, first_line, some

Weights = dict[str, torch.Tensor]


def read_checkpoint(path: Path) -> tuple[Weights, dict[str, int]]:
    """A file's tensors, and the epoch and step if it is a resume file."""
    stored = _read_safely(path)
    progress = {}
    if isinstance(stored, Mapping) and isinstance(stored.get("model"), Mapping):
        progress = {name: stored[name] for name in ("epoch", "step") if isinstance(stored.get(name), int)}
        stored = stored["model"]
    if not isinstance(stored, Mapping) or not stored or not all(map(torch.is_tensor, stored.values())):
        raise VlmevalError(f"{path} is not a checkpoint: expected a state dict, or a resume file with one in 'model'.")
    return unwrap(stored), progress


def read_shards(files: Iterable[Path]) -> Weights:
    """The tensors of a model that may be saved in several files."""
    weights: Weights = {}
    for file in files:
        shard, _ = read_checkpoint(file)
        weights |= shard
    return weights


def _read_safely(path: Path) -> Any:
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        # GLOBAL is the pickle instruction that names a class or a function.
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise VlmevalError(
                f"{path} holds Python objects that would run code when loaded, so it is refused. "
                "Save the weights alone, with torch.save(model.state_dict(), ...)."
            ) from error
        cause = "it is not a PyTorch file" if isinstance(error, pickle.UnpicklingError) else first_line(error)[:120]
        raise VlmevalError(f"{path} cannot be read: {cause}. If it is still being written, try again.") from error


def unwrap(weights: Mapping[str, torch.Tensor]) -> Weights:
    """Drop the prefixes that multi-GPU and compiled training add, and old mask buffers."""
    unwrapped = {}
    for wrapped_name, tensor in weights.items():
        name = re.sub(r"^(?:module\.|_orig_mod\.)+", "", str(wrapped_name))
        if not name.endswith(".attention.mask"):
            unwrapped[name] = tensor
    return unwrapped


def hash_tensors(weights: Mapping[str, torch.Tensor]) -> str:
    """Not a hash of the file, which changes with its name and could be overwritten while we load it."""
    digest = hashlib.sha256()
    for name, tensor in sorted(weights.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        flat = tensor.detach().cpu().contiguous().reshape(-1)
        digest.update(flat.view(torch.uint8).numpy().data)  # As bytes, because numpy has no bfloat16.
    return digest.hexdigest()[:16]


def split_lora(weights: Weights) -> tuple[Weights, Weights]:
    """The base weights, and the adapter's."""
    adapter = {name: tensor for name, tensor in weights.items() if ".lora." in name}
    base = {name: tensor for name, tensor in weights.items() if name not in adapter}
    return base, adapter


def read_lora(path: Path) -> Weights:
    adapter: Weights = {}
    if path.is_file():
        weights, _ = read_checkpoint(path)
        _, adapter = split_lora(weights)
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
        down = adapter[f"{layer}.lora.A.weight"].float()
        up = adapter[f"{layer}.lora.B.weight"].float()
        base = weights.get(f"{layer}.weight")
        if base is None or base.shape != (len(up), down.shape[1]):
            raise VlmevalError(f"The LoRA was trained for another model: {layer}.weight is absent or of another size.")
        merged[f"{layer}.weight"] = base.float() + (up @ down).to(base.device)
    return merged


def describe_lora(adapter: Weights) -> str:
    rank = next(len(tensor) for name, tensor in adapter.items() if name.endswith(".A.weight"))
    layers = {name.partition(".lora.")[0] for name in adapter}
    targets = sorted({layer.rpartition(".")[2] for layer in layers})
    return f"rank {rank} on {', '.join(targets)}"
