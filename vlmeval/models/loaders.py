"""The one place where a loader is chosen, by what MODEL holds. A new way of saving a model gets its line here."""

import json
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError, some
from vlmeval.models import nanovlm, stock
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.minimind import loader as minimind
from vlmeval.options import LoadOptions


def load_path(path: Path, source: str, options: LoadOptions) -> LoadedModel:
    """`source` is the model as the user named it, which for a hub model is not its path."""
    if _is_in_model_folder(path):
        path = path.parent
        source = str(path)
    if path.is_file():
        return minimind.load_file(path, source, options)
    config = _read_config(path, source)
    name = Path(source).name or path.resolve().name
    if config.get("model_type") in minimind.MODEL_TYPES:
        return minimind.load_export(path, config, name, source, options)
    if nanovlm.is_nanovlm(config):
        return nanovlm.load_folder(path, config, name, source, options)
    return stock.load_folder(path, name, source, options)


def load_live(model: Any, options: LoadOptions) -> LoadedModel:
    model = _unwrapped(model)
    if not hasattr(model, "state_dict") or not hasattr(model, "config"):
        raise VlmevalError(f"The model must be a path, a hub id, a URL or a live model, not {type(model).__name__}.")
    if model.config.model_type in minimind.MODEL_TYPES:
        return minimind.adopt(model, options)
    return stock.adopt(model, options)


def _is_in_model_folder(path: Path) -> bool:
    """Read alone, a folder's weights would be given MiniMind's defaults instead of their config."""
    is_weights = path.name.startswith(("model", "pytorch_model")) and path.is_file()
    return is_weights and path.with_name("config.json").is_file()


def _read_config(folder: Path, source: str) -> dict[str, Any]:
    file = folder / "config.json"
    if not file.is_file():
        checkpoints = sorted(folder.glob("*.pth")) + sorted(folder.glob("out/*.pth"))
        found = [str(checkpoint) for checkpoint in checkpoints]
        hint = f"Name one checkpoint: {some(found)}." if found else "Name a .pth file or a transformers folder."
        raise VlmevalError(f"{source} has no config.json, so it is not a model folder. {hint}")
    try:
        return dict(json.loads(file.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise VlmevalError(f"{file} is not valid JSON: {error}.") from error


def _unwrapped(model: Any) -> Any:
    """torch.compile and DistributedDataParallel wrap the model."""
    while inner := getattr(model, "_orig_mod", None) or getattr(model, "module", None):
        model = inner
    return model
