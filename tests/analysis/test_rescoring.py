"""`report` and `compare` score stored replies by the scorer that ran, or by the metric that is asked for."""

from dataclasses import replace
from pathlib import Path

import pytest

import vlmeval
from vlmeval import Sample, Score, Task, scorer

import making
from harness import assert_same_run, scored, task, values
from making import read_json
from serving import chat_server, completion

ALWAYS_RIGHT = replace(scorer("exact_match"), score=lambda *_: Score({"exact_match": 1}, "x"))


@pytest.mark.parametrize(
    ("name", "own"), [("mine", ALWAYS_RIGHT), ("gsm8k", replace(ALWAYS_RIGHT, name="")), ("gsm8k", ALWAYS_RIGHT)]
)
def test_a_programs_own_scores_stand(cli, name, own):
    mine = Task(name, "Mine", (), lambda: [Sample("0", "Q", ("1",))], own, version=task("gsm8k").version)
    with chat_server(lambda *_: "wrong") as url:
        vlmeval.evaluate(url, mine, out="run")
    assert cli("report", "run").status == 0
    assert values(read_json("run/results.json")["tasks"][name]) == {"exact_match": 1}
    assert f"{name} is left out" in cli("compare", "run", "run").said
    Path("run/results.json").unlink()
    assert cli("report", "run").status == 1 and not read_json("run/results.json")["tasks"][name]["metrics"]


def test_a_programs_task_with_a_scorer_of_ours_is_scored_again(cli):
    mine = Task("gsm8k", "Mine", (), lambda: [Sample("0", "Q", ("a",))], scorer("contains"))
    with chat_server(lambda *_: "It is a.") as url:
        vlmeval.evaluate(url, mine, out="run")
    assert "contains mock #2 1 100.0%" in cli("compare", "run", "run").said


def replies(folder, metric, answers=("yes", "no", "yes", "no"), said=("Yes, it is.", "no", "no", "Surely no!")):
    file = making.jsonl(Path("q.jsonl"), [{"question": f"{n}?", "answer": one} for n, one in enumerate(answers)])
    scored(file, dict(enumerate(said)), Path(folder), metric=metric)
    return folder


@pytest.mark.parametrize("kept", [slice(2), slice(0), slice(None, None, -1)])
def test_items_with_lines_missing_give_no_score(cli, kept):
    replies("run", "exact_match")
    before, items = Path("run/results.json").read_bytes(), Path("run/journal/tasks/q.items.jsonl")
    items.write_bytes(b"".join(items.read_bytes().splitlines(keepends=True)[kept]))
    for command in (["report", "run"], ["compare", "run", "run"]):
        refused = cli(*command)
        assert refused.status == 2 and "items.jsonl" in refused.said
    assert Path("run/results.json").read_bytes() == before
    replies("run", "exact_match")
    assert cli("report", "run").status == 0


METRICS = ["exact_match", "contains", "yes_no", "cer", "anls", "vqa_accuracy", "relaxed_accuracy"]


@pytest.mark.parametrize(("first", "then"), list(zip(METRICS, METRICS[1:] + METRICS[:1], strict=True)))
def test_report_by_another_metric_gives_what_a_run_with_it_gives(cli, first, then):
    assert cli("report", replies("run", first), "--metric", then).status == 0
    assert_same_run("run", replies("direct", then))
    cli("report", "run")  # The choice lasts.
    assert_same_run("run", "direct")
    assert cli("compare", "run", "direct").status == 0


@pytest.mark.parametrize("other", ["contains", "yes_no", "cer"])
def test_runs_that_differ_in_their_metric_are_compared_by_one(cli, other):
    runs = replies("a", "exact_match"), replies("b", other, said=("Yes, it is.", "no", "no", "no"))
    refused = cli("compare", *runs)
    assert refused.status == 2 and "--metric exact_match " in refused.said and f"--metric {other} " in refused.said
    before = Path("a/results.json").read_bytes()
    assert cli("compare", *runs, "--metric", other, "--out", "both").status == 0
    direct = read_json(f"{replies('direct', other)}/results.json")["tasks"]["q"]
    assert read_json("both/comparison.json")["tasks"]["q"]["scores"][0]["value"] == next(iter(values(direct).values()))
    assert Path("a/results.json").read_bytes() == before


def test_a_metric_that_cannot_apply_is_refused(cli):
    replies("run", "exact_match", answers=("cat", "dog", "cat", "hen"))
    assert "not all yes or no" in cli("report", "run", "--metric", "yes_no").said
    assert "Did you mean contains?" in cli("report", "run", "--metric", "contain").said
    scored("builtin-ocr", {"0": "a"}, Path("builtin"))
    assert "its own scoring rule" in cli("report", "builtin", "--metric", "cer").said
    Path("t.csv").write_text("question,answer\nWhat?,cat|kitten\n", encoding="utf-8")
    for first, then in (("cer", "contains"), ("contains", "cer")):
        scored("t.csv", {0: "cat"}, Path(first), metric=first)
        assert "may be lists" in cli("report", first, "--metric", then).said


def test_a_metrics_own_limit_on_replies_does_not_keep_runs_apart(cli):
    making.jsonl(Path("q.jsonl"), [{"question": "Q", "answer": "a"}])
    with chat_server(lambda *_: completion("a", "length")) as url:
        cli("run", url, "q.jsonl", "--out", "a")
        cli("run", url, "q.jsonl", "--out", "b", "--metric", "cer")
        assert "pass --max-new-tokens 64" in cli("run", url, "q.jsonl", "--out", "a", "--metric", "cer").said
    compared = cli("compare", "a", "b", "--metric", "cer")
    assert compared.status == 0 and "1 replies of a" in compared.said and "64 tokens" in compared.said
