import json
import shutil
from pathlib import Path

import jinja2
import pytest

import vlmeval
from vlmeval import Metric, Sample, Score, Scorer, Task
from vlmeval.reports import html
from vlmeval.store.files import read_record
from vlmeval.store.format import RunResults

from making import read_json

STORED = Path(__file__).parents[1] / "stored" / "baa0118"


def test_a_misspelt_field_in_a_template_is_an_error():
    results = read_record(STORED / "ranked/results.json", RunResults)
    assert html._environment().from_string("{{ results.model.name }}").render(results=results) == "sft_vlm_32"
    with pytest.raises(jinja2.UndefinedError):
        html._environment().from_string("{{ results.model.nmae }}").render(results=results)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("run.json", {"format": 2, "model": 0}, "format 2, from a newer vlmeval"),
        ("run.json", {"tasks": "all"}, "newer vlmeval (Expected `array`, got `str` - at `$.tasks`)"),
        ("tasks/choices.json", {"protocol": {"new_option": 1}}, "unknown field `new_option`"),
    ],
)
def test_a_record_that_is_not_of_the_format_is_named(cli, file, change, message):
    shutil.copytree(STORED / "ranked", "run")
    path = Path("run/journal", file)
    path.write_text(json.dumps(read_json(path) | change), encoding="utf-8")
    outcome = cli("report", "run")
    assert outcome.status == 2 and message in outcome.said


def own_task(name):
    """With values that are not of the declared types, as a program may give them."""
    scoring = Scorer(lambda *_: Score({"x": True}, "x"), (Metric.mean("x", higher_is_better=1),), name=None)
    samples = [Sample("0", "Q", choices=("a", "b"), gold=True, cluster=(1, 2.0))]
    loose = {"size": 1e3, "version": (1, 0), "citation": None, "judged": None, "subtask_axis": None}
    return Task(name, None, (), lambda: samples, scoring, max_new_tokens=1, **loose)


def test_a_programs_loose_values_are_stored_resumed_and_reported(cli, llm):
    for _ in range(2):
        assert vlmeval.evaluate(llm, own_task("mine"), out="run").flat() == {"mine/x": 1}
    assert cli("report", "run").status == 0
    assert read_json("run/results.json")["tasks"]["mine"]["metrics"]["x"]["value"] == 1


def test_a_damaged_entry_costs_no_other_task_its_scores(cli, llm):
    vlmeval.evaluate(llm, [own_task("damaged"), own_task("sound")], out="run")
    results = read_json("run/results.json")
    results["tasks"]["damaged"]["metrics"] = "gone"
    Path("run/results.json").write_text(json.dumps(results), encoding="utf-8")
    cli("report", "run")
    assert read_json("run/results.json")["tasks"]["sound"] == results["tasks"]["sound"]
