"""The values that a trainer gives a model's config."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vlmeval.models.clone import networks
from vlmeval.models.clone.source import Definition, dotted, is_main_block
from vlmeval.models.clone.trainers import Trainer
from vlmeval.models.clone.values import Value, conditional_value, default_in, unlisted_from

_LIBRARY_CONFIG = re.compile(r"transformers\.(.*\.)?(?!Generation|BitsAndBytes)\w+Config(\.from_pretrained)?")


@dataclass(frozen=True)
class ConfigCall:
    """One way in which a trainer makes a model's config."""

    place: str
    values: dict[str, Value]
    unlisted: str = ""
    """Where it takes more settings from, which cannot be listed: a YAML file's, say."""


def config_calls_of(model: Definition, trainers: Sequence[Trainer]) -> list[ConfigCall]:
    """How the trainers make this model's config. All have the same keys: an omitted one has the class's default."""
    found = [call for trainer in trainers if model in trainer.models for call in _calls_in(trainer, model)]
    parts = [part.node for part in trainers[0].clone.reach(model) if networks.is_config(part)] if found else []
    defaults = {key: default_in([*parts, model.node], key) for call in found for key in call.values}

    def completed(call: ConfigCall) -> Iterator[tuple[str, Value]]:
        for key, default in defaults.items():
            value = call.values.get(key, replace(default, omitted=True))
            yield key, replace(value, default=default.default) if value.omitted else value

    return [replace(call, values=dict(completed(call))) for call in found]


def values_of(key: str, calls: Sequence[ConfigCall]) -> list[Value]:
    """What each of them gives for this key."""
    return [call.values[key] for call in calls if key in call.values]


def _calls_in(trainer: Trainer, model: Definition) -> Iterator[ConfigCall]:
    """With each key that the model's code reads, and that the trainer gives to its config or to the class."""
    clone = trainer.clone
    on_library = networks.builds_on_library(clone, model)
    found = list(_constructions(trainer, model, on_library)) or [ConfigCall(str(clone.root / trainer.file), {})]
    direct: dict[str, Value] = {}  # Passed to the model's class itself, beside the config.
    for definition, node in trainer.steps:
        if isinstance(node, ast.Call) and model in clone.defined(definition.file, dotted(node.func)):
            direct |= trainer.scope.arguments(node, model.node)
    direct = {key: value for key, value in direct.items() if not re.search("config|cfg|params|args|path|dir", key)}

    words = networks.words_of(clone.reach(model))
    for call in _with_assignments(trainer, found):
        values = call.values | direct
        unlisted = next((value.unlisted for value in values.values() if value.unlisted), "")
        read = [key for key in values if key in words or (on_library and key.isidentifier())]
        yield ConfigCall(call.place, {key: values[key] for key in read}, unlisted)


def _constructions(trainer: Trainer, model: Definition, on_library: bool) -> Iterator[ConfigCall]:
    """The trainer's calls of the model's config class."""
    clone = trainer.clone
    configs = set(filter(networks.is_config, clone.reach(model))) or set(filter(networks.is_config, trainer.code))
    for definition, call in trainer.steps:
        if not isinstance(call, ast.Call):
            continue
        if dotted(call.func).endswith("partial") and call.args:
            call = ast.copy_location(ast.Call(call.args[0], call.args[1:], call.keywords), call)
        name = dotted(call.func)
        for called in clone.resolve(definition.file, name):
            if isinstance(called, str):
                makes_config, is_readable = on_library and bool(_LIBRARY_CONFIG.fullmatch(called)), True
            else:  # A subclass of the config has defaults of its own.
                is_readable = called in configs
                makes_config = is_readable or (networks.is_config(called) and bool(configs & set(clone.uses(called))))
            if makes_config:
                is_readable = is_readable and not name.rpartition(".")[2].islower()  # `from_json` reads a file.
                listed = trainer.scope.arguments(call, getattr(called, "node", call))
                yield ConfigCall(clone.place(definition.file, call), listed if is_readable else unlisted_from(name))


def _with_assignments(trainer: Trainer, calls: list[ConfigCall]) -> list[ConfigCall]:
    """`config.window = args.window` sets a value too. Under an `if`, a literal is one more way to make the config."""
    branches = (node for _, node in trainer.steps if isinstance(node, ast.If) and not is_main_block(node))
    conditional = {inner for branch in branches for inner in ast.walk(branch)}
    for definition, node in trainer.steps:
        values = {key: replace(value, assigned=True) for key, value in _assigned(trainer, node).items()}
        if values and node in conditional and all(value.fixed for value in values.values()):
            calls = [*calls, ConfigCall(trainer.clone.place(definition.file, node), calls[-1].values | values)]
        elif values:
            values = {key: conditional_value(value) if node in conditional else value for key, value in values.items()}
            calls = [ConfigCall(call.place, call.values | values) for call in calls]
    return calls


def _assigned(trainer: Trainer, node: ast.AST) -> dict[str, Value]:
    scope = trainer.scope
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            each = (ast.Assign([target], value) for target, value in zip(targets, values, strict=False))
            return {key: value for one in each for key, value in _assigned(trainer, one).items()}
        case ast.Assign(targets=[ast.Attribute(value=owner, attr=key)]) if trainer.holds_config(dotted(owner)):
            return {key: scope.value(node.value)}
        case ast.Call(func=ast.Name(id="setattr"), args=[owner, *_]) if trainer.holds_config(dotted(owner)):
            return unlisted_from("setattr")
        case ast.Call(func=ast.Attribute(value=owner, attr="update"), args=[table]):
            return scope.unpacked(table) if trainer.holds_config(dotted(owner).removesuffix(".__dict__")) else {}
    return {}
