"""The one place where a loader is chosen, by what MODEL holds. A new way of saving a model gets its line here."""

import contextlib
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, some
from vlmeval.languages import tr
from vlmeval.models import adapters, stock, stock_guard
from vlmeval.models.clone.finding import clone_around, clone_at
from vlmeval.models.clone.networks import is_published, unpublished, whole_models
from vlmeval.models.clone.source import Clone
from vlmeval.models.clone.trainers import training_files
from vlmeval.models.custom_code import loader as custom
from vlmeval.models.custom_code.auto import load_auto
from vlmeval.models.custom_code.forward import processor_of
from vlmeval.models.custom_code.importing import find_class
from vlmeval.models.files import RAW_SUFFIXES, locate, read_config, refuse_gguf, weight_files, weights_in
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.minimind import loader as minimind
from vlmeval.models.nanovlm import loader as nanovlm
from vlmeval.models.nanovlm.config import is_nanovlm
from vlmeval.options import AUTO, STOCK, LoadOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.remedies import NeedsOptions, Remedy

_EXPORTED_AS = ("qwen3", "qwen3_moe", "llama")
_CONSTRUCTED_UP_TO = 2_500_000_000
"""Bytes of weights. Constructing a model holds them twice, so a larger export is left to transformers."""


def load_path(path: Path, source: str, options: LoadOptions, lifetime: contextlib.ExitStack) -> LoadedModel:
    """`source` is the model as the user named it, which for a hub model is not its path.

    The user's code stays imported until `lifetime` ends.
    """
    if folder := adapters.peft_folder(path):
        return _with_its_base(folder, source, options, lifetime)
    if _is_in_model_folder(path):
        path = path.parent
        source = str(path)
    clone = _clone_of(path, source, options)
    model = _load(path, source, clone, options, lifetime)
    if clone:
        model = replace(model, info=replace(model.info, training_files=training_files(clone)))
    return model


def _load(
    path: Path, source: str, clone: Clone | None, options: LoadOptions, lifetime: contextlib.ExitStack
) -> LoadedModel:
    config = {} if path.is_file() else _read_config(path, source)
    name = Path(source).name or path.resolve().name

    def checkpoint() -> minimind.Checkpoint:
        saved = minimind.from_file(path, source) if path.is_file() else minimind.from_export(path, config, name, source)
        return saved.within(clone)

    is_minimind = path.is_file() or config.get("model_type") in minimind.MODEL_TYPES
    if options.model_class == AUTO:
        return load_auto(checkpoint(), options, lifetime)
    if options.model_class not in (None, STOCK):
        saved = checkpoint()
        return custom.load_class(saved, *find_class(str(options.model_class), saved.roots), options, lifetime)
    if exported := _trusted_class(path, config, options):
        try:
            return custom.load_class(checkpoint(), *exported, options, lifetime)
        except VlmevalError:
            if is_minimind or options.model_config:
                raise
            # Otherwise it may be written for `from_pretrained` alone, which runs the same code.
    if is_minimind or (options.model_config and config.get("model_type") in _EXPORTED_AS):
        saved = checkpoint()
        return minimind.load(saved, stock_guard.as_stock(saved, options))
    refuse_idle(options, Case.CONFIG_JSON)
    if is_nanovlm(config):
        stock_guard.refuse_changed_nanovlm(clone, options)
        return nanovlm.load_folder(path, config, name, source, options)
    model = stock.load_folder(path, name, source, options)
    if clone and model.minimind:  # MiniMind's script exports any weights of the right shapes.
        stock_guard.as_stock(checkpoint(), options)
    return model


def _clone_of(path: Path, source: str, options: LoadOptions) -> Clone | None:
    """Around the model. If it was saved elsewhere, then around its tokenizer, or the MiniMind that we are run in."""
    if clone := clone_around(path.parent if path.is_file() else path):
        # An export's copy of the stock code does not show what its trainers passed.
        is_copy = (clone.root / "config.json").is_file() and not unpublished(clone, whole_models(clone))
        outer = clone_around(clone.root / "..") if is_copy and not clone.unreadable else None
        return outer or clone
    named = isinstance(options.tokenizer, str | Path) and Path(options.tokenizer).is_dir()
    if named and (clone := clone_at(Path(options.tokenizer).parent)):
        return clone
    clone = clone_around(Path()) if Path(source).expanduser().exists() else None
    return clone if clone and any("minimind" in model.name.lower() for model in whole_models(clone)) else None


def load_live(model: Any, options: LoadOptions) -> LoadedModel:
    model = _unwrapped(model)
    if not isinstance(model, torch.nn.Module):
        raise VlmevalError(
            "The model must be a path, a hub id, a URL or a live model, not {kind}.", kind=type(model).__name__
        )
    if options.model_class not in (None, AUTO, STOCK) or options.model_config:
        raise VlmevalError("A live model is made already. Leave out model_class= and model_config=.")
    model_type = getattr(getattr(model, "config", None), "model_type", None)
    if model_type in minimind.MODEL_TYPES:
        reason = _why_not_custom_forward(model, options)
        if reason or options.model_class == STOCK:
            return _stock_copy(model, reason, options)
    elif _is_transformers_model(model):
        return stock.adopt(model, options)
    return custom.adopt(model, options)


def _stock_copy(model: Any, reason: str, options: LoadOptions) -> LoadedModel:
    """Its weights in a stock class, if its code is MiniMind's own or the caller says that it computes the same."""
    file = Path(getattr(sys.modules.get(type(model).__module__), "__file__", None) or "")
    clone = clone_around(file.parent) if file.is_file() else None
    defined = [each for each in whole_models(clone) if each.file.name == file.name] if clone else []
    is_stock = any(clone and each.name == type(model).__name__ and is_published(clone, each) for each in defined)
    has_code = type(model).forward is not torch.nn.Module.forward
    if has_code and not is_stock and options.model_class != STOCK:
        raise NeedsOptions(
            "The model's own forward pass cannot be run, as {reason!t}, and its code is not MiniMind's own.",
            [Remedy("If it computes what the stock architecture does", {"model_class": STOCK})],
            reason=reason,
        )
    return minimind.load(replace(minimind.from_live(model), clone=clone), options)


def _why_not_custom_forward(model: Any, options: LoadOptions) -> str:
    if type(model).forward is torch.nn.Module.forward:
        return "it has none"
    if custom.has_stock_options(options):
        return "assume= and processor= do not reach it"
    if custom.is_patched(model) and custom.must_change(model, options):
        return "a model with a LoRA on it cannot be copied to another precision or device"
    if hasattr(model, "vision_proj") and processor_of(model) is None:
        return "it has loaded no vision encoder"
    return ""


def _is_transformers_model(model: Any) -> bool:
    """One of the library's architectures, or a class that builds on one and takes a processor's pictures."""
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model  # peft wraps it.
    if any(kind.__module__.startswith("transformers.models.") for kind in type(inner).__mro__):
        return True
    config = getattr(inner, "config", None)
    return hasattr(config, "vision_config") or bool(getattr(config, "name_or_path", "") and hasattr(inner, "generate"))


def _trusted_class(folder: Path, config: Mapping[str, Any], options: LoadOptions) -> tuple[Path, str] | None:
    """The file and name of the class that an export brings, if it may run and we can construct it."""
    named = (config.get("auto_map") or {}).get("AutoModelForCausalLM", "")
    module, _, name = named.rpartition(".")
    file = folder / f"{module}.py"
    if not options.trust_remote_code or options.model_class or custom.has_stock_options(options) or not file.is_file():
        return None
    is_small = sum(weights.stat().st_size for weights in weight_files(folder)) <= _CONSTRUCTED_UP_TO
    is_text = not any(folder.glob("*processor_config.json"))
    return (file, name) if config.get("model_type") in minimind.MODEL_TYPES or (is_small and is_text) else None


def _with_its_base(folder: Path, source: str, options: LoadOptions, lifetime: contextlib.ExitStack) -> LoadedModel:
    """A PEFT adapter as MODEL."""
    if options.lora:
        raise VlmevalError("{source} is an adapter itself. Leave out --lora, or name the base model.", source=source)
    if weights_in(folder):
        raise VlmevalError(
            "{source} holds both a whole model and {peft_config}, so the adapter may or may not be merged already. "
            "Move the adapter to a folder of its own.",
            source=source,
            peft_config=adapters.PEFT_CONFIG,
        )
    base = adapters.peft_config(folder).get("base_model_name_or_path") or ""
    remedy = tr("Name the base as the model, and pass --lora {source}", source=source)
    if not base:
        raise VlmevalError(
            "The adapter in {source} does not say what its base model is. {remedy}", source=source, remedy=remedy
        )
    # Its path is relative to where training ran, which is usually above the adapter.
    nearby = [above / base for above in (Path(), *folder.absolute().parents) if (above / base).exists()]
    try:
        path = nearby[0] if nearby else locate(base, "base model", code=options.trust_remote_code)
    except VlmevalError as error:
        raise VlmevalError(f"{error} {remedy}") from error
    if adapters.peft_folder(path):
        raise VlmevalError("The base of {source} is an adapter too. Merge that one first.", source=source)
    # Training may have given the tokenizer a chat template.
    tokenizer = options.tokenizer or (folder if (folder / "tokenizer.json").is_file() else None)
    return load_path(path, base, replace(options, lora=folder, tokenizer=tokenizer), lifetime)


def _is_in_model_folder(path: Path) -> bool:
    """Read alone, a folder's weights would be given MiniMind's defaults instead of their config."""
    is_weights = path.name.startswith(("model", "pytorch_model")) and path.suffix in (".safetensors", ".bin")
    return is_weights and path.is_file() and path.with_name("config.json").is_file()


def _read_config(folder: Path, source: str) -> dict[str, Any]:
    file = folder / "config.json"
    if not file.is_file():
        files = [*sorted(folder.glob("*")), *sorted(folder.glob("out/*"))]
        found = [str(checkpoint) for checkpoint in files if checkpoint.suffix in RAW_SUFFIXES]
        refuse_gguf([] if found else files)
        hint = (
            tr("Name one checkpoint: {found}.", found=some(found))
            if found
            else tr("Name a .pth file or a transformers folder.")
        )
        raise VlmevalError("{source} has no config.json, so it is not a model folder. {hint}", source=source, hint=hint)
    return read_config(file)


def _unwrapped(model: Any) -> Any:
    """torch.compile and DistributedDataParallel wrap the model."""
    while inner := getattr(model, "_orig_mod", None) or getattr(model, "module", None):
        model = inner
    return model
