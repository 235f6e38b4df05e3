"""Read a table in any format that users bring. A cell of a text file stays text: `None`, `NA` and `007` too."""

import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmeval.data.decoding import decode
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.workbooks import read_sheets
from vlmeval.errors import VlmevalError, first_line, refuse_all, some

SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".parquet", ".txt")
MAX_CELL = 64_000_000  # Characters: a 48 MB picture in base64.
MAX_NESTING = 32
_HEADER_WITHIN = 30  # Rows.

Grid = list[tuple[int, list[str]]]
"""Rows of cells, each with its line number."""


class Number(str):
    """A JSON number as it was written. It reads as text, and `columns.json_value` makes a number of it again."""

    __slots__ = ()


@dataclass(frozen=True)
class TableRow:
    place: str
    """The file and line, for messages."""
    cells: dict[str, Any]


@dataclass(frozen=True)
class Table:
    rows: list[TableRow]
    inferred_encoding: str = ""
    labels: bool = False
    """It is a list of picture paths and their texts, with no header, as OCR data sets use."""
    sheet: str = ""
    """The workbook's sheet that was read."""
    other_sheets: tuple[str, ...] = ()
    """Its other visible sheets that hold anything."""


def read_file(path: Path, expected: Collection[str], sheet: str | None = None) -> Table:
    return read_table(str(path), read_bytes(path), expected)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise VlmevalError(f"{path} cannot be read: {error.strerror}. Check the path.") from error


def read_table(name: str, content: bytes, expected: Collection[str]) -> Table:
    """`expected` column names show which row is the header, and what separates the cells."""
    suffix = Path(name).suffix.lower()
    known = {column_key(column) for column in expected}
    if suffix == ".parquet":
        table = Table(_parquet(name, content))
    elif suffix == ".xlsx":
        table = Table(_under_header(name, read_sheets(name, content), known))
    elif suffix in SUFFIXES:
        text, encoding = decode(name, content)
        text = re.sub(r"\A\s*```\w*\n(.*)\n```\s*\Z", r"\n\1", text, flags=re.DOTALL)  # Pasted from a chat.
        if suffix in (".jsonl", ".ndjson", ".json"):
            table = Table(_json(name, text), encoding)
        elif labels := _labels(name, text):
            table = Table(labels, encoding, labels=True)
        else:
            table = Table(_separated(name, text, known), encoding)
    else:
        raise VlmevalError(f"{name} is not a kind of file that can be read. Save it as one of {', '.join(SUFFIXES)}.")
    if not table.rows:
        raise VlmevalError(f"{name} has no rows of data.")
    return table


def column_key(name: str) -> str:
    """A column's name as it is compared, whatever its case and spacing."""
    return " ".join(name.split()).casefold()


def _parquet(name: str, content: bytes) -> list[TableRow]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        rows = pq.ParquetFile(pa.BufferReader(content)).read().to_pylist()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise VlmevalError(f"{name} is not a readable Parquet file: {first_line(error)}.") from error
    return [TableRow(f"{name}, row {number}", cells) for number, cells in enumerate(rows, 1)]


def _json(name: str, text: str) -> list[TableRow]:
    """An array of objects, an object that holds one, or objects one after another, whatever the file's suffix."""
    values: list[tuple[int, Any]] = []
    problems: list[str] = []
    # Numbers stay as they were written: 1.10 is not 1.1 to an exact match.
    decoder = json.JSONDecoder(parse_float=Number, parse_int=Number, object_pairs_hook=_unique_keys)
    gap = re.compile(r"[\s,]*")
    at = 0
    line = 1
    while (start := gap.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
            _check_nesting(value)
            values.append((line, value))
        except (ValueError, RecursionError) as error:
            cause = f"it is nested more than {MAX_NESTING} deep" if isinstance(error, RecursionError) else error
            # With an object on each line, reading can go on at the next, and report the other faults too.
            at = text.find("\n", start)
            if at == -1:
                at = len(text)
            one_per_line = text[start:at].strip() not in ("[", "{") and text[start] != "["
            where = line if one_per_line else getattr(error, "lineno", line)
            problems.append(f"{name}, line {where}: this is not valid JSON ({getattr(cause, 'msg', cause)}).")
            if not one_per_line or len(problems) > 100:
                break
        line += text.count("\n", start, at)
    refuse_all(problems)
    placed = [(f"{name}, line {line}", value) for line, value in values]
    if len(values) == 1 and (items := _items_within(values[0][1])) is not None:
        placed = [(f"{name}, item {number}", item) for number, item in enumerate(items, 1)]
    not_objects = [place for place, value in placed if not isinstance(value, dict)]
    refuse_all([f"{place}: expected an object, such as {{...}}." for place in not_objects])
    return [TableRow(place, value) for place, value in placed if value]


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    for key, value in pairs:
        if merged[key] is not value and merged[key] != value:
            raise ValueError(f"the key {key} is given twice")
    return merged


def _check_nesting(value: Any, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, dict):
        for inner in value.values():
            _check_nesting(inner, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            _check_nesting(inner, depth + 1)


def _items_within(value: Any) -> list[Any] | None:
    """The rows in a file's only value: an array, or a wrapper such as {"data": [...]}. None if it is itself a row."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or {"question", "text", "id"} & value.keys():
        return None
    lists = [inner for inner in value.values() if isinstance(inner, list) and inner and isinstance(inner[0], dict)]
    return lists[0] if len(lists) == 1 else None


def _labels(name: str, text: str) -> list[TableRow]:
    """The rows of an OCR label list, known by the picture's path that opens it. Any other file gives none."""
    lines = [(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        return []
    _, first = lines[0]
    if len(first) < 2 or not first[0].strip().lower().endswith(PICTURE_SUFFIXES):
        return []
    columns = ("image", "answer", "category")
    return [TableRow(f"{name}, line {number}", dict(zip(columns, cells, strict=False))) for number, cells in lines]


def _separated(name: str, text: str, known: set[str]) -> list[TableRow]:
    """The separator and the header are the pair that yields the most known column names."""
    if not text.strip():
        return []
    opening = text[:100_000].split("\n")[:_HEADER_WITHIN]

    def fit(separator: str, line: str) -> int:
        return len(known & {column_key(cell.strip().strip("\"'")) for cell in line.split(separator)})

    separators = "\t,;|，" if name.lower().endswith(".tsv") else ",\t;|，"
    separator, header = max(itertools.product(separators, opening), key=lambda pair: fit(*pair))
    skipped = opening.index(header) if fit(separator, header) else 0  # A title may hold stray quotes.
    body = text.split("\n", skipped)[skipped]
    spaced = f"{separator} " in header
    try:
        grid = _cells(name, body, skipped, delimiter=separator, skipinitialspace=spaced, strict=True)
    except VlmevalError:
        if separator != "\t":
            raise
        grid = _cells(name, body, skipped, delimiter=separator, quoting=csv.QUOTE_NONE)  # Much TSV quotes nothing.
    return _under_header(name, [grid], known)


def _cells(name: str, text: str, skipped: int, **dialect: Any) -> Grid:
    text = text.replace("\0", "")  # Python 3.10 refuses a NUL.
    reader = csv.reader(io.StringIO(text), **dialect)
    grid: Grid = []
    line = skipped + 1
    limit = csv.field_size_limit(MAX_CELL)
    try:
        for cells in reader:
            grid.append((line, cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell has more than {MAX_CELL:,} characters"
        else:
            cause = 'a quotation mark is not closed, or one inside a quoted cell is not doubled ("")'
        raise VlmevalError(f"{name}, line {line}: {cause}.") from error
    finally:
        csv.field_size_limit(limit)
    return grid


def _under_header(name: str, grids: Iterable[Grid], known: set[str]) -> list[TableRow]:
    """The rows below the header, which is the early row with the most known column names, on any sheet."""

    def fit(cells: list[str]) -> int:
        return len(known & set(map(column_key, cells)))

    filled = []
    for grid in grids:
        rows = [(line, cells) for line, cells in grid if any(map(str.strip, cells))]
        if rows:
            filled.append(rows)
    if not filled:
        return []
    headed = []
    for grid in filled:
        header_line, header = max(grid[:_HEADER_WITHIN], key=lambda row: fit(row[1]))
        headed.append((header_line, header, grid))
    best = max(fit(header) for _, header, _ in headed)
    if best == 0:
        _, first_row = filled[0][0]
        found = some((cell[:40] for cell in first_row), 8)
        raise VlmevalError(f"{name} has no header row with a column that is needed. Its first row is: {found}.")
    headed = [(line, header, grid) for line, header, grid in headed if fit(header) == best]
    if len(headed) > 1:
        raise VlmevalError(f"{name} has {len(headed)} sheets with such a table. Save the one to use on its own.")
    header_line, header, grid = headed[0]
    columns = [cell.strip() for cell in header]
    keys = [column_key(column) for column in columns]
    for column in known:
        if keys.count(column) > 1:
            raise VlmevalError(f"{name}, line {header_line}: the column {column} is there twice. Rename one.")
    rows = [(line, cells) for line, cells in grid if line > header_line and cells != header]
    refuse_all(list(_overlong(name, columns, rows)))
    return [
        TableRow(f"{name}, line {line}", dict(itertools.zip_longest(columns, cells[: len(columns)], fillvalue="")))
        for line, cells in rows
    ]


def _overlong(name: str, columns: list[str], rows: Grid) -> Iterator[str]:
    for line, cells in rows:
        if any(map(str.strip, cells[len(columns) :])) and not name.lower().endswith(".xlsx"):
            yield f"{name}, line {line}: {len(cells)} cells under {len(columns)} columns. Quote a cell that has commas."
