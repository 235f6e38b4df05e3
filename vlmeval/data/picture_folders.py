"""A folder of pictures as `datasets` reads one: with a metadata file, or with a subfolder for each class."""

import re
from pathlib import Path

from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.table_types import Table, TableRow
from vlmeval.errors import VlmevalError, some
from vlmeval.languages import tr

METADATA = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_NO_CLASS = re.compile(
    r"(?i)(?!train$)(train(ing)?|val(id|idation)?|dev|eval|test(ing)?|h[eo]ld.?out|images?|imgs?|masks|annotations)"
    r"([_ -]?(\d+|set|data|images))?|(训练|验证|测试)集?|图[片像]"
)
"""A train is a vehicle too. As a split it has another beside it."""


def metadata_file(folder: Path) -> Path | None:
    found = [folder / name for name in METADATA if (folder / name).is_file()]
    if len(found) > 1:
        raise VlmevalError(
            "{folder} has {files}. Name one of them.",
            folder=folder,
            files=tr(" and ").join(file.name for file in found),
        )
    return found[0] if found else None


def class_table(folder: Path) -> Table:
    """A row for each picture, with its subfolder's name as `class`."""
    try:
        classes = {inner: found for inner in _entries(folder) if inner.is_dir() and (found := _pictures(inner))}
        loose = [entry.name for entry in _entries(folder) if _is_picture(entry)]
    except OSError as error:
        raise VlmevalError("{path} cannot be read: {error!t}.", path=error.filename, error=error.strerror) from error
    parts = [
        str(inner)
        for inner, pictures in classes.items()
        if _NO_CLASS.fullmatch(inner.name) or metadata_file(inner) or all(one.parent != inner for one in pictures)
    ]
    if len(classes) < 2 or parts:
        within = tr("Name a data file in it instead, or one of its parts: {parts}.", parts=some(parts))
        raise VlmevalError(
            "{folder} is a folder, with no benchmark's files, no metadata.jsonl, and no subfolder of pictures for "
            "each class. {remedy}",
            folder=folder,
            remedy=within if parts else tr("Name a data file in it instead."),
        )
    if loose:
        raise VlmevalError(
            "{folder} has pictures that are in no class's subfolder: {pictures}. Move them.",
            folder=folder,
            pictures=some(loose),
        )
    rows = []
    for inner, pictures in classes.items():
        for picture in pictures:
            name = picture.relative_to(folder).as_posix()
            rows.append(TableRow(str(picture), {"id": name, "image": name, "class": inner.name}))
    return Table(rows)


def _entries(folder: Path) -> list[Path]:
    """Without what macOS and Jupyter leave behind."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _pictures(folder: Path) -> list[Path]:
    found = []
    for entry in _entries(folder):
        if _is_picture(entry):
            found.append(entry)
        elif entry.is_dir() and not entry.is_symlink():  # A link may lead in a circle.
            found += _pictures(entry)
    return found


def _is_picture(entry: Path) -> bool:
    return entry.suffix.lower() in PICTURE_SUFFIXES and entry.is_file()
