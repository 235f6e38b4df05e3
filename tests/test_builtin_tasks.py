import io
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import text_tasks.builtin
import vision_tasks.builtin
from vision_tasks.builtin import drawing, ocr

from harness import figures, task

NAMES = ["builtin-scenes", "builtin-ocr", "builtin-pairs", "builtin-prose"]


@pytest.mark.parametrize("name", NAMES)
def test_the_fixed_set_has_fifty_items_in_each_category(name):
    samples = list(task(name).samples())
    counts = Counter(category for sample in samples for category in sample.categories.items())
    assert len(samples) == task(name).size and min(counts.values()) >= 50 and ("language", "zh") in counts
    axes = {"language"} if name == "builtin-prose" else {"skill", "level", "language"}
    assert all(set(sample.categories) == axes for sample in samples)


def test_the_shipped_files_are_small():
    folders = (Path(package.__file__).parent for package in (text_tasks.builtin, vision_tasks.builtin))
    assert sum(file.stat().st_size for folder in folders for file in folder.iterdir()) < 5_000_000


def test_every_wording_has_each_answer_equally_often():
    answers = defaultdict(Counter)
    for sample in task("builtin-scenes").samples():
        answers[sample.prompt, sample.choices][sample.gold] += 1
    assert all(
        len(counts) == len(choices) and len(set(counts.values())) == 1 for (_, choices), counts in answers.items()
    )


def test_each_ending_of_a_pair_is_right_once():
    samples = list(task("builtin-pairs").samples())
    for first, second in zip(samples[::2], samples[1::2], strict=True):
        assert len(set(first.choices)) == 2 and first.choices == second.choices
        assert first.lead_in != second.lead_in and {first.gold, second.gold} == {0, 1}


def blobs(sample):
    """Each coloured region's ink, box, and the share of the box that it fills: read from the pixels alone."""
    pixels = np.asarray(Image.open(io.BytesIO(sample.pictures[0].read())).convert("RGB"), int)
    for colour, ink in drawing.INKS.items():
        labels, _ = ndimage.label(np.abs(pixels - ink).sum(2) < 40)
        for number, box in enumerate(ndimage.find_objects(labels), 1):
            if (labels == number).sum() > 300:
                fill = (labels[box] == number).mean()
                yield (
                    colour,
                    "square" if fill > 0.9 else "circle" if fill > 0.7 else "triangle" if fill > 0.44 else "star",
                    box,
                )


def test_the_answers_are_what_the_pictures_show():
    checked = Counter()
    for sample in task("builtin-scenes").samples():
        skill, level, answer = sample.categories["skill"], sample.categories["level"], sample.references[0]
        if sample.categories["language"] == "zh" or (skill, level) in (("chart", "3"), ("blank picture", "3")):
            continue
        seen, words = list(blobs(sample)), sample.prompt.split("?")[0].replace("s are", " are").split()
        named = [
            blob
            for blob in seen
            if all(
                word in blob[:2]
                for word in words[:5]
                if word in (*drawing.INKS, "square", "circle", "triangle", "star")
            )
        ]
        if skill == "spatial":
            axis, first = int("left" in words), named[0][2]
            found = sample.choices[first[axis].start > drawing.SIDE / 2]
        elif skill == "chart":
            found = (min if "tallest" in words else max)(seen, key=lambda blob: blob[2][0].start)[0]
        else:
            only = named[0] if len(named) == 1 else ("", "")
            found = {"object": only[1], "colour": only[0], "counting": str(len(named))}.get(
                skill, "yes" if named else "no"
            )
        assert found == answer, sample.prompt
        checked[skill] += 1
    assert len(checked) == 7


@pytest.mark.parametrize("name", NAMES[:2])
def test_the_references_score_fully_in_either_language(name):
    samples = list(task(name).samples())
    for replies in (
        [s.references[0] + "。" for s in samples],
        [s.extra["spellings"][s.gold][0] if s.choices else s.references[0] for s in samples],
    ):
        assert list(figures(task(name).scorer, samples, replies).values()) == [1]


@pytest.mark.parametrize("name", NAMES[:2])
def test_wrong_answers_score_nothing(name):
    samples = list(task(name).samples())
    replies = [sample.choices[sample.gold - 1] if sample.choices else "zebra" for sample in samples]
    assert list(figures(task(name).scorer, samples, replies).values()) == [0]


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_fresh_set_depends_on_its_seed(name):
    def drawn(seed):
        return [(s.prompt, s.lead_in, [p.digest for p in s.pictures]) for s in task(name).draw(22, seed)]

    assert len(drawn(1)) == 22 and drawn(1) == drawn(1) != drawn(2)


@pytest.mark.parametrize(("name", "count"), [("builtin-scenes", 168), ("builtin-ocr", 54), ("builtin-pairs", 432)])
def test_seed_zero_still_draws_the_fixed_set(name, count):
    """Pixels are left out, since Pillow's versions draw differently."""

    def described(samples):
        return [(s.id, s.prompt, s.lead_in, s.choices, s.answers, s.categories) for s in samples]

    assert described(task(name).draw(count, 0)) == described(task(name).samples())[:count]


def test_the_font_has_every_character():
    def drawn(text):
        canvas = drawing.Canvas()
        canvas.text(text, 0.1)
        return canvas._image.tobytes()

    missing = drawn("龘")
    assert missing == drawn("鱻")  # So this is how a character that the font lacks is drawn.
    assert missing not in map(drawn, set("".join(ocr.CHINESE)) - {" "})
