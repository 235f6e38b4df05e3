"""Social IQa: people's motives and feelings in everyday situations."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer

_ANSWERS = ("answerA", "answerB", "answerC")
# The original, allenai/social_i_qa, needs a loading script.
SOURCE = Source("lighteval/siqa", split="validation", columns=("context", "question", *_ANSWERS, "label"))


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        prompt = f"Q: {row['context']} {row['question']}\nA:"
        yield Sample(str(index), prompt, choices=tuple(row[name] for name in _ANSWERS), gold=int(row["label"]) - 1)


TASK = Task(
    "social_iqa",
    "Social common sense",
    (SOURCE,),
    samples,
    scorer("acc"),
    method="rank",
    size=1954,
    shots=Shots((replace(SOURCE, split="train"),), "random-spare"),
    citation="Sap et al. 2019, arXiv:1904.09728",
)
