"""POPE: does the model say that absent objects are there?"""

from collections.abc import Iterator

from vision_tasks.common import SHORT, Rows, lmms, question, yes_or_no
from vlmeval import Sample, Task, scorer


def samples(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        yield yes_or_no(question(row["id"], row["question"] + SHORT, row, [row["answer"]], setting=row["category"]))


def official(sample: Sample, reply: str) -> str:
    """The authors take whatever does not say no as yes, even an empty reply."""
    words = reply.partition(".")[0].replace(",", "").split(" ")
    return "no" if {"No", "no", "not"} & set(words) else "yes"


TASK = Task(
    "pope",
    "Hallucinated objects, as yes or no",
    (lmms("POPE", "test", "id", "question", "answer", "category"),),
    samples,
    scorer("yes_no").with_official(scorer("yes_no", official)),
    size=9000,
    max_new_tokens=128,
    as_reply=True,
    citation="Li et al. 2023, arXiv:2305.10355",
)
