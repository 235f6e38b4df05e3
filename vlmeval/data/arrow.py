"""Rows from Parquet and Arrow files, whose pictures stay on disk until they are needed."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmeval.data.columns import CellError
from vlmeval.data.picture_cells import picture_in
from vlmeval.errors import ItemError
from vlmeval.languages import tr
from vlmeval.records import Picture
from vlmeval.task import Source

Row = dict[str, Any]
_ROWS_PER_PART = 1000


def are_readable(files: Sequence[str | Path]) -> bool:
    """Without `datasets`, which takes seconds to start, a dozen requests for each subject, and a second copy."""
    return bool(files) and all(Path(file).suffix in (".parquet", ".arrow") for file in files)


def parts(path: Path, source: Source, folder: Path | None = None) -> Iterator[list[Row]]:
    """The rows, some at a time. A cell that only names its picture names a file in `folder`."""
    read = _parquet_parts if path.suffix == ".parquet" else _arrow_parts
    return read(path, source, folder or path.parent)


def batches(path: Path, size: int) -> Iterator[Any]:
    """The file as it is, in Arrow batches."""
    import pyarrow.parquet as pq

    if path.suffix == ".parquet":
        with pq.ParquetFile(path) as file:
            yield from file.iter_batches(size)
    else:
        yield from _mapped(path).to_batches(size)


def _parquet_parts(path: Path, source: Source, folder: Path) -> Iterator[list[Row]]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        pictures = [name for name in source.pictures if name in file.schema_arrow.names]
        others = [name for name in file.schema_arrow.names if name not in pictures]
        leaves = _leaves(file.metadata)
        # An image's `path`, if it has one, shows whether the cell is empty without reading its bytes.
        paths = [f"{name}.path" for name in pictures if f"{name}.path" in leaves]
        for group in range(file.num_row_groups):
            table = file.read_row_group(group, others + paths, use_threads=False)  # In small groups, threads only cost.
            rows = table.select(others).to_pylist()
            for name in pictures:
                column = functools.partial(_parquet_column, path, path.stat().st_mtime_ns, group, name)
                outline = table.column(name) if f"{name}.path" in paths else column()
                _add_pictures(rows, name, _Column(column, folder), outline, f"{path.name}, group {group}")
            yield rows


def _arrow_parts(path: Path, source: Source, folder: Path) -> Iterator[list[Row]]:
    table = _mapped(path)
    pictures = [name for name in source.pictures if name in table.column_names]
    for start in range(0, len(table), _ROWS_PER_PART):
        part = table.slice(start, _ROWS_PER_PART)
        rows: list[Row] = part.drop_columns(pictures).to_pylist()
        for name in pictures:
            column = functools.partial(part.column, name)
            _add_pictures(rows, name, _Column(column, folder), column(), path.name, start)
        yield rows


def _mapped(path: Path) -> Any:
    """`datasets` writes Arrow's stream format, and other programs its file format."""
    import pyarrow as pa

    file = pa.memory_map(str(path))
    opener = pa.ipc.open_file if file.read_at(6, 0) == b"ARROW1" else pa.ipc.open_stream
    return opener(file).read_all()


@dataclass(frozen=True, slots=True)
class _Column:
    read: Callable[[], Any]
    folder: Path


@dataclass(frozen=True, slots=True)
class _Cell:
    """Reads a picture's bytes. There may be one for each of 200,000 rows, so it is small."""

    column: _Column
    index: int
    place_in_list: int | None = None

    def __call__(self) -> bytes:
        stored = self.column.read()[self.index]
        if isinstance(stored, bytes):
            return stored
        if self.place_in_list is not None:
            stored = stored[self.place_in_list]
        try:
            return picture_in(self.column.folder, stored.as_py(), tr("this item")).read()
        except CellError:
            return _absent()


def _add_pictures(rows: list[Row], name: str, column: _Column, outline: Any, place: str, start: int = 0) -> None:
    """Give each row its picture, a list of them, or None. `outline` is the column, or a lighter one of its shape."""
    import pyarrow as pa
    import pyarrow.compute as pc

    is_list = isinstance(outline.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    counts = pc.list_value_length(outline) if is_list else outline.is_valid()
    for index, count in enumerate(counts.to_pylist()):
        label = f"{name} of {place}, row {start + index}"
        if is_list:
            rows[index][name] = [Picture(f"{label}, picture {n}", _Cell(column, index, n)) for n in range(count or 0)]
        else:
            rows[index][name] = Picture(label, _Cell(column, index)) if count else None


def absent_picture(name: str) -> Picture:
    """Stands in for a picture that the copy lacks. Reading it fails that item alone."""
    return Picture(name, _absent)


def _absent() -> bytes:
    raise ItemError("This copy of the data set does not hold the item's picture.")


@functools.lru_cache(maxsize=8)
def _parquet_column(path: Path, version: int, group: int, name: str) -> Any:
    """One row group's cells of pictures. `version` only keys the cache, so that a rewritten file is read again."""
    import pyarrow.parquet as pq

    footer = _footer(path, version)
    leaves = _leaves(footer)
    # As a dictionary, a picture that many rows repeat is held once.
    repeated = [leaf for leaf in leaves if leaf in (name, f"{name}.bytes")]
    with pq.ParquetFile(path, metadata=footer, read_dictionary=repeated) as file:
        column = file.read_row_group(group, [name], use_threads=False).column(0)
    return (f"{name}.bytes" in leaves and f"{name}.path" in leaves and _contents(column)) or column


def _contents(images: Any) -> list[bytes] | None:
    """Each image's bytes, if all of them are in the file. Arrow takes longer to give a cell than to read it."""
    import pyarrow as pa

    contents: list[bytes] = []
    for chunk in images.chunks:
        stored = chunk.field("bytes")
        if chunk.null_count or stored.null_count or not isinstance(stored, pa.DictionaryArray):
            return None
        distinct = stored.dictionary.to_pylist()
        if not all(content and isinstance(content, bytes) for content in distinct):
            return None
        contents += map(distinct.__getitem__, stored.indices.to_pylist())
    return contents


def _leaves(footer: Any) -> list[str]:
    """Parquet's own columns, such as `image.bytes` and `image.path`."""
    return [footer.schema.column(at).path for at in range(footer.num_columns)]


@functools.lru_cache(maxsize=2)
def _footer(path: Path, version: int) -> Any:
    """It lists every row group, so reading it for each would take quadratic time."""
    import pyarrow.parquet as pq

    return pq.read_metadata(path)
