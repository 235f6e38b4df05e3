"""Copy a task's data into a data root, for a machine without internet."""

import functools
import shutil
from collections.abc import Callable
from pathlib import Path

from vlmeval.data import hub
from vlmeval.data.sources import read_source
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.records import Picture
from vlmeval.task import Source


def copy_source(source: Source, root: Path) -> bool:
    """Whether it was copied. A file that is there already may be the user's, and is kept."""
    rows = read_source(source, None)  # Reading it checks its columns.
    folder = root / source.repo
    if source.archive or source.url or source.links:
        copied = _create(folder / (source.archive or source.file), functools.partial(_copy_file, source))
    else:
        copied = _create(folder / source.config / f"{source.split}.parquet", functools.partial(_copy_split, source))
    if source.links:
        for row in rows:
            picture = row[source.pictures[0]]
            _create(folder / "images" / picture.name, functools.partial(_copy_picture, picture))
    return copied


def _create(target: Path, write: Callable[[Path], None]) -> bool:
    """Whole or not at all, so that a file that exists is complete."""
    if target.exists():
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.vlmeval-partial")
    write(partial)
    partial.replace(target)
    return True


def _copy_file(source: Source, target: Path) -> None:
    shutil.copyfile(hub.download(source), target)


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
