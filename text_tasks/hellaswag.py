"""HellaSwag: the likeliest ending of a scene or a how-to."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer

SOURCE = Source("Rowan/hellaswag", split="validation", columns=("activity_label", "ctx_a", "ctx_b", "endings", "label"))


def _clean(text: str) -> str:
    """Drop wikiHow's markers. The result may begin with a space, which lm-eval keeps."""
    text = text.strip().replace(" [title]", ". ")
    text = re.sub(r"\[.*?\]", "", text)
    return text.replace("  ", " ")


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        prompt = _clean(f"{row['activity_label']}: {row['ctx_a']} {row['ctx_b'].capitalize()}")
        yield Sample(str(index), prompt, choices=tuple(map(_clean, row["endings"])), gold=int(row["label"]))


TASK = Task(
    "hellaswag",
    "Plausible endings",
    (SOURCE,),
    samples,
    scorer("acc_norm"),
    method="rank",
    size=10042,
    shots=Shots((replace(SOURCE, split="train"),), "random-spare"),
    citation="Zellers et al. 2019, arXiv:1905.07830",
)
