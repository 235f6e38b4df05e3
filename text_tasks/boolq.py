"""BoolQ: a yes or no question about a passage."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer

# The passages of google/boolq lack their titles.
SOURCE = Source("aps/super_glue", "boolq", "validation", ("passage", "question", "label"))


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        prompt = f"{row['passage']}\nQuestion: {row['question']}?\nAnswer:"
        yield Sample(str(index), prompt, choices=("no", "yes"), gold=int(row["label"]))


TASK = Task(
    "boolq",
    "Yes or no, about a passage",
    (SOURCE,),
    samples,
    scorer("acc"),
    method="rank",
    size=3270,
    shots=Shots((replace(SOURCE, split="train"),), "random-spare"),
    citation="Clark et al. 2019, arXiv:1905.10044",
)
