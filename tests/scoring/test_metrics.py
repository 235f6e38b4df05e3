import itertools
import math
import shutil
from pathlib import Path

import pytest

from vlmeval import Response, Sample
from vlmeval.scoring.sampling import pass_at_k

from harness import figures, one, task


def samples(*references):
    return [Sample(str(index), "", (reference,)) for index, reference in enumerate(references)]


def test_yes_no_figures():
    found = figures("yes_no", samples("yes", "yes", "no", "no"), ["Yes.", "", "No, none.", "no"])
    assert found == pytest.approx({"accuracy": 0.75, "precision": 1, "recall": 0.5, "f1": 2 / 3, "yes_ratio": 0.25})
    found = figures("yes_no", samples("yes", "no"), ["yes", "yes"])
    assert (found["accuracy"], found["f1"], found["yes_ratio"]) == pytest.approx((0.5, 2 / 3, 1))


def test_a_published_rule_stands_beside_ours_and_never_rescues_a_failure():
    assert [one(task("pope").scorer, "", "yes")[name] for name in ("accuracy", "official_accuracy")] == [0, 1]
    assert one(task("pope").scorer, Response(error="lost"), "yes")["official_accuracy"] == 0


@pytest.mark.parametrize(("matches", "score"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1)])
def test_vqa_accuracy(matches, score):
    references = ["two dogs"] * matches + ["cat"] * (10 - matches)
    assert list(one("vqa_accuracy", "The 2 Dogs.", *references).values()) == pytest.approx([score, score])


def test_vqa_reads_what_the_published_rule_misses():
    for reply, answer in (("猫。", "猫"), ("Yes, there is.", "yes"), ("There are eleven.", "11"), ("None", "no")):
        assert one("vqa_accuracy", reply, *[answer] * 10, prompt="How many?") == {
            "vqa_accuracy": 1,
            "official_vqa_accuracy": 0,
        }


def test_anls():
    assert (one("anls", "helo", "hello", "world")["anls"], one("anls", "ab", "a")["anls"]) == (0.8, 0.5)
    assert one("anls", "Invoice.", "invoice") == {"anls": 1, "official_anls": 0.875}


@pytest.mark.parametrize(
    ("reply", "gold", "ours", "theirs"),
    [
        ("95.1", "100", 1, 1),
        ("105.2", "100", 0, 0),
        ("42.5.", "42.5", 1, 0),
        ("42%", "42", 1, 0),
        ("$1,200", "1200", 1, 0),
        ("No.", "No", 1, 0),
        ("2015", "2019", 0, 1),
        ("0.0", "0", 1, 0),
        ("41 or 42", "42", 0, 0),
    ],
)
def test_relaxed_accuracy(reply, gold, ours, theirs):
    assert list(one("relaxed_accuracy", reply, gold, prompt="In which year?").values()) == [ours, theirs]


def test_error_rates_are_pooled():
    found = figures("cer", samples("kitten on", "你好世界"), ["Sitting on.", "你好 世间"])
    assert found == pytest.approx({"cer": (3 + 1) / (8 + 4), "wer": (1 + 1) / (2 + 4), "exact_match": 0})


def test_a_transcript_may_be_quoted():
    for reply in (
        '"Exit".',
        'The text in the image is "EXIT". It is not "red".',
        '"The word is "Exit" here.',
        "图中的文字是“exit”。",
    ):
        assert one("cer", reply, "EXIT")["cer"] == 0
    assert (
        one("cer", '"EXIT" or "EDIT" is the word', "EXIT")["cer"] > 1
        and one("cer", "他说“你好”", "他说“你好”")["cer"] == 0
    )


def test_ranking_and_its_length_rule():
    ranked = one("acc_norm", Response(loglikelihoods=(-3.0, -4.5)), choices=("猫", "dog"), gold=0)
    assert ranked == pytest.approx(
        {"acc": 1, "acc_norm": 0, "gold_prob": 1 / (1 + math.exp(-1.5)), "gold_bpb": 1 / math.log(2)}
    )
    assert one("acc", Response(error="NaN"), choices=("a", "b"), gold=0)["acc"] == 0


def test_perplexity_is_pooled_over_tokens_and_a_failure_unmeasures_it():
    texts = [Sample("0", "a"), Sample("1", "b c d")]
    scored = [
        Response(loglikelihoods=(math.log(1 / 2),), tokens=1),
        Response(loglikelihoods=(3 * math.log(1 / 8),), tokens=3),
    ]
    assert figures("perplexity", texts, scored)["token_perplexity"] == pytest.approx(5.657, abs=1e-3)
    assert math.isnan(figures("perplexity", texts, [scored[0], Response(error="x")])["bits_per_byte"])


def test_captions_in_chinese_and_with_line_breaks_under_any_path(tmp_path, monkeypatch):
    import pycocoevalcap.meteor.meteor as wrapper

    moved = shutil.copytree(Path(wrapper.__file__).parent, tmp_path / "我的 环境")
    monkeypatch.setattr(wrapper, "__file__", str(moved / "meteor.py"))
    found = one("caption", "一只狗在草地上", "一只狗在草地上")
    assert (found["rouge_l"], found["bleu_4"]) == pytest.approx((1, 1)) and math.isnan(found["cider"])
    texts = ["a dog runs on the grass", "two cats sleep on a bed", "one red bus in the street"]
    found = figures("caption", samples(*texts), [texts[0].replace(" on", "\n||| on"), *texts[1:]])
    assert (found["bleu_4"], found["cider"]) == pytest.approx((1, 10))
    assert found["meteor"] == pytest.approx(1) if shutil.which("java") else math.isnan(found["meteor"])


def test_a_java_that_fails_is_quoted(tmp_path, monkeypatch, caplog):
    (tmp_path / "java").write_text("#!/bin/sh\necho 'Could not reserve enough space' >&2; exit 1", encoding="utf-8")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert math.isnan(one("caption", "a dog", "a dog")["meteor"]) and "Could not reserve" in caplog.text


def test_captions_need_no_java(monkeypatch):
    monkeypatch.setenv("PATH", "")
    found = figures("caption", samples("a dog runs", "two cats"), ["a dog runs", ""])
    assert found["rouge_l"] == 0.5 and math.isnan(found["meteor"])


def test_pass_at_k_equals_enumeration():
    for drawn in range(1, 8):
        for right, k in itertools.product(range(drawn + 1), range(1, drawn + 1)):
            subsets = [min(subset) < right for subset in itertools.combinations(range(drawn), k)]
            assert pass_at_k(drawn, right, k) == pytest.approx(sum(subsets) / len(subsets))
