"""Geometry for the pages' charts, in percent of the plot."""

from collections.abc import Sequence
from dataclasses import dataclass

from vlmeval.store.outputs import ComparedRow, RunScore
from vlmeval.store.results import Estimate, Interval

_LABEL_WIDTH = 14


@dataclass(frozen=True)
class Stretch:
    left: float
    width: float


@dataclass(frozen=True)
class Bar:
    fill: Stretch
    """From zero to the value."""
    interval: Stretch | None
    level: float | None
    """Where the dashed line stands."""


@dataclass(frozen=True)
class Point:
    """Heights are counted from the top."""

    run: int
    x: float
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Line:
    points: list[Point]
    baseline: float | None
    bottom: float
    top: float
    percent: bool

    @property
    def labelled(self) -> list[Point]:
        """The first, the last, and those between that leave their neighbours room."""
        kept = [self.points[-1]]
        for point in reversed(self.points[:-1]):
            if kept[-1].x - point.x >= _LABEL_WIDTH and (point.x == 0 or point.x >= _LABEL_WIDTH):
                kept.append(point)
        return kept[::-1]


def scale(estimates: Sequence[Estimate | None]) -> float:
    """The value at a bar's right end."""
    known = [estimate for estimate in estimates if estimate]
    if all(estimate.percent for estimate in known):
        return 1.0
    if tops := [estimate.top for estimate in known if estimate.top]:
        return float(max(tops))
    largest = max(value or 0 for estimate in known for value in (estimate.value, estimate.high, estimate.level))
    return 1.08 * largest or 1.0


def greatest(estimate: Estimate | None) -> float | None:
    """The estimate's greatest value, if it has one."""
    if estimate is None:
        return None
    return estimate.top or (1.0 if estimate.percent else None)


def bar(shown: Interval | None, level: float | None, top: float, bottom: float) -> Bar | None:
    if shown is None or shown.value is None:
        return None

    def place(value: float) -> float:
        share = (value - bottom) / (top - bottom)
        return round(min(max(share, 0), 1) * 100, 2)

    def stretch(one: float, other: float) -> Stretch:
        left, right = sorted([place(one), place(other)])
        return Stretch(left, round(right - left, 2))

    interval = None if shown.low is None or shown.high is None else stretch(shown.low, shown.high)
    return Bar(stretch(0, shown.value), interval, None if level is None else place(level))


def reach(rows: Sequence[ComparedRow]) -> float:
    """How far a chart of differences must go on each side of zero."""
    ends = [end or 0 for row in rows for end in (row.difference.value, row.difference.low, row.difference.high)]
    return max(map(abs, ends)) * 1.05 or 1.0


def standing(estimate: Estimate | None) -> str:
    """`clear` of its baseline, at `chance`, or `plain` where it has none."""
    if estimate and estimate.beats_baseline is not None:
        return "clear" if estimate.beats_baseline else "chance"
    if estimate is None or not estimate.level or estimate.low is None:
        return "plain"
    return "clear" if estimate.low > estimate.level else "chance"


def above_baseline(estimate: Estimate | None) -> Interval | None:
    """A rate on the scale where the baseline is 0 and a perfect score is 1. With no baseline, it is unchanged."""
    if estimate is None or not estimate.percent or not estimate.higher_is_better or estimate.level == 1:
        return None
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return None
    level = estimate.level or 0.0
    value, low, high = ((end - level) / (1 - level) for end in (estimate.value, estimate.low, estimate.high))
    return Interval(value=value, low=low, high=high)


def line(scores: Sequence[RunScore | None], steps: Sequence[int] | None) -> Line | None:
    """Points with their intervals, over training steps or else in the given order."""
    known = [(run, score, score.value) for run, score in enumerate(scores) if score and score.value is not None]
    if len(known) < 2:
        return None
    first = known[0][1]
    level = first.level if first.percent else None  # A uniform model's loss would flatten the curve.
    drawn = [end for _, s, _ in known for end in (s.value, s.low, s.high, level) if end is not None]
    bottom = min(drawn)
    top = max(drawn) if max(drawn) > bottom else bottom + 1
    xs = steps or range(len(scores))

    def height(value: float) -> float:
        return round(100 - (value - bottom) / (top - bottom) * 100, 2)

    points = []
    for run, score, value in known:
        x = round((xs[run] - min(xs)) / (max(xs) - min(xs) or 1) * 100, 2)
        low = value if score.low is None else score.low
        high = value if score.high is None else score.high
        points.append(Point(run, x, height(value), height(low), height(high)))
    baseline = None if level is None else height(level)
    return Line(sorted(points, key=lambda point: point.x), baseline, bottom, top, first.percent)
