"""The rows of a benchmark: from a data root if one is given, else from the hub."""

import contextlib
import functools
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from vlmeval import notices
from vlmeval.data import arrow, cards, hub
from vlmeval.data.arrow import Row, absent_picture
from vlmeval.data.conversion import converted
from vlmeval.data.network import Unreachable
from vlmeval.data.tables import read_table
from vlmeval.errors import VlmevalError, first_line
from vlmeval.languages import enumerated
from vlmeval.records import Picture
from vlmeval.task import Source

LOCAL = "folder:"
"""Before a path, in place of a hub id."""


class NotInCopy(Unreachable):
    """A local copy of a data set lacks the config or split."""


def read_source(source: Source, root: Path | None, asks_model: bool = True) -> list[Row]:
    """The rows, with their columns checked. Pictures may be missing unless the run `asks_model`."""
    return [row for part in read_parts(source, root, asks_model) for row in part]


def read_parts(source: Source, root: Path | None, asks_model: bool, few: bool = False) -> Iterator[list[Row]]:
    """The same rows, some at a time. If only the first `few` will be taken, no more than those are downloaded."""
    source, folder = _local_copy(source, root)
    if folder is None:
        source = hub.as_published(source)
    start = 0
    for rows in _from_hub(source, few) if folder is None else _read_copy(source, folder):
        yield _checked(rows, start, source, folder, asks_model)
        start += len(rows)


def rows_in_copy(source: Source, root: Path | None) -> int | None:
    """If that can be known without reading them."""
    import pyarrow.parquet as pq

    source, folder = _local_copy(source, root)
    if folder is None:
        return None
    with _reading(source, folder):
        files = _split_files(source, folder)
        if any(file.suffix != ".parquet" for file in files):
            return None
        return sum(pq.read_metadata(file).num_rows for file in files) or None


def _checked(rows: list[Row], start: int, source: Source, folder: Path | None, asks_model: bool) -> list[Row]:
    present = rows[0].keys() if rows else {*source.columns, *source.pictures}
    wanted = source.columns
    if asks_model:
        wanted += source.pictures
    if missing := [name for name in wanted if name not in present]:
        raise VlmevalError(
            "{data} lacks the columns {missing}. It has {present}. Check that this is the right data set; its "
            "layout may have changed.",
            data=describe(source),
            missing=enumerated(missing),
            present=enumerated(present),
        )
    for name in set(source.pictures) - set(present):
        for index, row in enumerate(rows, start):
            row[name] = absent_picture(f"{source.repo} row {index}")
    if source.links:
        column = source.pictures[0]
        for row in rows:
            row[column] = _linked_picture(Path(row[column]).name, row[source.links], folder)
    return rows


def _linked_picture(name: str, url: str, folder: Path | None) -> Picture:
    if folder:
        return Picture(name, (folder / "images" / name).read_bytes)
    return Picture(name, functools.partial(hub.linked_picture, url, name))


def describe(source: Source) -> str:
    part = source.file if source.url else f"{source.config}, {source.split}"
    return f"{source.repo} ({part})"


def _local_copy(source: Source, root: Path | None) -> tuple[Source, Path | None]:
    """The source under the name that its copy has, and that copy's folder. With no folder, the hub is meant."""
    if source.repo.startswith(LOCAL):
        return source, Path(source.repo.removeprefix(LOCAL))
    if root is None:
        return source, None
    for candidate in (source, source.alternative):
        if candidate and (root / candidate.repo).is_dir():
            return candidate, root / candidate.repo
    raise Unreachable(
        notices.NOT_COPIED(),
        "--data-root has no folder {folder}. Make it with `vlmeval download`.",
        folder=root / source.repo,
    )


def _read_copy(source: Source, folder: Path) -> Iterator[list[Row]]:
    with _reading(source, folder):
        if files := _split_files(source, folder):
            yield from _parts(files, source, folder)
        elif source.file and (folder / source.file).is_file():
            yield _file_rows(source, (folder / source.file).read_bytes())
        elif source.archive and (folder / source.archive).is_file():
            yield _archive_rows(source, folder / source.archive)
        elif not _files_in_card(source, folder) and (source.file or cards.configs(_card(folder))):
            raise NotInCopy(
                notices.NOT_COPIED(),
                "{folder} does not hold {data}. Copy it with `vlmeval download`.",
                folder=folder,
                data=describe(source),
            )
        else:
            yield from _parts(converted(source, str(folder)), source, folder)


@contextlib.contextmanager
def _reading(source: Source, folder: Path) -> Iterator[None]:
    try:
        yield
    except VlmevalError:
        raise
    except Exception as error:  # Arrow, YAML and datasets each raise their own.
        raise VlmevalError(
            "{data} cannot be read from {folder}: {error}.",
            data=describe(source),
            folder=folder,
            error=first_line(error),
        ) from error


def _from_hub(source: Source, few: bool) -> Iterator[list[Row]]:
    try:
        if source.url or source.links:
            yield _file_rows(source, hub.download(source).read_bytes())
        elif source.archive:
            yield _archive_rows(source, hub.download(source))
        elif few and not hub.cached_split(source):
            yield from _parts(hub.row_groups(source), source)
        else:
            yield from _parts(hub.split_files(source), source)
    except Unreachable as error:
        raise Unreachable(
            error.cause,
            "{data} is not on this machine. {cause} `vlmeval download` on another machine makes a copy for "
            "--data-root.",
            data=describe(source),
        ) from error
    except Exception as error:  # Arrow, YAML and zipfile each raise their own.
        raise VlmevalError(
            "{data} cannot be downloaded and read: {error}.", data=describe(source), error=first_line(error)
        ) from error


def _parts(files: Iterable[Path], source: Source, folder: Path | None = None) -> Iterator[list[Row]]:
    for file in files:
        yield from arrow.parts(file, source, folder)


def _archive_rows(source: Source, path: Path) -> list[Row]:
    with zipfile.ZipFile(path) as archive:
        return _file_rows(source, archive.read(source.file))


def _file_rows(source: Source, content: bytes) -> list[Row]:
    if source.file.endswith(".txt"):
        return [{"text": line} for line in content.decode().splitlines() if line.strip()]
    return [row.cells for row in read_table(source.file, content, source.columns).rows]


def _card(folder: Path) -> str:
    readme = folder / "README.md"
    return readme.read_text(encoding="utf-8") if readme.is_file() else ""


def _files_in_card(source: Source, folder: Path) -> list[Path]:
    return [file for pattern in cards.patterns(_card(folder), source) for file in sorted(folder.glob(pattern))]


def _split_files(source: Source, folder: Path) -> list[Path]:
    """Parquet or Arrow files: where the README says that they are, or else where `vlmeval download` puts them."""
    for files in (_files_in_card(source, folder), list(folder.glob(f"{source.config}/{source.split}.parquet"))):
        if arrow.are_readable(files):
            return files
    return []
