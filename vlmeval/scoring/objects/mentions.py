"""Find the objects that a text says are there."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from vlmeval.scoring.objects.names import WORD, Meanings, ObjectList, folded

_REACH = 60  # Characters to each side of a name that may deny it.

# A denial reaches a name over small words (没有看到任何狗), and along a list (没有猫或狗, "no cats, dogs or birds").
_SMALL_ZH = (
    r"(?:看到|看见|见到|发现|出现|显示|包含|任何|其[他它]|别的|明显的?|可见的?|.色的?|[戴带拿打骑系放撑]着?"
    r"|一?[只个位名辆条头匹张把台本架艘]|一|[小大])*"
)
_DENIAL_ZH = r"(?:(?<![淹出埋沉])没有?|无|[不未](?:是|见|含|包含|存在|看到|发现|出现)|[并而]非|[看找见]不[到见])"
_LISTED_ZH = rf"(?:[^\W的有着在是]{{1,5}}(?:或者?是?|以?及|[和与、](?![一两几三])){_SMALL_ZH})*"
_SMALL_EN = (
    r"(?:(?:an?|any|other|single|visible|more|signs? of|see|show|contain|include|have|wearing|holding|carrying) )*"
)
_DENIAL_EN = rf"(?:\b(?:no|not|without|neither|nor|cannot)|n't) {_SMALL_EN}"
_ITEM_EN = r"[a-z]+(?: [a-z]+)?"
_DENIED_ZH = re.compile(rf"{_DENIAL_ZH}{_SMALL_ZH}{_LISTED_ZH}\Z")
_DENIED_EN = re.compile(rf"{_DENIAL_EN}(?:(?:{_ITEM_EN}, )*{_ITEM_EN},? n?or {_SMALL_EN}|[a-z]+ and )*\Z")
# After a comma a new clause may begin, as in "no cars, people walk". Only a later "or" shows that it is a list.
_AFTER_COMMA = re.compile(rf"{_DENIAL_EN}(?:{_ITEM_EN}, )+\Z")
_BEFORE_OR = re.compile(rf"(?:, {_ITEM_EN})*,? n?or ")
_DENIED_AFTER = re.compile(
    r"[并也都]?(?:不存在|不在(?:图|画面|照片)|(?:没有?|未)出现)| (?:is|are)(?: not|n't) (?:visible|present|shown)"
)

_LOOKS = re.compile(r"色(?![彩泽调])|形状|[形状式]的|造型|图案|[ -](?:shaped|colou?red)\b")
"""After a name, it says how something else looks."""
_BEFORE_FRUIT = re.compile(r"(?:\b(?:an|one|the|of|sliced|peeled|cut|half|fresh) |^)\Z")
_AFTER_FRUIT = re.compile(
    r" *(?:[.;!?]|$)|,? (?:and|or) (?:an?|some|two)\b|, an?\b| (?:on|in|is|sits?|sitting|next|near|with|that|beside)\b"
)


@dataclass(frozen=True)
class Mention:
    objects: Meanings
    span: tuple[int, int]
    """Where it stands in the text, in characters."""
    is_sure: bool
    """Otherwise it may mean something that is not listed: 桌子 is a desk as often as a dining table."""


def mentions(text: str, known: ObjectList) -> list[Mention]:
    """In order, with repeats."""
    return [name for name in _names(text, known) if name.objects and _is_asserted(text, *name.span)]


def _names(text: str, known: ObjectList) -> Iterator[Mention]:
    """From left to right, the longest name wins: 热狗 is no dog, and the blocking word 马路 no horse."""
    found = list(WORD.finditer(text))
    words = tuple(folded(word[0]) for word in found)
    at = 0
    while at < len(words):
        ends = range(min(at + known.longest.get(words[at], 0), len(words)), at, -1)
        end = next((end for end in ends if words[at:end] in known.meanings), None)
        if end:
            name = words[at:end]
            yield Mention(known.meanings[name], (found[at].start(), found[end - 1].end()), name not in known.unsure)
        at = end or at + 1


def _is_asserted(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - _REACH) : start].lower().replace("’", "'")
    after = text[end : end + _REACH].lower().replace("’", "'")
    if text[start:end].lower() == "orange" and not (_BEFORE_FRUIT.search(before) and _AFTER_FRUIT.match(after)):
        return False  # It is far more often the colour.
    if any(pattern.match(form) for pattern in (_LOOKS, _DENIED_AFTER) for form in (after, after.replace(" ", ""))):
        return False
    if _AFTER_COMMA.search(before) and _BEFORE_OR.match(after):
        return False
    return not (_DENIED_EN.search(before) or _DENIED_ZH.search(before.replace(" ", "")))
