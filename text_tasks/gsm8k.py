"""GSM8K: school maths problems, scored by our extraction of the final number, and by lm-eval's two rules."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from text_tasks.letters import BY_FILTER
from vlmeval import Metric, Response, Sample, Score, Scorer, Shots, Source, Task, scorer

SOURCE = Source("openai/gsm8k", "main", columns=("question", "answer"))
FLEXIBLE = "exact_match,flexible-extract"
STRICT = "exact_match,strict-match"
_MATCH = scorer("match")


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        yield Sample(str(index), f"Question: {row['question']}\nAnswer:", (row["answer"],))


def _number(text: str) -> str:
    return text.replace(",", "").replace("$", "").rpartition("#### ")[2].removesuffix(".")


def score(sample: Sample, response: Response) -> Score:
    """The strict rule takes the first number after `#### `, and the flexible one the last number anywhere."""
    marked = [_number(found) for found in re.findall(r"#### (-?[0-9.,]+)", response.reply)]
    numbers = [_number(found) for found in re.findall(r"-?[$0-9.,]{2,}|-?[0-9]+", response.reply)]
    strict = marked[0] if marked else None
    flexible = numbers[-1] if numbers else None
    gold = _number(sample.references[0])
    counts: dict[str, float] = {FLEXIBLE: int(flexible == gold), STRICT: int(strict == gold)}
    return _MATCH.score(replace(sample, references=(gold,)), response).adding(counts)


TASK = Task(
    "gsm8k",
    "School maths word problems",
    (SOURCE,),
    samples,
    Scorer(score, (*_MATCH.metrics, *(Metric.mean(name, description=BY_FILTER) for name in (FLEXIBLE, STRICT)))),
    size=1319,
    max_new_tokens=256,
    stops=("Question:", "</s>", "<|im_end|>"),
    shots=Shots((replace(SOURCE, split="train"),), default=5),
    citation="Cobbe et al. 2021, arXiv:2110.14168",
)
