"""Find a table's header among its first rows, and put each cell under its column's name."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vlmeval.data.table_types import column_key
from vlmeval.errors import VlmevalError

HEADER_WITHIN = 30  # Rows.
_MOST_TITLES = 3  # Above a table of one column, where a title is as wide as the data.

Texts = Mapping[int, str]
"""A row's cells by column, from 1. It may leave out the empty ones."""


@dataclass(frozen=True)
class _Shape:
    filled: frozenset[int]
    named: frozenset[int]
    """The columns whose cell is a known name."""
    fit: int
    """How many different known names the row has."""
    ascii: bool

    @property
    def width(self) -> int:
        return len(self.filled)

    @property
    def only_names(self) -> bool:
        return self.fit == self.width


def known_names(row: Texts, known: set[str]) -> set[str]:
    return known & set(map(column_key, row.values()))


def find_header(rows: Sequence[Texts], known: set[str]) -> int:
    """The header's index in `rows`, none of which is empty.

    Data may be column names too (`Which tag?,text,image,id,B`), so the most names do not make a header.
    It is the first plausible row, unless a later one shows that to be a title.
    """
    shapes = [_shape(row, known) for row in rows[:HEADER_WITHIN]]
    usual = statistics.median_high(shape.width for shape in shapes)
    header = next(at for at, shape in enumerate(shapes) if shape.fit or 2 * shape.width > usual)
    for at in range(header + 1, len(shapes)):
        if _is_title(shapes[header], shapes[at], at - header, usual):
            header = at
    return header


def _shape(row: Texts, known: set[str]) -> _Shape:
    filled = {column: column_key(text) for column, text in row.items() if text.strip()}
    named = frozenset(column for column, key in filled.items() if key in known)
    is_ascii = all(key.isascii() for key in filled.values())
    return _Shape(frozenset(filled), named, len(known & set(filled.values())), is_ascii)


def _is_title(row: _Shape, later: _Shape, distance: int, usual: int) -> bool:
    """Whether `row` stands above the header `later`, and is not the header of the data `later`."""
    if not later.fit:
        return False
    if row.only_names and row.fit > 1:
        # Templates may name the columns twice: 题干,标准答案 for the reader, then question,answer.
        return distance == 1 and later.only_names and later.filled == row.filled and later.ascii and not row.ascii
    narrower = not later.named <= row.filled or 2 * row.width <= later.width
    if later.fit == 1:  # One name is weak evidence: `text` is also a word.
        if later.width == usual == 1:
            return not row.fit and distance <= _MOST_TITLES
        return narrower and row.width < usual and not row.only_names
    if later.only_names and later.fit > row.fit and 2 * row.fit <= row.width:  # Remarks: 题型,单选,难度,易.
        return True
    if row.fit <= 1 and min(later.filled) in later.named:  # Data opens with a number or a question.
        return True
    return narrower and not row.only_names


def column_names(place: str, header: Texts, known: set[str]) -> dict[int, str]:
    """The name of each column that has one. No two are the same, so that no cell hides another."""
    names = {column: text.strip() for column, text in sorted(header.items()) if text.strip()}
    last = {column_key(name): column for column, name in names.items()}
    for column, name in names.items():
        key = column_key(name)
        if last[key] == column:
            continue
        if key in known:
            raise VlmevalError("{place}: the column {column} is there twice. Rename one.", place=place, column=key)
        names[column] = f"{name} (column {column_letters(column)})"
    return names


def named_cells(row: Texts, names: Mapping[int, str]) -> dict[str, Any]:
    """A cell for every name, and one such as `(column F)` for whatever stands under no name."""
    cells = {name: row.get(column, "") for column, name in names.items()}
    for column, text in row.items():
        if column not in names and text.strip():
            cells[f"(column {column_letters(column)})"] = text
    return cells


def column_letters(column: int) -> str:
    """As a spreadsheet shows it: 1 is A, and 27 is AA."""
    letters = ""
    while column > 0:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return letters
