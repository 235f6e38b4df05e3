"""Join and part the rows of a user's cache, taking each tensor's first axis for the batch. A self-check tests that."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch


def joined(caches: Sequence[Any]) -> Any:
    """A new cache with the rows of all, which must have read equally many tokens."""
    return _combined(caches, torch.cat)


def rows_of(cache: Any, rows: list[int]) -> Any:
    return _combined([cache], lambda tensors: tensors[0][rows])


@torch.inference_mode(False)  # The class runs outside that mode, and may write to its cache in place.
def _combined(parts: Sequence[Any], combine: Callable[[list[torch.Tensor]], torch.Tensor]) -> Any:
    """Walk caches of one structure side by side: tuples, lists, dicts, and objects such as transformers' own."""
    first = parts[0]
    if isinstance(first, torch.Tensor) and first.ndim:
        return combine(list(parts))
    if isinstance(first, tuple | list):
        items = [_combined(each, combine) for each in zip(*parts, strict=True)]
        return type(first)(*items) if hasattr(first, "_fields") else type(first)(items)
    if isinstance(first, dict):
        return {key: _combined([part[key] for part in parts], combine) for key in first}
    if hasattr(first, "__dict__") and not callable(first) and not isinstance(first, torch.Tensor):
        made = copy.copy(first)
        vars(made).update(_combined([vars(part) for part in parts], combine))
        return made
    if any(part != first for part in parts[1:]):
        raise ValueError("its cache holds a value that differs between rows")
    return first.clone() if isinstance(first, torch.Tensor) else first
