"""Scorers over log-likelihoods: ranked choices, a last word, and perplexity. Metric names are lm-eval's."""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import replace

from vlmeval.records import OFFICIAL, Response, Sample
from vlmeval.scoring.extraction.text import CJK
from vlmeval.scoring.metrics import ACCURACY, SHARE_RIGHT, Metric, Score, Scorer, cost, mean_of, share

_LN2 = math.log(2)
_GOLD_PROB = "The right choice's share of the probability. It moves before accuracy does."
_GOLD_METRICS = (
    share("gold_prob", _GOLD_PROB, kind="fraction", chance="chance", compared=True),
    cost("gold_bpb", "Bits per byte of the right answer. Lower is better.", lambda t: t["gold_bits"] / t["gold_bytes"]),
)


def best(values: Sequence[float]) -> int:
    """The index of the greatest; the first on a tie, as in lm-eval."""
    return values.index(max(values))


def likeliest(values: Sequence[float]) -> list[int]:
    """The indices of all that are tied for the greatest."""
    greatest = max(values, default=None)
    return [at for at, value in enumerate(values) if value == greatest]


def probabilities(loglikelihoods: Sequence[float]) -> list[float]:
    """Each choice's share of the probability that the choices have together."""
    greatest = max(loglikelihoods, default=0)
    weights = [math.exp(value - greatest) for value in loglikelihoods]
    total = sum(weights)
    return [weight / total for weight in weights]


def _gold_counts(sample: Sample, response: Response) -> dict[str, float]:
    assert sample.gold is not None
    counts = {"chance": 1 / len(sample.choices), "gold_bytes": _bytes(sample.choices[sample.gold])}
    if response.error:
        return counts | {"gold_prob": 0.0, "gold_bits": math.nan}
    scores = response.loglikelihoods
    return counts | {"gold_prob": probabilities(scores)[sample.gold], "gold_bits": -scores[sample.gold] / _LN2}


def _score_choices(sample: Sample, response: Response, share_ties: bool = False) -> Score:
    if response.error:
        return Score({"acc": 0, "acc_norm": 0} | _gold_counts(sample, response), None)
    scores = response.loglikelihoods
    per_character = [s / len(c) if c else -math.inf for s, c in zip(scores, sample.choices, strict=True)]

    def earned(values: Sequence[float]) -> float:
        if share_ties and len(tied := likeliest(values)) > 1:
            return (sample.gold in tied) / len(tied)
        return int(best(values) == sample.gold)

    counts = {"acc": earned(scores), "acc_norm": earned(per_character)}
    return Score(counts | _gold_counts(sample, response), sample.choices[best(scores)])


def sharing_ties(scorer: Scorer) -> Scorer:
    """For a user's file, whose right choice may always be listed first. lm-eval's figure would then win every tie."""
    if scorer.score is not _score_choices:
        return scorer
    return replace(scorer, score=functools.partial(_score_choices, share_ties=True))


def _score_texts(sample: Sample, response: Response) -> Score:
    """The right text must be strictly the likeliest: it usually stands first, and would win every tie."""
    if response.error:
        return Score({"acc_per_token": 0, "acc": 0} | _gold_counts(sample, response), None)
    totals = response.loglikelihoods
    tokens = response.token_counts or (1,) * len(totals)  # A rule that knows nothing has no tokens.
    per_token = [total / count for total, count in zip(totals, tokens, strict=True)]

    def wins(scores: Sequence[float]) -> float:
        return int(best(scores) == sample.gold and scores.count(max(scores)) == 1)

    counts = {"acc_per_token": wins(per_token), "acc": wins(totals)}
    return Score(counts | _gold_counts(sample, response), sample.choices[best(per_token)])


def ranked(scorer: Scorer) -> Scorer:
    """A scorer of replies, for `--method rank`: the likeliest choice stands as the reply. A tie earns its share."""

    def score(sample: Sample, response: Response) -> Score:
        replies = [""] if response.error else [sample.choices[at] for at in likeliest(response.loglikelihoods)]
        own = mean_of([scorer.score(sample, replace(response, text=reply)) for reply in replies])
        return own.adding(_gold_counts(sample, response))

    # A published rule for reading replies says nothing about a run that has none.
    metrics = tuple(metric for metric in scorer.metrics if not metric.name.startswith(OFFICIAL))
    return Scorer(score, metrics + _GOLD_METRICS, scorer.finish, marked_by=scorer.marked_by)


def _score_last_word(sample: Sample, response: Response) -> Score:
    if response.error:
        return Score({"acc": 0, "loglikelihood": math.nan}, None)
    return Score({"acc": int(response.greedy[0]), "loglikelihood": response.loglikelihoods[0]}, "")


def _score_document(sample: Sample, response: Response) -> Score:
    # A failed document makes the sum NaN, and so the figure "not measured": it has no score that means wrong.
    counts = {
        "loglikelihood": math.nan if response.error else response.loglikelihoods[0],
        "tokens": response.tokens,
        "words": sample.extra.get("words") or len(re.split(r"\s+", sample.prompt)),
        "bytes": sample.extra.get("bytes") or _bytes(sample.prompt),
    }
    return Score(counts, None if response.error else "")


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))


def _perplexity(name: str, unit: str, description: str) -> Metric:
    return cost(name, description, lambda t: math.e ** (-t["loglikelihood"] / t[unit]), kind="log")


_BY_LENGTH = "The share right when each choice's likelihood is divided by its length."
_ACC_NORM = share("acc_norm", _BY_LENGTH, chance="chance", has_baseline=True, compared=True)
PER_TOKEN = share(
    "acc_per_token", "The share of pairs in which the better text is likelier for each token.", chance="chance"
)
BITS_PER_BYTE = cost(
    "bits_per_byte",
    "Bits needed for each byte of text. Lower is better, and it compares across tokenizers.",
    lambda t: -t["loglikelihood"] / t["bytes"] / _LN2,
)
_OF_LAST_WORD = _perplexity("perplexity", "n", "How unexpected the right word is. Lower is better.")
_BY_TOKEN = _perplexity(
    "token_perplexity", "tokens", "Among how many tokens the model hesitates. It depends on the tokenizer."
)
_BY_WORD = _perplexity("word_perplexity", "words", "Perplexity for each word between spaces. Lower is better.")
_BY_BYTE = _perplexity("byte_perplexity", "bytes", "Perplexity for each byte. Lower is better.")

ACC = Scorer(_score_choices, (ACCURACY, *_GOLD_METRICS))
ACC_NORM = Scorer(_score_choices, (ACCURACY, _ACC_NORM, *_GOLD_METRICS))
ACC_PER_TOKEN = Scorer(_score_texts, (PER_TOKEN, ACCURACY, *_GOLD_METRICS), per_token=True)
LAST_WORD = Scorer(_score_last_word, (share("acc", SHARE_RIGHT), _OF_LAST_WORD))
PERPLEXITY = Scorer(_score_document, (BITS_PER_BYTE, _BY_TOKEN, _BY_WORD, _BY_BYTE), marked_by="")


def _score_any_document(sample: Sample, response: Response) -> Score:
    """A Chinese paragraph is one word between spaces, and its perplexity would be some 1e+92."""
    score = _score_document(sample, response)
    has_words = len(re.findall(f"[{CJK}]", sample.prompt)) <= 5 * score.counts["words"]
    return score if has_words else score.adding({"words": math.nan})


PERPLEXITY_OF_ANY_LANGUAGE = Scorer(
    _score_any_document,
    (BITS_PER_BYTE, _BY_TOKEN, replace(_BY_WORD, needs="spaces between words"), _BY_BYTE),
    marked_by="",
)
"""For a user's file. A task of lm-eval's keeps lm-eval's figure."""
