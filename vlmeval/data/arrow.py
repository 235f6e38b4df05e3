"""Rows from Parquet and Arrow, whose pictures stay on disk until they are needed."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from vlmeval.errors import ItemError
from vlmeval.records import Picture
from vlmeval.task import Source

Row = dict[str, Any]


def parquet_rows(path: Path, source: Source) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        pictures = [name for name in source.pictures if name in file.schema_arrow.names]
        # An image's `path` shows whether the cell is empty, without reading its bytes.
        columns = [f"{name}.path" if name in pictures else name for name in file.schema_arrow.names]
        for group in range(file.num_row_groups):
            for index, row in enumerate(file.read_row_group(group, columns).to_pylist()):
                for name in pictures:
                    if name in row and row[name] is None:
                        continue
                    cell = functools.partial(_parquet_cell, path, path.stat().st_mtime_ns, group, name, index)
                    label = f"{name} of {path.name}, group {group}, row {index}"
                    row[name] = Picture(label, functools.partial(_cell_bytes, cell))
                yield row


def table_rows(table: Any, source: Source) -> list[Row]:
    """Of a table from `datasets`, which is memory-mapped."""
    pictures = [name for name in source.pictures if name in table.column_names]
    rows: list[Row] = table.drop_columns(pictures).to_pylist()
    for name in pictures:
        column = table.column(name)
        for index, (row, present) in enumerate(zip(rows, column.is_valid().to_pylist(), strict=True)):
            if present:
                cell = functools.partial(_arrow_cell, column, index)
                row[name] = Picture(f"{name} of {source.repo}, row {index}", functools.partial(_cell_bytes, cell))
            else:
                row[name] = None
    return rows


def absent_picture(name: str) -> Picture:
    """Stands in for a picture that the copy lacks. Reading it fails that item alone."""
    return Picture(name, functools.partial(_cell_bytes, lambda: None))


def _parquet_cell(path: Path, version: int, group: int, name: str, index: int) -> Any:
    return _parquet_column(path, version, group, name)[index].as_py()


@functools.lru_cache(maxsize=8)
def _parquet_column(path: Path, version: int, group: int, name: str) -> Any:
    """One row group's pictures. `version` only keys the cache, so that a rewritten file is read again."""
    import pyarrow.parquet as pq

    # As a dictionary, a picture that many rows repeat is held once.
    with pq.ParquetFile(path, read_dictionary=[f"{name}.bytes"]) as file:
        return file.read_row_group(group, [name]).column(0)


def _arrow_cell(column: Any, index: int) -> Any:
    return column[index].as_py()


def _cell_bytes(cell: Callable[[], Any]) -> bytes:
    image = cell() or {}
    if not image.get("bytes"):
        raise ItemError("This copy of the data set does not hold the item's picture.")
    return bytes(image["bytes"])
