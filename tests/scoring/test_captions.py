"""The headline of captions, the two ways to cut Chinese, and CIDEr under its length penalty."""

import math
import random
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import pytest
from pycocoevalcap.rouge.rouge import Rouge

from vlmeval import Sample, scorer
from vlmeval.analysis.comparison import compare
from vlmeval.analysis.quoted import with_quoted
from vlmeval.errors import VlmevalError
from vlmeval.records import Response
from vlmeval.scoring.captions import fitted_to, rouge_l
from vlmeval.scoring.captions.net_recall import net_recalls
from vlmeval.scoring.captions.words import are_split

import making
from harness import figures, scored, values

CUT = ["一只 小狗 在 草地 上 奔跑", "两只 猫 在 床 上 睡觉", "红色 巴士 停 在 路边", "男孩 正在 海边 冲浪"]
CUT += ["桌子 摆着 三块 披萨", "飞机 飞过 蓝色 天空", "长颈鹿 吃 树叶", "厨房 里 有 白色 冰箱"]
UNCUT = [text.replace(" ", "") for text in CUT]
ENGLISH = ["a dog runs on grass", "two cats sleep in bed", "one red bus stops", "the boy is surfing"]
FILLER = "。整体氛围宁静而和谐，光线柔和，构图简洁" * 7


@pytest.fixture(autouse=True)
def no_java(monkeypatch):
    monkeypatch.setenv("PATH", "")  # METEOR's is slow to start.


def items(*references):
    return [Sample(str(at), "", (one,) if isinstance(one, str) else one) for at, one in enumerate(references)]


def run(name, references, replies):
    rows = [{"question": "?", "answer": text, "category": "ab"[at % 2]} for at, text in enumerate(references)]
    return scored(making.jsonl(Path("q.jsonl"), rows), dict(enumerate(replies)), Path(name), metric="caption")


def random_text(draw):
    return " ".join(draw.choices("abcdefg", k=draw.randint(1, 8)))


def test_a_worked_example():
    # `a dog` has 3 terms: the reply has all, and the other reply 1. Of `a red bus` it has 2 of 5, and the other 1.
    found = figures("caption", items("a dog", "a red bus"), ["A dog.", "a bus"])
    assert found["net_recall"] == pytest.approx(((3 - 1) / 3 + (2 - 1) / 5) / 2)


@pytest.mark.parametrize("seed", range(10))
def test_net_recall_equals_scoring_every_pair(seed):
    def terms(text):
        words = text.split()
        return {*words, *pairwise(words)}

    def recall(caption, references):
        return fmean(len(terms(caption) & terms(text)) / len(terms(text)) for text in references)

    draw = random.Random(seed)
    made = [
        (str(at % 5), "?" * (at % 2), random_text(draw), [random_text(draw), random_text(draw)]) for at in range(12)
    ]
    expected = [
        recall(caption, references)
        - fmean(recall(other[2], references) for other in made if other[0] != picture and other[1] == question)
        for picture, question, caption, references in made
    ]
    assert [one["net_recall"] for one in net_recalls(*zip(*made, strict=True))] == pytest.approx(expected)


def test_rouge_l_equals_pycocoevalcaps():
    draw = random.Random(0)
    for _ in range(200):
        text, references = random_text(draw), [random_text(draw), random_text(draw), ""]
        assert rouge_l(text, references) == pytest.approx(Rouge().calc_score([text], references))


def test_one_caption_for_all_earns_nothing_on_any_item_even_beside_failures_and_in_two_languages():
    replies = [Response(error="down"), *[Response(text="".join(UNCUT))] * 7, *[Response(text=" ".join(ENGLISH))] * 4]
    scores = scorer("caption").score_all(items(*UNCUT, *ENGLISH), replies)
    assert [score.counts["net_recall"] for score in scores] == [0] * 12


def test_references_in_a_second_language_change_nothing():
    both = items(*zip(UNCUT, ENGLISH, strict=False))
    for references in (UNCUT[:4], ENGLISH):
        replies = [text[:-3] for text in references]
        alone = figures("caption", items(*references), replies)
        assert alone["net_recall"] > 0.3 and figures("caption", both, replies) == pytest.approx(alone, nan_ok=True)


def test_rows_of_one_picture_give_no_headline_and_no_cider():
    rows = [Sample(str(at), "", (text,), cluster="cat.jpg") for at, text in enumerate(UNCUT)]
    found = figures("caption", rows, UNCUT)
    assert math.isnan(found["net_recall"]) and math.isnan(found["cider"]) and found["rouge_l"] == 1


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (CUT, True),
        ([*CUT, "", "小狗"], True),
        (UNCUT, False),
        ([*CUT, UNCUT[0]], False),
        ([" ".join(text) for text in UNCUT], False),
        ([f"{text} {text}" for text in UNCUT], False),
        (["小狗", "猫", "巴士"], False),
        (ENGLISH, False),
    ],
)
def test_what_is_cut_into_words(texts, expected):
    assert are_split(texts) == expected


def test_only_replies_that_are_cut_are_scored_on_words():
    samples = items(*CUT)
    fitted = fitted_to(samples, scorer("caption"))
    cut, uncut, foreign = (figures(fitted, samples, replies) for replies in (CUT, UNCUT, ENGLISH * 2))
    assert (cut["rouge_l_words"], cut["bleu_4_words"]) == pytest.approx((1, 1)) and cut["cider_words"] > 9
    assert (uncut["net_recall"], uncut["cider"]) == (cut["net_recall"], cut["cider"])
    assert all(math.isnan(uncut[f"{name}_words"]) for name in ("cider", "bleu_4", "rouge_l"))
    assert all(map(math.isnan, foreign.values()))
    assert "cider_words" not in figures(fitted_to(items(*UNCUT), scorer("caption")), items(*UNCUT), CUT)


def test_no_verdict_rests_on_an_erased_cider(cli):
    wrong = run("wrong", CUT, [*CUT[1:], CUT[0]])
    wordy = run("wordy", CUT, [text + FILLER for text in UNCUT])
    assert values(wordy)["cider"] < 1e-9 < values(wrong)["cider"]
    assert [name for name, one in wordy["metrics"].items() if one.get("beats_baseline")] == ["net_recall"]
    codes = [{notice["code"] for notice in entry["notices"]} for entry in (wrong, wordy)]
    assert "erased" in codes[1] - codes[0] and not wrong["metrics"]["net_recall"]["beats_baseline"]

    def verdict(*options):
        cli("compare", "wrong", "wordy", "--out", "both", *options)
        compared = making.read_json(Path("both/comparison.json"))
        row = compared["tasks"]["q"]["pairs"][0]["rows"][0]
        return row["metric"], row["verdict"], "erased-in-runs" in [notice["code"] for notice in compared["notices"]]

    assert verdict("--metric", "cider") == ("net_recall", "better", True)
    assert verdict("--metric", "cider_words") == ("cider_words", "not measured", False)

    Path("papers.csv").write_text("model,task,score,source\nBLIP,q,85.0,a paper\n", encoding="utf-8")
    with pytest.raises(VlmevalError, match="papers do not report"):
        with_quoted(compare([Path("wrong"), Path("wordy")]), Path("papers.csv"))


def test_repeating_the_question_earns_nothing():
    def net_recall(name, questions):
        rows = [{"question": asked, "answer": f"{asked}在{place}"} for asked in questions for place in ("床上", "门外")]
        file = making.jsonl(Path("q.jsonl"), rows[:: 2 if name == "alone" else 1])
        replies = {at: f"不知道{row['question']}在哪" for at, row in enumerate(making.read_jsonl(file))}
        return values(scored(file, replies, Path(name), metric="caption"))["net_recall"]

    assert net_recall("in pairs", ["小狗", "花猫", "鹦鹉"]) == 0
    assert net_recall("alone", ["小狗", "花猫", "鹦鹉"]) is None
