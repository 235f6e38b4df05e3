"""A tie earns its share, except in a published figure. The notice says which."""

from pathlib import Path

import pytest
import torch

import vlmeval
from vlmeval import Response, Sample, Task, scorer
from vlmeval.scoring.likelihood import sharing_ties

import making
from harness import one, values


@pytest.fixture(scope="module")
def undecided(tmp_path_factory):
    """All tokens are equally likely to it, and each byte is a token."""
    weights = {name: torch.zeros_like(tensor) for name, tensor in making.minimind_weights().items()}
    return making.clone(tmp_path_factory.mktemp("undecided"), weights)


def codes(entry):
    return {notice["code"] for notice in entry["notices"]}


def test_the_right_choice_wins_nothing_by_standing_first_in_a_file(undecided):
    rows = [{"question": f"Q{n}", "choices": [f"{mark}{n}" for mark in "+-*/"], "answer": f"+{n}"} for n in range(10)]
    entry = vlmeval.evaluate(undecided, making.jsonl(Path("q.jsonl"), rows)).tasks["q"]
    assert (values(entry)["acc"], values(entry)["acc_norm"]) == (0.25, 0.25)
    assert not entry["metrics"]["acc"]["beats_baseline"] and codes(entry) == {"ties-shared", "baseline-untested"}


@pytest.mark.parametrize(
    ("name", "method", "metric", "value", "code"),
    [
        ("acc", "rank", "acc", 1, "tied"),
        ("acc_per_token", "rank", "acc", 0, "ties-wrong"),
        ("one_of", "generate", "acc", 0.5, "ties-shared"),
    ],
)
def test_the_notice_says_what_a_tie_earned(undecided, name, method, metric, value, code):
    samples = [Sample(str(n), f"Q{n}", choices=("1", "2"), gold=0) for n in range(4)]
    task = Task("t", "", (), lambda: samples, scorer(name), method=method)
    entry = vlmeval.evaluate(undecided, task, **({"method": "rank"} if method == "generate" else {})).tasks["t"]
    assert values(entry)[metric] == value and codes(entry) & {"tied", "ties-wrong", "ties-shared"} == {code}


def test_each_metric_has_its_own_ties():
    response = Response(loglikelihoods=(-2.0, -4.0, -2.0))
    found = one(sharing_ties(scorer("acc_norm")), response, choices=("a", "bb", "c"), gold=1)
    assert (found["acc"], found["acc_norm"]) == (0, pytest.approx(1 / 3))
