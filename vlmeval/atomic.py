"""Write a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from vlmeval.languages import enumerated, tr


class InUse(PermissionError):
    """Windows lets no file be replaced or removed while a program, such as Excel, has it open."""

    def __str__(self) -> str:
        return tr(
            "{files} cannot be replaced, and is out of date. It may be open in Excel or another program, or read-only. "
            "Finished work is kept: close it, and repeat the command.",
            files=enumerated(map(str, self.args[0])),
        )


@contextlib.contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[Path]:
    """Write to the path that this gives. `shared` is for a file that other processes may write at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = f".{os.getpid()}" if shared else ""  # Otherwise the next write clears what a killed one left.
    partial = path.with_name(f".{path.name}{writer}.vlmeval-partial")  # No name that a user's file could have.
    try:
        yield partial
        try:
            partial.replace(path)
        except PermissionError as error:
            raise InUse([path]) from error
    except OSError as error:
        if str(error.filename) == str(partial):  # The user knows of no such file.
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
