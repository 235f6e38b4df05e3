"""A metric that cannot read the replies' language is not measured."""

import math
from pathlib import Path

import pytest

from vlmeval import Sample

import making
from harness import figures, scored, task, values

WORDS = {"words": "dog\ncat\nbus"}
CHINESE = "图中有一只猫和一辆公交车。"


def chair(replies, present=("dog",)):
    samples = [Sample(str(n), "Describe it.", present, extra=WORDS) for n in range(len(replies))]
    return figures(task("chair").scorer, samples, replies)


@pytest.mark.parametrize("present", [("dog",), ()])
@pytest.mark.parametrize("replies", [[CHINESE] * 4, [CHINESE, "A dog."] * 2, ["На фото кошка."] * 4])
def test_chair_finds_no_faithful_description_in_what_it_cannot_read(replies, present):
    found = chair(replies, present)
    unmeasured = {name for name, value in found.items() if math.isnan(value)}
    assert {name for name in found if name.startswith("official_")} <= unmeasured
    if CHINESE in replies:  # Only the published rule cannot read it.
        assert found["chair_s"] == (replies.count(CHINESE) / 4 if present else 1)
    else:
        assert unmeasured == found.keys()


def test_a_rare_one_counts_as_an_empty_reply():
    assert chair([CHINESE, *["A dog by a sign that says 小心."] * 39])["official_chair_s"] == 1 / 40


@pytest.mark.parametrize(("reference", "reply"), [("A cat by a bus.", CHINESE), (CHINESE, "A cat by a bus.")])
def test_captions_in_another_language(cli, monkeypatch, reference, reply):
    monkeypatch.setenv("PATH", "")  # METEOR's Java is slow to start.
    file = making.jsonl(Path("q.jsonl"), [{"question": f"{n}?", "answer": reference} for n in range(4)])
    entry = scored(file, dict.fromkeys(range(4), reply), Path("a"), metric="caption")
    assert set(values(entry).values()) == {None} and entry["counts"]["unparsed"] == 4
    assert [notice["code"] for notice in entry["notices"]] == ["not-measured"]
    assert "language" in entry["metrics"]["cider"]["needs"]
    same = scored(file, dict.fromkeys(range(4), reference), Path("b"), metric="caption")
    assert values(same)["rouge_l"] == 1 and "not measured" in cli("compare", "a", "b", "--out", "both").said


@pytest.mark.parametrize(("answer", "reply", "ours"), [("red", "红色", None), ("yes", "是的", 1), ("2", "两只", 1)])
def test_vqa_reads_yes_and_numbers_in_chinese_and_no_other_word(cli, answer, reply, ours):
    file = making.jsonl(Path("q.jsonl"), [{"question": f"How many {n}?", "answer": answer} for n in range(4)])
    entry = scored(file, dict.fromkeys(range(4), reply), Path("run"), metric="vqa_accuracy")
    assert values(entry) == {"vqa_accuracy": ours, "official_vqa_accuracy": 0}
    assert (" vqa_accuracy not measured" in cli("report", "run").said) == (ours is None)
