"""Read a table in any format that users bring. A cell of a text file stays text: `None`, `NA` and `007` too."""

import io
import os
import re
from collections.abc import Collection
from pathlib import Path

from vlmeval.data.csv_tables import separated_rows
from vlmeval.data.decoding import decode
from vlmeval.data.json_tables import json_rows
from vlmeval.data.label_lists import is_label_list, label_table
from vlmeval.data.parquet_tables import parquet_rows
from vlmeval.data.table_types import Table, column_key
from vlmeval.errors import VlmevalError
from vlmeval.languages import enumerated

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".xlsx", ".parquet", ".txt")


def is_data_file(name: str) -> bool:
    """By its name. A model's folder has JSON files too, which its loaders know."""
    return name.lower().endswith(SUFFIXES) and not name.endswith(("config.json", "index.json")) and os.path.isfile(name)


def read_file(path: Path, expected: Collection[str], sheet: str | None = None) -> Table:
    return read_table(str(path), read_bytes(path), expected, sheet)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: Path, error: OSError) -> VlmevalError:
    return VlmevalError("{path} cannot be read: {error!t}. Check the path.", path=path, error=error.strerror)


def read_table(name: str, content: bytes, expected: Collection[str], sheet: str | None = None) -> Table:
    """`expected` column names show which row is the header, and what separates the cells."""
    suffix = Path(name).suffix.lower()
    known = {column_key(column) for column in expected}
    if suffix == ".parquet":
        table = Table(parquet_rows(name, io.BytesIO(content)))
    elif suffix == ".xlsx":
        from vlmeval.data.workbooks import read_workbook  # openpyxl is slow to import.

        table = read_workbook(name, content, known, sheet)
    elif suffix in SUFFIXES:
        text, encoding = decode(name, content)
        text = unfenced(text)
        if suffix in JSON_SUFFIXES or (suffix == ".txt" and is_json(text)):
            table = Table(json_rows(name, text, known), encoding)
        elif is_label_list(text):
            table = label_table(name, text, encoding)
        else:
            table = Table(separated_rows(name, text, known), encoding)
    else:
        raise VlmevalError(
            "{file} is not a kind of file that can be read. Save it as one of {suffixes}.",
            file=name,
            suffixes=enumerated(SUFFIXES),
        )
    if not table.rows:
        raise VlmevalError("{file} has no rows of data.", file=name)
    return table


def unfenced(text: str) -> str:
    """Without the fence that it has if it was pasted from a chat."""
    return re.sub(r"\A\s*```\w*\n(.*)\n```\s*\Z", r"\n\1", text, flags=re.DOTALL)


def is_json(text: str) -> bool:
    """Whether it opens as JSON rows do."""
    return bool(re.match(r'\s*\[?\s*\{\s*"[^"\n]+"\s*:', text))
