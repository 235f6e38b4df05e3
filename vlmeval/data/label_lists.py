"""An OCR data set's list: on each line a picture's path, a tab, and its text or PaddleOCR's boxes."""

import csv
import json
import re
from typing import Any, NamedTuple

from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.places import at_line
from vlmeval.data.table_types import Table, TableRow
from vlmeval.errors import VlmevalError

_ILLEGIBLE = ("###", "*")  # PaddleOCR's trainer ignores such a box.
_ASKS = re.compile("[?？]")
_BOXES = re.compile(r"""\s*\[\s*(\{.*["'](transcription|points)["']|\]\s*$)""")
_QUOTED = re.compile(r'\t"[^"]*(?:""|\t)(?:[^"]|"")*"(?:\t|$)')


class Box(NamedTuple):
    top: float
    bottom: float
    left: float
    text: str


def is_label_list(text: str) -> bool:
    """It has no header, and opens with a picture's path and a tab."""
    first_line = re.search(r"(?m)^.*\S.*", text)
    path, tab, _ = (first_line[0] if first_line else "").partition("\t")
    return bool(tab) and path.strip('" ').lower().endswith(PICTURE_SUFFIXES)


def label_table(name: str, text: str, encoding: str) -> Table:
    rows = []
    illegible = 0
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        place = at_line(name, number)
        cells = {"image": "", "answer": ""} | dict(zip(("image", "answer", "category"), tab_cells(line), strict=False))
        if _BOXES.match(cells["answer"]):
            cells["answer"] = _transcription(place, cells["answer"])
            if not cells["answer"]:
                illegible += 1
                continue
        rows.append(TableRow(place, cells))
    if 2 * sum("category" in row.cells and bool(_ASKS.search(row.cells["answer"])) for row in rows) > len(rows):
        raise VlmevalError(
            "{file} has questions, but no header. Name its columns first: image, question and answer.", file=name
        )
    return Table(rows, encoding, labels=True, illegible=illegible)


def tab_cells(line: str) -> list[str]:
    """A quotation mark is part of the text, unless it is plainly a spreadsheet's."""
    if line.startswith('"') or _QUOTED.search(line):
        return next(csv.reader([line], delimiter="\t"))
    return line.split("\t")


def _transcription(place: str, cell: str) -> str:
    """The boxes' texts as they are read: line by line, and from the left. They are listed as they were drawn."""
    try:
        boxes = [_box(one) for one in json.loads(cell) if one["transcription"].strip() not in ("", *_ILLEGIBLE)]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise VlmevalError(
            "{place}: the boxes must be JSON, each with a transcription and points.", place=place
        ) from error
    lines: list[list[Box]] = []
    for box in sorted(boxes):
        if lines and (box.top + box.bottom) / 2 <= lines[-1][0].bottom:
            lines[-1].append(box)
        else:
            lines.append([box])
    return "\n".join(" ".join(box.text for box in sorted(line, key=lambda box: box.left)) for line in lines)


def _box(written: dict[str, Any]) -> Box:
    xs = [float(x) for x, _ in written["points"]]
    ys = [float(y) for _, y in written["points"]]
    return Box(min(ys), max(ys), min(xs), written["transcription"].strip())
