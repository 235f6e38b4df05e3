"""Intervals and paired tests for any metric, by resampling whole clusters. docs/internals/scoring.md says why."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betainc, gammaln, stdtrit

from vlmeval.scoring.count_table import CountTable, numbered
from vlmeval.scoring.metrics import Metric, Score, Totals

Z_95 = 1.96
"""A 95% interval reaches this many standard errors to each side."""
Z_POWER = 0.84
"""A true gap this many standard errors beyond the threshold is found four times out of five."""
_TAIL = 0.025  # What a 95% interval leaves out on each side.
_FLIPS_TO_DETECT = 8  # No test reaches p < 0.05 on fewer than six flips, and it takes about eight expected to see six.
FEW_CLUSTERS = 15
"""With fewer, an interval is rough, and to find no difference says nothing."""

SWAPS = 20_000
_DRAWN_KINDS = 200  # How many kinds of change `_random_swaps` draws one by one.


@dataclass(frozen=True)
class Tally:
    """Counts summed within each cluster: a row per cluster, a column per name."""

    names: tuple[str, ...]
    rows: np.ndarray

    @classmethod
    def of(cls, scores: Sequence[Score], clusters: Sequence[str], names: Sequence[str] = ()) -> "Tally":
        """`clusters` names each score's cluster. Give `names` to make the columns of two tallies agree."""
        names = tuple(names or count_names(scores))
        return cls(names, CountTable(scores).summed(np.arange(len(scores)), numbered(clusters), names))

    def apply(self, function: Callable[[Totals], Any], sums: np.ndarray) -> np.ndarray:
        """The function's value for each row of sums. A count that no item gave is zero."""
        totals = defaultdict(lambda: np.zeros(len(sums)), zip(self.names, sums.T, strict=True))
        with np.errstate(all="ignore"):
            return np.broadcast_to(np.asarray(function(totals), dtype=float), len(sums))

    def value(self, function: Callable[[Totals], Any]) -> float:
        return float(self.apply(function, self.rows.sum(0, keepdims=True))[0])

    def without_each(self, function: Callable[[Totals], Any]) -> np.ndarray:
        """The jackknife: the function's value with each cluster left out in turn. See `jackknife_variance`."""
        return self.apply(function, self.rows.sum(0) - self.rows)


@dataclass(frozen=True)
class ConfidenceInterval:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(ConfidenceInterval):
    p: float
    detectable: float
    """The true gap that these items would show four times out of five."""
    least_p: float
    """The least that p could have been, given how few clusters the gap can rest on."""


def count_names(scores: Sequence[Score]) -> list[str]:
    return list(dict.fromkeys(["n", *(name for score in scores for name in score.counts)]))


def estimate(metric: Metric, tally: Tally) -> ConfidenceInterval:
    """The value and its 95% interval. What cannot be computed is NaN."""
    value = tally.value(metric.compute)
    if not math.isfinite(value):
        return ConfidenceInterval(math.nan, math.nan, math.nan)
    if metric.kind == "rate":
        low, high = _wilson(*_rate_and_trials(metric, tally))
        return ConfidenceInterval(value, low * metric.top, high * metric.top)
    jackknife = tally.without_each(metric.compute)
    bearing = bearing_clusters(metric, tally)
    if metric.kind == "log":
        factor = math.exp(min(_margin(np.log(jackknife), bearing), 100))
        return ConfidenceInterval(value, value / factor, value * factor)
    margin = _margin(jackknife, bearing)
    least, greatest = bounds(metric, value)
    return ConfidenceInterval(value, max(value - margin, least), min(value + margin, greatest))


def _rate_and_trials(metric: Metric, tally: Tally) -> tuple[float, float]:
    """From 0 to 1, and how many independent trials it is worth."""
    rate = min(max(tally.value(metric.compute) / metric.top, 0.0), 1.0)
    variance = jackknife_variance(tally.without_each(metric.compute) / metric.top)
    trials = tally.apply(lambda totals: totals[metric.trials], tally.rows)
    return rate, _independent_trials(rate, variance, trials, bearing_clusters(metric, tally))


def side_of(level: float, metric: Metric, tally: Tally) -> int:
    """1 if the whole interval is better than the level, -1 if it is worse, and otherwise 0."""
    found = estimate(metric, tally)
    side = int(found.low > level) - int(found.high < level)
    return side if metric.higher_is_better else -side


def may_be_luck(level: float, metric: Metric, tally: Tally) -> bool:
    """Whether a score whose interval leaves out the level would still come of it one time in twenty.

    Wilson's interval for 2 right of 2 leaves out 25%, yet that is one try in 16. Of any other metric, four clusters
    fall on one side as often.
    """
    if metric.kind != "rate":
        return least_p(bearing_clusters(metric, tally)) >= 4 * _TAIL
    rate, trials = _rate_and_trials(metric, tally)
    luck = level / metric.top
    if rate < luck:
        rate, luck = 1 - rate, 1 - luck
    luck = max(luck, 1 / trials)  # A rule that got none of these items might as well have got one.
    return bool(betainc(rate * trials, (1 - rate) * trials + 1, luck) >= 2 * _TAIL)


def is_better_than(level: float, metric: Metric, tally: Tally) -> bool:
    return side_of(level, metric, tally) > 0 and not may_be_luck(level, metric, tally)


def bounds(metric: Metric, value: float) -> tuple[float, float]:
    if metric.bounds:
        return metric.bounds
    # Most figures are sizes, which cannot be negative.
    least = 0.0 if value >= 0 else -math.inf
    greatest = 1.0 if metric.kind == "fraction" else math.inf
    return least, greatest


def standard_error(metric: Metric, tally: Tally) -> float:
    return math.sqrt(jackknife_variance(tally.without_each(metric.compute)))


def difference(metric: Metric, before: Tally, after: Tally, seed: int = 0) -> Difference:
    """`after` minus `before` on the same items. The tallies must have the same clusters and names.

    The interval is the jackknife of the gap itself: each cluster is left out of both runs at once. So an item that
    both get right, or both wrong, adds almost no noise, and the interval is narrower than the two scores' own suggest.

    Of 100 independent items, say that `after` mends 5 and breaks 1. The gap is 0.04. Leaving out a mended item makes
    it 3/99, the broken one 5/99, and any other 4/99. That spread is a standard error of 0.024, so the interval is
    0.04 ± 0.048. `swap_test` gives p = 0.22.
    """
    found = untested_difference(metric, before, after)
    return found if math.isnan(found.value) else replace(found, p=swap_test(metric, before, after, seed))


def untested_difference(metric: Metric, before: Tally, after: Tally) -> Difference:
    """All of `difference` but its p, which is the slow part."""
    gap = after.value(metric.compute) - before.value(metric.compute)
    if not math.isfinite(gap):
        return Difference(*[math.nan] * 6)
    clusters = bearing_clusters(metric, before, after)
    margin = _margin(after.without_each(metric.compute) - before.without_each(metric.compute), clusters)
    detectable = _detectable(margin)
    limit = math.inf
    if metric.kind == "rate":
        limit = metric.top
        if math.isnan(margin) or margin <= 1e-9:
            # Seeing no spread does not rule out flips: allow for the share that this many clusters could hide. That is
            # the share at which (1 - share) ** clusters, the chance of seeing none, falls to the interval's tail.
            # They may go the other way, and each then undoes the gap as well.
            margin = (limit + abs(gap)) * (1 - _TAIL ** (1 / max(clusters, 1)))
        items = before.value(lambda totals: totals["n"]) * max(clusters, 1) / len(before.rows)
        detectable = max(_detectable(margin), limit * _FLIPS_TO_DETECT / items)

    if abs(gap) > detectable:  # So large a gap is missed only where it rests on few clusters, among others that stay.
        clusters = len(_changes(before, after, _columns_read(metric, before, after)))
    if least_p(clusters) >= 0.05:
        detectable = math.inf
    low = max(gap - margin, -limit)
    high = min(gap + margin, limit)
    return Difference(gap, low, high, math.nan, min(detectable, limit), least_p(clusters))


def least_p(clusters: int) -> float:
    """The paired test's p if every cluster changes the same way. With five it is 1/16, which is still over 0.05."""
    return min(2.0 ** (1 - clusters), 1.0)


def _detectable(margin: float) -> float:
    """The true gap that is found four times out of five, given half the width of its 95% interval."""
    return margin * (Z_95 + Z_POWER) / Z_95


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction: the chance of any false verdict among them stays under the threshold.

    The smallest of n values is multiplied by n, the next by n - 1, and so on. None may end below a smaller one.
    """
    count = len(p_values)
    smallest_first = sorted(range(count), key=lambda index: p_values[index])
    adjusted = [1.0] * count
    highest = 0.0
    for rank, index in enumerate(smallest_first):
        scaled = min(1.0, p_values[index] * (count - rank))
        highest = max(highest, scaled)
        adjusted[index] = highest
    return adjusted


def swap_test(metric: Metric, before: Tally, after: Tally, seed: int = 0) -> float:
    """How often swapping the two models' results, cluster by cluster, gives a gap this large.

    If the models are equally good, it is a coin toss which of a cluster's two results came from which. Say that 5
    items were mended and 1 broken, a gap of 4 items. Only those 6 matter, and they can be swapped in 64 ways. The gap
    is 4 or more, in either direction, when at least 5 of them point the same way: 2 * (1 + 6) ways. So p = 14/64.

    A swap only moves a cluster's change in counts from one run's sums to the other's, so nothing is scored again.
    """
    if before.rows.tobytes() > after.rows.tobytes():
        before, after = after, before  # So that the random swaps, too, are the same whichever run comes first.
    sum_before = before.rows.sum(0)
    sum_after = after.rows.sum(0)
    columns = _columns_read(metric, before, after)

    def gaps(moved: np.ndarray) -> np.ndarray:
        """The size of the gap for each row of `moved`, which sums the changes of the clusters that are swapped."""
        in_all_columns = np.zeros((len(moved), len(sum_before)))
        in_all_columns[:, columns] = moved
        swapped_after = after.apply(metric.compute, sum_after - in_all_columns)
        swapped_before = before.apply(metric.compute, sum_before + in_all_columns)
        sizes: np.ndarray = np.abs(swapped_after - swapped_before)
        return sizes

    observed = gaps(np.zeros((1, len(columns))))[0]

    def as_large(moved: np.ndarray) -> np.ndarray:
        # An equal gap must count despite rounding. So does one that is NaN, which errs towards "no difference".
        smaller: np.ndarray = gaps(moved) < observed * (1 - 1e-9) - 1e-12
        return ~smaller

    # Clusters that changed alike are one kind, so the cost does not grow with the items. Accuracy on independent
    # items has two kinds, mended and broken, and all that matters of a swap is how many it takes of each.
    changes = _changes(before, after, columns)
    if not len(changes):
        return 1.0
    kinds, sizes = np.unique(changes, axis=0, return_counts=True)
    if np.log(sizes + 1).sum() <= math.log(SWAPS):
        taken, chances = _every_swap(sizes)
        return min(1.0, float(chances[as_large(taken @ kinds)].sum()))
    count = int(as_large(_random_swaps(kinds, sizes, seed)).sum())
    return (count + 1) / (SWAPS + 1)  # What was observed is one of the ways too, so p is never 0.


def _changes(before: Tally, after: Tally, columns: list[int]) -> np.ndarray:
    """A row for each cluster that changed in these columns."""
    changes = np.nan_to_num(after.rows - before.rows)[:, columns]
    changed: np.ndarray = changes[changes.any(axis=1)]
    return changed


def _every_swap(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each way to take some clusters of each kind, as a row of counts, and how often coin tosses give it."""
    taken = np.indices(sizes + 1).reshape(len(sizes), -1).T
    log_ways = gammaln(sizes + 1) - gammaln(taken + 1) - gammaln(sizes - taken + 1)  # Of binomial coefficients.
    return taken, np.exp(log_ways.sum(1) - sizes.sum() * math.log(2))


def _random_swaps(kinds: np.ndarray, sizes: np.ndarray, seed: int) -> np.ndarray:
    """The summed changes of `SWAPS` random swaps.

    With a loss, every cluster is a kind of its own. Only the weightiest are then drawn one by one. The rest are many
    and small, so their sum is drawn from the normal distribution with its mean and covariance.
    """
    random = np.random.default_rng(seed)
    squares = kinds**2 * sizes[:, None]
    weights = (squares / np.maximum(squares.sum(0), 1e-300)).max(1)
    heavy, light = np.split(np.argsort(-weights, kind="stable"), [_DRAWN_KINDS])
    moved: np.ndarray = random.binomial(sizes[heavy], 0.5, (SWAPS, len(heavy))) @ kinds[heavy]
    if len(light):
        mean = sizes[light] @ kinds[light] / 2
        covariance = (kinds[light].T * sizes[light]) @ kinds[light] / 4
        moved += random.multivariate_normal(mean, covariance, SWAPS, check_valid="ignore")
    return moved


def _columns_read(metric: Metric, *tallies: Tally) -> list[int]:
    """The counts on which the metric depends: those whose loss or change shows in it."""
    each = np.eye(len(tallies[0].names), dtype=bool)
    read = np.zeros(len(each), dtype=bool)
    for tally in tallies:
        sums = tally.rows.sum(0)
        for altered in (np.nan, sums * 2 + 1):  # A metric may hide a NaN, and a zero may hide a change.
            read |= tally.apply(metric.compute, np.where(each, altered, sums)) != tally.value(metric.compute)
    return np.flatnonzero(read).tolist()


def bearing_clusters(metric: Metric, *tallies: Tally) -> int:
    """How many clusters the metric rests on. F1 ignores a rightly denied item, so 200 items may give it only one."""
    columns = _columns_read(metric, *tallies)
    if not columns:
        return len(tallies[0].rows)
    counts = np.hstack([tally.rows[:, columns] for tally in tallies])
    return int(counts.any(axis=1).sum())


def _wilson(rate: float, trials: float) -> tuple[float, float]:
    """Wilson's interval for a rate of so many independent trials."""
    # Its centre is the rate after Z_95 ** 2 imagined trials, half of them right. So 0% and 100% have width too.
    pull = Z_95**2 / trials
    centre = (rate + pull / 2) / (1 + pull)
    margin = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    # Rounding must not leave the rate outside its own interval.
    low = min(centre - margin, rate)
    high = max(centre + margin, rate)
    return max(low, 0.0), min(high, 1.0)


def _independent_trials(rate: float, variance: float, trials: np.ndarray, bearing: int) -> float:
    """How many independent trials the clustered ones are worth. The rate of n has the variance rate * (1 - rate) / n.

    `variance` is the jackknife's, and `trials` has each cluster's number of them. 30 right of 100 independent items
    give 0.22 to 0.40. If they are 20 pictures with 5 questions each, all right on 6 pictures and all wrong on the
    rest, they are worth about 17 trials, and give 0.14 to 0.54.
    """
    with_trials = int(np.count_nonzero(trials))
    clusters = max(min(with_trials, bearing), 1)
    total = max(float(trials.sum()), 1.0)
    trial_variance = rate * (1 - rate)
    if trial_variance < 1e-12 or math.isnan(variance) or clusters == 1:
        return min(float(clusters), total)  # Nothing shows how alike a cluster's items are; assume the worst.
    one_trial_each = with_trials >= total - 1e-6
    varies_as_right_or_wrong = variance * (total - 1) > trial_variance * (1 - 1e-6)  # Partial credit varies less.
    if one_trial_each and varies_as_right_or_wrong:
        # The jackknife divides by n - 1. Undoing that gives independent items the plain Wilson interval.
        return trial_variance / variance * total / max(total - 1, 1)
    # A variance from few clusters is itself unsure. Fewer trials widen the interval as Student's t would.
    discount = (Z_95 / _t(clusters)) ** 2
    return min(total, trial_variance / max(variance, 1e-300) * discount)


def jackknife_variance(jackknife: np.ndarray) -> float:
    """The variance of a figure, from its values with each cluster left out.

    Four items scored 1, 1, 1, 0 leave the means 2/3, 2/3, 2/3, 1. These share most of their items, so their variance
    of 1/48 is too small by the factor n - 1 = 3. The result, 1/16, is the usual sample variance over n, but this way
    to it also works for a figure that is no mean, such as F1.
    """
    usable = jackknife[np.isfinite(jackknife)]
    if len(usable) < 2:
        return math.nan
    return float(usable.var() * (len(usable) - 1))


def _margin(jackknife: np.ndarray, clusters: int) -> float:
    """Half the width of the 95% interval. One cluster shows no spread, however many others there are."""
    if clusters < 2:
        return math.nan
    return _t(clusters) * math.sqrt(jackknife_variance(jackknife))


def _t(clusters: int) -> float:
    """What stands for `Z_95` when the variance is estimated from so many clusters: 2.26 for 10, and 1.98 for 100."""
    return float(stdtrit(max(clusters - 1, 1), 1 - _TAIL))
