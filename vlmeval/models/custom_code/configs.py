"""Work out what to construct the user's class with: from its weights, a stored config, and `--model-config`."""

import contextlib
import inspect
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vlmeval.errors import VlmevalError, first_line, suggestion
from vlmeval.models.checkpoints import UnfitTensors, Weights, count_numbered, json_values
from vlmeval.models.clone import trainer_flags
from vlmeval.models.clone.config_calls import ConfigCall
from vlmeval.models.clone.networks import is_inert

_NAMES = {
    "width": ("hidden_size", "dim", "d_model", "n_embd", "embed_dim"),
    "vocabulary": ("vocab_size",),
    "layers": ("num_hidden_layers", "n_layers", "num_layers", "n_layer"),
    "moe": ("use_moe",),
    "experts": ("num_experts", "n_routed_experts"),
    "tied": ("tie_word_embeddings",),
    "picture width": ("image_hidden_size",),
    "feed-forward": ("intermediate_size", "hidden_dim"),
    "expert feed-forward": ("moe_intermediate_size",),
    "head size": ("head_dim",),
    "heads": ("num_attention_heads", "n_heads"),
    "key heads": ("num_key_value_heads", "n_kv_heads"),
}
"""What weights may show, and what configs call it."""
_EMBEDDING = re.compile(r"(embed_tokens|tok_embeddings|wte|tok(en)?_emb\w*|embed(dings?)?)\.weight$")
_HEAD = re.compile(r"(^|\.)(lm_head|output|head)\.weight$")
_ABOUT_SAVING = {"architectures", "auto_map", "model_type", "transformers_version", "dtype", "torch_dtype", "device"}
_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "block_size", "n_positions", "context_length")


@dataclass(frozen=True)
class Recipe:
    """How a class takes its settings: in a config object, or else as arguments of its own."""

    model_class: Any
    config_class: Any
    known: set[str]
    """The settings that it can be given."""
    direct: set[str]
    """Those of them that the class itself takes."""

    def config(self, values: Mapping[str, Any], forced: Collection[str], assigned: Collection[str]) -> Any:
        """Make the config. As in `from_pretrained`, what its constructor computes wins over a value that we pass.

        The `forced` values are therefore set again afterwards. The `assigned` ones are set only then, as the
        trainer does.
        """
        parameters = inspect.signature(self.config_class).parameters
        # transformers 5 wraps a config's constructor in one that takes more than it declares, such as `rope_theta`.
        outermost = inspect.signature(self.config_class.__init__, follow_wrapped=False).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in outermost.values())
        values = {key: value for key, value in values.items() if key in parameters or key not in self.direct}
        taken = {
            key: value for key, value in values.items() if (takes_any or key in parameters) and key not in assigned
        }
        is_frozen = getattr(getattr(self.config_class, "__dataclass_params__", None), "frozen", False)
        try:
            config = self.config_class(**taken)
            for key, value in values.items():
                if key in forced or key not in taken or not hasattr(config, key):
                    (object.__setattr__ if is_frozen else setattr)(config, key, value)
        except Exception as error:
            raise VlmevalError(
                "{kind} cannot be made: {error}. See --model-config KEY=VALUE.",
                kind=self.config_class.__name__,
                error=first_line(error),
            ) from error
        return config


def recipe_for(model_class: Any, sources: list[str]) -> Recipe:
    config_class = _config_class(model_class)
    if config_class is None:
        return Recipe(model_class, None, _parameters(model_class), _parameters(model_class))
    direct = _parameters(model_class) - set(list(inspect.signature(model_class).parameters)[:1])
    known = direct | _parameters(config_class) | set(getattr(config_class, "__annotations__", ()))
    with contextlib.suppress(Exception):  # It may have a setting without a default.
        known |= vars(config_class()).keys()
    if "rope_parameters" in known:  # transformers 5 takes the base as before, and keeps it in there.
        known.add("rope_theta")
    # A setting may also be read where it is used, as in `getattr(config, "window", None)`.
    for source in sources:
        known |= set(re.findall(r"""(?:getattr\([\w.]+,|\.get\(|\.pop\()\s*["'](\w+)["']""", source))
    return Recipe(model_class, config_class, known - _ABOUT_SAVING, direct)


def _parameters(callable_: Any) -> set[str]:
    named = inspect.signature(callable_).parameters.values()
    return {one.name for one in named if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}


def _config_class(model_class: Any) -> Any:
    """The one that its first argument is marked with, else that it declares, else the only one in its file."""
    first = next(iter(inspect.signature(model_class).parameters.values()), None)
    namespace = vars(sys.modules[model_class.__module__])
    in_file = {name: value for name, value in namespace.items() if _is_config_class(value)}
    annotated = [in_file[word] for word in re.findall(r"\w+", str(first)) if word in in_file]
    if annotated:
        return annotated[0]
    declared = getattr(model_class, "config_class", None)
    if _is_config_class(declared):
        return declared
    if first is None or not re.search("config|cfg|params|args|opt", first.name):
        return None
    defined_here = [value for value in in_file.values() if value.__module__ == model_class.__module__]
    candidates = defined_here or list(in_file.values())
    if len(candidates) != 1:
        raise VlmevalError(
            "It is unclear which config {kind} takes. Say so in the class: config_class = MyConfig.",
            kind=model_class.__name__,
        )
    return candidates[0]


def _is_config_class(value: Any) -> bool:
    generic = ("transformers.configuration_utils", "transformers.generation")
    if not inspect.isclass(value) or value.__module__.startswith(generic):
        return False
    return any(re.search(r"(Config|Cfg|Args|Params)$", base.__name__) for base in value.__mro__)


def stored_settings(recipe: Recipe, config: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a stored config and of the training script's arguments that the class can take."""
    takes_any = hasattr(recipe.config_class, "from_pretrained")  # A transformers config keeps whatever it is given.
    settings = {key: value for key, value in arguments.items() if key in recipe.known and value is not None}
    return settings | {
        key: value for key, value in config.items() if key in recipe.known or (takes_any and key not in _ABOUT_SAVING)
    }


def attempts(
    recipe: Recipe, weights: Weights, stored: Mapping[str, Any], given: Mapping[str, Any], calls: Sequence[ConfigCall]
) -> list[dict[str, Any]]:
    """The settings to try in turn, until the weights fit.

    A stored config comes first, since the weights can mislead: two blocks may be looped over as six layers. Sizes
    within a layer come last. A changed layer may give them another meaning, where its own defaults are right.
    """
    for key in given:
        if key not in recipe.known:
            owner = (recipe.config_class or recipe.model_class).__name__
            raise UnfitTensors(
                "--model-config: {owner} has no setting {key}.{hint}",
                owner=owner,
                key=key,
                hint=suggestion(key, recipe.known),
            )
    model_sizes = _named(_model_sizes(weights), recipe)
    layer_sizes = _named(_layer_sizes(weights), recipe)
    literals = {key: value for key, value in trainer_flags.literals(calls).items() if key in recipe.known}
    candidates = []
    for guess in _guesses(calls, recipe.known - literals.keys()):
        unseen = {key: value for key, value in guess.items() if key not in shown_by(weights)}
        candidates += [
            {**guess, **model_sizes, **literals, **stored, **given},
            {**guess, **literals, **stored, **model_sizes, **given},
            {**unseen, **literals, **stored, **layer_sizes, **model_sizes, **given},
        ]
    return [values for at, values in enumerate(candidates) if values not in candidates[:at]]


def _guesses(calls: Sequence[ConfigCall], keys: Collection[str]) -> Iterator[dict[str, Any]]:
    """The trainers' defaults, and then those with one flag changed. `building` checks that only one value fits."""
    flags = [{key: one for key, one in call.values.items() if key in keys and not one.omitted} for call in calls]
    defaults = [{key: value.default for key, value in each.items() if value.default is not ...} for each in flags]
    # The length of the trainer's rows is not the model's context, unless a table of positions has that size.
    usual = [{key: value for key, value in each.items() if not is_inert(key)} for each in defaults]
    yield from [*usual, *defaults] or [{}]
    for each, values in zip(flags, usual, strict=True):
        for key, value in values.items():
            yield from ({**values, key: other} for other in ([not value] if type(value) is bool else each[key].choices))


def shown_by(weights: Weights) -> dict[str, Any]:
    """The sizes that the weights have, under each name that configs give them."""
    facts = _layer_sizes(weights) | _model_sizes(weights)
    return {name: value for fact, value in facts.items() for name in _NAMES[fact]}


def counts_heads(key: str) -> bool:
    return re.search(r"heads$|n_(kv_)?head$|head_(dim|size)", key) is not None


def has_experts(weights: Weights) -> bool:
    return any(re.search("expert|moe|router", name) for name in weights)


def _named(facts: Mapping[str, Any], recipe: Recipe) -> dict[str, Any]:
    """Each size under the name that this class has for it."""
    named = {}
    for fact, value in facts.items():
        if name := next((name for name in _NAMES[fact] if name in recipe.known), None):
            named[name] = value
    return named


def _model_sizes(weights: Weights) -> dict[str, Any]:
    others = ("vision_", "talker.", "audio_")
    language = {name: tensor for name, tensor in weights.items() if not name.startswith(others)}
    facts: dict[str, Any] = {}
    embedding = next((tensor for name, tensor in language.items() if _EMBEDDING.search(name)), None)
    head = next((tensor for name, tensor in language.items() if _HEAD.search(name)), None)
    if embedding is not None and embedding.ndim == 2:
        facts["vocabulary"], facts["width"] = embedding.shape
        if head is not None:
            facts["tied"] = head.equal(embedding)
    if layers := count_numbered(language, r"(?:^|\.)(?:\w*layers|\w*blocks|h)\.(\d+)\."):
        facts["layers"] = layers
    facts["moe"] = any(".experts." in name for name in language)
    if experts := count_numbered(language, r"\.experts\.(\d+)\."):
        facts["experts"] = experts
    return facts


def _layer_sizes(weights: Weights) -> dict[str, Any]:
    def rows(ending: str) -> int:
        found = (tensor for name, tensor in weights.items() if name.endswith(ending) and not name.startswith("vision_"))
        return len(next(found, ()))

    facts = {"feed-forward": rows("gate_proj.weight") or rows("w1.weight")}
    facts["expert feed-forward"] = rows("experts.0.gate_proj.weight")
    if size := rows("q_norm.weight"):
        facts |= {"head size": size, "heads": rows("q_proj.weight") // size, "key heads": rows("k_proj.weight") // size}
    return {fact: value for fact, value in facts.items() if value}


def picture_width(recipe: Recipe, width: int | None) -> dict[str, Any]:
    return _named({"picture width": width}, recipe) if width else {}


def settings_of(network: Any) -> dict[str, Any]:
    """Its config as plain values, without those that every transformers config has."""
    from transformers import PretrainedConfig

    config = getattr(network, "config", None) or getattr(network, "params", None)
    if config is None:
        return {}
    if isinstance(config, Mapping):
        return json_values(config)
    values = json_values(config.to_dict() if hasattr(config, "to_dict") else getattr(config, "__dict__", {}))
    common = PretrainedConfig().to_dict() if isinstance(config, PretrainedConfig) else {}
    return {key: value for key, value in values.items() if key not in _ABOUT_SAVING and common.get(key, ...) != value}


def context_of(settings: Mapping[str, Any]) -> int | None:
    return next((settings[name] for name in _CONTEXT_NAMES if isinstance(settings.get(name), int)), None)
