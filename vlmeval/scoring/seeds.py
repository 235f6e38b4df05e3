"""Intervals and tests for a recipe, which has a tally for each training seed. docs/internals/scoring.md says why.

A recipe's value is the mean of its seeds' values. It is unsure for two reasons, the items and the seeds, so their
variances are added. With one tally a side, these functions give just what `statistics` does.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtr, stdtrit

from vlmeval.scoring import statistics
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import ConfidenceInterval, Difference, Tally


class Variance(NamedTuple):
    size: float
    degrees: float
    """Of freedom. The fewer, the less sure its size is."""

    @property
    def margin(self) -> float:
        """Half the width of a 95% interval."""
        return float(stdtrit(self.degrees, 0.975)) * math.sqrt(self.size)


def values(metric: Metric, seeds: Sequence[Tally]) -> np.ndarray:
    return np.array([tally.value(metric.compute) for tally in seeds])


def estimate(metric: Metric, seeds: Sequence[Tally]) -> ConfidenceInterval:
    """The mean and its 95% interval. If any seed cannot be measured, neither can the recipe."""
    if len(seeds) == 1:
        return statistics.estimate(metric, seeds[0])
    by_seed = values(metric, seeds)
    mean = float(by_seed.mean())
    if not math.isfinite(mean):
        return ConfidenceInterval(math.nan, math.nan, math.nan)
    items = _of_items(_without_each(metric, seeds), statistics.bearing_clusters(metric, *seeds))
    margin = _summed(items, [_of_mean(by_seed)]).margin
    low, high = mean - margin, mean + margin
    if metric.kind == "log":
        factor = math.exp(min(margin / mean, 100))
        low, high = mean / factor, mean * factor
    # Seeds that all score 0% show no variance, and the interval of the items alone still has width.
    on_items = statistics.estimate(metric, _pooled(seeds))
    low = float(np.fmin(low, mean - (on_items.value - on_items.low)))
    high = float(np.fmax(high, mean + (on_items.high - on_items.value)))
    least, greatest = (0.0, metric.top) if metric.kind == "rate" else statistics.bounds(metric, mean)
    return ConfidenceInterval(mean, max(low, least), min(high, greatest))


def difference(metric: Metric, before: Sequence[Tally], after: Sequence[Tally]) -> tuple[Difference, float | None]:
    """`after` minus `before`, and the degrees of freedom if Student's t was used. All have the same clusters.

    Say that three seeds have the losses 6.514, 6.457 and 6.438, and three others 6.491, 6.368 and 6.388. The gap is
    0.054. The two means have the variances 0.0005 and 0.0015, and many items add almost none. So the standard error is
    0.044, with 3.3 degrees of freedom, and p = 0.30.
    """
    if len(before) == len(after) == 1:
        return statistics.difference(metric, before[0], after[0]), None
    old, new = values(metric, before), values(metric, after)
    gap = float(new.mean() - old.mean())
    if not math.isfinite(gap):
        return Difference(*[math.nan] * 6), None
    jackknife = _without_each(metric, after) - _without_each(metric, before)
    items = _of_items(jackknife, statistics.bearing_clusters(metric, *before, *after))
    total = max((_summed(items, parts) for parts in _of_seeds(old, new)), key=lambda variance: variance.margin)
    error = math.sqrt(total.size)

    # Where few items changed, or the seeds all score alike, t is too bold. Nothing may be surer than the items allow.
    pooled = _pooled(before), _pooled(after)
    on_items = statistics.untested_difference(metric, *pooled)
    if math.isnan(error):
        return replace(on_items, value=gap, low=math.nan, high=math.nan, p=1.0), None
    p = 2 * float(stdtr(total.degrees, -abs(gap) / error)) if error else 0.0
    if p < 0.05:
        p = max(p, statistics.swap_test(metric, *pooled))
    margin = max(total.margin, on_items.high - on_items.value, on_items.value - on_items.low)
    detectable = max(error * errors_to_detect(total.degrees), on_items.detectable)
    limit = metric.top if metric.kind == "rate" else math.inf
    low, high = max(gap - margin, -limit), min(gap + margin, limit)
    return Difference(gap, low, high, p, min(detectable, limit), on_items.least_p), total.degrees


def errors_to_detect(degrees: float, tests: int = 1) -> float:
    """A true gap of this many standard errors is found about four times in five, as one of so many tests."""
    return float(stdtrit(degrees, 1 - 0.025 / tests) + stdtrit(degrees, 0.8))


def _of_items(jackknife: np.ndarray, clusters: int) -> Variance:
    return Variance(statistics.jackknife_variance(jackknife) if clusters > 1 else math.nan, max(clusters - 1, 1))


def _of_mean(by_seed: np.ndarray) -> Variance:
    return Variance(float(by_seed.var(ddof=1)) / len(by_seed), len(by_seed) - 1)


def _of_seeds(old: np.ndarray, new: np.ndarray) -> list[list[Variance]]:
    """The ways to reckon the seeds' part of a gap's variance, of which the more cautious is to be taken.

    Welch's gives each side its own variance, and is too bold for two seeds against five. The other shares one between
    the sides. It is all that there is for a lone run, which has its seed's luck too, but shows none of it.
    """
    degrees = len(old) + len(new) - 2
    shared = float(old.var() * len(old) + new.var() * len(new)) / degrees
    ways = [[Variance(shared * (1 / len(old) + 1 / len(new)), degrees)]]
    if min(len(old), len(new)) > 1:
        ways.append([_of_mean(old), _of_mean(new)])
    return ways


def _summed(items: Variance, seeds: Sequence[Variance]) -> Variance:
    """With Satterthwaite's degrees of freedom, which are those of the parts that weigh most.

    A few seeds that agree by luck would weigh little, and the sum would get the items' many degrees just when it is too
    small. So the seeds are weighed at the upper end of what their variance may be: its 80% confidence bound.
    """
    size = items.size + sum(part.size for part in seeds)
    if not size > 0:
        return Variance(size, items.degrees)
    degrees = sum(part.degrees for part in seeds)
    to_bound = degrees / float(chdtri(degrees, 0.8))
    parts = [items, *(Variance(part.size * to_bound, part.degrees) for part in seeds)]
    weight = sum(part.size for part in parts)
    return Variance(size, 1 / sum((part.size / weight) ** 2 / part.degrees for part in parts))


def _without_each(metric: Metric, seeds: Sequence[Tally]) -> np.ndarray:
    """The recipe's value with each cluster left out of all its seeds."""
    return np.asarray(np.mean([tally.without_each(metric.compute) for tally in seeds], axis=0))


def _pooled(seeds: Sequence[Tally]) -> Tally:
    return Tally(seeds[0].names, np.mean([tally.rows for tally in seeds], axis=0))
