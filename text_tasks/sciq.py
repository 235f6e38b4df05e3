"""SciQ: science questions after a passage, which mostly holds the answer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer

_ANSWERS = ("distractor1", "distractor2", "distractor3", "correct_answer")
SOURCE = Source("allenai/sciq", columns=("support", "question", *_ANSWERS))


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        prompt = f"{row['support'].lstrip()}\nQuestion: {row['question']}\nAnswer:"
        yield Sample(str(index), prompt, choices=tuple(row[name] for name in _ANSWERS), gold=3)


TASK = Task(
    "sciq",
    "Science questions after a passage",
    (SOURCE,),
    samples,
    scorer("acc_norm"),
    method="rank",
    size=1000,
    shots=Shots((replace(SOURCE, split="train"),)),
    citation="Welbl et al. 2017, arXiv:1707.06209",
)
