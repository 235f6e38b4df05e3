"""Copy a task's data into a data root, for a machine without internet."""

import shutil
from pathlib import Path

from vlmeval.data import hub
from vlmeval.data.sources import read_source
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.records import Picture
from vlmeval.task import Source


def copy_source(source: Source, root: Path) -> None:
    rows = read_source(source, None)  # Reading it checks its columns.
    folder = root / source.repo
    if source.archive or source.url or source.links:
        target = folder / (source.archive or source.file)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(hub.download(source), target)
    else:
        target = folder / source.config / f"{source.split}.parquet"
        target.parent.mkdir(parents=True, exist_ok=True)
        dataset = hub.load_split(source, source.repo)
        partial = target.with_suffix(".partial")
        with hub.quiet_datasets():
            # Pictures are read a row group at a time, so those groups are kept small.
            dataset.to_parquet(partial, batch_size=100 if source.pictures else None)
        partial.replace(target)
    if source.links:
        for row in rows:
            _copy_picture(row[source.pictures[0]], folder / "images")


def _copy_picture(picture: Picture, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    try:
        (folder / picture.name).write_bytes(picture.read())
    except ItemError as error:
        raise VlmevalError(f"{error} The same command goes on from here.") from error
