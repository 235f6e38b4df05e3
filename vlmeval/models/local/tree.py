"""Token sequences merged into a tree, so that a shared beginning is one run of nodes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tree:
    """Nodes are in depth-first order: node j is on the path to node i exactly when j <= i < ends[j]."""

    tokens: list[int]
    depths: np.ndarray
    ends: np.ndarray
    tails: list[list[int]]
    """For each sequence, the nodes of as many of its last tokens as were asked for."""

    def path_to(self, node: int) -> np.ndarray:
        """The node's ancestors, root first."""
        return np.flatnonzero(self.ends[:node] > node)

    def sees(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """A row for each of `nodes`: which of `others` it may attend to."""
        visible: np.ndarray = (others <= nodes[:, None]) & (nodes[:, None] < self.ends[others])
        return visible


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    low, high = 0, min(len(first), len(second))
    while low < high:  # Comparing slices is far quicker than a loop over tokens.
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def grow(sequences: Sequence[tuple[int, ...]], tail_lengths: Sequence[int]) -> Tree:
    tokens, depths, ends, path = list[int](), list[int](), list[int](), list[int]()
    tails: list[list[int]] = [[] for _ in sequences]
    previous: tuple[int, ...] = ()
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = common_length(previous, sequence)
        for node in path[shared:]:
            ends[node] = len(tokens)
        path[shared:] = range(len(tokens), len(tokens) + len(sequence) - shared)
        tokens += sequence[shared:]
        depths += range(shared, len(sequence))
        ends += [0] * (len(sequence) - shared)
        tails[index], previous = path[len(path) - tail_lengths[index] :], sequence
    for node in path:
        ends[node] = len(tokens)
    return Tree(tokens, np.array(depths), np.array(ends), tails)
