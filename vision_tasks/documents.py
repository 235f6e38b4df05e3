"""Questions about documents and charts: DocVQA and ChartQA."""

from collections.abc import Iterator

from vision_tasks.common import SHORT, Rows, lmms, question
from vlmeval import Sample, Task, scorer


def _docvqa(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        types = tuple(row["question_types"] or ())
        yield question(row["questionId"], row["question"] + SHORT, row, row["answers"], question_type=types)


def _chartqa(rows: Rows) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        prompt = row["question"] + "\nAnswer the question with a single word."
        yield question(index, prompt, row, [row["answer"]], author=row["type"].removesuffix("_test"))


TASKS = (
    Task(
        "docvqa",
        "Questions about scanned documents",
        (lmms("DocVQA", "validation", "questionId", "question", "question_types", "answers", config="DocVQA"),),
        _docvqa,
        scorer("anls"),
        size=5349,
        citation="Mathew et al. 2021, arXiv:2007.00398",
    ),
    Task(
        "chartqa",
        "Questions about charts",
        (lmms("ChartQA", "test", "type", "question", "answer"),),
        _chartqa,
        scorer("relaxed_accuracy"),
        size=2500,
        max_new_tokens=16,
        citation="Masry et al. 2022, arXiv:2203.10244",
    ),
)
