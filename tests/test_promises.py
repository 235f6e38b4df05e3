"""What every later release must keep. Add to these lists and folders, and never take from them."""

import dataclasses
import inspect
import runpy
import shutil
from pathlib import Path

import pytest
import typer.main

import vlmeval
from vlmeval.cli.commands import app
from vlmeval.settings import Settings

from making import read_json, read_jsonl

STORED = Path(__file__).with_name("stored")


def surface():
    def parameters(function):
        return [name for name in inspect.signature(function).parameters if name != "self"]

    python = {"options": [field.name for field in dataclasses.fields(Settings)]}
    for name in vlmeval.__all__:
        thing = getattr(vlmeval, name)
        python[name] = parameters(thing) if dataclasses.is_dataclass(thing) or inspect.isfunction(thing) else []
        members = vars(thing) if inspect.isclass(thing) else ()
        for member in (member for member in members if not member.startswith("_") and member not in python[name]):
            python[f"{name}.{member}"] = parameters(getattr(thing, member)) if callable(getattr(thing, member)) else []
    commands = typer.main.get_command(app).commands
    return {
        "python": python,
        "commands": {
            name: [flag for one in command.params for flag in one.opts + one.secondary_opts]
            for name, command in commands.items()
        },
    }


def test_the_public_api_and_the_options_are_kept():
    promised, now = read_json(STORED / "surface.json"), surface()
    assert set(promised["python"].pop("options")) <= set(now["python"]["options"])
    for name, parameters in promised["python"].items():
        assert now["python"][name][: len(parameters)] == parameters, name  # New ones go at the end.
    for name, flags in promised["commands"].items():
        assert set(flags) <= set(now["commands"][name]), name


def test_a_format_1_folder_opens_reports_and_compares(cli, tmp_path):
    for copy in ("old", "rebuilt"):
        shutil.copytree(STORED / "format-1", tmp_path / copy)
    shutil.rmtree("rebuilt/samples")
    Path("rebuilt/results.json").unlink()
    assert cli("report", "rebuilt").status == 0 and "data:image/jpeg" in Path("rebuilt/report.html").read_text(
        encoding="utf-8"
    )
    before, after = (read_json(f"{copy}/results.json")["tasks"] for copy in ("old", "rebuilt"))
    assert list(before) == list(after) == ["pictures", "choices", "builtin-prose"]
    for name, entry in before.items():
        assert [after[name][key] for key in ("status", "n", "signature")] == [
            entry[key] for key in ("status", "n", "signature")
        ]
        assert all(after[name]["metrics"][m]["value"] == pytest.approx(f["value"]) for m, f in entry["metrics"].items())
        old, new = (read_jsonl(f"{copy}/samples/{name}.jsonl") for copy in ("old", "rebuilt"))
        kept = ("id", "status", "prompt", "response", "references")
        assert [list(map(line.get, kept)) for line in old] == [list(map(line.get, kept)) for line in new]
    assert "blind" in after["pictures"]
    compared = cli("compare", "old", "rebuilt")
    assert compared.status == 0 and "no detectable difference" in compared.said and "left out" not in compared.said


def test_the_documented_task_list_is_current(request):
    script = runpy.run_path(str(request.config.rootpath / "scripts/task_table.py"))
    assert script["PATH"].read_text(encoding="utf-8") == script["page"](), "run scripts/task_table.py"
