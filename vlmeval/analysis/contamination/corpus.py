"""Stream a training corpus, in memory that does not grow with it."""

import functools
import gzip
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from vlmeval import notices
from vlmeval.data.decoding import encoding_of, unclear_encoding
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.errors import VlmevalError, first_line
from vlmeval.languages import enumerated, tr
from vlmeval.notices import Notice
from vlmeval.records import Picture

BLOCK = 1 << 17  # Characters: the arrays made from so many stay in the processor's cache.
_OVERLAP = 2000  # Characters that two blocks share, so that a match across the cut is whole in one of them.
_LONGEST_LINE = 256 << 20
_TEXT = (".txt", ".md", ".text")
_LINES = (".jsonl", ".ndjson")
_READABLE = (*_TEXT, *_LINES, ".parquet", *PICTURE_SUFFIXES)
_TEXT_FIELDS = ("text", "conversations", "messages", "content")
_TURN_FIELDS = ("reasoning_content", "content", "value", "text")
_PICTURE_FIELDS = ("image", "images", "image_bytes")


@dataclass(frozen=True)
class Passage:
    file: str
    line: int
    """The line or row at which it starts."""
    text: str
    multiline: bool = False
    """Its line breaks are the file's."""


@dataclass(frozen=True)
class CorpusFiles:
    searchable: list[Path]
    left_out: list[Path]
    """What else its folders hold, except what is hidden. An item may be in these, so the report must name them."""


def corpus_files(paths: Iterable[Path]) -> CorpusFiles:
    """These paths, and all that is in the folders among them."""
    searchable = []
    left_out = []
    for path in paths:
        found = []
        for entry in _entries(path) if path.is_dir() else [path]:
            if _is_searchable(entry):
                found.append(entry)
            elif not _is_hidden(entry, path):
                left_out.append(entry)
        if not found:
            raise VlmevalError(
                "The corpus {path} is missing, or holds no .txt, .jsonl, .parquet or picture file.", path=path
            )
        searchable += found
    return CorpusFiles(searchable, left_out)


def _entries(folder: Path) -> list[Path]:
    """Its files at any depth, and the folders that `rglob` passes over in silence: links, and closed ones."""

    def is_entered(entry: Path) -> bool:
        return os.path.isdir(entry) and not entry.is_symlink() and os.access(entry, os.R_OK | os.X_OK)

    return [entry for entry in sorted(folder.rglob("*")) if not is_entered(entry)]


def _is_searchable(entry: Path) -> bool:
    return _kind(entry) in _READABLE and os.path.isfile(entry)


def _is_hidden(entry: Path, folder: Path) -> bool:
    return any(part.startswith(".") for part in entry.relative_to(folder).parts)


def _kind(file: Path) -> str:
    """The suffix, under any compression: `.jsonl` for `train.JSONL.gz`."""
    return Path(file.name.lower().removesuffix(".gz")).suffix


def read_corpus(file: Path, pictures: bool, faults: list[Notice]) -> Iterator[Passage | Picture]:
    """`faults` gains a note if part of the file could not be searched."""
    kind = _kind(file)
    try:
        if kind in PICTURE_SUFFIXES:
            if pictures:
                yield Picture.from_file(file)
        elif kind in _TEXT:
            yield from _plain(file)
        elif kind == ".parquet":
            yield from _from_records(file, _parquet(file, pictures), pictures, faults)
        else:
            yield from _from_records(file, _json_lines(file), pictures, faults)
    except (OSError, EOFError, ValueError) as error:
        raise VlmevalError("The corpus {file} cannot be read: {error}.", file=file, error=first_line(error)) from error


def _open(file: Path) -> IO[str]:
    """Read as the wrong encoding, a corpus would seem clean."""
    opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
    with opener(file, "rb") as raw:
        start = raw.read(1 << 20)
    encoding = encoding_of(start)
    damaged = len(start.decode(encoding, "replace")) - len(start.decode(encoding, "ignore"))
    if damaged > 1 + len(start) // 1000:  # A large corpus may have a little damage.
        raise unclear_encoding(str(file), encoding)
    stream: IO[str] = opener(file, "rt", encoding=encoding, errors="replace")
    return stream


def _plain(file: Path) -> Iterator[Passage]:
    """A text file in blocks, each beginning with the end of the one before."""
    line = 1
    carried = ""
    with _open(file) as stream:
        while block := stream.read(BLOCK):
            text = carried + block
            yield Passage(file.name, line, text, multiline=True)
            carried = text[-_OVERLAP:]
            line += text.count("\n") - carried.count("\n")


def _json_lines(file: Path) -> Iterator[tuple[int, Any]]:
    """Each line's number and value, which is None if the line is not JSON."""
    with _open(file) as stream:
        lines = iter(lambda: stream.readline(_LONGEST_LINE), "")
        for number, line in enumerate(lines, 1):
            if not line.isspace():
                try:
                    yield number, json.loads(line)
                except (ValueError, RecursionError):
                    yield number, None


def _parquet(file: Path, pictures: bool) -> Iterator[tuple[int, Any]]:
    import pyarrow.parquet as pq

    wanted = _TEXT_FIELDS + _PICTURE_FIELDS if pictures else _TEXT_FIELDS
    with pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
        names = [name for name in table.schema_arrow.names if name in wanted]
        if not names:
            raise ValueError(
                tr(
                    "it has no column text or conversations, only {columns}",
                    columns=enumerated(table.schema_arrow.names),
                )
            )
        batches = table.iter_batches(256, columns=names)
        rows = (row for batch in batches for row in batch.to_pylist())
        yield from enumerate(rows, 1)


def _from_records(
    file: Path, records: Iterable[tuple[int, Any]], pictures: bool, faults: list[Notice]
) -> Iterator[Passage | Picture]:
    read = unread = first_unread = 0
    for number, record in records:
        fields = record if isinstance(record, dict) else {}
        text = "\n".join(_text(fields[name]) for name in _TEXT_FIELDS if name in fields)
        cells = [fields[name] for name in _PICTURE_FIELDS if fields.get(name)] if pictures else []
        if not text and not cells and fields.get("text") != "":  # An empty document is read, and holds nothing.
            unread += 1
            first_unread = first_unread or number
            continue
        read += 1
        for start in range(0, len(text), BLOCK):
            yield Passage(file.name, number, text[start : start + BLOCK + _OVERLAP])
        for cell in cells:
            images = cell if isinstance(cell, list) else [cell]
            for image in images:
                yield _picture(image, file, number)
    if not read:
        raise ValueError(tr("no record of it is JSON with `text` or `conversations`"))
    if unread:
        faults.append(notices.RECORDS_UNREAD(count=unread, file=file.name, line=first_unread))


def _picture(image: Any, file: Path, number: int) -> Picture:
    """From bytes, a path beside the file, or the dict of both that `datasets` stores."""
    place = f"{file.name}:{number}"
    if isinstance(image, dict):
        image = image.get("bytes") or image.get("path")
    if isinstance(image, bytes):
        return Picture(place, functools.partial(bytes, image))
    return Picture(place, (file.parent / str(image)).read_bytes)


def _text(value: Any) -> str:
    """All that is said in a field, be it a string, a conversation or one turn. Roles and other keys are left out."""
    if isinstance(value, str) and value.startswith('[{"'):  # MiniMind-V's Parquet holds conversations as JSON.
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return str(value)
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    if isinstance(value, dict):
        return "\n".join(_text(value[name]) for name in _TURN_FIELDS if name in value)
    return value if isinstance(value, str) else ""
