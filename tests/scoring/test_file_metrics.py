"""A metric is declared once: a module of its own is enough for the command line, and a description reaches reports."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vlmeval
from vlmeval import Metric, Sample, Score, Scorer, Task

import making
from harness import scored
from serving import chat_server

MODULE = """
from vlmeval.scoring.file_metrics import FileMetric
from vlmeval.scoring.metrics import Metric, Score, Scorer

def _found(sample, response):
    wanted = sample.extra["animals"]
    return Score({"found": sum(name in response.reply for name in wanted), "wanted": len(wanted)}, response.reply)

def _initial(sample, response):
    return Score({"initial": int(response.reply[:1] == sample.references[0][0])}, response.reply)

_FOUND = Scorer(_found, (Metric.mean("found", per="wanted", description="Animals that are named."),))
METRICS = [
    FileMetric("zoo", _FOUND, answers="prose", columns=("animals", "动物"), prompts=("What is there?", "有什么？")),
    FileMetric("initial", Scorer(_initial, (Metric.mean("initial"),))),
]
"""


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Runs a copy of vlmeval that has one more module."""
    root = tmp_path_factory.mktemp("extended")
    shutil.copytree(Path(vlmeval.__file__).parent, root / "vlmeval")
    (root / "vlmeval/scoring/file_metrics/zoo.py").write_text(MODULE, encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root), *sys.path]), "PYTHONUTF8": "1"}

    def run(*arguments):
        command = [sys.executable, "-m", "vlmeval", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=False)
        return done.stdout + done.stderr

    return run


def value(metric):
    return making.read_json("run/results.json")["tasks"]["q"]["metrics"][metric]["value"]


@pytest.mark.parametrize(("column", "options"), [("动物", []), ("seen", ["--column", "animals=seen"])])
def test_a_new_metric_reads_its_own_column(extended, column, options):
    making.jsonl(Path("q.jsonl"), [{column: "猫、狗"}, {column: ["cat", "hen"]}])
    with chat_server(lambda *_: "猫, cat, hen") as url:
        said = extended("run", url, "q.jsonl", "--metric", "zoo", "--out", "run", *options)
    assert "Animals that are named." in said and value("found") == 3 / 4
    chinese, english = Path("run/samples/q.jsonl").read_text(encoding="utf-8").splitlines()
    assert "有什么？" in chinese and "What is there?" in english


def test_a_column_that_differs_where_the_prompts_do_not_shows_that_pictures_are_missing(extended):
    making.jsonl(Path("q.jsonl"), [{"animals": "cat"}, {"animals": "hen"}])
    assert "--column image=" in extended("tasks", "q.jsonl", "--metric", "zoo")


def test_a_new_metric_takes_stored_replies_unless_it_needs_a_column(extended, cli):
    making.jsonl(
        Path("q.jsonl"), [{"question": f"Is it a {answer} or a hen?", "answer": answer} for answer in ("cat", "dog")]
    )
    with chat_server(lambda *_: "cow") as url:
        assert cli("run", url, "q.jsonl", "--out", "run").status == 0
    assert "cannot be scored by zoo" in extended("report", "run", "--metric", "zoo")
    extended("report", "run", "--metric", "initial")
    assert value("initial") == 1 / 2
    assert "zoo" in extended("run", "--help")


def test_a_programs_metrics_are_described_in_its_results():
    metrics = (Metric.mean("brief", description="Under five characters."), Metric.mean("acc"), Metric.mean("other"))
    own = Scorer(lambda _, response: Score({"brief": 1, "acc": 0, "other": 0}, response.reply), metrics)
    with chat_server(lambda *_: "no") as url:
        results = vlmeval.evaluate(url, Task("mine", "Mine", (), lambda: [Sample("0", "Q", ("1",))], own), out="run")
    described = results.tasks["mine"]["descriptions"]
    assert described.keys() == {"brief", "acc"} and "right" in described["acc"]
    for page in ("report.md", "report.html"):
        assert "Under five characters." in Path("run", page).read_text(encoding="utf-8")


def test_a_secondary_metrics_record_says_whether_it_has_a_baseline_and_is_compared(cli, monkeypatch):
    def score(sample, response):
        right = int(response.reply == sample.references[0])
        return Score({"head": 1, "held": right, "beside": right, "acc": right, "plain": right}, response.reply)

    flagged = (Metric.mean("held", has_baseline=True), Metric.mean("beside", compared=True))
    own = Scorer(score, (Metric.mean("head"), *flagged, Metric.mean("acc"), Metric.mean("plain")))
    samples = [Sample(str(n), f"Q{n}", (answer,)) for n, answer in enumerate("aaab")]
    monkeypatch.setitem(vlmeval.catalog.registered(), "mine", Task("mine", "Mine", (), lambda: samples, own))
    metrics = scored("mine", dict(enumerate("aaab")), Path("a"))["metrics"]
    assert {name: one.get("baseline") for name, one in metrics.items()} == {
        "head": 1,
        "held": 3 / 4,
        "beside": None,
        "acc": 3 / 4,  # As our metric of that name has.
        "plain": None,
    }
    scored("mine", dict(enumerate("bbba")), Path("b"))
    assert cli("compare", "a", "b", "--out", "both").status == 0
    [pair] = making.read_json("both/comparison.json")["tasks"]["mine"]["pairs"]
    assert [row["metric"] for row in pair["rows"]] == ["head", "beside"]
