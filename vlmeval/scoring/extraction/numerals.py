"""Find the numbers in a text, in digits or in words."""

import functools
import re
from collections.abc import Iterator
from decimal import Decimal

from vlmeval.scoring.extraction.cutting import whole
from vlmeval.scoring.extraction.deciding import Candidate, Priority
from vlmeval.scoring.extraction.text import NUMERALS, RAISED, chinese_words, fold
from vlmeval.scoring.extraction.words import ANY, CURRENCIES, ENGLISH_NUMBERS, ENGLISH_SCALES, pattern

_DECIMAL = r"(?:[0-9]{1,3}(?:,[0-9]{3}| 000){1,9}(?![0-9])|[0-9]{1,40})(?:\.[0-9]{1,40})?|\.[0-9]{1,40}"
_WORD = "|".join(sorted([*ENGLISH_NUMBERS, *ENGLISH_SCALES], key=len, reverse=True))
_NUMBER = pattern(
    # Not the 2 of H2O or of x^2, the 847 of A-847, the 3 of 3rd, or the 10 of 10².
    rf"(?<![a-z0-9.^_\\])(?<![a-z]-)(?<![\^_]\{{)(?P<sign>[-–]|负|零下|(?<!\d )minus |negative )?[¥€£]?"
    rf"(?:(?P<digits>{_DECIMAL})(?:/(?P<below>[0-9]{{1,20}})|e(?P<power>[-+]?[0-9]{{1,2}}))?"
    rf"(?![0-9{RAISED}^π√]|\.[0-9]|(?:st|nd|rd|th|[xy])\b| ?\\(?:pi|sqrt)| ?[×x*] ?10[{RAISED}^])"
    r"(?P<scale>[百千]?[万亿])?"
    r"|\\[dt]?frac ?\{ ?(?P<over>[0-9]{1,20}) ?\} ?\{ ?(?P<under>[0-9]{1,20}) ?\}"
    rf"|(?P<english>(?a:(?:{_WORD})(?:(?:[ -]|(?<=hundred) and )(?:{_WORD})){{0,8}}))(?![a-z]))"
    r"(?P<percent> ?%| percent\b)?"
    rf"|(?!百分)(?<!负)(?P<parts>[{NUMERALS}]{{1,9}})分之(?P<taken>[{NUMERALS}]{{1,9}})"
    rf"|(?P<share>百分之)?(?P<minus>负|零下)?(?P<chinese>[{NUMERALS}]{{1,20}}(?:点[{NUMERALS[:12]}]{{1,20}})?)"
)
_POWERS = {"百": 2, "千": 3, "万": 4, "亿": 8}
_COUNTER = pattern(f" ?{ANY.counter}")
_UNIT = pattern(f"{ANY.unit}|{ANY.measure}")
_AFTER_NUMERAL = pattern(f"{ANY.counter}(?:半|[月人])?|{ANY.unit}")


@functools.lru_cache(maxsize=4096)
def as_number(answer: str) -> str | None:
    """The number that a short text is, all of it: `1,000`, `three`, 两只. A code such as 007 is none."""
    text = whole(answer).text.strip().rstrip(".。")
    found = next(find(text), None) if len(text) < 60 else None
    if found is None or (found.start, found.end) != (0, len(text)) or re.match(r"0\d", text):
        return None
    return found.value


def as_quantity(answer: str) -> tuple[str, str] | None:
    """The number that a short text is, and its unit, which may be empty: `3`, `5 kg`, 七天, 1963年."""
    if number := as_number(answer):
        return number, ""
    text = whole(answer).text.strip().rstrip(".。")
    found = next(find(text), None)
    if found is None or found.start or re.match(r"0\d", text):
        return None
    unit = text[found.end :].strip("{( )}")
    return (found.value, unit) if is_unit(unit) else None


def is_unit(word: str) -> bool:
    return _UNIT.fullmatch(word) is not None


def currencies(text: str, number: str) -> set[str]:
    """Those in which the text gives this number."""
    text = re.sub(r"(?<!\\)\$([^$]*)\$(?!\d)", r"\1", fold(text))  # These dollars enclose LaTeX.
    amounts = [
        text[max(one.start - 1, 0) : one.end] + re.split(r"[\d,.;。]|(?<=[a-z]) ", text[one.end : one.end + 9])[0]
        for one in find(text)
        if one.value == number
    ]
    return {currency for currency in CURRENCIES for amount in amounts if re.search(currency, amount.lower())}


def find(text: str) -> Iterator[Candidate]:
    """Every number. "One" and 一个 are as often a pronoun or an article, and so are incidental."""
    for found in _NUMBER.finditer(text):
        value = _chinese_value(text, found) if found["chinese"] else _value(found)
        if value is None:
            continue
        counter = _COUNTER.match(text, found.end())
        end = counter.end() if counter else found.end()
        if counter and text.startswith("半", end):
            value += Decimal("0.5")
        written = format(value.normalize() + 0, "f") + ("%" if found["percent"] or found["share"] else "")
        priority = Priority.INCIDENTAL if found[0].lower() in ("one", "一") else Priority.MENTIONED
        yield Candidate(written, found.start(), end, priority)


def _value(found: re.Match[str]) -> Decimal | None:
    if found["parts"]:
        parts, taken = _from_chinese(found["parts"]), _from_chinese(found["taken"])
        return round(taken / parts, 6) if parts and taken and taken < 10**12 else None
    if found["english"]:
        value = _english_value(found["english"])
    else:
        value = Decimal((found["digits"] or found["over"]).replace(",", "").replace(" ", ""))
        value = value.scaleb(int(found["power"] or 0) + sum(_POWERS[scale] for scale in found["scale"] or ""))
    if divisor := found["below"] or found["under"]:
        if value is None or not int(divisor) or value >= 10**12:
            return None
        value = round(value / int(divisor), 6)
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
    words = chinese_words(text)
    before = text[words[found.start("chinese")][0] : found.start()]
    after = text[found.end() : words[found.end() - 1][1]]
    numeral = found["chinese"]
    is_range = re.fullmatch("[一二两三四五六七八九]{2}", numeral)  # 三四个 is "three or four".
    if before not in ("", "有", "共", "是") or (after and not _AFTER_NUMERAL.fullmatch(after)) or is_range:
        return None
    if numeral[0] in "百千万亿":  # 万一 and 千万 are adverbs.
        return None
    value = _from_chinese(numeral)
    return -value if value and found["minus"] else value


def _from_chinese(numeral: str) -> Decimal | None:
    import cn2an

    try:
        return Decimal(str(cn2an.cn2an(numeral, "normal")))
    except (ValueError, KeyError, IndexError):
        return None
