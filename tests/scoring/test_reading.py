import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlmeval import Response, Sample, scorer
from vlmeval.scoring import judging
from vlmeval.scoring.named import NAMED
from vlmeval.scoring.reading import mentions, read_choice, read_number, read_yes_no

ANIMALS = ("cat", "bird", "fish", "horse")


@pytest.mark.parametrize(
    ("letter", "replies"),
    [
        (
            "D",
            [
                "Answer: **D**",
                "D. Paris",
                "(D)",
                "d",
                "The answer is D.",
                "horse",
                "It is a horse.",
                "Option D",
                "选D",
                "D：马",
            ],
        ),
        (
            "B",
            [
                "答案是B。",
                "Ｂ",
                "<think>maybe A</think>B",
                "A bird.",
                "B\nA cat would not fly.",
                "The answer is (B) because",
            ],
        ),
        ("A", ["A", "A. cat", "Answer: A", "The answer is A because it purrs", "A) cat"]),
        (
            None,
            [
                "A dog is running",
                "",
                "I cannot tell",
                "A or B",
                "E",
                "cat or bird",
                "It is not a cat",
                "<think>it could be A",
                "A, B",
            ],
        ),
    ],
)
def test_choices(letter, replies):
    for reply in replies:
        index = read_choice(Response(text=reply).reply, ANIMALS)
        assert (None if index is None else "ABCD"[index]) == letter, reply


@pytest.mark.parametrize(
    ("answer", "replies"),
    [
        (
            "yes",
            [
                "Yes.",
                "是的",
                "是",
                "有。",
                "Yes, but no cat",
                "The answer is yes",
                "There is a dog in the image.",
                "True",
            ],
        ),
        (
            "no",
            [
                "No, there is no dog",
                "不是",
                "没有",
                "否",
                "NO!",
                "**No**",
                "There isn't a dog.",
                "There is no dog in the image.",
                "Answer: No",
            ],
        ),
        (
            None,
            [
                "Snow on a road",
                "",
                "I do not know",
                "eyes",
                "yes or no",
                "There is a cat on a sofa.",
                "不知道",
                "No idea",
                "There is a dog with no collar",
                "Is there a dog?",
                "有一只猫",
                "Dog.",
                "Not sure",
            ],
        ),
    ],
)
def test_yes_and_no(answer, replies):
    for reply in replies:
        assert read_yes_no(reply, "Is there a dog in the image?\nAnswer briefly.") == answer, reply


def test_a_restated_question_must_keep_its_order():
    assert (
        read_yes_no("图中没有狗。", "图中有狗吗？") == "no" and read_yes_no("图片里有一只狗。", "图中有狗吗？") == "yes"
    )
    assert read_yes_no("The dog is left of the cat.", "Is the cat left of the dog?") is None


def test_numbers():
    replies = ["There are three.", "图中有两个圆形。", "$1,200.", "-5.1", "42 %", "2 or 3", "none", "十二", "3个"]
    assert list(map(read_number, replies)) == ["3", "2", "1200", "-5.1", "42%", None, None, None, "3"]


def test_a_mention_is_a_whole_word_or_number():
    assert all(
        mentions(*pair)
        for pair in [('The word is "Centre".', "centre"), ("45%", "45"), ("图中写着出口。", "出口"), ("45.0", "45")]
    )
    assert not any(
        mentions(*pair)
        for pair in [("I do not know", "no"), ("15743", "5743"), ("45.5", "45"), ("epicentres", "centre")]
    )


def test_verdicts():
    grades = [
        "7",
        "Rating: [[8]]",
        "Score: 9/10",
        "10.",
        "I rate it 3",
        "1 (worst) to 10 (best)",
        "11",
        "There are 3 errors",
        "1. First",
    ]
    assert list(map(judging.read_grade, grades)) == [7, 8, 9, 10, 3, None, None, None, None]
    said = [
        "A",
        "Reply B is better.",
        "[[B]]",
        "Tie.",
        "A good reply is rare",
        "A or B",
        "A: fine\nB: fine",
        "The answer is B.",
    ]
    assert list(map(judging.read_preference, said)) == ["A", "B", "B", "tie", None, None, None, "B"]


FRAGMENTS = st.sampled_from(
    [
        "A",
        "yes",
        "no",
        "<think>",
        "</think>",
        " ",
        "\n",
        "1e999",
        "nan",
        "%",
        "-",
        ".",
        "[",
        "]",
        "是",
        "²",
        "٣",
        "(",
        "\\",
    ]
)
REPLIES = st.one_of(st.text(), st.lists(FRAGMENTS).map("".join))


@given(REPLIES, REPLIES, st.lists(st.text(max_size=5), min_size=2, max_size=2))
def test_no_reply_crashes_a_scorer(reply, question, options):
    sample = Sample("0", question, ("yes", "5", options[0] + "x"), ("yes", "no"), 0, extra={"options": options})
    for name in NAMED.keys() - {
        "acc",
        "acc_norm",
        "last_word",
        "perplexity",
        "loss",
        "preference",
        "json",
        "tool_calls",
    }:
        counts = scorer(name).score(sample, Response(text=reply, review=Response(text=reply))).counts
        assert all(math.isfinite(value) and value >= 0 for value in counts.values()), name
    assert judging.read_preference(reply) in ("A", "B", "tie", None)
