"""Decide what MODEL is, by its content, and open a backend for it."""

import contextlib
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError, some
from vlmeval.models.backend import Backend
from vlmeval.models.files import locate
from vlmeval.settings import Settings

MODEL_KEY, JUDGE_KEY = "VLMEVAL_API_KEY", "VLMEVAL_JUDGE_API_KEY"
"""The variables that hold servers' keys. They are two, so that one server is never sent the other's key."""


@contextlib.contextmanager
def open_model(model: Any, settings: Settings, key_variable: str = MODEL_KEY) -> Iterator[Backend]:
    if isinstance(model, str) and model.startswith(("http://", "https://")):
        from vlmeval.models.server import open_server

        with open_server(model, settings, key_variable) as server:
            yield server
        return
    # A wrong path is reported before the seconds that it takes to import torch.
    path = locate(str(model), code=settings.trust_remote_code) if isinstance(model, str | os.PathLike) else None

    from vlmeval.models.local.backend import LocalBackend, undisturbed

    with _quiet(), undisturbed(None if path else model):
        yield LocalBackend(_load(path, str(model), settings) if path else _adopt(model, settings), settings)


def _load(path: Path, source: str, settings: Settings) -> Any:
    from vlmeval.models import stock
    from vlmeval.models.minimind import loader

    if path.name.startswith(("model", "pytorch_model")) and path.is_file() and path.with_name("config.json").is_file():
        path = path.parent  # Read alone, a folder's weights would be given MiniMind's defaults instead of their config.
        source = str(path)
    if path.is_file():
        return loader.load_file(path, source, settings)
    if not (path / "config.json").is_file():
        found = [str(file) for pattern in ("*.pth", "out/*.pth") for file in sorted(path.glob(pattern))]
        hint = f"Name one checkpoint: {some(found)}." if found else "Name a .pth file or a transformers folder."
        raise VlmevalError(f"{source} has no config.json, so it is not a model folder. {hint}")
    try:
        config = dict(json.loads((path / "config.json").read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise VlmevalError(f"{path / 'config.json'} is not valid JSON: {error}.") from error
    name = Path(source).name or path.resolve().name
    if config.get("model_type") in loader.MODEL_TYPES:
        return loader.load_export(path, config, name, source, settings)
    return stock.load_folder(path, name, source, settings)


def _adopt(model: Any, settings: Settings) -> Any:
    from vlmeval.models import stock
    from vlmeval.models.minimind import loader

    while inner := getattr(model, "_orig_mod", None) or getattr(model, "module", None):
        model = inner  # torch.compile and DistributedDataParallel wrap the model.
    if not hasattr(model, "state_dict") or not hasattr(model, "config"):
        raise VlmevalError(f"The model must be a path, a hub id, a URL or a live model, not {type(model).__name__}.")
    if model.config.model_type in loader.MODEL_TYPES:
        return loader.adopt(model, settings)
    return stock.adopt(model, settings)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """What matters among transformers' warnings, such as a missing tensor, we check and report ourselves."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logging.set_verbosity(logging.CRITICAL)
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()
