"""Custom code often computes what a stock class does, which can use the prefix tree if a self-check agrees."""

from dataclasses import replace

import torch

from vlmeval.models.custom_code.forward import CustomForward, logits_agree, random_picture
from vlmeval.models.custom_code.state import state_restored
from vlmeval.models.loaded import LoadedModel, VisionTower
from vlmeval.models.minimind import loader as minimind
from vlmeval.options import LoadOptions

CHECKED_LENGTH = 2048
"""A window or a change of positions shows only in a sequence that is longer than it. So custom code runs those."""
_PICTURE_SIZES = ((48, 32), (900, 2100))
"""Code may treat small and large pictures apart, or wide and tall ones."""


def checked_length(model: LoadedModel) -> int:
    return min(CHECKED_LENGTH, model.info.context)


def equivalent_of(custom: LoadedModel, checkpoint: minimind.Checkpoint, options: LoadOptions) -> LoadedModel | None:
    if custom.network.dtype != torch.float32:  # Rounding would hide a small change.
        return None
    try:
        equivalent = minimind.load(checkpoint, options)
        with torch.inference_mode(), state_restored(custom.network.network):
            sees_too = equivalent.info.sees == custom.info.sees
            agrees = sees_too and _agrees(custom.network, equivalent, checked_length(custom))
    except Exception:  # Its tensors are no stock model's.
        return None
    return replace(equivalent, info=custom.info, stop_ids=custom.stop_ids, minimind=custom.minimind) if agrees else None


def _agrees(custom: CustomForward, equivalent: LoadedModel, length: int) -> bool:
    """Short sequences come first, as they settle most cases in no time."""
    for count in (min(32, length), length):
        tokens = custom.random_tokens(count)
        stock = equivalent.network(torch.tensor([tokens], device=custom.device), use_cache=False).logits[0]
        if not logits_agree(custom.logits(tokens, {}), stock):
            return False
    tower = equivalent.vision_tower
    return tower is None or all(_sees_alike(custom, equivalent, tower, size) for size in _PICTURE_SIZES)


def _sees_alike(custom: CustomForward, equivalent: LoadedModel, tower: VisionTower, size: tuple[int, int]) -> bool:
    picture = random_picture(0, size)
    text = custom.random_tokens(16)
    table = equivalent.network.get_input_embeddings().weight
    embeddings = torch.cat([table[text[:8]], tower(picture), table[text[8:]]])
    stock = equivalent.network(inputs_embeds=embeddings[None], use_cache=False).logits[0]
    ids = [*text[:8], *custom.placeholders, *text[8:]]
    return logits_agree(custom.logits(ids, custom.picture_inputs([picture])), stock)
