"""Find a word or phrase where it stands whole: `no` is not in `know`, 45 not in 45.5, and 猫 not in 熊猫."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vlmeval.scoring.reading import numbers
from vlmeval.scoring.reading.cutting import Passage, cut, whole
from vlmeval.scoring.reading.deciding import CLOSERS, SENTENCE_END, Candidate, Standing, affirmed, decide
from vlmeval.scoring.reading.result import Reading
from vlmeval.scoring.reading.text import CJK, RAISED, bare, chinese_words, is_chinese
from vlmeval.scoring.reading.words import AFFIXES, ANY, CHINESE, pattern
from vlmeval.scoring.reading.yes_no import read_yes_no

_LETTER = rf"[^\W\d_{CJK}]"
_PREFIX = re.compile(f"(?:{CHINESE.describer}|{AFFIXES[0]}){{0,2}}")
_SUFFIX = re.compile(f"{AFFIXES[1]}?")
_DECLARATION = pattern(rf"(?:{ANY.answer_label}|\banswer is|答案[是为])\W*((?:(?!{SENTENCE_END}).){{1,200}})")
_OR_BEFORE = pattern(r"(?:\bor|或者?|还是) ?(?:an? |the )?\Z")
_OR_AFTER = pattern(rf"{CLOSERS}(?:or\b|或|还是)")


def read_mention(reply: str, spellings: Sequence[Sequence[str]], question: str = "") -> Reading:
    """Which of several answers a reply gives, in any of its spellings. The answer is its index."""
    passage = cut(reply, question)
    return decide(passage, among(passage, {str(index): words for index, words in enumerate(spellings)}))


def read_phrase(reply: str, phrase: str, question: str = "") -> Reading:
    """Whether a reply gives this as its answer, where the wrong answers are not known."""
    passage = cut(reply, question)
    text = passage.text
    plurals = [f"{phrase}s", f"{phrase}es"] if re.search(r"[a-z]{3}\Z", phrase) else []
    candidates = among(passage, {phrase: [phrase, *plurals]})
    if declared := [found.span(1) for found in _DECLARATION.finditer(text)]:
        start, end = declared[-1]
        candidates = [
            one if one.start < end and one.end > start else replace(one, standing=Standing.INCIDENTAL, can_rise=False)
            for one in candidates
        ]
    for one in candidates:
        if _OR_BEFORE.search(text, max(one.start - 12, 0), one.start) or _OR_AFTER.match(text, one.end):
            return Reading(None, "rivals")
    return decide(passage, candidates)


def contained(reply: str, phrases: Sequence[str], question: str = "") -> tuple[int, int] | None:
    """Where one of these stands in the reply without being denied. A number may be spelt in any way."""
    if {"是", "有"} & set(phrases):  # They stand in most Chinese sentences, so they count only where it says yes.
        said = read_yes_no(reply, question)
        if said.answer == "yes":
            return said.span
        phrases = [phrase for phrase in phrases if phrase not in ("是", "有")]
    passage = whole(reply)
    candidates = among(passage, {"": phrases})
    if values := set(filter(None, map(numbers.as_number, phrases))):
        as_count = numbers.read_number(reply, question)
        if as_count.answer in values:
            return as_count.span
        same = [one for one in numbers.find(passage.text) if one.value in values and one.standing > Standing.INCIDENTAL]
        candidates = sorted([*candidates, *same], key=lambda one: one.start)
    standing, _ = affirmed(passage, candidates, claims_only=False)
    return passage.place_in_reply(standing[0].start, standing[0].end) if standing else None


def has_keyword(reply: str, keyword: str) -> bool:
    """A keyword may be denied, as in 不要熬夜, and a Chinese one may be part of a longer word: 运动 of 体育运动."""
    text = whole(reply).text
    keyword = _as_sought(keyword)
    may_be_part = len(keyword) > 1 and numbers.as_number(keyword) is None
    return any(may_be_part or _is_whole_word(text, *span) for span in _spans(text, keyword))


def among(passage: Passage, spellings: Mapping[str, Sequence[str]]) -> list[Candidate]:
    """Every place of each value's spellings, in order. "dark red" is not also a place of "red"."""
    text = passage.text
    found = [
        Candidate(value, *span)
        for value, words in spellings.items()
        for word in words
        for span in _spans(text, _as_sought(word))
        if _is_whole_word(text, *span)
    ]
    longest_first = sorted(found, key=lambda one: (one.start, -one.end))
    kept: list[Candidate] = []
    for one in longest_first:
        is_same_place = kept and (one.start, one.end) == (kept[-1].start, kept[-1].end)
        if not kept or one.end > kept[-1].end or (is_same_place and one.value != kept[-1].value):
            kept.append(one)
    return kept


def _as_sought(phrase: str) -> str:
    cleaned = whole(phrase).text.strip()
    return cleaned.rstrip(" .,;:!?。、…") or cleaned or bare(phrase)


def _spans(text: str, phrase: str) -> Iterator[tuple[int, int]]:
    if not phrase:
        return
    before = _edge(phrase[0], r"(?<!\d)(?<!\d[.,])(?<!(?<![A-Za-z0-9])-)", f"(?<!{_LETTER})")
    after = _edge(phrase[-1], rf"(?:\.0+)?(?![.,]?\d|[{RAISED}])", f"(?!{_LETTER})")
    # "5 kg" is "5kg", but "a part" is not "apart".
    pieces = re.findall(rf"\d+|{_LETTER}+|\S", phrase)
    body = re.escape(pieces[0])
    for previous, piece in itertools.pairwise(pieces):
        are_alike = any(re.fullmatch(kind, previous + piece) for kind in (r"\d+", f"{_LETTER}+"))
        body += (r"\s+" if are_alike else r"\s?") + re.escape(piece)
    for found in re.finditer(before + body + after, text, re.IGNORECASE):
        yield found.span()


def _edge(character: str, for_digit: str, for_letter: str) -> str:
    if character.isdecimal():
        return for_digit
    return for_letter if re.match(_LETTER, character) else ""


def _is_whole_word(text: str, start: int, end: int) -> bool:
    """For Chinese, which has no spaces. 小猫 and 猫咪 are still a 猫, but 十三 is no 三."""
    if not is_chinese(text[start:end]):
        return True
    word_start, word_end = chinese_words(text)[start]
    if word_end < end:
        # It spans several words. Where its edges then fall inside one, the dictionary has more likely erred.
        return not numbers.continues_numeral(text, start)
    prefix, suffix = text[word_start:start], text[end:word_end]
    is_affixed = _PREFIX.fullmatch(prefix) and _SUFFIX.fullmatch(suffix)
    return bool(is_affixed) and not numbers.continues_numeral(text, start)
