"""What a clone's trainers do to make a model: which class they construct, and with which config."""

import ast
import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from vlmeval.models import code
from vlmeval.models.clone import networks
from vlmeval.models.clone.source import Clone, Definition, dotted, is_main_block, targets_of
from vlmeval.models.clone.values import UNKNOWN, Scope, Value, default_in, perhaps

_STAGE = re.compile(r"pretrain|sft|lora|dpo|ppo|grpo|spo|distill|reason|agent")
_CONFIG_VARIABLE = re.compile(r"(?i)(config|cfg)\w*$")
_NO_PATCH = ("weight", "bias", "config", "training", "aux_loss", "generate")
_INERT = re.compile(
    r"max_(seq_len(gth)?|length|position_embeddings)|.*dropout.*|.*(aux|loss).*_(alpha|coef|weight)|seq_aux"
    r"|(use_)?flash(_attn|_attention)?|use_cache|.*checkpointing|initializer_range|init_std|device|dtype"
    r"|(bos|eos|pad)_token_id"
)


@dataclass(frozen=True)
class Making:
    """One way in which a trainer makes a model's config."""

    place: str
    values: dict[str, Value]
    unlisted: str = ""
    """Where it takes more settings from, which cannot be listed: a YAML file's, say."""


@dataclass(frozen=True, eq=False)
class Trainer:
    clone: Clone
    code: list[Definition]
    """Its file, and all that it uses."""
    stored: Mapping[str, Any]

    @property
    def file(self) -> PurePosixPath:
        return self.code[0].file

    @functools.cached_property
    def models(self) -> list[Definition]:
        return [each for each in self.code if networks.is_whole_model(self.clone, each)]

    @functools.cached_property
    def scope(self) -> Scope:
        return Scope([node for _, node in self._nodes], self.stored)

    def makings(self, model: Definition) -> list[Making]:
        """With each key that the model's code reads, and that the trainer gives to its config or to the class."""
        parts = self.clone.reach(model)
        scope = self.scope
        configs = [each for each in parts if networks.is_config(each)]
        configs = configs or [each for each in self.code if networks.is_config(each)]
        on_library = networks.builds_on_library(self.clone, model)
        direct: dict[str, Value] = {}
        found = []
        for definition, node in self._nodes:
            if not isinstance(node, ast.Call):
                continue
            if on_library and _is_library_config(self.clone.resolve(definition.file, dotted(node.func))):
                is_read = dotted(node.func).endswith("from_pretrained")
                values = {f"**{dotted(node.func)}": UNKNOWN} if is_read else scope.arguments(node, node)
                found.append(Making(self.clone.place(definition.file, node), values))
            for called in self.clone.lookup(definition.file, node.func):
                if called == model:
                    direct |= scope.arguments(node, called.node)
                elif called in configs or (networks.is_config(called) and set(self.clone.uses(called)) & set(configs)):
                    # A subclass of the config has defaults of its own, and `from_json` reads a file.
                    is_plain = called in configs and not dotted(node.func).rpartition(".")[2].islower()
                    values = scope.arguments(node, called.node) if is_plain else {f"**{dotted(node.func)}": UNKNOWN}
                    found.append(Making(self.clone.place(definition.file, node), values))
        found = found or [Making(str(self.clone.root / self.file), {})]
        found = self._with_assignments(found, scope)
        words = networks.words_of(parts)
        direct = {key: value for key, value in direct.items() if not re.search("config|cfg|params|args|path|dir", key)}
        makings = []
        for making in found:
            values = making.values | direct
            unlisted = next((key[2:] for key in values if key.startswith("**")), "")
            read = [key for key in values if key in words or (on_library and key.isidentifier())]
            makings.append(Making(making.place, {key: values[key] for key in read}, unlisted))
        return makings

    def patches(self) -> list[tuple[str, str]]:
        """Where it replaces a part of a model that is made already, and the fingerprint of each such statement."""
        parts = [part for model in self.models for part in self.clone.reach(model) if not networks.is_config(part)]
        names = {part.name for part in parts} | {"forward", "ACT2FN"}
        for node in (node for part in parts for node in ast.walk(part.node)):
            names |= {name[5:] for name in map(dotted, targets_of(node)) if name.startswith("self.")}
        names = {name for name in names if name and name not in _NO_PATCH and not is_inert(name)}
        found = []
        for definition, node in self._nodes:
            changed = [dotted(target) for target in targets_of(node) if not isinstance(target, ast.Name)]
            if isinstance(node, ast.Call) and dotted(node.func) == "setattr" and node.args:
                changed = [f"{dotted(node.args[0])}.forward"]  # It may be any part.
            for owner, _, name in (each.rpartition(".") for each in changed):
                is_other = owner in ("self", "args") or _CONFIG_VARIABLE.search(owner) or networks.is_lora(definition)
                if name in names and (owner or name == "ACT2FN") and not is_other:
                    found.append((self.clone.place(definition.file, node), code.hash_tree(node)))
        return found

    def tokenizers(self) -> list[Path]:
        """The folders with a tokenizer that it names."""
        homes = (self.clone.root / self.file.parent, self.clone.root)
        texts = (node.value for _, node in self._nodes if isinstance(node, ast.Constant))
        paths = [text for text in texts if isinstance(text, str) and re.search("(?i)model|token", text)]
        folders = (Path(os.path.normpath(home / path)) for path in paths for home in homes)
        # A reward model or a teacher brings its own.
        return [f for f in folders if os.path.isfile(f / "tokenizer.json") and not os.path.isfile(f / "config.json")]

    def _with_assignments(self, makings: list[Making], scope: Scope) -> list[Making]:
        """`config.window = args.window` sets a value too. Under an `if`, it is one more way of making the config."""
        branches = (node for _, node in self._nodes if isinstance(node, ast.If) and not is_main_block(node))
        conditional = {inner for branch in branches for inner in ast.walk(branch)}
        for definition, node in self._nodes:
            match node:
                case ast.Assign(targets=[ast.Attribute(value=owner, attr=key)], value=expression):
                    values = {key: scope.value(expression)}
                case ast.Call(func=ast.Name(id="setattr"), args=[owner, *_]):
                    values = {"**setattr": UNKNOWN}
                case _:
                    continue
            if _CONFIG_VARIABLE.search(dotted(owner)) and "generation" not in dotted(owner):
                place = self.clone.place(definition.file, node)
                if node in conditional and all(value.fixed for value in values.values()):
                    makings = [*makings, Making(place, makings[-1].values | values)]
                else:
                    values = {key: perhaps(value) if node in conditional else value for key, value in values.items()}
                    makings = [Making(making.place, making.values | values) for making in makings]
        return makings

    @functools.cached_property
    def _nodes(self) -> list[tuple[Definition, ast.AST]]:
        """Its own steps, without the insides of networks and configs."""
        classes = (*self.code, *self.clone.definitions(self.file))
        inner = [each for each in classes if networks.is_config(each) or networks.is_network(self.clone, each)]
        inside = {node for each in inner for node in ast.walk(each.node)}
        owners = {node: each for each in self.code for node in ast.walk(each.node) if node not in inside}
        return [(definition, node) for node, definition in owners.items()]


def trainers_of(clone: Clone, checkpoint_name: str = "", stored: Mapping[str, Any] | None = None) -> list[Trainer]:
    """Those that may have written the checkpoint: train_dpo.py has not written pretrain_768.pth."""
    files = networks.trainer_files(clone)
    found = [Trainer(clone, networks.training_code(clone, file), stored or {}) for file in files]
    found = [trainer for trainer in found if trainer.models]
    helpers = {part.file for trainer in found for part in trainer.code if part.file != trainer.file}
    found = [trainer for trainer in found if trainer.file not in helpers or _runs(trainer)] or found
    found = [trainer for trainer in found if any("save" in word for word in networks.words_of(trainer.code))] or found

    name = checkpoint_name.lower()
    named = [trainer for trainer in found if any(mark in name for mark in _marks(trainer))]
    folders = {trainer.file.parent for trainer in named}
    unnamed = [trainer for trainer in found if not _marks(trainer) and trainer.file.parent in folders]
    return named + unnamed or found


def makings_of(model: Definition, trainers: Sequence[Trainer]) -> list[Making]:
    """All with the same keys: one that a trainer leaves out has the class's default."""
    found = [making for trainer in trainers if model in trainer.models for making in trainer.makings(model)]
    parts = [part.node for part in trainers[0].clone.reach(model) if networks.is_config(part)] if found else []
    defaults = {key: default_in([*parts, model.node], key) for making in found for key in making.values}

    def completed(making: Making) -> Iterator[tuple[str, Value]]:
        for key, default in defaults.items():
            value = making.values.get(key, replace(default, omitted=True))
            yield key, replace(value, default=default.default) if value.omitted else value

    return [replace(making, values=dict(completed(making))) for making in found]


def trains_on_import(clone: Clone, file: PurePosixPath) -> bool:
    """A class that is defined in such a script cannot be had without running it."""
    steps = [each.node for each in clone.definitions(file) if not each.name]
    calls = [node.func for step in steps for node in ast.walk(step) if isinstance(node, ast.Call)]
    own_calls = [step for step in steps if isinstance(step, ast.Expr) and clone.uses(Definition(file, step))]
    works = own_calls or any(dotted(call).endswith((".parse_args", ".backward", ".train", ".fit")) for call in calls)
    return file in networks.trainer_files(clone) and bool(works)


def is_inert(setting: str) -> bool:
    """It cannot change what a forward pass gives in evaluation."""
    return _INERT.fullmatch(setting) is not None


def _is_library_config(origins: Sequence[Definition | str]) -> bool:
    pattern = r"transformers\.(.*\.)?(?!Generation|BitsAndBytes)\w+Config(\.from_pretrained)?"
    return any(isinstance(origin, str) and re.fullmatch(pattern, origin) for origin in origins)


def _runs(trainer: Trainer) -> bool:
    return any(map(is_main_block, ast.iter_child_nodes(trainer.code[0].node)))


def _marks(trainer: Trainer) -> list[str]:
    """What the names of its checkpoints hold: its stage, or the name that it saves under."""
    saves_as = trainer.scope.flags.get("save_weight", UNKNOWN).default
    own = [saves_as.lower()] if isinstance(saves_as, str) else []
    return [*own, *_STAGE.findall(" ".join([trainer.file.stem.lower(), *own]))]
