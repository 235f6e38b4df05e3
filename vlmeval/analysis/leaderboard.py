"""A table of rows for one task: each one's score in each category, which is best, and which cannot be told from it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import asdict, replace

from vlmeval.analysis.alignment import aligned, paired
from vlmeval.analysis.baselines import Baselines, Rules
from vlmeval.analysis.estimates import by_category, clusters, covered, estimate, tallies
from vlmeval.analysis.scored import Scored, unanswered
from vlmeval.notices import Notice
from vlmeval.scoring import seeds, statistics
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import Tally
from vlmeval.store.outputs import Leaderboard, RunScore
from vlmeval.store.results import Clusters, Estimate

Place = tuple[str, str]
"""An axis and a category. Both are empty for the whole task."""
WHOLE: Place = ("", "")


class Test(NamedTuple):
    p: float
    least_p: float

    @classmethod
    def of(cls, metric: Metric, before: Sequence[Tally], after: Sequence[Tally]) -> "Test":
        found, _ = seeds.difference(metric, before, after)
        return cls(found.p, found.least_p) if found.p <= 1 else cls(1.0, 1.0)  # NaN is no evidence.


@dataclass(frozen=True)
class Lineup:
    """One task's rows, to be shown side by side. Each is a list of its seeds, which is empty if it lacks the task."""

    metric: Metric
    rows: list[list[Scored]]
    baselines: list[list[Baselines]]
    partial: list[bool]
    have_items: bool
    """Otherwise every item failed in some run. Each score is then of other items, and none is the best."""

    @classmethod
    def of(cls, metric: Metric, given: Sequence[Sequence[Scored]]) -> "Lineup":
        """An item that failed in one run is left out of all, so that the scores side by side are of the same items."""
        failed = unanswered(*(seed for row in given for seed in row))
        rows = [aligned(*(seed.without(failed) for seed in row)) if row else [] for row in given]
        have_items = all(row[0].samples for row in rows if row)
        if not have_items:
            rows = [aligned(*row) if row else [] for row in given]
        rules = Rules()
        baselines = [[Baselines(seed, [metric], rules) for seed in row] for row in rows]
        partial = [
            any(failed or seed.header.partial_reasons or len(seed.samples) > len(kept[0].samples) for seed in row)
            for row, kept in zip(given, rows, strict=True)
        ]
        return cls(metric, rows, baselines, partial, have_items)

    @property
    def notices(self) -> list[Notice]:
        return [notice for row in self.baselines for of_seed in row for notice in of_seed.notices][:1]


def leaderboards(lineup: Lineup) -> list[Leaderboard]:
    """The whole task comes first."""
    rows = zip(lineup.baselines, lineup.partial, strict=True)
    scores = [_scores(lineup.metric, baselines, partial) if baselines else {} for baselines, partial in rows]

    @functools.cache
    def pair(first: int, second: int) -> tuple[list[Scored], list[Scored], dict[Place, Sequence[int]]]:
        before, after = paired(lineup.rows[first], lineup.rows[second])
        return before, after, _places(before[0])

    def test(place: Place, first: int, second: int) -> Test:
        before, after, places = pair(first, second)
        if not places.get(place):
            return Test(1.0, 1.0)
        counted = tallies(before + after, places[place])
        return Test.of(lineup.metric, counted[: len(before)], counted[len(before) :])

    boards = []
    for place in dict.fromkeys(place for of_row in scores for place in of_row):
        cells = [of_row.get(place) for of_row in scores]
        if lineup.have_items:
            cells = marked(cells, functools.partial(test, place))
        boards.append(Leaderboard(axis=place[0], category=place[1], scores=cells))
    return boards


def _places(scored: Scored) -> dict[Place, Sequence[int]]:
    places: dict[Place, Sequence[int]] = {WHOLE: scored.everything}
    for axis, categories in by_category(scored.samples).items():
        places |= {(axis, category): members for category, members in categories.items()}
    return places


def _scores(metric: Metric, baselines: Sequence[Baselines], partial: bool) -> dict[Place, RunScore]:
    """One row's, from the baselines of each of its seeds."""
    runs = [of_seed.scored for of_seed in baselines]
    scores = {}
    for place, everything in _places(runs[0]).items():
        members = covered(runs[0], metric, everything) or everything
        counted = tallies(runs, members)
        found = estimate(metric, *counted)
        held = [of_seed.added_to({metric.name: found}, members)[metric.name] for of_seed in baselines]
        found = _held_as_all(found, held)
        scores[place] = run_score(found, metric, counted, len(members), clusters(runs[0], members), partial)
    return scores


def _held_as_all(found: Estimate, held: Sequence[Estimate]) -> Estimate:
    """A recipe beats its baseline if every seed does. Theirs may differ, as each has its own commonest reply."""
    levels = [one.baseline for one in held if one.baseline is not None]
    if len(levels) < len(held):
        return replace(found, guessed_whole=any(one.guessed_whole for one in held))
    return replace(
        held[0],
        baseline=fmean(levels),
        beats_baseline=all(one.beats_baseline for one in held),
        worse_than_baseline=all(one.worse_than_baseline for one in held),
        too_few_to_tell=all(one.too_few_to_tell for one in held),
    )


def run_score(
    found: Estimate, metric: Metric, counted: Sequence[Tally], n: int, clusters: Clusters, partial: bool
) -> RunScore:
    score = RunScore(**asdict(found), n=n, clusters=clusters, partial=partial)
    if len(counted) == 1 or found.value is None:
        return score
    by_seed = seeds.values(metric, counted)
    return replace(score, by_seed=by_seed.tolist(), sd=float(by_seed.std(ddof=1)))


def marked(cells: list[RunScore | None], test: Callable[[int, int], Test]) -> list[RunScore | None]:
    """Each other row is tested against the best, and Holm's method corrects for their number."""
    values = {
        at: cell.value if cell.higher_is_better else -cell.value
        for at, cell in enumerate(cells)
        if cell and cell.value is not None and cell.higher_is_better is not None
    }
    if len(values) < 2:
        return cells
    top = max(values.values())
    best = [at for at, value in values.items() if math.isclose(value, top, rel_tol=1e-12)]  # Means round differently.
    others = [at for at in values if at not in best]
    tests = [min(test(one, at) for one in best) for at in others]  # To lose to any of the best is to lose.
    marks = dict.fromkeys(best, "best")
    for at, found, p in zip(others, tests, statistics.holm([found.p for found in tests]), strict=True):
        if p >= 0.05:
            marks[at] = "untested" if found.least_p * len(others) >= 0.05 else "tied"
    return [replace(cell, mark=marks[at]) if cell and at in marks else cell for at, cell in enumerate(cells)]
