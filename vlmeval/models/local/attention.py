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
    """Each layer's keys and values, as [2, heads, slots, head size].

    A slot holds one token's key and value. The key already carries the token's position, so the slot's number means
    nothing to the model, and slots may be moved. The memory does not know which token is where, or how many slots
    are in use: the caller tracks that, and says where to write.

        write a b c d at 0      a b c d
        keep slots 0, 1, 3      a b d      (what lies beyond is stale, and never read)
        write e at 3            a b d e
    """

    def __init__(self) -> None:
        self._layers: dict[int, torch.Tensor] = {}

    def write(self, layer: int, start: int, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        """Store new tokens from slot `start` on, and return a view of every slot up to the last of them."""
        heads, count, size = key.shape
        end = start + count
        held = self._layers.get(layer)
        if held is None or held.shape[2] < end:
            # Half as much again, so that generation does not copy the whole memory at every step.
            larger = key.new_empty(2, heads, end * 3 // 2, size)
            if held is not None:
                larger[:, :, :start] = held[:, :, :start]
            held = larger
            self._layers[layer] = held
        held[0, :, start:end] = key
        held[1, :, start:end] = value
        return held[:, :, :end]

    def keep(self, slots: np.ndarray) -> None:
        """Move these slots, which ascend, to the front."""
        # Those before the first gap are in place already. A long shared prompt is among them, and is never copied.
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
    """The slot of the first new token. The others follow it."""
    visible: np.ndarray
    """A row for each new token, and a column for each slot that is read."""
    slots: np.ndarray | None = None
    """The slots that are read; by default all of them."""
    wanted: np.ndarray | None = None
    """The new tokens whose output is needed; by default all of them."""
    masks: dict[torch.device, torch.Tensor] = field(default_factory=dict)
    """Made by the first layer on each device, and used again by the rest."""

    def mask(self, like: torch.Tensor, repeats: int) -> torch.Tensor:
        """`visible` as a mask to add to attention scores, stacked once for each query head of a group."""
        if like.device not in self.masks:
            hidden = torch.from_numpy(~self.visible).to(like.device)
            mask = torch.zeros_like(hidden, dtype=like.dtype).masked_fill_(hidden, -torch.inf)
            self.masks[like.device] = mask.repeat(repeats, 1)
        return self.masks[like.device]


_STEP: ContextVar[Step] = ContextVar("step")
"""The pass under way. It reaches `_attend` from here, so no model has to hand an extra argument down its layers."""


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *unused: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """What each layer calls in place of its own attention. The step's mask replaces the one that the model made."""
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
    """Within the block, the decoder attends as `step` says. Afterwards it has its own attention again."""
    from transformers import AttentionInterface

    AttentionInterface.register(_NAME, _attend)
    own = decoder.config._attn_implementation
    token = _STEP.set(step)
    decoder.config._attn_implementation = _NAME
    try:
        yield
        if not step.masks:  # No layer called `_attend`, so the branches saw one another.
            raise NotImplementedError("this model does not use transformers' attention interface")
    finally:
        decoder.config._attn_implementation = own
        _STEP.reset(token)
