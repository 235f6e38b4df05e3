"""Find many strings in a stream of text, ignoring case, spaces and symbols.

Both published tests come down to that. GPT-3's looks for any 13 words in a row of an item, and GPT-4's for three
pieces of 50 characters. We call each such stretch of an item a pattern. A benchmark has up to millions of them, of
many lengths, and the corpus is read once. Take the item "Café au lait?" and the passage "One CAFE-AU-LAIT, please":

1. Fold. Only letters and digits are kept, in one form: `cafeaulait` and `onecafeaulaitplease`. The item is too short
   for 13 words or for a piece of 50, so its one pattern is all ten of its letters.
2. Anchor. Hashing the corpus at every length that some pattern has would take hundreds of passes. So a pattern is
   first sought by its opening, its first 6 or 24 letters: here `cafeau`. The passage's 14 windows of 6 letters are
   hashed, and the one that starts at 3 is an opening of a pattern of length 10.
3. Look up. Only there are 10 letters hashed, and that hash is sought among those of the whole patterns.
4. Confirm. The letters themselves are compared, and the match is traced back to its place in the passage.

Steps 1 to 3 work on whole arrays, so Python loops only over what is almost certainly a match.
"""

import functools
import random
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vlmeval.analysis.contamination.corpus import BLOCK, Passage

WORDS = 13
PIECE = 50
PIECES = 3
SHORTEST = 6
"""Fewer letters than this are in any corpus."""
_LONGEST = 1000
_ANCHORS = (SHORTEST, 24)
"""The lengths of openings. A pattern takes the longest that fits it, since a long opening rarely occurs by chance."""
_TESTS = ("ngram", "substring")

_MODULUS = 1 << 64
_BASE = 0x9E3779B97F4A7C15  # Odd, so that it has an inverse.
_SLOT_BITS = 24

_CODE_POINTS = 0x110000
_FOLDED_BELOW = 0x32000
_HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)
_BOUNDARY = 1
"""Stands after each passage's letters. No pattern holds it, so no match runs from one document into the next."""
_CONTEXT = 30  # Characters shown on each side of a match.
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
    """For each code point its lower-case, narrow form, or 0 if it is no letter or digit.

    `É` and `Ｅ` both become `e`. One character never becomes two, so a letter can be traced back to its place.
    """
    table = np.zeros(_CODE_POINTS, np.uint32)
    for code in range(_FOLDED_BELOW):
        if not chr(code).isalnum():
            continue
        # Accents go, since they may be stored as separate marks. A Korean syllable must stay whole: taken apart, it
        # would be left with only its first consonant.
        if code in _HANGUL_SYLLABLES:
            plain = unicodedata.normalize("NFKC", chr(code))
        else:
            plain = unicodedata.normalize("NFKD", chr(code))
        first = plain.lower()[0]
        if first.isalnum():
            table[code] = ord(first)
    return table


def _codes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)


def _text(codes: np.ndarray) -> str:
    return codes.tobytes().decode("utf-32-le")


def letters(text: str) -> str:
    """The text as it is searched: "Café au lait?" gives `cafeaulait`."""
    folded = _folding()[_codes(text)]
    return _text(folded[folded != 0])


def patterns(text: str, seed: str) -> Iterator[tuple[str, int, int]]:
    """Each test's stretches of `letters(text)`, as the test's name, a start and a length."""
    is_letter = _folding()[_codes(text)] != 0
    letters_before = np.concatenate([[0], np.cumsum(is_letter)])
    words = []
    for word in _WORD.finditer(text):
        start = int(letters_before[word.start()])
        end = int(letters_before[word.end()])
        if end > start:  # Symbols alone are no word.
            words.append((start, end))
    for (start, _), (_, end) in zip(words, words[WORDS - 1 :], strict=False):
        if end - start <= _LONGEST:
            yield "ngram", start, end - start

    total = int(letters_before[-1])
    if total >= SHORTEST:
        length = min(PIECE, total)
        starts = range(total - length + 1)
        for start in random.Random(seed).sample(starts, min(PIECES, len(starts))):
            yield "substring", start, length


class _Windows:
    """A rolling hash: that of any window of a sequence, for one subtraction and one multiplication.

    Each code is weighted by a power of the base, and the running sums are kept. With base 10, the codes 1 2 3 1 2
    have the sums 0, 1, 21, 321, 1321, 21321. A window is the difference of two sums, divided by the weight at its
    start. So `1 2` hashes alike in both places: (21 - 0) / 1 and (21321 - 321) / 1000 are both 21.

    Arithmetic wraps at 64 bits, where dividing is multiplying by an inverse.
    """

    def __init__(self, codes: np.ndarray) -> None:
        rounded_up = 1 << max(len(codes), 1).bit_length()  # So that batches of about one size share their powers.
        powers, self._inverses = _powers(rounded_up)
        self._sums = np.zeros(len(codes) + 1, np.uint64)
        np.cumsum(codes * powers[: len(codes)], out=self._sums[1:])

    def at(self, starts: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        hashes: np.ndarray = (self._sums[starts + lengths] - self._sums[starts]) * self._inverses[starts]
        return hashes

    def every(self, length: int) -> np.ndarray:
        """As `at` for every start, but by slices, which is quicker."""
        hashes: np.ndarray = self._sums[length:] - self._sums[:-length]
        hashes *= self._inverses[: len(hashes)]
        return hashes


@functools.lru_cache(maxsize=2)
def _powers(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The weight of each position, and the factor that undoes it for a window that starts there."""
    powers = np.cumprod(np.full(count, _BASE, np.uint64))
    inverses = np.cumprod(np.full(count, pow(_BASE, -1, _MODULUS), np.uint64))
    # A window's first letter keeps a large weight. With a weight of 1 it would not reach the top bits, its slot.
    return powers, inverses * np.uint64(_BASE**2 % _MODULUS)


def _slots(hashes: np.ndarray) -> np.ndarray:
    """The hashes' top bits, as indices."""
    return (hashes >> np.uint64(64 - _SLOT_BITS)).view(np.int64)


def _look_up(keys: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of equal values, as an index into the sorted `keys` and an index into `wanted`.

    The keys [5, 7, 7, 9] and the wanted [7, 8, 9] give [1, 2, 3] and [0, 0, 2].
    """
    first = np.searchsorted(keys, wanted, "left")
    counts = np.searchsorted(keys, wanted, "right") - first
    in_wanted = np.repeat(np.arange(len(wanted)), counts)
    pairs_before = np.cumsum(counts) - counts
    among_equals = np.arange(len(in_wanted)) - pairs_before[in_wanted]
    return first[in_wanted] + among_equals, in_wanted


class _Openings:
    """How the patterns of one anchor begin, and which lengths follow each beginning."""

    def __init__(self, anchor: int, hashes: np.ndarray, lengths: np.ndarray) -> None:
        self.anchor = anchor
        pairs = np.unique(np.stack([hashes, lengths.astype(np.uint64)], 1), axis=0)  # Sorted by hash.
        self._hashes = pairs[:, 0].copy()
        self._lengths = pairs[:, 1].astype(np.int64)
        # Nearly every window of a corpus opens no pattern. One read of this table rules out most of them, where a
        # binary search would take some twenty.
        self._slot_used = np.zeros(1 << _SLOT_BITS, bool)
        self._slot_used[_slots(self._hashes)] = True

    def candidates(self, windows: _Windows) -> tuple[np.ndarray, np.ndarray]:
        """The starts and lengths of the windows that begin as a pattern of that length does."""
        hashes = windows.every(self.anchor)
        starts = np.flatnonzero(self._slot_used.take(_slots(hashes)))
        starts = starts[np.argsort(hashes[starts])]  # Sorted keys are much quicker to look up.
        in_openings, in_starts = _look_up(self._hashes, hashes[starts])
        return starts[in_starts], self._lengths[in_openings]


class _Batch:
    """Passages folded into one array, and the way back from a letter of it to its place in the corpus."""

    def __init__(self, passages: list[Passage]) -> None:
        self._passages = passages
        joined = "".join(passage.text + "\0" for passage in passages)
        self._ends = np.cumsum([len(passage.text) + 1 for passage in passages])
        folded = _folding().take(_codes(joined))
        folded[self._ends - 1] = _BOUNDARY
        self._places = np.flatnonzero(folded != 0)  # Where in the joined text each letter stood.
        self.codes = folded.take(self._places)
        self.windows = _Windows(self.codes)

    def locate(self, start: int, length: int) -> tuple[str, str]:
        """The file and line of a window, and its text as it was written, with a little on each side."""
        index = int(np.searchsorted(self._ends, self._places[start], "right"))
        passage = self._passages[index]
        begin = self._ends[index] - len(passage.text) - 1
        first = self._places[start] - begin
        last = self._places[start + length - 1] - begin
        line = passage.line
        if passage.multiline:
            line += passage.text.count("\n", 0, first)
        return f"{passage.file}:{line}", passage.text[max(first - _CONTEXT, 0) : last + 1 + _CONTEXT]


class Searcher:
    """An index of the items' patterns. An item is known by its position in `texts`."""

    def __init__(self, texts: Sequence[str], seed: int) -> None:
        folded = [letters(text) for text in texts]
        self._letters = "".join(folded)
        offsets = np.cumsum([0, *map(len, folded)])
        listed = []
        for item, text in enumerate(texts):
            # Seeded by its own text, an item has the same pieces whichever other items are searched for.
            for test, start, length in patterns(text, f"{seed} {text}"):
                listed.append((item, _TESTS.index(test), offsets[item] + start, length))
        table = np.array(listed, np.int64).reshape(-1, 4)
        starts = table[:, 2]
        lengths = table[:, 3]

        windows = _Windows(_codes(self._letters))
        hashes = windows.at(starts, lengths)
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self._patterns = table[order]  # A row for each hash: item, test, start in `_letters`, length.
        self._reported = np.zeros((len(texts), len(_TESTS)), bool)

        self._openings: list[_Openings] = []
        next_anchors = (*_ANCHORS[1:], _LONGEST + 1)
        for anchor, next_anchor in zip(_ANCHORS, next_anchors, strict=True):
            own = (lengths >= anchor) & (lengths < next_anchor)
            if own.any():
                self._openings.append(_Openings(anchor, windows.at(starts[own], anchor), lengths[own]))

    def search(self, passages: Iterable[Passage]) -> Iterator[Found]:
        """One match of each item under each test: the first that is come upon."""
        waiting: list[Passage] = []
        size = 0
        for passage in passages:
            waiting.append(passage)
            size += len(passage.text) + 1
            if size >= BLOCK:
                yield from self._search(_Batch(waiting))
                waiting = []
                size = 0
        if waiting:
            yield from self._search(_Batch(waiting))

    def _search(self, batch: _Batch) -> Iterator[Found]:
        for openings in self._openings:
            if len(batch.codes) < openings.anchor:
                continue
            starts, lengths = openings.candidates(batch.windows)
            rows, starts = self._equal_hashes(batch, starts, lengths)
            yield from self._confirmed(batch, rows, starts)

    def _equal_hashes(self, batch: _Batch, starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the patterns that hash as one of these windows does, and where that window starts."""
        fits = starts + lengths <= len(batch.codes)
        starts = starts[fits]
        # A corpus may repeat a text thousands of times. One copy is enough, and so is one report of an item.
        hashes, one_copy = np.unique(batch.windows.at(starts, lengths[fits]), return_index=True)
        starts = starts[one_copy]
        rows, in_starts = _look_up(self._hashes, hashes)
        new = ~self._reported[self._patterns[rows, 0], self._patterns[rows, 1]]
        return rows[new], starts[in_starts[new]]

    def _confirmed(self, batch: _Batch, rows: np.ndarray, starts: np.ndarray) -> Iterator[Found]:
        """Equal hashes are not proof, so the letters are compared."""
        for (item, test, offset, length), start in zip(self._patterns[rows].tolist(), starts, strict=True):
            if self._reported[item, test]:  # By another of its patterns, in this batch.
                continue
            if _text(batch.codes[start : start + length]) == self._letters[offset : offset + length]:
                self._reported[item, test] = True
                place, passage = batch.locate(start, length)
                yield Found(item, _TESTS[test], place, passage)
