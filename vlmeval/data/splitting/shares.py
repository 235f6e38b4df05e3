"""`--hold-out`, and the share that gives a count of rows."""

import contextlib
import itertools
import math
import re
import unicodedata
from fractions import Fraction

import numpy as np

from vlmeval.errors import VlmevalError


def parse_amount(typed: str) -> int | float:
    """A count as an int, and a share as a float."""
    text = unicodedata.normalize("NFKC", typed).strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):  # As we print counts.
        text = text.replace(",", "")
    if text.isdecimal() and int(text):
        return int(text)
    with contextlib.suppress(ValueError, ZeroDivisionError):
        share = Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text)  # So that 0.7% is just 0.007.
        if 0 < share < 1:
            return float(share)
    raise VlmevalError(
        "--hold-out takes a count such as 1000, or a share such as 0.01 or 1%, and not {typed}.", typed=typed
    )


def share_for(count: int, draws: np.ndarray) -> float:
    """The shortest decimal with `count` of the sorted draws below it, or as near to that as equal draws allow."""
    start = np.searchsorted(draws, draws[count], "left")  # Of the group that the count would cut.
    end = np.searchsorted(draws, draws[count], "right")
    cuts = [cut for cut in (start, end) if 0 < cut < len(draws)]
    if not cuts:  # All rows are one group, and no share parts them.
        return 0.0
    cut = min(cuts, key=lambda cut: abs(cut - count))
    return _shortest(float(draws[cut - 1]), float(draws[cut]))


def _shortest(low: float, high: float) -> float:
    """Above `low`, and at most `high`."""
    decimals = ((math.floor(Fraction(low) * 10**digits) + 1) / 10**digits for digits in itertools.count(1))
    return next(decimal for decimal in decimals if low < decimal <= high)
