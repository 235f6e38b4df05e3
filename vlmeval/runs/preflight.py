"""Refuse, before any work, an option that would do nothing and a request that a backend cannot answer."""

from collections.abc import Mapping, Sequence

from vlmeval.controls import CONTROLS, asks_questions
from vlmeval.errors import refuse_all
from vlmeval.models.backend import Backend
from vlmeval.options import OPTIONS, AskOptions, changed
from vlmeval.options.scopes import Tasks
from vlmeval.records import Response
from vlmeval.runs.planning import Plan
from vlmeval.runs.selection import Selection


def check_options(selections: Sequence[Selection], options: AskOptions) -> None:
    wanted = {OPTIONS[name].flag: OPTIONS[name].tasks_for(value) for name, value in changed(options).items() if value}
    wanted |= {f"--control {name}": _tasks_of_control(name) for name in options.controls}
    refuse_all(
        [
            f"{flag} is for {tasks.description}, and there is none here. Leave it out."
            for flag, tasks in wanted.items()
            if tasks and not any(map(tasks.include, selections))
        ]
    )


def _tasks_of_control(name: str) -> Tasks:
    control = CONTROLS[name]
    return Tasks(control.needs, lambda one: asks_questions(one.method) and any(map(control.applies, one.samples)))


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
