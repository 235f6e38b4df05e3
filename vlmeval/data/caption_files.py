"""The caption files that are no tables, as a row for each picture: COCO's JSON, Karpathy's, and Flickr's list."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec

from vlmeval.data.columns import text
from vlmeval.data.decoding import decode, encoding_of
from vlmeval.data.label_lists import tab_cells
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.places import Place, at_line
from vlmeval.data.table_types import Table, TableRow
from vlmeval.data.tables import JSON_SUFFIXES, read_bytes
from vlmeval.errors import VlmevalError, refuse_all
from vlmeval.languages import tr

_HEAD = 1 << 16  # Bytes, which show a file's layout.
_LISTS_PICTURES = re.compile(
    r'"images"\s*:\s*\[\s*\{[^{}]*"(file_?name|sentences)"|"annotations"\s*:\s*\[\s*\{[^{}]*"(image_id|segmentation)"'
)
_SUFFIX = "|".join(map(re.escape, PICTURE_SUFFIXES))
_NUMBERED = re.compile(rf'(?i)\s*"?([^\t\n#"]+(?:{_SUFFIX})(?:\.\d+)?)#(?:\w+#)?\d+"?(?:\s+(.*))?')
"""`a.jpg#0`, or Flickr8k-CN's `a.jpg#zhc#0`, and a caption."""
_USUAL_FOLDERS = ("images", "Images", "Flicker8k_Dataset", "Flickr8k_Dataset", "flickr30k-images", "flickr30k_images")
_Id = int | float | str  # pandas writes 7.0 for 7.


class _Sentence(msgspec.Struct):
    raw: str


class _Image(msgspec.Struct):
    """COCO's has an `id` and a `file_name`. The other keys are Karpathy's."""

    id: _Id | None = None
    file_name: str = ""
    cocoid: _Id | None = None
    imgid: _Id | None = None
    filepath: str = ""
    filename: str = ""
    split: str = ""
    sentences: list[_Sentence] = []

    @property
    def name(self) -> str:
        """The id by which results name it."""
        return next((text(one) for one in (self.id, self.cocoid, self.imgid) if one is not None), self.path)

    @property
    def path(self) -> str:
        return "/".join(filter(None, [self.filepath, self.file_name or self.filename]))


class _Annotation(msgspec.Struct):
    image_id: _Id
    caption: str | None = None
    category_id: _Id | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str


class _Annotated(msgspec.Struct):
    """Masks are most of an instances file, and are passed over unread."""

    images: list[_Image]
    annotations: list[_Annotation] = []
    categories: list[_Category] = []


class _Keys(msgspec.Struct):
    images: list[msgspec.Raw]


def is_annotation_file(path: Path) -> bool:
    """Whether it opens as COCO's JSON or Karpathy's does."""
    head = _head(path) if path.suffix.lower() == ".json" else ""
    return head.lstrip().startswith("{") and bool(_LISTS_PICTURES.search(head))


def is_numbered_list(path: Path) -> bool:
    """Whether it opens as Flickr's list does, which may be named `.txt` or `.token`."""
    return path.suffix.lower() not in JSON_SUFFIXES and bool(_NUMBERED.match(_head(path)))


def _head(path: Path) -> str:
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        return ""  # The reader of tables says why.
    return head.decode(encoding_of(head), "ignore")


def read_caption_file(path: Path) -> Table | None:
    """None if it is of another kind."""
    if is_annotation_file(path):
        return annotation_table(path)
    return _numbered_table(path) if is_numbered_list(path) else None


def picture_folders(path: Path) -> list[Path]:
    """Where these data sets keep their pictures. `annotations/captions_val2017.json` has them in `val2017/`."""
    part = path.stem.rpartition("_")[2]
    names = [*_USUAL_FOLDERS, part, f"images/{part}"]
    return [above / name for above in (path.parent, path.resolve().parent.parent) for name in names]


def _numbered_table(path: Path) -> Table:
    content, encoding = decode(str(path), read_bytes(path))
    rows = []
    problems = []
    for number, line in enumerate(content.split("\n"), 1):
        place = at_line(path, number)
        if found := _NUMBERED.fullmatch(line):
            texts = tab_cells(line)[1:] if "\t" in line else [found[2] or ""]
            cells = dict(zip(("caption", "category"), texts, strict=False))
            rows.append(TableRow(place, {"id": found[1], "image": found[1], **cells}))
        elif line.strip():
            problems.append(
                tr("{place}: expected a picture, its caption's number and a tab, as in a.jpg#0.", place=place)
            )
    refuse_all(problems)
    return Table(rows, encoding)


def annotation_table(path: Path) -> Table | None:
    """With the captions or the objects that it lacks, from the file beside it."""
    own, encoding = _annotated(path)
    if own is None:
        return None
    captions, objects = _captions(own), _objects(path, own)
    if not captions and not objects:
        raise VlmevalError(
            "{path} lists pictures, but neither captions nor objects. Name a file that has them.", path=path
        )
    metric = "" if captions else "chair"
    kinds = own.categories
    if twin := _twin(path):
        other = _annotated(twin)[0]
        if other is None:
            raise VlmevalError(
                "{twin} belongs with {name}, but is not COCO's JSON. Mend it, or move it away.",
                twin=twin,
                name=path.name,
            )
        paths = {image.name: Path(image.path).name for image in other.images}
        if any(paths.get(image.name) not in (None, Path(image.path).name) for image in own.images):
            raise VlmevalError(
                "{path} and {twin} give one id to different pictures. Rename one of the files.",
                path=path,
                twin=twin.name,
            )
        captions = captions or _captions(other)
        if not objects:
            objects, kinds = _objects(twin, other), other.categories
    rows = []
    for number, image in enumerate(own.images, 1):
        cells: dict[str, Any] = {"id": image.name, "image": image.path}
        if captions:
            cells["captions"] = captions.get(image.name)
        if objects:
            cells["objects"] = objects.get(image.name)
        if image.split:
            cells["split"] = image.split
        rows.append(TableRow(Place("{file}, image {at}", path, number), cells))
    return Table(rows, encoding, metric=metric, objects=tuple(kind.name for kind in kinds))


def _annotated(path: Path) -> tuple[_Annotated | None, str]:
    """With its inferred encoding. None if it has no list of images, as VQA's annotations have none."""
    content, encoding = decode(str(path), read_bytes(path))
    try:
        msgspec.json.decode(content, type=_Keys)
    except (msgspec.DecodeError, RecursionError):
        return None, encoding
    try:
        annotated = msgspec.json.decode(content, type=_Annotated)
    except msgspec.ValidationError as error:
        raise VlmevalError(
            "{path} is not laid out as COCO's or Karpathy's JSON is: {error}.", path=path, error=error
        ) from error
    known = {image.name for image in annotated.images}
    for stray in (one for one in annotated.annotations if text(one.image_id) not in known):
        raise VlmevalError(
            "{path}: an annotation has the image_id {image_id}, which none of its images has.",
            path=path,
            image_id=stray.image_id,
        )
    return annotated, encoding


def _twin(path: Path) -> Path | None:
    """COCO keeps `instances_val2017.json` beside `captions_val2017.json`."""
    for own, other in (("captions", "instances"), ("instances", "captions")):
        twin = path.with_name(path.name.replace(own, other, 1))
        if twin != path and twin.is_file():
            return twin
    return None


def _captions(annotated: _Annotated) -> dict[str, list[str]]:
    """By picture."""
    found = defaultdict(list)
    for image in annotated.images:
        for sentence in image.sentences:
            found[image.name].append(sentence.raw)
    for annotation in annotated.annotations:
        if annotation.caption is not None:
            found[text(annotation.image_id)].append(annotation.caption)
    return found


def _objects(path: Path, annotated: _Annotated) -> dict[str, list[str]]:
    """By picture. In a file that labels objects, a picture with no label has none of them."""
    labels = [annotation for annotation in annotated.annotations if annotation.category_id is not None]
    names = {text(category.id): category.name for category in annotated.categories}
    if not labels or (not names and _captions(annotated)):
        return {}
    found: dict[str, set[str]] = {image.name: set() for image in annotated.images}
    for label in labels:
        if text(label.category_id) not in names:
            raise VlmevalError(
                "{path}: the category_id {category_id} is none of its categories.",
                path=path,
                category_id=label.category_id,
            )
        found[text(label.image_id)].add(names[text(label.category_id)])
    return {name: sorted(objects) for name, objects in found.items()}
