"""Metrics over several sampled replies to an item: pass@k, majority vote and best-of-n."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.text import bare
from vlmeval.scoring.likelihood import best, probabilities
from vlmeval.scoring.metrics import Metric, Score, Scorer, is_right, marking_metric, share


def pass_at_k(drawn: int, right: int, k: int) -> float:
    """The chance that k of the drawn replies include a right one: the unbiased estimator of Chen et al. (2021)."""
    return 1 - math.comb(drawn - right, k) / math.comb(drawn, k)


def with_samples(scorer: Scorer, drawn: int, verified: bool) -> Scorer:
    """Add the metrics of `drawn` sampled replies to those of the greedy one."""
    if not scorer.metrics:
        return scorer
    ks = sorted({k for k in (1, 5, 10, 100, drawn) if k <= drawn})
    # A scorer of programs calls its greedy metric pass@1, which the samples take over. No two programs vote alike.
    is_code = scorer.metrics[0].name == "pass@1"
    mark = marking_metric(scorer)
    only = mark.only if mark else ""

    def score(sample: Sample, response: Response) -> Score:
        greedy = scorer.score(sample, response)
        if mark and not mark.covers(greedy):
            return greedy
        scores = [scorer.score(sample, one) for one in response.sampled]
        right = [bool(is_right(scorer, one)) and not response.error for one in scores]
        counts = {f"pass@{k}": pass_at_k(drawn, sum(right), k) for k in ks}
        if is_code:
            counts["greedy_pass@1"] = greedy.counts["pass@1"]
        else:
            winner = _most_voted(_votes(scores, response.sampled, right))
            counts["majority_vote"] = int(winner is not None and right[winner])
            if verified:
                counts["best_of_n"] = int(any(right) and right[best([_trust(one) for one in response.sampled])])
        # A caption or a grade is neither right nor wrong, and 0 would pass for a score.
        if mark is None or mark.rewards_silence:
            counts = dict.fromkeys(counts, math.nan)
        return greedy.adding(counts)

    def mean(name: str, description: str) -> Metric:
        needs = "a metric by which a reply is right or wrong"
        return share(name, description, per=only or "n", only=only, needs=needs)

    passes = [mean(f"pass@{k}", "The chance that at least one of so many replies is right.") for k in ks]
    if is_code:
        metrics = [*passes, mean("greedy_pass@1", "The share of items whose greedy reply is right.")]
    else:
        picks = [mean("majority_vote", "The share right when the commonest sampled answer is taken.")]
        if verified:
            picks.append(mean("best_of_n", "The share right when the verifier picks among the sampled replies."))
        metrics = [*scorer.metrics, *picks, *passes]
    return replace(scorer, score=score, metrics=tuple(metrics))


def _votes(scores: Sequence[Score], replies: Sequence[Response], right: Sequence[bool]) -> list[str | None]:
    """The answers, or else the replies' texts.

    A phrase is found in a reply by looking for the right one. Where a wrong one cannot be found so, the right replies
    would vote together and the wrong ones apart.
    """
    wrong = [score for score, is_won in zip(scores, right, strict=True) if not is_won]
    by_text = any(score.answer and score.extraction and not score.extraction.span for score in wrong)
    return [
        score.answer and (one.reply if by_text else score.answer) for score, one in zip(scores, replies, strict=True)
    ]


def _most_voted(given: Sequence[str | None]) -> int | None:
    """The first reply that gives the commonest answer. On a tie, the answer that was drawn first wins."""
    answers = [None if answer is None else bare(answer) for answer in given]
    votes = Counter(answer for answer in answers if answer is not None)
    return answers.index(votes.most_common(1)[0][0]) if votes else None


def _trust(response: Response) -> float:
    """The verifier's probability of yes against no."""
    return probabilities(response.review.loglikelihoods)[0] if response.review and not response.error else -1.0
