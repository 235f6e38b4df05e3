"""The plain mean of several tasks.

It is one more metric, over a tally that holds all their counts side by side. So it gets the interval and the tests that
any metric does, and an item or a picture that two tasks share is one cluster.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from msgspec.structs import replace

from vlmeval.analysis import duplicates
from vlmeval.analysis.alignment import paired
from vlmeval.analysis.estimates import compared_row, covered, estimate
from vlmeval.analysis.leaderboard import Lineup, Test, marked, run_score
from vlmeval.analysis.recipes import Recipe
from vlmeval.analysis.scored import Scored
from vlmeval.scoring import statistics
from vlmeval.scoring.metrics import Metric, Totals
from vlmeval.scoring.statistics import Tally
from vlmeval.store.outputs import ComparedPair, ComparedTask, RunScore
from vlmeval.store.results import Clusters

_DESCRIPTION = "The plain mean of the tasks' scores. Each task counts the same, whatever its size."
Formula = Callable[[Totals], Any]


def can_average(name: str, task: ComparedTask, recipes: Sequence[Recipe]) -> bool:
    """It is a share for which higher is better, and every seed of every row has it, on items that can be paired."""
    are_shares = all(one and one.value is not None and one.percent and one.higher_is_better for one in task.scores)
    all_have_it = all(len(recipe.scored(name)) == len(recipe.seeds) for recipe in recipes)
    return are_shares and all_have_it and len(task.pairs) == len(recipes) - 1


def average(tasks: Sequence[ComparedTask], lineups: Mapping[str, Lineup], recipes: Sequence[Recipe]) -> ComparedTask:
    """Of these tasks, whose lineups are in the same order. Its pairs have no verdicts yet."""
    mean = _Mean(lineups)
    by_row = [[lineup.rows[at] for lineup in lineups.values()] for at in range(len(recipes))]

    def test(first: int, second: int) -> Test:
        before, after, _ = mean.paired(by_row[first], by_row[second])
        return Test.of(mean.metric, before, after)

    scores: list[RunScore | None] = []
    for at, row in enumerate(by_row):
        cells = [cell for task in tasks if (cell := task.scores[at])]
        scores.append(_score(mean, row, cells))

    first, *others = ([recipe.scored(name) for name in lineups] for recipe in recipes)
    pairs = []
    for recipe, other in zip(recipes[1:], others, strict=True):
        before, after, n = mean.paired(first, other)
        rows = [compared_row(mean.metric, before, after, n, _clusters(before[0], n))]
        seeds = len(before), len(after)
        pairs.append(ComparedPair(base=recipes[0].label, run=recipe.label, seeds=seeds, rows=rows, flips=[]))
    return ComparedTask(
        metric=mean.metric.name,
        description=_DESCRIPTION,
        model_judged=any(task.model_judged for task in tasks),
        scores=marked(scores, test) if all(lineup.have_items for lineup in lineups.values()) else scores,
        pairs=pairs,
    )


class _Mean:
    """The metric, and the tallies that it reads. A row is given as its seeds for each task."""

    def __init__(self, lineups: Mapping[str, Lineup]) -> None:
        self.parts = [lineup.metric for lineup in lineups.values()]
        self.metric = Metric("average", _mean_of([part.compute for part in self.parts]))
        self._shared = _shared_clusters([lineup.rows[0][0] for lineup in lineups.values()])

    def tallies(self, row: Sequence[Sequence[Scored]]) -> tuple[list[Tally], int]:
        """One for each seed, and their number of items."""
        blocks = [self.block(at, seeds) for at, seeds in enumerate(row)]
        tallies = _side_by_side(blocks)
        return tallies, round(tallies[0].value(lambda totals: totals["n"]))

    def paired(
        self, first: Sequence[Sequence[Scored]], second: Sequence[Sequence[Scored]]
    ) -> tuple[list[Tally], list[Tally], int]:
        sides = [paired(before, after) for before, after in zip(first, second, strict=True)]
        tallies, n = self.tallies([before + after for before, after in sides])
        return tallies[: len(first[0])], tallies[len(first[0]) :], n

    def block(self, at: int, runs: Sequence[Scored]) -> tuple[list[str], list[Tally]]:
        """One task's clusters, and each run's tally of them."""
        members = covered(runs[0], self.parts[at], runs[0].everything)
        own = [f"{at}:{runs[0].samples[index].cluster}" for index in members]
        clusters = [self._shared.get(cluster, cluster) for cluster in own]
        chosen = [[run.scores[index] for index in members] for run in runs]
        names = statistics.count_names([score for scores in chosen for score in scores])
        return list(dict.fromkeys(clusters)), [Tally.of(scores, clusters, names) for scores in chosen]


def _shared_clusters(tasks: Sequence[Scored]) -> dict[str, str]:
    """A name for each task's clusters, which is the same where two tasks hold one item or picture."""
    own = []
    samples = []
    for at, task in enumerate(tasks):
        for sample in task.samples:
            own.append(f"{at}:{sample.cluster}")
            is_picture = any(picture.digest in sample.cluster for picture in sample.pictures)
            samples.append(sample if is_picture else dataclasses.replace(sample, cluster=own[-1]))
    joined = duplicates.clustered(samples, any(task.header.protocol.method == "predictions" for task in tasks))
    return {name: sample.cluster for name, sample in zip(own, joined, strict=True)}


def _side_by_side(blocks: Sequence[tuple[list[str], list[Tally]]]) -> list[Tally]:
    """For each run, a tally of all the blocks' clusters. The count `acc` of the third block is named `2:acc`."""
    everywhere = dict.fromkeys(cluster for clusters, _ in blocks for cluster in clusters)
    row_of = {cluster: row for row, cluster in enumerate(everywhere)}
    names = ["n", *(f"{at}:{name}" for at, (_, tallies) in enumerate(blocks) for name in tallies[0].names)]
    joined = np.zeros((len(blocks[0][1]), len(row_of), len(names)))
    column = 1
    for clusters, tallies in blocks:
        rows = [row_of[cluster] for cluster in clusters]
        counts = np.array([tally.rows for tally in tallies])
        joined[:, rows, 0] += counts[:, :, 0]
        joined[:, rows, column : column + counts.shape[2]] = counts
        column += counts.shape[2]
    return [Tally(tuple(names), rows) for rows in joined]


def _mean_of(formulas: Sequence[Formula]) -> Formula:
    """Each formula reads its own block of a tally."""

    def of_block(totals: Totals, prefix: str) -> Totals:
        own = {name.removeprefix(prefix): count for name, count in totals.items() if name.startswith(prefix)}
        return defaultdict(lambda: totals["n"] * 0, own)

    def compute(totals: Totals) -> Any:
        each = [formula(of_block(totals, f"{at}:")) for at, formula in enumerate(formulas)]
        return sum(each) / len(each)

    return compute


def _clusters(tally: Tally, n: int) -> Clusters:
    return Clusters(count=len(tally.rows), kind="items" if len(tally.rows) == n else "groups")


def _score(mean: _Mean, row: Sequence[Sequence[Scored]], cells: Sequence[RunScore]) -> RunScore:
    tallies, n = mean.tallies(row)
    partial = any(cell.partial for cell in cells)
    score = run_score(estimate(mean.metric, *tallies), mean.metric, tallies, n, _clusters(tallies[0], n), partial)
    if score.value is None or score.low is None or score.high is None:
        return score
    # Five items that are all right show no variance, yet are unsure. Their own task's interval knows that.
    ends = np.array([(cell.low, cell.value, cell.high) for cell in cells], dtype=float)
    below, above = (np.sqrt(np.nansum(np.diff(ends) ** 2, axis=0)) / len(cells)).tolist()
    score = replace(score, low=min(score.low, score.value - below), high=max(score.high, score.value + above))
    return _with_baseline(score, cells, mean.metric, tallies)


def _with_baseline(score: RunScore, cells: Sequence[RunScore], metric: Metric, seeds: Sequence[Tally]) -> RunScore:
    """By its interval, as a task's verdict is. The rules may have been lucky, so to be worse takes more."""
    levels = [cell.level for cell in cells if cell.level is not None]
    if len(levels) < len(cells):
        return score
    level = fmean(levels)
    low, high = (level if end is None else end for end in (score.low, score.high))
    beats = (low > level or len(seeds) > 1) and all(statistics.is_better_than(level, metric, seed) for seed in seeds)
    by_chance = fmean(cell.chance or one for cell, one in zip(cells, levels, strict=True))
    worse = [cell.worse_than_baseline for cell in cells]
    is_worse = high < level and (all(worse) or (any(worse) and high < by_chance))
    return replace(score, baseline=level, beats_baseline=beats, worse_than_baseline=is_worse)
