"""The first rows of a file that may be too large to read whole, as a trainer's is."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from vlmeval.data.decoding import decode, encoding_of
from vlmeval.data.json_tables import DECODER, Value, items_within, json_rows, line_rows, scan
from vlmeval.data.parquet_tables import parquet_rows
from vlmeval.data.tables import JSON_SUFFIXES, Table, TableRow, column_key, unreadable, with_rows
from vlmeval.errors import VlmevalError

_FIRST_READ = 1 << 16  # Bytes.
_LONGEST_ROW = 1 << 24  # Characters. A first object that is still open after these is taken for a wrapper.
_LONGEST_WORD = 12  # A cut inside `-Infinity` or an escaped character is reported from that word's start.
_ITEM_START = re.compile(r"[^ \t\n]")
_ITEM_END = re.compile(r"[ \t\n]*[,\]]")
_WITHIN_CHARACTERS = bytes(range(0x30, 0x100))  # No other byte is part of a longer character, in UTF-8 or GBK.


class _TooShort(Exception):
    """The text ends before the rows do."""


def read_head(path: Path, expected: Collection[str], rows: int) -> Table | None:
    """The first `rows` rows of JSONL, a JSON array or Parquet, as `read_file` gives them. None for anything else."""
    suffix = path.suffix.lower()
    if suffix not in (*JSON_SUFFIXES, ".parquet"):
        return None
    name = str(path)
    known = {column_key(column) for column in expected}
    try:
        with path.open("rb") as file:
            if suffix in JSON_SUFFIXES:
                table = _json_head(name, file, known, rows)
            else:
                table = Table(parquet_rows(name, file, rows))
    except OSError as error:
        raise unreadable(path, error) from error
    return None if table is None else with_rows(name, table)


def _json_head(name: str, file: io.BufferedReader, known: set[str], count: int) -> Table | None:
    for text, encoding, whole in _beginnings(name, file):
        try:
            rows = _first_rows(name, text, whole, known, count)
        except _TooShort:
            continue
        return None if rows is None else Table(rows, encoding)
    return None


def _beginnings(name: str, file: io.BufferedReader) -> Iterator[tuple[str, str, bool]]:
    """Ever longer beginnings of the text, each with its inferred encoding and whether it is the whole."""
    content = b""
    whole = False
    while not whole:
        wanted = max(_FIRST_READ, len(content) // 2)
        content += file.read(wanted)
        whole = not file.peek(1)
        try:
            text, encoding = decode(name, content if whole else _whole_characters(name, content))
        except VlmevalError as error:
            # The damage may lie below the rows that are wanted.
            if isinstance(error.__cause__, UnicodeDecodeError):
                yield *decode(name, _whole_characters(name, content[: error.__cause__.start])), False
            raise
        yield text, encoding, whole


def _whole_characters(name: str, content: bytes) -> bytes:
    if b"\0" not in content[:16]:
        return content.rstrip(_WITHIN_CHARACTERS)
    decoder = codecs.getincrementaldecoder(encoding_of(name, content[:16]))("ignore")  # UTF-16 or UTF-32.
    decoder.decode(content)
    unfinished, _ = decoder.getstate()
    return content[: len(content) - len(unfinished)]


def _first_rows(name: str, text: str, whole: bool, known: set[str], count: int) -> list[TableRow] | None:
    opening = text.lstrip()[:1]
    if opening == "`":  # A fence: pasted from a chat, and so not large.
        return None
    values = scan(text)
    first = next(values, None)
    if first is None:
        _need_whole(whole)
        return []
    if first.fault and opening == "[":
        return _first_items(name, text, whole, count)
    if not whole and _is_cut(first, text) and len(text) > _LONGEST_ROW:
        return None
    if not first.fault and not text[first.end :].replace(",", "").strip():  # The only value may hold the rows.
        _need_whole(whole)
        if opening == "[":
            return _first_items(name, text, whole, count)
        if items_within(first.content, known) is not None:
            return None
    return _first_lines(name, itertools.chain([first], values), text, whole, count)


def _first_lines(name: str, scanned: Iterator[Value], text: str, whole: bool, count: int) -> list[TableRow]:
    values = []
    for value in scanned:
        if not whole and _is_cut(value, text):
            raise _TooShort
        values.append(value)
        if value.content != {}:  # An empty object is no row.
            count -= 1
        if count <= 0:
            return line_rows(name, values)
    if not any(value.fault for value in values):
        _need_whole(whole)
    return line_rows(name, values)


def _first_items(name: str, text: str, whole: bool, count: int) -> list[TableRow]:
    """Find where the wanted items end, and read the array as if it were closed there."""
    at = text.index("[") + 1
    while start := _ITEM_START.search(text, at):
        try:
            item, end = DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            if _ran_out(error, text):
                break
            return json_rows(name, text, set())  # It reports the fault, with its line.
        if item != {}:
            count -= 1
        if count <= 0:
            return json_rows(name, text[:end] + "]", set())
        after = _ITEM_END.match(text, end)
        if not after:
            if text[end:].strip():  # A comma is missing.
                return json_rows(name, text, set())
            break
        at = after.end()
    _need_whole(whole)
    return json_rows(name, text, set())


def _need_whole(whole: bool) -> None:
    if not whole:
        raise _TooShort


def _is_cut(value: Value, text: str) -> bool:
    """Whether the value might read otherwise if the text went on."""
    return value.end == len(text) or _ran_out(value.fault, text)


def _ran_out(error: Exception | None, text: str) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated string") or error.pos >= len(text) - _LONGEST_WORD
