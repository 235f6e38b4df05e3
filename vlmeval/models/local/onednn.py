"""Run linear layers through oneDNN where that beats torch's default, as it does twofold on some AMD processors."""

import functools
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

_WORTHWHILE = 1.25
_SMALLEST_WEIGHT, _MOST_BYTES = 100_000, 4 << 30  # The packed weights are a second copy.


def accelerate(*modules: nn.Module) -> bool:
    """Switch the modules' linear layers over for good, if it helps. Says whether it did."""
    layers = [
        layer
        for module in modules
        for layer in module.modules()
        if type(layer) is nn.Linear and "forward" not in vars(layer) and layer.weight.numel() >= _SMALLEST_WEIGHT
        if layer.weight.device.type == "cpu" and layer.weight.dtype == torch.float32
    ]
    if not layers or sum(layer.weight.nbytes for layer in layers) > _MOST_BYTES or gain() < _WORTHWHILE:
        return False
    for layer in layers:
        vars(layer)["forward"] = _packed(layer.weight, layer.bias)
    return True


def _packed(weight: torch.Tensor, bias: torch.Tensor | None) -> Callable[[torch.Tensor], torch.Tensor]:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), 256)

    def linear(rows: torch.Tensor) -> Any:
        if not rows.numel():
            return nn.functional.linear(rows, weight, bias)
        return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, "none", [], "")

    return linear


@functools.cache
def gain() -> float:
    """oneDNN's speed over the default's, by a trial of some tens of milliseconds; 0 if it does not work."""
    rows, weight = torch.linspace(-1, 1, 256 * 768).view(256, 768), torch.linspace(0, 1, 768 * 768).view(768, 768)
    try:
        default, packed = functools.partial(nn.functional.linear, weight=weight), _packed(weight, None)
        if not torch.allclose(default(rows), packed(rows), rtol=1e-4, atol=1e-3):
            return 0.0
    except (AttributeError, RuntimeError):  # These operators are private, and some builds lack them.
        return 0.0

    def seconds(function: Callable[[torch.Tensor], Any]) -> float:
        started = time.perf_counter()
        function(rows)
        return time.perf_counter() - started

    trials = [(seconds(default), seconds(packed)) for _ in range(8)]
    return min(first for first, _ in trials) / min(second for _, second in trials)
