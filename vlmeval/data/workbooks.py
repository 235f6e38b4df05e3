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
    """For each sheet, the rows that hold anything, each with its number."""
    import openpyxl

    try:
        entries = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(entry.file_size for entry in entries) > MAX_UNPACKED:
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
    last_row = max((row for row, _ in texts), default=0)
    width = max((column for _, column in texts), default=0)
    for merged in sheet.merged_cells.ranges:  # A category or picture merged down several rows is theirs all.
        for row in range(merged.min_row, min(merged.max_row, last_row) + 1):
            texts[row, merged.min_col] = texts.get((merged.min_row, merged.min_col), "")
    grid = []
    for row in sorted({row for row, _ in texts}):
        cells = [texts.get((row, column), "") for column in range(1, width + 1)]
        grid.append((row, cells))
    return grid


def _text(name: str, cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if cell.data_type == "e":
        raise VlmevalError(f"{name}, cell {cell.coordinate}: it holds the error {value}. Mend or clear it.")
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):
        return value.date().isoformat() if value.time() == datetime.time() else value.isoformat(" ")
    if isinstance(value, int | float):
        return _number(value, cell.number_format)
    return str(unescape(str(value))).replace("\r\n", "\n")


def _number(value: float, number_format: str) -> str:
    """To the 15 digits that Excel keeps, so that 0.1 + 0.2 is `0.3`."""
    if re.fullmatch(r"0(\.0+)?%", number_format):
        return f"{value * 100:.15g}%"
    if value != int(value):
        return f"{value:.15g}"
    if set(number_format) == {"0"}:  # The format 000 shows 7 as 007.
        return str(int(value)).zfill(len(number_format))
    return str(int(value))
