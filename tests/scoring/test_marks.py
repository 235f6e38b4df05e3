"""A scorer says how right an item is, and everything else asks it."""

import math

import numpy as np
import pytest

import vlmeval
from vlmeval import Metric, Response, Sample, Score, Scorer, Task, scorer
from vlmeval.scoring.metrics import marks_of
from vlmeval.scoring.sampling import with_samples
from vlmeval.scoring.statistics import Tally, estimate

from harness import figures, task
from making import read_jsonl

LETTERED = Sample("0", "Q", ("A",), ("A", "B"), 0, group="g")
YES = Sample("0", "Q", ("yes",), ("yes", "no"), 0, categories={"subtask": "color"}, group="g")
DOG = Sample("0", "Q", ("dog",))


def sampled(scoring, sample, *replies):
    response = Response(text=replies[0], sampled=tuple(Response(text=reply) for reply in replies))
    return figures(with_samples(scoring, len(replies), verified=False), [sample], [response])


@pytest.mark.parametrize(
    ("scoring", "sample", "right", "wrong"),
    [
        (task("mmbench_en").scorer, LETTERED, "A", "B"),
        (task("mme").scorer, YES, "yes", "no"),
        (scorer("cer"), DOG, "dog", "dig"),
        (scorer("exact_match"), DOG, "dog", "cat"),
    ],
)
def test_marks_and_sampled_figures_agree_on_what_is_right(scoring, sample, right, wrong):
    assert marks_of(scoring, [scoring.score(sample, Response(text=reply)) for reply in (right, wrong)]) == [1, 0]
    found = sampled(scoring, sample, wrong, right, right)
    assert (found["pass@1"], found["pass@3"], found["majority_vote"]) == pytest.approx((2 / 3, 1, 1))


@pytest.mark.parametrize("name", ["caption", "judge"])
def test_a_caption_or_a_grade_has_no_pass_rate(name, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No Java, so no slow METEOR.
    found = sampled(scorer(name), DOG, "dog", "dog")
    assert math.isnan(found["pass@1"]) and math.isnan(found["majority_vote"])


def test_a_scorer_may_name_its_mark_and_count_with_numpy(llm):
    def score(sample, response):
        return Score({"easy": True, "hard": np.float32(0.25)}, "x")

    scoring = Scorer(score, (Metric.mean("easy"), Metric.mean("hard")), marked_by="hard")
    vlmeval.evaluate(llm, Task("mine", "", (), lambda: [Sample("0", "Q")], scoring), max_new_tokens=1, out="run")
    assert read_jsonl("run/samples/mine.jsonl")[0]["mark"] == 0.25


def test_a_scorer_that_names_no_mark_goes_by_its_headline():
    def score(sample, response):
        return Score({"points": 1 if response.text == "dog" else -0.25, "parsed": 1}, response.text)

    scoring = Scorer(score, (Metric.mean("points", kind="number"), Metric.mean("parsed")))
    assert sampled(scoring, DOG, "dog", "cat")["pass@1"] == 0.5
    samples = [Sample(str(n), "Q", group=str(n // 2)) for n in range(4)]
    assert figures(scoring.with_groups("both"), samples, ["dog", "dog", "dog", "cat"])["both"] == 0.5


def test_an_interval_ends_at_its_metrics_bounds():
    """Six grades that hardly follow the replies' lengths leave the sign of the correlation open."""
    judge = scorer("judge")
    replies = [Response(text="x" * n, review=Response(text=grade)) for n, grade in enumerate("372846", 1)]
    counted = Tally.of(judge.score_all([DOG] * 6, replies), list("abcdef"))
    found = estimate(judge.metrics[-1], counted)
    assert found.value == pytest.approx(np.corrcoef(range(6), [3, 7, 2, 8, 4, 6])[0, 1])
    assert -1 <= found.low < 0 < found.value < found.high <= 1
