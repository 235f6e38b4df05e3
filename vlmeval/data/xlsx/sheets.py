"""A workbook's sheets, with each cell as the text that it shows. Only the cells that exist cost anything."""

import bisect
import re
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_ISO8601, to_excel
from openpyxl.utils.escape import unescape

from vlmeval.data.xlsx.formats import format_codes, number_text, string_text
from vlmeval.data.xlsx.package import Package, is_set, reference, tag
from vlmeval.data.xlsx.pictures import placed_pictures, wps_pictures
from vlmeval.languages import tr

_POINT = 12_700  # EMU.
_CHARACTER = 7 * 9525  # A column's width is counted in digits of the default font, each 7 pixels wide.
_LAST_COLUMN = 16_384
_WPS_PICTURE = re.compile(r'=?(?:_xlfn\.)?DISPIMG\(\s*"([^"]+)"')
_NO_VALUE = "its formula has no stored value. Open the file in Excel or WPS, and save it"
LOST_PICTURE = "its picture is not stored in the workbook. Insert it again"


class Cell(NamedTuple):
    text: str = ""
    picture: bytes | None = None
    fault: str = ""
    """Why it cannot be used. That matters only if the table turns out to hold it."""


class Merge(NamedTuple):
    rows: range
    columns: range


@dataclass
class Sizes:
    """The heights of rows or the widths of columns, in EMU. A hidden one has none."""

    default: float
    own: dict[int, float] = field(default_factory=dict)

    def of(self, index: int) -> float:
        return self.own.get(index, self.default)


@dataclass
class Sheet:
    name: str
    part: str
    rows: dict[int, dict[int, Cell]] = field(default_factory=dict)
    """By row and column, from 1. Every row shows something."""
    merges: list[Merge] = field(default_factory=list)
    heights: Sizes = field(default_factory=lambda: Sizes(15 * _POINT))
    widths: Sizes = field(default_factory=lambda: Sizes(9 * _CHARACTER))
    _merges_by_column: dict[int, list[Merge]] = field(default_factory=dict)

    def merge_at(self, row: int, column: int) -> Merge | None:
        if column not in self._merges_by_column:
            crossing = [merge for merge in self.merges if column in merge.columns]
            self._merges_by_column[column] = sorted(crossing, key=lambda merge: merge.rows.start)
        merges = self._merges_by_column[column]
        after = bisect.bisect_right(merges, row, key=lambda merge: merge.rows.start)
        return merges[after - 1] if after and row in merges[after - 1].rows else None

    def first_row(self, row: int, column: int) -> int:
        """Where the cell starts, if it is merged with those above."""
        merge = self.merge_at(row, column)
        return merge.rows.start if merge else row


class Workbook:
    def __init__(self, content: bytes) -> None:
        package = Package(content)
        self.package = package
        part = package.linked("", "officeDocument") or "xl/workbook.xml"
        book = package.xml(part)
        links = package.links(part, "worksheet")
        listed = [sheet for sheet in book.iterfind("{*}sheets/{*}sheet") if reference(sheet, "id") in links]
        if not listed:
            raise ValueError(tr("it has no sheets"))
        self.parts = {sheet.attrib["name"]: links[reference(sheet, "id")] for sheet in listed}
        self.visible = [sheet.attrib["name"] for sheet in listed if sheet.get("state", "visible") == "visible"]
        self._strings = [_string(item) for item in package.xml(package.linked(part, "sharedStrings")).iterfind("{*}si")]
        self._codes = dict(enumerate(format_codes(package.xml(package.linked(part, "styles")))))
        self._epoch = MAC_EPOCH if is_set(book.find("{*}workbookPr"), "date1904") else WINDOWS_EPOCH
        self._uncalculated = is_set(book.find("{*}calcPr"), "fullCalcOnLoad")
        self._wps_pictures = wps_pictures(package)
        self._placed_pictures = placed_pictures(package)

    def sheet(self, name: str) -> Sheet:
        sheet = Sheet(name, self.parts[name])
        formulas: dict[tuple[int, int], str] = {}
        line = 0
        with self.package.open(sheet.part) as file:
            for _, element in iterparse(file):
                # An embedded object's anchor has a `row` too, in the namespace of drawings.
                if tag(element) == "row" and "spreadsheetDrawing" not in element.tag:
                    line = int(float(element.get("r", line + 1)))
                    self._read_row(sheet, line, element, formulas)
                    element.clear()
                else:
                    _read_layout(sheet, element)
        # XlsxWriter, and so pandas, stores 0 for every formula and asks Excel to calculate them on opening.
        if self._uncalculated and set(formulas.values()) == {"0"}:
            for line, column in formulas:
                sheet.rows.setdefault(line, {})[column] = Cell("=", fault=_NO_VALUE)
        _drop_covered(sheet)
        return sheet

    def _read_row(self, sheet: Sheet, line: int, row: Element, formulas: dict[tuple[int, int], str]) -> None:
        """Add the row to `sheet`, and the values stored for its formulas to `formulas`."""
        if is_set(row, "hidden"):
            sheet.heights.own[line] = 0
        elif height := row.get("ht"):
            sheet.heights.own[line] = float(height) * _POINT
        cells = {}
        column = 0
        for element in row:
            if tag(element) != "c":
                continue
            column = coordinate_to_tuple(element.attrib["r"])[1] if "r" in element.attrib else column + 1
            if not len(element):  # It has a style and no content.
                continue
            children = {tag(child): child for child in element}
            cells[column] = self._cell(element, children)
            if "f" in children and "v" in children and cells[column].picture is None:
                formulas[line, column] = children["v"].text or ""
        if _shows_anything(cells):
            sheet.rows[line] = cells

    def _cell(self, element: Element, children: dict[str, Element]) -> Cell:
        kind = element.get("t", "n")
        stored = (children["v"].text or "") if "v" in children else ""
        formula = (children["f"].text or "") if "f" in children else ""
        if kind == "s" and stored:
            stored = self._strings[int(stored)]
        elif kind == "inlineStr" and "is" in children:
            stored = _string(children["is"])
        elif kind == "str":
            stored = _unescaped(stored)
        if found := _WPS_PICTURE.match(formula) or _WPS_PICTURE.match(stored):
            return self._picture(self._wps_pictures.get(found[1], ""))
        if part := self._placed_pictures.get(element.get("vm", "")):
            return self._picture(part)
        if kind == "e" and stored:
            return Cell(stored, fault=tr("it holds the error {error}. Mend or clear it", error=stored))
        gave_empty_text = kind in ("s", "str") and "v" in children
        if "f" in children and not stored and not gave_empty_text:
            return Cell(f"={formula}", fault=_NO_VALUE)
        return Cell(self._text(kind, stored, self._codes.get(int(element.get("s") or 0), "General")))

    def _picture(self, part: str) -> Cell:
        content = self.package.picture(part)
        return Cell(fault=LOST_PICTURE) if content is None else Cell(picture=content)

    def _text(self, kind: str, stored: str, code: str) -> str:
        if not stored:
            return ""
        if kind == "b":
            return "true" if stored in ("1", "true") else "false"
        if kind == "d":
            days = to_excel(from_ISO8601(stored), self._epoch)
            return stored if code == "General" else number_text(days, code, self._epoch)
        if kind == "n":
            value = int(stored) if stored.lstrip("-").isdigit() else float(stored)
            return number_text(value, code, self._epoch)
        return string_text(stored, code)


def _shows_anything(row: dict[int, Cell]) -> bool:
    return any(cell.text.strip() or cell.picture is not None or cell.fault for cell in row.values())


def _drop_covered(sheet: Sheet) -> None:
    """A merged cell shows its first value alone, though the cells that it covers may keep theirs."""
    if not sheet.merges:
        return
    for line, row in list(sheet.rows.items()):
        for column in list(row):
            merge = sheet.merge_at(line, column)
            if merge and (line, column) != (merge.rows.start, merge.columns.start):
                del row[column]
        if not _shows_anything(row):
            del sheet.rows[line]


def _read_layout(sheet: Sheet, element: Element) -> None:
    name = tag(element)
    if name == "mergeCell":
        left, top, right, bottom = range_boundaries(element.attrib["ref"])
        sheet.merges.append(Merge(range(top, bottom + 1), range(left, right + 1)))
    elif name == "sheetFormatPr":
        sheet.heights.default = float(element.get("defaultRowHeight", 0)) * _POINT or sheet.heights.default
        sheet.widths.default = float(element.get("defaultColWidth", 0)) * _CHARACTER or sheet.widths.default
    elif name == "col" and "min" in element.attrib:
        width = float(element.get("width", 0)) * _CHARACTER or sheet.widths.default
        last = min(int(element.get("max", 0)), _LAST_COLUMN)
        for column in range(int(element.attrib["min"]), last + 1):
            sheet.widths.own[column] = 0 if is_set(element, "hidden") else width


def _string(item: Element) -> str:
    """Its text, or its runs of formatted text, without the phonetic guide."""
    pieces = [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
    return _unescaped("".join(piece.text or "" for piece in pieces))


def _unescaped(text: str) -> str:
    """A character that XML cannot hold is stored like `_x000D_`."""
    return str(unescape(text)).replace("\r\n", "\n")
