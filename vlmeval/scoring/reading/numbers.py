"""Find numbers, in digits or in words, and read the one that a reply gives."""

import bisect
import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from vlmeval.scoring.reading.cutting import Passage, asked, cut, whole
from vlmeval.scoring.reading.deciding import (
    CLAUSE_END,
    SENTENCE_END,
    Candidate,
    Standing,
    decide,
)
from vlmeval.scoring.reading.result import Reading
from vlmeval.scoring.reading.text import CJK, RAISED, chinese_words
from vlmeval.scoring.reading.words import ANY, CHINESE, ENGLISH_NUMBERS, ENGLISH_SCALES, pattern

_NUMERALS = "零〇一二两三四五六七八九十百千万亿"
_DECIMAL = r"(?:[0-9]{1,3}(?:,[0-9]{3}){1,9}(?![0-9])|[0-9]{1,40})(?:\.[0-9]{1,40})?|\.[0-9]{1,40}"
_WORD = "|".join(sorted([*ENGLISH_NUMBERS, *ENGLISH_SCALES], key=len, reverse=True))
_NUMBER = pattern(
    # Not the 2 of H2O or of x^2, the 847 of A-847, the 3 of 3rd, or the 10 of 10².
    rf"(?<![a-z0-9.^_\\])(?<![a-z]-)(?<![\^_]\{{)(?P<sign>-|负|minus |negative )?[¥€£]?"
    rf"(?:(?P<digits>{_DECIMAL})(?:/(?P<below>[0-9]{{1,20}}))?(?![0-9{RAISED}^]|\.[0-9]|(?:st|nd|rd|th)\b)"
    r"(?P<scale>[万亿])?"
    r"|\\[dt]?frac ?\{ ?(?P<over>[0-9]{1,20}) ?\} ?\{ ?(?P<under>[0-9]{1,20}) ?\}"
    rf"|(?P<english>(?:{_WORD})(?:(?:[ -]|(?<=hundred) and )(?:{_WORD})){{0,8}})(?![a-z]))"
    r"(?P<percent> ?%| percent\b)?"
    rf"|(?P<share>百分之)?(?P<chinese>负?[{_NUMERALS}]{{1,20}}(?:点[{_NUMERALS[:12]}]{{1,20}})?)"
)
_COUNTER = pattern(f" ?{ANY.counter}")
_NO_AMOUNT = pattern(rf"{ANY.no_amount} ?\Z")
_THERE_ARE = pattern(rf"{ANY.there_are} ?\Z")
_CONCLUDES = pattern(ANY.concludes)
_NOTHING = pattern(ANY.nothing)
_HOW_MANY = pattern(rf"{ANY.asks_how_many}(?: ?{CHINESE.counter}| of the| different)? ?([a-z]+|[{CJK}]*)")
_OPERATOR = r"(?:[-+*/×÷]|x|\\times|\\div|\\cdot)"
_SUM = pattern(rf"\d\)? ?(?:[a-z]{{1,12}} )?{_OPERATOR} ?\(?\d[^=\n]{{0,60}}=")
_BEFORE_EQUALS = pattern(rf"(?:(?!{CLAUSE_END})[^=]|,(?=\d)){{0,60}}=")
_LAST_WORD = pattern(rf"(?:[a-z]+ |[{CJK}]{{2}})\Z")
_ENUMERATION = re.compile(r"(?m)^ ?(\d{1,2})[.)、](?: |(?=[^\d\s]))")


def read_number(reply: str, question: str = "", finished: bool = True) -> Reading:
    """In digits, as `1200`, `-0.5` or `42%`. The last sum of a reply that is not `finished` is no result."""
    passage = cut(reply, question)
    text = passage.text
    counting = _HOW_MANY.search(asked(passage.question))
    noun = _stem(counting[1]) if counting else ""
    amounts = list(_amounts(passage))
    candidates = [
        _weighed(text, one, following, noun) for one, following in zip(amounts, [*amounts[1:], None], strict=False)
    ]
    candidates = _with_conclusion(text, candidates, finished)
    if counting and not any(one.standing for one in candidates):
        candidates = sorted([*candidates, *_zeros(text, noun)], key=lambda one: one.start)
    return decide(passage, candidates)


@functools.lru_cache(maxsize=4096)
def as_number(answer: str) -> str | None:
    """The number that a short text is, all of it: `1,000`, `three`, 两只. A code such as 007 is none."""
    text = whole(answer).text.strip().rstrip(".。")
    found = next(find(text), None) if len(text) < 60 else None
    if found is None or (found.start, found.end) != (0, len(text)) or re.match(r"0\d", text):
        return None
    return found.value


def continues_numeral(text: str, start: int) -> bool:
    return start > 0 and text[start] in _NUMERALS and text[start - 1] in f"{_NUMERALS}第负"


def find(text: str) -> Iterator[Candidate]:
    """Every number. "One" and 一个 are as often a pronoun or an article, and so are incidental."""
    for found in _NUMBER.finditer(text):
        value = _chinese_value(text, found) if found["chinese"] else _value(found)
        if value is None:
            continue
        written = format(value.normalize() + 0, "f") + ("%" if found["percent"] or found["share"] else "")
        counter = _COUNTER.match(text, found.end())
        end = counter.end() if counter else found.end()
        standing = Standing.INCIDENTAL if found[0].lower() in ("one", "一") else Standing.MENTIONED
        yield Candidate(written, found.start(), end, standing)


def _value(found: re.Match[str]) -> Decimal | None:
    if found["english"]:
        value = _english_value(found["english"])
    else:
        value = Decimal((found["digits"] or found["over"]).replace(",", ""))
        value *= {"万": 10**4, "亿": 10**8}.get(found["scale"], 1)
    if divisor := found["below"] or found["under"]:
        value = round(value / int(divisor), 6) if value is not None and int(divisor) and value < 10**12 else None
    return -value if value and found["sign"] else value


def _english_value(words: str) -> Decimal | None:
    """None for "one two three", which is no one number, and for the "million" of "3 million"."""
    total = group = 0
    for word in re.split(r" and |[ -]", words.lower()):
        if word in ENGLISH_NUMBERS:
            value = ENGLISH_NUMBERS[word]
            if group % (10 if value < 10 else 100) or 10 <= group % 100 < 20:
                return None
            group += value
        elif not group:
            return None
        elif ENGLISH_SCALES[word] < 1000:
            group *= ENGLISH_SCALES[word]
        else:
            total += group * ENGLISH_SCALES[word]
            group = 0
    return Decimal(total + group)


def _chinese_value(text: str, found: re.Match[str]) -> Decimal | None:
    """None for a numeral within another word, as in 三角形, 一起 and 统一."""
    import cn2an

    words = chinese_words(text)
    before = text[words[found.start()][0] : found.start()]
    after = text[found.end() : words[found.end() - 1][1]]
    numeral = found["chinese"]
    is_range = re.fullmatch("[一二两三四五六七八九]{2}", numeral)  # 三四个 is "three or four".
    if before not in ("", "有", "共", "是") or (after and not _COUNTER.fullmatch(after)) or is_range:
        return None
    if numeral[0] in "百千万亿" or numeral == "千万":  # 万一 and 千万 are adverbs.
        return None
    try:
        return Decimal(str(cn2an.cn2an(numeral, "normal")))
    except (ValueError, KeyError, IndexError):
        return None


def _amounts(passage: Passage) -> Iterator[Candidate]:
    """The numbers, less those that number a list, set a bound, or only repeat the question."""
    text = passage.text
    markers = {found.start(1) for found in _ENUMERATION.finditer(text)}
    question = passage.question.casefold()
    for one in find(text):
        before = text[max(one.start - 20, 0) : one.start]
        last_word = _LAST_WORD.search(before)
        quoted = last_word and re.escape((last_word[0] + text[one.start : one.end]).casefold())
        is_copula = last_word and last_word[0].endswith(("is ", "are ", "是", "为", "有"))
        is_echo = quoted and not is_copula and re.search(rf"(?<![a-z]){quoted}(?![.,]?\d)", question)
        if not (_NO_AMOUNT.search(before) or is_echo or (len(markers) > 1 and one.start in markers)):
            yield one


def _weighed(text: str, one: Candidate, following: Candidate | None, noun: str) -> Candidate:
    if _BEFORE_EQUALS.match(text, one.end):
        return replace(one, standing=Standing.INCIDENTAL, can_rise=False)  # It goes into a sum.
    until = min(following.start if following else len(text), one.end + 40)
    rest_of_clause, *later = re.split(CLAUSE_END, text[one.end : until])
    is_stated = _THERE_ARE.search(text, max(one.start - 30, 0), one.start)
    is_article = one.standing == Standing.INCIDENTAL
    standing = one.standing
    if is_article and text[one.start - 1 : one.start] in tuple("是这那"):  # 这是一张猫的照片 counts nothing.
        return one
    if _names(rest_of_clause, noun) and not rest_of_clause.startswith(" of "):
        standing = Standing.RESTATED if is_stated else Standing.COUNTED
    elif is_stated and not (is_article and noun and rest_of_clause.strip()):  # 有一个人 counts no cats.
        standing = Standing.STATED
    # "Answer: 5 cats eat 2 fish each" goes on to work it out.
    goes_on = following and following.start == until and not later and len(rest_of_clause.split()) > 1
    return replace(one, standing=standing, can_rise=not goes_on)


def _stem(noun: str) -> str:
    """What names the thing that is counted. In Chinese that is the last word, as in 红色的圆形."""
    if noun.isascii():
        return re.sub(r"(?:ies|es|s)$", "", noun.lower())
    noun = re.split("在|是|的(?=$)|[呢吗]", noun)[0]
    return noun[chinese_words(noun)[-1][0] :] if noun else ""


def _names(words: str, noun: str) -> bool:
    """Whether the noun is among the first few."""
    if not noun:
        return False
    if noun.isascii():
        return any(word.startswith(noun) for word in words.lower().split()[:3])
    return noun in re.split("[和与在]", words)[0][: len(noun) + 5]


def _with_conclusion(text: str, candidates: list[Candidate], finished: bool) -> list[Candidate]:
    """Raise what the last sentence with a number says, if it says "so" or ends some arithmetic."""
    results = [one for one in candidates if one.standing > Standing.INCIDENTAL]
    if not results:
        return candidates
    ends = [0, *(found.end() for found in re.finditer(SENTENCE_END, text))]
    start = ends[bisect.bisect_right(ends, results[-1].start) - 1]
    sentence = text[start : results[-1].start]
    cues = [found.end() for found in _CONCLUDES.finditer(sentence)]
    has_sums = _SUM.search(text) is not None
    if has_sums and not finished:
        return [replace(one, standing=Standing.INCIDENTAL) for one in candidates]
    if not (cues or has_sums):
        return candidates
    start += max([*cues[:1], sentence.rfind("=") + 1])
    in_conclusion = [one for one in results if one.start >= start]
    first_after_equals = in_conclusion[:1] if text[start - 1 : start] == "=" else []
    highest = max((one.standing for one in in_conclusion), default=0)
    raised = first_after_equals or [one for one in in_conclusion if one.standing == highest]
    starts = {one.start for one in raised}
    return [replace(one, standing=Standing.CONCLUDED) if one.start in starts else one for one in candidates]


def _zeros(text: str, noun: str) -> Iterator[Candidate]:
    """A count may be given as "There are no cats", or as 没有."""
    for found in _NOTHING.finditer(text):
        rest_of_clause = re.split(CLAUSE_END, text[found.end() : found.end() + 40])[0]
        if not rest_of_clause.strip() or _names(rest_of_clause, noun):
            yield Candidate("0", found.start(), found.end(), Standing.RESTATED)
