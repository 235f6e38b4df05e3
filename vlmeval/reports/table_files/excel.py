"""A table as an Excel workbook. Numbers are numbers, so an SD and an interval's ends have columns of their own."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, Side
from openpyxl.utils import get_column_letter
from rich.cells import cell_len

from vlmeval.languages import tr
from vlmeval.reports.formatting import one_line
from vlmeval.reports.model_table import Cell, Grid

_HEADER = 2  # Its row, under the caption.
_LINE = 16  # Points.


def render(grid: Grid) -> bytes:
    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title = "table"
    _put(sheet.cell(1, 1), Cell(grid.caption, bold=True))
    columns = list(_columns(grid))
    for at, (title, cells) in enumerate(columns, 1):
        alignment = Alignment("right" if at > 1 else "left", "center", wrap_text=True)
        top = sheet.cell(_HEADER, at)
        _put_text(top, "\n".join(map(one_line, title)))
        top.alignment = alignment
        top.border = Border(top=Side("medium"), bottom=Side("thin"))
        for row, cell in enumerate(cells, _HEADER + 1):
            _put(sheet.cell(row, at), cell)
            sheet.cell(row, at).alignment = alignment
        sheet.cell(_HEADER + len(cells), at).border = Border(bottom=Side("medium"))
        texts = [*title, *(cell.text + cell.sign for cell in cells)]
        sheet.column_dimensions[get_column_letter(at)].width = min(max(map(cell_len, texts)) + 4, 60)
    sheet.row_dimensions[_HEADER].height = _LINE * max(len(title) for title, _ in columns)
    for row, note in enumerate(grid.notes, _HEADER + len(grid.rows) + 2):
        _put(sheet.cell(row, 1), Cell(note))

    sheet.freeze_panes = sheet.cell(_HEADER + 1, 2)
    sheet.page_setup.paperSize = sheet.PAPERSIZE_A4
    sheet.page_setup.orientation = "landscape"
    sheet.page_setup.fitToHeight = 0
    sheet.sheet_properties.pageSetUpPr.fitToPage = True
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _columns(grid: Grid) -> Iterator[tuple[list[str], list[Cell]]]:
    for at, title in enumerate(grid.header):
        cells = [row[at] for row in grid.rows]
        yield title, cells
        spreads = {
            tr("SD"): [cell.sd for cell in cells],
            tr("95% low"): [cell.interval[0] if cell.interval else None for cell in cells],
            tr("95% high"): [cell.interval[1] if cell.interval else None for cell in cells],
        }
        for name, numbers in spreads.items():
            if any(number is not None for number in numbers):
                yield [name], [_like(cell, number) for cell, number in zip(cells, numbers, strict=True)]


def _like(cell: Cell, number: float | None) -> Cell:
    """With as many decimals."""
    return Cell("") if number is None else replace(cell, number=number, bold=False, sign="")


def _put(box: Any, cell: Cell) -> None:
    box.font = Font(name="Calibri", size=11, bold=cell.bold)
    if cell.number is not None:
        box.value = cell.number
        box.number_format = _format(cell)
    elif cell.text:
        _put_text(box, one_line(f"{cell.text} ({cell.sign})" if cell.sign else cell.text))


def _put_text(box: Any, text: str) -> None:
    """openpyxl would take `=1+1` for a formula, and so would Excel once the cell is edited."""
    box.value = text
    box.data_type = "s"
    box.quotePrefix = True


def _format(cell: Cell) -> str:
    """It shows the number as the other formats do, with its sign: `+0.0"*";-0.0"*"`."""
    decimals = re.search(r"\.\d+", cell.text)
    digits = "0." + "0" * (len(decimals[0]) - 1) if decimals else "0"
    shown = f'{digits}"{cell.sign}"' if cell.sign else digits
    return f"+{shown};-{shown}" if cell.text.startswith("+") else shown
