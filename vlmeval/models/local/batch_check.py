"""Whether a user's class gives each row of a batch what it gives that row alone, at the sizes in use.

A causal model ignores what is to a token's right, and the other rows. An MoE with a capacity, a statistic of the batch
or the sequence, RoPE that is scaled by length, and code that reads `x[0]` do not.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from vlmeval import notices
from vlmeval.errors import first_line
from vlmeval.models.custom_code import caches
from vlmeval.models.custom_code.forward import CustomForward, Inputs, logits_agree, random_picture
from vlmeval.models.custom_code.state import state_restored
from vlmeval.models.devices import is_out_of_memory
from vlmeval.notices import Notice

_MIXES = "the model's answers depend on the rest of their batch, by its design or by rounding in half precision"
_BY_LENGTH = "the model's arithmetic depends on the length of its input"
_ROUNDINGS = 4
"""In half precision another shape may move the logits by so many times their precision, on average."""


class BatchCheck:
    """One way of batching. It is checked again for a larger batch, and given up for good at the first fault."""

    def __init__(self, forward: CustomForward, cached: bool) -> None:
        """With `cached` the rows go through one cache, a token at a time. Otherwise they are padded, and read whole."""
        self.fault: str | Notice = ""
        self._forward = forward
        self._cached = cached
        self._most_tokens = 0
        self._longest = 0

    def holds(self, rows: int, length: int) -> bool:
        """For so many rows of this length. If as many tokens have passed at once before, two rows test the length."""
        tokens = max(rows, 2) * (1 if self._cached else length)
        if self.fault or (tokens <= self._most_tokens and length <= self._longest):
            return not self.fault
        rows = max(rows, 2) if tokens > self._most_tokens else 2
        try:
            with state_restored(self._forward.network):
                self.fault = (_cache_fault if self._cached else _padding_fault)(self._forward, rows, length)
        except Exception as error:
            if is_out_of_memory(error):  # That says nothing of the model, and a smaller batch will be tried.
                raise
            self.fault = notices.SELF_CHECK_FAILED(error=first_line(error))
        self._most_tokens = max(self._most_tokens, tokens)
        self._longest = max(self._longest, length)
        return not self.fault


def _padding_fault(forward: CustomForward, rows: int, length: int) -> str:
    """Beginnings of a text, each alone, against the whole of it as the last row of a batch.

    The other rows are all padding. That goes to one expert, so an expert with a capacity overflows.
    """
    text = forward.random_tokens(length)
    padding = [forward.padding] * length
    cut = length // 2 + 1  # Odd, so that it falls within any block that is pooled.
    ends = sorted({min(3, cut), length // 8 + 1, cut, max(length - 1, 1)})
    in_half = forward.dtype.itemsize < 4
    short, long = _Constants(), _Constants()
    # The short ones go first, as a class may keep what it made for its longest input.
    with short if in_half else contextlib.nullcontext():
        padding_alone = forward.logits(padding[: length // 4 + 1], {}).clone()
        alone = [forward.logits(text[:end], {}).clone() for end in ends[:-1]]
    with long if in_half else contextlib.nullcontext():
        alone.append(forward.logits(text[: ends[-1]], {}).clone())
        first, last = forward.padded_logits([*[padding] * (rows - 1), text])[[0, -1]]
    pairs = [(padding_alone, first), *((each, last) for each in alone)]
    if not all(_within_rounding(each, row[: len(each)], forward) for each, row in pairs):
        return _MIXES
    if not in_half:
        return ""
    # Rounding would hide a small fault. But it stays as it was while the shape does, so other tokens must move nothing.
    if not logits_agree(forward.padded_logits([*[text[::-1]] * (rows - 1), text[:cut]])[-1, :cut], last[:cut]):
        return _MIXES
    return _BY_LENGTH if long.seen - short.seen else ""


def _cache_fault(forward: CustomForward, rows: int, length: int) -> str:
    """Two replies, each alone, against the same in one cache: one joins the other under way, and then rows leave."""
    text = forward.random_tokens(length)
    _, early = forward.step(*_prompt(forward, text[:-3], 1), None)
    _, early = forward.step(text[-3:-2], {}, early)
    one, other = text[-2:], [forward.padding] * 2

    def alone(cache: Any, tokens: list[int]) -> torch.Tensor:
        logits, cache = forward.step(tokens[:1], {}, caches.joined([cache]))
        return torch.stack([logits.clone(), forward.step(tokens[1:], {}, cache)[0]])

    def together(cache: Any, tokens: list[int]) -> torch.Tensor:
        """For the first row and the last, which is `early`. All but the last go on from this cache."""
        logits, cache = forward.step_rows(
            [*tokens[:1] * (rows - 1), one[0]], caches.joined([*[cache] * (rows - 1), early])
        )
        kept = [0, rows - 1]
        return torch.stack([logits[kept], forward.step_rows([tokens[1], one[1]], caches.rows_of(cache, kept))[0]], 1)

    # Each goes on straight after its own prompt, and the batch after a third. A class may keep something of the last.
    of_early = alone(early, one)
    _, late = forward.step(*_prompt(forward, text[:1:-1], 2), None)
    expected = torch.cat([alone(late, other), of_early])
    forward.step(text[:3], {}, None)
    found = together(late, other)
    agrees = _within_rounding(expected, found.flatten(0, 1), forward)
    return "" if agrees and logits_agree(together(early, one)[1], found[1]) else _MIXES


def _prompt(forward: CustomForward, tokens: list[int], seed: int) -> tuple[list[int], Inputs]:
    """With a picture if there is room for one, in a shape of its own."""
    if not 0 < len(forward.placeholders) < len(tokens) - 1:
        return tokens, {}
    inputs = forward.picture_inputs([random_picture(seed, (48 * seed, 64))])
    return [*forward.placeholders, *tokens[len(forward.placeholders) :]], inputs


def _within_rounding(expected: torch.Tensor, found: torch.Tensor, forward: CustomForward) -> bool:
    if forward.dtype.itemsize >= 4:
        return logits_agree(expected, found)
    error = (expected.float().log_softmax(1) - found.float().log_softmax(1)).abs().mean()
    return bool(error <= _ROUNDINGS * torch.finfo(forward.dtype).eps * expected.float().abs().mean())


class _Constants(TorchFunctionMode):
    """Collects the Python floats that a pass hands to torch. One that only a long pass uses was made of its length."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.seen.update(repr(value) for value in (*args, *kwargs.values()) if isinstance(value, float))
        return func(*args, **kwargs)
