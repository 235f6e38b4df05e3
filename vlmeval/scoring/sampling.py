"""Figures over several sampled replies to an item: pass@k, majority vote and best-of-n."""

import math
from collections import Counter

from vlmeval.records import Response, Sample
from vlmeval.scoring.likelihood import probabilities
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.reading import bare


def pass_at_k(drawn: int, right: int, k: int) -> float:
    """The chance that k of the drawn replies include a right one: the unbiased estimator of Chen et al. (2021)."""
    return 1 - math.comb(drawn - right, k) / math.comb(drawn, k)


def with_samples(scorer: Scorer, drawn: int, verified: bool) -> Scorer:
    """A sampled reply is right if it gets full marks on the headline metric."""
    headline = scorer.metrics[0].name
    ks = sorted({k for k in (1, 5, 10, 100, drawn) if k <= drawn})
    # A program's headline is the greedy reply's pass@1, and no two programs are alike enough to vote.
    is_code = headline == "pass@1"
    extra = [] if is_code else ["majority_vote", *(["best_of_n"] if verified else [])]

    def score(sample: Sample, response: Response) -> Score:
        greedy = scorer.score(sample, response)
        scores = [scorer.score(sample, one) for one in response.sampled]
        right = [one.counts.get(headline) == 1 and not response.error for one in scores]
        counts = {f"pass@{k}": pass_at_k(drawn, sum(right), k) for k in ks}
        answers = [None if one.answer is None else bare(one.answer) for one in scores]
        votes = Counter(answer for answer in answers if answer is not None)
        if is_code:
            counts["greedy_pass@1"] = greedy.counts[headline]
        else:  # On a tie, the answer that was drawn first wins.
            counts["majority_vote"] = int(bool(votes) and right[answers.index(votes.most_common(1)[0][0])])
        if "best_of_n" in extra:
            trust = [_trust(one) for one in response.sampled]
            counts["best_of_n"] = int(bool(trust) and right[trust.index(max(trust))])
        return greedy.adding(counts)

    passes = tuple(Metric.mean(f"pass@{k}") for k in ks)
    metrics = (
        (*passes, Metric.mean("greedy_pass@1")) if is_code else (*scorer.metrics, *map(Metric.mean, extra), *passes)
    )
    return Scorer(score, metrics, scorer.finish)


def _trust(response: Response) -> float:
    """The verifier's probability of yes against no."""
    return probabilities(response.review.loglikelihoods)[0] if response.review and not response.error else -1.0
