"""The errors that users see, and parts for their messages. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable, Mapping, Sequence

NOT_FINITE = "The model's output is not finite (NaN or infinity). Check the weights, or try --dtype float32."


class VlmevalError(Exception):
    """The work was refused, for a reason that the user can mend."""


class Unreadable(VlmevalError):
    """A model's file is cut short or changing, as it is while a trainer writes it."""


class ItemError(Exception):
    """One item cannot be answered. The run records why and goes on."""


def refuse_all(problems: Sequence[str], shown: int = 20) -> None:
    """Report problems together, so that the user mends them in one pass."""
    if len(problems) == 1:
        raise VlmevalError(problems[0])
    if problems:
        lines = [f"  {problem}" for problem in problems[:shown]]
        if len(problems) > shown:
            lines.append(f"  ... and {len(problems) - shown} more")
        raise VlmevalError("\n".join([f"{len(problems)} problems were found:", *lines]))


def suggestion(word: str, known: Iterable[str]) -> str:
    names = list(known)
    begun = [name for name in names if name.startswith(f"{word}_")]  # As `gpqa` begins `gpqa_main`.
    close = begun[:3] or difflib.get_close_matches(word, names, n=3)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def some(names: Iterable[str], shown: int = 5) -> str:
    listed = list(names)
    rest = f" and {len(listed) - shown} more" if len(listed) > shown else ""
    return ", ".join(listed[:shown]) + rest


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


def differing(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


def differences(before: Mapping[str, object], after: Mapping[str, object]) -> str:
    """As in `shots: 0 against 5; limit: none against 10`. Empty if there are none."""
    names = differing(before, after)
    return "; ".join(f"{name}: {before.get(name, 'unset')} against {after.get(name, 'unset')}" for name in names)
