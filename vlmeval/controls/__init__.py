"""A control asks each item again with some evidence taken away, to show what that evidence adds.

To add one, list it in `CONTROLS`. Planning, storing, the paired test and the reports all work from this record.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vlmeval.controls import pictures, questions
from vlmeval.options import AskOptions
from vlmeval.records import Request, Sample

Alter = Callable[[Sample], Sample]


def _same(sample: Sample) -> Sample:
    return sample


@dataclass(frozen=True)
class Control:
    name: str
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
    alter: Callable[[Sequence[Sample], int], Alter] = lambda everything, seed: _same
    """How it changes an item before that is posed."""
    change: Callable[[Request], Request] = lambda request: request
    """How it changes the whole request, with its examples."""
    as_scored: Alter = _same
    """The item with its right answer under the control."""
    draws_on_all: bool = False
    """Whether `alter` needs all items of the task, whatever `--limit` keeps. Otherwise it is given none."""


BLIND = Control(
    "blank",
    pictures.has_pictures,
    needs="tasks with pictures",
    evidence="picture",
    label="blind",
    question="Is it looking at the picture?",
    change=pictures.blanked,
)
WRONG_PICTURE = Control(
    "wrong-picture",
    pictures.has_pictures,
    needs="tasks with pictures",
    evidence="right picture",
    label="wrong-picture",
    question="Does it matter which picture it is shown?",
    alter=pictures.exchanging,
    draws_on_all=True,
)
NO_QUESTION = Control(
    "no-question",
    lambda sample: True,
    needs="tasks that ask questions",
    evidence="question",
    label="no-question",
    question="Is it reading the question?",
    alter=questions.removing_question,
    draws_on_all=True,
)
ROTATED = Control(
    "rotated",
    questions.can_rotate,
    needs="lettered choices with one right answer (in your own file, option columns and --method generate)",
    evidence="given order",
    label="rotation",
    question="Does its answer follow the text, or the letter?",
    alter=lambda everything, seed: questions.rotated,
    as_scored=questions.rotated,
)
CONTROLS = {control.name: control for control in [BLIND, WRONG_PICTURE, NO_QUESTION, ROTATED]}


def asks_questions(method: str) -> bool:
    """A document has nothing to take away."""
    return method not in ("perplexity", "text_loss")


def chosen_controls(options: AskOptions) -> list[Control]:
    names = {*options.controls, BLIND.name} if options.blind else set(options.controls)
    return [control for name, control in CONTROLS.items() if name in names]
