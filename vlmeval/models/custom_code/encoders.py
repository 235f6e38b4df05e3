"""Find the vision encoder that a user's class loads for itself."""

import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.models.files import locate, read_optional_config
from vlmeval.options import LoadOptions
from vlmeval.remedies import NeedsOptions, Remedy


def argument_of(model_class: Any) -> inspect.Parameter | None:
    """The constructor's parameter for the encoder's path, as MiniMind-V's `vision_model_path`. It may be a base's."""
    for owner in model_class.__mro__:
        parameters = list(inspect.signature(owner.__init__).parameters.values())
        for parameter in parameters:
            if re.search(r"(vision|visual|image|clip).*(path|dir)|^encoder_(path|dir)", parameter.name):
                return parameter
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return None


def folder_for(argument: inspect.Parameter, roots: Sequence[Path], named: Sequence[Path], options: LoadOptions) -> Path:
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
        for root in roots:
            if (root / argument.default / "config.json").is_file():
                return root / argument.default
    for root in roots:
        found = [*root.glob("model/*/preprocessor_config.json"), *root.glob("model/*/*/preprocessor_config.json")]
        if len(found) == 1:
            return found[0].parent
    raise VlmevalError("No folder was found for the class's {name}. Name it with --vision-encoder.", name=argument.name)


def which_encoder(folders: Sequence[Path]) -> NeedsOptions:
    remedies = [
        Remedy(tr("If it was trained with {folder}", folder=folder), {"vision_encoder": str(folder)})
        for folder in folders
    ]
    return NeedsOptions("The clone has several vision encoders, and the checkpoint does not say which.", remedies)


def width_of(folder: Path) -> int | None:
    config = read_optional_config(folder / "config.json")
    width: int | None = config.get("vision_config", config).get("hidden_size")
    return width
