"""An .xlsx file as it is stored: a zip of parts that refer to each other."""

import io
import posixpath
import zipfile
from typing import IO
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

from vlmeval.languages import tr

MAX_UNPACKED = 1 << 30


class Package:
    def __init__(self, content: bytes) -> None:
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        if sum(entry.file_size for entry in self._zip.infolist()) > MAX_UNPACKED:
            raise ValueError(tr("it unpacks to more than {size} GB", size=MAX_UNPACKED >> 30))
        # Writers differ in case: cellimages.xml, cellImages.xml.
        self._names = {name.replace("\\", "/").lower(): name for name in self._zip.namelist()}
        self._pictures: dict[str, bytes] = {}

    def has(self, part: str) -> bool:
        return part.lower() in self._names

    def open(self, part: str) -> IO[bytes]:
        return self._zip.open(self._names.get(part.lower(), part))

    def xml(self, part: str) -> Element:
        """An empty element if there is no such part."""
        if not self.has(part):
            return Element("missing")
        with self.open(part) as file:
            return fromstring(file.read())

    def picture(self, part: str) -> bytes | None:
        """Read once, however many cells show it."""
        if not self.has(part):
            return None
        if part not in self._pictures:
            with self.open(part) as file:
                self._pictures[part] = file.read()
        return self._pictures[part]

    def links(self, part: str, kind: str = "") -> dict[str, str]:
        """The parts that `part` refers to, by the reference's id. With `kind`, only those such as `drawing`."""
        folder, name = posixpath.split(part)
        links = {}
        for link in self.xml(posixpath.join(folder, "_rels", f"{name}.rels")):
            if link.get("TargetMode") == "External":
                continue
            if not kind or link.get("Type", "").endswith(f"/{kind}"):
                target = posixpath.join("/", folder, unquote(link.get("Target", "")))
                links[link.get("Id", "")] = posixpath.normpath(target).lstrip("/")
        return links

    def linked(self, part: str, kind: str) -> str:
        """The one part of that kind, or an empty string."""
        return next(iter(self.links(part, kind).values()), "")


def tag(element: Element) -> str:
    """Without its namespace, which differs between ordinary and strict workbooks."""
    return element.tag.rpartition("}")[2]


def reference(element: Element, name: str) -> str:
    """An attribute such as `r:id`."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def is_set(element: Element | None, name: str) -> bool:
    return element is not None and element.get(name) in ("1", "true")
