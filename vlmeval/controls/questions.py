"""The controls that change an item's text: one takes its question away, and one rotates its options."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from string import ascii_uppercase

from vlmeval.records import PICTURE_MARK, Message, Sample
from vlmeval.scoring.reading.letters import listed_options

_USUAL = 0.25
"""A line that this share of the items has is part of the task's template."""
_NAMES_OTHERS = re.compile(
    r"(?i:\b(?:all|none|both|neither|any) of the above)|以上|上述|\b[A-E] ?(?:and|or|和|或|、) ?[A-E]\b"
)


def has_question(sample: Sample) -> bool:
    """A document has none."""
    return bool(sample.answers or sample.pictures or sample.conversation)


def removing_question(everything: Sequence[Sample], seed: int) -> Callable[[Sample], Sample]:
    """What stays is the pictures, the options, and the template's closing lines, such as `Answer:`."""
    counted = Counter(line for sample in everything for line in set(sample.prompt.split("\n")[1:]))
    least = max(2, _USUAL * len(everything))
    template = {line for line, count in counted.items() if count >= least and not re.search("[?？]", line)}

    def without_question(text: str, pictures: int) -> str:
        options = listed_options(text)
        if options:
            kept = text[options[0].start :]
        else:
            closing = itertools.takewhile(template.__contains__, reversed(text.split("\n")[1:]))
            kept = "\n".join(reversed(list(closing)))
        if PICTURE_MARK not in kept:  # Without marks, the pictures stand before the text.
            return kept
        return PICTURE_MARK * (pictures - kept.count(PICTURE_MARK)) + kept

    def alter_turn(turn: Message) -> Message:
        return replace(turn, text=without_question(turn.text, len(turn.pictures))) if turn.role == "user" else turn

    def alter(sample: Sample) -> Sample:
        if conversation := sample.conversation:
            return replace(sample, conversation=replace(conversation, turns=tuple(map(alter_turn, conversation.turns))))
        return replace(sample, prompt=without_question(sample.prompt, len(sample.pictures)), lead_in="")

    return alter


def can_rotate(sample: Sample) -> bool:
    """Not where an option speaks of the others, or holds a picture, which would stay where it was."""
    count = len(sample.choices)
    if count < 2 or tuple(sample.choices) != tuple(ascii_uppercase[:count]) or sample.conversation:
        return False
    options = listed_options(sample.prompt)
    texts = [sample.prompt[option.text] for option in options]
    return len(options) == count and not any(_NAMES_OTHERS.search(text) or PICTURE_MARK in text for text in texts)


def rotated(sample: Sample) -> Sample:
    """Each option moves to the next letter, and the last to A. Stored runs are scored by this, so it must stay."""
    if not can_rotate(sample):
        return sample
    places = [option.text for option in listed_options(sample.prompt)]
    texts = [sample.prompt[place] for place in places]
    prompt = sample.prompt
    for place, text in reversed(list(zip(places, [texts[-1], *texts[:-1]], strict=True))):
        prompt = prompt[: place.start] + text + prompt[place.stop :]
    gold = ((sample.gold or 0) + 1) % len(texts)
    extra = dict(sample.extra)
    if options := extra.get("options"):
        extra["options"] = [options[-1], *options[:-1]]
    references = (sample.choices[gold],) if sample.references else ()
    return replace(sample, prompt=prompt, gold=gold, references=references, extra=extra)
