"""The rows of a Parquet file."""

from typing import Any, BinaryIO

from vlmeval.data.table_types import TableRow
from vlmeval.errors import VlmevalError, first_line

_BUFFER = 1 << 16  # Bytes. With no buffer, Arrow reads a row group's whole column, which may be gigabytes.
_BATCH = 64  # Rows.


def parquet_rows(name: str, file: BinaryIO, limit: int | None = None) -> list[TableRow]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows: list[dict[str, Any]] = []
    try:
        reader = pq.ParquetFile(file, buffer_size=_BUFFER, pre_buffer=False)
        for batch in reader.iter_batches(batch_size=min(limit or _BATCH, _BATCH), use_threads=False):
            rows.extend(batch.to_pylist())
            if limit is not None and len(rows) >= limit:
                break
    except (pa.ArrowException, OSError, ValueError) as error:
        raise VlmevalError(f"{name} is not a readable Parquet file: {first_line(error)}.") from error
    return [TableRow(f"{name}, row {number}", cells) for number, cells in enumerate(rows[:limit], 1)]
