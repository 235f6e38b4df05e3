"""Refuse, before any work, an option that would do nothing and a request that a backend cannot answer."""

from collections.abc import Mapping, Sequence
from typing import Any

from vlmeval.controls import BLIND, CONTROLS, Control, asks_questions
from vlmeval.errors import refuse_all
from vlmeval.models.backend import Backend
from vlmeval.options import flag_of
from vlmeval.records import Response
from vlmeval.runs.planning import Plan
from vlmeval.runs.selection import Selection


def check_options(selections: Sequence[Selection], given: Mapping[str, Any]) -> None:
    """`given` holds the options that the user set, by name."""
    methods = {selection.method for selection in selections}
    tasks = [selection.task for selection in selections]

    def use_of(control: Control) -> tuple[bool, str]:
        samples = (sample for one in selections if asks_questions(one.method) for sample in one.samples)
        return any(map(control.applies, samples)), control.needs

    closed = "tasks whose answers are a closed set (choices, or yes and no)"
    method = given.get("method")
    own_files = any(task.from_file for task in tasks)
    # For each option: whether it does something here, and where it would.
    uses = {
        "method": (method in methods, closed if method == "rank" else "tasks that can generate"),
        "shots": (any(task.shots for task in tasks), "tasks that have examples to draw"),
        "system": (any(task.use_chat for task in tasks), "tasks that can take a chat template"),
        "thinking": (any(one.method == "generate" and one.task.use_chat for one in selections), "tasks that generate"),
        "blind": use_of(BLIND),
        "fresh": (any(task.draw for task in tasks), "the built-in tasks"),
        "judge": (any(task.judged for task in tasks), "mt_bench, and your own files with --metric judge"),
        "verifier": (any(not task.judged and not task.program for task in tasks), "tasks with a reference answer"),
        **dict.fromkeys(("max_new_tokens", "samples"), ("generate" in methods, "tasks that generate")),
        **dict.fromkeys(("window", "stride"), (bool(methods & {"perplexity", "text_loss"}), "perplexity tasks")),
        **dict.fromkeys(
            ("metric", "columns", "categories", "prompt", "gold", "sheet"), (own_files, "your own data files")
        ),
    }
    asked = {flag_of(name): use for name, use in uses.items() if name in given}
    asked |= {f"--control {name}": use_of(CONTROLS[name]) for name in given.get("controls", ())}
    idle = {flag: where for flag, (used, where) in asked.items() if not used}
    refuse_all([f"{flag} is for {where}, and there is none here. Leave it out." for flag, where in idle.items()])


def check_requests(plans: Sequence[Plan], backends: Mapping[str, Backend]) -> None:
    reasons = {plan.name: _first_refusal(plan, backends) for plan in plans}
    refuse_all([f"{name}: {reason}" for name, reason in reasons.items() if reason])


def _first_refusal(plan: Plan, backends: Mapping[str, Backend]) -> str:
    for job in plan.jobs.values():
        if job.worker in backends:
            stand_ins = [Response()] * len(job.needs)  # For the replies that do not exist yet.
            if reason := backends[job.worker].cannot(job.make(*stand_ins)):
                return reason
    return ""
