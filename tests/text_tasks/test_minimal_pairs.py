"""The good sentence always stands first, and nothing may profit from that."""

from pathlib import Path

import pytest

import vlmeval
from vlmeval import Response

import making
from harness import ask, one, rank, task, values

PAIR = {"choices": ("good", "bad"), "gold": 0}


def blimp(llm, pairs):
    rows = [{"sentence_good": good, "sentence_bad": bad, "linguistics_term": "s-selection"} for good, bad in pairs]
    making.copy_of(Path("data"), task("blimp_wh_island").sources[0], rows)
    return vlmeval.evaluate(llm, "blimp_wh_island", data_root="data", out="run").tasks["blimp_wh_island"]


def test_no_baseline_knows_the_place_of_the_good_sentence(llm):
    entry = blimp(llm, [(f"A cat {n}", f"A dog {n}") for n in range(10, 50)])
    assert entry["metrics"]["acc"]["baseline"] == 0.5
    assert list(entry["categories"]["phenomenon"]) == ["argument_structure"]
    assert not entry.get("confusion") and not [note for note in entry["warnings"] if "same" in note]


def test_a_baseline_may_know_that_the_good_sentence_is_shorter(llm):
    entry = blimp(llm, [(f"Cat {n}", f"A dog {n}") for n in range(40)])
    assert entry["metrics"]["acc"]["baseline"] == 1


def test_a_tie_goes_to_the_good_sentence_as_in_lm_eval_but_beats_no_baseline(llm):
    figure = blimp(llm, [(f"Cat {n}", f"Cat {n}") for n in range(40)])["metrics"]["acc"]
    assert (figure["value"], figure["beats_baseline"]) == (1, False)


@pytest.mark.parametrize(
    ("loglikelihoods", "token_counts", "per_token", "total"),
    [((-6.0, -5.0), (3, 2), 1, 0), ((-4.0, -5.0), (1, 2), 0, 1), ((-4.0, -4.0), (2, 2), 0, 0)],
)
def test_ranking_by_the_token_counts_a_tie_as_wrong(loglikelihoods, token_counts, per_token, total):
    found = one("acc_per_token", Response(loglikelihoods=loglikelihoods, token_counts=token_counts), **PAIR)
    assert (found["acc_per_token"], found["acc"]) == (per_token, total)


def test_sling_puts_no_space_before_a_sentence_and_leaves_out_its_controls(llm, tmp_path):
    for source in task("sling").sources:
        making.jsonl(tmp_path / source.repo / source.file, [{"sentence_good": "在中国。", "sentence_bad": "中在国。"}])
    entry = vlmeval.evaluate(llm, "sling", data_root=tmp_path, out="run").tasks["sling"]
    [expected] = ask(llm, rank("", "在中国。", "中在国。"))
    good, bad = (total / count for total, count in zip(expected.loglikelihoods, expected.token_counts, strict=True))
    assert making.read_jsonl("run/samples/sling.jsonl")[0]["loglikelihoods"] == pytest.approx(
        expected.loglikelihoods, abs=1e-3
    )
    assert values(entry)["acc_per_token"] == (good > bad)
    paradigms = entry["categories"]["paradigm"]
    assert len(paradigms) == 40 - 8 and not any("baseline" in name for name in paradigms)
