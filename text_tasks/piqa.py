"""PIQA: which of two ways achieves a physical goal."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer

# The original, ybisk/piqa, needs a loading script.
SOURCE = Source("baber/piqa", split="validation", columns=("goal", "sol1", "sol2", "label"))


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        prompt = f"Question: {row['goal']}\nAnswer:"
        yield Sample(str(index), prompt, choices=(row["sol1"], row["sol2"]), gold=int(row["label"]))


TASK = Task(
    "piqa",
    "Physical common sense",
    (SOURCE,),
    samples,
    scorer("acc_norm"),
    method="rank",
    size=1838,
    shots=Shots((replace(SOURCE, split="train"),), "random-spare"),
    citation="Bisk et al. 2020, arXiv:1911.11641",
)
