"""`match`, for sheets that mix kinds of question: each reply is read by the kind of its right answer."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

from vlmeval.records import Response, Sample
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.reading.letters import letters_in, listed_options, read_choice, read_several
from vlmeval.scoring.reading.numbers import read_number
from vlmeval.scoring.reading.numerals import as_number
from vlmeval.scoring.reading.phrases import read_phrase
from vlmeval.scoring.reading.references import answering_part
from vlmeval.scoring.reading.result import NOTHING, Reading
from vlmeval.scoring.reading.text import bare
from vlmeval.scoring.reading.yes_no import as_yes_or_no, read_yes_no
from vlmeval.scoring.structured import read_json

_MOST_LABELS = 50


def can_be_matched(sample: Sample) -> bool:
    """False if every reference is a sentence or a description from which no answering part can be read."""
    return any(read_json(answer) is not None or answering_part(answer, sample.prompt) for answer in sample.answers)


def with_rivals(samples: Sequence[Sample]) -> list[Sample]:
    """Where the answers are a closed set of labels, each sample gets the other labels as `extra["rivals"]`."""
    labels = sorted({bare(sample.answers[0]) for sample in samples if sample.answers})
    if not 2 <= len(labels) <= min(_MOST_LABELS, len(samples) // 2):
        return list(samples)
    return [
        replace(
            sample, extra={**sample.extra, "rivals": [one for one in labels if one not in map(bare, sample.answers)]}
        )
        for sample in samples
    ]


def _score(sample: Sample, response: Response) -> Score:
    reply = response.reply.strip()
    if response.error or not reply:
        return Score({"match": 0}, None, NOTHING)
    answers = [answering_part(answer, sample.prompt) or answer for answer in sample.answers]
    outcomes = [_read(sample.prompt, answer, response, sample.extra.get("rivals", ())) for answer in answers]
    reading, is_right = next((outcome for outcome in outcomes if outcome[1]), outcomes[0])
    if not is_right and bare(reply) in map(bare, sample.answers):
        reading, is_right = Reading(reply, "opening"), True
    return Score({"match": int(is_right)}, reading.answer, reading)


def _read(question: str, answer: str, response: Response, rivals: Sequence[str]) -> tuple[Reading, bool]:
    """The reply as an answer of this one's kind, and whether it is this one."""
    reply = response.reply
    options = [question[option.text] for option in listed_options(question)]
    same_text = [ascii_uppercase[at] for at, option in enumerate(options) if bare(option) == bare(answer)]
    if len(same_text) == 1 and not letters_in(answer, len(options)):
        wanted: str | None = same_text[0]
        reading = read_choice(reply, options, question)
    elif wanted := as_yes_or_no(answer, question):
        reading = read_yes_no(reply, question)
    elif wanted := as_number(answer):
        reading = read_number(reply, question, finished=not response.cut_off)
        # "42%" answers a question whose answer is 42, and the other way round.
        return reading, (reading.answer or "").rstrip("%") == wanted.rstrip("%")
    elif options and (wanted := letters_in(answer, len(options))):
        read = read_choice if len(wanted) == 1 else read_several
        reading = read(reply, options, question)
    else:
        return _read_words(question, answer, reply, rivals)
    return reading, reading.answer == wanted


def _read_words(question: str, answer: str, reply: str, rivals: Sequence[str]) -> tuple[Reading, bool]:
    if answer in tuple(ascii_uppercase):  # Its options are elsewhere, as in the picture.
        reading = read_choice(reply, [""] * len(ascii_uppercase), question)
        may_be_a_word = answer in "AI" and not re.search(rf"[a-z] {answer}\b(?! (?:am|think|see))", reply)
        if reading != NOTHING or may_be_a_word:
            return reading, reading.answer == answer
    reading = read_phrase(reply, answer, question, rivals)
    if reading.answer != answer:  # Any other text is an answer too, only a wrong one.
        return replace(reading, answer=reading.answer or reply.strip()), False
    return reading, True


MATCH = Scorer(_score, (Metric.mean("match"),))
