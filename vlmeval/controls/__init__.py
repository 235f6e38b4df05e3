"""A control asks each item again with some evidence taken away, to show what that evidence adds.

To add one, write its record beside its function, in `pictures.py` or `questions.py`, and list it in `CONTROLS`.
"""

from vlmeval.controls.pictures import BLIND, WRONG_PICTURE
from vlmeval.controls.questions import NO_QUESTION, ROTATED
from vlmeval.controls.record import Control
from vlmeval.options import AskOptions

__all__ = ["BLIND", "CONTROLS", "NO_QUESTION", "ROTATED", "WRONG_PICTURE", "Control"]

CONTROLS = {control.name: control for control in (BLIND, WRONG_PICTURE, NO_QUESTION, ROTATED)}


def chosen_controls(options: AskOptions) -> list[Control]:
    names = {*options.controls, BLIND.name} if options.blind else set(options.controls)
    return [control for name, control in CONTROLS.items() if name in names]
