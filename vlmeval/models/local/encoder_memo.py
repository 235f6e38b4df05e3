"""A user's class encodes its picture within each forward pass. Spare it that while the picture stays the same."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch


class EncoderMemo:
    """Remembers the last call of each stock vision encoder in a network.

    The user's code around it still runs every time. An encoder that has a layer or a hook of theirs is left alone,
    since only a stock one is known to depend on nothing but its arguments.
    """

    def __init__(self, network: torch.nn.Module) -> None:
        self._encoders = [module for module in network.modules() if _is_stock_encoder(module)]
        self._last: dict[torch.nn.Module, tuple[Any, Any]] = {}

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        for encoder in self._encoders:
            encoder.forward = functools.partial(self._call, encoder, encoder.forward)
        try:
            yield
        finally:
            for encoder in self._encoders:
                del encoder.forward

    def _call(self, encoder: torch.nn.Module, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """It keeps and gives copies, as the caller may change tensors in place."""
        arguments = [*args, *(part for pair in kwargs.items() for part in pair)]
        if encoder not in self._last or not _are_equal(arguments, self._last[encoder][0]):
            self._last[encoder] = copy.deepcopy(arguments), forward(*args, **kwargs)
        return copy.deepcopy(self._last[encoder][1])


def _is_stock_encoder(module: torch.nn.Module) -> bool:
    takes_pixels = next(iter(inspect.signature(module.forward).parameters), "") == "pixel_values"
    return takes_pixels and all(map(_is_stock, module.modules()))


def _is_stock(module: torch.nn.Module) -> bool:
    is_altered = "forward" in vars(module) or module._forward_hooks or module._forward_pre_hooks
    return type(module).__module__.startswith(("torch.nn.", "transformers.")) and not is_altered


def _are_equal(arguments: list[Any], others: list[Any]) -> bool:
    def is_equal(one: Any, other: Any) -> bool:
        if isinstance(one, torch.Tensor) and isinstance(other, torch.Tensor):
            return one.equal(other)
        return type(one) is type(other) and isinstance(one, str | int | None) and one == other

    return len(arguments) == len(others) and all(map(is_equal, arguments, others))
