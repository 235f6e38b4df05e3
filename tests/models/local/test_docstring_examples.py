"""The worked examples in the local backend's docstrings are what the code does."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from vlmeval.models.local.attention import KvCache
from vlmeval.models.local.prefix_tree import PrefixTreePath
from vlmeval.models.local.reference import ReferencePath
from vlmeval.models.local.token_tree import grow
from vlmeval.models.local.work import Reply, Span, Work, windows
from vlmeval.models.opening import open_model
from vlmeval.settings import Settings

from harness import generate, rank


def ids(letters):
    return tuple(map(ord, letters))


def letters(tokens):
    return "".join(map(chr, tokens))


@pytest.fixture
def model(llm):
    with open_model(llm, Settings()) as backend, torch.inference_mode():
        yield replace(backend.model, stop_ids=frozenset())


class Watched(PrefixTreePath):
    """Notes each pass as its tokens, its first slot, their positions, and the rows of what they see."""

    def __init__(self, model, pack):
        super().__init__(model, pack)
        self.passes = []

    def _forward(self, tokens, positions, features, step):
        rows = ["".join(map(str, row)) for row in step.visible.astype(int)]
        self.passes.append((letters(tokens), step.start, positions.tolist(), rows))
        return super()._forward(tokens, positions, features, step)


def test_the_tree():
    tree = grow([ids("af"), ids("abcd"), ids("abe")], [1, 2, 1])
    assert letters(tree.tokens) == "abcdef"
    assert tree.depths.tolist() == [0, 1, 2, 3, 2, 1]
    assert tree.ends.tolist() == [6, 5, 4, 4, 5, 6]
    assert tree.tails == [[5], [2, 3], [4]]
    assert tree.path_to(4).tolist() == [0, 1]


def test_the_memory():
    memory = KvCache()

    def write(text, start):
        keys = torch.tensor(ids(text)).view(1, -1, 1)
        return letters(memory.write(0, start, keys, keys)[0].flatten().tolist())

    assert write("abcd", 0) == "abcd"
    memory.keep(np.array([0, 1, 3]))
    assert write("e", 3) == "abde"


def walk(path, sequences, keep_all):
    """Each pack, and the slot that it was written from."""
    path.passes.clear()
    tree = grow([ids(sequence) for sequence in sequences], [1] * len(sequences))
    list(path._walk(tree, np.unique(tree.tails), {}, keep_all))
    return [(tokens, slot) for tokens, slot, _, _ in path.passes]


def test_the_walk(model):
    sequences = ["abcd", "abe", "af"]
    assert walk(Watched(model, pack=2), sequences, keep_all=True) == [("ab", 0), ("cd", 2), ("ef", 4)]
    path = Watched(model, pack=2)
    assert walk(path, sequences, keep_all=False) == [("ab", 0), ("cd", 2), ("ef", 2)]
    assert walk(path, ["afg"], keep_all=False) == [("g", 2)]


def test_scoring(model):
    work = Work(rank(""), "", (Span(ids("abcd"), 2), Span(ids("abce"), 2), Span(ids("abf"), 1)))
    path = Watched(model, pack=8)
    [found] = path.score([work])
    [expected] = ReferencePath(model).score([work])
    assert path.passes == [("abc", 0, [0, 1, 2], ["100", "110", "111"])]
    for (ours, _), (theirs, _) in zip(found, expected, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-4)


class Scripted(Reply):
    """Says the given letters, whatever the model prefers."""

    def __init__(self, model, prompt, script):
        super().__init__(Work(generate(prompt, len(script)), prompt, (Span(ids(prompt)),)), model, "")
        self.script = ids(script)

    def add(self, token):
        super().add(self.script[len(self.ids)])


def test_generation(model):
    path = Watched(model, pack=8)
    path.generate([Scripted(model, "ab", "pq"), Scripted(model, "ac", "xyz")])
    assert path.passes == [
        ("abc", 0, [0, 1, 1], ["100", "110", "101"]),
        ("px", 3, [2, 2], ["11010", "10101"]),
        ("y", 3, [3], ["1111"]),
    ]


@pytest.mark.parametrize(
    ("stride", "expected"),
    [(4, [("^abcd", 4), ("cdefg", 3)]), (2, [("^abcd", 4), ("bcdef", 2), ("cdefg", 1)])],
)
def test_the_windows(stride, expected):
    spans = windows(list(ids("abcdefg")), ord("^"), window=4, stride=stride)
    assert [(letters(span.ids), span.scored) for span in spans] == expected
