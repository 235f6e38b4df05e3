"""MMLU-Pro: up to ten options. lm-eval's two forms, reasoned and ranked, are not comparable with each other."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from text_tasks.letters import by_first_match, letters, listing
from vlmeval import Sample, Shots, Source, Task, scorer

Rows = list[dict[str, Any]]
_TEST = Source("TIGER-Lab/MMLU-Pro", columns=("question_id", "question", "options", "answer", "category"))
_VALIDATION = replace(_TEST, split="validation", columns=(*_TEST.columns, "cot_content"))
_SUBJECTS = (
    *("biology", "business", "chemistry", "computer_science", "economics", "engineering", "health", "history"),
    *("law", "math", "other", "philosophy", "physics", "psychology"),
)
_INSTRUCTION = (
    "The following are multiple choice questions (with answers) about {}. Think step by step and then finish your "
    'answer with "the answer is (X)" where X is the correct letter choice.\n'
)
_CITATION = "Wang et al. 2024, arXiv:2406.01574"


def _subject(row: dict[str, Any]) -> str:
    return str(row["category"]).replace(" ", "_")


def _question(row: dict[str, Any]) -> Sample:
    options = [option.strip() for option in row["options"]]
    return Sample(
        str(row["question_id"]),
        f"Question:\n{row['question']}\nOptions:\n{listing(options)}Answer: Let's think step by step.",
        (row["answer"],),  # `answer_index` disagrees with it in one row.
        categories={"subject": _subject(row)},
        instruction=_INSTRUCTION.format(row["category"]),
        extra={"options": options},
    )


def _questions(subjects: tuple[str, ...], rows: Rows) -> Iterator[Sample]:
    return (_question(row) for row in rows if _subject(row) in subjects)


def _worked_examples(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        reasoning = row["cot_content"].replace("A: Let's think step by step. ", "")
        yield replace(_question(row), references=(reasoning,))


def _ranked(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        choices = letters(row["options"])
        yield Sample(
            str(row["question_id"]),
            f"{row['question']}\n{listing(row['options'])}Answer:",
            choices=choices,
            gold=choices.index(row["answer"]),
            categories={"subject": _subject(row)},
        )


_GENERATED = Task(
    "mmlu_pro",
    "MMLU-Pro: ten options, with reasoning",
    (_TEST,),
    partial(_questions, _SUBJECTS),
    by_first_match("exact_match,custom-extract", r"answer is \(?([A-J])\)?"),
    size=12_032,
    max_new_tokens=2048,
    stops=("Question:",),
    shots=Shots((_VALIDATION,), "first", default=5, samples=_worked_examples),
    subtask_axis="subject",
    citation=_CITATION,
)


def _one_subject(subject: str) -> Task:
    """It has no size, as rows move between subjects from one revision of the data to the next."""
    name, summary = f"mmlu_pro_{subject}", f"MMLU-Pro: {subject}"
    samples = partial(_questions, (subject,))
    return replace(_GENERATED, name=name, summary=summary, samples=samples, size=None, part_of="mmlu_pro")


TASKS = (
    _GENERATED,
    *map(_one_subject, _SUBJECTS),
    Task(
        "leaderboard_mmlu_pro",
        "MMLU-Pro, ranking the letters",
        (_TEST,),
        _ranked,
        scorer("acc"),
        method="rank",
        size=12_032,
        shots=Shots((_VALIDATION,), "first", default=5),
        citation=_CITATION,
    ),
)
