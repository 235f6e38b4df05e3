"""Attention over a tree of tokens, plugged into stock models through transformers' attention interface.

It keeps the keys and values itself, a slot for each node, so it depends on no version's cache classes.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

_NAME = "vlmeval_tree"


class Memory:
    """Each layer's keys and values, as [2, heads, slots, head size]."""

    def __init__(self) -> None:
        self._layers: dict[int, torch.Tensor] = {}

    def write(self, layer: int, start: int, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        heads, count, size = key.shape
        held = self._layers.get(layer)
        if held is None or held.shape[2] < start + count:
            larger = key.new_empty(2, heads, (start + count) * 3 // 2, size)
            if held is not None:
                larger[:, :, :start] = held[:, :, :start]
            held = self._layers[layer] = larger
        held[0, :, start : start + count], held[1, :, start : start + count] = key, value
        return held[:, :, : start + count]

    def keep(self, slots: np.ndarray) -> None:
        """Move these slots, which ascend, to the front."""
        settled = int(np.count_nonzero(slots == np.arange(len(slots))))
        if settled < len(slots):
            moved = torch.from_numpy(slots[settled:])
            for held in self._layers.values():
                held[:, :, settled : len(slots)] = held.index_select(2, moved.to(held.device))


@dataclass
class Step:
    """One forward pass: where its tokens go in the memory, and what each may look at."""

    memory: Memory
    start: int
    visible: np.ndarray
    """A row for each new token, and a column for each slot that is read."""
    slots: np.ndarray | None = None
    """The slots that are read; by default all of them."""
    wanted: np.ndarray | None = None
    """The new tokens whose output is needed."""
    masks: dict[torch.device, torch.Tensor] = field(default_factory=dict)

    def mask(self, like: torch.Tensor, repeats: int) -> torch.Tensor:
        if like.device not in self.masks:
            hidden = torch.from_numpy(~self.visible).to(like.device)
            mask = torch.zeros_like(hidden, dtype=like.dtype).masked_fill_(hidden, -torch.inf)
            self.masks[like.device] = mask.repeat(repeats, 1)
        return self.masks[like.device]


_STEP: ContextVar[Step] = ContextVar("step")


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *unused: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    step = _STEP.get()
    held = step.memory.write(module.layer_idx, step.start, key[0], value[0])
    if step.slots is not None:
        held = held.index_select(2, torch.from_numpy(step.slots).to(held.device))
    _, heads, count, size = query.shape
    groups = heads // key.shape[1]
    # Query heads that share a key head become more rows of it, so keys and values are not copied.
    output = torch.nn.functional.scaled_dot_product_attention(
        query.reshape(1, -1, groups * count, size),
        held[None, 0],
        held[None, 1],
        attn_mask=step.mask(query, groups),
        scale=options.get("scaling"),
    )
    return output.reshape(1, heads, count, size).transpose(1, 2).contiguous(), None


@contextlib.contextmanager
def tree_attention(decoder: Any, step: Step) -> Iterator[None]:
    from transformers import AttentionInterface

    AttentionInterface.register(_NAME, _attend)
    own, token = decoder.config._attn_implementation, _STEP.set(step)
    decoder.config._attn_implementation = _NAME
    try:
        yield
        if not step.masks:
            raise NotImplementedError("this model does not use transformers' attention interface")
    finally:
        decoder.config._attn_implementation = own
        _STEP.reset(token)
