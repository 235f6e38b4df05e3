"""The command that is running: for the record, and amended, as the remedy of a refusal."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from vlmeval.languages import tr
from vlmeval.options import OPTIONS
from vlmeval.redacting import redacted_pair
from vlmeval.remedies import NeedsOptions, Remedy, shell_line


def describe_command() -> str:
    """Ours, less its secrets. Of a program that calls `evaluate`, only its name, as its arguments may hold its keys."""
    if _is_ours():
        return shlex.join(["vlmeval", *without_secrets(sys.argv[1:])])
    return f"vlmeval.evaluate() in {_program().name or 'Python'}"


def with_commands(refusal: NeedsOptions) -> str:
    """The refusal, with the whole command for each of its remedies."""
    words = sys.argv[1:]
    if without_secrets(words) != words:
        return str(refusal)
    commands = [
        tr("{when!t}:", when=one.when) + f"\n  {shell_line(['vlmeval', *one.applied_to(words)])}"
        for one in refusal.remedies
    ]
    return "\n\n".join([refusal.cause, *commands])


def again_with(**options: object) -> str:
    """A sentence that gives the command with these options set."""
    remedy = Remedy("", options)
    return _again(remedy.applied_to(sys.argv[1:]), shell_line(remedy.flags))


def again_at(address: str, other: str) -> str:
    """A sentence that gives the command with another server's URL."""
    return _again(
        [word.removesuffix(address) + other if word.endswith(address) else word for word in sys.argv[1:]], other
    )


def _again(words: list[str], change: str) -> str:
    """A command with a secret cannot be printed so that it works, so then only the change is."""
    if _is_ours() and without_secrets(words) == words and words != sys.argv[1:]:
        return tr("Run:") + f"\n  {shell_line(['vlmeval', *words])}"
    return tr("Run it again with {change}", change=change)


def without_secrets(words: Sequence[str]) -> list[str]:
    secret = [option.flag for option in OPTIONS.values() if option.secret]
    shown = []
    for before, word in zip(["", *words], words, strict=False):
        flag, _, pair = word.partition("=")
        if before in secret:
            word = redacted_pair(word)
        elif flag in secret and pair:
            word = f"{flag}={redacted_pair(pair)}"
        shown.append(word)
    return shown


def _program() -> Path:
    return Path(sys.argv[0] if sys.argv else "")


def _is_ours() -> bool:
    return "vlmeval" in (_program().stem, _program().parent.name)
