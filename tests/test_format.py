import json
import shutil
from pathlib import Path

import jinja2
import pytest

from vlmeval.reports import html
from vlmeval.store.files import read_record
from vlmeval.store.format import RunResults

from making import read_json

STORED = Path(__file__).with_name("stored") / "baa0118"


def test_a_misspelt_field_in_a_template_is_an_error():
    results = read_record(STORED / "ranked/results.json", RunResults)
    assert html._environment().from_string("{{ results.model.name }}").render(results=results) == "sft_vlm_32"
    with pytest.raises(jinja2.UndefinedError):
        html._environment().from_string("{{ results.model.nmae }}").render(results=results)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("run.json", {"format": 2, "model": 0}, "format 2, from a newer vlmeval"),
        ("run.json", {"tasks": "all"}, "run.json is damaged (Expected `array`, got `str` - at `$.tasks`)"),
        ("tasks/choices.json", {"protocol": {"new_option": 1}}, "unknown field `new_option`"),
    ],
)
def test_a_record_that_is_not_of_the_format_is_named(cli, file, change, message):
    shutil.copytree(STORED / "ranked", "run")
    path = Path("run/journal", file)
    path.write_text(json.dumps(read_json(path) | change), encoding="utf-8")
    outcome = cli("report", "run")
    assert outcome.status == 2 and message in outcome.said
