"""Find many strings in a stream of text, ignoring case, spaces and symbols.

Both published tests come down to that. GPT-3's looks for any 13 words in a row of an item, and GPT-4's for three
pieces of 50 characters. The text is reduced to its letters and digits, and a hash of each window is looked up.
"""

import functools
import random
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vlmeval.analysis.contamination.corpus import BLOCK, Passage

WORDS, PIECE, PIECES = 13, 50, 3
SHORTEST = 6
"""Fewer letters than this are in any corpus."""
_ANCHORS = (SHORTEST, 24)
_LONGEST = 1000
_BASE, _SLOT_BITS = 0x9E3779B97F4A7C15, 24
_BOUNDARY = "\0"
# Chinese has no spaces, so two characters count as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u3040-\u30ff\u3400-\u9fff]+")


@dataclass(frozen=True)
class Found:
    item: int
    test: str
    place: str
    passage: str


@functools.cache
def _folding() -> np.ndarray:
    """For each code point its lower-case, narrow form, or 0 if it is no letter or digit."""
    table = np.zeros(0x110000, np.uint32)
    for code in range(0x32000):
        if chr(code).isalnum():  # Accents go, since they may be stored as separate marks.
            first = unicodedata.normalize("NFKC" if 0xAC00 <= code <= 0xD7A3 else "NFKD", chr(code)).lower()[0]
            table[code] = ord(first) * first.isalnum()
    return table


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


def letters(text: str) -> str:
    folded = _folding()[_codes(text)]
    return str(folded[folded != 0].tobytes().decode("utf-32-le"))


def patterns(text: str, seed: str) -> Iterator[tuple[str, int, int]]:
    """Each test's stretches of `letters(text)`, as the test's name, a start and a length."""
    kept = np.concatenate([[0], np.cumsum(_folding()[_codes(text)] != 0)])
    spans = [(int(kept[word.start()]), int(kept[word.end()])) for word in _WORD.finditer(text)]
    spans, total = [span for span in spans if span[1] > span[0]], int(kept[-1])
    for (start, _), (_, end) in zip(spans, spans[WORDS - 1 :], strict=False):
        if end - start <= _LONGEST:
            yield "ngram", start, end - start
    if total >= SHORTEST:
        starts = range(max(total - PIECE, 0) + 1)
        for start in random.Random(seed).sample(starts, min(PIECES, len(starts))):
            yield "substring", start, min(PIECE, total)


class _Windows:
    """The hash of any window of a sequence, from prefix sums. Arithmetic wraps at 64 bits."""

    def __init__(self, codes: np.ndarray) -> None:
        powers, self._inverses = _powers(1 << max(len(codes), 1).bit_length())
        self._sums = np.zeros(len(codes) + 1, np.uint64)
        np.cumsum(codes * powers[: len(codes)], out=self._sums[1:])

    def at(self, starts: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        hashes: np.ndarray = (self._sums[starts + lengths] - self._sums[starts]) * self._inverses[starts]
        return hashes

    def every(self, length: int) -> np.ndarray:
        hashes: np.ndarray = self._sums[length:] - self._sums[:-length]
        hashes *= self._inverses[: len(hashes)]
        return hashes


@functools.lru_cache(maxsize=2)
def _powers(count: int) -> tuple[np.ndarray, np.ndarray]:
    # The first power is the base itself, so that even a window's first letter reaches the hash's top bits.
    powers, inverses = (np.cumprod(np.full(count, base, np.uint64)) for base in (_BASE, pow(_BASE, -1, 1 << 64)))
    return powers, inverses * np.uint64(_BASE**2 % (1 << 64))


def _slots(hashes: np.ndarray) -> np.ndarray:
    return (hashes >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


def _spread(first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every index in each range, and the number of the range that it is in."""
    owner = np.repeat(np.arange(len(first)), last - first)
    return first[owner] + np.arange(len(owner)) - np.cumsum(last - first)[owner] + (last - first)[owner], owner


class Searcher:
    def __init__(self, texts: Sequence[str], seed: int) -> None:
        self._letters = "".join(reduced := list(map(letters, texts)))
        offsets = np.cumsum([0, *map(len, reduced)])
        listed = [
            (item, test == "substring", offsets[item] + start, length)
            for item, text in enumerate(texts)
            for test, start, length in patterns(text, f"{seed} {text}")
        ]
        table, windows = np.array(listed, np.int64).reshape(-1, 4), _Windows(_codes(self._letters))
        hashes = windows.at(table[:, 2], table[:, 3])
        self._hashes, self._table = np.sort(hashes), table[np.argsort(hashes)]
        self._done = np.zeros((len(texts), 2), bool)
        # A pattern is first sought by its opening letters, and only then at its own length.
        self._openings = []
        for anchor, below in zip(_ANCHORS, (*_ANCHORS[1:], _LONGEST + 1), strict=True):
            part = table[(table[:, 3] >= anchor) & (table[:, 3] < below)]
            if len(part):
                pairs = np.unique(np.stack([windows.at(part[:, 2], anchor), part[:, 3].astype(np.uint64)], 1), axis=0)
                present = np.zeros(1 << _SLOT_BITS, bool)
                present[_slots(pairs[:, 0].copy())] = True
                self._openings.append((anchor, present, pairs[:, 0].copy(), pairs[:, 1].astype(np.int64)))

    def search(self, passages: Iterable[Passage]) -> Iterator[Found]:
        """The first match of each item under each test."""
        batch, size = list[Passage](), 0
        for passage in passages:
            batch.append(passage)
            size += len(passage.text) + 1
            if size >= BLOCK:
                yield from self._search(batch)
                batch, size = [], 0
        if batch:
            yield from self._search(batch)

    def _search(self, batch: list[Passage]) -> Iterator[Found]:
        folded = _folding().take(_codes("".join(passage.text + _BOUNDARY for passage in batch)))
        ends = np.cumsum([len(passage.text) + 1 for passage in batch])
        folded[ends - 1] = 1  # No match runs from one document into the next.
        places = np.flatnonzero(folded != 0)
        codes = folded.take(places)
        windows = _Windows(codes)
        for anchor, present, openings, lengths in self._openings:
            if len(codes) < anchor:
                continue
            hashes = windows.every(anchor)
            starts = np.flatnonzero(present.take(_slots(hashes)))
            starts = starts[np.argsort(hashes[starts])]  # Sorted keys are much quicker to look up.
            which, owner = _spread(*(np.searchsorted(openings, hashes[starts], side) for side in ("left", "right")))
            starts, sizes = starts[owner], lengths[which]
            fits = starts + sizes <= len(codes)
            whole, first = np.unique(windows.at(starts[fits], sizes[fits]), return_index=True)
            rows, owner = _spread(*(np.searchsorted(self._hashes, whole, side) for side in ("left", "right")))
            new = ~self._done[self._table[rows, 0], self._table[rows, 1]]
            for (item, test, at, size), start in zip(
                self._table[rows[new]].tolist(), starts[fits][first][owner[new]], strict=True
            ):
                same = codes[start : start + size].tobytes().decode("utf-32-le") == self._letters[at : at + size]
                if same and not self._done[item, test]:  # Equal hashes are not proof.
                    self._done[item, test] = True
                    index = int(np.searchsorted(ends, places[start], "right"))
                    begin = ends[index] - len(batch[index].text) - 1
                    yield _found(
                        item,
                        ("ngram", "substring")[test],
                        batch[index],
                        places[start] - begin,
                        places[start + size - 1] - begin,
                    )


def _found(item: int, test: str, passage: Passage, first: int, last: int) -> Found:
    line = passage.line + passage.multiline * passage.text.count("\n", 0, first)
    return Found(item, test, f"{passage.file}:{line}", passage.text[max(first - 30, 0) : last + 31])
