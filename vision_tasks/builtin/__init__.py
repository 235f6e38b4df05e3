"""The built-in vision tasks: drawn diagnostics that need no download. They are not a public benchmark."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vision_tasks.builtin import items
from vlmeval import Sample, Task, scorer

NOTE = "A diagnostic made for vlmeval, not a public benchmark."


def deal(kind: str, count: int | None, seed: int) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Rows with their pictures. With no count, as many as the fixed set has."""
    from vision_tasks.builtin import ocr, scenes  # They import Pillow.

    if kind == "scenes":
        stream = scenes.stream
        skills = list(scenes.SKILLS)
    else:
        stream = ocr.stream
        skills = list(ocr.SKILLS)
    return items.deal(stream, skills, count or items.PER_SKILL * len(skills), seed)


def archive(kind: str) -> Path:
    return Path(__file__).with_name(f"{kind}.zip")


def _draw(kind: str, count: int, seed: int) -> Iterator[Sample]:
    return (items.to_sample(row, partial(bytes, png)) for row, png in deal(kind, count, seed))


def _task(kind: str, summary: str, scoring: str, skills: int) -> Task:
    return Task(
        f"builtin-{kind}",
        summary,
        (),
        partial(items.stored, archive(kind)),
        scorer(scoring),
        size=items.PER_SKILL * skills,
        max_new_tokens=24,
        as_reply=True,
        draw=partial(_draw, kind),
        notes=(NOTE,),
    )


_SCENES = _task("scenes", "Drawn shapes, counts, places and charts", "one_of", skills=7)
TASKS = (
    _SCENES,
    replace(
        _SCENES,
        name="builtin-ranked",
        summary="builtin-scenes, by the likeliest answer",
        method="rank",
        scorer=scorer("acc"),
    ),
    _task("ocr", "Drawn words, digits and Chinese", "verbatim", skills=3),
)
