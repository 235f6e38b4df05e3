"""Attention over a tree of tokens, plugged into stock models through transformers' attention interface.

It keeps the keys and values itself, a slot for each node, so it depends on no version's cache classes.
"""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

_NAME = "vlmeval_tree"
_TILE_ROWS = 64


class KvCache:
    """Each layer's keys and values, as [2, heads, slots, head size].

    A slot holds one token's key and value. The key already carries the token's position, so the slot's number means
    nothing to the model, and slots may be moved. The cache does not know which token is where, or how many slots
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
            # Half as much again, so that generation does not copy the whole cache at every step.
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


@dataclass(frozen=True)
class Tile:
    """Some of a pass's tokens, and the slots that any of them sees."""

    rows: slice
    slots: slice | torch.Tensor
    mask: torch.Tensor
    """To add to attention scores. It is stacked once for each query head of a group."""


@dataclass
class Step:
    """One forward pass: where its tokens go in the cache, and what each may look at."""

    cache: KvCache
    start: int
    """The slot of the first new token. The others follow it."""
    visible: np.ndarray
    """A row for each new token, and a column for each slot that is read."""
    slots: np.ndarray | None = None
    """The slots that are read; by default all of them."""
    wanted: np.ndarray | None = None
    """The new tokens whose output is needed; by default all of them."""
    tiled: dict[torch.device, list[Tile]] = field(default_factory=dict)
    """Made by the first layer on each device, and used again by the rest."""

    def tiles(self, like: torch.Tensor, repeats: int) -> list[Tile]:
        """Neighbours in a tree see much the same few slots, so a CPU saves most of the work by taking them in tiles.

        A GPU would spend more on starting each tile than it saves, and takes the whole pass as one.
        """
        if like.device not in self.tiled:
            count = len(self.visible)
            height = math.ceil(count / math.ceil(count / _TILE_ROWS)) if like.is_cpu else count
            runs = [slice(at, at + height) for at in range(0, count, height)]
            self.tiled[like.device] = [self._tile(rows, like, repeats) for rows in runs]
        return self.tiled[like.device]

    def _tile(self, rows: slice, like: torch.Tensor, repeats: int) -> Tile:
        columns = np.flatnonzero(self.visible[rows].any(0))
        hidden = torch.from_numpy(~self.visible[rows][:, columns]).to(like.device)
        mask = torch.zeros_like(hidden, dtype=like.dtype).masked_fill_(hidden, -torch.inf).repeat(repeats, 1)
        slots = columns if self.slots is None else self.slots[columns]
        if slots[-1] - slots[0] + 1 == len(slots):  # As in one long text. They need not be copied.
            return Tile(rows, slice(int(slots[0]), int(slots[-1]) + 1), mask)
        return Tile(rows, torch.from_numpy(slots).to(like.device), mask)


_STEP: ContextVar[Step] = ContextVar("step")
"""The pass under way. It reaches `_attend` from here, so no model has to hand an extra argument down its layers."""


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *unused: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """What each layer calls in place of its own attention. The step's mask replaces the one that the model made."""
    step = _STEP.get()
    held = step.cache.write(module.layer_idx, step.start, key[0], value[0])
    _, heads, count, size = query.shape
    groups = heads // key.shape[1]
    output = query.new_empty(1, count, heads, size)
    for tile in step.tiles(query, groups):
        seen = held[:, :, tile.slots] if isinstance(tile.slots, slice) else held.index_select(2, tile.slots)
        # Query heads that share a key head become more rows of it, so keys and values are not copied.
        queries = query[:, :, tile.rows].reshape(1, key.shape[1], -1, size)
        keys, values = seen[None, 0], seen[None, 1]
        if query.is_mps:  # Its attention has given wrong results on views.
            queries, keys, values = queries.contiguous(), keys.contiguous(), values.contiguous()
        attended = torch.nn.functional.scaled_dot_product_attention(
            queries, keys, values, attn_mask=tile.mask, scale=options.get("scaling")
        )
        output[0, tile.rows] = attended.reshape(heads, -1, size).transpose(0, 1)
    return output, None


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
        if not step.tiled:  # No layer called `_attend`, so the branches saw one another.
            raise NotImplementedError("this model does not use transformers' attention interface")
    finally:
        decoder.config._attn_implementation = own
        _STEP.reset(token)
