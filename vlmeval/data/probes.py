"""Make yes-no questions about present and absent objects from COCO-format annotations, in the manner of POPE."""

import itertools
import json
import os
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from vlmeval.data.caption_files import annotation_table
from vlmeval.data.decoding import decode
from vlmeval.data.table_types import column_key
from vlmeval.data.tables import read_bytes
from vlmeval.errors import VlmevalError, refuse_all, some
from vlmeval.languages import tr
from vlmeval.scoring.extraction.text import is_chinese
from vlmeval.scoring.objects.mentions import mentions
from vlmeval.scoring.objects.names import chinese_names, lines_of, own_list

_PER_PICTURE = 3


def probes(annotations: Path, images: Path, out: Path, seed: int, language: str | None = None) -> list[dict[str, str]]:
    """For each picture and setting, up to three present objects and as many absent ones.

    An object that a picture's captions name is not asked about as absent. With no `language`, each question is in
    the language of its object's name.
    """
    if language not in (None, "en", "zh"):
        raise VlmevalError("Questions cannot be asked in {language}. Use --lang en or --lang zh.", language=language)
    try:
        coco = json.loads(decode(str(annotations), read_bytes(annotations))[0])
        names = {category["id"]: category["name"] for category in coco["categories"]}
        files = {image["id"]: images / image["file_name"] for image in coco["images"]}
        present: dict[Path, dict[str, None]] = defaultdict(dict)  # Each picture's objects, as a set that keeps order.
        for annotation in coco["annotations"]:
            if "category_id" in annotation or "caption" not in annotation:
                file = files[annotation["image_id"]]
                present[file][names[annotation["category_id"]]] = None
    except (ValueError, LookupError, TypeError) as error:
        raise VlmevalError(
            "{file} is not a COCO instances file, with images, categories and annotations ({error!r}).",
            file=annotations,
            error=error,
        ) from error
    missing = [file for file in present if not file.is_file()]
    refuse_all([tr("The picture {file} is missing. Check --images.", file=file) for file in missing])
    objects_by_file = {file: list(objects) for file, objects in present.items()}
    questions = _questions(annotations, list(names.values()), language)
    named = _named_in_captions(annotations, images, list(names.values())) if present else {}
    rows = list(_rows(objects_by_file, named, questions, out, seed))
    if not rows:
        raise VlmevalError(
            "No picture in {file} has both a labelled object and an absent one to ask about.",
            file=annotations,
        )
    return rows


def _named_in_captions(annotations: Path, images: Path, names: list[str]) -> dict[Path, set[str]]:
    """The objects that each picture's captions may name. Labels miss some, which would be asked about as absent."""
    known = own_list("\n".join(names))
    as_listed = {name: {line[0] for line in lines_of(name)} for name in names}
    named: dict[Path, set[str]] = defaultdict(set)
    table = annotation_table(annotations)
    for row in table.rows if table else ():
        for caption in row.cells.get("captions") or ():
            objects = {one for mention in mentions(caption, known) for one in mention.objects}
            named[images / row.cells["image"]] |= {name for name in names if as_listed[name] & objects}
    return named


def _questions(annotations: Path, names: list[str], language: str | None) -> dict[str, str]:
    """The question about each object."""
    if language == "en" and (chinese := [name for name in names if is_chinese(name)]):
        raise VlmevalError(
            "{file} has Chinese names: {names}. Rename them, or leave out --lang.",
            file=annotations,
            names=some(chinese, 20),
        )
    if language != "zh":
        return {name: _question(name) for name in names}
    translated = {name: chinese_names().get(column_key(name.replace("_", " ")), name) for name in names}
    if lacking := [name for name, chinese in translated.items() if not is_chinese(chinese)]:
        raise VlmevalError(
            "No Chinese name is known for {names}. Only COCO's 80 categories have one. Name these in Chinese in "
            "{file}.",
            names=some(lacking, 20),
            file=annotations,
        )
    # Otherwise one question would have two answers, in a picture that has `dog` and no 狗.
    counts = Counter(translated.values())
    if alike := [name for name, chinese in translated.items() if counts[chinese] > 1]:
        raise VlmevalError(
            "Categories in {file} share a Chinese name: {names}. Merge them.",
            file=annotations,
            names=some(alike, 20),
        )
    return {name: _question(chinese) for name, chinese in translated.items()}


def _rows(
    present: dict[Path, list[str]], named: dict[Path, set[str]], questions: dict[str, str], out: Path, seed: int
) -> Iterator[dict[str, str]]:
    """The settings differ in which absent objects they ask about.

    `popular` takes those that most pictures have, and `adversarial` those most often seen with this picture's objects.
    """
    generator = random.Random(seed)
    frequency = Counter(name for objects in present.values() for name in objects)
    together = Counter((a, b) for objects in present.values() for a in objects for b in objects)
    for number, (file, objects) in enumerate(present.items()):
        absent = [name for name in questions if name not in objects and name not in named[file]]
        count = min(_PER_PICTURE, len(objects), len(absent))
        shown = generator.sample(objects, count)
        company = {name: sum(together[there, name] for there in objects) for name in absent}
        settings = {
            "random": generator.sample(absent, count),
            "popular": sorted(absent, key=lambda name: -frequency[name])[:count],
            "adversarial": sorted(absent, key=lambda name: (-company[name], -frequency[name]))[:count],
        }
        for setting, missing in settings.items():
            in_turn = itertools.chain.from_iterable(zip(shown, missing, strict=True))
            for at, name in enumerate(in_turn):
                yield {
                    "id": f"{number}/{setting}/{at}",
                    "image": Path(os.path.relpath(file, out.parent)).as_posix(),
                    "question": questions[name],
                    "answer": "yes" if name in objects else "no",
                    "category": setting,
                }


def _question(name: str) -> str:
    if is_chinese(name):
        return f"图中有{name}吗？\n请回答是或否。"
    article = "an" if name.lower().startswith(tuple("aeiou")) else "a"
    return f"Is there {article} {name} in the image?\nAnswer the question using a single word or phrase."
