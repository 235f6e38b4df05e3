"""What a LoRA's B·A is multiplied by. MiniMind's own adds it unscaled, and most others scale it by alpha / rank."""

import ast
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.models.clone import networks
from vlmeval.models.clone.source import Clone, Definition, dotted, names_in, targets_of
from vlmeval.models.clone.trainers import trainers_of
from vlmeval.models.clone.values import UNKNOWN, Scope, default_in
from vlmeval.remedies import NeedsOptions, Remedy

_PEFT_ALPHA = 8
_NOT_LINEAR = re.compile(r"(?i)relu|gelu|silu|tanh|sigmoid|softmax|norm$")


def scale_of(
    source: str, ranks: Collection[int], stored: Mapping[str, Any], from_peft: bool, clone: Clone | None
) -> float:
    """`ranks` are those of its tensors, and `stored` the settings that were saved with them."""
    if "scale" in stored:
        return float(stored["scale"])
    changed = networks.unpublished(clone, networks.lora_code(clone)) if clone else []
    if clone and not from_peft and (odd := [each for each in changed if not _only_scales(each.node)]):
        raise VlmevalError(
            "{code} does more than scale B·A by alpha / rank. If it only multiplies B·A by some number, give that "
            "with --lora-scale X. Otherwise it cannot be merged: put it on the model in Python, and give that to "
            "vlmeval.evaluate().",
            code=clone.describe(odd[0]),
        )
    rank = max(ranks)
    if "lora_alpha" in stored:
        if set(ranks) != {stored.get("r", rank)}:
            raise VlmevalError(
                "{source} stores alpha {alpha} and rank {rank}, but has tensors of rank {ranks}. Say what "
                "B·A is multiplied by, with --lora-scale X.",
                source=source,
                alpha=stored["lora_alpha"],
                rank=stored.get("r", rank),
                ranks=", ".join(map(str, sorted(ranks))),
            )
        return float(stored["lora_alpha"] / (math.sqrt(rank) if stored.get("use_rslora") else rank))

    if from_peft:
        cause = tr("{source} holds a LoRA that peft trained", source=source)
    elif clone and changed:
        cause = tr("{code} differs from MiniMind's LoRA", code=clone.describe(changed[0]))
    else:
        return 1.0
    scopes = [trainer.scope for trainer in trainers_of(clone, "lora")] if clone else []
    alpha = _default_alpha(scopes, changed)
    divisor = math.sqrt(rank) if any(scope.lora_keyword("use_rslora").default is True for scope in scopes) else rank
    remedies = []
    if alpha or from_peft:
        alpha = alpha or _PEFT_ALPHA
        remedies.append(
            Remedy(tr("If it was trained with alpha {alpha:g}", alpha=alpha), {"lora_scale": alpha / divisor})
        )
    elif not any("alpha" in word or "scal" in word for word in networks.words_of(changed)):
        remedies.append(Remedy("If it adds B·A unscaled to the base's own weights", {"lora_scale": 1}))
    raise NeedsOptions(
        "{cause}, and the file does not store its alpha. Say what B·A is multiplied by, with --lora-scale X. That is "
        "usually alpha / {rank}, its rank.",
        remedies,
        cause=cause,
        rank=rank,
    )


def _only_scales(code: ast.AST) -> bool:
    """It has no activation, and no root, power or constant in its scale or its forward pass."""
    forwards = [node for node in ast.walk(code) if isinstance(node, ast.FunctionDef) and "forward" in node.name]
    scales = [node for node in ast.walk(code) if targets_of(node) and re.search("scal|alpha", ast.unparse(node))]
    for node in (node for part in (*forwards, *scales) for node in ast.walk(part)):
        sides = (node.left, node.right) if isinstance(node, ast.BinOp) else ()
        if dotted(node).endswith("sqrt") or any(isinstance(side, ast.Constant) for side in sides):
            return False
    return not any(map(_NOT_LINEAR.search, names_in(code)))


def _default_alpha(scopes: list[Scope], code: list[Definition]) -> float | None:
    """What a trainer passes, else a default in the LoRA's own code."""
    names = ("lora_alpha", "alpha")
    found = [scope.lora_keyword(name) for scope in scopes for name in names]
    found += [scope.flags.get("lora_alpha", UNKNOWN) for scope in scopes]
    found += [default_in([each.node for each in reversed(code)], name) for name in names]
    return next((value.default for value in found if isinstance(value.default, int | float)), None)
