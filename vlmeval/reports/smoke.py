"""The smoke test's own outputs, which share no file name with a run's."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from vlmeval.data.pictures import thumbnail
from vlmeval.errors import ItemError
from vlmeval.records import Picture
from vlmeval.reports import html, tables
from vlmeval.reports.terminal import say, say_path
from vlmeval.store.files import write_file, write_record
from vlmeval.store.outputs import Smoke


def write(smoke: Smoke, pictures: Sequence[Picture], folder: Path) -> None:
    shown = {}
    for picture in pictures:
        with contextlib.suppress(ItemError):  # Its reply says why.
            shown[picture.name] = html.data_url(thumbnail(picture, 448))
    write_record(folder / "smoke.json", smoke)
    write_file(folder / "smoke.html", html.render("smoke.html", smoke=smoke, pictures=shown))


def show(smoke: Smoke, folder: Path) -> None:
    for reply in smoke.replies:
        say()
        say(": ".join(filter(None, [reply.picture, reply.prompt])), "bold")
        text = reply.error or reply.reply.strip() or "(empty)"
        say(f"{text} ..." if reply.cut_off else text, indent=2)
    say()
    say(f"{smoke.model.name}: {tables.model_sentence(smoke.model)}, chat {'on' if smoke.chat else 'off'}", "bold")
    for check in smoke.checks:
        if check.passed:
            say(f"pass  {check.name}", "green", indent=2)
        else:
            say(f"FAIL  {check.name}", "red", indent=2)
        say(check.reason, "dim", indent=8)
    say()
    say(smoke.notice)
    say_path("Gallery:", folder / "smoke.html")
