"""Write the folders of tests/released.py that a release adds: one for each new kind of record.

HF_HOME=$(mktemp -d) HF_HUB_OFFLINE=1 PYTHONPATH=tests python scripts/store_runs.py tests/stored/RELEASE
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from vlmeval import cli
from vlmeval.models.local.backend import LocalBackend

import making
import released
from serving import chat_server


@contextlib.contextmanager
def interrupted_after(answers: int) -> Iterator[None]:
    """Press Ctrl-C once the model has given this many answers."""
    answer = LocalBackend.answer
    given = []

    def counting(backend: LocalBackend, requests: list) -> Iterator:
        for pair in answer(backend, requests):
            if len(given) == answers:
                raise KeyboardInterrupt
            given.append(pair)
            yield pair

    with mock.patch.object(LocalBackend, "answer", counting):
        yield


def run_command(name: str) -> None:
    stopping = (
        interrupted_after(released.ANSWERS_WHEN_INTERRUPTED) if name == "unfinished" else contextlib.nullcontext()
    )
    with chat_server(lambda *_: "A") as url:
        sys.argv = ["vlmeval", *(url if word == "SERVER" else word for word in released.COMMANDS[name]), "--out", name]
        with stopping, contextlib.suppress(SystemExit):
            cli.main()


def store(name: str, target: Path) -> None:
    # As in the tests, the tiny encoder passes for a published one.
    usual = mock.patch("vlmeval.models.minimind.loader.unusual_settings", lambda config: {})
    with usual, mock.patch("platform.platform", lambda: "Linux"):
        if name == "program":
            released.run_program(name)
        else:
            run_command(name)
    for config in Path(name).glob("run.toml"):  # It holds whole paths.
        config.write_bytes(config.read_bytes().replace(os.getcwdb() + b"/", b""))
    # Nothing reads the pages back, and they are most of a folder's size.
    shutil.copytree(name, target / name, ignore=shutil.ignore_patterns(".lock", "*.html", "*.md"))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        making.pass_for_minimind()
        released.make_inputs()
        for name in released.RELEASES[target.name]:
            store(name, target)
