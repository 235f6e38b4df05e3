"""Replies with no single right text: keywords, JSON, tool calls, several options, and loops."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlmeval import Response, Sample, scorer
from vlmeval.scoring.extraction.letters import read_several
from vlmeval.scoring.replies import loops

from harness import figures, one


def test_keywords_are_all_wanted():
    assert one("keywords", "It is Red.", "red", "zebra") == {"keywords": 0.5, "all_keywords": 0}
    assert one("keywords", "红色的斑马", "红", "斑马") == {"keywords": 1, "all_keywords": 1}
    assert one("keywords", "1563 bored", "156", "red")["keywords"] == 0


GOLD = '{"item": "pen", "count": 1, "box": {"w": 2, "tags": ["a", "b"]}}'


@pytest.mark.parametrize(
    ("reply", "equal", "valid", "fields"),
    [
        ('{"box": {"tags": ["a", "b"], "w": 2.0}, "count": 1, "item": "pen"}', 1, 1, 1),
        (f"Here it is:\n```json\n{GOLD}\n```\nDone.", 1, 1, 1),
        (f"<think>{{}}</think>{GOLD}", 1, 1, 1),
        (GOLD.replace("1", "true"), 0, 1, 0.75),
        (GOLD.replace("1", '"1"'), 0, 1, 0.75),
        (GOLD.replace('"a", "b"', '"b", "a"'), 0, 1, 0.75),
        (GOLD.replace('"pen"', '"pen", "more": 0'), 0, 1, 1),
        ('{"item": "pen", "box": 3}', 0, 1, 0.25),
        ("[]", 0, 1, 0),
        (GOLD.replace("1", "NaN"), 0, 0, 0),
        (GOLD[:-1], 0, 0, 0),
        (f"It is {GOLD}", 0, 0, 0),
        ("5", 0, 0, 0),
        ("[" * 100_000, 0, 0, 0),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json(reply, equal, valid, fields):
    assert one("json", reply, GOLD) == {"json_equal": equal, "json_valid": valid, "json_fields": fields}


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(st.dictionaries(st.text(max_size=3), VALUES), st.sampled_from([None, 2]), st.booleans())
def test_an_object_equals_itself_however_it_is_written(value, indent, escaped):
    written = json.dumps(value, indent=indent, ensure_ascii=escaped, sort_keys=True)
    assert set(one("json", written, json.dumps(value)).values()) == {1}


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def test_tool_calls():
    both = json.dumps([{"name": "add", "arguments": {"x": 1}}, {"name": "time", "arguments": {}}])
    cases = [
        (both, "Sure. " + call("time") + call("add", x=1.0)),  # Right, in another order.
        (both, call("add", x=2) + call("time")),  # The right names only.
        (both, call("add", x=1)),
        (both, call("add", x=1) + '<tool_call>{"name": "time"'),  # Malformed.
        (both, "It is noon."),
        ("[]", "Hello."),  # Right.
        ("[]", call("time")),  # Needless.
        ("[]", ""),
    ]
    samples = [Sample(str(at), "", (wanted,)) for at, (wanted, _) in enumerate(cases)]
    found = figures("tool_calls", samples, [reply for _, reply in cases])
    assert found == {"tool_calls": 2 / 8, "well_formed": 4 / 5, "right_name": 2 / 5, "needless_calls": 1 / 3}
    failed = one("tool_calls", Response(error="lost"), "[]")
    assert failed["tool_calls"] == 0 and math.isnan(failed["well_formed"])


@given(st.lists(st.sampled_from(["<tool_call>", "</tool_call>", "{", "}", '"name"', ":", '"a"', "```", "[", "]"])))
def test_no_reply_crashes_them(pieces):
    for name in ("json", "tool_calls"):
        counts = scorer(name).score(Sample("0", "", ("[]",)), Response(text="".join(pieces))).counts
        assert all(0 <= count <= 1 for count in counts.values())


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        *((reply, "AC") for reply in ("AC", "C, A", "A和C", "答案是A、C。", "The answers are A and C.", "A. x\nC. z")),
        *((reply, "AC") for reply in ("A. x C. z", "AC. Because B is wrong.", "**答案：AC**", "(A), (C)")),
        ("A. x\nC. z\nThese are right.", "AC"),
        ("A. x\nB. y\nC. z\nSo AC.", None),
        *((reply, "B") for reply in ("B", "B. y", "The answer is B.")),
        *((reply, None) for reply in ("", "A or C", "AE", "AA", "I think it is A, not B", "A cab")),
    ],
)
def test_several_letters(reply, read):
    assert read_several(reply, ["x", "y", "z", "w"]).answer == read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat sat. " + "It is red. " * 3 + "It i", True),
        ("好的，" + "我是一个模型，" * 4 + "我\ufffd", True),
        ("!" * 20, True),
        ("No, no, no.", False),
        ("| a | b |\n|--------------------------|\n| 1 | 2 |", False),
        ("", False),
    ],
)
def test_loops(text, expected):
    assert loops(text) == expected


@given(st.text("ab", max_size=40))
def test_loops_as_a_plain_search_finds_them(text):
    def plainly(tail):
        return any(tail[period:] == tail[:-period] for period in range(1, len(tail) // 3 + 1))

    assert loops(text) == any(plainly(text[start:]) for start in range(len(text) - 19))
