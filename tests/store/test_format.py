import json
import shutil
from pathlib import Path

import jinja2
import pytest

import vlmeval
from vlmeval import Metric, Sample, Score, Scorer, Task
from vlmeval.reports import html
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import Decoding, Sampling, Signature

from making import read_json

STORED = Path(__file__).parents[1] / "stored" / "baa0118"


def test_a_misspelt_field_in_a_template_is_an_error():
    results = RunFolder(STORED / "ranked").manifest()
    assert html._environment().from_string("{{ results.model.name }}").render(results=results) == "sft_vlm_32"
    with pytest.raises(jinja2.UndefinedError):
        html._environment().from_string("{{ results.model.nmae }}").render(results=results)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("run.json", {"format": 3, "model": 0}, "format 3, from a newer vlmeval"),
        ("run.json", {"tasks": "all"}, "newer vlmeval (Expected `array`, got `str` - at `$.tasks`)"),
        ("run.json", {"model": 0}, "run.json is damaged"),
        ("tasks/choices.json", {"protocol": {"version": 1, "new_option": 1}}, "unknown field `new_option`"),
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


def test_a_signature_reads_as_words_in_a_fixed_order():
    signature = Signature(
        version=1,
        data="d",
        split="test",
        shots=0,
        chat=False,
        method="generate",
        decoding=Decoding(max_new_tokens=8, temperature=None, seed=0, stops="9f3a"),
        request={"top_k": 1, "stop": ["猫"]},
        samples=Sampling(count=2, temperature=0.8, seed=1),
        options={"later": 3, "bos": True, "system": "abc"},
    )
    assert str(signature) == (
        "version=1 data=d split=test shots=0 chat=off system=abc method=generate bos=on "
        'decoding=by-request,seed-0,8,stops-9f3a request={"stop":["猫"],"top_k":1} '
        "samples=2,temperature-0.8,seed-1 limit=none later=3"
    )


@pytest.mark.parametrize("odd", ["half a character \ud83d", float("nan")])
def test_items_that_strict_json_refuses_are_read_back_and_checked(cli, llm, odd):
    samples = [Sample("0", "Q", ("a",), extra={"odd": odd})]
    vlmeval.evaluate(llm, Task("t", "", (), lambda: samples, vlmeval.scorer("contains"), max_new_tokens=1), out="run")
    assert cli("report", "run").status == 0
    items = Path("run/journal/tasks/t.items.jsonl")
    items.write_bytes(items.read_bytes().replace(b'"Q"', b'"R"'))
    assert cli("report", "run").status == 2
