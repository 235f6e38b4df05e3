"""Construct the user's class and load the weights into it, with every tensor accounted for."""

import inspect
import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, first_line, some
from vlmeval.models.checkpoints import Weights, is_buffer
from vlmeval.models.files import locate
from vlmeval.models.minimind.loader import Checkpoint
from vlmeval.models.own import configs
from vlmeval.models.own.importing import Imported
from vlmeval.options import LoadOptions

_ENCODER = "vision_encoder."


def build(imported: Imported, checkpoint: Checkpoint, options: LoadOptions) -> tuple[Any, dict[str, Any], Path | None]:
    """The network, the settings that it was given, and its vision encoder's folder.

    Not by `from_pretrained`, which builds a model without values and so leaves its rotary tables empty.
    """
    recipe = configs.recipe_for(imported.model_class, imported.sources)
    weights = checkpoint.weights
    stored = configs.stored_settings(recipe, checkpoint.config, checkpoint.arguments)
    argument = _encoder_argument(imported.model_class)
    folder = None
    arguments = {}
    if argument:
        folder = _encoder_folder(argument, [imported.root, *checkpoint.homes], options)
        arguments[argument.name] = str(folder)
        stored = {**stored, **configs.picture_width(recipe, _encoder_width(folder))}
    elif options.vision_encoder:
        raise VlmevalError(f"--vision-encoder cannot be passed to {imported.model_class.__name__}: it takes no path.")

    faults = []
    for values in configs.attempts(recipe, weights, stored, options.model_config):
        try:
            network = _construct(recipe, values, options.model_config, arguments)
            _load(network, weights, values)
            return network.eval(), values, folder
        except VlmevalError as error:
            faults.append(error)
    raise faults[0]


def _construct(
    recipe: configs.Recipe, values: Mapping[str, Any], insisted: Collection[str], arguments: Mapping[str, Any]
) -> Any:
    config = recipe.config(values, insisted) if recipe.config_class else None
    try:
        if config is None:
            network = recipe.model_class(**values, **arguments)
        else:
            network = recipe.model_class(config, **arguments)
    except Exception as error:
        raise VlmevalError(
            f"{recipe.model_class.__name__} cannot be constructed: {type(error).__name__}: {first_line(error)}. "
            "--model-config KEY=VALUE sets a value of its config."
        ) from error
    for module in parts_of(network):
        module.float()  # transformers 5 loads an encoder in the precision that it was saved in.
    return network


def parts_of(network: Any) -> list[Any]:
    """The network, and its vision encoder, which MiniMind-O hides from torch."""
    return [part for part in (network, getattr(network, "vision_encoder", None)) if isinstance(part, torch.nn.Module)]


def unnested(name: str) -> str:
    """A tensor's name under any version: transformers 4 nests the encoder under `vision_model.`, and 5 does not."""
    return name.replace(".vision_model.", ".")


def _load(network: Any, weights: Weights, values: Mapping[str, Any]) -> None:
    expected = network.state_dict()
    encoder_names = {unnested(name): name for name in expected if name.startswith(_ENCODER)}
    weights = {encoder_names.get(unnested(name), name): tensor for name, tensor in weights.items()}
    weights = {name: tensor for name, tensor in weights.items() if name in expected or not is_buffer(name)}

    filled = {expected[name].data_ptr() for name in weights if name in expected}  # One of two tied tensors is enough.
    has_encoder = any(name.startswith(_ENCODER) for name in weights)

    def may_be_absent(name: str) -> bool:
        return is_buffer(name) or expected[name].data_ptr() in filled or (name.startswith(_ENCODER) and not has_encoder)

    shared = [name for name in weights if name in expected]
    faults = {
        "has no place for": [name for name in weights if name not in expected],
        "needs, and the file lacks,": [name for name in expected if name not in weights and not may_be_absent(name)],
        "has another shape for": [
            f"{name} ({tuple(expected[name].shape)}, and the file {tuple(weights[name].shape)})"
            for name in shared
            if expected[name].shape != weights[name].shape
        ],
    }
    if not any(faults.values()):
        network.load_state_dict(weights, strict=False)
        overwritten = [name for name in shared if not _same(expected[name], weights[name])]
        faults["ties tensors that differ in the file:"] = overwritten
    for fault, names in faults.items():
        if names:
            given = " ".join(f"{key}={json.dumps(value)}" for key, value in list(values.items())[:12])
            raise VlmevalError(
                f"{type(network).__name__} {fault} {some(names, 3)}. It was made with {given or 'its defaults'}. "
                "Set what your training script sets, with --model-config KEY=VALUE."
            )


def _same(loaded: torch.Tensor, stored: torch.Tensor) -> bool:
    return torch.allclose(loaded, stored.to(loaded), rtol=0, atol=0, equal_nan=True)


def _encoder_argument(model_class: Any) -> inspect.Parameter | None:
    """As `vision_model_path` of MiniMind-V. A subclass may only pass it on."""
    for owner in model_class.__mro__:
        parameters = list(inspect.signature(owner.__init__).parameters.values())
        for parameter in parameters:
            if re.search(r"(vision|visual|image|clip).*(path|dir)|^encoder_(path|dir)", parameter.name):
                return parameter
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return None


def _encoder_folder(argument: inspect.Parameter, homes: Sequence[Path], options: LoadOptions) -> Path:
    """From the flag, else where the class looks by default, else the only one in the clone.

    MiniMind-V goes on without an encoder if its path is wrong, so it is never left to find one itself.
    """
    if options.vision_encoder:
        return locate(options.vision_encoder, "vision encoder")
    if isinstance(argument.default, str | Path):
        for home in homes:
            if (home / argument.default / "config.json").is_file():
                return home / argument.default
    for home in homes:
        found = [*home.glob("model/*/preprocessor_config.json"), *home.glob("model/*/*/preprocessor_config.json")]
        if len(found) == 1:
            return found[0].parent
    raise VlmevalError(f"No folder was found for the class's {argument.name}. Name it with --vision-encoder.")


def _encoder_width(folder: Path) -> int | None:
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return int(config.get("vision_config", config)["hidden_size"])
    except (OSError, ValueError, LookupError):
        return None
