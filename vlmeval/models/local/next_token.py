"""Choose the next token of several replies at once, on the device that holds their logits."""

from collections.abc import Callable, Sequence

import torch

from vlmeval.models.local.work import Reply

Choose = Callable[[Sequence[Reply], torch.Tensor], None]
"""Adds a token to each reply, given a row of logits for each."""


def choose_tokens(replies: Sequence[Reply], logits: torch.Tensor) -> None:
    """A GPU waits whenever it is read, so it is read once."""
    highest, tokens = logits.max(1)
    if sampled := [row for row, reply in enumerate(replies) if reply.work.request.temperature]:
        tokens[sampled] = _sample([replies[row] for row in sampled], logits[sampled])
    chosen = tokens.where(highest.isfinite(), -1).tolist()  # -1 marks a row whose logits are not finite.
    for reply, token in zip(replies, chosen, strict=True):
        reply.add(None if token < 0 else token)


def _sample(replies: Sequence[Reply], logits: torch.Tensor) -> torch.Tensor:
    """Each reply's own uniform draw, against its cumulative probabilities."""
    precise = logits.float() if logits.is_mps else logits.double()  # MPS has no float64.
    temperatures = precise.new_tensor([[reply.work.request.temperature] for reply in replies])
    draws = precise.new_tensor([[reply.random.random()] for reply in replies])
    cumulative = (precise / temperatures).softmax(1).cumsum(1)
    # Rounding can leave the total just short of the draw.
    return torch.searchsorted(cumulative, draws)[:, 0].clamp(max=logits.shape[1] - 1)
