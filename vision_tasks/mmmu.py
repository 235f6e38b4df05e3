"""MMMU: college questions with up to seven pictures."""

import ast
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vision_tasks import mmmu_rule
from vision_tasks.common import LETTER, SHORT, Rows, lettered, listing, lmms, right_if
from vlmeval import Picture, Response, Sample, Score, Scorer, Task, scorer

_CHOICE = scorer("choice")
_MATCH = scorer("match")
_IMAGES = [f"image_{number}" for number in range(1, 8)]


def _with_pictures(prompt: str, row: dict[str, Any]) -> tuple[str, tuple[Picture, ...]]:
    """A picture goes where it is first named. Later mentions stay as words."""
    placed: dict[str, Picture] = {}

    def place(found: re.Match[str]) -> str:
        number = found[1]
        if number in placed or not row.get(f"image_{number}"):
            return f"image {number}"
        placed[number] = row[f"image_{number}"]
        return "<image>"

    marked = re.sub(r"<image (\d)>", place, prompt)
    if not placed:
        return marked, (row["image_1"],)
    return marked, tuple(placed.values())


def samples(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        options = ast.literal_eval(row["options"]) if row["question_type"] == "multiple-choice" else []
        ending = listing(options) + LETTER if options else "\n" + SHORT
        prompt, pictures = _with_pictures(row["question"] + ending, row)
        answers = ast.literal_eval(row["answer"]) if row["answer"].startswith("['") else [row["answer"]]
        subject = row["id"].partition("_")[2].rpartition("_")[0]  # An id is like validation_Art_Theory_1.
        categories = {"subject": subject, "question_type": row["question_type"]}
        sample = Sample(row["id"], prompt, tuple(answers), pictures=pictures, categories=categories)
        yield lettered(sample, options) if options else sample


def score(sample: Sample, response: Response) -> Score:
    if sample.choices:
        return _CHOICE.score(sample, response)
    found = _MATCH.score(sample, response)
    is_close = any(_is_close(found.answer or "", answer) for answer in sample.references)
    return replace(found, counts={"acc": int(bool(found.counts["match"]) or is_close)})


def _is_close(said: str, answer: str) -> bool:
    """The authors compare numbers to two decimals. That would make all small ones alike, so they must be within 2%."""
    if not all(re.fullmatch(r"-?\d*\.?\d+", number) for number in (said, answer)):
        return False
    return round(float(said), 2) == round(float(answer), 2) and math.isclose(float(said), float(answer), rel_tol=0.02)


TASK = Task(
    "mmmu",
    "College questions with several pictures",
    (lmms("MMMU", "validation", "id", "question", "options", "answer", "question_type", pictures=_IMAGES),),
    samples,
    Scorer(score, _CHOICE.metrics).with_official(right_if("acc", mmmu_rule.is_right)),
    size=900,
    max_new_tokens=128,
    citation="Yue et al. 2024, arXiv:2311.16502",
)
