"""Have Python's collector of cycles run seldom while a large task's records are made."""

import contextlib
import gc
from collections.abc import Iterator

_NEW_OBJECTS = 1_000_000


@contextlib.contextmanager
def seldom() -> Iterator[None]:
    """It would walk millions of records again and again. It is not turned off, as a scorer may make cycles."""
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], _NEW_OBJECTS) if before[0] else 0, *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)
