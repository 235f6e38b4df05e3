"""A refusal that options would settle. It says them as flags and as Python's arguments."""

import json
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.options import OPTIONS, FileOptions


@dataclass(frozen=True)
class Remedy:
    when: str
    """As in "If it was trained with this code". It is translated when it is shown."""
    options: Mapping[str, Any]
    """Each takes the place of the one that was given. An empty one is to be left out."""

    @property
    def flags(self) -> list[str]:
        words = []
        for name, value in self.options.items():
            typed = _typed_as if name in OPTIONS and OPTIONS[name].parse else str
            each = [f"{key}={typed(item)}" for key, item in value.items()] if isinstance(value, dict) else [value]
            words += [word for item in each for word in (_flag_of(name), str(item).replace("\n", "\\n"))]
        return words

    def applied_to(self, given: Sequence[str]) -> list[str]:
        replaced = tuple(map(_flag_of, self.options))
        kept = [
            word
            for before, word in zip(["", *given], given, strict=False)
            if before not in replaced and word.partition("=")[0] not in replaced
        ]
        return [*kept, *self.flags]


def with_columns(when: str, options: FileOptions, **roles: str) -> Remedy:
    """These roles for `--column`, beside those that were given."""
    return Remedy(when, {"columns": {**options.columns, **roles}})


class NeedsOptions(VlmevalError):
    """The files do not say which model or which reading is meant, and the user can."""

    def __init__(self, cause: str, remedies: Sequence[Remedy], /, **arguments: object) -> None:
        self.cause = tr(cause, **arguments)
        self.remedies = remedies
        self.args = (self.cause, remedies)  # So that it can be pickled.

    def __str__(self) -> str:
        lines = [self.cause]
        for remedy in self.remedies:
            arguments = ", ".join(f"{name}={value!r}" for name, value in remedy.options.items() if value)
            lines += [tr("{when!t}, add:", when=remedy.when), f"  {shell_line(remedy.flags)}"]
            lines.append("  " + tr("In Python: {arguments}", arguments=arguments))
        return "\n".join(lines)


class DeviceFault(NeedsOptions):
    """The device cannot run the model. It is no item's failure."""


def _flag_of(name: str) -> str:
    """A remedy may also set a command's own parameter, such as `out`."""
    return OPTIONS[name].flag if name in OPTIONS else "--" + name.replace("_", "-")


def _typed_as(value: Any) -> str:
    is_word = isinstance(value, str) and value.isidentifier() and value.lower() not in ("true", "false", "null", "nan")
    return str(value) if is_word else json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=list)


def shell_line(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
