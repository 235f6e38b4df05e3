"""Read the number that a reply gives, among the others that it holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from vlmeval.scoring.extraction import formulas, numerals
from vlmeval.scoring.extraction.cutting import Passage, asked, read_answer
from vlmeval.scoring.extraction.deciding import (
    CLAUSE_END,
    SENTENCE_END,
    Candidate,
    Priority,
    concludes,
    decide,
    first_clause,
    last_clause,
)
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.text import CJK, chinese_words, is_whole_word, repeated, singular, topic_words
from vlmeval.scoring.extraction.variants import synonyms
from vlmeval.scoring.extraction.words import ANY, CHINESE, pattern

_NO_AMOUNT = pattern(rf"({ANY.no_amount}) ?\Z")
_THERE_ARE = pattern(rf"{ANY.there_are} ?\Z")
_AND = pattern(r"(?:\band|[和与及]) ?\Z")
_IS = pattern(r"(?:\b(?:is|are)|[是为有]) ?\Z")
_IN_TOTAL = pattern(ANY.in_total)
_NOTHING = pattern(ANY.nothing)
_PRONOUN = pattern(ANY.pronoun)
_NO_NOUN = pattern(rf" ?(?:\Z|{ANY.goes_on}|{ANY.in_total}|(?:in|is|are|more|left)\b)")
_HOW_MANY = pattern(rf"{ANY.asks_how_many}(?: ?({CHINESE.counter})| of the| different)? ?([a-z]+|[{CJK}]*)")
_EXPRESSION = pattern(rf"[\d.]{{1,20}}(?: ?{ANY.operator} ?[\d.]{{1,20}}){{1,9}}")
_SUM = pattern(rf"\d\)? ?(?:[a-z]{{1,12}} )?{ANY.operator} ?\(?\d[^=\n]{{0,60}}?{ANY.equals}")
_BEFORE_EQUALS = pattern(rf"(?:(?!{CLAUSE_END})[^=]|,(?=\d)){{0,60}}?{ANY.equals}")
_AFTER_EQUALS = pattern(rf"{ANY.equals} ?\Z")
_SOLVED = pattern(rf"(?<![a-z\d^+*/-])(?<![+*/-] )([a-z]) ?= ?(?=-?[\d./]+(?![\d./a-z(^]| ?{ANY.operator}))")
"""The `x = ` of `x = 2`, but not of `3x = 6` or `x = 6 ÷ 3`."""
_NEXT_ROOT = pattern(r" ?(?:or|或者?) ?[a-z] ?=")
_ASKS_WHEN = pattern(ANY.asks_when)
_YEAR = re.compile(r"1\d{3}|20\d\d")
_ENUMERATION = re.compile(r"(?m)^ ?(\d{1,2})[.)、](?: |(?=[^\d\s]))")


@dataclass(frozen=True)
class _Counting:
    """What a question asks how many of. 几只猫 has the counter 只 and the noun 猫."""

    counter: str
    noun: str


def read_number(reply: str, question: str = "") -> Extraction:
    """In digits, as `1200`, `-0.5` or `42%`."""
    extraction = read_amount(reply, question)
    return extraction if re.fullmatch(r"[-\d.%]*", extraction.answer or "") else NOTHING


def read_amount(reply: str, question: str, finished: bool = True, unit: str = "") -> Extraction:
    """A number in digits, or a formula as it is written. Where a `unit` is wanted, another one does not count.

    The last sum of a reply that is not `finished` is no result.
    """
    return read_answer(reply, question, lambda passage: _read(passage, finished, unit))


def _read(passage: Passage, finished: bool, unit: str) -> Extraction:
    text = passage.text
    amounts = list(_amounts(passage))
    if not amounts and not _NOTHING.search(text):
        return NOTHING
    counting = _counting(asked(passage.question))
    candidates = _weighed(text, amounts, counting)
    years = [one for one in candidates if _YEAR.fullmatch(one.value)]
    wants_year = bool(years and _ASKS_WHEN.search(asked(passage.question)))
    if wants_year:
        candidates = years
    if counting:
        candidates = sorted([*candidates, *_zeros(text, counting)], key=lambda one: one.start)
    candidates = _without_the_questions_own(candidates, passage.question)
    if result := _result_of_the_questions_sum(passage, candidates):
        candidates = _raised(candidates, [result])
    elif _SUM.search(text) and not finished:
        candidates = [replace(one, priority=Priority.INCIDENTAL) for one in candidates]
    else:
        candidates = _raised(candidates, _conclusion(text, candidates))
    if unit:
        candidates = _in_unit(text, candidates, unit)
    if wants_year or unit:
        candidates = _where_it_answers(passage, candidates, at_least=1)
    elif not counting and not _SUM.search(text):
        candidates = _where_it_answers(passage, candidates, max(2, len(topic_words(asked(passage.question))) * 2 / 3))
    return decide(passage, candidates)


def _in_unit(text: str, candidates: list[Candidate], unit: str) -> list[Candidate]:
    """Those with this unit or with none. One that is given as the answer in another unit stays, as a wrong one."""
    spelt = "|".join(re.escape(spelling.removesuffix("s")) for spelling in synonyms(unit))
    has_unit = pattern(rf"(?:st|nd|rd|th)?[ ({{-]{{0,3}}(?:{spelt})(?:e?s)?(?![a-z/^²³]| fahrenheit)")
    kept = []
    for one in candidates:
        if has_unit.match(text, one.end) or text[one.start : one.end].endswith(unit) or _has_no_noun(text, one):
            kept.append(one)
        else:
            priority = one.priority if one.priority >= Priority.CONCLUDED else Priority.INCIDENTAL
            as_written = text[one.start : one.end] + first_clause(text[one.end : one.end + 9])
            kept.append(replace(one, value=as_written, priority=priority))
    return kept


def _where_it_answers(passage: Passage, candidates: list[Candidate], at_least: float) -> list[Candidate]:
    """Prefer the clause that repeats most of the question: "born in 1864, and died in 1957", to "When was he born?"."""
    text = passage.text

    def repeats(one: Candidate) -> tuple[int, int]:
        # The comma of "May 4, 1932" ends no clause.
        ends = r"(?<!\d),|,(?! \d{4})|[;!?。\n()]|\.(?!\d)| and | but |并|但"
        before = re.split(ends, text[max(one.start - 150, 0) : one.end])[-1]
        after = re.split(ends, text[one.end : one.end + 80])[0]
        shared = repeated(asked(passage.question), before + after)
        # A name is the subject of every clause, and so counts only where nothing else decides.
        return sum(not word.istitle() for word in shared), len(shared)

    if len({one.value for one in candidates if one.priority}) < 2:
        return candidates
    counts = {one: repeats(one) for one in candidates if Priority.INCIDENTAL < one.priority < Priority.RESTATED}
    most = max(counts.values(), default=(0, 0))
    return [
        replace(one, priority=Priority.RESTATED) if most[1] >= at_least and counts.get(one) == most else one
        for one in candidates
    ]


def _counting(question: str) -> _Counting | None:
    found = _HOW_MANY.search(question)
    if found is None:
        return None
    counter, noun = found[1] or "", found[2]
    if noun.isascii():
        return _Counting(counter, singular(noun.lower()))
    noun = re.split("在|是|的$|[呢吗]", noun)[0]
    return _Counting(counter, noun and noun[chinese_words(noun)[-1][0] :])  # Its last word, as in 红色的圆形.


def _amounts(passage: Passage) -> Iterator[Candidate]:
    """The numbers, less those that number a list, set a bound or name a step."""
    text = passage.text
    markers = {marker.start(1) for marker in _ENUMERATION.finditer(text)}
    question = passage.question.casefold()
    found = list(formulas.find(text))
    # The 2 of a root of 2 is no number of its own.
    inside = {at for formula in found for at in range(formula.start, formula.end)}
    found += [one for one in numerals.find(text) if one.start not in inside]
    found.sort(key=lambda one: one.start)
    for one in found:
        word = _NO_AMOUNT.search(text, max(one.start - 20, 0), one.start)
        is_asked_for = word and any(form.format(word[1].casefold()) in question for form in ("which {}", "{}几"))
        is_marker = one.start in markers and (len(markers) > 1 or (one.value == "1" and len(found) > 1))
        if (is_asked_for or not word) and not is_marker:
            yield one


def _weighed(text: str, amounts: list[Candidate], counting: _Counting | None) -> list[Candidate]:
    weighed: list[Candidate] = []
    is_stated = False
    for one, following in zip(amounts, [*amounts[1:], None], strict=False):
        before = text[max(one.start - 60, 0) : one.start]
        until = min(following.start if following else len(text), one.end + 40)
        after, *later = re.split(CLAUSE_END, text[one.end : until])
        goes_on_from_last = bool(weighed and _AND.search(before))
        is_stated = bool(_THERE_ARE.search(before)) or (is_stated and goes_on_from_last)
        if _BEFORE_EQUALS.match(text, one.end) and not _NEXT_ROOT.match(text, one.end):  # It goes into a sum.
            weighed.append(replace(one, priority=Priority.INCIDENTAL, can_rise=False))
            continue
        if one.priority == Priority.INCIDENTAL and not (one.value == "1" and _counts_one(text, one, after, counting)):
            priority = Priority.INCIDENTAL
        elif counting and _names(after, counting.noun):
            priority = Priority.RESTATED if is_stated else Priority.COUNTED
        elif counting and _IS.search(before) and _NO_NOUN.match(after) and _is_subject(before, counting.noun):
            priority = Priority.RESTATED  # "The number of cats is 3."
        elif goes_on_from_last and _NO_NOUN.match(after):
            priority = max(weighed[-1].priority, Priority.MENTIONED)  # "2 cats on the left and 1 on the right."
        else:
            priority = Priority.STATED if is_stated else Priority.MENTIONED
        # "Answer: 5 cats eat 2 fish each" goes on to work it out.
        goes_on = following and following.start == until and not later and len(after.split()) > 1
        weighed.append(replace(one, priority=priority, can_rise=not goes_on))
    return weighed


def _counts_one(text: str, one: Candidate, after: str, counting: _Counting | None) -> bool:
    """Whether a "one" or a 一 is a number here, and no pronoun or article."""
    around = text[max(one.start - 25, 0) : one.end + 9]
    if text[one.start] != "一":
        return not _PRONOUN.search(around) and (counting is not None or bool(_NO_NOUN.match(after)))
    counter = text[one.start + 1 : one.end]
    if _PRONOUN.search(text, max(one.start - 2, 0), one.start + 1) and counter in ("张", "幅", "个", ""):
        return False  # 这是一张猫的照片
    is_telling = counter not in ("", "个", "张")  # These go with too many nouns to show what is counted.
    if counting and (_names(after, counting.noun) or (is_telling and counter == counting.counter)):
        return True
    return bool(counter) and not after.strip()  # 有一个人 counts no cats.


def _names(words: str, noun: str) -> bool:
    """Whether the noun is among the first few."""
    if not noun:
        return False
    if noun.isascii():
        return noun in map(singular, re.findall("[a-z]+", words.lower())[:3])
    words = re.split("[和与在]", words)[0][: len(noun) + 5]
    start = words.find(noun)
    return start >= 0 and is_whole_word(words, start, start + len(noun))


def _is_subject(before: str, noun: str) -> bool:
    clause = last_clause(before).lower()
    return bool(noun) and (noun in map(singular, clause.split()) if noun.isascii() else noun in clause)


def _zeros(text: str, counting: _Counting) -> Iterator[Candidate]:
    """A count may be given as "There are no cats", or as 没有."""
    for found in _NOTHING.finditer(text):
        after = first_clause(text[found.end() : found.end() + 40])
        is_of_all = len(after.split()) < 2 or re.search(r"(?:in|on) (?:the|this) \w+(?: of .*)?$", after)
        if not after.strip() or (_names(after, counting.noun) and is_of_all):
            yield Candidate("0", found.start(), found.end(), Priority.RESTATED)


def _without_the_questions_own(candidates: list[Candidate], question: str) -> list[Candidate]:
    """In "The sum of 7 and 5 is 12", only 12 is new. A number of the question still counts if it is plainly stated."""
    given = {one.value for one in numerals.find(question)}
    if not any(one.priority and one.value not in given for one in candidates):
        return candidates
    return [
        replace(one, priority=Priority.INCIDENTAL) if one.value in given and one.priority <= Priority.STATED else one
        for one in candidates
    ]


def _result_of_the_questions_sum(passage: Passage, candidates: list[Candidate]) -> Candidate | None:
    """To "What is 7 + 5?", the 12 of "7 + 5 = 12", whatever sums follow."""
    asked_sums = _EXPRESSION.findall(passage.question)
    is_all_it_asks = len(asked_sums) == 1 and len(passage.question.partition("\n")[0]) < len(asked_sums[0]) + 30
    if not is_all_it_asks:
        return None
    wanted = asked_sums[0].rstrip(".").replace(" ", "")
    for one in candidates:
        before = passage.text[max(one.start - 60, 0) : one.start]
        sums = _EXPRESSION.findall(before)
        if one.can_rise and _AFTER_EQUALS.search(before) and sums and sums[-1].replace(" ", "") == wanted:
            return one
    return None


def _conclusion(text: str, candidates: list[Candidate]) -> list[Candidate]:
    """What the last sentence with a number says, if it draws a conclusion or ends some arithmetic."""
    results = [one for one in candidates if one.priority or (one.can_rise and _follows_equals(text, one))]
    if not results:
        return []
    unknowns = {found.end(): found[1] for found in _SOLVED.finditer(text)}
    if set(unknowns.values()) == {unknowns.get(results[-1].start)}:  # If it has two values, they are rivals.
        return [one for one in results if one.start in unknowns]
    start = max((found.end() for found in re.finditer(SENTENCE_END, text[: results[-1].start + 1])), default=0)
    in_sentence = [one for one in results if one.start >= start] or results[-1:]
    if after_equals := [one for one in in_sentence if _follows_equals(text, one)]:
        return after_equals[-1:] if _SUM.search(text) or concludes(text, after_equals[-1].start) else []

    def clause_of(one: Candidate) -> str:
        before = last_clause(text[max(start, one.start - 40) : one.start])
        return before + first_clause(text[one.start : one.end + 25])

    def is_drawn(one: Candidate) -> bool:
        return concludes(text, one.start) or bool(_IN_TOTAL.search(clause_of(one)))

    drawn = [one for one in in_sentence if is_drawn(one)]
    if _SUM.search(text):
        drawn = drawn or in_sentence
    elif any(one.priority >= Priority.COUNTED for one in results):
        # In "There are 3 cats, so the 2 dogs are outnumbered", it concludes nothing of the cats.
        drawn = [one for one in drawn if one.priority >= Priority.COUNTED or _has_no_noun(text, one)]
    totals = [one for one in drawn if _IN_TOTAL.search(last_clause(text[max(0, one.start - 14) : one.start]))]
    highest = max((one.priority for one in drawn), default=0)
    return totals[-1:] or [one for one in drawn if one.priority == highest]


def _follows_equals(text: str, one: Candidate) -> bool:
    return _AFTER_EQUALS.search(text, max(one.start - 12, 0), one.start) is not None


def _has_no_noun(text: str, one: Candidate) -> bool:
    return _NO_NOUN.match(first_clause(text[one.end : one.end + 40])) is not None


def _raised(candidates: list[Candidate], chosen: list[Candidate]) -> list[Candidate]:
    starts = {one.start for one in chosen}
    return [replace(one, priority=Priority.CONCLUDED) if one.start in starts else one for one in candidates]
