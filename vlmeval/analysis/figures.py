"""From some items' scores to a figure or a paired difference, as they are stored."""

import math
from collections import defaultdict
from collections.abc import Sequence

from vlmeval.analysis.scored import Scored
from vlmeval.ordering import are_numbered, number_in
from vlmeval.records import Sample
from vlmeval.scoring import statistics
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import Tally
from vlmeval.store.format import Clusters, Difference, Figure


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
    samples = [run.samples[index] for index in members]
    count = len({sample.cluster for sample in samples})
    shown = {tuple(picture.digest for picture in sample.pictures) for sample in samples}
    if len(shown) == count and all(len(pictures) == 1 for pictures in shown):
        return Clusters(count=count, kind="pictures")
    return Clusters(count=count, kind="items" if count == len(samples) else "groups")


def tallies(runs: Sequence[Scored], members: Sequence[int]) -> list[Tally]:
    """The same items of each run, tallied alike so that they can be paired."""
    chosen = [[run.scores[index] for index in members] for run in runs]
    names = statistics.count_names([score for scores in chosen for score in scores])
    cluster_ids = [runs[0].samples[index].cluster for index in members]
    return [Tally.of(scores, cluster_ids, names) for scores in chosen]


def tally(run: Scored, members: Sequence[int]) -> Tally:
    return tallies([run], members)[0]


def figure(metric: Metric, counted: Tally) -> Figure:
    estimate = statistics.estimate(metric, counted)
    value = finite(estimate.value)
    chance = counted.value(metric.chance) if metric.chance else 0
    return Figure(
        value=value,
        low=finite(estimate.low),
        high=finite(estimate.high),
        chance=chance if chance > 0 else None,
        percent=metric.kind in ("rate", "fraction") and metric.top == 1,
        higher_is_better=metric.higher_is_better,
        top=None if metric.top == 1 else metric.top,
        needs=metric.needs if value is None else "",
    )


def difference(metric: Metric, before: Tally, after: Tally) -> Difference:
    found = statistics.difference(metric, before, after)
    return Difference(
        value=finite(found.value),
        low=finite(found.low),
        high=finite(found.high),
        p=finite(found.p),
        detectable=finite(found.detectable),
        least_p=finite(found.least_p),
    )


def finite(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None
