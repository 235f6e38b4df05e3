"""What every later release must keep. Add to these lists, and never take from them."""

import dataclasses
import inspect
from pathlib import Path

import typer.main

import vlmeval
from vlmeval.cli.commands import app
from vlmeval.settings import Settings

from making import read_json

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


def test_whatever_is_public_is_pinned():
    assert surface() == read_json(STORED / "surface.json"), "add the new names to tests/stored/surface.json"
