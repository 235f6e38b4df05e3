"""The table on one sheet: its header, and each row once with its merged cells and pictures."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vlmeval.data.headers import HEADER_WITHIN, column_letters, column_names, find_header, named_cells
from vlmeval.data.places import Place, at_line, at_sheet, fault_at
from vlmeval.data.table_types import TableRow, column_key
from vlmeval.data.xlsx.pictures import Floating
from vlmeval.data.xlsx.placing import Address, place_pictures
from vlmeval.data.xlsx.sheets import LOST_PICTURE, Cell, Sheet
from vlmeval.errors import refuse_all
from vlmeval.languages import tr

_PICTURE_COLUMN = "image"
_DEEPEST_HEADER = 3  # Rows.


@dataclass(frozen=True)
class Grid:
    sheet: Sheet
    header_line: int
    header: dict[int, str]
    lines: list[int]
    """The rows of data. One that only continues the merged cells above it is none."""


def find_grid(sheet: Sheet, known: set[str]) -> Grid | None:
    """None if the sheet has no text."""
    lines = sorted(sheet.rows)
    opening = list(itertools.islice((line for line in lines if _words(sheet.rows[line])), HEADER_WITHIN))
    if not opening:
        return None
    first = opening[find_header([_words(sheet.rows[line]) for line in opening], known)]
    top, bottom = _header_lines(sheet, first, known)
    header: dict[int, str] = {}
    for line in lines:
        if top <= line <= bottom:
            header |= _words(sheet.rows[line])
    # The header may be repeated on each printed page.
    repeats = (header, _words(sheet.rows[first]))
    data = [line for line in lines if line > bottom and _words(sheet.rows[line]) not in repeats]
    return Grid(sheet, first, header, data)


def _header_lines(sheet: Sheet, line: int, known: set[str]) -> tuple[int, int]:
    """Its first and last. It may be two rows deep: 选项 above A, B, C and D, beside a 题目 that is merged down."""
    top = line
    bottom = line
    for merge in sheet.merges:
        cell = sheet.rows.get(merge.rows.start, {}).get(merge.columns.start, Cell())
        if line in merge.rows and len(merge.rows) <= _DEEPEST_HEADER and column_key(cell.text) in known:
            top = min(top, merge.rows.start)
            bottom = max(bottom, merge.rows[-1])
    return top, bottom


def grid_rows(name: str, place: str, grid: Grid, floating: list[Floating], known: set[str]) -> list[TableRow]:
    """`place` opens each row's place, and `name` is the file's."""
    sheet = grid.sheet
    names = column_names(at_line(place, grid.header_line), grid.header, known)
    placed, faults = place_pictures(floating, sheet, grid.header_line, set(grid.lines))
    cells = {line: dict(sheet.rows[line]) for line in grid.lines}
    pictures: dict[int, dict[int, list[bytes]]] = defaultdict(lambda: defaultdict(list))
    for line, row in cells.items():
        for column, cell in row.items():
            if cell.picture is not None:
                pictures[line][column].append(cell.picture)
    for (line, column), found in placed.items():
        merge = sheet.merge_at(line, column)
        pictures[line][merge.columns.start if merge else column].extend(found)
    for line, column, source in _merged_down(grid):  # A category or picture merged down several rows is theirs all.
        cells[line][column] = sheet.rows.get(source, {}).get(column, Cell())
        if column in pictures[source]:
            pictures[line][column] = pictures[source][column]
    faults |= dict(_cell_faults(grid, names))
    faults |= dict(_split_rows(grid, names, known))
    refuse_all([fault_at(_at_cell(name, sheet, *address), tr(fault)) for address, fault in sorted(faults.items())])
    return [TableRow(at_line(place, line), _row(cells[line], pictures[line], names)) for line in grid.lines]


def _at_cell(name: str, sheet: Sheet, line: int, column: int) -> Place:
    return Place("{file}, cell {at}", at_sheet(name, sheet.name), f"{column_letters(column)}{line}")


def _words(row: dict[int, Cell]) -> dict[int, str]:
    return {column: cell.text for column, cell in row.items() if cell.text.strip()}


def _merged_down(grid: Grid) -> Iterator[tuple[int, int, int]]:
    """Each cell of data that continues a merged one: its row, its column, and the row where that starts."""
    for merge in grid.sheet.merges:
        start = bisect.bisect_right(grid.lines, merge.rows.start)
        stop = bisect.bisect_left(grid.lines, merge.rows.stop)
        for line in grid.lines[start:stop]:
            yield line, merge.columns.start, merge.rows.start


def _cell_faults(grid: Grid, names: dict[int, str]) -> Iterator[tuple[Address, str]]:
    """An error in a title, or in workings beside the table, does no harm."""
    for line in (grid.header_line, *grid.lines):
        for column, cell in grid.sheet.rows[line].items():
            if cell.fault and (column in names or cell.fault == LOST_PICTURE):
                yield (line, column), cell.fault


def _split_rows(grid: Grid, names: dict[int, str], known: set[str]) -> Iterator[tuple[Address, str]]:
    """A row that shares its question and answer with the one above, and adds only a remark, would count twice."""
    needed = {column for column, name in names.items() if column_key(name) in known}
    shared: dict[int, set[int]] = defaultdict(set)
    for line, column, _ in _merged_down(grid):
        shared[line].add(column)
    for line, columns in shared.items():
        row = grid.sheet.rows[line]
        own = {column for column, cell in row.items() if cell.text.strip() or cell.picture}
        if own and len(columns & needed) > 1 and not own & needed:
            yield (line, min(own)), "the rest of its row is merged with the row above. Give each item one row"


def _row(cells: dict[int, Cell], pictures: dict[int, list[bytes]], names: dict[int, str]) -> dict[str, Any]:
    row = named_cells({column: cell.text for column, cell in cells.items()}, names)
    without_column = {}
    for column, found in sorted(pictures.items()):
        if column in names and not row[names[column]].strip():
            row[names[column]] = _one_or_all(found)
        else:
            without_column[column] = found
    if not without_column:
        return row
    key = next((name for name in row if column_key(name) == _PICTURE_COLUMN), _PICTURE_COLUMN)
    taken = row.get(key, "")
    if isinstance(taken, str) and not taken.strip():
        row[key] = _one_or_all(list(itertools.chain.from_iterable(without_column.values())))
        return row
    for column, found in without_column.items():  # Such as previews beside a column of paths.
        row[f"(picture in column {column_letters(column)})"] = _one_or_all(found)
    return row


def _one_or_all(pictures: list[bytes]) -> bytes | list[bytes]:
    return pictures[0] if len(pictures) == 1 else list(pictures)
