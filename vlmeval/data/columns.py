"""Name a user's columns by their role, and read their cells as text, lists and pictures."""

import ast
import base64
import binascii
import json
import math
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vlmeval.data.tables import TableRow, column_key
from vlmeval.errors import ItemError, VlmevalError, suggestion
from vlmeval.records import Picture

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
ROLES = {
    "id": ("id", "index", "question_id", "编号", "序号"),
    "question": ("question", "问题", "题目"),
    "answer": ("answer", "答案"),
    "answers": ("answers",),
    "image": ("image", "images", "image_path", "图片"),
    "choices": ("choices", "options", "选项"),
    "category": ("category", "类别", "分类"),
    "hint": ("hint",),
    "text": ("text",),
}
"""Each role, with the column names that have it unless `--column` says otherwise."""


class CellError(Exception):
    """A fault in one row. The reader adds the file and line, and goes on to find the rest."""


def expected_names(mapping: Mapping[str, str]) -> list[str]:
    return [*(name for names in ROLES.values() for name in names), *mapping.values()]


def by_role(rows: list[TableRow], mapping: Mapping[str, str], name: str) -> list[TableRow]:
    """The rows with folded column names, and each role's cell also under the role's name."""
    rows = [TableRow(row.place, {column_key(str(key)): value for key, value in row.cells.items()}) for row in rows]
    present = list(dict.fromkeys(key for row in rows for key in row.cells))
    for role, column in mapping.items():
        if role not in ROLES and role.upper() not in tuple(LETTERS):
            raise VlmevalError(
                f"--column has no role {role}.{suggestion(role, ROLES)} It has {', '.join(ROLES)}, A, B…"
            )
        require_columns([column], present, name)
    # A column that `--column` names loses the role that its name would give it.
    taken = {column_key(column) for column in mapping.values()}
    sources = {}
    for role, names in ROLES.items():
        sources[role] = [name for name in names if name not in taken]
    for role, column in mapping.items():
        sources[role.lower()] = [column_key(column)]
    for row in rows:
        # Every role is read before any is written, since one role's name may be another's column.
        found = {}
        for role, keys in sources.items():
            found[role] = [row.cells[key] for key in keys if key in row.cells]
        for role, cells in found.items():
            row.cells.pop(role, None)
            if cells:
                filled = (cell for cell in cells if cell not in (None, "", []))
                row.cells[role] = next(filled, cells[0])
    return rows


def require_columns(wanted: Iterable[str], present: list[str], name: str) -> None:
    for column in wanted:
        if column_key(column) not in present:
            raise VlmevalError(
                f"{name} has no column {column}.{suggestion(column, present)} It has {', '.join(present)}."
            )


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
