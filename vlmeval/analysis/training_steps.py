"""Find the training step of each of several checkpoints."""

import re
from collections.abc import Sequence

from vlmeval import notices
from vlmeval.notices import Notice
from vlmeval.store.format import ModelRecord

_NUMBER = re.compile(r"(?i)((?:step|checkpoint|ckpt|iter)[a-z]*[-_=]?)?(\d+)")
"""Digits, and the word before them if it says that they are a step."""
_MINIMIND_WIDTHS = {512, 640, 768, 1024}


def training_steps(models: Sequence[ModelRecord], is_sweep: bool = True) -> tuple[list[int] | None, list[Notice]]:
    """From resume files, or else from the one number that differs among the checkpoints' paths."""
    steps = [model.fact("step") for model in models]
    epochs = [model.fact("epoch") or 0 for model in models]
    if None in steps or len(set(zip(epochs, steps, strict=True))) < len(models):
        return steps_in([model.source for model in models], is_sweep), []
    if len(set(epochs)) == 1:
        return steps, []
    # MiniMind counts steps within an epoch, and stores no epoch's length. Its last step is saved, so the most is it.
    length = max(steps)
    from_the_start = [epoch * length + step for epoch, step in zip(epochs, steps, strict=True)]
    return from_the_start, [notices.STEPS_ASSUMED(steps=length)]


def in_training_order(sources: Sequence[str]) -> list[str]:
    """A shell lists step1000 before step200."""
    steps = steps_in(sources)
    if not steps:
        return list(sources)
    return [source for _, source in sorted(zip(steps, sources, strict=True))]


def steps_in(sources: Sequence[str], is_sweep: bool = True) -> list[int] | None:
    """`out/step200_768.pth` and `out/step400_768.pth` give 200 and 400."""
    if len({re.sub(r"\d+", "0", source) for source in sources}) > 1:
        return None  # They differ in more than their numbers.
    places = zip(*map(_NUMBER.findall, sources), strict=True)
    varying = [place for place in places if len(set(place)) > 1]
    if len(varying) != 1:
        return None
    words, numbers = zip(*varying[0], strict=True)
    steps = list(map(int, numbers))
    called_a_step = bool(words[0])
    # In a sweep an unnamed number counts, if it is too long to be a version and is not the model's width.
    may_be_a_step = is_sweep and max(steps) >= 100 and not set(steps) <= _MINIMIND_WIDTHS
    return steps if called_a_step or may_be_a_step else None
