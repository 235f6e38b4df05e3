"""C-Eval, CMMLU and MMLU: four-option exams in many subjects, whole, by subject, and in cloze form.

The letter form is lm-eval's. The cloze form shows no options and ranks their texts, which a model can do long
before it learns to answer with a letter. subjects.csv holds each subject's title in the prompt, and its groups.
"""

import csv
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer

Row = dict[str, Any]
_LETTERS = ("A", "B", "C", "D")


@dataclass(frozen=True)
class Exam:
    name: str
    title: str
    source: Source
    """Its `file` has places for the split and the subject."""
    read: Callable[[Row], tuple[str, list[str], int]]
    """A row's question, options and gold."""
    instruction: str
    cloze_instruction: str
    labels: tuple[str, str]
    """Before the question of the cloze form, and before the answer."""
    metrics: str
    citation: str


def _lettered(question: str, answer: str, row: Row) -> tuple[str, list[str], int]:
    return row[question], [row[letter] for letter in _LETTERS], _LETTERS.index(row[answer])


# Its repository holds a loading script, which `datasets` no longer runs, and this archive.
_CMMLU = Source(
    "lmlmcat/cmmlu", columns=("Question", *_LETTERS, "Answer"), file="{split}/{subject}.csv", archive="cmmlu_v1_0_1.zip"
)
_EXAMS = (
    Exam(
        "ceval-valid",
        "C-Eval",
        Source("ceval/ceval-exam", "", "val", ("question", *_LETTERS, "answer"), file="{split}/{subject}_{split}.csv"),
        partial(_lettered, "question", "answer"),
        "以下是中国关于{}的单项选择题，请选出其中的正确答案。\n\n",
        "以下是关于{}的问题及其答案。\n\n",
        ("问题：", "答案："),
        "acc_norm",
        "Huang et al. 2023, arXiv:2305.08322",
    ),
    Exam(
        "cmmlu",
        "CMMLU",
        replace(_CMMLU, alternative=replace(_CMMLU, repo="haonan-li/cmmlu")),  # Its former name.
        partial(_lettered, "Question", "Answer"),
        "以下是关于{}的单项选择题，请直接给出正确答案的选项。\n\n",
        "以下是关于{}的问题及其答案。\n\n",
        ("问题：", "答案："),
        "acc_norm",
        "Li et al. 2023, arXiv:2306.09212",
    ),
    Exam(
        "mmlu",
        "MMLU",
        Source("cais/mmlu", columns=("question", "choices", "answer")),
        lambda row: (row["question"], row["choices"], int(row["answer"])),
        "The following are multiple choice questions (with answers) about {}.\n\n",
        "The following are questions (with answers) about {}.\n\n",
        ("Question: ", "Answer:"),
        "acc",
        "Hendrycks et al. 2021, arXiv:2009.03300",
    ),
)


def _samples(exam: Exam, subjects: list[Row], cloze: bool, *tables: list[Row]) -> Iterator[Sample]:
    before_question, before_answer = exam.labels
    for subject, rows in zip(subjects, tables, strict=True):
        categories = {"group": tuple(subject["groups"].split()), "subject": subject["subject"]}
        instruction = (exam.cloze_instruction if cloze else exam.instruction).format(subject["title"])
        for index, row in enumerate(rows):
            question, options, gold = exam.read(row)
            if cloze:
                shown = before_question + question.strip()
                choices = tuple(option.strip() for option in options)
            else:
                listed = "".join(f"\n{letter}. {option}" for letter, option in zip(_LETTERS, options, strict=True))
                shown = question.strip() + listed
                choices = _LETTERS
            yield Sample(
                f"{subject['subject']}/{index}",
                f"{shown}\n{before_answer}",
                choices=choices,
                gold=gold,
                categories=categories,
                instruction=instruction,
            )


def _part(source: Source, split: str, row: Row) -> Source:
    other = source.alternative and _part(source.alternative, split, row)
    file = source.file.format(split=split, **row)
    return replace(source, config=row["subject"], split=split, file=file, alternative=other)


def _task(exam: Exam, name: str, summary: str, subjects: list[Row], cloze: bool = False) -> Task:
    def sources(split: str) -> tuple[Source, ...]:
        return tuple(_part(exam.source, split, row) for row in subjects)

    return Task(
        name,
        summary,
        sources(exam.source.split),
        partial(_samples, exam, subjects, cloze),
        scorer("acc_norm" if cloze else exam.metrics),
        method="rank",
        size=sum(int(subject["items"]) for subject in subjects),
        shots=Shots(sources("dev"), "first"),
        subtask_axis="subject",
        part_of="" if name == exam.name or cloze else exam.name,
        citation=exam.citation,
    )


def subjects_of(exam: str) -> list[Row]:
    with Path(__file__).with_name("subjects.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row["exam"] == exam]


def _tasks(exam: Exam) -> Iterator[Task]:
    """The whole exam in both forms, then each subject, then each group of subjects."""
    subjects = subjects_of(exam.name)
    yield _task(exam, exam.name, f"{exam.title}: exams in {len(subjects)} subjects", subjects)
    yield _task(exam, f"{exam.name}-cloze", f"{exam.title}, ranking the answer texts", subjects, cloze=True)
    for subject in subjects:
        yield _task(exam, f"{exam.name}_{subject['subject']}", f"{exam.title}: {subject['title']}", [subject])
    groups: dict[str, list[Row]] = {}
    for subject in subjects:
        for group in subject["groups"].split():
            groups.setdefault(group, []).append(subject)
    for group, members in groups.items():
        yield _task(exam, f"{exam.name}_{group}", f"{exam.title}: the {group} subjects", members)


TASKS = tuple(task for exam in _EXAMS for task in _tasks(exam))
