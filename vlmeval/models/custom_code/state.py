"""A self-check must leave no trace in a user's class, which may keep state, such as RoPE for the longest input yet."""

import contextlib
import copy
from collections import OrderedDict, defaultdict
from collections.abc import Iterator

import torch

_HOLDERS = (list, dict, OrderedDict, defaultdict)
"""And not their subclasses: MiniMind2 keeps one of transformers' outputs, a dict that refuses to be updated."""


@contextlib.contextmanager
def state_restored(network: torch.nn.Module) -> Iterator[None]:
    """Put back each layer's attributes and buffers, and what its lists and dicts held. Weights are not copied."""
    attributes = [vars(module) for module in network.modules()]
    values = [value for each in attributes for value in each.values()]
    holders = [(each, copy.copy(each)) for each in (*attributes, *values) if type(each) in _HOLDERS]
    with torch.inference_mode(False):  # A live model could not train with a tensor that was made in that mode.
        tensors = [(each, each.detach().clone()) for each in (*values, *network.buffers()) if _is_dense(each)]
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


def _is_dense(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_meta
