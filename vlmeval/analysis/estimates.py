"""From some items' scores to an estimate or a paired difference, as they are stored."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vlmeval.analysis.scored import Scored
from vlmeval.ordering import are_numbered, number_in
from vlmeval.records import Sample
from vlmeval.scoring import seeds, statistics, writing_systems
from vlmeval.scoring.count_table import renumbered
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import Tally
from vlmeval.store.outputs import ComparedRow
from vlmeval.store.results import Clusters, Difference, Estimate

_FEWEST_STRETCHES = 5


def by_category(samples: Sequence[Sample]) -> dict[str, dict[str, list[int]]]:
    """For each axis and category, the indices of its items."""
    axes: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, sample in enumerate(samples):
        for axis in sample.categories:
            for category in dict.fromkeys(sample.categories_on(axis)):
                axes[axis][category].append(index)
    for axis, categories in axes.items():
        if are_numbered(categories):
            axes[axis] = dict(sorted(categories.items(), key=lambda category: number_in(category[0]) or 0))
    return dict(axes)


def clusters(run: Scored, members: Sequence[int]) -> Clusters:
    at = _indices(members)
    count = _stretch_count([run], members) or len(np.unique(run.cluster_numbers[at]))
    shown = np.unique(run.picture_numbers[at])
    if len(shown) == count and (shown >= 0).all():
        return Clusters(count=count, kind="pictures")
    return Clusters(count=count, kind="items" if count == len(members) else "groups")


def _indices(members: Sequence[int]) -> np.ndarray:
    if isinstance(members, range):
        return np.arange(members.start, members.stop, members.step)
    return np.array(members, dtype=int)


def covered(run: Scored, metric: Metric, members: Sequence[int]) -> Sequence[int]:
    """Those that the metric is about."""
    return [index for index in members if metric.covers(run.scores[index])] if metric.only else members


def tallies(runs: Sequence[Scored], members: Sequence[int]) -> list[Tally]:
    """The same items of each run, tallied alike so that they can be paired."""
    at = _indices(members)
    names = tuple(dict.fromkeys(["n", *(name for run in runs for name in run.counts.names(at))]))
    if count := _stretch_count(runs, members):
        return [_by_stretches(run, members[0], count, names) for run in runs]
    places = renumbered(runs[0].cluster_numbers[at])
    return [Tally(names, run.counts.summed(at, places, names)) for run in runs]


def _stretch_count(runs: Sequence[Scored], members: Sequence[int]) -> int:
    """One long text is one item, which shows no spread. Its stretches then serve as clusters. Otherwise 0."""
    if len(members) != 1 or any("loglikelihood" not in run.scores[members[0]].counts for run in runs):
        return 0
    count = min(len(run.responses[members[0]].stretches) for run in runs)
    return count if count >= _FEWEST_STRETCHES else 0


def _by_stretches(run: Scored, index: int, count: int, names: Sequence[str]) -> Tally:
    """The item's counts, dealt out so that they add up to the same. One that no window has goes by bytes."""
    stretches = np.array(run.responses[index].stretches, dtype=float)
    joined = abs(np.array([part.sum(0) for part in np.array_split(stretches, count)]))
    parts = (joined / np.maximum(joined.sum(0), 1e-300)).T
    shares = dict(zip(("loglikelihood", "tokens", "right_tokens", "bytes"), parts, strict=True))
    totals = {"n": 1, **run.scores[index].counts}
    columns = [totals.get(name, 0) * shares.get(name, shares["bytes"]) for name in names]
    return Tally(tuple(names), np.array(columns).T)


def tally(run: Scored, members: Sequence[int]) -> Tally:
    return tallies([run], members)[0]


def is_erased(run: Scored, metric: Metric) -> bool:
    return metric.is_erased is not None and tally(run, run.everything).value(metric.is_erased) > 0


def estimate(metric: Metric, *by_seed: Tally) -> Estimate:
    """Of one run, or of a recipe's seeds."""
    interval = seeds.estimate(metric, by_seed)
    value = finite(interval.value)
    chance = by_seed[0].value(metric.chance) if metric.chance else 0
    return Estimate(
        value=value,
        low=finite(interval.low),
        high=finite(interval.high),
        chance=chance if chance > 0 or (metric.only_chance and chance == 0) else None,
        percent=metric.is_percent,
        higher_is_better=None if metric.higher_is_better is None else bool(metric.higher_is_better),
        top=None if metric.top == 1 else metric.top,
        needs=_needs(metric, by_seed) if value is None else "",
    )


def _needs(metric: Metric, by_seed: Sequence[Tally]) -> str:
    is_foreign = any(math.isnan(one.value(lambda totals: totals[writing_systems.FOREIGN])) for one in by_seed)
    return metric.needs_language if is_foreign else metric.needs or ""


def difference(metric: Metric, before: Tally, after: Tally) -> Difference:
    return _stored(statistics.difference(metric, before, after))


def compared_row(
    metric: Metric, before: Sequence[Tally], after: Sequence[Tally], n: int, clusters: Clusters
) -> ComparedRow:
    """From each side's seeds. It has no verdict yet, as that depends on how many rows are tested."""
    found, degrees = seeds.difference(metric, before, after)
    return ComparedRow(
        axis="",
        category="",
        metric=metric.name,
        n=n,
        clusters=clusters,
        before=estimate(metric, *before),
        after=estimate(metric, *after),
        difference=_stored(found),
        degrees_of_freedom=degrees,
        corrected_p=None,
        verdict="not measured",
    )


def _stored(found: statistics.Difference) -> Difference:
    return Difference(**{name: finite(value) for name, value in vars(found).items()})


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
