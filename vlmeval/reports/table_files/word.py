"""A three-line table (三线表) on an A4 page, as a Word document."""

import io
import math
from typing import Any

import docx
from docx.document import Document
from docx.enum.section import WD_ORIENT
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT, WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Mm, Pt
from docx.table import _Cell
from docx.text.paragraph import Paragraph
from docx.text.run import Run

from vlmeval.languages import tr
from vlmeval.reports.formatting import one_line
from vlmeval.reports.model_table import Cell, Grid
from vlmeval.reports.table_files.paper import SMALL, Page, name_lines, pages

_SHORT_SIDE, _LONG_SIDE, _MARGIN = Mm(210), Mm(297), Mm(25)
_LARGEST, _SMALLEST = 10.5, 6.5  # Points: 五号 and 小六. A table that needs smaller type turns the page.
_THICK, _THIN = 12, 6  # Eighths of a point.


def render(grid: Grid) -> bytes:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    parts = list(pages(grid))
    section = document.sections[0]
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = _MARGIN
    section.page_width, section.page_height = _SHORT_SIDE, _LONG_SIDE
    if min(_type_size(page, _SHORT_SIDE) for page in parts) < _SMALLEST:
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = _LONG_SIDE, _SHORT_SIDE
    for page in parts:
        _add_page(document, page, section.page_width)
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def _type_size(page: Page, page_width: int) -> float:
    """The largest that fits, in Word's steps of half a point."""
    digit = (page_width - 2 * _MARGIN) / Pt(1) / sum(page.widths)
    return min(math.floor(4 * digit) / 2, _LARGEST)


def _add_page(document: Document, page: Page, page_width: int) -> None:
    grid, size = page.grid, _type_size(page, page_width)
    caption = _spaced(document.add_paragraph(), WD_ALIGN_PARAGRAPH.CENTER, 6)
    caption.paragraph_format.keep_with_next = True
    _add_text(caption, grid.caption, _LARGEST).bold = True

    table = document.add_table(1 + len(grid.rows), len(grid.header))
    table.alignment = WD_TABLE_ALIGNMENT.CENTER
    table.autofit = False
    margins = _element("tblCellMar")
    margins.extend(_element(side, w=20, type="dxa") for side in ("left", "right"))
    table._tbl.tblPr.insert_element_before(margins, "w:tblLook")
    header, *rows = table.rows
    header._tr.get_or_add_trPr().append(_element("tblHeader"))
    for column, width in zip(table.columns, page.widths, strict=True):
        column.width = Pt((page_width - 2 * _MARGIN) / Pt(1) * width / sum(page.widths))
        for box in column.cells:
            box.width = column.width

    for at, (box, title) in enumerate(zip(header.cells, grid.header, strict=True)):
        _rule(box, top=_THICK, bottom=_THIN)
        _add_lines(_paragraph_of(box, at), title, size)
    for box in rows[-1].cells:
        _rule(box, bottom=_THICK)
    for row, cells in zip(rows, grid.rows, strict=True):
        for at, (box, cell) in enumerate(zip(row.cells, cells, strict=True)):
            _add_cell(_paragraph_of(box, at), cell, size, page.stacked)

    notes = _spaced(document.add_paragraph(), WD_ALIGN_PARAGRAPH.LEFT, 4)
    _add_text(notes, tr("Note: {text}", text=tr(" ").join(grid.notes)), min(size, 9))


def _add_cell(paragraph: Paragraph, cell: Cell, size: float, stacked: bool) -> None:
    last = _add_lines(paragraph, name_lines(cell.text, stacked) if stacked else [cell.text], size)
    last.bold = cell.bold
    if cell.sign:
        last = _add_text(paragraph, cell.sign, size)
        last.font.superscript = True
    if cell.spread and stacked:
        last.add_break()
        _add_text(paragraph, cell.spread, SMALL * size)
    elif cell.spread:
        last.add_text(" ")
        _add_text(paragraph, cell.spread, SMALL * size)


def _add_lines(paragraph: Paragraph, lines: list[str], size: float) -> Run:
    for line in lines[:-1]:
        _add_text(paragraph, line, size).add_break()
    return _add_text(paragraph, lines[-1], size)


def _add_text(paragraph: Paragraph, text: str, size: float) -> Run:
    """The fonts are set on the text and not in a style, so that they survive pasting into a thesis."""
    run = paragraph.add_run(one_line(text))
    run.font.size = Pt(size)
    run.font.name = "Times New Roman"
    properties = run._r.get_or_add_rPr()
    properties.get_or_add_rFonts().set(qn("w:eastAsia"), "宋体")
    properties.append(_element("lang", eastAsia="zh-CN"))
    return run


def _paragraph_of(box: _Cell, column: int) -> Paragraph:
    box.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.CENTER
    return _spaced(box.paragraphs[0], WD_ALIGN_PARAGRAPH.CENTER if column else WD_ALIGN_PARAGRAPH.LEFT, 2)


def _spaced(paragraph: Paragraph, alignment: WD_ALIGN_PARAGRAPH, points: int) -> Paragraph:
    paragraph.alignment = alignment
    paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = Pt(points)
    paragraph.paragraph_format.line_spacing = 1
    return paragraph


def _rule(box: _Cell, **sides: int) -> None:
    """python-docx has no call for borders. The schema wants them before the cell's alignment."""
    borders = _element("tcBorders")
    borders.extend(_element(side, val="single", sz=size, color="000000") for side, size in sides.items())
    box._tc.get_or_add_tcPr().append(borders)


def _element(name: str, **attributes: object) -> Any:
    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): str(value) for key, value in attributes.items()})
