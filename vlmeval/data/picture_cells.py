"""The picture that a cell of a user's file names or holds."""

import base64
import binascii
import filecmp
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vlmeval.data.columns import CellError, text
from vlmeval.errors import ItemError
from vlmeval.records import Picture

_FOLDERS_ABOVE = 3


class PictureCells:
    """One file's. Its paths all start from one folder, so that no namesake elsewhere stands in for a lost picture."""

    def __init__(self, folder: Path, required: bool, root: Path | None = None, usual: Sequence[Path] = ()) -> None:
        self._folder = folder
        self._required = required
        self._root = root
        """Where paths start. Unless it is given, it is where the first picture was found."""
        self._usual = [folder for folder in usual if os.path.isdir(folder)]
        """Further folders in which this kind of file has its pictures."""
        self.missing: list[str] = []

    def open(self, cell: Any, place: str) -> Picture:
        """A path, base64, bytes, or an image as `datasets` stores it."""
        if isinstance(cell, dict):
            cell = cell.get("bytes") or cell.get("path")
        if isinstance(cell, bytes):
            return Picture(place, lambda: cell)
        name = text(cell)
        if is_base64(name):
            return Picture(place, lambda: _from_base64(name, place))
        try:
            path = self._find(name)
        except CellError:
            if self._required:
                raise
            path = self._folder / name
        return Picture(name, path.read_bytes)

    def are_found_from(self, folder: Path) -> bool:
        """Whether the paths that were opened would also be found for a copy of the file in that folder."""
        starts = [folder, *PictureCells(folder, required=True)._other_roots()]
        return self._root is None or self._root.resolve() in map(Path.resolve, starts)

    def _find(self, name: str) -> Path:
        if name.startswith(("http://", "https://")):
            raise CellError("the picture {name} is an address. Download it, and give its path", name=name)
        beside = _within(self._folder, name)
        if beside and (self._root in (None, self._folder) or os.path.isabs(name)):
            if not os.path.isabs(name):
                self._root = self._folder
            return beside
        roots = [self._root] if self._root else self._other_roots()
        found = [(root, path) for root in roots if (path := _within(root, name))]
        if not found:
            self.missing.append(name)
            raise CellError(
                "the picture {name} is missing (looked in {root})", name=name, root=self._root or self._folder
            )
        root, path = found[0]
        for rival in (beside, *(other for _, other in found)):
            if rival and not (rival.samefile(path) or filecmp.cmp(rival, path, shallow=False)):
                raise CellError(
                    "the picture {name} may be {path} or {rival}. Give its path from {folder}",
                    name=name,
                    path=path,
                    rival=rival,
                    folder=self._folder,
                )
        self._root = root
        return path

    def _other_roots(self) -> list[Path]:
        """A trainer's paths start where it is run, which is mostly above its data, or in a folder of pictures."""
        above = Path(os.path.abspath(self._folder)).parents[:_FOLDERS_ABOVE]
        return [*above, Path.cwd(), self._folder / "images", *self._usual]


def picture_in(folder: Path, cell: Any, place: str) -> Picture:
    """For a data set whose paths are known to start from this folder."""
    return PictureCells(folder, required=True, root=folder).open(cell, place)


def _within(folder: Path, name: str) -> Path | None:
    """Also as Windows writes the name, and as macOS may store it."""
    for written in (name, name.replace("\\", "/")):
        for spelling in (written, unicodedata.normalize("NFD", written)):
            if os.path.isfile(folder / spelling):
                return folder / spelling
    return None


def is_base64(cell: str) -> bool:
    """Base64 has no full stop, and a picture's path has one before its suffix."""
    return cell.startswith("data:image/") or (len(cell) > 64 and "." not in cell)


def _from_base64(cell: str, place: str) -> bytes:
    try:
        return base64.b64decode(cell.rpartition(",")[2])
    except (binascii.Error, ValueError) as error:
        raise ItemError("The picture at {place} is not valid base64.", place=place) from error
