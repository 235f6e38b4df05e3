"""Find a word or phrase where it stands whole: `no` is not in `know`, 45 not in 45.5, and 猫 not in 熊猫."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vlmeval.scoring.reading import numbers, numerals
from vlmeval.scoring.reading.cutting import Passage, asked, read_answer, whole
from vlmeval.scoring.reading.deciding import CLOSERS, SENTENCE_END, Candidate, Standing, affirmed, decide
from vlmeval.scoring.reading.result import Reading
from vlmeval.scoring.reading.text import CJK, RAISED, bare, chinese_words, is_chinese, is_whole_word
from vlmeval.scoring.reading.words import ANY, pattern
from vlmeval.scoring.reading.yes_no import as_yes_or_no, read_yes_no

_LETTER = rf"[^\W\d_{CJK}]"
_SHORT_OPENING = re.compile(rf"([A-Za-z]{{3,20}}|[{CJK}]{{1,3}})(?:[.。]|\n)")
_GREETING = pattern(ANY.greeting)
_OFFERS = r"(?:,? or (?:(?:an?|the|to|on|in|at) ){0,2}|还是|或者?|[和与])"
_OFFERED_AFTER = pattern(rf"{_OFFERS}(\w)")
_OFFERED_BEFORE = pattern(rf"(\w){_OFFERS}\Z")
_DECLARATION = pattern(
    rf"(?:{ANY.answer_label}|\banswer is|答案[是为])\W*((?:[DM][rs]s?\.|(?!{SENTENCE_END}).){{1,200}})"
)
_OR_BEFORE = pattern(r"(?:\bor|或者?|还是|、|(?:^|, )\w+, \w+,) ?(?:an? |the )?\Z")
_OR_AFTER = pattern(rf"{CLOSERS}(?:or\b|或|还是|、|, \w+, \w+)")


def read_mention(reply: str, spellings: Sequence[Sequence[str]], question: str = "") -> Reading:
    """Which of several answers a reply gives, in any of its spellings. The answer is its index."""
    by_index = {str(index): words for index, words in enumerate(spellings)}
    return read_answer(reply, question, lambda passage: decide(passage, among(passage, by_index)))


def read_phrase(reply: str, phrase: str, question: str = "", rivals: Sequence[str] = ()) -> Reading:
    """Whether a reply gives this as its answer. `rivals` are the wrong answers that are known."""
    if _GREETING.fullmatch(phrase):  # It would be cut.
        return _read_phrase(whole(reply), phrase, rivals)
    return read_answer(reply, question, lambda passage: _read_phrase(passage, phrase, rivals))


def _read_phrase(passage: Passage, phrase: str, known: Sequence[str]) -> Reading:
    text = passage.text
    plurals = [f"{phrase}s", f"{phrase}es"] if re.search(r"[a-z]{3}\Z", phrase) else []
    spellings = [phrase, *plurals, re.sub("(?<=.)色$", "", phrase)]
    rivals = [*known, *_offered_beside(phrase, asked(passage.question))]
    # In "Blue. The sign is red.", the first word is the answer.
    opening = _SHORT_OPENING.match(text)
    if opening and not among(whole(opening[1]), {"": spellings}) and not as_yes_or_no(opening[1]):
        rivals.append(opening[1])
    candidates = among(passage, {phrase: spellings} | {rival: [rival] for rival in rivals})
    if declared := [found.span(1) for found in _DECLARATION.finditer(text)]:
        start, end = declared[-1]
        candidates = [
            one if one.start < end and one.end > start else replace(one, standing=Standing.INCIDENTAL, can_rise=False)
            for one in candidates
        ]
    for one in candidates:
        if _OR_BEFORE.search(text, max(one.start - 24, 0), one.start) or _OR_AFTER.match(text, one.end):
            return Reading(None, "rivals")
    return decide(passage, candidates)


def _offered_beside(phrase: str, question: str) -> list[str]:
    """The word that the question offers instead of it: the moon, of "the sun or the moon"."""
    rivals = []
    for start, end in _spans(question, _as_sought(phrase)):
        places = []
        if found := _OFFERED_AFTER.match(question, end):
            places.append(found.start(1))
        if found := _OFFERED_BEFORE.search(question[:start]):
            places.append(found.end(1) - 1)
        for place in places:
            if is_chinese(question[place]):
                rivals.append(question[slice(*chinese_words(question)[place])])
            else:
                rivals += [word[0] for word in re.finditer(r"\w+", question) if word.start() <= place < word.end()]
    return [rival for rival in rivals if rival.casefold() not in phrase.casefold()]


def verbatim(reply: str, phrases: Sequence[str]) -> tuple[int, int] | None:
    """Where one of these stands as it is written. In a text that was read out, NO SMOKING denies nothing."""
    passage = whole(reply)
    spans = [span for phrase in phrases for span in _spans(passage.text, _as_sought(phrase))]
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
            one for one in numerals.find(passage.text) if one.value in values and one.standing > Standing.INCIDENTAL
        ]
        candidates = sorted([*candidates, *same], key=lambda one: one.start)
    kept, _ = affirmed(passage, candidates, claims_only=False)
    return passage.place_in_reply(kept[0].start, kept[0].end) if kept else None


def has_keyword(reply: str, keyword: str) -> bool:
    """A keyword may be denied, as in 不要熬夜, and a Chinese one may be any part of a word: 油 of 油炸."""
    text = whole(reply).text
    keyword = _as_sought(keyword)
    anywhere = numerals.as_number(keyword) is None
    return any(is_whole_word(text, *span, anywhere) for span in _spans(text, keyword))


def among(passage: Passage, spellings: Mapping[str, Sequence[str]]) -> list[Candidate]:
    """Every place of each value's spellings, in order. "dark red" is not also a place of "red"."""
    text = passage.text
    found = [
        Candidate(value, *span)
        for value, words in spellings.items()
        for word in words
        for span in _spans(text, _as_sought(word))
        if is_whole_word(text, *span)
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
    after = _edge(phrase[-1], rf"(?:\.0+)?(?![.,]?\d|[{RAISED}])", rf"(?!{_LETTER}|\+\+|#)")
    if re.search(r"\d[A-Za-z]+\Z", phrase):  # H2O is not in H2O2.
        after += r"(?!\d)"
    # "5 kg" is "5kg", but "a part" is not "apart".
    pieces = re.findall(rf"\d+|{_LETTER}+|\S", phrase)
    body = re.escape(pieces[0])
    for previous, piece in itertools.pairwise(pieces):
        are_alike = any(re.fullmatch(kind, previous + piece) for kind in (r"\d+", f"{_LETTER}+"))
        body += (r"\s+" if are_alike else r"\s?") + re.escape(piece)
    if not re.search(body, text, re.IGNORECASE):  # The edges' range of characters takes milliseconds to compile.
        return
    for found in re.finditer(before + body + after, text, re.IGNORECASE):
        yield found.span()


def _edge(character: str, for_digit: str, for_letter: str) -> str:
    if character.isdecimal():
        return for_digit
    return for_letter if re.match(_LETTER, character) else ""
