"""Rows from Parquet and Arrow, whose pictures stay on disk until they are needed."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmeval.errors import ItemError
from vlmeval.records import Picture
from vlmeval.task import Source

Row = dict[str, Any]
_ROWS_PER_PART = 1000


def parquet_parts(path: Path, source: Source) -> Iterator[list[Row]]:
    """The rows of each row group."""
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        pictures = [name for name in source.pictures if name in file.schema_arrow.names]
        # An image's `path` shows whether the cell is empty, without reading its bytes.
        columns = [f"{name}.path" if name in pictures else name for name in file.schema_arrow.names]
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, columns).to_pylist()
            for name in pictures:
                column = functools.partial(_parquet_column, path, path.stat().st_mtime_ns, group, name)
                for index, row in enumerate(rows):
                    if row.get(name, True) is not None:
                        row[name] = Picture(f"{name} of {path.name}, group {group}, row {index}", _Cell(column, index))
            yield rows


def table_parts(table: Any, source: Source) -> Iterator[list[Row]]:
    """Of a table from `datasets`, which is memory-mapped."""
    pictures = [name for name in source.pictures if name in table.column_names]
    for start in range(0, len(table), _ROWS_PER_PART):
        part = table.slice(start, _ROWS_PER_PART)
        rows: list[Row] = part.drop_columns(pictures).to_pylist()
        for name in pictures:
            column = functools.partial(part.column, name)
            for index, (row, present) in enumerate(zip(rows, column().is_valid().to_pylist(), strict=True)):
                label = f"{name} of {source.repo}, row {start + index}"
                row[name] = Picture(label, _Cell(column, index)) if present else None
        yield rows


@dataclass(frozen=True, slots=True)
class _Cell:
    """Reads a picture's bytes. There may be one for each of 200,000 rows, so it is small."""

    column: Callable[[], Any]
    index: int

    def __call__(self) -> bytes:
        image = self.column()[self.index].as_py() or {}
        return bytes(image.get("bytes") or _absent())


def absent_picture(name: str) -> Picture:
    """Stands in for a picture that the copy lacks. Reading it fails that item alone."""
    return Picture(name, _absent)


def _absent() -> bytes:
    raise ItemError("This copy of the data set does not hold the item's picture.")


@functools.lru_cache(maxsize=8)
def _parquet_column(path: Path, version: int, group: int, name: str) -> Any:
    """One row group's pictures. `version` only keys the cache, so that a rewritten file is read again."""
    import pyarrow.parquet as pq

    # As a dictionary, a picture that many rows repeat is held once.
    with pq.ParquetFile(path, metadata=_footer(path, version), read_dictionary=[f"{name}.bytes"]) as file:
        return file.read_row_group(group, [name], use_threads=False).column(0)


@functools.lru_cache(maxsize=2)
def _footer(path: Path, version: int) -> Any:
    """It lists every row group, so reading it for each would take quadratic time."""
    import pyarrow.parquet as pq

    return pq.read_metadata(path)
