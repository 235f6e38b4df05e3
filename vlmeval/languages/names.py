"""The names of axes and categories, as they are shown. Files for programs keep the tasks' own."""

import functools
import re
from pathlib import Path

from vlmeval.languages import current

_DEFAULT_AXIS = "category"


def axis_name(axis: str, file: str) -> str:
    """`file` is the task's, if it is a user's. That names its own axes, except the main one, which we name."""
    return axis if file and axis != _DEFAULT_AXIS else _name("axes", axis)


def category_name(category: str, file: str) -> str:
    """What a user wrote stays as it is."""
    return category if file else _name("categories", category)


def _name(kind: str, name: str) -> str:
    return _names(current()).get(kind, {}).get("_".join(re.findall(r"[^\W_]+", name.lower())), name)


@functools.cache
def _names(language: str) -> dict[str, dict[str, str]]:
    import msgspec

    if language == "en":
        return {}
    file = Path(__file__).with_name(f"{language}-names.toml")
    return msgspec.toml.decode(file.read_bytes(), type=dict[str, dict[str, str]])
