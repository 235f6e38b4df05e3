"""The table in an Excel or WPS workbook: which sheet has it, and its rows."""

import contextlib
from collections.abc import Iterator

from vlmeval.data.headers import known_names
from vlmeval.data.places import at_sheet
from vlmeval.data.table_types import Table, column_key
from vlmeval.data.xlsx.grids import Grid, find_grid, grid_rows
from vlmeval.data.xlsx.pictures import floating_pictures
from vlmeval.data.xlsx.sheets import Sheet, Workbook
from vlmeval.errors import VlmevalError, first_line, some, suggestion
from vlmeval.languages import tr

_ABOUT_ITEMS = {"id", "index", "category", "编号", "序号", "类别", "分类", "题型", "类型"}
"""A sheet with only such columns is a legend or a summary, and no rival to the one with the questions."""


def read_workbook(name: str, content: bytes, known: set[str], wanted: str | None) -> Table:
    with _reading(name):
        book = Workbook(content)
        visible = [book.sheet(title) for title in book.visible]
        filled = [sheet.name for sheet in visible if sheet.rows or book.package.links(sheet.part, "drawing")]
        candidates = visible if wanted is None else [_named(name, book, visible, wanted)]
    grid = _only_table(name, candidates, known)
    if grid is None:
        return Table([])
    title = grid.sheet.name
    with _reading(name):
        floating = floating_pictures(book.package, grid.sheet.part)
    place = at_sheet(name, title) if len(book.parts) > 1 else name
    others = tuple(other for other in filled if other != title)
    return Table(grid_rows(name, place, grid, floating, known), sheet=title, other_sheets=others)


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except VlmevalError:
        raise
    except Exception as error:  # Zip, XML and a part that contradicts another each raise their own.
        raise VlmevalError(
            "{file} is not a readable .xlsx file: {error!t}. Save it again.", file=name, error=first_line(error)
        ) from error


def _named(name: str, book: Workbook, visible: list[Sheet], wanted: str) -> Sheet:
    """A hidden sheet too, since the user asks for it."""
    matching = [title for title in book.parts if column_key(title) == column_key(wanted)]
    if not matching:
        raise VlmevalError(
            "{file} has no sheet {sheet}.{hint} It has {sheets}.",
            file=name,
            sheet=wanted,
            hint=suggestion(wanted, book.parts),
            sheets=some(book.parts, 20),
        )
    title = wanted if wanted in matching else matching[0]
    return next((sheet for sheet in visible if sheet.name == title), None) or book.sheet(title)


def _only_table(name: str, sheets: list[Sheet], known: set[str]) -> Grid | None:
    """Two known names make a table, since notes may hold one by chance. Where no sheet has two, one does."""
    grids = [grid for sheet in sheets if (grid := find_grid(sheet, known))]
    grids = [grid for grid in grids if grid.lines] or grids
    if not grids:
        return None
    fits = [min(len(known_names(grid.header, known - _ABOUT_ITEMS)), 2) for grid in grids]
    if not any(fits):
        return max(grids, key=lambda grid: len(grid.lines))
    tables = [grid for grid, fit in zip(grids, fits, strict=True) if fit == max(fits)]
    if len(tables) > 1 and tables[0].lines:
        found = [tr("{sheet} (header in line {line})", sheet=grid.sheet.name, line=grid.header_line) for grid in tables]
        raise VlmevalError(
            "{file} has {count} sheets with such a table: {sheets}. Pick one with --sheet NAME.",
            file=name,
            count=len(tables),
            sheets=some(found, 20),
        )
    return tables[0]
