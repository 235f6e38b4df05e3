"""Decide which cell a floating picture belongs to, or say why that is unclear."""

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from vlmeval.data.xlsx.pictures import Edge, Floating
from vlmeval.data.xlsx.sheets import LOST_PICTURE, Sheet, Sizes

_MOST = 0.6  # Of a picture's height. Nearer to a half, the rows may be sized otherwise on the user's screen.
_GRAZE = 0.1  # Of a row's height.
_SNAP = 3 * 9525  # EMU: three pixels.
_LAST_INDEX = 1 << 20
_UNCLEAR = "it is unclear which row its picture belongs to. Move or shrink it into one row, or merge the rows' cells"
_ALONE = "its picture is beside no row of data. Move it into its row, or delete it"
_HIDDEN = "its picture is in a hidden row, so its place is unclear. Show all rows, and save the file again"

Address = tuple[int, int]
"""A row and a column."""


class _Unplaced(Exception):
    """Why a picture has no row."""


@dataclass(frozen=True)
class _Spot:
    picture: Floating
    column: int
    lengths: dict[int, float]
    """How much of its height lies in each row. Merged rows count as their first."""
    start: int
    pasted: bool
    """It starts at the top of the row `start`, as one does that was pasted there or added by a script."""


def place_pictures(
    pictures: list[Floating], sheet: Sheet, header: int, data: Collection[int]
) -> tuple[dict[Address, list[bytes]], dict[Address, str]]:
    """Each cell's pictures in reading order, and the faults. `header` and `data` are the table's row numbers."""
    spots = [_spot(picture, sheet) for picture in pictures]
    owned = {spot.start if spot.pasted else _fullest(spot) for spot in spots}
    by_cell: dict[Address, list[_Spot]] = defaultdict(list)
    faults = {}
    for spot in spots:
        if _is_logo(spot, header):
            continue
        try:
            by_cell[_row(spot, sheet, header, data, owned), spot.column].append(spot)
        except _Unplaced as error:
            faults[spot.start, spot.column] = str(error)
    placed = {}
    for place, found in by_cell.items():
        found.sort(key=functools.cmp_to_key(functools.partial(_reading_order, sheet)))
        placed[place] = [spot.picture.content or b"" for spot in found]
    return placed, faults


def _spot(picture: Floating, sheet: Sheet) -> _Spot:
    widths = _lengths(picture.columns, sheet.widths)
    width = sum(widths.values())
    # A wide picture hangs over the columns to its right, so it takes the first that it really lies in.
    lying_in = (column for column, length in widths.items() if 2 * length >= min(width, sheet.widths.of(column)))
    column = next(lying_in, max(widths, key=widths.__getitem__, default=picture.columns[0].number))
    heights = _lengths(picture.rows, sheet.heights)
    top = picture.rows[0]
    start = next(iter(heights), top.number)
    lengths: dict[int, float] = defaultdict(float)
    for row, height in heights.items():
        lengths[sheet.first_row(row, column)] += height
    pasted = start == top.number and top.offset <= _SNAP
    return _Spot(picture, column, dict(lengths), sheet.first_row(start, column), pasted)


def _lengths(edges: tuple[Edge, Edge], sizes: Sizes) -> dict[int, float]:
    """How much of the stretch between two edges lies in each row or column."""
    start, end = edges
    begin: float = start.offset
    finish = end.offset + sum(map(sizes.of, range(start.number, min(end.number, _LAST_INDEX))))
    lengths = {}
    index = start.number
    while finish > 0 and index <= _LAST_INDEX:
        size = sizes.of(index)
        length = min(finish, size) - max(begin, 0)
        if length > 0:
            lengths[index] = length
        begin -= size
        finish -= size
        index += 1
    return lengths


def _fullest(spot: _Spot) -> int | None:
    """The row that holds most of the picture, if one does."""
    height = sum(spot.lengths.values())
    return next((row for row, length in spot.lengths.items() if length >= _MOST * height), None)


def _is_logo(spot: _Spot, header: int) -> bool:
    if spot.start >= header:
        return False
    above = sum(length for row, length in spot.lengths.items() if row <= header)
    return 2 * above >= sum(spot.lengths.values()) or (spot.pasted and _fullest(spot) is None)


def _row(spot: _Spot, sheet: Sheet, header: int, data: Collection[int], owned: set[int | None]) -> int:
    """`owned` are the rows that have a picture of their own."""
    if not spot.picture.content:
        raise _Unplaced(LOST_PICTURE)
    if not spot.lengths or not sheet.heights.of(spot.picture.rows[0].number):
        raise _Unplaced(_HIDDEN)
    if (fullest := _fullest(spot)) is not None:
        if fullest not in data:
            raise _Unplaced(_ALONE)
        if spot.pasted and spot.start != fullest and spot.start in data:
            raise _Unplaced(_UNCLEAR)
        return fullest
    touched = [row for row, length in spot.lengths.items() if row in data and length > _GRAZE * sheet.heights.of(row)]
    if not touched:
        raise _Unplaced(_ALONE)
    # Scripts leave rows low, so that each picture hangs over the next ones. A row with none might share this one.
    if spot.pasted and spot.start in data and all(row in owned for row in touched):
        return spot.start
    # Among empty rows, it belongs to the one row of data that it lies beside.
    if len(touched) == 1 and spot.start > header and 2 * spot.lengths[touched[0]] > sheet.heights.of(touched[0]):
        return touched[0]
    raise _Unplaced(_UNCLEAR)


def _reading_order(sheet: Sheet, one: _Spot, other: _Spot) -> int:
    """Top to bottom where one starts below the middle of the other, and else left to right."""
    down = _distance(other.picture.rows[0], one.picture.rows[0], sheet.heights)
    upper = other if down > 0 else one
    if 2 * abs(down) > sum(upper.lengths.values()):
        return round(down)
    return round(_distance(other.picture.columns[0], one.picture.columns[0], sheet.widths))


def _distance(start: Edge, end: Edge, sizes: Sizes) -> float:
    if end.number < start.number:
        return -_distance(end, start, sizes)
    return sum(map(sizes.of, range(start.number, end.number))) + end.offset - start.offset
