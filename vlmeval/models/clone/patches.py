"""Where a trainer changes a model by other means than its config. Constructing the class would not repeat that."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from vlmeval.models import code
from vlmeval.models.clone import networks
from vlmeval.models.clone.source import Definition, callee_of, dotted, names_in, targets_of
from vlmeval.models.clone.trainers import Trainer

_NO_PART = ("weight", "bias", "config", "training", "aux_loss", "generate")
_REPLACING = re.compile(r"setattr|.*\.(add_module|register_forward(_pre)?_hook)")
_ABOUT_KERNELS = re.compile(r"FUSED|TRITON|FLASH|CUDA|RANK|DEBUG")
_SAME_MODEL = re.compile(r".*(compile|deepcopy|DataParallel|DDP)")
_USUAL_ARGUMENT = re.compile(r".*(ids|mask|labels|targets|cache|past_key|pixel|image|logits_to|return_|output_).*")


@dataclass(frozen=True)
class _Handles:
    """The names by which a model can be changed from outside."""

    parts: set[str]
    """Its attributes, methods and the globals of its files."""
    setters: set[str]
    """The methods and functions that assign to one."""
    arguments: set[str]
    """Those of its forward pass that say how to compute, and not what on."""


def patches_of(trainer: Trainer) -> Iterator[tuple[str, str]]:
    """The place and the fingerprint of each."""
    clone = trainer.clone
    own = [part for model in trainer.models for part in clone.reach(model)]
    handles = _handles(trainer, own)
    inside = {node for part in own for node in ast.walk(part.node)}
    # Importing a module runs its top level, which may be all that it is imported for.
    effects = [each for file in clone.imports(trainer.file) for each in clone.definitions(file) if not each.name]
    imported = [(each, node) for each in effects for node in ast.walk(each.node)]
    for definition, node in dict.fromkeys([*trainer.steps, *imported]):
        if node not in inside and not networks.is_lora(definition) and _is_patch(trainer, node, handles):
            yield clone.place(definition.file, node), code.hash_tree(node)
    for part in own:
        reads_environment = any(name.startswith(("os.environ", "os.getenv")) for name in names_in(part.node))
        if reads_environment and not any(map(_ABOUT_KERNELS.search, networks.words_of([part]))):
            yield clone.place(part.file, part.node), code.hash_tree(part.node)


def _handles(trainer: Trainer, own: list[Definition]) -> _Handles:
    layers = [part for part in own if not networks.is_config(part)]
    nodes = [node for part in layers for node in ast.walk(part.node)]
    assigned = [name for node in nodes for name in map(dotted, targets_of(node)) if name.startswith("self.")]
    parts = {name.rpartition(".")[2] for name in assigned} | {"forward", "ACT2FN"}
    parts |= {part.name for part in layers} | {dotted(name) for part in layers for name in targets_of(part.node)}
    parts = {name for name in parts if name and name not in _NO_PART and not networks.is_inert(name)}

    def sets_a_part(function: ast.AST) -> bool:
        targets = (dotted(name) for node in ast.walk(function) for name in targets_of(node))
        changed = [name.rpartition(".")[2] for name in targets if "." in name]
        changed += [name for node in ast.walk(function) if isinstance(node, ast.Global) for name in node.names]
        return not parts.isdisjoint(changed)

    beside = [each.node for file in {part.file for part in own} for each in trainer.clone.definitions(file)]
    methods = [node for part in own if networks.is_network(trainer.clone, part) for node in ast.walk(part.node)]
    functions = [node for node in (*methods, *beside) if isinstance(node, ast.FunctionDef)]
    setters = {each.name for each in functions if each.name not in ("__init__", "forward") and sets_a_part(each)}
    forwards = [node for model in trainer.models for node in ast.walk(model.node) if isinstance(node, ast.FunctionDef)]
    arguments = {each.arg for node in forwards if node.name == "forward" for each in node.args.args[2:]}
    return _Handles(parts, setters, {name for name in arguments if not _USUAL_ARGUMENT.fullmatch(name)})


def _is_patch(trainer: Trainer, node: ast.AST, handles: _Handles) -> bool:
    """Whether a call or an assignment changes the model, as `layer.mlp = Other()` and `model.set_window(8)` do."""

    def may_be_the_model(owner: str) -> bool:
        is_other = owner in ("self", "args") or trainer.holds_config(owner)
        return not is_other and not re.search(r"(?i)^(self\.)?(ema|stats?|log|state|meter|metrics?)(_\w+)?$", owner)

    if isinstance(node, ast.Call):
        name = dotted(node.func)
        if _REPLACING.fullmatch(name):
            return name != "setattr" or may_be_the_model(dotted(node.args[0]) if node.args else "")
        passes_a_setting = name.endswith("model") and any(each.arg in handles.arguments for each in node.keywords)
        return passes_a_setting or name.rpartition(".")[2] in handles.setters
    changed = [dotted(target).rpartition(".") for target in targets_of(node) if not isinstance(target, ast.Name)]
    is_part = any(
        name in handles.parts and (owner or name == "ACT2FN") and may_be_the_model(owner) for owner, _, name in changed
    )
    return is_part and not _SAME_MODEL.fullmatch(callee_of(node))
