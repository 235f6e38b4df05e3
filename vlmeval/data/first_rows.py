"""The first rows of a file that may be too large to read whole, as a trainer's is.

JSON is parsed from ever longer beginnings of the file. Taking its first lines would not do, since an array may be on
one line, and an object on many. ijson gives 1e-05 as 0.00001, refuses NaN and lets a key be given twice.
"""

import codecs
import io
import itertools
import json
from collections.abc import Iterator
from pathlib import Path

from vlmeval.data.decoding import decode, encoding_of
from vlmeval.data.json_tables import Value, json_rows, line_rows, scan
from vlmeval.data.parquet_tables import parquet_rows
from vlmeval.data.table_types import Table
from vlmeval.data.tables import JSON_SUFFIXES, unreadable
from vlmeval.errors import VlmevalError

_FIRST_READ = 1 << 16  # Bytes.
_LONGEST_ROW = 1 << 24  # Characters. A first value that is still open after these is taken for a wrapper.
_LONGEST_WORD = 12  # A cut inside `-Infinity` or an escaped character is reported from that word's start.
_WITHIN_CHARACTERS = bytes(range(0x30, 0x100))  # No other byte is part of a longer character, in UTF-8 or GBK.


def read_first_rows(path: Path, limit: int) -> Table | None:
    """`limit` rows of JSONL, a JSON array or Parquet, and the next, as `read_file` gives them.

    None if the file has no more than that, or is of another kind. It is then to be read whole.
    """
    suffix = path.suffix.lower()
    if suffix not in (*JSON_SUFFIXES, ".parquet"):
        return None
    try:
        with path.open("rb") as file:
            if suffix in JSON_SUFFIXES:
                table = _first_json_rows(str(path), file, limit + 1)
            else:
                table = Table(parquet_rows(str(path), file, limit + 1))
    except OSError as error:
        raise unreadable(path, error) from error
    return table if table and len(table.rows) > limit else None


def _first_json_rows(name: str, file: io.BufferedReader, count: int) -> Table | None:
    for text, encoding in _beginnings(name, file):
        opening = text.lstrip()[:1]
        if opening == "`":  # A fence: pasted from a chat, and so not large.
            return None
        is_array = opening == "[" and len(list(itertools.islice(scan(text), 2))) == 1
        scanned = scan(text, text.index("[") + 1 if is_array else 0)
        values = list(itertools.islice((value for value in scanned if value.content != {}), count))  # {} is no row.
        if _need_more_text(values, text, count):
            if len(values) == 1 and len(text) > _LONGEST_ROW:
                return None
            continue
        if not is_array:
            return Table(line_rows(name, values), encoding)
        if not any(value.fault for value in values):
            text = text[: values[-1].end] + "]"  # As if the array ended after the wanted items.
        return Table(json_rows(name, text, known=set()), encoding)
    return None


def _beginnings(name: str, file: io.BufferedReader) -> Iterator[tuple[str, str]]:
    """Ever longer beginnings of the text, each with its inferred encoding."""
    content = b""
    while more := file.read(max(_FIRST_READ, len(content) // 2)):
        content += more
        try:
            yield decode(name, _whole_characters(content) if file.peek(1) else content)
        except VlmevalError as error:
            # The damage may lie below the rows that are wanted.
            if isinstance(error.__cause__, UnicodeDecodeError):
                yield decode(name, _whole_characters(content[: error.__cause__.start]))
            raise


def _whole_characters(content: bytes) -> bytes:
    if b"\0" not in content[:16]:
        return content.rstrip(_WITHIN_CHARACTERS)
    decoder = codecs.getincrementaldecoder(encoding_of(content[:16]))("ignore")  # UTF-16 or UTF-32.
    decoder.decode(content)
    unfinished, _ = decoder.getstate()
    return content[: len(content) - len(unfinished)]


def _need_more_text(values: list[Value], text: str, count: int) -> bool:
    faults = [value.fault for value in values if value.fault]
    return any(_ran_out(fault, text) for fault in faults) if faults else len(values) < count


def _ran_out(error: Exception, text: str) -> bool:
    """Whether the fault might be gone if the text went on."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated string") or error.pos >= len(text) - _LONGEST_WORD
