"""MMBench, circular: the rows hold every rotation of a question's options, and all must be answered rightly."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from vision_tasks.common import LETTER, Rows, lettered, listing, lmms, question
from vlmeval import Sample, Task, scorer

_COLUMNS = ("index", "question", "hint", "A", "B", "C", "D", "answer", "category", "L2-category")
_ROTATION = 1_000_000  # Added to a question's index for each rotation of its options.
_ASK = {"en": "\n" + LETTER, "cn": "\n\n请直接使用所提供的选项字母作为答案回答。"}


def _given(cell: Any) -> bool:
    return cell is not None and str(cell) != "nan"  # On the hub a missing cell is the text "nan".


def samples(language: str, rows: Rows) -> Iterator[Sample]:
    for row in rows:
        options = [row[letter] for letter in "ABCD" if _given(row[letter])]
        hint = f"{row['hint']} " if _given(row["hint"]) else ""
        prompt = f"{hint}{row['question']} There are several options:{listing(options)}{_ASK[language]}"
        sample = question(row["index"], prompt, row, [row["answer"]], ability=row["L2-category"], skill=row["category"])
        base = str(int(row["index"]) % _ROTATION)
        yield replace(lettered(sample, options), group=base, cluster=base)


TASKS = tuple(
    Task(
        f"mmbench_{language}",
        f"Multiple choice in {name}, circular",
        (lmms("MMBench", "dev", *_COLUMNS, config=language),),
        partial(samples, language),
        scorer("circular"),
        size=4329,
        max_new_tokens=new_tokens,
        as_reply=True,
        citation="Liu et al. 2024, arXiv:2307.06281",
    )
    for language, name, new_tokens in (("en", "English", 1024), ("cn", "Chinese", 256))
)
