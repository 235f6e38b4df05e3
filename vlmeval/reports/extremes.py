"""A task's weakest and strongest categories, in words that claim no more than its items show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

from vlmeval.languages import enumerated, tr
from vlmeval.reports import formatting, tables
from vlmeval.store.results import Estimate, TaskResult

_FEWEST_CLUSTERS = 5
"""A category with fewer is not ranked."""
_MOST_TASKS = 3
_MOST_NAMED = 3


@dataclass(frozen=True)
class _Category:
    label: str
    estimate: Estimate
    clusters: int

    @property
    def value(self) -> float:
        return self.estimate.value or 0.0

    @property
    def strength(self) -> float:
        return tables.strength(self.estimate)

    def reach(self, upward: bool) -> float:
        """How far its interval goes to one side of its strength."""
        ends = sorted(tables.strength(self.estimate, end) for end in (self.estimate.low, self.estimate.high))
        return abs(ends[upward] - self.strength)

    def is_below(self, other: "_Category", tests: int = 1) -> bool:
        """By more than luck, as one of so many tests. The two intervals are joined as Newcombe does for rates."""
        wider = NormalDist().inv_cdf(0.025 / tests) / NormalDist().inv_cdf(0.025)
        return other.strength - self.strength > wider * math.hypot(self.reach(True), other.reach(False))


@dataclass(frozen=True)
class _Axis:
    task: TaskResult
    categories: list[_Category]
    """The weakest comes first."""

    @property
    def ranked(self) -> list[_Category]:
        return [one for one in self.categories if one.clusters >= _FEWEST_CLUSTERS and one.estimate.low is not None]

    @property
    def is_told_apart(self) -> bool:
        """Its ends are the widest of all its pairs, and it may be any of the task's axes."""
        ranked = self.ranked
        if len(ranked) < 2 or ranked[0].estimate.higher_is_better is None:
            return False
        return ranked[0].is_below(ranked[-1], math.comb(len(ranked), 2) * len(self.task.categories))


def sentences(tasks: Mapping[str, TaskResult]) -> list[str]:
    """One for each of a few tasks. Those whose categories can be told apart come first."""
    axes = {name: axis for name, task in tasks.items() if (axis := _clearest_axis(task))}
    clear = [name for name, axis in axes.items() if axis.is_told_apart]
    clear.sort(key=lambda name: axes[name].task.metrics[axes[name].task.headline].standing != "better")
    shown = [*clear, *(name for name in axes if name not in clear)][:_MOST_TASKS]
    most = _MOST_NAMED if len(shown) == 1 else 2
    said = {name: _ends(axes[name], most) if name in clear else _range(axes[name]) for name in shown}
    return [tr("{name}: {text}", name=name, text=text) if len(tasks) > 1 else text for name, text in said.items()]


def _clearest_axis(task: TaskResult) -> _Axis | None:
    axes = []
    for axis, parts in task.categories.items():
        categories = []
        for name, part in parts.items():
            if estimate := part.metrics.get(task.headline):
                counted = tables.counted(part, estimate)
                clusters = counted.clusters.count if counted.clusters else counted.n
                categories.append(_Category(tables.category_label(task, axis, name), estimate, clusters))
        if len(categories) > 1:
            axes.append(_Axis(task, sorted(categories, key=lambda one: one.strength)))
    return max(axes, key=lambda axis: axis.is_told_apart, default=None)


def _range(axis: _Axis) -> str:
    lowest, *_, highest = sorted(axis.categories, key=lambda one: one.value)
    score = formatting.score(lowest.estimate)
    if score == formatting.score(highest.estimate):
        return tr("Every category scores {score}.", score=score)
    chances_differ = formatting.chance(lowest.estimate) != formatting.chance(highest.estimate)
    low, high = (_named([end], with_chance=chances_differ) for end in (lowest, highest))
    if lowest.estimate.higher_is_better is None:
        return tr("Categories range from {low} to {high}.", low=low, high=high)
    if chances_differ:
        return tr("Categories range from {low} to {high}. Allowing for chance, that may be luck.", low=low, high=high)
    return tr("Categories range from {low} to {high}, which may be luck.", low=low, high=high)


def _ends(axis: _Axis, most: int) -> str:
    """Each end has those that cannot be told from it, and are nearer to it than to the other."""
    ranked = axis.ranked
    bottom, top = ranked[0], ranked[-1]
    middle = (bottom.strength + top.strength) / 2
    lower = [one for one in ranked if one.strength < middle and one.is_below(top)]
    upper = [one for one in reversed(ranked) if one.strength > middle and bottom.is_below(one)]
    weakest = [one for one in lower if one.value == bottom.value or not bottom.is_below(one)]
    highest = [one for one in upper if not one.is_below(top)]
    # A category that has no verdict of its own takes its task's. One fixed reply gets a whole class right.
    of_task = axis.task.metrics[axis.task.headline].standing
    strongest = [one for one in highest if (one.estimate.standing or of_task) in ("better", None)]
    # Where guessing is easier in some, a higher score may be the weaker one, and the reader must see why.
    by_chance = bool(top.estimate.higher_is_better) and any(
        not bottom.value <= one.value <= top.value for one in ranked
    )
    weak, strong = (_named(end, most, by_chance) for end in (weakest, strongest or highest))
    # Guessing may get far more of one than of the other.
    if bottom.estimate.standing == "better" and top.estimate.standing and not strongest:
        low, high = (formatting.tagged(one.label, _with_baseline(one.estimate)) for one in (bottom, top))
        text = tr("The lowest, {low}, beats guessing. The highest, {high}, does not.", low=low, high=high)
    elif all(one.estimate.standing == "worse" for one in highest):
        text = tr("Weakest: {weak}. At the top, and still worse than guessing: {strong}.", weak=weak, strong=strong)
    elif not strongest:
        text = tr("Weakest: {weak}. At the top, but not shown to beat guessing: {strong}.", weak=weak, strong=strong)
    elif by_chance:
        text = tr("Weakest, allowing for chance: {weak}. Furthest above it: {strong}.", weak=weak, strong=strong)
    else:
        text = tr("Weakest: {weak}. Strongest: {strong}.", weak=weak, strong=strong)
    beyond = [one for one in axis.categories if not bottom.strength <= one.strength <= top.strength]
    if beyond:
        text += tr(" Too few items to rank: {categories}.", categories=_named(beyond))
    return text


def _with_baseline(estimate: Estimate) -> list[str]:
    return [formatting.score(estimate), f"{tr('baseline')} {formatting.baseline(estimate)}"]


def _named(categories: Sequence[_Category], most: int = 1, with_chance: bool = False) -> str:
    """As in `spatial (31.0%), counting (33.5%) and 2 more`."""
    names = []
    for one in categories[:most]:
        tags = [formatting.score(one.estimate)]
        if with_chance and one.estimate.chance:
            tags.append(tr("chance {level}", level=formatting.chance(one.estimate)))
        names.append(formatting.tagged(one.label, tags))
    if len(categories) > most:
        return tr("{categories} and {count} more", categories=enumerated(names), count=len(categories) - most)
    return enumerated(names)
