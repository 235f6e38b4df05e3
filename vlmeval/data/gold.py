"""Work out which choice a gold answer means: its text, its letter, or its number from 0 or from 1."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from vlmeval.data.columns import LETTERS
from vlmeval.errors import VlmevalError

Question = tuple[str, tuple[str, ...]]
"""A gold answer and the choices."""


def _by_text(gold: str, choices: tuple[str, ...]) -> int | None:
    exact = [at for at, choice in enumerate(choices) if choice == gold]
    loose = [at for at, choice in enumerate(choices) if choice.casefold() == gold.casefold()]
    return exact[0] if exact else loose[0] if len(loose) == 1 else None


def _by_letter(gold: str, choices: tuple[str, ...]) -> int | None:
    found = re.fullmatch(r"\(?([A-Z])[.)、]?", unicodedata.normalize("NFKC", gold).upper())
    return LETTERS.index(found[1]) if found and LETTERS.index(found[1]) < len(choices) else None


def _by_number(first: int) -> Callable[[str, tuple[str, ...]], int | None]:
    def read(gold: str, choices: tuple[str, ...]) -> int | None:
        found = re.fullmatch(r"([0-9]{1,2})(\.0+)?", gold)
        return int(found[1]) - first if found and 0 <= int(found[1]) - first < len(choices) else None

    return read


_READINGS = {"text": _by_text, "letter": _by_letter, "index0": _by_number(0), "index1": _by_number(1)}


def gold_indices(questions: Sequence[Question], places: Sequence[str], stated: str | None) -> list[int | None]:
    """One reading must suit the whole file, except that letters and texts may be mixed. None is no choice."""
    readings = {name: [read(*question) for question in questions] for name, read in _READINGS.items()}
    if stated:
        return readings[stated]
    whole = {name: found for name, found in readings.items() if None not in found}
    rivals = whole or {name: readings[name] for name in ("text", "letter")}
    chosen: list[int | None] = []
    for row, (place, (gold, choices)) in enumerate(zip(places, questions, strict=True)):
        meanings = {name: index for name, found in rivals.items() if (index := found[row]) is not None}
        if len(set(meanings.values())) > 1:
            options = " or ".join(f"--gold {name} ({choices[index]!r})" for name, index in meanings.items())
            raise VlmevalError(f"{place}: the answer {gold!r} is ambiguous. Say what it means with {options}.")
        chosen.append(next(iter(meanings.values()), None))
    # If numbers fit nearly every row, the faulty rows are the few that they do not fit.
    return min([chosen, readings["index0"], readings["index1"]], key=lambda found: found.count(None))
