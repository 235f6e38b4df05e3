"""Responses, appended as they come. Scores, reports, resuming and comparison all derive from them."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

from vlmeval.records import Response, dumps, to_json, with_tuples

_SYNC_SECONDS = 5.0


def read_journal(path: Path) -> dict[str, Response]:
    """The last response under each key."""
    return dict(entries(path))


def read_answers(path: Path) -> dict[str, Response]:
    """Those that did not fail. The others are to be tried again."""
    return {key: response for key, response in read_journal(path).items() if not response.error}


def entries(path: Path) -> Iterator[tuple[str, Response]]:
    """A line that was cut short is left out, so its request runs again."""
    if path.exists():
        with path.open("rb") as lines:
            for line in lines:
                try:
                    fields = with_tuples(json.loads(line))
                    yield fields.pop("key"), Response(**fields)
                except (ValueError, TypeError, KeyError, AttributeError):
                    continue


class Journal:
    def __init__(self, path: Path) -> None:
        self.responses = read_answers(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b")
        self._synced = time.monotonic()
        if self._file.seek(0, os.SEEK_END):
            self._file.seek(-1, os.SEEK_END)
            if self._file.read() != b"\n":
                self._file.write(b"\n")  # Close a half-written line, so that it spoils no new one.

    def add(self, key: str, response: Response) -> None:
        self._file.write(dumps({"key": key, **to_json(response)}).encode() + b"\n")
        self._file.flush()
        self.responses[key] = response
        if time.monotonic() - self._synced > _SYNC_SECONDS:  # Against a power cut.
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()
