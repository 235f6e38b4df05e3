"""Write a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[Path]:
    """Write to the path that this gives. `shared` is for a file that other processes may write at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = f".{os.getpid()}" if shared else ""  # Otherwise the next write clears what a killed one left.
    partial = path.with_name(f".{path.name}{writer}.vlmeval-partial")  # No name that a user's file could have.
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
