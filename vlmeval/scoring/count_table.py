"""A task's counts as arrays. They are gathered once, and any of its items are then tallied without a loop."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from vlmeval.scoring.metrics import Score


def numbered(values: Iterable[Hashable]) -> np.ndarray:
    """A number for each, which equal ones share. They count up from 0 in the order of first appearance."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], dtype=int)


def renumbered(numbers: np.ndarray) -> np.ndarray:
    """`numbered`, for an array."""
    _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
    in_order: np.ndarray = firsts.argsort().argsort()[places]
    return in_order


class CountTable:
    """`members` are the indices of some items."""

    def __init__(self, scores: Sequence[Score]) -> None:
        # Most items share their counts with others, and each mapping is read once.
        mappings = [score.counts for score in scores]
        self._distinct = list({id(counts): counts for counts in mappings}.values())
        self._kinds = numbered(map(id, mappings))
        self._columns: dict[str, np.ndarray] = {}

    def names(self, members: np.ndarray) -> list[str]:
        """Of the counts that they have, in the order of first appearance."""
        kinds = dict.fromkeys(self._kinds[members].tolist())
        return list(dict.fromkeys(name for kind in kinds for name in self._distinct[kind]))

    def summed(self, members: np.ndarray, places: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """A column for each name. `places` says which row each member adds to."""
        kinds = self._kinds[members]
        rows = np.zeros((places.max(initial=-1) + 1, len(names)))
        for at, name in enumerate(names):
            rows[:, at] = np.bincount(places, None if name == "n" else self._column(name)[kinds], len(rows))
        return rows

    def _column(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = np.array([counts.get(name, 0) for counts in self._distinct], dtype=float)
        return self._columns[name]
