"""A control asks each item again with some evidence taken away, to show what that evidence adds.

To add one, list it in `CONTROLS`. Planning, storing, the paired test and the reports all work from this record.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from vlmeval.options import AskOptions
from vlmeval.records import Request, Sample


@dataclass(frozen=True)
class Control:
    name: str
    change: Callable[[Request], Request]
    applies: Callable[[Sample], bool]
    """An item to which it does not apply keeps its own answer."""
    needs: str
    """Where it applies, in words: "--control is for ..."."""
    evidence: str
    """What it takes away: "The model uses the ..."."""
    label: str
    """What reports call it: "the ... control"."""
    question: str
    """What it finds out, as a heading."""


def _with_blank_pictures(request: Request) -> Request:
    from vlmeval.data.pictures import BLANK  # It imports Pillow, which `--help` does not need.

    messages = (replace(message, pictures=(BLANK,) * len(message.pictures)) for message in request.messages)
    return replace(request, messages=tuple(messages))


BLIND = Control(
    "blank",
    _with_blank_pictures,
    applies=lambda sample: bool(sample.pictures),
    needs="tasks with pictures",
    evidence="picture",
    label="blind",
    question="Is it looking at the picture?",
)
CONTROLS = {control.name: control for control in [BLIND]}


def chosen_controls(options: AskOptions) -> list[Control]:
    names = {*options.controls, BLIND.name} if options.blind else set(options.controls)
    return [control for name, control in CONTROLS.items() if name in names]
