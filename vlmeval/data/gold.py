"""Work out which choice a gold answer means: its text, its letter, or its number from 0 or from 1."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from vlmeval.data.columns import LETTERS
from vlmeval.errors import VlmevalError, either
from vlmeval.scoring.extraction.letters import letters_in

Question = tuple[str, tuple[str, ...]]
"""A gold answer and the choices."""


def _by_text(gold: str, choices: tuple[str, ...]) -> int | None:
    if gold in choices:
        return choices.index(gold)
    in_any_case = [at for at, choice in enumerate(choices) if choice.casefold() == gold.casefold()]
    return in_any_case[0] if len(in_any_case) == 1 else None


def _by_letter(gold: str, choices: tuple[str, ...]) -> int | None:
    found = re.fullmatch(r"\(?([A-Z])[.)、]?", unicodedata.normalize("NFKC", gold).upper())
    if not found:
        return None
    index = LETTERS.index(found[1])
    return index if index < len(choices) else None


def _by_number(first: int) -> Callable[[str, tuple[str, ...]], int | None]:
    def read(gold: str, choices: tuple[str, ...]) -> int | None:
        found = re.fullmatch(r"([0-9]{1,2})(\.0+)?", gold)
        if not found:
            return None
        index = int(found[1]) - first
        return index if 0 <= index < len(choices) else None

    return read


_FORMS = {"text": _by_text, "letter": _by_letter, "index0": _by_number(0), "index1": _by_number(1)}


def gold_indices(questions: Sequence[Question], places: Sequence[str], stated: str | None) -> list[int | None]:
    """One form must suit the whole file, except that letters and texts may be mixed. None is no choice."""
    by_form = {}
    for name, read in _FORMS.items():
        by_form[name] = [read(gold, choices) for gold, choices in questions]
    if stated:
        return by_form[stated]
    # The forms that suit every row compete. If none does, each row may be a text or a letter.
    rivals = {name: found for name, found in by_form.items() if None not in found}
    if not rivals:
        rivals = {"text": by_form["text"], "letter": by_form["letter"]}
    chosen: list[int | None] = []
    for row, (place, (gold, choices)) in enumerate(zip(places, questions, strict=True)):
        meanings = {name: index for name, found in rivals.items() if (index := found[row]) is not None}
        if len(set(meanings.values())) > 1:
            options = either(f"--gold {name} ({choices[index]!r})" for name, index in meanings.items())
            raise VlmevalError(
                "{place}: the answer {gold!r} is ambiguous. Say what it means with {options}.",
                place=place,
                gold=gold,
                options=options,
            )
        chosen.append(next(iter(meanings.values()), None))
    # If numbers fit nearly every row, the faulty rows are the few that they do not fit.
    return min([chosen, by_form["index0"], by_form["index1"]], key=lambda found: found.count(None))


def several_letters(answers: Sequence[str], choices: tuple[str, ...]) -> tuple[int, ...]:
    """The choices that an answer such as `AC`, `A,C` or ["A", "C"] names, if it names several."""
    if len(answers) == 1 and _by_text(answers[0], choices) is not None:
        return ()  # "AC" may be a choice's own text.
    letters = letters_in(",".join(answers), len(choices)) or ""
    return tuple(map(LETTERS.index, letters)) if len(letters) > 1 else ()
