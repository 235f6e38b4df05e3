"""Construct the user's class and load the weights into it, with every tensor accounted for."""

import contextlib
import io
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, first_line, some
from vlmeval.languages import tr
from vlmeval.models.adapters import Adapter
from vlmeval.models.checkpoints import UnfitTensors, Weights, is_buffer, refuse_quantized
from vlmeval.models.clone import trainer_flags
from vlmeval.models.clone.config_calls import ConfigCall, values_of
from vlmeval.models.custom_code import configs, encoders
from vlmeval.models.custom_code.importing import Imported
from vlmeval.models.minimind.loader import Checkpoint
from vlmeval.options import LoadOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.remedies import NeedsOptions, Remedy

_ENCODER = "vision_encoder."


@dataclass(frozen=True)
class Built:
    """A network that is ready to run, and how it was made. The defaults are those of a live model."""

    network: Any
    imported: Imported | None = None
    values: Mapping[str, Any] = field(default_factory=dict)
    """The settings that we constructed it with."""
    encoder_folder: Path | None = None
    refusal: NeedsOptions | None = None
    """To be raised if it is used, as other settings would fit the weights as well."""
    adapter: Adapter | None = None


@dataclass(frozen=True)
class _Builder:
    recipe: configs.Recipe
    weights: Weights
    forced: Collection[str]
    assigned: Collection[str]
    arguments: Mapping[str, Any]

    def construct(self, values: Mapping[str, Any]) -> Any:
        recipe = self.recipe
        direct = {key: value for key, value in values.items() if key in recipe.direct}
        config = [recipe.config(values, self.forced, self.assigned)] if recipe.config_class else []
        try:
            network = recipe.model_class(*config, **{**direct, **self.arguments})
        except Exception as error:
            raise VlmevalError(
                "{kind} cannot be constructed: {exception}: {error}. --model-config KEY=VALUE sets a value of its "
                "config.",
                kind=recipe.model_class.__name__,
                exception=type(error).__name__,
                error=first_line(error),
            ) from error
        for module in parts_of(network):
            module.float()  # transformers 5 loads an encoder in the precision that it was saved in.
        return network

    def first_fit(self, attempts: Sequence[dict[str, Any]]) -> tuple[Any, dict[str, Any]]:
        """The network with the weights in it, and the settings that made it."""
        faults: list[VlmevalError] = []
        for values in attempts:
            if faults and self.fits(values) is False:
                continue
            try:
                network = self.construct(values)
                _load(network, self.weights, values)
                return network, values
            except VlmevalError as error:
                faults.append(error)
        raise faults[0]

    def fits(self, values: Mapping[str, Any]) -> bool | None:
        """By shapes alone, which takes no time. None if the class cannot be constructed so."""
        language = {name: tensor for name, tensor in self.weights.items() if not name.startswith(_ENCODER)}
        try:
            with torch.device("meta"), contextlib.redirect_stdout(io.StringIO()):
                return not any(_faults(self.construct(values), language).values())
        except VlmevalError:
            return None


def build(imported: Imported, checkpoint: Checkpoint, calls: Sequence[ConfigCall], options: LoadOptions) -> Built:
    """Not by `from_pretrained`, which builds a model without values and so leaves its rotary tables empty."""
    recipe = configs.recipe_for(imported.model_class, imported.sources)
    if recipe.config_class:  # The model's code reads whatever keys a trainer's values have.
        recipe = replace(recipe, known=recipe.known | {key for call in calls for key in call.values})
    stored = configs.stored_settings(recipe, checkpoint.config, checkpoint.arguments)
    argument = encoders.argument_of(imported.model_class)
    folder = None
    arguments = {}
    if argument:
        folder = encoders.folder_for(argument, [imported.root, *checkpoint.roots], checkpoint.encoders, options)
        arguments[argument.name] = str(folder)
        stored = {**stored, **configs.picture_width(recipe, encoders.width_of(folder))}
    else:
        refuse_idle(options, Case.NO_ENCODER_PATH)

    assigned = {key for call in calls for key, value in call.values.items() if value.assigned}
    assigned -= configs.shown_by(checkpoint.weights).keys()
    builder = _Builder(recipe, checkpoint.weights, options.model_config, assigned, arguments)
    given = dict(options.model_config)
    attempts = configs.attempts(recipe, checkpoint.weights, stored, given, calls)
    try:
        network, values = builder.first_fit(attempts)
    except UnfitTensors as error:
        for values in configs.attempts(recipe, checkpoint.weights, stored, {}, calls) if given else ():
            if builder.fits(values):
                raise NeedsOptions(str(error), [_corrected(builder, values, given)]) from error
        raise

    # A stored value that had to give way to the weights settles nothing.
    settled = [*given, *(key for key in stored if stored[key] == values[key])]
    settings = {**configs.settings_of(network), **values}
    flags = trainer_flags.undetermined_keys(calls, settled, configs.has_experts(checkpoint.weights))
    keys = [key for key in flags if key in recipe.known and not _is_determined(builder, values, key, settings, calls)]
    refusal = None
    if cause := trainer_flags.question(calls, keys, not (checkpoint.config or given)):
        refusal = NeedsOptions(cause, trainer_flags.remedies(calls, keys, settings, {"model_config": given}))
    return Built(network.eval(), imported, values, folder, refusal)


def _corrected(builder: _Builder, fitting: Mapping[str, Any], given: Mapping[str, Any]) -> Remedy:
    """The given values, with those that the weights rule out replaced."""
    wrong = [key for key, value in given.items() if not builder.fits({**fitting, key: value})]
    values = {key: fitting[key] if key in wrong else given[key] for key in given if key not in wrong or key in fitting}
    return Remedy(tr("The weights fit with another {wrong}", wrong=some(wrong)), {"model_config": values})


def _is_determined(
    builder: _Builder, values: Mapping[str, Any], key: str, settings: Mapping[str, Any], calls: Sequence[ConfigCall]
) -> bool:
    """Whether the weights fit this value alone. Two blocks may be looped over as any number of layers."""
    value = settings.get(key)
    sizes = configs.shown_by(builder.weights)
    if configs.counts_heads(key):  # Twice as many heads of half the size have the same tensors.
        return key in sizes and sizes[key] == value
    outcomes = {builder.fits({**values, key: other}) for other in _rival_values(key, value, calls)}
    return True not in outcomes and (key in sizes or False in outcomes)


def _rival_values(key: str, value: Any, calls: Sequence[ConfigCall]) -> Iterator[Any]:
    """The trainers' defaults and choices, and some near this one."""
    given = values_of(key, calls)
    others = [other for one in given for other in (one.default, *one.choices) if other not in (..., None)]
    if isinstance(value, bool):
        others = [not value]
    elif isinstance(value, int | float):
        others += [value + 1, value * 2, value // 2 or value]
    yield from (other for at, other in enumerate(others) if other != value and other not in others[:at])


def parts_of(network: Any) -> list[Any]:
    """The network, and its vision encoder, which MiniMind-O hides from torch."""
    return [part for part in (network, getattr(network, "vision_encoder", None)) if isinstance(part, torch.nn.Module)]


def unnested(name: str) -> str:
    """A tensor's name under any version: transformers 4 nests the encoder under `vision_model.`, and 5 does not."""
    return name.replace(".vision_model.", ".")


def _faults(network: Any, weights: Weights) -> dict[str, list[str]]:
    """The tensors that do not fit, under the words that say how."""
    expected = network.state_dict(keep_vars=True)

    def storage(name: str) -> int:
        return int(expected[name].data_ptr() or id(expected[name]))

    filled = {storage(name) for name in weights if name in expected}  # One of two tied tensors is enough.

    def may_be_absent(name: str) -> bool:
        return is_buffer(name) or storage(name) in filled or name.startswith(_ENCODER)  # That comes from its folder.

    return {
        "has no place for": [name for name in weights if name not in expected and not is_buffer(name)],
        "needs, and the file lacks,": [name for name in expected if name not in weights and not may_be_absent(name)],
        "has another shape for": [
            tr(
                "{name} ({shape}, and the file {stored})",
                name=name,
                shape=tuple(expected[name].shape),
                stored=tuple(weights[name].shape),
            )
            for name in weights
            if name in expected and expected[name].shape != weights[name].shape
        ],
    }


def _load(network: Any, weights: Weights, values: Mapping[str, Any]) -> None:
    expected = network.state_dict()
    encoder_names = {unnested(name): name for name in expected if name.startswith(_ENCODER)}
    weights = {encoder_names.get(unnested(name), name): tensor for name, tensor in weights.items()}
    # The class may be a quantized one itself.
    refuse_quantized(
        {n: t for n, t in weights.items() if n in expected and t.dtype != expected[n].dtype}, tr("The file")
    )
    faults = _faults(network, weights)
    if not any(faults.values()):
        network.load_state_dict(weights, strict=False)
        overwritten = [name for name in weights if name in expected and not _same(expected[name], weights[name])]
        faults["ties tensors that differ in the file:"] = overwritten
    for fault, names in faults.items():
        if names:
            given = " ".join(f"{key}={json.dumps(value)}" for key, value in list(values.items())[:12])
            raise UnfitTensors(
                "{kind} {fault!t} {names}. It was made with {given}. Set what your training script sets, with "
                "--model-config KEY=VALUE.",
                kind=type(network).__name__,
                fault=fault,
                names=some(names, 3),
                given=given or tr("its defaults"),
            )


def _same(loaded: torch.Tensor, stored: torch.Tensor) -> bool:
    return torch.allclose(loaded, stored.to(loaded), rtol=0, atol=0, equal_nan=True)
