"""The rows of a Parquet file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from vlmeval.data.places import at_row
from vlmeval.data.table_types import TableRow
from vlmeval.errors import VlmevalError, first_line

_BUFFER = 1 << 16  # Bytes. With no buffer, Arrow reads a row group's whole column, which may be gigabytes.
_BATCH = 64  # Rows.


def parquet_rows(name: str, file: BinaryIO, limit: int | None = None) -> list[TableRow]:
    rows: list[dict[str, Any]] = []
    with refusing_damage(name):
        for batch in batches(open_parquet(file), min(limit or _BATCH, _BATCH)):
            rows.extend(batch.to_pylist())
            if limit is not None and len(rows) >= limit:
                break
    return [TableRow(at_row(name, number), cells) for number, cells in enumerate(rows[:limit], 1)]


def open_parquet(file: BinaryIO | Path) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False)


def batches(reader: Any, size: int = _BATCH) -> Iterator[Any]:
    yield from reader.iter_batches(batch_size=size, use_threads=False)


@contextlib.contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise VlmevalError(
            "{file} is not a readable Parquet file: {error!t}.", file=name, error=first_line(error)
        ) from error
