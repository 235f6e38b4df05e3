"""Read the cells of a user's file as text, lists, JSON and ids."""

import ast
import contextlib
import json
import math
import unicodedata
from typing import Any

from vlmeval.data.table_types import Number
from vlmeval.errors import TranslatedError

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


class CellError(TranslatedError):
    """A fault in one row. The reader adds the file and line, and goes on to find the rest."""


def text(cell: Any) -> str:
    """A cell of any format as trimmed text: 3.0 is `3`, True is `true`, and a missing value is empty."""
    if isinstance(cell, str) and cell.isascii():
        return str(cell).replace("\0", "").strip()
    if isinstance(cell, list) and len(cell) == 1:
        return text(cell[0])
    if isinstance(cell, list | dict | bytes):
        raise CellError("expected one text, but found {cell}", cell=str(cell)[:60])
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    cleaned = str(cell).replace("\xa0", " ").replace("\0", "")
    cleaned = cleaned.encode(errors="replace").decode()  # JSON can hold half a character.
    return unicodedata.normalize("NFC", cleaned).strip()


def items(cell: Any, split: bool = True) -> list[Any]:
    """A list, or in a text cell a JSON or Python list, or values separated by `|`."""
    if cell is None:
        return []
    if isinstance(cell, list):
        return cell
    if not isinstance(cell, str):
        return [cell]
    cell = cell.strip()
    if not cell:
        return []
    if cell.startswith("[") and cell.endswith("]"):
        for parse in (lambda source: json.loads(source, parse_float=str, parse_int=str), ast.literal_eval):
            try:
                if isinstance(parsed := parse(cell), list):
                    return parsed
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        if split:
            raise CellError('{cell} is not a valid list. Write ["a", "b"], or a|b', cell=cell[:60])
    return cell.split("|") if split else [cell]


def structure(cell: Any) -> Any:
    """A cell, or the list or object that it holds as JSON text. Tables, and MiniMind's files, store them so."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def json_value(cell: Any) -> Any:
    """A cell as the JSON value that the file has, with its numbers as numbers again."""
    if isinstance(cell, dict):
        return {key: json_value(value) for key, value in cell.items()}
    if isinstance(cell, list):
        return [json_value(value) for value in cell]
    if isinstance(cell, Number):
        return json.loads(cell)
    return cell if cell is None or isinstance(cell, str | int | float) else text(cell)


def item_id(cell: Any) -> str:
    """In a task's file and in predictions alike. pandas writes 7.0 for 7 if the column has gaps."""
    name = text(cell)
    if not name:
        raise CellError("the id is empty")
    return name[:-2] if name.endswith(".0") and name[:-2].isdecimal() else name
