"""Read a training file's rows one at a time, and copy each to one of two files of the same format."""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import msgspec

from vlmeval.data.caption_files import is_annotation_file, is_numbered_list
from vlmeval.data.decoding import GBK, decode, encoding_of
from vlmeval.data.parquet_tables import batches, open_parquet, refusing_damage
from vlmeval.data.places import at_item, at_line, at_row
from vlmeval.data.table_types import TableRow
from vlmeval.data.tables import JSON_SUFFIXES, unreadable
from vlmeval.errors import VlmevalError, first_line
from vlmeval.languages import tr
from vlmeval.remedies import shell_line

_HEAD = 1 << 16  # Bytes, which show a file's encoding and layout.
_ROW_GROUP = 16 << 20  # Bytes. A writer holds a whole row group.
_AS_JSONL = 'Save it as JSONL, with a row such as {"text": "..."} or {"image": "a.jpg", "caption": "..."} on each line.'


class Format(Protocol):
    def rows(self) -> Iterator[tuple[TableRow | None, float]]:
        """Each with the share of the file that has been read. A blank line is None, and a broken one has no cells."""

    def copy(self, sides: Iterator[bool], targets: Sequence[Path]) -> None:
        """`sides` has, for each of `rows`, the index of its target."""


def open_format(path: Path) -> Format:
    if path.is_dir():
        raise VlmevalError(
            "{path} is a folder. Name a JSONL, JSON or Parquet file, such as its metadata.jsonl.", path=path
        )
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError as error:
        raise unreadable(path, error) from error
    if path.suffix.lower() == ".parquet":
        return Parquet(path)
    if is_annotation_file(path) or is_numbered_list(path):
        raise VlmevalError(
            "{path} is in COCO's, Karpathy's or Flickr's layout, which cannot be split. {remedy!t}",
            path=path,
            remedy=_AS_JSONL,
        )
    encoding = encoding_of(head.rpartition(b"\n")[0] or head)
    if path.suffix.lower() not in JSON_SUFFIXES:
        raise VlmevalError(
            "{path} is not a JSONL, JSON or Parquet file. {remedy}", path=path, remedy=_how_to_convert(path, encoding)
        )
    if head.decode(encoding, "ignore").lstrip().startswith("["):
        return JsonArray(path)
    if encoding.startswith(("utf-16", "utf-32")):
        raise VlmevalError(
            "{path} is in {encoding}, which trainers do not read. Save it as UTF-8.",
            path=path,
            encoding=encoding.upper(),
        )
    return JsonLines(path, GBK if encoding == GBK else "utf-8")


def _how_to_convert(path: Path, encoding: str) -> str:
    readers = {
        ".csv": f'read_csv(sys.argv[1], sep=None, engine="python", encoding="{encoding}"',
        ".tsv": f'read_table(sys.argv[1], encoding="{encoding}"',
        ".xlsx": "read_excel(sys.argv[1]",
    }
    if path.suffix.lower() not in readers:
        return tr(_AS_JSONL)
    code = (
        f"import sys, pandas; pandas.{readers[path.suffix.lower()]}, dtype=str, keep_default_na=False)"
        '.to_json(open(sys.argv[2], "x", encoding="utf-8"), orient="records", lines=True, force_ascii=False)'
    )
    command = shell_line(["python", "-c", code, str(path), str(path.with_suffix(".jsonl"))])
    return tr("Write its cells as JSONL, and split that:") + f"\n  {command}"


def _cells(text: str) -> dict[str, Any]:
    try:
        content = json.loads(text.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}


class JsonLines:
    """Lines are copied byte for byte."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path = path
        self._encoding = encoding

    def rows(self) -> Iterator[tuple[TableRow | None, float]]:
        size = os.path.getsize(self._path)
        done = 0
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                done += len(line)
                text = line.decode(self._encoding, "replace")
                row = TableRow(at_line(self._path, number), _cells(text))
                yield (None if text.isspace() else row), done / size

    def copy(self, sides: Iterator[bool], targets: Sequence[Path]) -> None:
        with self._path.open("rb") as file, contextlib.ExitStack() as stack:
            outputs = [stack.enter_context(target.open("wb")) for target in targets]
            for line, side in zip(file, sides, strict=False):
                outputs[side].write(line)


class JsonArray:
    """As Alpaca and LLaVA have. Their trainers read it whole, and so do we. Each item keeps its spelling."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _items(self) -> list[msgspec.Raw]:
        text, _ = decode(str(self._path), self._path.read_bytes())
        try:
            return msgspec.json.decode(text, type=list[msgspec.Raw])
        except (msgspec.DecodeError, RecursionError) as error:
            raise VlmevalError(
                "{path} is not a valid JSON array: {error!t}.", path=self._path, error=first_line(error)
            ) from error

    def rows(self) -> Iterator[tuple[TableRow | None, float]]:
        listed = self._items()
        for number, item in enumerate(listed, 1):
            yield TableRow(at_item(self._path, number), _cells(bytes(item).decode())), number / len(listed)

    def copy(self, sides: Iterator[bool], targets: Sequence[Path]) -> None:
        parts: tuple[list[msgspec.Raw], ...] = ([], [])
        for item, side in zip(self._items(), sides, strict=False):
            parts[side].append(item)
        for target, part in zip(targets, parts, strict=True):
            target.write_bytes(b"[\n%b\n]\n" % b",\n".join(part))


class Parquet:
    """The copies have its schema, metadata and compression, in small row groups."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def rows(self) -> Iterator[tuple[TableRow | None, float]]:
        with refusing_damage(str(self._path)), open_parquet(self._path) as reader:
            total = reader.metadata.num_rows
            listed = (cells for batch in batches(reader) for cells in batch.to_pylist())
            for number, cells in enumerate(listed, 1):
                yield TableRow(at_row(self._path, number), cells), number / total

    def copy(self, sides: Iterator[bool], targets: Sequence[Path]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with contextlib.ExitStack() as stack:
            reader = stack.enter_context(open_parquet(self._path))
            schema = reader.schema_arrow
            codec = reader.metadata.row_group(0).column(0).compression.replace("UNCOMPRESSED", "NONE")
            writers = [stack.enter_context(pq.ParquetWriter(target, schema, compression=codec)) for target in targets]
            waiting: tuple[list[Any], ...] = ([], [])
            sizes = [0, 0]

            def flush(side: int) -> None:
                if waiting[side]:
                    writers[side].write_table(pa.Table.from_batches(waiting[side], schema))
                waiting[side].clear()
                sizes[side] = 0

            for batch in batches(reader):
                chosen = list(itertools.islice(sides, len(batch)))
                for side in set(chosen):
                    part = batch.filter([one == side for one in chosen])
                    waiting[side].append(part)
                    sizes[side] += part.nbytes
                    if sizes[side] >= _ROW_GROUP:
                        flush(side)
            flush(0)
            flush(1)
