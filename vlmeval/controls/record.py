"""What there is to say about a control. Planning, storing, the paired test and the reports all work from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vlmeval.records import Request, Sample

Alter = Callable[[Sample], Sample]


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
    alter: Callable[[Sequence[Sample], int], Alter] = lambda everything, seed: lambda sample: sample
    """How it changes an item before its prompt is made."""
    change: Callable[[Request], Request] = lambda request: request
    """How it changes the whole request, with its examples."""
    as_scored: Alter = lambda sample: sample
    """The item with its right answer under the control."""
    draws_on_all: bool = False
    """Whether `alter` needs all items of the task, whatever `--limit` keeps. Otherwise it is given none."""
