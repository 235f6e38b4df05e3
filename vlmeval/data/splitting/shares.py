"""`--hold-out`, and the share that gives a count of rows."""

import bisect
import contextlib
import heapq
import itertools
import math
import unicodedata
from collections.abc import Iterable, Sequence
from fractions import Fraction

from vlmeval.errors import VlmevalError


def parse_amount(typed: str) -> int | float:
    """A count as an int, and a share as a float."""
    text = unicodedata.normalize("NFKC", typed).strip()
    if text.isdecimal() and int(text):
        return int(text)
    with contextlib.suppress(ValueError, ZeroDivisionError):
        share = Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text)  # So that 0.7% is just 0.007.
        if 0 < share < 1:
            return float(share)
    raise VlmevalError(f"--hold-out takes a count such as 1000, or a share such as 0.01 or 1%, and not {typed}.")


def share_for(count: int, draws: Sequence[Iterable[float]]) -> float:
    """The shortest decimal with `count` draws below it, or as near to that as equal draws allow. There must be more."""
    least = heapq.nsmallest(2 * count + 1, itertools.chain(*draws))
    first = bisect.bisect_left(least, least[count])  # The group that the count would cut.
    after = bisect.bisect_right(least, least[count])
    takes_group = after < len(least) and (not first or after - count < count - first)
    taken = after if takes_group else first
    if not taken:  # One group is over twice the count.
        above = min((draw for draw in itertools.chain(*draws) if draw > least[0]), default=1.0)
        return _shortest(least[0], min(above, 1.0))
    return _shortest(least[taken - 1], least[taken])


def _shortest(low: float, high: float) -> float:
    """Above `low`, and at most `high`."""
    decimals = ((math.floor(Fraction(low) * 10**digits) + 1) / 10**digits for digits in itertools.count(1))
    return next(decimal for decimal in decimals if low < decimal <= high)
