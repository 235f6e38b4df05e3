"""Copy a task's data into a data root, for a machine without internet."""

import filecmp
import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from vlmeval.data import hub
from vlmeval.data.sources import read_source
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.records import Picture
from vlmeval.task import Source


def copy_source(source: Source, root: Path) -> list[Path]:
    """A file that is there already may be the user's, and is kept. Gives those that may not be as published."""
    rows = read_source(source, None)  # Reading it checks its columns.
    folder = root / source.repo
    if source.archive or source.url or source.links:
        target = folder / (source.archive or source.file)
        published = hub.download(source)
        _create(target, functools.partial(shutil.copyfile, published))
        doubtful = [] if filecmp.cmp(published, target, shallow=False) else [target]
    else:
        target = folder / source.config / f"{source.split}.parquet"
        doubtful = [target] if target.exists() else []
        _create(target, functools.partial(_copy_split, source))
    if source.links:
        for row in rows:
            picture = row[source.pictures[0]]
            _create(folder / "images" / picture.name, functools.partial(_copy_picture, picture))
    return doubtful


def _create(target: Path, write: Callable[[Path], object]) -> None:
    """Whole or not at all."""
    if target.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.vlmeval-partial")
    write(partial)
    partial.replace(target)


def _copy_split(source: Source, target: Path) -> None:
    dataset = hub.load_split(source, source.repo)
    with hub.quiet_datasets():
        # Pictures are read a row group at a time, so those groups are kept small.
        dataset.to_parquet(target, batch_size=100 if source.pictures else None)


def _copy_picture(picture: Picture, target: Path) -> None:
    try:
        target.write_bytes(picture.read())
    except ItemError as error:
        raise VlmevalError(f"{error} The same command goes on from here.") from error
