import json
from pathlib import Path

import pytest

from vlmeval import VlmevalError
from vlmeval.data.probes import probes
from vlmeval.scoring.objects.names import chinese_names

import making

CHINESE = chinese_names()


def asked(names, language, file="coco.json"):
    """The picture holds the first of `names`."""
    coco = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "images": [{"id": 1, "file_name": "1.png"}],
        "annotations": [{"image_id": 1, "category_id": 0}],
    }
    Path(file).write_text(json.dumps(coco), encoding="utf-8")
    Path("1.png").write_bytes(making.png())
    return probes(Path(file), Path(), Path("out.jsonl"), 1, language)


def test_questions_in_chinese():
    rows = asked(["Hot_Dog", "饺子"], "zh")
    assert [(row["question"], row["answer"]) for row in rows] == [
        ("图中有热狗吗？\n请回答是或否。", "yes"),
        ("图中有饺子吗？\n请回答是或否。", "no"),
    ] * 3


@pytest.mark.parametrize("caption", ["A puppy and two kittens, but no horse.", "马路上有一只小狗和两只猫。"])
def test_an_object_that_the_captions_name_is_not_asked_about_as_absent(caption):
    def absent():
        rows = asked(["dog", "Cat", "horse"], None, "instances_val.json")
        return {row["question"].split()[3] for row in rows if row["answer"] == "no"}

    assert "Cat" in absent()
    captions = {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in (1, 2)],
        "annotations": [{"image_id": 1, "caption": caption}, {"image_id": 2, "caption": "A horse."}],
    }
    Path("captions_val.json").write_text(json.dumps(captions), encoding="utf-8")
    assert absent() == {"horse"}
    Path("captions_val.json").write_text(json.dumps(captions)[:-9], encoding="utf-8")
    with pytest.raises(VlmevalError, match="belongs with instances_val"):
        absent()


def test_with_no_language_each_name_keeps_its_own():
    first, second, *_ = asked(["apple", "饺子"], None)
    assert first["question"].startswith("Is there an apple in the image?")
    assert second["question"].startswith("图中有饺子吗？")


def test_both_languages_ask_about_the_same_objects():
    assert len(set(CHINESE.values())) == 80
    for english, chinese in zip(asked(CHINESE, "en"), asked(CHINESE, "zh"), strict=True):
        name = english["question"].split(" ", 3)[3].partition(" in the image")[0]
        assert chinese["question"].startswith(f"图中有{CHINESE[name]}吗")


@pytest.mark.parametrize(
    ("names", "language", "said"),
    [
        (["dog", "forklift", "pallet"], "zh", "forklift, pallet"),
        (["dog", "狗"], "zh", "share a Chinese name: dog, 狗"),
        (["dog", "饺子"], "en", "has Chinese names: 饺子"),
        (["dog", "cat"], "fr", "cannot be asked in fr"),
    ],
)
def test_names_that_cannot_be_asked_are_refused(names, language, said):
    with pytest.raises(VlmevalError, match=said):
        asked(names, language)
