"""IFEval: instructions that a program can check, such as "use no commas"."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from text_tasks.ifeval.checks import CHECKS
from vlmeval import Metric, Response, Sample, Score, Scorer, Source, Task


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for row in rows:
        instructions = []
        for kind, arguments in zip(row["instruction_id_list"], row["kwargs"], strict=True):
            if kind not in CHECKS:
                raise ValueError(f"there is no check for the instruction {kind}")
            # Each row has every kind's arguments, and null for those that are not its own.
            instructions.append([kind, {name: value for name, value in arguments.items() if value is not None}])
        yield Sample(str(row["key"]), row["prompt"], extra={"instructions": instructions})


def _loose_readings(reply: str) -> list[str]:
    """The reply without a greeting, a closing line or both, and each of those without Markdown's asterisks."""
    lines = reply.split("\n")
    texts = [reply, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    return list(dict.fromkeys([*texts, *(text.replace("*", "") for text in texts)]))


def verdicts(sample: Sample, reply: str, loose: bool) -> list[bool]:
    """For each instruction, whether it was followed. A blank text follows none."""
    texts = [text for text in (_loose_readings(reply) if loose else [reply]) if text.strip()]
    return [any(CHECKS[kind](text, **arguments) for text in texts) for kind, arguments in sample.extra["instructions"]]


def _short(kind: str) -> str:
    return kind.partition(":")[2]


def score(sample: Sample, response: Response) -> Score:
    strict = verdicts(sample, response.reply, loose=False)
    loose = strict if all(strict) else verdicts(sample, response.reply, loose=True)
    counts = Counter(
        prompt_level_strict_acc=int(all(strict)),
        prompt_level_loose_acc=int(all(loose)),
        inst_level_strict_acc=sum(strict),
        inst_level_loose_acc=sum(loose),
        instructions=len(strict),
    )
    broken = []
    for (kind, _), followed in zip(sample.extra["instructions"], strict, strict=True):
        counts[f"asked_{_short(kind)}"] += 1
        counts[f"followed_{_short(kind)}"] += followed
        if not followed:
            broken.append(_short(kind))
    if not response.reply.strip():
        return Score(dict(counts), None)
    return Score(dict(counts), f"not followed: {', '.join(broken)}" if broken else "all followed")


_METRICS = (
    Metric.mean("prompt_level_strict_acc", description="The share of replies that follow all their instructions."),
    Metric.mean(
        "inst_level_strict_acc",
        per="instructions",
        description="The share of instructions followed. The `followed` rows give it for each kind.",
    ),
    Metric.mean(
        "prompt_level_loose_acc",
        description="All followed, if a first or last line or Markdown's asterisks may be left out.",
    ),
    Metric.mean(
        "inst_level_loose_acc",
        per="instructions",
        description="The share of instructions followed, with the same leniency.",
    ),
    # Metrics and not categories: a category's score would take in the other instructions of its prompts.
    *(Metric.mean(f"followed_{_short(kind)}", per=f"asked_{_short(kind)}") for kind in CHECKS),
)

TASK = Task(
    "ifeval",
    "Instructions that a program can check",
    (Source("google/IFEval", split="train", columns=("key", "prompt", "instruction_id_list", "kwargs")),),
    samples,
    Scorer(score, _METRICS),
    size=541,
    max_new_tokens=1280,
    citation="Zhou et al. 2023, arXiv:2311.07911",
)
