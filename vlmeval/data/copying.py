"""Copy a task's data into a data root, for a machine without internet."""

import shutil
from pathlib import Path

from vlmeval.data import hub
from vlmeval.data.sources import read_source
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.task import Source


def copy_source(source: Source, root: Path) -> None:
    rows, folder = read_source(source, None), root / source.repo  # Reading it checks its columns.
    if source.archive or source.url or source.links:
        target = folder / (source.archive or source.file)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(hub.download(source), target)
    else:
        target = folder / source.config / f"{source.split}.parquet"
        target.parent.mkdir(parents=True, exist_ok=True)
        # Pictures are read a row group at a time, so those groups are kept small.
        dataset = hub.load_split(source, source.repo)
        with hub.quiet_datasets():
            dataset.to_parquet(target.with_suffix(".partial"), batch_size=100 if source.pictures else None)
        target.with_suffix(".partial").replace(target)
    for picture in (row[source.pictures[0]] for row in rows if source.links):
        (folder / "images").mkdir(exist_ok=True)
        try:
            (folder / "images" / picture.name).write_bytes(picture.read())
        except ItemError as error:
            raise VlmevalError(f"{error} The same command goes on from here.") from error
