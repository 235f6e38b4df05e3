"""Find a word or phrase where it stands whole: `no` is not in `know`, 45 not in 45.5, and 猫 not in 熊猫."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence

from vlmeval.scoring.extraction import numbers, numerals
from vlmeval.scoring.extraction.cutting import Passage, read_answer, whole
from vlmeval.scoring.extraction.deciding import Candidate, Priority, affirmed, decide
from vlmeval.scoring.extraction.result import Extraction
from vlmeval.scoring.extraction.text import CJK, RAISED, bare, is_whole_word
from vlmeval.scoring.extraction.words import pattern
from vlmeval.scoring.extraction.yes_no import read_yes_no

_LETTER = rf"[^\W\d_{CJK}]"
_compiled = functools.lru_cache(maxsize=4096)(pattern)  # The cache of `re` is too small for a file of many labels.


def read_mention(reply: str, spellings: Sequence[Sequence[str]], question: str = "") -> Extraction:
    """Which of several answers a reply gives, in any of its spellings. The answer is its index."""
    by_index = {str(index): words for index, words in enumerate(spellings)}
    return read_answer(reply, question, lambda passage: decide(passage, among(passage, by_index)))


def verbatim(reply: str, phrases: Sequence[str]) -> tuple[int, int] | None:
    """Where one of these stands as it is written. In a text that was read out, NO SMOKING denies nothing."""
    passage = whole(reply)
    spans = [span for phrase in phrases for span in _spans(passage.text, as_sought(phrase))]
    return passage.place_in_reply(*min(spans)) if spans else None


def contained(reply: str, phrases: Sequence[str], question: str = "") -> tuple[int, int] | None:
    """Where one of these stands in the reply without being denied. A number may be spelt in any way."""
    if {"是", "有"} & set(phrases):  # They stand in most Chinese sentences, so they count only where it says yes.
        said = read_yes_no(reply, question)
        if said.answer == "yes":
            return said.span
        phrases = [phrase for phrase in phrases if phrase not in ("是", "有")]
    passage = whole(reply)
    candidates = among(passage, {"": phrases})
    if values := set(filter(None, map(numerals.as_number, phrases))):
        as_count = numbers.read_number(reply, question)
        if as_count.answer in values:
            return as_count.span
        same = [
            one for one in numerals.find(passage.text) if one.value in values and one.priority > Priority.INCIDENTAL
        ]
        candidates = sorted([*candidates, *same], key=lambda one: one.start)
    kept, _ = affirmed(passage, candidates, claims_only=False)
    return passage.place_in_reply(kept[0].start, kept[0].end) if kept else None


def has_keyword(reply: str, keyword: str) -> bool:
    """A keyword may be denied, as in 不要熬夜, and a Chinese one may be any part of a word: 油 of 油炸."""
    text = whole(reply).text
    keyword = as_sought(keyword)
    anywhere = numerals.as_number(keyword) is None
    return any(is_whole_word(text, *span, anywhere) for span in _spans(text, keyword))


def among(passage: Passage, spellings: Mapping[str, Sequence[str]]) -> list[Candidate]:
    """Every place of each value's spellings, in order. "dark red" is not also a place of "red"."""
    text = passage.text
    found = [
        Candidate(value, *span)
        for value, words in spellings.items()
        for word in words
        for span in _spans(text, as_sought(word))
        if is_whole_word(text, *span)
    ]
    return outermost(found)


def outermost(found: Sequence[Candidate]) -> list[Candidate]:
    """In order, without those that are part of another."""
    longest_first = sorted(found, key=lambda one: (one.start, -one.end))
    kept: list[Candidate] = []
    for one in longest_first:
        is_same_place = kept and (one.start, one.end) == (kept[-1].start, kept[-1].end)
        if not kept or one.end > kept[-1].end or (is_same_place and one.value != kept[-1].value):
            kept.append(one)
    return kept


@functools.lru_cache(maxsize=4096)
def as_sought(phrase: str) -> str:
    cleaned = whole(phrase).text.strip()
    return cleaned.rstrip(" .,;:!?。、…") or cleaned or bare(phrase)


def _spans(text: str, phrase: str) -> Iterator[tuple[int, int]]:
    # A bare letter, the commonest reply, cannot hold an option's text, whose pattern is slow to compile.
    if not phrase or len(text) < len("".join(phrase.split())):
        return
    # "5 kg" is "5kg", but "a part" is not "apart".
    pieces = re.findall(rf"\d+|{_LETTER}+|\S", phrase)
    body = re.escape(pieces[0])
    for previous, piece in itertools.pairwise(pieces):
        are_alike = any(re.fullmatch(kind, previous + piece) for kind in (r"\d+", f"{_LETTER}+"))
        body += (r"\s+" if are_alike else r"\s?") + re.escape(piece)
    yield from whole_word_spans(text, phrase, body)


def whole_word_spans(text: str, phrase: str, body: str) -> Iterator[tuple[int, int]]:
    """Where `body`, a pattern for the phrase, is found and is no part of a longer word or number."""
    before = _edge(phrase[0], r"(?<!\d)(?<!\d[.,])(?<!(?<![A-Za-z0-9])-)", rf"(?<!{_LETTER})(?<!\bno[nt][-_])")
    after = _edge(phrase[-1], rf"(?:\.0+)?(?![.,]?\d|[{RAISED}])", rf"(?!{_LETTER}|\+\+|#)")
    if re.search(r"\d[A-Za-z]+\Z", phrase):  # H2O is not in H2O2.
        after += r"(?!\d)"
    if not _compiled(body).search(text):  # The edges' range of characters takes milliseconds to compile.
        return
    for found in _compiled(before + body + after).finditer(text):
        yield found.span()


def _edge(character: str, for_digit: str, for_letter: str) -> str:
    if character.isdecimal():
        return for_digit
    return for_letter if re.match(_LETTER, character) else ""
