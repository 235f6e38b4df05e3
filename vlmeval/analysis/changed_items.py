"""The items on which two runs differ: those that went between right and wrong, and those whose value moved most."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from vlmeval.analysis.item_values import are_graded, grading_metric, item_values
from vlmeval.analysis.scored import Scored
from vlmeval.scoring.likelihood import best
from vlmeval.scoring.metrics import Metric, marks_of
from vlmeval.store.outputs import Change, ChangedItem, Moves

MOST_MOVES = 100  # In each direction. Nearly every loss moves, and a file may have 100,000 rows.
_LEAST_MOVE = 0.0005  # Less would be shown as 0.000, and another batch size moves a loss by rounding.

Values = tuple[float, float]
"""Before and after."""


def changed_items(
    before: Sequence[Scored], after: Sequence[Scored], headline: Metric
) -> tuple[list[ChangedItem], Moves | None]:
    """The flips and the moves, from each side's aligned seeds."""
    metric = grading_metric(after[0], headline)
    old, new = ([item_values(seed, metric) for seed in side] for side in (before, after))
    is_graded = any(are_graded(after[0], metric, values) for values in old + new)
    moved = _moved(old, new) if is_graded else {}

    def item(index: int, change: Change) -> ChangedItem:
        return _item(before[0], after[0], index, change, moved.get(index))

    flips = [item(index, change) for index, change in _flipped(before, after).items()]
    if not moved:
        return flips, None
    by_size = sorted(moved, key=lambda index: -abs(moved[index][1] - moved[index][0]))
    rose = [index for index in by_size if moved[index][1] > moved[index][0]]
    fell = [index for index in by_size if moved[index][1] < moved[index][0]]
    kept: dict[int, Change] = dict.fromkeys(rose[:MOST_MOVES], "rose")
    kept |= dict.fromkeys(fell[:MOST_MOVES], "fell")
    items = [item(index, kept[index]) for index in by_size if index in kept]
    return flips, Moves(metric=metric.name, percent=metric.is_percent, rose=len(rose), fell=len(fell), items=items)


def _flipped(before: Sequence[Scored], after: Sequence[Scored]) -> dict[int, Change]:
    """A part of a mark, such as a tie's share, is neither right nor wrong."""
    old, new = (zip(*(marks_of(seed.scorer, seed.scores) for seed in side), strict=True) for side in (before, after))
    flipped: dict[int, Change] = {}
    for index, (old_marks, new_marks) in enumerate(zip(old, new, strict=True)):
        if {*old_marks} == {0} and {*new_marks} == {1}:
            flipped[index] = "fixed"
        elif {*old_marks} == {1} and {*new_marks} == {0}:
            flipped[index] = "broken"
    return flipped


def _moved(before: Sequence[list[float | None]], after: Sequence[list[float | None]]) -> dict[int, Values]:
    """The sides' means, where every seed of one is above every seed of the other."""
    moved = {}
    for index, of_seeds in enumerate(zip(*before, *after, strict=True)):
        if None in of_seeds:
            continue
        old, new = of_seeds[: len(before)], of_seeds[len(before) :]
        if max(min(new) - max(old), min(old) - max(new)) >= _LEAST_MOVE:
            moved[index] = fmean(old), fmean(new)
    return moved


def _item(before: Scored, after: Scored, index: int, change: Change, values: Values | None) -> ChangedItem:
    sample = before.samples[index]
    item = ChangedItem(
        id=sample.id,
        change=change,
        question=sample.prompt + sample.lead_in,
        references=list(dict.fromkeys(sample.answers)),
        before=_answer(before, index),
        after=_answer(after, index),
        pictures=[picture.digest for picture in sample.pictures],
        categories=dict(sample.categories),
        values=values,
    )
    if before.header.hide_items or after.header.hide_items:
        return replace(item, question="", references=[], before="", after="", pictures=[])
    return item


def _answer(scored: Scored, index: int) -> str:
    """A loss has none."""
    response, choices = scored.responses[index], scored.samples[index].choices
    if not response.loglikelihoods:
        return response.text
    return scored.scores[index].answer or (choices[best(response.loglikelihoods)] if choices else "")
