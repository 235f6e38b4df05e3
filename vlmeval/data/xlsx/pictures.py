"""The pictures in a workbook: those that float over a sheet, and those that are a cell's value."""

from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

from vlmeval.data.xlsx.package import Package, reference, tag

_WPS_PICTURES = "xl/cellimages.xml"
_RICH_LINKS = "xl/richData/richValueRel.xml"
_RICH_KEY = "_rvRel:LocalImageIdentifier"
_ANCHORS = ("oneCellAnchor", "twoCellAnchor", "absoluteAnchor")


class Edge(NamedTuple):
    """A distance past the start of a row or a column, in EMU: 12,700 to a point."""

    number: int
    offset: int


@dataclass(frozen=True)
class Floating:
    content: bytes | None
    """None if the workbook only links to it."""
    rows: tuple[Edge, Edge]
    columns: tuple[Edge, Edge]


def floating_pictures(package: Package, sheet_part: str) -> list[Floating]:
    pictures = []
    for part in package.links(sheet_part, "drawing").values():
        links = package.links(part)
        drawing = package.xml(part)
        for fallback in drawing.findall(".//{*}Fallback"):  # The same object again, for older programs.
            fallback.clear()
        for anchor in drawing.iter():
            if tag(anchor) not in _ANCHORS:
                continue
            for blip in anchor.iterfind(".//{*}blip"):  # A group has several.
                content = package.picture(links.get(reference(blip, "embed"), ""))
                pictures.append(Floating(content, _edges(anchor, "row", "y"), _edges(anchor, "col", "x")))
    return pictures


def _edges(anchor: Element, unit: str, axis: str) -> tuple[Edge, Edge]:
    """Where a picture starts and ends. It is given by two corners, or by one and a size."""

    def corner(name: str) -> Edge:
        index = int(anchor.findtext(f"{{*}}{name}/{{*}}{unit}") or 0)
        offset = float(anchor.findtext(f"{{*}}{name}/{{*}}{unit}Off") or 0)
        return Edge(index + 1, round(offset))

    def length(name: str, attribute: str) -> int:
        element = anchor.find(f"{{*}}{name}")
        return 0 if element is None else round(float(element.get(attribute, 0)))

    if tag(anchor) == "twoCellAnchor":
        return corner("from"), corner("to")
    start = Edge(1, length("pos", axis)) if tag(anchor) == "absoluteAnchor" else corner("from")
    return start, Edge(start.number, start.offset + length("ext", f"c{axis}"))


def wps_pictures(package: Package) -> dict[str, str]:
    """The part that holds each of WPS's pictures, by the name in a cell's `=DISPIMG("name",1)`."""
    links = package.links(_WPS_PICTURES)
    parts = {}
    for picture in package.xml(_WPS_PICTURES):
        properties = picture.find(".//{*}cNvPr")
        blip = picture.find(".//{*}blip")
        if properties is not None and blip is not None:
            parts[properties.get("name", "")] = links.get(reference(blip, "embed"), "")
    return parts


def placed_pictures(package: Package) -> dict[str, str]:
    """The part that holds each picture from Excel's Place in Cell, by the cell's `vm` attribute.

    That counts from 1 into the metadata, which leads through a block to a rich value.
    """
    metadata = package.xml("xl/metadata.xml")
    kinds = [kind.get("name") for kind in metadata.iterfind("{*}metadataTypes/{*}metadataType")]
    blocks = metadata.findall("{*}futureMetadata[@name='XLRICHVALUE']/{*}bk")
    values = _rich_values(package)
    parts = {}
    for number, entry in enumerate(metadata.iterfind("{*}valueMetadata/{*}bk"), 1):
        for record in entry.iterfind("{*}rc"):
            if kinds[int(record.attrib["t"]) - 1] != "XLRICHVALUE":
                continue
            for pointer in blocks[int(record.attrib["v"])].iterfind(".//{*}rvb"):
                if part := values.get(int(pointer.attrib["i"])):
                    parts[str(number)] = part
    return parts


def _rich_values(package: Package) -> dict[int, str]:
    """The part of each rich value that is a picture. Its structure says which field has the picture's number."""
    links = package.links(_RICH_LINKS)
    parts = [links.get(reference(link, "id"), "") for link in package.xml(_RICH_LINKS)]
    structures = package.xml("xl/richData/rdrichvaluestructure.xml").findall("{*}s")
    values = {}
    for number, value in enumerate(package.xml("xl/richData/rdrichvalue.xml").iterfind("{*}rv")):
        keys = [key.get("n") for key in structures[int(value.attrib["s"])].iterfind("{*}k")]
        if _RICH_KEY in keys:
            field = value.findall("{*}v")[keys.index(_RICH_KEY)]
            values[number] = parts[int(field.text or "")]
    return values
