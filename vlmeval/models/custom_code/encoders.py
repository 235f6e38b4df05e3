"""Find the vision encoder that a user's class loads for itself."""

import inspect
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.models.files import locate
from vlmeval.options import LoadOptions
from vlmeval.remedies import NeedsOptions, Remedy


def argument_of(model_class: Any) -> inspect.Parameter | None:
    """As `vision_model_path` of MiniMind-V. A subclass may only pass it on."""
    for owner in model_class.__mro__:
        parameters = list(inspect.signature(owner.__init__).parameters.values())
        for parameter in parameters:
            if re.search(r"(vision|visual|image|clip).*(path|dir)|^encoder_(path|dir)", parameter.name):
                return parameter
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return None


def folder_for(argument: inspect.Parameter, homes: Sequence[Path], named: Sequence[Path], options: LoadOptions) -> Path:
    """From the flag, the trainers that have `named` it, where the class looks by default, or the clone's only one.

    MiniMind-V goes on without an encoder if its path is wrong, so it is never left to find one itself.
    """
    if options.vision_encoder:
        return locate(options.vision_encoder, "vision encoder")
    if len(named) > 1:
        raise which_encoder(named)
    if named:
        return named[0]
    if isinstance(argument.default, str | Path):
        for home in homes:
            if (home / argument.default / "config.json").is_file():
                return home / argument.default
    for home in homes:
        found = [*home.glob("model/*/preprocessor_config.json"), *home.glob("model/*/*/preprocessor_config.json")]
        if len(found) == 1:
            return found[0].parent
    raise VlmevalError(f"No folder was found for the class's {argument.name}. Name it with --vision-encoder.")


def which_encoder(folders: Sequence[Path]) -> NeedsOptions:
    remedies = [Remedy(f"If it was trained with {folder}", {"vision_encoder": str(folder)}) for folder in folders]
    return NeedsOptions("The clone has several vision encoders, and the checkpoint does not say which.", remedies)


def width_of(folder: Path) -> int | None:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return int(config.get("vision_config", config)["hidden_size"])
    except (OSError, ValueError, LookupError):
        return None
