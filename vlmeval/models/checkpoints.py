"""Read a checkpoint file, however a trainer saved it, without running anything from it."""

import hashlib
import json
import pickle
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import Unreadable, VlmevalError, first_line, some
from vlmeval.languages import tr
from vlmeval.models.files import read_optional_config, refuse_gguf, unchanged

Weights = dict[str, torch.Tensor]

_WEIGHT_KEYS = ("model", "model_state_dict", "state_dict", "model_state", "module", "net", "weights")
_CONFIG_KEYS = ("model_config", "lm_config", "config", "cfg", "model_args")
_TRAINING_KEYS = ("args", "hyper_parameters")
_LORA_NAMES = {"alpha": "lora_alpha", "r": "r", "rank": "r", "scale": "scale", "scaling": "scale"}
_LORA_NAMES |= {"use_rslora": "use_rslora"}
_SETTINGS_CLASS = re.compile(r".*(Config|Args|Arguments|Namespace)")
_LANGUAGE_LAYER = re.compile(r"(?:(?!vision_|talker).)*?layers\.(\d+)\.")
_BUFFER = re.compile(
    r"(^|\.)(freqs_(cos|sin|cis)|pos_cis|(original_)?inv_freq|_?(cos|sin)_cached|rope_(cos|sin)"
    r"|(causal_|attn_|attention_)?mask|masked_bias)$"
)


@dataclass(frozen=True)
class Saved:
    weights: Weights
    config: Mapping[str, Any] = field(default_factory=dict)
    """The model's, if it was stored with the weights."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The training script's. Some of them describe the model."""
    progress: Mapping[str, int] = field(default_factory=dict)
    """A resume file's epoch and step."""
    lora: Mapping[str, Any] = field(default_factory=dict)
    """The settings of a LoRA that were stored with it, by the names that peft gives them."""


class UnfitTensors(VlmevalError):
    """The tensors are not those of the stock architecture. The user's own class may still take them."""


class _Settings:
    """Stands in for a config object. It takes the attributes that were stored, and none of its class's code."""


def read_checkpoint(path: Path) -> Saved:
    refuse_gguf([path])
    with unchanged([path]):
        stored = _read_safely(path)
    if not isinstance(stored, Mapping):
        stored = {}
    tables = [stored, *(value for value in stored.values() if isinstance(value, Mapping))]
    if any("_packed_params" in str(name) for table in tables for name in table):
        raise quantized(str(path), "int8")
    if _is_state_dict(stored):
        return Saved(unwrap(stored))
    holding = [key for key in _WEIGHT_KEYS if _is_state_dict(stored.get(key))]
    holding = holding or [key for key, value in stored.items() if _is_state_dict(value)]
    if not holding or (len(holding) > 1 and holding[0] not in _WEIGHT_KEYS):
        has = tr(" It has {names}.", names=some(map(str, stored), 8)) if stored else ""
        raise VlmevalError(
            "{path} is not a checkpoint: expected a state dict, or one under a key such as model_state_dict.{has}",
            path=path,
            has=has,
        )
    return Saved(
        unwrap(stored[holding[0]]),
        _first_settings(stored, _CONFIG_KEYS),
        _first_settings(stored, _TRAINING_KEYS),
        {name: stored[name] for name in ("epoch", "step") if isinstance(stored.get(name), int)},
        _lora_settings(stored),
    )


def refuse_quantized(weights: Weights, source: str) -> None:
    """Cast to floats, such a matrix would load without its scales, and score noise."""
    for name, tensor in weights.items():
        is_integer_or_fp8 = not tensor.is_floating_point() or tensor.element_size() == 1
        if is_integer_or_fp8 and tensor.ndim > 1 and "weight" in name:
            raise quantized(source, str(tensor.dtype).removeprefix("torch."))


def quantized(source: str, kind: str) -> VlmevalError:
    return VlmevalError(
        "{source} holds quantized weights ({kind}), which only the program that made them can run. Serve the model "
        "with it, behind an OpenAI-compatible API, and name the server: vlmeval run http://localhost:8000/v1. Or name "
        "the checkpoint from before quantizing.",
        source=source,
        kind=kind,
    )


def read_shards(files: Sequence[Path]) -> Weights:
    """The tensors of a model that may be saved in several files."""
    weights: Weights = {}
    with unchanged(files):
        for file in files:
            weights |= read_checkpoint(file).weights
    return weights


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


def check_tensors(
    weights: Weights, shapes: Mapping[str, tuple[int, ...]], owner: str, name_in_file: Callable[[str], str] = str
) -> None:
    """Refuse a tensor that is missing, unknown or misshapen: the model would not be the one that was trained."""
    if missing := [name_in_file(name) for name in shapes if name not in weights]:
        raise UnfitTensors(
            "{owner} lacks {missing}. Save it again from the whole model.", owner=owner, missing=some(missing)
        )
    if unknown := [name_in_file(name) for name in weights if name not in shapes]:
        raise UnfitTensors(
            "{owner} has {unknown}, for which the stock architecture has no place.", owner=owner, unknown=some(unknown)
        )
    for name, shape in shapes.items():
        if (found := tuple(weights[name].shape)) != shape:
            raise UnfitTensors(
                "{owner} does not fit: {tensor} has shape {found}, not {shape}.",
                owner=owner,
                tensor=name_in_file(name),
                found=found,
                shape=tuple(shape),
            )


def count_numbered(weights: Weights, pattern: str) -> int:
    """How many there are of something numbered from 0, by the highest number that `pattern` finds in any name."""
    matches = (re.search(pattern, name) for name in weights)
    return max((int(match[1]) + 1 for match in matches if match), default=0)


def is_buffer(name: str) -> bool:
    """A table of rotations or a causal mask. It is computed and not learnt, so a file may have it or not."""
    return _BUFFER.search(name) is not None


def _is_state_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(map(torch.is_tensor, value.values()))


def _first_settings(stored: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    for key in keys:
        value = stored.get(key)
        if isinstance(value, Mapping | _Settings):
            return json_values(value if isinstance(value, Mapping) else vars(value))
    return {}


def _lora_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A bare `alpha` among a trainer's flags may be a loss's weight, and a bare `rank` a GPU's number."""
    found = {}
    tables = {key: vars(value) if isinstance(value, _Settings) else value for key, value in stored.items()}
    for holder, table in [*tables.items(), ("lora", stored)]:
        is_about_lora = re.search("lora|adapter|peft", str(holder))
        for key, value in table.items() if isinstance(table, Mapping) else ():
            name = _LORA_NAMES.get(str(key).removeprefix("lora_"))
            if name and isinstance(value, int | float) and (is_about_lora or "lora" in key):
                found[name] = value
    return found


def json_values(settings: Mapping[Any, Any]) -> dict[str, Any]:
    """Those that can go on record, and so describe a model: no device, type or private state."""
    kept = {}
    for name, value in settings.items():
        if isinstance(name, str) and not name.startswith("_"):
            try:
                kept[name] = json.loads(json.dumps(value))
            except (TypeError, ValueError):
                continue
    return kept


def config_beside(path: Path, weights: Weights) -> dict[str, Any]:
    """The config that lies beside a checkpoint, if one is of its width.

    A folder may hold models of several sizes, so a plain config.json must be of its depth too.
    """
    widths = [tensor.shape[1] for name, tensor in weights.items() if tensor.ndim == 2 and re.search("emb|wte", name)]
    depth = len({found[1] for name in weights if (found := _LANGUAGE_LAYER.match(name))})
    for name in (f"{path.stem}.json", f"{path.stem}_config.json", f"{path.stem}.config.json", "config.json"):
        config = read_optional_config(path.with_name(name))
        is_as_wide = any(config.get(key) in widths for key in ("hidden_size", "dim", "d_model", "n_embd"))
        is_as_deep = all(config.get(key, depth) == depth for key in ("num_hidden_layers", "n_layers"))
        if is_as_wide and (is_as_deep or not depth or name != "config.json"):
            return config
    return {}


def _read_safely(path: Path) -> Any:
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            # These tensors are views of the file, and would change with it.
            return {name: tensor.clone() for name, tensor in load_file(path).items()}
        with torch.serialization.safe_globals(_stand_ins(path)):
            return torch.load(path, "cpu", weights_only=True)
    except Exception as error:
        # GLOBAL is the pickle instruction that names a class or a function.
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise VlmevalError(
                "{path} holds Python objects that would run code when loaded, so it is refused. Save the weights "
                "alone, with torch.save(model.state_dict(), ...).",
                path=path,
            ) from error
        cause = tr("it is not a PyTorch file") if isinstance(error, pickle.UnpicklingError) else first_line(error)[:120]
        raise Unreadable(
            "{path} cannot be read: {cause}. If it is still being written, try again.", path=path, cause=cause
        ) from error


def _stand_ins(path: Path) -> list[Any]:
    """Trainers often save their config as an object, whose class torch would have to import."""
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except Exception:  # An old or damaged file. Loading it says which.
        return []
    return [(_Settings, name) for name in names if _SETTINGS_CLASS.fullmatch(name)]
