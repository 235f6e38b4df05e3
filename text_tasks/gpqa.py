"""GPQA: graduate science, with the prompt of lm-eval's `gpqa_*_zeroshot`.

lm-eval's order of the options depends on what ran before. Ours depends on the question alone, so the names differ.
"""

import random
from collections.abc import Iterator
from typing import Any

from text_tasks.letters import listing
from vlmeval import Sample, Source, Task, scorer

_ANSWERS = ("Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3")


def _tidied(option: str | None) -> str:
    return " " if option is None else option.strip().replace(" [title]", ". ").replace("  ", " ")


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        order = random.Random(row["Question"]).sample(_ANSWERS, len(_ANSWERS))
        options = listing([_tidied(row[column]) for column in order], "({}) {}")
        domain = row.get("High-level domain")
        yield Sample(
            str(index),
            f"What is the correct answer to this question:{row['Question']}\nChoices:\n{options}Answer:",
            choices=("(A)", "(B)", "(C)", "(D)"),
            gold=order.index("Correct Answer"),
            categories={"domain": domain} if domain else {},
        )


TASKS = tuple(
    Task(
        f"gpqa_{subset}",
        f"Graduate science, {subset} set",
        (Source("Idavidrein/gpqa", f"gpqa_{subset}", "train", ("Question", *_ANSWERS)),),
        samples,
        scorer("acc"),
        method="rank",
        size=size,
        hide_items=True,
        citation="Rein et al. 2023, arXiv:2311.12022",
        notes=("Its authors ask that its items are not published. Pages leave them out; do not share the folder.",),
    )
    for subset, size in (("main", 448), ("diamond", 198), ("extended", 546))
)
