"""The headline of captions: what a reply finds of its references, less what the replies to other pictures find.

benchmarks/caption_headline.py is the trial that chose it, and docs/internals/scoring.md gives the reasons.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.writing_systems import script_of

NET_RECALL = Metric.mean(
    "net_recall",
    kind="fraction",
    bounds=(-1, 1),
    in_papers=False,
    needs="more than one picture",
    description="The share of the references' words and word pairs that a caption has, less the share that the "
    "model's captions of other pictures have. A model that does not look gets 0. "
    "A Chinese character is a word.",
)


class Captioned(NamedTuple):
    """One item. Its texts are tokenised."""

    picture: str
    caption: str
    references: Sequence[str]


def net_recalls(items: Sequence[Captioned]) -> list[float]:
    """One for each item.

    An empty caption gets 0 and is no one's rival, or failed items would raise the others' scores. Nor is a caption in
    another language a rival, since knowing the language is no sign of having looked.
    """
    if len({item.picture for item in items}) < 2:
        return [math.nan] * len(items)
    by_language: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, item in enumerate(items):
        if item.caption:
            by_language[script_of(" ".join(item.references))][item.picture].append(index)

    values = [0.0] * len(items)
    for pictures in by_language.values():
        everyone = [index for members in pictures.values() for index in members]
        said_by_all = _said(items, everyone)
        for members in pictures.values():
            said_here = _said(items, members)
            if rivals := len(everyone) - len(members):
                for index in members:
                    values[index] = _net_recall(items[index], said_by_all, said_here, rivals)
    return values


def _net_recall(item: Captioned, said_by_all: Counter[str], said_here: Counter[str], rivals: int) -> float:
    """A term earns 1 if the caption has it, less the share of the rivals that have it. So no pair is ever scored."""
    said = set(_terms(item.caption))

    def earned(term: str) -> float:
        return (term in said) - (said_by_all[term] - said_here[term]) / rivals

    recalls = [fmean(map(earned, _terms(reference))) for reference in item.references if reference]
    return fmean(recalls) if recalls else 0.0


def _said(items: Sequence[Captioned], members: Sequence[int]) -> Counter[str]:
    """In how many of their captions each term is."""
    return Counter(term for index in members for term in _terms(items[index].caption))


def _terms(text: str) -> list[str]:
    """Its words, and its pairs of neighbouring words, each once."""
    words = text.split()
    return list(dict.fromkeys([*words, *map(" ".join, itertools.pairwise(words))]))
