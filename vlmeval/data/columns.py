"""Read the cells of a user's file as text, lists, JSON and pictures."""

import ast
import base64
import binascii
import contextlib
import json
import math
import unicodedata
from pathlib import Path
from typing import Any

from vlmeval.data.tables import Number
from vlmeval.errors import ItemError
from vlmeval.records import Picture

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


class CellError(Exception):
    """A fault in one row. The reader adds the file and line, and goes on to find the rest."""


def text(cell: Any) -> str:
    """A cell of any format as trimmed text: 3.0 is `3`, True is `true`, and a missing value is empty."""
    if isinstance(cell, list) and len(cell) == 1:
        return text(cell[0])
    if isinstance(cell, list | dict | bytes):
        raise CellError(f"expected one text, but found {str(cell)[:60]}")
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    cleaned = str(cell).replace("\xa0", " ").encode(errors="replace").decode()  # JSON can hold half a character.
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
            raise CellError(f'{cell[:60]} is not a valid list. Write ["a", "b"], or a|b')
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


def picture(cell: Any, folder: Path, place: str, required: bool) -> Picture:
    """A path relative to the data file, base64, bytes, or an image as `datasets` stores it."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if isinstance(cell, bytes):
        return Picture(place, lambda: cell)
    name = text(cell)
    if is_base64(name):
        return Picture(place, lambda: _from_base64(name, place))
    if name.startswith(("http://", "https://")):
        raise CellError(f"the picture {name} is an address. Download it, and give its path")
    slashed = name.replace("\\", "/")
    spellings = [name, _decomposed(name), slashed, _decomposed(slashed)]
    paths = (folder / spelling for spelling in spellings)
    path = next(filter(_is_file, paths), None)
    if path is None and required:
        raise CellError(f"the picture {name} is missing (looked in {folder})")
    return Picture(name, (path or folder / name).read_bytes)


def is_base64(cell: str) -> bool:
    """Base64 has no full stop, and a picture's path has one before its suffix."""
    return cell.startswith("data:image/") or (len(cell) > 64 and "." not in cell)


def _from_base64(cell: str, place: str) -> bytes:
    try:
        return base64.b64decode(cell.rpartition(",")[2])
    except (binascii.Error, ValueError) as error:
        raise ItemError(f"The picture at {place} is not valid base64.") from error


def _decomposed(name: str) -> str:
    return unicodedata.normalize("NFD", name)  # As macOS may store it.


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False
