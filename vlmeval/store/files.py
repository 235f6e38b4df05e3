"""Write files whole or not at all, read records back, and lock a folder."""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vlmeval.atomic import InUse, replacing
from vlmeval.errors import VlmevalError
from vlmeval.records import dumps
from vlmeval.store.format import Record
from vlmeval.store.overwrite_guard import refuse_foreign

T = TypeVar("T")
R = TypeVar("R", bound=Record)
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, msgspec.ValidationError)
"""What reading a record raises if it is not of the format."""
_SPLITS_LINES = re.compile("\x85|\u2028|\u2029".encode())
_out_of_date: ContextVar[set[Path] | None] = ContextVar("out of date", default=None)


class Damaged(VlmevalError):
    """A file of ours is not as we wrote it."""


def write_file(path: Path, content: str | bytes | Iterable[str | bytes]) -> None:
    """A crash or a full disk leaves the old file."""
    parts = [content] if isinstance(content, str | bytes) else content
    with replacing(path) as partial, partial.open("wb") as file:
        for part in parts:
            file.write(part.encode(errors="replace") if isinstance(part, str) else part)


def write_report(path: Path, content: str | bytes | None) -> bool:
    """Write a file that is only for people, or with None remove it. False if it is open in another program."""
    with despite_open_files() as out_of_date:
        try:
            if content is None:
                path.unlink(missing_ok=True)
            else:
                write_file(path, content)
        except PermissionError as error:
            if content is not None and not isinstance(error, InUse):
                raise
            out_of_date.add(path)
            return False
        out_of_date.discard(path)
        return True


@contextlib.contextmanager
def despite_open_files() -> Iterator[set[Path]]:
    """Go on past the reports that cannot be replaced. The outermost block raises `InUse` for them as it ends."""
    if (outer := _out_of_date.get()) is not None:
        yield outer
        return
    out_of_date: set[Path] = set()
    token = _out_of_date.set(out_of_date)
    try:
        yield out_of_date
    except SystemExit:  # As every command ends.
        if not out_of_date:
            raise
    finally:
        _out_of_date.reset(token)
    if out_of_date:
        raise InUse(sorted(out_of_date))


def write_record(path: Path, record: Record) -> None:
    write_json(path, record.written())


def write_json(path: Path, value: Any) -> None:
    text = dumps(value)  # msgspec's own JSON refuses half a character, which replies can hold.
    try:
        indented = msgspec.json.format(text, indent=1)  # Far quicker than the standard library's way.
    except msgspec.DecodeError:
        indented = dumps(value, indent=1)
    write_file(path, [indented, "\n"])


def write_lines(path: Path, records: Iterable[Record]) -> None:
    write_file(path, map(as_line, records))


def as_line(value: Record | dict[str, Any]) -> bytes:
    """The values that `dumps` writes, in a third of its time. A float's exponent is spelt otherwise, so hash none."""
    try:
        line = msgspec.json.format(msgspec.json.encode(value), indent=0)
        # It writes NaN as null, and leaves in the characters at which some readers split lines.
        if b"null" not in line and (line.isascii() or not _SPLITS_LINES.search(line)):
            return line + b"\n"
    except (UnicodeEncodeError, TypeError):  # Half a character, or one of numpy's numbers.
        pass
    return dumps(value.written() if isinstance(value, Record) else value).encode() + b"\n"


def parse_line(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)  # Several times as quick as the standard library.
    except (ValueError, msgspec.DecodeError):  # It refuses NaN and half a character.
        return json.loads(line)


def read_json(path: Path) -> Any:
    with _naming_damage(path):
        return json.loads(path.read_bytes())


def read_record(path: Path, kind: type[R], upgrade: Callable[[Any], Any] = lambda stored: stored) -> R:
    with _naming_damage(path):
        return msgspec.convert(upgrade(read_json(path)), kind)


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise Damaged(
            "{path} is damaged, or from a newer vlmeval ({error}). Upgrade, or run again with --overwrite.",
            path=path,
            error=error,
        ) from error


def read_lines(path: Path, make: Callable[[bytes], T]) -> Iterator[T]:
    """What `make` makes of each line."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield make(line)
            except MALFORMED as error:
                raise Damaged(
                    "{path}, line {number} is damaged. Run the same command again.", path=path, number=number
                ) from error


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock_file = folder / ".lock"
    if lock_file.is_file() and lock_file.stat().st_size:  # Ours is empty, and taking it would empty this one.
        refuse_foreign([lock_file])
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file).acquire(timeout=0)
    except Timeout as error:
        raise VlmevalError(
            "Another run is writing {folder}. Wait for it, or choose another --out.", folder=folder
        ) from error
    except OSError as error:
        raise VlmevalError(
            "{folder} cannot be written: {error}. Choose another --out.", folder=folder, error=error.strerror
        ) from error
    with lock:
        yield
