"""Intervals and paired tests for any metric, by resampling whole clusters. docs/scores.md explains the choices."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from vlmeval.scoring.metrics import Metric, Score, Totals

Z_95 = 1.96
Z_POWER = 0.84
SWAPS = 20_000
_EXACT_UP_TO = 14  # 2**14 swaps cost no more than the sampled ones.


@dataclass(frozen=True)
class Tally:
    """Counts summed within each cluster: a row per cluster, a column per name."""

    names: tuple[str, ...]
    rows: np.ndarray

    @classmethod
    def of(cls, scores: Sequence[Score], clusters: Sequence[str], names: Sequence[str] = ()) -> "Tally":
        columns = {name: at for at, name in enumerate(names or count_names(scores))}
        row_of = {cluster: at for at, cluster in enumerate(dict.fromkeys(clusters))}
        rows = np.zeros((len(row_of), len(columns)))
        for score, cluster in zip(scores, clusters, strict=True):
            row = rows[row_of[cluster]]
            for name, value in {**score.counts, "n": 1}.items():
                row[columns[name]] += value
        return cls(tuple(columns), rows)

    def apply(self, function: Callable[[Totals], Any], sums: np.ndarray) -> np.ndarray:
        """The function's value for each row of sums. A count that no item gave is zero."""
        totals = defaultdict(lambda: np.zeros(len(sums)), zip(self.names, sums.T, strict=True))
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(function(totals), dtype=float), len(sums))

    def value(self, function: Callable[[Totals], Any]) -> float:
        return float(self.apply(function, self.rows.sum(0, keepdims=True))[0])

    def without_each(self, function: Callable[[Totals], Any]) -> np.ndarray:
        return self.apply(function, self.rows.sum(0) - self.rows)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Estimate):
    p: float
    detectable: float
    """The true gap that these items would show four times out of five."""


def count_names(scores: Sequence[Score]) -> list[str]:
    return list(dict.fromkeys(["n", *(name for score in scores for name in score.counts)]))


def estimate(metric: Metric, tally: Tally) -> Estimate:
    """The value and its 95% interval. What cannot be computed is NaN."""
    value = tally.value(metric.compute)
    if not math.isfinite(value):
        return Estimate(math.nan, math.nan, math.nan)
    jackknife = tally.without_each(metric.compute)
    if metric.kind == "rate":
        trials = tally.apply(lambda totals: totals[metric.trials], tally.rows)
        low, high = _rate_interval(value / metric.top, _variance(jackknife / metric.top), trials)
        return Estimate(value, low * metric.top, high * metric.top)
    if metric.kind == "log":
        factor = math.exp(min(_margin(np.log(jackknife)), 100))
        return Estimate(value, value / factor, value * factor)
    margin = _margin(jackknife)
    ceiling = 1.0 if metric.kind == "fraction" else math.inf
    return Estimate(value, max(value - margin, 0.0 if value >= 0 else -math.inf), min(value + margin, ceiling))


def standard_error(metric: Metric, tally: Tally) -> float:
    return math.sqrt(_variance(tally.without_each(metric.compute)))


def difference(metric: Metric, before: Tally, after: Tally, seed: int = 0) -> Difference:
    """`after` minus `before` on the same items. The tallies must have the same clusters and names."""
    gap = after.value(metric.compute) - before.value(metric.compute)
    if not math.isfinite(gap):
        return Difference(*[math.nan] * 5)
    clusters = len(before.rows)
    margin = _margin(after.without_each(metric.compute) - before.without_each(metric.compute))
    detectable = margin * 2.8 / 1.96  # 1.96 standard errors for significance, and 0.84 more for 80% power.
    low, high = gap - margin, gap + margin
    if metric.kind == "rate":
        # Seeing few flips does not rule out more: allow for the share that this many clusters could hide.
        unseen = metric.top * (1 - 0.025 ** (1 / clusters))
        if not margin > 1e-9:
            margin = unseen
        low, high = max(gap - margin, -metric.top), min(gap + margin, metric.top)
        # No test reaches p < 0.05 on fewer than six flips, and it takes about eight expected to see six.
        detectable = min(max(margin * 2.8 / 1.96, metric.top * 8 / before.value(lambda t: t["n"])), metric.top)
    return Difference(gap, low, high, _swap_test(metric, before, after, seed), detectable)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false verdict among them stays under the threshold."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[index] * (len(p_values) - rank)))
        adjusted[index] = highest
    return adjusted


def _swap_test(metric: Metric, before: Tally, after: Tally, seed: int) -> float:
    """How often swapping the two models' results, cluster by cluster, gives a gap this large."""
    sum_before, sum_after = before.rows.sum(0), after.rows.sum(0)

    def gaps(moved: np.ndarray) -> np.ndarray:
        return after.apply(metric.compute, sum_after - moved) - before.apply(metric.compute, sum_before + moved)

    observed = abs(gaps(np.zeros((1, len(sum_before))))[0])
    changes = np.nan_to_num(after.rows - before.rows)
    changes = changes[before.apply(metric.compute, sum_before + changes) != before.value(metric.compute)]
    if len(changes) <= _EXACT_UP_TO:
        swaps = (np.arange(2 ** len(changes))[:, None] >> np.arange(len(changes))) & 1
        return float(np.mean(~(np.abs(gaps(swaps @ changes)) < observed * (1 - 1e-9))))
    # Clusters that changed alike are drawn together, so the cost does not grow with the items.
    kinds, sizes = np.unique(changes[:, _columns_read(metric, before)], axis=0, return_counts=True)
    random, as_large = np.random.default_rng(seed), 0
    step = max(1, min(SWAPS, 4_000_000 // len(kinds)))
    for start in range(0, SWAPS, step):
        moved = np.zeros((min(step, SWAPS - start), len(sum_before)))
        moved[:, _columns_read(metric, before)] = random.binomial(sizes, 0.5, (len(moved), len(sizes))) @ kinds
        as_large += int(np.sum(~(np.abs(gaps(moved)) < observed * (1 - 1e-9))))
    return (as_large + 1) / (SWAPS + 1)


def _columns_read(metric: Metric, tally: Tally) -> list[int]:
    """The counts on which the metric depends: those whose loss spoils it."""
    spoiled = np.where(np.eye(len(tally.names), dtype=bool), np.nan, tally.rows.sum(0))
    return np.flatnonzero(np.isnan(tally.apply(metric.compute, spoiled))).tolist()


def _rate_interval(rate: float, variance: float, trials: np.ndarray) -> tuple[float, float]:
    """Wilson's interval, for as many independent trials as the clustered ones are worth."""
    rate = min(max(rate, 0.0), 1.0)
    clusters, total = max(int(np.count_nonzero(trials)), 1), max(float(trials.sum()), 1.0)
    if rate * (1 - rate) < 1e-12 or math.isnan(variance):
        worth = min(float(clusters), total)  # Nothing shows how alike a cluster's items are; assume the worst.
    elif clusters >= total - 1e-6 and variance * (total - 1) > rate * (1 - rate) * (1 - 1e-6):
        worth = rate * (1 - rate) / variance * total / max(total - 1, 1)  # Independent items: plain Wilson.
    else:
        worth = min(total, rate * (1 - rate) / max(variance, 1e-300) * (1.96 / _t(clusters)) ** 2)
    pull = 1.96**2 / worth
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return max(min(centre - margin, rate), 0.0), min(max(centre + margin, rate), 1.0)


def _variance(jackknife: np.ndarray) -> float:
    usable = jackknife[np.isfinite(jackknife)]
    return float(usable.var() * (len(usable) - 1)) if len(usable) > 1 else math.nan


def _margin(jackknife: np.ndarray) -> float:
    return _t(len(jackknife)) * math.sqrt(_variance(jackknife))


def _t(clusters: int) -> float:
    return float(stdtrit(max(clusters - 1, 1), 0.975))
