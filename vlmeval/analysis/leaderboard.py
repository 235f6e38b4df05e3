"""A table of runs for one task: each one's score in each category, which is best, and which cannot be told from it."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from vlmeval.analysis.alignment import aligned
from vlmeval.analysis.baselines import Baselines
from vlmeval.analysis.estimates import by_category, clusters, covered, estimate, tallies, tally
from vlmeval.analysis.scored import Scored, unanswered
from vlmeval.notices import Notice
from vlmeval.scoring import statistics
from vlmeval.scoring.metrics import Metric
from vlmeval.store.outputs import Leaderboard, RunScore

Place = tuple[str, str]
"""An axis and a category. Both are empty for the whole task."""
WHOLE: Place = ("", "")


class Test(NamedTuple):
    p: float
    least_p: float


def leaderboards(metric: Metric, runs: Sequence[Scored | None]) -> tuple[list[Leaderboard], list[Notice]]:
    """The whole task comes first. A run that lacks the task is None.

    An item that failed in one run is left out of all, so that the scores side by side are of the same items.
    """
    failed = unanswered(*filter(None, runs))
    rest = [run and run.without(failed) for run in runs]
    have_items = all(run.samples for run in rest if run)
    runs = rest if have_items else [run and run.without(unanswered(run)) for run in runs]
    baselines = [run and Baselines(run, [metric]) for run in runs]
    scores = [_scores(metric, of_run, bool(failed)) if of_run else {} for of_run in baselines]

    @functools.cache
    def paired(first: int, second: int) -> tuple[list[Scored], dict[Place, Sequence[int]]]:
        one, other = runs[first], runs[second]
        assert one and other
        pair = list(aligned(one, other))
        return pair, _places(pair[0])

    def test(place: Place, first: int, second: int) -> Test:
        pair, places = paired(first, second)
        if not places.get(place):
            return Test(1.0, 1.0)
        before, after = tallies(pair, places[place])
        found = statistics.difference(metric, before, after)
        return Test(found.p, found.least_p) if found.p <= 1 else Test(1.0, 1.0)  # NaN is no evidence.

    rows = []
    for place in dict.fromkeys(place for of_run in scores for place in of_run):
        cells = [of_run.get(place) for of_run in scores]
        if have_items:  # Otherwise each score is of other items, and none is the best.
            cells = _marked(cells, functools.partial(test, place))
        rows.append(Leaderboard(axis=place[0], category=place[1], scores=cells))
    return rows, [notice for of_run in baselines if of_run for notice in of_run.notices][:1]


def _places(scored: Scored) -> dict[Place, Sequence[int]]:
    places: dict[Place, Sequence[int]] = {WHOLE: scored.everything}
    for axis, categories in by_category(scored.samples).items():
        places |= {(axis, category): members for category, members in categories.items()}
    return places


def _scores(metric: Metric, baselines: Baselines, some_failed: bool) -> dict[Place, RunScore]:
    scored = baselines.scored
    partial = some_failed or bool(scored.header.partial_reasons)
    scores = {}
    for (axis, category), everything in _places(scored).items():
        members = covered(scored, metric, everything) or everything
        [found] = baselines.added_to({metric.name: estimate(metric, tally(scored, members))}, members).values()
        scores[axis, category] = RunScore(
            **asdict(found), n=len(members), clusters=clusters(scored, members), partial=partial
        )
    return scores


def _marked(cells: list[RunScore | None], test: Callable[[int, int], Test]) -> list[RunScore | None]:
    """Each other run is tested against the best, and Holm's method corrects for their number."""
    values = {
        at: cell.value if cell.higher_is_better else -cell.value
        for at, cell in enumerate(cells)
        if cell and cell.value is not None and cell.higher_is_better is not None
    }
    if len(values) < 2:
        return cells
    top = max(values.values())
    best = [at for at, value in values.items() if value == top]
    others = [at for at in values if at not in best]
    tests = [min(test(one, at) for one in best) for at in others]  # To lose to any of the best is to lose.
    marks = dict.fromkeys(best, "best")
    for at, found, p in zip(others, tests, statistics.holm([found.p for found in tests]), strict=True):
        if p >= 0.05:
            marks[at] = "untested" if found.least_p * len(others) >= 0.05 else "tied"
    return [replace(cell, mark=marks[at]) if cell and at in marks else cell for at, cell in enumerate(cells)]
