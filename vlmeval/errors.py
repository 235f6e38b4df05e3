"""The errors that users see, and parts for their messages. Each message names the cause and the remedy."""

import difflib
import functools
from collections.abc import Iterable, Mapping, Sequence

from vlmeval import notices
from vlmeval.languages import enumerated, tr
from vlmeval.notices import Notice

NOT_FINITE = "The model's output is not finite (NaN or infinity). Check the weights, or try --dtype float32."


class TranslatedError(Exception):
    """It takes its message as `tr` does, and says it in the reader's language."""

    def __init__(self, message: str = "", /, **arguments: object) -> None:
        super().__init__(tr(message, **arguments))


class VlmevalError(TranslatedError):
    """The work was refused, for a reason that the user can mend."""


class Unreadable(VlmevalError):
    """A model's file is cut short or changing, as it is while a trainer writes it."""


class ItemError(TranslatedError):
    """One item cannot be answered. The run records why and goes on."""


def refuse_all(problems: Sequence[str], shown: int = 20) -> None:
    """Report problems together, so that the user mends them in one pass."""
    if len(problems) == 1:
        raise VlmevalError(problems[0])
    if problems:
        lines = [f"  {problem}" for problem in problems[:shown]]
        if len(problems) > shown:
            lines.append("  " + tr("... and {count} more", count=len(problems) - shown))
        raise VlmevalError("\n".join([tr("{count} problems were found:", count=len(problems)), *lines]))


def suggestion(word: str, known: Iterable[str]) -> str:
    names = list(known)
    begun = [name for name in names if name.startswith((f"{word}_", f"{word}-"))]  # As `gpqa` begins `gpqa_main`.
    close = begun[:3] or difflib.get_close_matches(word, names, n=3)
    return tr(" Did you mean {names}?", names=either(close)) if close else ""


def either(names: Iterable[str]) -> str:
    return tr(" or ").join(names)


def some(names: Iterable[str], shown: int = 5) -> str:
    listed = list(names)
    rest = tr(" and {count} more", count=len(listed) - shown) if len(listed) > shown else ""
    return enumerated(listed[:shown]) + rest


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def differing(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> Notice | None:
    """As in `shots: 0 against 5; limit: none against 10`."""

    def shown(values: Mapping[str, object], name: str) -> str | Notice:
        return str(values[name]) if name in values else notices.UNSET()

    names = differing(before, after)
    each = [notices.DIFFERS(name=name, before=shown(before, name), after=shown(after, name)) for name in names]
    return functools.reduce(lambda first, second: notices.BOTH(first=first, second=second), each) if each else None
