"""Fit a table to an A4 page, for Word and LaTeX alike. Widths are counted in digits, each half an em."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rich.cells import cell_len, chop_cells

from vlmeval.languages import tr
from vlmeval.reports.formatting import one_line, tagged
from vlmeval.reports.model_table import MOST_COLUMNS, Cell, Grid

SMALL = 0.8
"""The size of an SD or an interval, beside its score's."""
_ROOM = 100  # 16 cm, at 9 points.
_GAP = 1.5  # Between columns.
_LINES = 40  # Of a page.
_TITLE = 10  # A crowded table breaks longer titles.


@dataclass(frozen=True)
class Page:
    grid: Grid
    stacked: bool
    """Each SD or interval stands under its score, since there is no room beside it."""
    widths: list[float]


def pages(grid: Grid) -> Iterator[Page]:
    """One, unless the table has more than about ten tasks or twenty rows."""
    caption = grid.caption
    for start in range(1, len(grid.header), MOST_COLUMNS):
        columns = [0, *range(start, min(start + MOST_COLUMNS, len(grid.header)))]
        groups = [[[row[at] for at in columns] for row in group] for group in grid.groups]
        part = replace(grid, header=[grid.header[at] for at in columns], groups=groups)
        stacked = sum(_widths(part, stacked=False)) > _ROOM
        if stacked:
            header = [[line for text in title for line in _wrapped(text, _TITLE)] for title in part.header]
            part = replace(part, header=header)
        most = _LINES // 2 if stacked else _LINES
        for first in range(0, len(part.rows), most):
            shown = replace(part, caption=caption, groups=_between(part, first, first + most))
            yield Page(shown, stacked, _widths(part, stacked))
            caption = tagged(grid.caption, [tr("continued")])


def _between(grid: Grid, start: int, stop: int) -> list[list[list[Cell]]]:
    """Those rows, still in their groups."""
    groups = []
    for group in grid.groups:
        groups.append(group[max(start, 0) : max(stop, 0)])
        start -= len(group)
        stop -= len(group)
    return list(filter(None, groups))


def name_lines(text: str, stacked: bool) -> list[str]:
    return _wrapped(text, 16 if stacked else 40)


def _wrapped(text: str, width: int) -> list[str]:
    """Broken after a space, `_`, `-` or `/` where it can be."""
    lines = [""]
    for word in re.split(r"(?<=[ _/-])|(?=（)", one_line(text)):
        for piece in chop_cells(word, width + 2):
            if lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]


def _widths(grid: Grid, stacked: bool) -> list[float]:
    widths = []
    for at, title in enumerate(grid.header):
        cells = [_cell_width(row[at], stacked) for row in grid.rows]
        widths.append(max(*map(_width, title), *cells) + _GAP)
    return widths


def _cell_width(cell: Cell, stacked: bool) -> float:
    score = max(map(_width, name_lines(cell.text, stacked))) + len(cell.sign)
    spread = SMALL * _width(cell.spread)
    return max(score, spread) if stacked else score + spread


def _width(text: str) -> float:
    """Near enough for a book face, in which capitals are wide and punctuation is narrow."""
    wide = len(re.findall("[A-Zmw%&@Δ]", text))
    narrow = len(re.findall(r"[][ .,()-]", text))
    return cell_len(text) + 0.5 * wide - 0.4 * narrow
