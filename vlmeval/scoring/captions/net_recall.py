"""The headline of captions: what a reply finds of its references, less what the replies to other pictures find.

benchmarks/caption_headline.py is the trial that chose it, and docs/internals/scoring.md gives the reasons.
"""

import itertools
from collections.abc import Sequence

from vlmeval.scoring.net_shares import Description, net_counts, net_metric
from vlmeval.scoring.writing_systems import script_of

NET_RECALL = net_metric(
    "net_recall",
    needs="several pictures that are asked one question",
    description="The share of the references' words and word pairs that a caption has, less the share that the "
    "model's captions of other pictures have. A model that does not look gets 0. "
    "A Chinese character is a word.",
)


def net_recalls(
    pictures: Sequence[str], questions: Sequence[str], captions: Sequence[str], references: Sequence[Sequence[str]]
) -> list[dict[str, float]]:
    """Each item's counts, from tokenised texts. Knowing the references' language is no sign of having looked."""
    items = [
        Description(picture, (question, script_of(" ".join(texts))), _terms(caption) or None, list(map(_terms, texts)))
        for picture, question, caption, texts in zip(pictures, questions, captions, references, strict=True)
    ]
    return net_counts(NET_RECALL.name, items)


def _terms(text: str) -> set[str]:
    """Its words, and its pairs of neighbouring words."""
    words = text.split()
    return {*words, *map(" ".join, itertools.pairwise(words))}
