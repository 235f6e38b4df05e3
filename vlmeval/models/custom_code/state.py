"""A self-check must leave no trace in a user's class, which may keep state, such as RoPE for the longest input yet."""

import contextlib
import copy
from collections import OrderedDict, defaultdict
from collections.abc import Iterator

import torch

_HOLDERS = (list, dict, OrderedDict, defaultdict)
"""And not their subclasses: MiniMind2 keeps one of transformers' outputs, a dict that refuses to be updated."""
_MOST_COPIED = 1 << 20
"""Bytes of a tensor. A larger one is a table, such as MiniMind2's mask of 256 MB in each layer, and no statistic."""


@contextlib.contextmanager
def state_restored(network: torch.nn.Module) -> Iterator[None]:
    """Put back each layer's attributes and buffers, and what its lists and dicts held. Weights are not copied."""
    attributes = [vars(module) for module in network.modules()]
    values = [value for each in attributes for value in each.values()]
    holders = [(each, copy.copy(each)) for each in (*attributes, *values) if type(each) in _HOLDERS]
    with torch.inference_mode(False):  # A live model could not train with a tensor that was made in that mode.
        tensors = [(each, each.detach().clone()) for each in (*values, *network.buffers()) if _is_small(each)]
    try:
        yield
    finally:
        for holder, held in holders:
            if isinstance(holder, list):
                holder[:] = held
            else:
                holder.clear()
                holder.update(held)
        for tensor, before in tensors:
            if not tensor.equal(before):
                tensor.data = before


def _is_small(value: object) -> bool:
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_meta:
        return False
    return value.nbytes <= _MOST_COPIED
