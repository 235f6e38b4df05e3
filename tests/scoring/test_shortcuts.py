"""Each quick way through scoring gives what the plain way does."""

import random
import re
from collections import Counter

import numpy as np
import pytest

from vlmeval import Response, Sample
from vlmeval.scoring import question_kinds, vqa
from vlmeval.scoring.count_table import CountTable, numbered, renumbered
from vlmeval.scoring.extraction import yes_no
from vlmeval.scoring.extraction.cutting import read_answer
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.yes_no import read_yes_no
from vlmeval.scoring.metrics import Score
from vlmeval.scoring.open_ended import by_rule

QUESTIONS = [
    *("How many cats are there?", "How many of the 3 cats sleep?", "What is 7 + 5? How many is that?", "有几只猫？"),
    *("Is it a cat?", "Is there no cat?", "Yes?", "No?", "3?", "True or false: 1 is odd.", "Which is wrong?", "会飞吗"),
]


@pytest.mark.parametrize("seed", range(20))
def test_any_items_are_summed_as_a_loop_would(seed):
    draw = random.Random(seed)
    kinds = [{name: draw.random() for name in draw.sample("abcd", draw.randint(0, 3))} for _ in range(6)]
    scores = [Score(draw.choice(kinds), "") for _ in range(40)]
    clusters = draw.choices("stuvwxyz", k=40)
    members = draw.sample(range(40), draw.randint(1, 40))
    expected: dict[str, Counter] = {}
    for at in members:
        expected.setdefault(clusters[at], Counter()).update({"n": 1, **scores[at].counts})

    table, chosen = CountTable(scores), np.array(members)
    assert table.names(chosen) == list(dict.fromkeys(name for at in members for name in scores[at].counts))
    rows = table.summed(chosen, renumbered(numbered(clusters)[chosen]), "nabcd")
    assert rows.tolist() == [[sums[name] for name in "nabcd"] for sums in expected.values()]


def test_no_reader_finds_another_answer_in_a_plain_reply():
    words = ["yes", "Yes", "no", "No", *map(str, [*range(25), 100, 111, 999])]
    for reply in (word + end for word in words for end in ("", ".")):
        said = reply.lower().rstrip(".")
        assert vqa._PLAIN.fullmatch(reply)
        for question in QUESTIONS:
            assert read_yes_no(reply, question).answer in (said, None), (reply, question)
            assert read_number(reply, question).answer in (said, None), (reply, question)


@pytest.mark.parametrize("reply", ["yes", "no", "Yes", "No"])
def test_a_bare_yes_or_no_is_read_as_the_whole_reader_would(reply):
    for question in [*QUESTIONS, "", "yes", "No.", "Is it?\nyes\nno", "A. yes\nB. no", "user: no\nassistant:"]:
        assert read_yes_no(reply, question) == read_answer(reply, question, yes_no._read), question


def test_vqa_in_one_step_is_its_two_rules():
    ours = by_rule("vqa_accuracy", vqa.careful).in_one_language()
    both = ours.with_official(by_rule("vqa_accuracy", vqa.official, published=True))
    draw = random.Random(0)
    replies = ["", " ", "Yes, it is.", "no", "two", "There are 2 cats.", "-2", "红色", "red", "<think>a</think> Red. "]
    for _ in range(300):
        references = draw.choices(draw.choice([["yes", "no"], ["2", "0"], ["red", "a red", "the"]]), k=10)
        sample = Sample("", draw.choice(QUESTIONS), tuple(references))
        response = Response(text=draw.choice(replies)) if draw.random() < 0.9 else Response(error="lost")
        assert repr(vqa.VQA_ACCURACY.score(sample, response)) == repr(both.score(sample, response))


def test_english_questions_split_into_the_same_words():
    draw = random.Random(0)
    for _ in range(300):
        question = "".join(draw.choices([*map(chr, range(128)), *"aBc" * 30], k=40))
        assert question_kinds._words(question) == re.findall("[a-z_]+", question.lower())
        assert question_kinds._words(question + " 猫") == [*question_kinds._words(question), "猫"]
