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
_VECTOR = 16
"""A CPU attends to so many slots at once, and to a remainder one by one."""
_COMMON_ABOVE = 1 / 8
"""In decoding, a slot that more than this share of the rows see is read once for them all."""
_MOST_COPIED = 3
"""In decoding, the rows' copies of one layer's slots take at most this many times the room of those slots."""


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


@dataclass(frozen=True)
class Split:
    """A decoding step's slots in two parts: those that all rows read together, and a list for each row.

    Say that `a b` is a few-shot prefix, and the rows are `a b c d` and `a b e`. The dot is padding, which is masked:

        common   own
        a b      d c
        a b      e .
    """

    common: slice | torch.Tensor
    own: torch.Tensor
    """The rows' lists, one after another."""
    mask: torch.Tensor
    """To add to attention scores, as [rows, 1, common and own slots]."""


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
    decoding: bool = False
    """Each new token is the latest of another reply."""
    plans: dict[torch.device, Split | list[Tile]] = field(default_factory=dict)
    """Made by the first layer on each device, and used again by the rest."""

    def plan(self, like: torch.Tensor, repeats: int) -> Split | list[Tile]:
        """In one tile, each reply of a GPU's batch would read the slots of all the others."""
        if like.device not in self.plans:
            splits = self.decoding and len(self.visible) > 1 and not like.is_cpu
            self.plans[like.device] = _split(self.visible, like.device) if splits else self._tiles(like, repeats)
        return self.plans[like.device]

    def _tiles(self, like: torch.Tensor, repeats: int) -> list[Tile]:
        """Neighbours in a tree see much the same few slots, so a CPU saves most of the work by taking them in tiles.

        A GPU would spend more on starting each tile than it saves, and takes the whole pass as one.
        """
        count = len(self.visible)
        height = math.ceil(count / math.ceil(count / _TILE_ROWS)) if like.is_cpu else count
        return [self._tile(slice(at, at + height), like, repeats) for at in range(0, count, height)]

    def _tile(self, rows: slice, like: torch.Tensor, repeats: int) -> Tile:
        columns = np.flatnonzero(self.visible[rows].any(0))
        visible = self.visible[rows].take(columns, 1)
        slots = columns if self.slots is None else self.slots[columns]
        if like.is_cpu and slots[-1] - slots[0] >= len(slots):  # They are copied anyway, so pad them with masked ones.
            spare = -len(slots) % _VECTOR
            slots = np.concatenate([slots[:1].repeat(spare), slots])
            visible = np.hstack([np.zeros((len(visible), spare), bool), visible])
            index: slice | torch.Tensor = torch.from_numpy(slots)
        else:
            index = _index(slots, like.device)
        return Tile(rows, index, torch.cat([_mask(visible, like.device, like.dtype)] * repeats))


def _split(visible: np.ndarray, device: torch.device) -> Split:
    count, slots = visible.shape
    rows, columns = np.divmod(np.flatnonzero(visible), slots)
    is_rare = np.bincount(columns)[columns] <= max(count * _COMMON_ABOVE, 1)
    rows, columns = rows[is_rare], columns[is_rare]
    # Lists are padded to the longest, so a very long row keeps its latest slots, and leaves the rest in common.
    places = np.cumsum(np.bincount(rows))[rows] - np.arange(len(rows)) - 1
    fits = places < _MOST_COPIED * slots / count
    rows, columns, places = rows[fits], columns[fits], places[fits]
    own = np.full((count, places.max() + 1), -1)
    own[rows, places] = columns

    rest = visible.copy()
    rest[rows, columns] = False
    common = np.union1d(np.flatnonzero(rest.any(0)), [0])  # Never empty, as not every device takes empty tensors.
    mask = _mask(np.hstack([rest[:, common], own >= 0]), device, torch.float32)
    return Split(_index(common, device), torch.from_numpy(own.clip(min=0).ravel()).to(device), mask[:, None])


def _mask(visible: np.ndarray, device: torch.device, dtype: torch.dtype) -> torch.Tensor:
    hidden = torch.from_numpy(~visible).to(device)
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)


def _index(slots: np.ndarray, device: torch.device) -> slice | torch.Tensor:
    if slots[-1] - slots[0] + 1 == len(slots):  # As in one long text. They need not be copied.
        return slice(int(slots[0]), int(slots[-1]) + 1)
    return torch.from_numpy(slots).to(device)


def _read(held: torch.Tensor, slots: slice | torch.Tensor) -> torch.Tensor:
    return held[:, :, slots] if isinstance(slots, slice) else held.index_select(2, slots)


_STEP: ContextVar[Step] = ContextVar("step")
"""The pass under way. It reaches `_attend` from here, so no model has to hand an extra argument down its layers."""


def _attend(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *unused: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """What each layer calls in place of its own attention. The step's mask replaces the one that the model made."""
    step = _STEP.get()
    held = step.cache.write(module.layer_idx, step.start, key[0], value[0])
    plan = step.plan(query, repeats=query.shape[1] // key.shape[1])
    if isinstance(plan, Split):
        return _attend_split(query, held, plan, options.get("scaling")), None
    return _attend_tiles(query, held, plan, options.get("scaling")), None


def _attend_tiles(query: torch.Tensor, held: torch.Tensor, tiles: list[Tile], scale: float | None) -> torch.Tensor:
    _, heads, count, size = query.shape
    output = query.new_empty(1, count, heads, size)
    for tile in tiles:
        seen = _read(held, tile.slots)
        # Query heads that share a key head become more rows of it, so keys and values are not copied.
        queries = query[:, :, tile.rows].reshape(1, held.shape[1], -1, size)
        keys, values = seen[None, 0], seen[None, 1]
        if query.is_mps:  # Its attention has given wrong results on views.
            queries, keys, values = queries.contiguous(), keys.contiguous(), values.contiguous()
        attended = torch.nn.functional.scaled_dot_product_attention(
            queries, keys, values, attn_mask=tile.mask, scale=scale
        )
        output[0, tile.rows] = attended.reshape(heads, -1, size).transpose(0, 1)
    return output


def _attend_split(query: torch.Tensor, held: torch.Tensor, split: Split, scale: float | None) -> torch.Tensor:
    """One softmax over both parts. It is in float32, as within torch's own attention: half would overflow."""
    _, heads, count, size = query.shape
    key_heads = held.shape[1]
    # As [key heads, rows, query heads of each, head size].
    queries = query.reshape(key_heads, -1, count, size).transpose(1, 2).contiguous().float() * (scale or size**-0.5)
    common_keys, common_values = _read(held, split.common).float()
    own_keys, own_values = _read(held, split.own).float().unflatten(2, (count, -1))

    common_scores = (queries.flatten(1, 2) @ common_keys.mT).unflatten(1, (count, -1))
    weights = torch.cat([common_scores, queries @ own_keys.mT], 3).add_(split.mask).softmax(3)
    common_weights, own_weights = weights.split([common_keys.shape[1], own_keys.shape[2]], 3)
    attended = own_weights @ own_values
    attended += (common_weights.flatten(1, 2) @ common_values).view_as(attended)
    return attended.transpose(0, 1).reshape(1, count, heads, size).to(query.dtype)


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
        if not step.plans:  # No layer called `_attend`, so the branches saw one another.
            raise NotImplementedError("this model does not use transformers' attention interface")
    finally:
        decoder.config._attn_implementation = own
        _STEP.reset(token)
