"""Categories such as levels and years have an order of their own."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"\d{1,9}")


def are_numbered(names: Iterable[str]) -> bool:
    """Whether they differ only in one number, as `level 1` and `level 2` do."""
    shapes = {_NUMBER.sub("0", str(name)) for name in names}
    return len(shapes) == 1 and shapes.pop().count("0") == 1


def number_in(name: str) -> int | None:
    found = _NUMBER.search(str(name))
    return int(found[0]) if found else None
