"""Logits are as wide as the vocabulary, so they are made only where needed, in parts, and read at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from vlmeval.models.local.work import Prediction, Span

MOST_LOGITS = 1 << 26
"""In one part, which is 256 MB."""


def rows_per_part(network: Any) -> int:
    return max(MOST_LOGITS // int(network.get_input_embeddings().weight.shape[0]), 1)


def logits_at(network: Any, inputs: Mapping[str, Any], rows: list[int], columns: list[int]) -> Iterator[torch.Tensor]:
    """Run the network, and give the logits at these places of its input, some rows at a time.

    A model may scale or cap what its output head gives, each in its own way. So we never call the head ourselves,
    and only exchange what the model hands it. Each further part takes a pass on one token, just to reach the head.
    """
    parts: list[torch.Tensor] = []
    was_narrowed = False

    def exchange(head: Any, args: tuple[torch.Tensor]) -> tuple[torch.Tensor]:
        nonlocal was_narrowed
        if not was_narrowed:
            parts.extend(args[0][rows, columns].split(rows_per_part(network)))
            was_narrowed = True
        return (parts.pop(0)[None],)

    def run(**given: Any) -> Any:
        with network.get_output_embeddings().register_forward_pre_hook(exchange):
            return network(**given).logits

    first = run(**inputs)
    yield first[0] if was_narrowed else first[rows, columns]  # Some models use the head's weights, and never call it.
    del first
    while parts:
        yield run(input_ids=torch.ones(1, 1, dtype=torch.long, device=network.device), use_cache=False)[0]


def look_up(
    parts: Iterable[torch.Tensor], places: np.ndarray, spans: Sequence[Span], overwrite: bool = False
) -> list[Prediction]:
    """A prediction for each span. `places` has, for each of their scored tokens, its row among all the parts.

    With `overwrite`, the parts are ours to spoil. On a CPU, fresh memory costs more than the arithmetic.
    """
    targets = np.array([token for span in spans for token in span.ids[-span.scored :]])
    found = np.zeros((2, len(targets)))  # Each target's log-probability, and whether it was the likeliest token.
    start = 0
    for logits in parts:
        asked = np.flatnonzero((places >= start) & (places < start + len(logits)))
        rows, tokens = torch.from_numpy(np.stack([places[asked] - start, targets[asked]])).to(logits.device)
        table = logits.detach().float()
        table = torch.log_softmax(table, 1, out=table) if overwrite and table.is_cpu else table.log_softmax(1)
        is_likeliest = _argmax(table)[rows] == tokens
        found[:, asked] = torch.stack([table[rows, tokens], is_likeliest.float()]).cpu().numpy()
        start += len(logits)
        del table  # Or it would still be held while the next part and its table are made.
    each_span = np.split(found, np.cumsum([span.scored for span in spans])[:-1], axis=1)
    return [(logprobs.tolist(), int(greedy.sum())) for logprobs, greedy in each_span]


def _argmax(table: torch.Tensor) -> torch.Tensor:
    """On a CPU, numpy's is eight times as fast as torch's. Both give the first of equals."""
    return torch.from_numpy(table.numpy().argmax(1)) if table.is_cpu else table.argmax(1)
