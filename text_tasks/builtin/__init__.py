"""The built-in text tasks: diagnostics that need no download. They are not a public benchmark."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from text_tasks.builtin import pairs
from vlmeval import Sample, Scorer, Task, scorer

PAIRS_FILE = Path(__file__).with_name("pairs.jsonl")
PAIR_ITEMS = 432
_ASK = {"en": "Complete the text.\n", "zh": "请补全这段话。\n"}


def _pairs(rows: Iterable[dict[str, Any]]) -> Iterator[Sample]:
    for row in rows:
        space = " " if row["language"] == "en" else ""
        yield Sample(
            row["id"],
            _ASK[row["language"]],
            lead_in=row["text"],  # So that a chat model, too, continues the text rather than answers it.
            choices=tuple(space + choice for choice in row["choices"]),
            gold=row["gold"],
            categories={axis: row[axis] for axis in ("skill", "level", "language")},
            cluster=row["pair"],
            group=row["id"][:-1],  # The halves of a pair are 7a and 7b.
        )


def _stored_pairs() -> Iterator[Sample]:
    lines = PAIRS_FILE.read_text(encoding="utf-8").splitlines()
    return _pairs(map(json.loads, lines))


def _prose() -> Iterator[Sample]:
    for language in _ASK:
        passages = Path(__file__).with_name(f"prose-{language}.txt").read_text(encoding="utf-8").splitlines()
        for index, passage in enumerate(passages):
            yield Sample(f"{language}/{index}", passage, categories={"language": language})


_PERPLEXITY = scorer("perplexity")

TASKS = (
    Task(
        "builtin-pairs",
        "Minimal pairs in English and Chinese",
        (),
        _stored_pairs,
        scorer("acc"),
        method="rank",
        size=PAIR_ITEMS,
        delimiter="",
        draw=lambda count, seed: _pairs(pairs.rows(count, seed)),
        notes=("A diagnostic made for vlmeval, not a public benchmark.",),
    ),
    Task(
        "builtin-prose",
        "Perplexity on fresh, model-written prose",
        (),
        _prose,
        # Chinese has no spaces to count words by.
        Scorer(_PERPLEXITY.score, tuple(m for m in _PERPLEXITY.metrics if m.name != "word_perplexity")),
        method="perplexity",
        size=100,
        window=512,
        use_chat=False,
        notes=("A diagnostic on model-written prose, not a public benchmark.",),
    ),
)
