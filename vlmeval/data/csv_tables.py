"""The rows of a CSV or TSV file, whatever separates its cells."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from vlmeval.data.headers import HEADER_WITHIN, Texts, column_names, find_header, known_names, named_cells
from vlmeval.data.places import at_line, fault_at
from vlmeval.data.table_types import TableRow
from vlmeval.errors import VlmevalError, refuse_all, some
from vlmeval.languages import tr

MAX_CELL = 64_000_000  # Characters: a 48 MB picture in base64.
_OPENING = 100_000  # Characters in which the header is looked for.

Grid = list[tuple[int, list[str]]]
"""Rows of cells, each with its line number."""


def separated_rows(name: str, text: str, known: set[str]) -> list[TableRow]:
    text = text.replace("\0", "")  # Python 3.10 refuses a NUL.
    separator, skipped = _layout(name, text, known)
    body = text.split("\n", skipped)[skipped]  # A title may hold stray quotes.
    spaced = f"{separator} " in body[:_OPENING].partition("\n")[0]
    try:
        grid = _grid(name, body, skipped, delimiter=separator, skipinitialspace=spaced, strict=True)
    except VlmevalError:
        if separator != "\t":
            raise
        # Much TSV quotes nothing.
        grid = _grid(name, body, skipped, delimiter=separator, quoting=csv.QUOTE_NONE)
    if line := _stray_quote(grid, text.split("\n"), separator, spaced):
        unquoted = _grid(name, body, skipped, delimiter=separator, quoting=csv.QUOTE_NONE)
        if separator != "\t" or len({len(cells) for _, cells in unquoted}) > 1 or _quotes_cells(unquoted):
            raise VlmevalError(
                "{place}: a quotation mark opens a cell that takes in the next lines, though they look like rows. Put "
                'that cell in quotes and double its own (""), or save the table as .xlsx.',
                place=at_line(name, line),
            )
        grid = unquoted
    if not grid:
        return []
    header_line, header = grid[0]
    names = column_names(at_line(name, header_line), _by_column(header), known)
    rows = [(line, cells) for line, cells in grid if cells != header]
    problems = list(_overlong(name, header, rows, separator))
    if problems and not known_names(names, known):
        raise VlmevalError(
            "{file} has no header row with a column that is needed. Line {line} is: {cells}. Name the columns in the "
            "first line, and quote a cell that has commas.",
            file=name,
            line=header_line,
            cells=some((cell[:40] for cell in header), 8),
        )
    refuse_all(problems)
    return [TableRow(at_line(name, line), named_cells(_by_column(cells), names)) for line, cells in rows]


def _stray_quote(grid: Grid, lines: list[str], separator: str, spaced: bool) -> int:
    """The line of a quotation mark that pairs with one in a later row, and so makes one cell of all between, or 0.

    A file in which some cell of several lines is plainly one was written by a program that knows how to quote.
    """
    between = re.compile(re.escape(separator) + ("" if spaced or separator == "\t" else "(?! )"))  # Not as in prose.
    suspects = []
    for line, cells in grid:
        if breaks := [cell.count("\n") for cell in cells if "\n" in cell]:
            spanned = filter(str.strip, lines[line - 1 : line + sum(breaks)])
            are_rows = [len(between.split(one)) == len(grid[0][1]) > 1 for one in spanned]
            if len(breaks) > 1 or not are_rows[0] or 2 * sum(are_rows) <= len(are_rows):
                return 0
            suspects.append(line)
    return next(iter(suspects), 0)


def _quotes_cells(unquoted: Grid) -> bool:
    return any(len(cell) > 1 and cell[0] == cell[-1] == '"' for _, cells in unquoted for cell in cells)


def _layout(name: str, text: str, known: set[str]) -> tuple[str, int]:
    """The separator, and the number of lines above the header."""
    lines = [(at, line) for at, line in enumerate(text[:_OPENING].split("\n")) if line.strip(" \t,;")]
    lines = lines[: 2 * HEADER_WITHIN]
    plain = "\t,;" if name.lower().endswith(".tsv") else ",\t;"
    # With no known name to go by, the separator is the one that most lines have.
    usual = max(plain, key=lambda separator: sum(separator in line for _, line in lines))
    layouts = []
    rows = []
    for at, line in lines:
        splits = {separator: _split(line, separator) for separator in plain + "|，"}
        fits = {separator: len(known_names(cells, known)) for separator, cells in splits.items()}
        separator = max(fits, key=fits.__getitem__) if any(fits.values()) else usual
        if any(splits[separator].values()):
            layouts.append((separator, at))
            rows.append(splits[separator])
    if not rows:
        return usual, 0
    return layouts[find_header(rows, known)]


def _split(line: str, separator: str) -> Texts:
    """One line's cells, however its quotes are broken."""
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return _by_column([cell.strip().strip("\"'").strip() for cell in cells])


def _by_column(cells: list[str]) -> Texts:
    return dict(enumerate(cells, 1))


def _grid(name: str, text: str, skipped: int, **dialect: Any) -> Grid:
    """The rows that hold anything."""
    reader = csv.reader(io.StringIO(text), **dialect)
    grid: Grid = []
    line = skipped + 1
    limit = csv.field_size_limit(MAX_CELL)
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                grid.append((line, cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = tr("a cell has more than {limit:,} characters", limit=MAX_CELL)
        else:
            cause = tr('a quotation mark is not closed, or one inside a quoted cell is not doubled ("")')
        raise VlmevalError(fault_at(at_line(name, line), cause)) from error
    finally:
        csv.field_size_limit(limit)
    return grid


def _overlong(name: str, header: list[str], rows: Grid, separator: str) -> Iterator[str]:
    mark = {",": "comma", "\t": "tab"}.get(separator, separator)
    for line, cells in rows:
        if not any(map(str.strip, cells[len(header) :])):
            continue
        if len(header) == 1:
            yield tr(
                "{place}: the only column is {column}, but a {mark!t} splits this line into {count} cells. Put the "
                'whole text in quotes ("..."), or name the other columns.',
                place=at_line(name, line),
                column=header[0].strip(),
                mark=mark,
                count=len(cells),
            )
        else:
            yield tr(
                "{place}: {count} cells under {columns} columns. Quote a cell that has commas.",
                place=at_line(name, line),
                count=len(cells),
                columns=len(header),
            )
