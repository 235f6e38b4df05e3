"""Open a backend for MODEL: a server's if it is a URL, and else the local one on what `loaders` makes of it."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from vlmeval.models.backend import Backend
from vlmeval.models.files import locate
from vlmeval.notices import Notice
from vlmeval.options import ModelOptions, refuse_idle
from vlmeval.options.scopes import Case

# The variables that hold servers' keys. They are two, so that one server is never sent the other's key.
MODEL_KEY = "VLMEVAL_API_KEY"
JUDGE_KEY = "VLMEVAL_JUDGE_API_KEY"


@contextlib.contextmanager
def open_model(
    model: Any,
    options: ModelOptions,
    key_variable: str = MODEL_KEY,
    say: Callable[[Sequence[Notice]], None] | None = None,
) -> Iterator[Backend]:
    """`model` is a URL, a path, a hub id or a live model. A live one is as it was when the block ends.

    `say` is told if the model turns out to need a slower path.
    """
    if _is_address(model):
        from vlmeval.models.server.backend import open_server

        with open_server(model, options, key_variable) as server:
            yield server
        return
    refuse_idle(options, Case.LOCAL)
    # A wrong path is reported before the seconds that it takes to import torch.
    path = path_of(model, options)

    from vlmeval.models import devices, loaders
    from vlmeval.models.local.backend import LocalBackend, preserving_state

    with _quiet(), preserving_state(None if path else model), contextlib.ExitStack() as lifetime:
        with devices.explaining_faults(options.dtype):
            if path:
                loaded = loaders.load_path(path, str(model), options, lifetime)
            else:
                loaded = loaders.load_live(model, options)
        yield LocalBackend(loaded, options, say)


def path_of(model: Any, options: ModelOptions) -> Path | None:
    """Where its files are, once they are downloaded. A server and a live model have none."""
    has_files = isinstance(model, str | os.PathLike) and not _is_address(model)
    return locate(str(model), code=options.trust_remote_code) if has_files else None


def _is_address(model: Any) -> bool:
    return isinstance(model, str) and model.startswith(("http://", "https://"))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """What matters among transformers' warnings, such as a missing tensor, we check and report ourselves."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    bars = logging.is_progress_bar_enabled()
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
