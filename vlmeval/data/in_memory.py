"""Rows that a program holds, as the table that a file of them would give: dicts, a DataFrame or a `Dataset`."""

import contextlib
import datetime
import decimal
import math
import os
import re
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from vlmeval.data.columns import CellError
from vlmeval.data.json_tables import MAX_NESTING
from vlmeval.data.pictures import encode
from vlmeval.data.places import fault_at
from vlmeval.data.table_types import Table, TableRow
from vlmeval.errors import VlmevalError, first_line, refuse_all, some

UNNAMED = "rows"
_EXACT = 2**53  # A float holds every whole number below it.


@dataclass(frozen=True, eq=False)
class Rows:
    """A copy of a program's table, which stands where a file's path would."""

    name: str
    table: Table = field(repr=False)

    @property
    def path(self) -> Path:
        """As Python names what is no file. Its folder is the working one, where pictures' paths start."""
        return Path(f"<{self.name}>")

    def __str__(self) -> str:
        return str(self.path)


def is_table(given: object) -> bool:
    """Whether it is a DataFrame or a data set. A list may be of rows or of other things."""
    return (
        _is(given, "pandas", "DataFrame") or _is(given, "datasets", "Dataset", "IterableDataset") or _has_splits(given)
    )


def _has_splits(given: object) -> bool:
    return _is(given, "datasets", "DatasetDict", "IterableDatasetDict")


def _is(given: object, module: str, *classes: str) -> bool:
    """Without a slow import: whoever has such an object has imported its module."""
    return any(isinstance(given, getattr(sys.modules.get(module), name, ())) for name in classes)


def read_rows(given: Any, name: str = UNNAMED) -> Rows:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .+()（）-]{0,59}(?<![ .])", name):  # It names files too.
        raise VlmevalError(
            "{name!r} cannot name a task. Use up to 60 letters, digits, spaces, dots and hyphens.", name=name
        )
    indexer = ".iloc" if _is(given, "pandas", "DataFrame") else ""
    rows = []
    problems = []
    for at, record in enumerate(_records(given, name)):
        place = f"{name}{indexer}[{at}]"
        try:
            cells = _cells(record)
        except CellError as error:
            problems.append(fault_at(place, error))
            continue
        if any(cell is not None for cell in cells.values()):  # A file's blank lines are passed over too.
            rows.append(TableRow(place, cells))
    refuse_all(problems)
    if not rows:
        raise VlmevalError("{file} has no rows of data.", file=f"<{name}>")
    return Rows(name, Table(rows, in_memory=True))


def _records(given: Any, name: str) -> Sequence[Any]:
    if _has_splits(given):
        raise VlmevalError(
            "This data set has the splits {splits}. Pass one, as in data['SPLIT'].", splits=some(map(str, given))
        )
    if _is(given, "datasets", "IterableDataset"):
        raise VlmevalError("An IterableDataset may have no end. Pass some of its rows, as in list(data.take(1000)).")
    if _is(given, "datasets", "Dataset"):
        return _dataset_records(given)
    if _is(given, "pandas", "DataFrame"):
        return _frame_records(given, name)
    if isinstance(given, list | tuple | Iterator):
        return list(given)
    kind = type(given).__name__
    raise VlmevalError(
        "<{name}> must be a list of dicts, a pandas DataFrame or a datasets.Dataset, not {kind}.", name=name, kind=kind
    )


def _frame_records(frame: Any, name: str) -> list[dict[Any, Any]]:
    """An index that has a name was a column, as after `set_index("id")`. One that has none only counts rows."""
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    for repeated in frame.columns[frame.columns.duplicated()]:
        raise VlmevalError(
            "{place}: the column {column} is there twice. Rename one.", place=f"<{name}>", column=repeated
        )
    # Column by column, since pandas would give a row's numbers one type.
    columns = [_column(frame.iloc[:, at], name) for at in range(frame.shape[1])]
    return [dict(zip(frame.columns, cells, strict=True)) for cells in zip(*columns, strict=True)]


def _column(series: Any, name: str) -> list[Any]:
    """pandas makes floats of whole numbers if a column has gaps. They are whole again here."""
    cells = [None if is_gap else cell for cell, is_gap in zip(series.array, series.isna(), strict=True)]
    filled = [cell for cell in cells if cell is not None]
    if series.dtype.kind != "f" or not all(float(cell).is_integer() for cell in filled):
        return cells
    if any(abs(cell) >= _EXACT for cell in filled):
        raise VlmevalError(
            "<{name}>: as floats, the numbers in {column} lost digits. Read them with dtype=str.",
            name=name,
            column=series.name,
        )
    return [None if cell is None else int(cell) for cell in cells]


def _dataset_records(dataset: Any) -> list[Any]:
    """Pictures stay as they are stored, so that they are those of its file. A transform has to decode them."""
    records = dataset if dataset.format["type"] == "custom" else dataset.to_list()
    features = dataset.features
    return [_as_meant(record, features) for record in records]


def _as_meant(cell: Any, feature: Any) -> Any:
    """A `ClassLabel` by its name, at any depth. -1 stands for a label that is withheld."""
    inner = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
    if isinstance(cell, list):
        return [_as_meant(one, inner) for one in cell]
    if isinstance(cell, dict) and isinstance(inner, dict):
        return {key: _as_meant(one, inner.get(key)) for key, one in cell.items()}
    if isinstance(cell, int) and _is(inner, "datasets", "ClassLabel"):
        return inner.int2str(cell) if cell >= 0 else None
    if isinstance(cell, float) and getattr(inner, "dtype", "") == "float32":
        return np.float32(cell)
    return cell


def _cells(record: Any) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        raise CellError("expected a dict, but found {kind}", kind=type(record).__name__)
    cells = {}
    for column, cell in record.items():
        try:
            cells[str(column)] = plain(cell)
        except CellError as error:
            raise CellError("the column {column} {fault}", column=column, fault=error) from error
    return cells


def plain(cell: Any, depth: int = 0) -> Any:
    """A copy, in the types that a Parquet file's reader gives. Every kind of missing value is None."""
    if depth > MAX_NESTING:
        raise CellError("is nested more than {depth} deep", depth=MAX_NESTING)
    if cell is None or _is(cell, "pandas.api.typing", "NAType", "NaTType"):
        return None
    if isinstance(cell, float | np.floating):
        return None if math.isnan(cell) else float(str(cell))  # A float32's 0.1 is otherwise 0.10000000149.
    if isinstance(cell, np.generic):
        return plain(cell.item())
    if isinstance(cell, str | int | bytes):
        return cell
    if isinstance(cell, Mapping):
        return {str(key): plain(one, depth + 1) for key, one in cell.items()}
    if isinstance(cell, list | tuple):
        return [plain(one, depth + 1) for one in cell]
    if isinstance(cell, Image.Image):
        return _picture_bytes(cell)
    if isinstance(cell, np.ndarray) or _is(cell, "torch", "Tensor"):
        if cell.ndim > 2:  # Nothing says whether it is RGB or BGR, or how it was scaled.
            raise CellError("holds an array of pixels. Give a PIL image, a picture's bytes or its path")
        return plain(list(cell) if cell.ndim else cell.item(), depth)
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")  # pandas has no type for a date alone.
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta | decimal.Decimal | uuid.UUID):
        return str(cell)
    raise CellError(
        "holds a {kind}. Make it a text, a number, a list or a dict, or leave it out", kind=type(cell).__name__
    )


def _picture_bytes(image: Image.Image) -> bytes:
    """Its file's, unless it was changed since it was opened. Otherwise its pixels, with no loss."""
    try:
        upright = ImageOps.exif_transpose(image)
        with contextlib.suppress(OSError), Image.open(path := getattr(image, "filename", "")) as saved:
            if ImageOps.exif_transpose(saved) == upright:
                return Path(path).read_bytes()
        if upright.mode in ("I", "F"):  # PNG would clip them.
            return encode(upright, "TIFF")
        return encode(upright.convert("RGB") if upright.mode in ("CMYK", "YCbCr", "HSV") else upright)
    except (OSError, ValueError, AttributeError, AssertionError) as error:  # The last two, if its file was closed.
        raise CellError(
            "holds a picture that cannot be read ({error}). Give its path", error=first_line(error)
        ) from error
