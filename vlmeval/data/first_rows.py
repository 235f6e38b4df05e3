"""The first rows of a file that may be too large to read whole, as a trainer's is."""

import codecs
import io
import itertools
import json
from collections.abc import Collection, Iterator
from pathlib import Path

from vlmeval.data.decoding import decode, encoding_of
from vlmeval.data.json_tables import items_within, json_rows, line_rows, scan
from vlmeval.data.parquet_tables import parquet_rows
from vlmeval.data.tables import JSON_SUFFIXES, Table, column_key, unreadable, with_rows
from vlmeval.errors import VlmevalError

_FIRST_READ = 1 << 16  # Bytes.
_LONGEST_ROW = 1 << 24  # Characters. A first value that is still open after these is taken for a wrapper.
_LONGEST_WORD = 12  # A cut inside `-Infinity` or an escaped character is reported from that word's start.
_WITHIN_CHARACTERS = bytes(range(0x30, 0x100))  # No other byte is part of a longer character, in UTF-8 or GBK.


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
    """With the whole file's own parser: ijson gives 1e-05 as 0.00001, refuses NaN and lets a key be given twice."""
    for text, encoding, whole in _beginnings(name, file):
        opening = text.lstrip()[:1]
        if opening == "`":  # A fence: pasted from a chat, and so not large.
            return None
        is_array = opening == "[" and len(list(itertools.islice(scan(text), 2))) == 1
        scanned = scan(text, text.index("[") + 1 if is_array else 0)
        values = list(itertools.islice((value for value in scanned if value.content != {}), count))  # {} is no row.
        faults = [value.fault for value in values if value.fault]
        is_cut = any(_ran_out(fault, text) for fault in faults) if faults else len(values) < count
        if is_cut and not whole:
            if len(values) == 1 and len(text) > _LONGEST_ROW:
                return None
        elif is_array:  # Read as if it were closed after the wanted items.
            return Table(json_rows(name, text if faults or is_cut else text[: values[-1].end] + "]", known), encoding)
        elif len(values) == 1 and items_within(values[0].content, known) is not None:
            return None
        else:
            return Table(line_rows(name, values), encoding)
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
            text, encoding = decode(name, content if whole else _whole_characters(content))
        except VlmevalError as error:
            # The damage may lie below the rows that are wanted.
            if isinstance(error.__cause__, UnicodeDecodeError):
                yield *decode(name, _whole_characters(content[: error.__cause__.start])), False
            raise
        yield text, encoding, whole


def _whole_characters(content: bytes) -> bytes:
    if b"\0" not in content[:16]:
        return content.rstrip(_WITHIN_CHARACTERS)
    decoder = codecs.getincrementaldecoder(encoding_of(content[:16]))("ignore")  # UTF-16 or UTF-32.
    decoder.decode(content)
    unfinished, _ = decoder.getstate()
    return content[: len(content) - len(unfinished)]


def _ran_out(error: Exception, text: str) -> bool:
    """Whether the fault might be gone if the text went on."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated string") or error.pos >= len(text) - _LONGEST_WORD
