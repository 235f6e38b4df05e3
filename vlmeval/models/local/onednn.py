"""Run linear layers through oneDNN where that beats torch's default, as it does twofold on some AMD processors."""

import functools
import timeit
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

_WORTHWHILE = 1.05  # A run gains more than the timing, whose one matrix stays in the cache.
_SMALLEST_WEIGHT = 100_000
_MOST_BYTES = 4 << 30  # The packed weights are a second copy.


def accelerate(*modules: nn.Module) -> bool:
    """Switch the modules' linear layers over for good, if it helps. Says whether it did."""
    layers: list[Any] = []
    for module in modules:
        layers += filter(_suits, module.modules())
    size = sum(layer.weight.nbytes for layer in layers)
    if not layers or size > _MOST_BYTES or gain() < _WORTHWHILE:
        return False
    for layer in layers:
        vars(layer)["forward"] = _packed(layer.weight, layer.bias)
    return True


def _suits(layer: nn.Module) -> bool:
    # A subclass, or a layer whose `forward` has been replaced, may compute something else.
    if type(layer) is not nn.Linear or "forward" in vars(layer):
        return False
    weight = layer.weight
    return weight.numel() >= _SMALLEST_WEIGHT and weight.device.type == "cpu" and weight.dtype == torch.float32


def _packed(weight: torch.Tensor, bias: torch.Tensor | None) -> Callable[[torch.Tensor], torch.Tensor]:
    """A linear layer's `forward`, on a copy of its weight that is laid out once in oneDNN's own order."""
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 256)

    def linear(rows: torch.Tensor) -> Any:
        if not rows.numel():
            return nn.functional.linear(rows, weight, bias)
        return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")

    return linear


@functools.cache
def gain() -> float:
    """oneDNN's speed over the default's, by a timing of some tens of milliseconds; 0 if it does not work."""
    rows = torch.linspace(-1, 1, 256 * 768).view(256, 768)
    weight = torch.linspace(0, 1, 768 * 768).view(768, 768)
    default = functools.partial(nn.functional.linear, weight=weight)
    try:
        packed = _packed(weight, None)
        if not torch.allclose(default(rows), packed(rows), rtol=1e-4, atol=1e-3):
            return 0.0
    except (AttributeError, RuntimeError):  # These operators are private, and some builds lack them.
        return 0.0

    # They take turns, and each one's best time counts, so that a busy moment favours neither.
    default_times = []
    packed_times = []
    for _ in range(8):
        default_times.append(timeit.timeit(lambda: default(rows), number=1))
        packed_times.append(timeit.timeit(lambda: packed(rows), number=1))
    return min(default_times) / min(packed_times)
