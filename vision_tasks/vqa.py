"""Open questions about photographs, each with ten people's answers: VQAv2, OK-VQA, TextVQA and VizWiz."""

from collections.abc import Iterator

from vision_tasks.common import SHORT, UNANSWERABLE, Rows, lmms, question
from vlmeval import Sample, Task, scorer

_COLUMNS = ("question_id", "question", "answers")


def _vqav2(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        answers = [answer["answer"] for answer in row["answers"]]
        yield question(row["question_id"], row["question"] + SHORT, row, answers, answer_type=row["answer_type"])


def _okvqa(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        prompt = row["question"] + UNANSWERABLE + SHORT
        yield question(row["question_id"], prompt, row, row["answers"], knowledge=row.get("question_type"))


def _textvqa(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        yield question(row["question_id"], row["question"].capitalize() + SHORT, row, row["answers"])


def _vizwiz(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        prompt = row["question"].capitalize() + UNANSWERABLE + SHORT
        yield question(row["question_id"], prompt, row, row["answers"], answer_type=row.get("category"))


TASKS = (
    Task(
        "vqav2",
        "Questions about photographs",
        (lmms("VQAv2", "validation", *_COLUMNS, "answer_type"),),
        _vqav2,
        scorer("vqa_accuracy"),
        size=214_354,
        streamed_categories=3,
        max_new_tokens=16,
        citation="Goyal et al. 2017, arXiv:1612.00837",
    ),
    Task(
        "okvqa",
        "Questions that need outside knowledge",
        (lmms("OK-VQA", "val2014", *_COLUMNS),),
        _okvqa,
        scorer("vqa_accuracy_evalai"),
        size=5046,
        citation="Marino et al. 2019, arXiv:1906.00067",
    ),
    Task(
        "textvqa",
        "Questions about text in photographs",
        (lmms("textvqa", "validation", *_COLUMNS),),
        _textvqa,
        scorer("vqa_accuracy_evalai"),
        size=5000,
        streamed_categories=1,
        citation="Singh et al. 2019, arXiv:1904.08920",
    ),
    Task(
        "vizwiz",
        "Questions asked by blind people",
        (lmms("VizWiz-VQA", "val", *_COLUMNS),),
        _vizwiz,
        scorer("vqa_accuracy_evalai"),
        size=4319,
        citation="Gurari et al. 2018, arXiv:1802.08218",
    ),
)
