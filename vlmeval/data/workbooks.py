"""An Excel workbook's visible sheets, with each cell as the text that it shows."""

import datetime
import io
import re
import warnings
import zipfile
from typing import Any

from vlmeval.errors import VlmevalError, first_line

MAX_UNPACKED = 1 << 30


def read_sheets(name: str, content: bytes) -> list[list[tuple[int, list[str]]]]:
    import openpyxl

    try:
        if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_UNPACKED:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED >> 30} GB")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions that we do not read.
            book = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    except Exception as error:  # Zip, XML and openpyxl each raise their own.
        raise VlmevalError(f"{name} is not a readable .xlsx file: {first_line(error)}. Save it again.") from error
    return [_grid(name, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _grid(name: str, sheet: Any) -> list[tuple[int, list[str]]]:
    # Only the cells that exist: one stray format can make a sheet a million rows long.
    texts = {place: _text(name, cell) for place, cell in sheet._cells.items() if cell.value is not None}
    last_row, width = (max((place[axis] for place in texts), default=0) for axis in (0, 1))
    for merged in sheet.merged_cells.ranges:  # A category or picture merged down several rows is theirs all.
        for row in range(merged.min_row, min(merged.max_row, last_row) + 1):
            texts[row, merged.min_col] = texts.get((merged.min_row, merged.min_col), "")
    rows = sorted({row for row, _ in texts})
    return [(row, [texts.get((row, column), "") for column in range(1, width + 1)]) for row in rows]


def _text(name: str, cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value, shown = cell.value, cell.number_format
    if cell.data_type == "e":
        raise VlmevalError(f"{name}, cell {cell.coordinate}: it holds the error {value}. Mend or clear it.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return value.date().isoformat() if value.time() == datetime.time() else value.isoformat(" ")
    if isinstance(value, int | float):
        if re.fullmatch(r"0(\.0+)?%", shown):
            return f"{value * 100:.15g}%"
        return str(int(value)).zfill(len(shown) * (set(shown) == {"0"})) if value == int(value) else f"{value:.15g}"
    return str(unescape(str(value))).replace("\r\n", "\n")
