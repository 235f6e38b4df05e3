"""A row's draws: numbers from 0 to 1 that its content and the seed decide. It is held out if one is below the share.

Nothing here looks at another row, so an item falls on the same side in every file.
"""

import functools
import hashlib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vlmeval.data.columns import CellError, items, structure
from vlmeval.data.picture_cells import PictureCells
from vlmeval.data.pictures import open_picture
from vlmeval.data.table_types import TableRow, column_key
from vlmeval.data.user_files import turns
from vlmeval.data.user_files.caption_columns import column_of_file_names
from vlmeval.data.user_files.parts import Content, read_content
from vlmeval.data.user_files.roles import Columns, is_empty
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.records import CONTROL_MARK, PICTURE_MARK, Picture

_GREETING = 10  # Bytes. A shorter opening, such as 你好 or hello, does not tell conversations apart.
_PLACEHOLDER = 4096  # Bytes. A black picture is smaller, so no larger one needs decoding.


@dataclass(frozen=True)
class Rule:
    """What decides a row's side, beside its content."""

    seed: int
    whole_rows: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    """`--column`."""


def draws(row: TableRow, folder: PictureCells, rule: Rule) -> tuple[list[float], bool]:
    """One for each of its pictures, or else one for its text, least first; and whether it has either that we know."""
    filled = {column_key(name): cell for name, cell in row.cells.items() if not is_empty(cell)}
    columns = _columns((*filled, *filter(None, rule.columns.values())), tuple(rule.columns.items()))
    row = TableRow(row.place, filled)
    said = _questions(columns, row)
    listed = [columns.peek(row, "image"), *columns.cells(row, "more images", "image")]
    named = [one for cell in listed for one in items(cell)] + [one for turn in said for one in turn.pictures]
    if not named and "image" not in rule.columns and (key := column_of_file_names(filled)):
        raise VlmevalError(
            "{place}: {column} names a picture. Pass --column image={column} to keep its rows together.",
            place=row.place,
            column=key,
        )
    contents = [_picture(cell, folder, row.place) for cell in named if not is_empty(cell)]
    keys = [content for content in contents if not _is_placeholder(content)]
    if rule.whole_rows:
        keys = [b"".join([_all_text(columns, row), *keys])]
    elif not keys and (text := _opening(said) or _plain(columns.peek(row, "text") or "")):
        keys = [text]
    return sorted({_draw(key, rule.seed) for key in keys or [_all_text(columns, row)]}), bool(keys)


def _draw(key: bytes, seed: int) -> float:
    digest = hashlib.sha256(b"%d\n%b" % (seed, key)).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


@functools.lru_cache(maxsize=256)
def _columns(names: tuple[str, ...], roles: tuple[tuple[str, str], ...]) -> Columns:
    return Columns([TableRow("", dict.fromkeys(names, "filled"))], dict(roles), "")


def _questions(columns: Columns, row: TableRow) -> list[Content]:
    """What the user says, turn by turn, in any layout. A preference pair may have it within its chosen side."""
    for role in ("conversations", "question", "chosen"):
        if said := turns.users_turns(columns.peek(row, role)):
            return said
    history = structure(columns.peek(row, "history"))
    earlier = [pair[0] for pair in history if isinstance(pair, list) and pair] if isinstance(history, list) else []
    question = "".join(str(row.cells.get(columns.column(role), "")) for role in ("question", "input"))
    return [read_content(str(text), with_tags=True) for text in (*earlier, question)]


def _opening(said: list[Content]) -> bytes:
    """The first question. Later ones are left out, since many files also hold a conversation's beginnings as rows."""
    opening = b""
    for turn in said:
        opening += _plain(turn.text)
        if len(opening) >= _GREETING:
            break
    return opening


def _all_text(columns: Columns, row: TableRow) -> bytes:
    notes = (columns.column("id"), columns.column("image"))
    return b"\n".join(_flat(cell) for name, cell in sorted(row.cells.items()) if name not in notes)


def _flat(cell: Any) -> bytes:
    """Alike for JSON text and the list that it holds, and with or without the nulls that Parquet adds."""
    cell = structure(cell)
    if isinstance(cell, dict):
        cell = [inner for _, inner in sorted(cell.items()) if not is_empty(inner)]
    return b"\n".join(map(_flat, cell)) if isinstance(cell, list) else _plain(cell)


def _plain(cell: Any) -> bytes:
    """Without what differs between copies of one text: case, width, spaces, marks and final punctuation."""
    text = CONTROL_MARK.sub("", str(cell).replace(PICTURE_MARK, ""))
    text = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return text.rstrip(".?!。").encode(errors="replace")


def _picture(cell: Any, folder: PictureCells, place: str) -> bytes:
    """Its file's bytes, whether the row holds them or names them."""
    if isinstance(cell, str) and cell.startswith(("http://", "https://")):
        return cell.encode()
    try:
        return folder.open(cell, place).read()
    except ItemError as error:
        raise CellError("its picture is neither a path nor valid base64") from error


def _is_placeholder(content: bytes) -> bool:
    return len(content) <= _PLACEHOLDER and _is_black(content)


@functools.lru_cache(maxsize=256)
def _is_black(content: bytes) -> bool:
    """MiniMind-V's text-only rows all carry one black square."""
    try:
        return open_picture(Picture("", lambda: content)).getbbox() is None
    except ItemError:
        return False
