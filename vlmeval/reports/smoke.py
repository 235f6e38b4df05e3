"""The smoke test's own outputs, which share no file name with a run's."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from vlmeval.data.pictures import thumbnail
from vlmeval.errors import ItemError
from vlmeval.languages import listed, tr
from vlmeval.records import Picture
from vlmeval.reports import html, item_browser, notes
from vlmeval.reports.terminal import say, say_path
from vlmeval.store.files import write_file, write_record
from vlmeval.store.outputs import Smoke


def write(smoke: Smoke, pictures: Sequence[Picture], folder: Path) -> None:
    shown = {}
    for picture in pictures:
        with contextlib.suppress(ItemError):  # Its reply says why.
            shown[picture.name] = item_browser.data_url(thumbnail(picture, 448))
    in_english = [replace(check, reason=str(check.reason)) for check in smoke.checks]
    write_record(folder / "smoke.json", replace(smoke, checks=in_english))
    write_file(folder / "smoke.html", html.render("smoke.html", smoke.model.name, smoke=smoke, pictures=shown))


def show(smoke: Smoke, folder: Path) -> None:
    for reply in smoke.replies:
        say()
        say(": ".join(filter(None, [reply.picture, reply.prompt])), "bold")
        text = reply.error or reply.reply.strip() or tr("(empty)")
        say(f"{text} ..." if reply.cut_off else text, "red" if reply.error else "", indent=2)
    say()
    described = listed([notes.model(smoke.model), tr("chat on") if smoke.chat else tr("chat off")])
    say(tr("{name}: {text}", name=smoke.model.name, text=described), "bold")
    for check in smoke.checks:
        outcome = tr("pass") if check.passed else tr("FAIL")
        say(f"{outcome}  {tr(check.name)}", "green" if check.passed else "red", indent=2)
        say(tr(check.reason), "dim", indent=8)
    say()
    say(tr(smoke.notice))
    say_path(tr("Gallery:"), folder / "smoke.html")
