"""OCRBench: ten kinds of text in pictures. Its official count out of 1,000 is `official_accuracy` times 1,000."""

from collections.abc import Iterator
from dataclasses import replace

from vision_tasks.common import Rows, question, right_if
from vlmeval import Response, Sample, Source, Task, scorer

_COLUMNS = ("dataset", "question", "question_type", "answer")
_CONTAINS = scorer("verbatim")


def samples(rows: Rows) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        sample = question(index, row["question"], row, row["answer"], kind=row["question_type"])
        yield replace(sample, extra={"formula": row["dataset"] == "HME100k"})


def official(sample: Sample, reply: str) -> bool:
    """A reference anywhere in the reply, even inside a word: `I do not know` passes for `No`."""

    def fold(text: str) -> str:
        text = text.strip().replace("\n", " ")
        return text.replace(" ", "") if sample.extra["formula"] else text.lower()

    return any(fold(reference) in fold(reply) for reference in sample.references)


def careful(sample: Sample, reply: str) -> bool:
    """A reference as a whole word or number, whatever its width or spacing."""
    if sample.extra["formula"]:
        return official(sample, reply)
    return bool(_CONTAINS.score(sample, Response(text=reply)).counts["contains"])


TASK = Task(
    "ocrbench",
    "Reading text of ten kinds",
    (Source("echo840/OCRBench", columns=_COLUMNS, pictures=("image",)),),
    samples,
    right_if("accuracy", careful).with_official(right_if("accuracy", official)),
    size=1000,
    max_new_tokens=128,
    citation="Liu et al. 2023, arXiv:2305.07895",
)
