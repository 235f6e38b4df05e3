"""Token sequences merged into a tree, so that a shared beginning is one run of nodes.

In a causal model, what is computed for a token depends only on the tokens before it. Sequences that begin alike can
therefore share that work. With letters for tokens, `a b c d`, `a b e` and `a f` are nine tokens but six nodes:

    a - b - c - d          node    0  1  2  3  4  5
    |   |                  token   a  b  c  d  e  f
    |   + - e              depth   0  1  2  3  2  1
    + - f                  end     6  5  4  4  5  6

Nodes are numbered depth first, so a node and all that hang from it are one range, from the node up to its `end`.
That makes ancestry two comparisons: `e` (node 4) lies in the ranges of `a` (0 to 6) and `b` (1 to 5), but not in
that of `c` (2 to 4). If `e` attends only to `a`, `b` and itself, and is given its depth as its position, the model
computes for it just what it would in `a b e` alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Tree:
    """Nodes are in depth-first order: node j is on the path to node i exactly when j <= i < ends[j]."""

    tokens: list[int]
    depths: np.ndarray
    """Each node's position in the sequences that pass through it."""
    ends: np.ndarray
    """For each node, the number after that of its last descendant."""
    tails: list[list[int]]
    """For each sequence, the nodes of as many of its last tokens as were asked for."""

    def path_to(self, node: int) -> np.ndarray:
        """The node's ancestors, root first."""
        return np.flatnonzero(self.ends[:node] > node)

    def sees(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """A row for each of `nodes`: which of `others` it may attend to."""
        narrow = np.min_scalar_type(len(self.tokens))  # There are millions of pairs, and 16 bits are far quicker.
        rows = nodes.astype(narrow)[:, None]
        visible: np.ndarray = others.astype(narrow) <= rows
        visible &= rows < self.ends[others].astype(narrow)
        return visible


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two begin with alike. Both must be of one type, as a list never equals a tuple."""
    # A binary search, because comparing slices is far quicker than a loop over tokens.
    low = 0
    high = min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def grow(sequences: Sequence[tuple[int, ...]], tail_lengths: Sequence[int]) -> Tree:
    """Merge the sequences, and note the nodes of the last `tail_lengths[i]` tokens of sequence i.

    Sorted order is depth-first order. Each sequence shares the most with the one just before it, and a branch that
    has been left is never entered again, so only the path of the latest sequence need be kept.
    """
    tokens: list[int] = []
    depths: list[int] = []
    ends: list[int] = []
    tails: list[list[int]] = [[] for _ in sequences]
    previous: tuple[int, ...] = ()
    path: list[int] = []  # The nodes of `previous`.
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = common_length(previous, sequence)
        first_new = len(tokens)
        for node in path[shared:]:  # This branch is left for good.
            ends[node] = first_new

        added = len(sequence) - shared
        tokens += sequence[shared:]
        depths += range(shared, len(sequence))
        ends += [0] * added  # Not known until their branch is left.
        path[shared:] = range(first_new, first_new + added)
        tails[index] = path[len(path) - tail_lengths[index] :]
        previous = sequence
    for node in path:
        ends[node] = len(tokens)
    return Tree(tokens, np.array(depths), np.array(ends), tails)
