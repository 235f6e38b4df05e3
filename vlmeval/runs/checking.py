"""Refuse, before any work, an option that would do nothing and a request that a backend cannot answer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vlmeval.errors import refuse_all
from vlmeval.models.backend import Backend
from vlmeval.options import flag_of
from vlmeval.records import Response
from vlmeval.runs.planning import Plan
from vlmeval.runs.selection import Selection


def check_options(selections: Sequence[Selection], given: Mapping[str, Any]) -> None:
    """`given` holds the options that the user set, by name."""
    methods, tasks = {selection.method for selection in selections}, [selection.task for selection in selections]
    own = any(task.from_file for task in tasks)
    closed = "tasks whose answers are a closed set (choices, or yes and no)"
    applies = {
        "method": (
            given.get("method") in methods,
            closed if given.get("method") == "rank" else "tasks that can generate",
        ),
        "shots": (any(task.shots for task in tasks), "tasks that have examples to draw"),
        "blind": (any(sample.pictures for one in selections for sample in one.samples), "tasks with pictures"),
        "fresh": (any(task.draw for task in tasks), "the built-in tasks"),
        "judge": (any(task.judged for task in tasks), "mt_bench, and your own files with --metric judge"),
        "verifier": (any(not task.judged and not task.program for task in tasks), "tasks with a reference answer"),
        **dict.fromkeys(("max_new_tokens", "samples"), ("generate" in methods, "tasks that generate")),
        **dict.fromkeys(("window", "stride"), ("perplexity" in methods, "perplexity tasks")),
        **dict.fromkeys(("metric", "columns", "categories", "prompt", "gold"), (own, "your own data files")),
    }
    refuse_all(
        [
            f"{flag_of(name)} is for {where}, and there is none here. Leave it out."
            for name, (used, where) in applies.items()
            if name in given and not used
        ]
    )


def refusals(plan: Plan, backends: Mapping[str, Backend]) -> Iterator[str]:
    reasons = (
        backends[job.worker].cannot(job.make(*[Response()] * len(job.needs)))
        for job in plan.jobs.values()
        if job.worker in backends
    )
    if reason := next(filter(None, reasons), ""):
        yield f"{plan.name}: {reason}"
