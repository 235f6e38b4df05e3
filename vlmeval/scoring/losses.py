"""Scorers of a trainer's own files: the loss on held-out rows, and preference pairs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vlmeval.records import CONTROL_MARK, Response, Sample
from vlmeval.scoring.extraction.text import bare
from vlmeval.scoring.likelihood import BITS_PER_BYTE, PER_TOKEN, PERPLEXITY_OF_ANY_LANGUAGE
from vlmeval.scoring.matching import MATCH
from vlmeval.scoring.metrics import ACCURACY, Metric, Score, Scorer, Totals, cost, share


def _score_loss(sample: Sample, response: Response) -> Score:
    if not response.loglikelihoods:  # No loss stands for "wrong", so the sum is NaN and the figure is not measured.
        return Score(dict.fromkeys(("loglikelihood", "tokens", "bytes", "right_tokens"), math.nan), None)
    counts = {
        "loglikelihood": response.loglikelihoods[0],
        "tokens": response.token_counts[0],
        "bytes": response.byte_counts[0],
        "right_tokens": response.greedy_counts[0],
    }
    return Score(counts, "")


def _score_text(sample: Sample, response: Response) -> Score:
    words_alone = replace(sample, prompt=CONTROL_MARK.sub("", sample.prompt))
    words = PERPLEXITY_OF_ANY_LANGUAGE.score(words_alone, response).counts["words"]
    end = math.nan if response.end_loglikelihood is None else response.end_loglikelihood
    return _score_loss(sample, response).adding({"words": words, "end_loglikelihood": end, "ends": int(end != 0)})


def _without_ends(metric: Metric) -> Metric:
    """A trainer scores the EOS that closes a document, and lm-eval does not."""

    def compute(totals: Totals) -> Any:
        loglikelihood = totals["loglikelihood"] - totals["end_loglikelihood"]
        return metric.compute({**totals, "loglikelihood": loglikelihood, "tokens": totals["tokens"] - totals["ends"]})

    return replace(metric, compute=compute)


def _score_label(sample: Sample, response: Response) -> Score:
    """`token_accuracy` cannot stand in: a wrong label is followed by the right end token."""
    matched = MATCH.score(sample, response.review or Response())
    return Score({**_score_loss(sample, response).counts, "label_accuracy": matched.counts["match"]}, matched.answer)


def _with_chance(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
    """Labels are seldom balanced, so knowing nothing scores the share of the commonest."""
    labels = [bare(sample.references[0]) for sample in samples]
    commonest = statistics.mode(labels)
    return [score.adding({"chance": int(label == commonest)}) for score, label in zip(scores, labels, strict=True)]


def _share_won(chosen: float, rejected: float) -> float:
    return 0.5 if math.isclose(chosen, rejected) else int(chosen > rejected)


def _score_preference(sample: Sample, response: Response) -> Score:
    """The first conversation is the chosen one. A tie earns half, as a tossed coin would."""
    if response.error:
        return Score({"acc": 0, "acc_per_token": 0, "margin": math.nan, "chance": 0.5}, None)
    chosen, rejected = response.loglikelihoods
    chosen_tokens, rejected_tokens = response.token_counts
    counts = {
        "acc": _share_won(chosen, rejected),
        "acc_per_token": _share_won(chosen / chosen_tokens, rejected / rejected_tokens),
        "margin": chosen - rejected,
        "chance": 0.5,
        "chosen_tokens": chosen_tokens,
        "rejected_tokens": rejected_tokens,
    }
    return Score(counts, "" if counts["acc"] == 0.5 else sample.choices[0 if chosen > rejected else 1])


_NEEDS = "every row, and some have failed or do not fit the context"
_NATS = "Nats per token, as a trainer prints it. Lower is better."
_FIRST_CHOICES = "The share of tokens that were the model's first choice."
_LABELS_GIVEN = "The share of rows in which the model's own reply gives the label."
_LOSS = replace(cost("loss", _NATS, lambda t: -t["loglikelihood"] / t["tokens"]), needs=_NEEDS)
_TOKEN_ACCURACY = share("token_accuracy", _FIRST_CHOICES, of="right_tokens", per="tokens", needs=_NEEDS)
_LABEL_ACCURACY = share("label_accuracy", _LABELS_GIVEN, chance="chance", compared=True)
_MARGIN = Metric.mean(
    "margin",
    kind="number",
    bounds=(-math.inf, math.inf),
    compared=True,
    description="How much likelier the chosen reply is than the rejected one, in nats.",
)
_OF_TEXT = PERPLEXITY_OF_ANY_LANGUAGE.metrics
LOSS = Scorer(_score_loss, (_LOSS, replace(BITS_PER_BYTE, needs=_NEEDS), _TOKEN_ACCURACY), marked_by="")
TEXT_LOSS = Scorer(_score_text, (_LOSS, *map(_without_ends, _OF_TEXT), _TOKEN_ACCURACY), marked_by="")
LABEL_LOSS = Scorer(
    _score_label,
    (_LOSS, _LABEL_ACCURACY, *LOSS.metrics[1:]),
    _with_chance,
    marked_by="label_accuracy",
    asks_for_reply=True,
)
PREFERENCE = Scorer(_score_preference, (ACCURACY, PER_TOKEN, _MARGIN))
