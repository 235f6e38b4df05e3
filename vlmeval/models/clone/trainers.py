"""A clone's trainers: their steps, and which of them may have written a checkpoint."""

import ast
import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from vlmeval.models.clone import networks
from vlmeval.models.clone.source import Clone, Definition, callee_of, dotted, is_main_block, targets_of
from vlmeval.models.clone.values import UNKNOWN, Scope

_STAGE = re.compile(r"(?<![a-z])(?:pretrain|sft|lora|dpo|ppo|grpo|spo|distill|reason|agent)")
_TRAINING_DATA_FLAG = re.compile(r"(?i)(?!.*(val|test|dev|held)).*(data|train|corpus)")
_CONFIG_VARIABLE = re.compile(r"(?i)(?<!generation_)(config|cfg)\w*$")


@dataclass(frozen=True, eq=False)
class Trainer:
    clone: Clone
    code: list[Definition]
    """Its file, and all that it uses."""
    stored: Mapping[str, Any]
    """Its flags, if the checkpoint has kept them."""

    @property
    def file(self) -> PurePosixPath:
        return self.code[0].file

    @property
    def roots(self) -> tuple[Path, Path]:
        """Where it may be run, and so where its paths start."""
        return self.clone.root / self.file.parent, self.clone.root

    @functools.cached_property
    def models(self) -> list[Definition]:
        return [each for each in self.code if networks.is_whole_model(self.clone, each)]

    @functools.cached_property
    def scope(self) -> Scope:
        return Scope([node for _, node in self.steps], self.stored)

    @functools.cached_property
    def steps(self) -> list[tuple[Definition, ast.AST]]:
        """Each node of its code with the definition that holds it, without the insides of networks and configs."""
        classes = (*self.code, *self.clone.definitions(self.file))
        inner = [each for each in classes if networks.is_config(each) or networks.is_network(self.clone, each)]
        inside = {node for each in inner for node in ast.walk(each.node)}
        owners = {node: each for each in self.code for node in ast.walk(each.node) if node not in inside}
        return [(definition, node) for node, definition in owners.items()]

    @functools.cached_property
    def _config_variables(self) -> set[str]:
        variables = set()
        for definition, node in self.steps:
            if any(map(networks.is_config, self.clone.defined(definition.file, callee_of(node)))):
                variables |= {dotted(target) for target in targets_of(node)}
        return variables

    def holds_config(self, variable: str) -> bool:
        return variable in self._config_variables or bool(_CONFIG_VARIABLE.search(variable))

    def folders_with(self, file_name: str) -> list[Path]:
        """The folders that its string literals name, and that hold this file."""
        texts = (node.value for _, node in self.steps if isinstance(node, ast.Constant))
        paths = [text for text in texts if isinstance(text, str) and text.strip("./")]
        folders = (Path(os.path.normpath(root / path)) for path in paths for root in self.roots)
        return [folder for folder in folders if os.path.isfile(folder / file_name)]


def trainers_of(clone: Clone, checkpoint_name: str = "", stored: Mapping[str, Any] | None = None) -> list[Trainer]:
    """Those that may have written the checkpoint: train_dpo.py has not written pretrain_768.pth."""
    files = networks.trainer_files(clone)
    found = [Trainer(clone, networks.training_code(clone, file), stored or {}) for file in files]
    found = [trainer for trainer in found if trainer.models]
    # Pass over modules that trainers only import, and scripts that save nothing, unless that leaves none.
    helpers = {part.file for trainer in found for part in trainer.code if part.file != trainer.file}
    found = [trainer for trainer in found if trainer.file not in helpers or _has_main_block(trainer)] or found
    found = [trainer for trainer in found if any("save" in word for word in networks.words_of(trainer.code))] or found

    # A name that only mentions a stage, as relu_from_pretrain does, may be any trainer's.
    name = checkpoint_name.lower()
    if not any(name.startswith(prefix) for trainer in found for prefix in _prefixes(trainer)):
        return found
    stages = set(_STAGE.findall(name))
    named = [each for each in found if any(name.startswith(prefix) or prefix in stages for prefix in _prefixes(each))]
    folders = {trainer.file.parent for trainer in named}
    return named + [trainer for trainer in found if not _prefixes(trainer) and trainer.file.parent in folders]


def training_files(clone: Clone) -> tuple[Path, ...]:
    """The defaults of flags such as --data_path. Every stage's count, since a checkpoint may build on any other."""
    files = []
    for trainer in trainers_of(clone):
        for name, flag in trainer.scope.defaults.items():
            if _TRAINING_DATA_FLAG.match(name) and isinstance(flag.default, str):
                files += [Path(os.path.normpath(root / flag.default)) for root in trainer.roots]
    return tuple(files)


def trains_on_import(clone: Clone, file: PurePosixPath) -> bool:
    """A class that is defined in such a script cannot be had without running it."""
    steps = [each.node for each in clone.definitions(file) if not each.name]
    calls = [node.func for step in steps for node in ast.walk(step) if isinstance(node, ast.Call)]
    own_calls = [step for step in steps if isinstance(step, ast.Expr) and clone.uses(Definition(file, step))]
    works = own_calls or any(dotted(call).endswith((".parse_args", ".backward", ".train", ".fit")) for call in calls)
    return file in networks.trainer_files(clone) and bool(works)


def _has_main_block(trainer: Trainer) -> bool:
    return any(map(is_main_block, ast.iter_child_nodes(trainer.code[0].node)))


def _prefixes(trainer: Trainer) -> list[str]:
    """What the names of its checkpoints hold: its stage, or the name that it saves under."""
    saves_as = trainer.scope.defaults.get("save_weight", UNKNOWN).default
    own = [saves_as.lower()] if isinstance(saves_as, str) else []
    stem = trainer.file.stem.lower().removeprefix("train_")
    return [*own, *_STAGE.findall(" ".join([stem, *own])), *([stem] if _STAGE.search(stem) else [])]
