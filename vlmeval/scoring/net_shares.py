"""What a description finds of its picture, less what the model's descriptions of other pictures find of it.

So what a model says of every picture earns nothing, however much that is.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from vlmeval.scoring.metrics import Metric

_COVERED = "has_rivals"


class Description(NamedTuple):
    picture: str
    question: Hashable
    """Only replies to one question are rivals, since a question may tell what its picture holds."""
    said: Collection[Hashable] | None
    """None if there is no reply. It gets 0 and is no rival, or failed items would raise the others' scores."""
    wanted: Sequence[Collection[Hashable]]
    """The terms of each reference."""


def net_metric(name: str, **options: Any) -> Metric:
    metric = Metric.mean(name, per=_COVERED, only=_COVERED, kind="fraction", bounds=(-1, 1), in_papers=False, **options)
    return replace(metric, chance=lambda totals: 0 * totals[name], only_chance=True)


def net_counts(name: str, items: Sequence[Description]) -> list[dict[str, float]]:
    """For each item, those of `net_metric(name)`. It has none if nothing is wanted, or no other picture is so asked."""
    by_question: dict[Hashable, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, item in enumerate(items):
        by_question[item.question][item.picture].append(index)

    counts: list[dict[str, float]] = [{} for _ in items]
    for pictures in (pictures for pictures in by_question.values() if len(pictures) > 1):
        all_replies, said_by_all = _said([items[index] for members in pictures.values() for index in members])
        for members in pictures.values():
            own_replies, said_here = _said([items[index] for index in members])
            for index in (index for index in members if any(items[index].wanted)):
                value = _net_share(items[index], said_by_all, said_here, all_replies - own_replies)
                counts[index] = {name: value, _COVERED: 1}
    return counts


def _said(items: Sequence[Description]) -> tuple[int, Counter[Hashable]]:
    """How many have a reply, and in how many of those each term is."""
    replies = [item.said for item in items if item.said is not None]
    return len(replies), Counter(term for reply in replies for term in reply)


def _net_share(item: Description, said_by_all: Counter[Hashable], said_here: Counter[Hashable], rivals: int) -> float:
    """A term earns 1 if the reply has it, less the share of the rivals that have it. So no pair is ever scored."""
    said = item.said
    if said is None or not rivals:
        return 0.0

    def earned(term: Hashable) -> float:
        return (term in said) - (said_by_all[term] - said_here[term]) / rivals

    return fmean(fmean(map(earned, terms)) for terms in item.wanted if terms)
