"""`match`, for sheets that mix kinds of question: each reply is read by the kind of its right answer."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from string import ascii_uppercase

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.cutting import without_prompt
from vlmeval.scoring.extraction.formulas import as_formula, as_values, read_formula, read_values, same_value
from vlmeval.scoring.extraction.letters import letters_in, listed_options, read_choice, read_several
from vlmeval.scoring.extraction.numbers import read_amount
from vlmeval.scoring.extraction.numerals import as_quantity, currencies
from vlmeval.scoring.extraction.references import alternatives, answering_part
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.short_answers import ASKS_FOR_ORDER, read_phrase
from vlmeval.scoring.extraction.text import bare, short_answer
from vlmeval.scoring.extraction.variants import as_colour, short_forms, surname, without_accents
from vlmeval.scoring.extraction.words import ANY, DOUBTS, pattern
from vlmeval.scoring.extraction.yes_no import as_coded_yes_or_no, as_yes_or_no, read_yes_no
from vlmeval.scoring.metrics import Score, Scorer, share
from vlmeval.scoring.structured import read_json, same_json
from vlmeval.scoring.writing_systems import is_foreign

_MOST_LABELS = 200
_ASKS_FOR_PERCENT = pattern("percent|百分|率")
_ASKS_FOR_SPELLING = pattern(ANY.asks_for_spelling)
_ASKED_FOR = pattern(
    r"\b(?:what|which)\b(?:'s| (?:is|are|was|were|kind|type|sort|of|the|an?)\b)* ([a-z]+)|\b(who|where|when)\b"
    r"|(\w\w)是(?:什么|哪)\W|(?:什么|哪一?[种个类])(\w\w?)"
)
"""The colour, of "What colour is it?"."""


def can_be_matched(sample: Sample) -> bool:
    """False if every reference is a sentence or a description from which no answering part can be read."""
    return any(_answer_in(reference, sample.prompt) for reference in sample.answers)


def cannot_read(reply: str, sample: Sample) -> bool:
    """Whether the answer is in words, and the reply in another script, as 猫 is for `cat`."""
    reply = without_prompt(reply, sample.prompt)
    answers = tuple(_answer_in(reference, sample.prompt) or reference for reference in sample.answers)
    if not is_foreign(reply, replace(sample, references=answers)) or DOUBTS.search(reply):
        return False
    has_value = any(as_quantity(one) or as_formula(one) or read_json(one) is not None for one in answers)
    return not has_value and not _score(sample, Response(text=reply)).counts["match"]


def _answer_in(reference: str, question: str) -> str | None:
    """What a reply has to give: an option's letter, a JSON value, or a short answer."""
    if options := _options(question):
        chosen = read_choice(reference, options, question)
        if chosen.step in ("opening", "declared", "labelled"):
            return chosen.answer
    return reference if read_json(reference) is not None else answering_part(reference, question)


def _options(question: str) -> list[str]:
    return [question[option.text] for option in listed_options(question)]


def label_sets(samples: Sequence[Sample]) -> list[list[str]]:
    """The answers, where they are labels that recur. Each kind of question has its own, so a circle is no colour."""
    return _label_sets(samples, map(_labels, samples))


def _label_sets(samples: Sequence[Sample], labels: Iterable[tuple[str, ...]]) -> list[list[str]]:
    by_kind: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sample, own in zip(samples, labels, strict=True):
        found = _ASKED_FOR.search(sample.prompt)
        by_kind[found[found.lastindex or 0].casefold() if found else ""].update(own[:1])
    return [list(counts) for counts in by_kind.values() if 1 < len(counts) <= min(_MOST_LABELS, counts.total() / 1.5)]


def with_rivals(samples: Sequence[Sample], sets: Sequence[Sequence[str]] | None = None) -> list[Sample]:
    """Each sample with the other labels of its `label_sets` as `extra["rivals"]`."""
    labels = [_labels(sample) for sample in samples]
    beside: defaultdict[str, set[str]] = defaultdict(set)
    for together in _label_sets(samples, labels) if sets is None else sets:
        for label in together:
            beside[label].update(together)

    @functools.cache  # Samples with the same answers share one list.
    def rivals(own: tuple[str, ...]) -> list[str]:
        others = beside[own[0]] - set(own) if own else set()
        return sorted(other for other in others if bool(as_colour(other)) == bool(as_colour(own[0])))

    return [
        replace(sample, extra={**sample.extra, "rivals": rivals(own)}) if rivals(own) else sample
        for sample, own in zip(samples, labels, strict=True)
    ]


def _labels(sample: Sample) -> tuple[str, ...]:
    """Its answers that are words. A number, a letter and a yes or no have readers that know their rivals."""
    answers = filter(None, (answering_part(reference, sample.prompt) for reference in sample.answers))
    return tuple(bare(answer) for answer in answers if _is_label(answer))


@functools.lru_cache(maxsize=4096)
def _is_label(answer: str) -> bool:
    return not (as_yes_or_no(answer) or as_quantity(answer) or re.fullmatch("[A-Za-z]", answer))


def _score(sample: Sample, response: Response) -> Score:
    own_turn = without_prompt(response.reply, sample.prompt)
    reply = own_turn.strip()
    if response.error or not reply:
        return Score({"match": 0}, None, NOTHING)
    answers = [_answer_in(reference, sample.prompt) or reference for reference in sample.answers]
    answers += [word for answer in answers for word in alternatives(answer)]
    outcomes = [_read(sample, answer, own_turn, finished=not response.cut_off) for answer in answers]
    extraction, is_right = next((outcome for outcome in outcomes if outcome[1]), outcomes[0])
    if not is_right and bare(reply) in map(bare, (*sample.answers, *answers)):
        extraction, is_right = Extraction(reply, "opening"), True
    return Score({"match": int(is_right)}, extraction.answer, extraction)


def _read(sample: Sample, answer: str, reply: str, finished: bool) -> tuple[Extraction, bool]:
    """The reply as an answer of this one's kind, and whether it is this one."""
    question = sample.prompt
    options = _options(question)
    if wanted := as_yes_or_no(answer, question) or (None if options else as_coded_yes_or_no(answer, question)):
        coded = None if options else as_coded_yes_or_no(short_answer(reply), question)
        extraction = Extraction(coded, "opening") if coded else read_yes_no(reply, question)
        # A sign, a letter or a digit may still be given as itself.
        if extraction != NOTHING or not re.fullmatch(r"[A-Za-z01×√]", answer):
            return extraction, extraction.answer == wanted
    if quantity := as_quantity(answer):
        number, unit = quantity
        extraction = read_amount(reply, question, finished, unit)
        return extraction, _is_amount(extraction.answer or "", number, sample, reply)
    if options and (wanted := letters_in(answer, len(options))):
        read = read_choice if len(wanted) == 1 else read_several
        extraction = read(reply, options, question)
    elif (value := read_json(answer)) is not None and (given := read_json(reply)) is not None:
        return Extraction(reply.strip(), "opening"), same_json(value, given)
    elif wanted := as_formula(answer):
        extraction = read_formula(reply, question, is_equation="=" in wanted)
        return extraction, extraction.answer is not None and same_value(extraction.answer, wanted, question)
    else:
        in_order = ASKS_FOR_ORDER.search(question) is not None
        if as_values(answer) and (extraction := read_values(reply, answer, question, in_order)).answer:
            return extraction, True
        return _read_words(question, answer, reply, sample.extra.get("rivals", ()))
    return extraction, extraction.answer == wanted


def _is_amount(said: str, number: str, sample: Sample, reply: str) -> bool:
    """42% answers a question whose answer is 42, and the other way round. But 0.5% is not 0.5, and €5 is not $5."""
    if said == f"{number}%":
        return abs(float(number.rstrip("%"))) > 1 or number == "0" or bool(_ASKS_FOR_PERCENT.search(sample.prompt))
    if said not in (number, number.rstrip("%")):
        return bool(as_formula(said) and same_value(said, number, sample.prompt))
    wanted = currencies("\n".join(sample.answers), number)
    given = currencies(reply, number) if wanted else set()
    return not given or bool(given & wanted)


def _read_words(question: str, answer: str, reply: str, rivals: Sequence[str]) -> tuple[Extraction, bool]:
    if answer in tuple(ascii_uppercase):  # Its options are elsewhere, as in the picture.
        extraction = read_choice(reply, [""] * len(ascii_uppercase), question)
        may_be_a_word = answer in "AI" and not re.search(rf"[a-z] {answer}\b(?! (?:am|think|see))", reply)
        if extraction != NOTHING or may_be_a_word:
            return extraction, extraction.answer == answer
    extraction = read_phrase(reply, answer, question, rivals)
    if extraction == NOTHING and not (answer + reply).isascii() and not _ASKS_FOR_SPELLING.search(question):
        plain = without_accents(answer)
        if (plain, without_accents(reply)) != (answer, reply):
            return _read_words(question, plain, without_accents(reply), rivals)
    if extraction == NOTHING and (name := surname(answer, question)):
        is_another = re.search(rf"(?:[A-Z][\w.]* |·){re.escape(name)}|{re.escape(name)}(?: [A-Z]|·)", reply)
        is_a_name = name in reply or short_answer(reply) == name.casefold()  # Not the bush of a garden.
        if is_a_name and not is_another and (by_name := read_phrase(reply, name, question, rivals)).answer == name:
            return replace(by_name, answer=answer), True
    if extraction == NOTHING and short_answer(reply).removeprefix("the ") in map(bare, short_forms(answer, question)):
        return Extraction(answer, "opening"), True
    if extraction.answer != answer:  # Any other text is an answer too, only a wrong one.
        return replace(extraction, answer=extraction.answer or reply.strip()), False
    return extraction, True


_MATCHED = share("match", "The share of replies that give the answer, alone or in a sentence.", has_baseline=True)
MATCH = Scorer(_score, (_MATCHED,))
