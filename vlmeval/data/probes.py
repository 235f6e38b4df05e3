"""Make yes-no questions about present and absent objects from COCO-format annotations, in the manner of POPE."""

import itertools
import json
import os
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlmeval.data.decoding import decode
from vlmeval.data.tables import read_bytes
from vlmeval.errors import VlmevalError, refuse_all
from vlmeval.scoring.reading import is_chinese

_PER_PICTURE = 3


def probes(annotations: Path, images: Path, out: Path, seed: int) -> list[dict[str, str]]:
    """For each picture and setting, up to three present objects and as many absent ones."""
    try:
        coco = json.loads(decode(str(annotations), read_bytes(annotations))[0])
        names = {category["id"]: category["name"] for category in coco["categories"]}
        files = {image["id"]: images / image["file_name"] for image in coco["images"]}
        present: dict[Path, dict[str, None]] = defaultdict(dict)  # Each picture's objects, as a set that keeps order.
        for annotation in coco["annotations"]:
            file = files[annotation["image_id"]]
            present[file][names[annotation["category_id"]]] = None
    except (ValueError, LookupError, TypeError) as error:
        raise VlmevalError(
            f"{annotations} is not a COCO instances file, with images, categories and annotations ({error!r})."
        ) from error
    refuse_all([f"The picture {file} is missing. Check --images." for file in present if not file.is_file()])
    objects_by_file = {file: list(objects) for file, objects in present.items()}
    rows = list(_rows(objects_by_file, list(names.values()), out, seed))
    if not rows:
        raise VlmevalError(f"No picture in {annotations} has both a labelled object and an absent one to ask about.")
    return rows


def _rows(present: dict[Path, list[str]], names: list[str], out: Path, seed: int) -> Iterator[dict[str, Any]]:
    """The settings differ in which absent objects they ask about.

    `popular` takes those that most pictures have, and `adversarial` those most often seen with this picture's objects.
    """
    generator = random.Random(seed)
    frequency = Counter(name for objects in present.values() for name in objects)
    together = Counter((a, b) for objects in present.values() for a in objects for b in objects)
    for number, (file, objects) in enumerate(present.items()):
        absent = [name for name in dict.fromkeys(names) if name not in objects]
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
                    "question": _question(name),
                    "answer": "yes" if name in objects else "no",
                    "category": setting,
                }


def _question(name: str) -> str:
    if is_chinese(name):
        return f"图中有{name}吗？\n请回答是或否。"
    article = "an" if name.lower().startswith(tuple("aeiou")) else "a"
    return f"Is there {article} {name} in the image?\nAnswer the question using a single word or phrase."
