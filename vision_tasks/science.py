"""Multiple choice on school science diagrams: AI2D and ScienceQA-IMG."""

import re
from collections.abc import Iterator

from vision_tasks.common import LETTER, Rows, lettered, letters, listing, lmms, question
from vlmeval import Sample, Task, scorer


def _ai2d(rows: Rows) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        options = row["options"]
        answer = letters(len(options))[int(row["answer"])]
        yield lettered(question(index, row["question"] + listing(options) + LETTER, row, [answer]), options)


def _scienceqa(rows: Rows) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        options = row["choices"]
        context = f"Context: {row['hint']}\n" if row["hint"] else ""
        prompt = context + row["question"] + listing(options) + LETTER
        answer = letters(len(options))[row["answer"]]
        sample = question(index, prompt, row, [answer], subject=row.get("subject"), topic=row.get("topic"))
        yield lettered(sample, options)


def _official(pattern: str, reply: str) -> str | None:
    """lmms-eval takes a bare letter, or a reply that starts `B.`. `The answer is B` is wrong."""
    found = re.match(r"([A-Z])\.", reply.strip()) or re.fullmatch(pattern, reply.strip())
    return found[1].upper() if found else None


TASKS = (
    Task(
        "ai2d",
        "Science diagrams",
        (lmms("ai2d", "test", "question", "options", "answer"),),
        _ai2d,
        scorer("choice").with_official(scorer("choice", lambda _, reply: _official(r"[^\w\s]*(\w)[^\w\s]*", reply))),
        size=3088,
        max_new_tokens=16,
        as_reply=True,
        citation="Kembhavi et al. 2016, arXiv:1603.07396",
    ),
    Task(
        "scienceqa_img",
        "Science questions with a picture",
        (lmms("ScienceQA", "test", "question", "choices", "answer", "hint", config="ScienceQA-IMG"),),
        _scienceqa,
        scorer("choice").with_official(scorer("choice", lambda _, reply: _official(r"(\w)", reply))),
        size=2017,
        max_new_tokens=16,
        as_reply=True,
        citation="Lu et al. 2022, arXiv:2209.09513",
    ),
)
