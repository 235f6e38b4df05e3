"""CIDEr, BLEU and ROUGE-L as pycocoevalcap has them, as counts for each caption. All texts are tokenised already."""

import functools
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from vlmeval.scoring.metrics import Metric, Totals

_BETA = 1.2  # How much more ROUGE-L weighs recall than precision.
_SIGMA = 6  # The width of CIDEr-D's length penalty, in words.
_MOST_PENALTY = 0.75
"""The share of CIDEr that the penalty may take, on average. On COCO-CN people lose 0.31, and a terse system 0.57."""


def rouge_l(text: str, references: Sequence[str]) -> float:
    """pycocoevalcap's own loop takes minutes on a file of long descriptions."""
    from rapidfuzz.distance import LCSseq

    words = text.split()
    shared = [(LCSseq.similarity(words, wanted), len(wanted)) for wanted in map(str.split, references)]
    if not any(count for count, _ in shared):
        return 0.0
    precision = max(count for count, _ in shared) / len(words)
    recall = max(count / length for count, length in shared if length)
    return (1 + _BETA**2) * precision * recall / (recall + _BETA**2 * precision)


def overlap_counts(caption: str, references: Sequence[str], suffix: str = "") -> dict[str, float]:
    """Those that need no other caption. `suffix` ends their names, and those of the metrics that read them."""
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    cooked = cook_test(caption, cook_refs(references), eff="closest")
    counts = {"length": cooked["testlen"], "reference_length": cooked["reflen"]}
    for order in range(4):
        counts |= {f"grams{order + 1}": cooked["guess"][order], f"matches{order + 1}": cooked["correct"][order]}
    counts["rouge_l"] = rouge_l(caption, references)
    counts["cider_penalty"] = _penalty(caption, references) if caption else 0.0
    return {name + suffix: count for name, count in counts.items()}


def _penalty(caption: str, references: Sequence[str]) -> float:
    """The share of its CIDEr that a caption loses by its length alone."""
    gaps = [len(caption.split()) - len(reference.split()) for reference in references]
    return 1 - fmean(math.exp(-(gap**2) / (2 * _SIGMA**2)) for gap in gaps)


def ciders(captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[float]:
    from pycocoevalcap.cider.cider import Cider

    if len(captions) < 2 or not any(map(any, references)):
        return [math.nan] * len(captions)
    candidates = {at: [caption] for at, caption in enumerate(captions)}
    _, values = Cider().compute_score(dict(enumerate(map(list, references))), candidates)
    return list(map(float, values))


def cider_metric(suffix: str = "", **options: Any) -> Metric:
    def is_erased(totals: Totals) -> Any:
        return totals[f"cider_penalty{suffix}"] > _MOST_PENALTY * totals["n"]

    return Metric.mean(f"cider{suffix}", kind="number", is_erased=is_erased, **options)


def bleu_metric(order: int, suffix: str = "", **options: Any) -> Metric:
    return Metric(f"bleu_{order}{suffix}", functools.partial(_bleu, order, suffix), "fraction", **options)


def _bleu(order: int, suffix: str, t: Totals) -> Any:
    import numpy as np

    precisions = [(t[f"matches{n}{suffix}"] + 1e-15) / (t[f"grams{n}{suffix}"] + 1e-9) for n in range(1, order + 1)]
    brevity = np.exp(np.minimum(0, 1 - t[f"reference_length{suffix}"] / (t[f"length{suffix}"] + 1e-15)))
    return math.prod(precisions) ** (1 / order) * brevity
