"""Deal drawn items evenly over skills, levels and languages, and store the fixed set."""

import functools
import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from vlmeval import Picture, Sample

PER_SKILL = 72
"""Twelve for each level and language, which 2, 3, 4 and 6 answers all divide."""
# Level and language change together, so that even a short set has some of each.
_GRADES = ((1, "en"), (2, "zh"), (3, "en"), (1, "zh"), (2, "en"), (3, "zh"))


@dataclass(frozen=True)
class Drawn:
    question: str
    answer: str
    png: bytes
    choices: list[str] = field(default_factory=list)
    spellings: list[list[str]] = field(default_factory=list)


Stream = Callable[[str, int, str, Random], Iterator[Drawn]]
"""Draws items without end, for a skill, a level and a language."""


def deal(stream: Stream, skills: Sequence[str], count: int, seed: int) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Rows with their pictures. Any beginning of them is itself spread evenly, which `--limit` relies on."""
    cells = [(skill, level, language) for level, language in _GRADES for skill in skills]
    streams = {cell: stream(*cell, Random(f"{seed} {cell}")) for cell in cells}
    for index in range(count):
        skill, level, language = cells[index % len(cells)]
        drawn = next(streams[skill, level, language])
        row = {
            "id": str(index),
            "skill": skill,
            "level": str(level),
            "language": language,
            "question": drawn.question,
            "answer": drawn.answer,
            "choices": drawn.choices,
            "spellings": drawn.spellings,
        }
        yield row, drawn.png


def to_sample(row: dict[str, Any], read: Callable[[], bytes]) -> Sample:
    choices = tuple(row["choices"])
    return Sample(
        row["id"],
        row["question"],
        references=(row["answer"],),
        choices=choices,
        gold=choices.index(row["answer"]) if choices else None,
        pictures=(Picture(f"drawn picture {row['id']}", read),),
        categories={axis: row[axis] for axis in ("skill", "level", "language")},
        cluster=row["id"],  # Blank pictures are identical, but were drawn for different questions.
        extra={"spellings": row["spellings"]} if choices else {},
    )


def store(path: Path, dealt: Iterator[tuple[dict[str, Any], bytes]]) -> None:
    """The fixed set is shipped, not redrawn, since Pillow's versions draw differently."""
    with zipfile.ZipFile(path, "w") as archive:
        lines = []
        for row, png in dealt:
            archive.writestr(zipfile.ZipInfo(f"{row['id']}.png"), png)
            lines.append(json.dumps(row, ensure_ascii=False) + "\n")
        archive.writestr(zipfile.ZipInfo("questions.jsonl"), "".join(lines), zipfile.ZIP_DEFLATED)


def stored(path: Path) -> Iterator[Sample]:
    with zipfile.ZipFile(path) as archive:
        for row in map(json.loads, archive.read("questions.jsonl").splitlines()):
            yield to_sample(row, functools.partial(bytes, archive.read(f"{row['id']}.png")))
