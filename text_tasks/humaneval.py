"""HumanEval: complete a Python function, which must then pass its tests."""

import re
from collections.abc import Iterator
from typing import Any

from vlmeval import Metric, Response, Sample, Score, Scorer, Source, Task

_COLUMNS = ("task_id", "prompt", "canonical_solution", "test", "entry_point")


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for row in rows:
        tests = f"{row['test']}\ncheck({row['entry_point']})"
        yield Sample(row["task_id"], row["prompt"], (row["canonical_solution"],), extra={"tests": tests})


def program(sample: Sample, reply: str) -> str:
    fenced = re.search(r"(?ms)^```\w*\n(.*?)(?:^```|\Z)", reply)  # Predictions from a chat model come so.
    code = fenced[1] if fenced and fenced[1].strip() else reply
    return f"{sample.prompt}{code}\n{sample.extra['tests']}\n"


def score(sample: Sample, response: Response) -> Score:
    outcome = response.review.text if response.review else ""
    return Score({"pass@1": int(outcome == "passed")}, outcome if response.reply.strip() else None)


TASK = Task(
    "humaneval",
    "Python functions, run against tests",
    (Source("openai/openai_humaneval", "openai_humaneval", columns=_COLUMNS),),
    samples,
    Scorer(score, (Metric.mean("pass@1"),)),
    size=164,
    max_new_tokens=1024,
    stops=("\nclass", "\ndef", "\n#", "\nif", "\nprint"),
    use_chat=False,  # The stops are for continuing a file. In a chat reply they would cut the function off.
    program=program,
    citation="Chen et al. 2021, arXiv:2107.03374",
)
