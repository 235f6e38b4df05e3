"""HumanEval: complete a Python function, which must then pass its tests."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import Any

from vlmeval import Metric, Response, Sample, Score, Scorer, Source, Task

_COLUMNS = ("task_id", "prompt", "canonical_solution", "test", "entry_point")
_CODE_AT_MARGIN = re.compile(r"(?:def|class|import) \w|from [\w.]+ import |[@)\]}]|\w+(?:: [\w\[\], ]+)? = ")


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for row in rows:
        tests = f"{row['test']}\ncheck({row['entry_point']})"
        yield Sample(row["task_id"], row["prompt"], (row["canonical_solution"],), extra={"tests": tests})


def program(sample: Sample, reply: str) -> str:
    fenced = re.search(r"(?ms)^```\w*\n(.*?)(?:^```|\Z)", reply)  # Predictions from a chat model come so.
    code = fenced[1] if fenced and fenced[1].strip() else _without_prose(sample, reply)
    return f"{sample.prompt}{code}\n{sample.extra['tests']}\n"


def _without_prose(sample: Sample, reply: str) -> str:
    """A chat model may write the whole function between sentences. A continuation is left as it is."""
    name = sample.extra["tests"].rpartition("check(")[2].removesuffix(")")
    if not re.search(rf"(?m)^def {re.escape(name)}\(", reply) or _is_python(sample.prompt + reply):
        return reply
    kept: list[str] = []
    in_code = False
    for line in reply.splitlines():
        in_docstring = "\n".join(kept).count('"""') % 2
        if line[:1].strip() not in ("", "#") and not in_docstring:  # Any other line belongs to what came before it.
            in_code = bool(_CODE_AT_MARGIN.match(line))
        if in_code:
            kept.append(line)
    return "\n" + "\n".join(kept)


def _is_python(source: str) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About escapes in its strings.
            ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def score(sample: Sample, response: Response) -> Score:
    outcome = response.review.text if response.review else ""
    return Score({"pass@1": int(outcome == "passed")}, outcome if response.reply.strip() else None)


TASK = Task(
    "humaneval",
    "Python functions, run against tests",
    (Source("openai/openai_humaneval", "openai_humaneval", columns=_COLUMNS),),
    samples,
    Scorer(score, (Metric.mean("pass@1", description="The chance that at least one of so many replies is right."),)),
    size=164,
    max_new_tokens=1024,
    stops=("\nclass", "\ndef", "\n#", "\nif", "\nprint"),
    use_chat=False,  # The stops are for continuing a file. In a chat reply they would cut the function off.
    program=program,
    citation="Chen et al. 2021, arXiv:2107.03374",
)
