"""Write files whole or not at all, read records back, and lock a folder."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vlmeval.errors import VlmevalError
from vlmeval.records import dumps
from vlmeval.store.format import Record

T = TypeVar("T")
R = TypeVar("R", bound=Record)


def write_file(path: Path, content: str | bytes | Iterable[str]) -> None:
    """A crash or a full disk leaves the old file."""
    parts = [content] if isinstance(content, str | bytes) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            for part in parts:
                file.write(part.encode(errors="replace") if isinstance(part, str) else part)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


# The text goes through the standard library, since msgspec's own JSON refuses half a character, which replies can hold.


def write_record(path: Path, record: Record) -> None:
    write_file(path, dumps(record.written(), indent=1) + "\n")


def write_lines(path: Path, records: Iterable[Record]) -> None:
    write_file(path, (dumps(record.written()) + "\n" for record in records))


def read_json(path: Path) -> Any:
    with _naming_damage(path):
        return json.loads(path.read_bytes())


def read_record(path: Path, kind: type[R]) -> R:
    with _naming_damage(path):
        return msgspec.convert(read_json(path), kind)


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        raise VlmevalError(
            f"{path} is damaged, or from a newer vlmeval ({error}). Upgrade, or run again with --overwrite."
        ) from error


def read_lines(path: Path, make: Callable[[Any], T]) -> Iterator[T]:
    """What `make` makes of each line's JSON."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield make(json.loads(line))
            except (ValueError, TypeError, KeyError, msgspec.ValidationError) as error:
                raise VlmevalError(f"{path}, line {number} is damaged. Run the same command again.") from error


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise VlmevalError(f"Another run is writing {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise VlmevalError(f"{folder} cannot be written: {error.strerror}. Choose another --out.") from error
    with lock:
        yield
