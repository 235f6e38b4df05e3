"""Scorers of a trainer's own files: the loss on held-out rows, and preference pairs."""

import math

from vlmeval.records import Response, Sample
from vlmeval.scoring.metrics import Metric, Score, Scorer


def _score_loss(sample: Sample, response: Response) -> Score:
    if response.error:  # There is no loss that stands for "wrong", so the sum is NaN and the figure is not measured.
        return Score(dict.fromkeys(("loglikelihood", "tokens", "bytes", "right_tokens"), math.nan), None)
    counts = {
        "loglikelihood": response.loglikelihoods[0],
        "tokens": response.token_counts[0],
        "bytes": response.byte_counts[0],
        "right_tokens": response.greedy_counts[0],
    }
    return Score(counts, "")


def _score_preference(sample: Sample, response: Response) -> Score:
    """The first conversation is the chosen one. A tie is wrong, as nothing was preferred."""
    if response.error:
        return Score({"acc": 0, "acc_per_token": 0, "margin": math.nan, "chance": 0.5}, None)
    chosen, rejected = response.loglikelihoods
    chosen_tokens, rejected_tokens = response.token_counts
    counts = {
        "acc": int(chosen > rejected),
        "acc_per_token": int(chosen / chosen_tokens > rejected / rejected_tokens),
        "margin": chosen - rejected,
        "chance": 0.5,
        "chosen_tokens": chosen_tokens,
        "rejected_tokens": rejected_tokens,
    }
    return Score(counts, sample.choices[0 if chosen > rejected else 1])


_NEEDS = "every row, and some have failed or do not fit the context"
LOSS = Scorer(
    _score_loss,
    (
        Metric("loss", lambda t: -t["loglikelihood"] / t["tokens"], "number", higher_is_better=False, needs=_NEEDS),
        Metric(
            "bits_per_byte",
            lambda t: -t["loglikelihood"] / t["bytes"] / math.log(2),
            "number",
            higher_is_better=False,
            needs=_NEEDS,
        ),
        Metric.mean("token_accuracy", "right_tokens", "tokens", needs=_NEEDS),
    ),
    marked_by="",
)
PREFERENCE = Scorer(
    _score_preference,
    (
        Metric.mean("acc", chance="chance"),
        Metric.mean("acc_per_token", chance="chance"),
        Metric.mean("margin", kind="number", bounds=(-math.inf, math.inf)),
    ),
)
