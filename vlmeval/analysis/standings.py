"""A table of runs for one task: each one's figure in each category, which is best, and which cannot be told from it."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from vlmeval.analysis import baselines
from vlmeval.analysis.figures import by_category, clusters, figure, tallies, tally
from vlmeval.analysis.lineup import aligned
from vlmeval.analysis.scored import Scored
from vlmeval.scoring import statistics
from vlmeval.scoring.metrics import Metric
from vlmeval.store.outputs import RunScore, Standings

Place = tuple[str, str]
"""An axis and a category. Both are empty for the whole task."""
WHOLE: Place = ("", "")


class Test(NamedTuple):
    p: float
    least_p: float


def standings(metric: Metric, runs: Sequence[Scored | None]) -> list[Standings]:
    """The whole task comes first. A run that lacks the task is None."""
    scores = [_scores(metric, run) if run else {} for run in runs]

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
        cells = _marked([of_run.get(place) for of_run in scores], functools.partial(test, place))
        rows.append(Standings(axis=place[0], category=place[1], scores=cells))
    return rows


def _places(scored: Scored) -> dict[Place, Sequence[int]]:
    places: dict[Place, Sequence[int]] = {WHOLE: scored.everything}
    for axis, categories in by_category(scored.samples).items():
        places |= {(axis, category): members for category, members in categories.items()}
    return places


def _scores(metric: Metric, scored: Scored) -> dict[Place, RunScore]:
    stored = scored.stored
    guesser = None if stored else baselines.strongest(metric, baselines.guessers(scored))
    scores = {}
    for (axis, category), members in _places(scored).items():
        if stored:
            part = stored.categories[axis][category] if axis else stored
            found = part.metrics.get(metric.name) or figure(metric, tally(scored, members))
        else:
            found = baselines.held_against(figure(metric, tally(scored, members)), metric, scored, guesser, members)
        scores[axis, category] = RunScore(
            **asdict(found), n=len(members), clusters=clusters(scored, members), partial=bool(scored.header.partial)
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
