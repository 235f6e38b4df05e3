"""A run says why each reply was read as it was, or was not."""

import re
from pathlib import Path

import pytest

from vlmeval import Response, Sample, Score
from vlmeval.analysis.unparsed import cause
from vlmeval.scoring.extraction.yes_no import read_yes_no

import making
from harness import picture, scored, values
from making import read_jsonl


@pytest.mark.parametrize(
    ("reply", "cut_off", "expected"),
    [
        (" ", False, "empty"),
        ("<think>Let me see", True, "cut off"),
        ("To answer this we first", True, "cut off"),
        ("The image shows a sunny park with", True, "a caption"),
        ("这是一个公园。", False, "another language"),
        ("and a park " * 5, True, "a loop"),
        ("Yes or no", False, "several answers"),
        ("I cannot tell.", False, "unsure"),
        ("Bananas.", False, "no answer"),
    ],
)
def test_causes(reply, cut_off, expected):
    sample, response = Sample("0", "Is there a dog?", pictures=(picture(),)), Response(text=reply, cut_off=cut_off)
    assert cause(sample, response, Score({}, None, read_yes_no(response.reply, sample.prompt))) == expected


def test_a_mixed_sheet_is_read_row_by_row(cli):
    rows = [
        ("图中有人吗？", "有"),
        ("有几个人？", "3"),
        ("墙是什么颜色？", "白色"),
        ("有狗吗？", "没有"),
        ("几只猫？", "2"),
    ]
    file = making.jsonl(Path("q.jsonl"), [{"question": question, "answer": answer} for question, answer in rows])
    replies = dict(enumerate(["是的。", "<think>两个？</think>\n😀有**三个**人。", "白色", "有。", "I like it here"]))
    assert values(scored(file, replies, Path("default"))) == {"exact_match": 0.2, "match": 0.6}
    assert re.search("q: 5 items.* match 60.0%", cli("report", "default").said)

    entry = scored(file, replies, Path("run"), metric="match")
    assert (values(entry), entry["unread"]) == ({"match": 0.6}, {"another language": 1})
    assert "another language 1" in cli("report", "run", "--verbose").said
    line = read_jsonl("run/samples/q.jsonl")[1]
    assert (line["response"][slice(*line["span"])], line["step"], line["answer"]) == ("三个", "restated", "3")
