"""What a LoRA's B·A is multiplied by. MiniMind's own adds it unscaled, and most others scale it by alpha / rank."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.models.clone import networks
from vlmeval.models.clone.source import Clone, Definition
from vlmeval.models.clone.trainers import trainers_of
from vlmeval.models.clone.values import UNKNOWN, default_in
from vlmeval.remedies import NeedsOptions, Remedy

_PEFT_ALPHA = 8


def scale_of(
    source: str, ranks: Collection[int], stored: Mapping[str, Any], from_peft: bool, clone: Clone | None
) -> float:
    """`ranks` are those of its tensors, and `stored` the settings that were saved with them."""
    if "scale" in stored:
        return float(stored["scale"])
    rank = max(ranks)
    if "lora_alpha" in stored:
        if set(ranks) != {stored.get("r", rank)}:
            raise VlmevalError(
                f"{source} stores alpha {stored['lora_alpha']} and rank {stored.get('r', rank)}, but has tensors of "
                f"rank {', '.join(map(str, sorted(ranks)))}. Say what B·A is multiplied by, with --lora-scale X."
            )
        return float(stored["lora_alpha"] / (math.sqrt(rank) if stored.get("use_rslora") else rank))

    code = networks.lora_code(clone) if clone else []
    changed = [each for each in code if clone and not networks.is_published(clone, each)]
    if from_peft:
        cause = f"{source} holds a LoRA that peft trained"
    elif clone and changed:
        cause = f"{changed[0].name} in {clone.root / changed[0].file} differs from MiniMind's LoRA"
    else:
        return 1.0
    alpha = _default_alpha(clone, changed) if clone else None
    remedies = []
    if alpha or from_peft:
        alpha = alpha or _PEFT_ALPHA
        remedies.append(Remedy(f"If it was trained with the default alpha, {alpha:g}", {"lora_scale": alpha / rank}))
    elif not any("alpha" in word or "scal" in word for word in networks.words_of(changed)):
        remedies.append(Remedy("If it adds B·A unscaled to the base's own weights", {"lora_scale": 1}))
    raise NeedsOptions(
        f"{cause}, and the file does not store its alpha. Say what B·A is multiplied by, with --lora-scale X. "
        f"That is usually alpha / {rank}, its rank.",
        remedies,
    )


def _default_alpha(clone: Clone, code: list[Definition]) -> float | None:
    """A trainer's flag, else a default in the LoRA's own code."""
    trainers = trainers_of(clone, "lora")
    found = [trainer.scope.flags.get("lora_alpha", UNKNOWN) for trainer in trainers]
    found += [trainer.scope.keyword("lora_alpha") for trainer in trainers]
    found += [default_in([each.node for each in reversed(code)], name) for name in ("lora_alpha", "alpha")]
    return next((value.default for value in found if isinstance(value.default, int | float)), None)
