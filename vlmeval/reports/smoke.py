"""The smoke test's own outputs, which share no file name with a run's."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from vlmeval.data.pictures import thumbnail
from vlmeval.errors import ItemError
from vlmeval.records import Picture, dumps
from vlmeval.reports import html, tables
from vlmeval.reports.terminal import say, say_path
from vlmeval.runs.folder import write_file


def write(smoke: Mapping[str, Any], pictures: Sequence[Picture], folder: Path) -> None:
    shown = {}
    for picture in pictures:
        with contextlib.suppress(ItemError):  # Its reply says why.
            shown[picture.name] = html.data_url(thumbnail(picture, 448))
    write_file(folder / "smoke.json", dumps(smoke, indent=1) + "\n")
    write_file(folder / "smoke.html", html.render("smoke.html", **smoke, pictures=shown))


def show(smoke: Mapping[str, Any], folder: Path) -> None:
    for reply in smoke["replies"]:
        say()
        say(": ".join(filter(None, [reply["picture"], reply["prompt"]])), "bold")
        say((reply["error"] or reply["reply"].strip() or "(empty)") + " ..." * reply["cut_off"], indent=2)
    say()
    say(
        f"{smoke['model']['name']}: {tables.model_sentence(smoke['model'])}, chat {'on' if smoke['chat'] else 'off'}",
        "bold",
    )
    for check in smoke["checks"]:
        say(
            f"{'pass' if check['passed'] else 'FAIL'}  {check['name']}", "green" if check["passed"] else "red", indent=2
        )
        say(check["reason"], "dim", indent=8)
    say()
    say(smoke["notice"])
    say_path("Gallery:", folder / "smoke.html")
