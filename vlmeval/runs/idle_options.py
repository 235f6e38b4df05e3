"""Refuse, before any work, an option that would do nothing for these tasks.

Each option's record says where it applies. One that would do nothing for the model is refused by `options.refuse_idle`.
"""

from collections.abc import Sequence

from vlmeval.controls import CONTROLS, chosen_controls
from vlmeval.errors import VlmevalError, refuse_all
from vlmeval.languages import tr
from vlmeval.options import OPTIONS, AskOptions, changed
from vlmeval.options.scopes import CONTROLLED, RETRIEVED, Tasks
from vlmeval.runs.selection import Selection


def check_options(selections: Sequence[Selection], options: AskOptions) -> None:
    if chosen_controls(options) and all(map(RETRIEVED.include, selections)):
        raise VlmevalError(
            "--method retrieve needs no control: a model that does not look at the picture gets exactly chance. "
            "Leave out --blind and --control."
        )
    wanted = {OPTIONS[name].flag: OPTIONS[name].tasks_for(value) for name, value in changed(options).items() if value}
    wanted |= {f"--control {name}": _tasks_of_control(name) for name in options.controls}
    refuse_all(
        [
            tr("{flag} is for {tasks!t}, and there is none here. Leave it out.", flag=flag, tasks=tasks.description)
            for flag, tasks in wanted.items()
            if tasks and not any(map(tasks.include, selections))
        ]
    )


def _tasks_of_control(name: str) -> Tasks:
    control = CONTROLS[name]
    return Tasks(control.needs, lambda one: CONTROLLED.include(one) and any(map(control.applies, one.samples)))
