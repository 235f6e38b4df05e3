"""A user's class often computes just what a stock class does. That twin can take the fast path, if a trial agrees."""

from dataclasses import replace

import torch

from vlmeval.models.custom_code.forward import TOLERANCE, CustomForward, trial_picture
from vlmeval.models.loaded import LoadedModel, VisionTower
from vlmeval.models.minimind import loader as minimind
from vlmeval.options import LoadOptions

TRIAL_LENGTH = 2048
"""A window or a change of positions shows only in a sequence that is longer than it. So longer requests get no twin."""
_PICTURE_SIZES = ((48, 32), (900, 2100))
"""Code may treat small and large pictures apart, or wide and tall ones."""


def tried_length(model: LoadedModel) -> int:
    return min(TRIAL_LENGTH, model.info.context)


def twin_of(own: LoadedModel, checkpoint: minimind.Checkpoint, options: LoadOptions) -> LoadedModel | None:
    if own.network.dtype != torch.float32:  # Rounding would hide a small change.
        return None
    try:
        twin = minimind.load(checkpoint, options)
        with torch.inference_mode():
            agrees = twin.info.sees == own.info.sees and _agrees(own.network, twin, tried_length(own))
    except Exception:  # Its tensors are no stock model's.
        return None
    return replace(twin, info=own.info, stop_ids=own.stop_ids, minimind=own.minimind) if agrees else None


def _agrees(own: CustomForward, twin: LoadedModel, length: int) -> bool:
    """Short trials come first, as they settle most cases in no time."""
    for count in (min(32, length), length):
        tokens = own.trial_tokens(count)
        stock = twin.network(torch.tensor([tokens], device=own.device), use_cache=False).logits[0]
        if not _close(own.logits(tokens, {}), stock):
            return False
    return twin.eyes is None or all(_sees_alike(own, twin, twin.eyes, size) for size in _PICTURE_SIZES)


def _sees_alike(own: CustomForward, twin: LoadedModel, eyes: VisionTower, size: tuple[int, int]) -> bool:
    picture = trial_picture(0, size)
    text = own.trial_tokens(16)
    table = twin.network.get_input_embeddings().weight
    embeddings = torch.cat([table[text[:8]], eyes(picture), table[text[8:]]])
    stock = twin.network(inputs_embeds=embeddings[None], use_cache=False).logits[0]
    return _close(own.logits([*text[:8], *own.placeholders, *text[8:]], own.picture_inputs([picture])), stock)


def _close(own: torch.Tensor, stock: torch.Tensor) -> bool:
    if own.shape != stock.shape:
        return False
    return bool((own.float().log_softmax(1) - stock.log_softmax(1)).abs().max() <= TOLERANCE)  # False for a NaN too.
