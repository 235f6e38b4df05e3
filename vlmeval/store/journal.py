"""Responses, appended as they come. Scores, reports, resuming and comparison all derive from them."""

import functools
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from vlmeval.records import Response, to_json, with_tuples
from vlmeval.store.files import as_line, parse_line

_SYNC_SECONDS = 5.0


def read_journal(path: Path) -> dict[str, Response]:
    """The last response under each key."""
    return dict(entries(path))


def read_answers(path: Path) -> dict[str, Response]:
    """Those that did not fail. The others are to be tried again."""
    return {key: response for key, response in read_journal(path).items() if not response.error}


def entries(path: Path) -> Iterator[tuple[str, Response]]:
    """A line that was cut short is left out, so its request runs again."""
    saying = functools.cache(lambda text: Response(text=text))  # Of short replies from elsewhere, few differ.
    if path.exists():
        with path.open("rb") as lines:
            for line in lines:
                try:
                    fields = parse_line(line)
                    key = fields.pop("key")
                    yield key, saying(fields["text"]) if fields.keys() == {"text"} else Response(**with_tuples(fields))
                except (ValueError, TypeError, KeyError, AttributeError):
                    continue


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b")
        self._synced = time.monotonic()
        if self._file.seek(0, os.SEEK_END):
            self._file.seek(-1, os.SEEK_END)
            if self._file.read() != b"\n":
                self._file.write(b"\n")  # Close a half-written line, so that it spoils no new one.

    @functools.cached_property
    def responses(self) -> dict[str, Response]:
        return read_answers(self._path)

    def add(self, key: str, response: Response) -> None:
        self.add_all({key: response})

    def add_all(self, responses: Mapping[str, Response]) -> None:
        known = self.responses  # Read before the file has these.
        written: dict[int, dict[str, Any]] = {}  # Many keys may have the very same response.
        for key, response in responses.items():
            if id(response) not in written:
                written[id(response)] = to_json(response)
            self._file.write(as_line({"key": key, **written[id(response)]}))
        self._file.flush()
        known.update(responses)
        if time.monotonic() - self._synced > _SYNC_SECONDS:  # Against a power cut.
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()
