"""What every reader of a table gives."""

import functools
from dataclasses import dataclass
from typing import Any

import msgspec


class Number(str):
    """A JSON number as it was written. It reads as text, and `columns.json_value` makes a number of it again."""

    __slots__ = ()


class TableRow(msgspec.Struct, frozen=True):
    place: str
    """The file and line, for messages."""
    cells: dict[str, Any]


@dataclass(frozen=True)
class Table:
    rows: list[TableRow]
    inferred_encoding: str = ""
    labels: bool = False
    """It is a list of picture paths and their texts, with no header, as OCR data sets use."""
    illegible: int = 0
    """How many of that list's pictures were left out, as none of their boxes has a text."""
    metric: str = ""
    """What its layout says that it is scored by, whatever its columns are."""
    objects: tuple[str, ...] = ()
    """All the kinds of object that its pictures were labelled for, if it says."""
    sheet: str = ""
    """The workbook's sheet that was read."""
    other_sheets: tuple[str, ...] = ()
    """Its other visible sheets that hold anything."""
    in_memory: bool = False
    """A program gave its rows, and nothing says what kind of file it read them from."""


@functools.lru_cache(maxsize=1024)  # Every row has the same few, and so shares their text.
def column_key(name: str) -> str:
    """A column's name as it is compared, whatever its case and spacing."""
    return " ".join(name.split()).casefold()
