"""ARC and OpenBookQA: school science questions, in one layout."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer


def _samples(prompt: str, rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        gold = row["choices"]["label"].index(row["answerKey"].lstrip())  # Some rows are labelled 1 to 4.
        yield Sample(str(index), prompt.format_map(row), choices=tuple(row["choices"]["text"]), gold=gold)


def _task(name: str, summary: str, source: Source, prompt: str, size: int, citation: str) -> Task:
    return Task(
        name,
        summary,
        (source,),
        partial(_samples, prompt),
        scorer("acc_norm"),
        method="rank",
        size=size,
        shots=Shots((replace(source, split="train"),)),
        citation=citation,
    )


_ARC = Source("allenai/ai2_arc", "ARC-Easy", columns=("question", "choices", "answerKey"))
_OPEN_BOOK = Source("allenai/openbookqa", "main", columns=("question_stem", "choices", "answerKey"))
_PROMPT = "Question: {question}\nAnswer:"
_CLARK = "Clark et al. 2018, arXiv:1803.05457"
_MIHAYLOV = "Mihaylov et al. 2018, arXiv:1809.02789"

TASKS = (
    _task("arc_easy", "School science, easy set", _ARC, _PROMPT, 2376, _CLARK),
    _task("arc_challenge", "School science, hard set", replace(_ARC, config="ARC-Challenge"), _PROMPT, 1172, _CLARK),
    _task("openbookqa", "Elementary science facts", _OPEN_BOOK, "{question_stem}", 500, _MIHAYLOV),
)
