"""MT-Bench: two-turn conversations, graded by a judge model. Each turn is an item."""

from collections.abc import Iterator
from typing import Any

from vlmeval import Sample, Source, Task, scorer

SOURCE = Source(
    "HuggingFaceH4/mt_bench_prompts",
    split="train",
    columns=("prompt", "category", "reference"),
    alternative=Source("lmsys/mt-bench", "questions", columns=("turns", "category", "reference")),  # FastChat's layout.
)


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        for turn, question in enumerate(row.get("turns") or row["prompt"], 1):
            references = (row["reference"] or [])[turn - 1 : turn]  # A turn may have none, or an empty one.
            yield Sample(
                f"{index}/{turn}",
                question,
                tuple(reference for reference in references if reference),
                categories={"category": row["category"], "turn": str(turn)},
                group=str(index),
                follows=f"{index}/{turn - 1}" if turn > 1 else "",
            )


TASK = Task(
    "mt_bench",
    "Two-turn conversations, model-judged",
    (SOURCE,),
    samples,
    scorer("judge"),
    size=160,
    max_new_tokens=1024,
    judged=True,
    citation="Zheng et al. 2023, arXiv:2306.05685",
)
