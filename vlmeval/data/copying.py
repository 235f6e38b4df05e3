"""Copy a task's data into a data root, for a machine without internet."""

import filecmp
import functools
import itertools
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmeval.atomic import replacing
from vlmeval.data import arrow, hub
from vlmeval.data.arrow import Row
from vlmeval.data.sources import read_source
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.languages import tr
from vlmeval.records import Picture
from vlmeval.task import Source, Task

_QUIET_SECONDS = 2  # Before a progress bar appears.


def sources_of(task: Task) -> tuple[Source, ...]:
    """With those of its worked examples."""
    return (*task.sources, *(task.shots.sources if task.shots else ()))


def copy_source(source: Source, root: Path) -> list[Path]:
    """A file that is there already may be the user's, and is kept. Gives those that may not be as published."""
    names = [one for one in (source, source.alternative) if one]
    source = hub.as_published(source)
    rows = read_source(replace(source, alternative=None), None)  # Reading it checks its columns.
    # A copy under the repository's other name is added to, or a new one beside it would hide it.
    alike = [
        root / one.repo for one in names if replace(one, repo=source.repo, alternative=source.alternative) == source
    ]
    folder = next(filter(Path.is_dir, alike), root / source.repo)
    if source.archive or source.url or source.links:
        target = folder / (source.archive or source.file)
        published = hub.download(source)
        _create(target, functools.partial(shutil.copyfile, published))
        doubtful = [] if filecmp.cmp(published, target, shallow=False) else [target]
    else:
        target = folder / source.config / f"{source.split}.parquet"
        doubtful = [target] if target.exists() else []
        _create(target, functools.partial(_copy_split, source, rows))
    if source.links:
        for row in rows:
            picture = row[source.pictures[0]]
            _create(folder / "images" / picture.name, functools.partial(_copy_picture, picture))
    return doubtful


def _create(target: Path, write: Callable[[Path], object]) -> None:
    if not target.exists():
        with replacing(target) as partial:
            write(partial)


def _copy_split(source: Source, rows: list[Row], target: Path) -> None:
    import pyarrow.parquet as pq
    from huggingface_hub.utils.tqdm import tqdm

    tables = _tables(source, rows)
    first = next(tables)
    with (
        pq.ParquetWriter(target, first.schema) as writer,
        tqdm(desc=tr("Copying"), total=len(rows), unit=tr(" rows"), delay=_QUIET_SECONDS, leave=False) as progress,
    ):
        for table in itertools.chain([first], tables):
            writer.write_table(table)
            progress.update(len(table))


def _tables(source: Source, rows: list[Row]) -> Iterator[Any]:
    """Each becomes a row group. Pictures are read a group at a time, so theirs are small."""
    import pyarrow as pa

    start = 0
    for file in hub.split_files(source):
        for batch in arrow.batches(file, 100 if source.pictures else 10_000):
            table = pa.Table.from_batches([batch])
            for name in source.pictures:
                cells = [row[name] for row in rows[start : start + len(table)]]
                table = table.set_column(table.column_names.index(name), name, _embedded(cells))
            start += len(table)
            yield table


def _embedded(cells: list[Any]) -> Any:
    """The pictures' bytes, since a cell may only name a file on this machine."""
    import pyarrow as pa

    def image(picture: Picture | None) -> dict[str, bytes] | None:
        try:
            return {"bytes": picture.read()} if picture else None
        except ItemError:  # Its item fails with the copy as it does without.
            return {}

    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    if isinstance(cells[0], list):
        return pa.array([list(map(image, cell)) for cell in cells], pa.list_(kind))
    return pa.array(map(image, cells), kind)


def _copy_picture(picture: Picture, target: Path) -> None:
    try:
        target.write_bytes(picture.read())
    except ItemError as error:
        raise VlmevalError("{error} The same command goes on from here.", error=error) from error
