"""The controls that change an item's text: one takes its question away, and one rotates its options."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from string import ascii_uppercase

from vlmeval.controls.record import Control
from vlmeval.records import PICTURE_MARK, Message, Sample
from vlmeval.scoring.extraction.letters import ListedOption, letters_in, listed_options
from vlmeval.scoring.extraction.option_lists import names_other_options
from vlmeval.scoring.extraction.text import bare

_USUAL = 0.25
"""A line that this share of the items has is part of the task's template."""
_SENTENCE_BREAK = re.compile(r"[.?!] +(?=[A-Z])|[。？！](?=.)")


def removing_question(everything: Sequence[Sample], seed: int) -> Callable[[Sample], Sample]:
    """What stays is the pictures, the options, and the template's closing lines, such as `Answer:`."""
    counted = Counter(line for sample in everything for line in set(sample.prompt.split("\n")[1:]))
    least = max(2, _USUAL * len(everything))
    template = {line for line, count in counted.items() if count >= least and not re.search("[?？]", line)}

    def without_question(text: str, pictures: int, answers: Sequence[str]) -> str:
        options = _answer_options(text, answers)
        after = text[options.stop :] if options else text
        closing = itertools.takewhile(template.__contains__, reversed(after.split("\n")[1:]))
        lines = [text[options]] if options else []
        lines += reversed(list(closing))
        kept = "\n".join(lines)
        if PICTURE_MARK not in kept:  # Without marks, the pictures stand before the text.
            return kept
        return PICTURE_MARK * (pictures - kept.count(PICTURE_MARK)) + kept

    def alter_turn(turn: Message) -> Message:
        return replace(turn, text=without_question(turn.text, len(turn.pictures), ())) if turn.role == "user" else turn

    def alter(sample: Sample) -> Sample:
        if conversation := sample.conversation:
            return replace(sample, conversation=replace(conversation, turns=tuple(map(alter_turn, conversation.turns))))
        prompt = without_question(sample.prompt, len(sample.pictures), sample.answers)
        return replace(sample, prompt=prompt, lead_in="")

    return alter


def _answer_options(text: str, answers: Sequence[str]) -> slice | None:
    """Where the options stand, if the answer is one of them. `Box A: 3 pens. Box B: 7. How many?` has none."""
    options = listed_options(text)
    if not options:
        return None
    texts = {bare(text[option.text]) for option in options}
    if answers:
        are_options = any(letters_in(answer, len(options)) or bare(answer) in texts for answer in answers)
    else:
        are_options = "\n" in text[options[0].start : options[-1].start]
    return slice(options[0].start, _end_of(options, text)) if are_options else None


def _end_of(options: Sequence[ListedOption], text: str) -> int:
    """Options on one line may have a sentence after them, which `listed_options` takes for part of the last."""
    last = options[-1].text
    are_on_one_line = "\n" not in text[options[-2].start : last.start]
    found = _SENTENCE_BREAK.search(text, last.start, last.stop) if are_on_one_line else None
    return found.start() if found else int(last.stop)


def can_rotate(sample: Sample) -> bool:
    """Not where an option speaks of the others, or holds a picture, or where the last one's end is unclear."""
    count = len(sample.choices)
    if count < 2 or tuple(sample.choices) != tuple(ascii_uppercase[:count]) or sample.conversation:
        return False
    options = listed_options(sample.prompt)
    if len(options) != count or _end_of(options, sample.prompt) != options[-1].text.stop:
        return False
    texts = [sample.prompt[option.text] for option in options]
    return not any(names_other_options(text) or PICTURE_MARK in text for text in texts)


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


NO_QUESTION = Control(
    "no-question",
    lambda sample: True,
    needs="tasks that ask questions",
    evidence="question",
    label="no-question",
    question="Is it reading the question?",
    alter=removing_question,
    draws_on_all=True,
)
ROTATED = Control(
    "rotated",
    can_rotate,
    needs="lettered choices with one right answer (in your own file, option columns and --method generate)",
    evidence="given order",
    label="rotation",
    question="Does its answer follow the text, or the letter?",
    alter=lambda everything, seed: rotated,
    as_scored=rotated,
)
