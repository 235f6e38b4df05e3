"""Write the folders of tests/released.py into a new folder, as a release does once for each new kind of record.

PYTHONPATH=tests python scripts/store_runs.py tests/stored/NAME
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

import released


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


def store(name: str, target: Path) -> None:
    stopping = (
        interrupted_after(released.ANSWERS_WHEN_INTERRUPTED) if name == "unfinished" else contextlib.nullcontext()
    )
    sys.argv = ["vlmeval", *released.COMMANDS[name], "--out", name]
    with stopping, mock.patch("platform.platform", lambda: "Linux"), contextlib.suppress(SystemExit):
        cli.main()
    # Nothing reads the pages back, and they are most of a folder's size.
    shutil.copytree(name, target / name, ignore=shutil.ignore_patterns(".lock", "*.html", "*.md"))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        released.make_inputs()
        for name in released.COMMANDS:
            store(name, target)
