"""A list of objects and their names: COCO's, or a user's own."""

import functools
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from vlmeval.scoring.extraction.text import CJK, is_chinese

Words = tuple[str, ...]
"""A name as it is compared. A Chinese character is a word, so it does not matter where a text has spaces."""
Meanings = tuple[str, ...]
"""The objects that a name may mean: 滑雪板 is skis or a snowboard. A blocking word, such as 马路, has none."""

WORD = re.compile(rf"[{CJK}]|[^\W_{CJK}]+|[^\s_-]|\n")
_BLOCKING = "!"
_UNSURE = "?"
_BETWEEN_NAMES = re.compile(rf"[,、;:|/=\t()。]|(?<=[{CJK}]) +| +(?=[!?{CJK}])")
_BULLET = re.compile(r"^(?:[-*•] +|\d+(?:[.、):,\t] *| +))")


def words_of(text: str) -> Words:
    return tuple(map(folded, WORD.findall(text)))


def folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("’", "'")


@dataclass(frozen=True, eq=False)
class ObjectList:
    names: Mapping[str, list[str]]
    """For each object, all its names. It goes by the first."""
    meanings: Mapping[Words, Meanings]
    unsure: frozenset[Words]
    """The names that may as well mean something that is not listed."""

    @functools.cached_property
    def longest(self) -> dict[str, int]:
        """For each word that begins a name, the most words that such a name has."""
        return {words[0]: len(words) for words in sorted(self.meanings, key=len)}

    def labelled(self, label: str) -> Meanings:
        """Empty if the list does not know it. As a label, an object's usual name means that object alone."""
        words = words_of(label)
        meanings = self.meanings.get(words, ())
        return tuple(name for name in meanings if words in map(words_of, self.names[name][:2])) or meanings

    def unnamed_in(self, script: str) -> list[str]:
        """The objects that a text in this script could not be seen to name."""
        return [name for name, scripts in self._scripts.items() if script not in scripts]

    @functools.cached_property
    def _scripts(self) -> dict[str, set[str]]:
        return {
            key: {"chinese" if is_chinese(name) else "latin" for name in names} for key, names in self.names.items()
        }


def lines_of(text: str) -> list[list[str]]:
    """Each line's names, whichever marks a person has put between them."""
    lines = []
    for line in unicodedata.normalize("NFKC", text).splitlines():
        line = re.sub(r"(?<=[!?]) +", "", _BULLET.sub("", line.partition("#")[0].strip()))
        names = [name.strip(" \"'“”[]{}.") for name in _BETWEEN_NAMES.split(line)]
        if names := [name for name in names if any(map(str.isalnum, name))]:
            lines.append(names)
    return lines


@functools.cache
def coco() -> ObjectList:
    text = Path(__file__).with_name("coco.txt").read_text(encoding="utf-8")
    return _object_list(lines_of(text.replace("\n  ", ", ")))


@functools.cache
def chinese_names() -> dict[str, str]:
    """The usual one for each of COCO's objects."""
    return {name: names[1] for name, names in coco().names.items()}


@functools.cache
def own_list(text: str) -> ObjectList:
    """An object of COCO's keeps its other names and what blocks them, so a line `马` reads "pony", and not 马桶."""
    own = _object_list(lines_of(text))
    usual = {words_of(name): key for key, names in coco().names.items() for name in names[:2]}
    names = dict(own.names)
    borrowed: dict[Words, Meanings] = {}
    for name, given in own.names.items():
        for theirs in dict.fromkeys(usual[words] for words in map(words_of, given) if words in usual):
            names[name] = [*names[name], *coco().names[theirs]]
            for words, meanings in coco().meanings.items():
                if theirs in meanings:
                    borrowed[words] = (*borrowed.get(words, ()), name)
    blocking = {words: () for words in coco().meanings if any(part in borrowed for part in _parts(words))}
    # With cars listed and no trucks, 车 may be either.
    shared = {words for words, objects in borrowed.items() if len(objects) < len(coco().meanings[words])}
    return ObjectList(
        names, {**blocking, **borrowed, **own.meanings}, own.unsure | ((coco().unsure | shared) - own.meanings.keys())
    )


def _parts(words: Words) -> Iterator[Words]:
    return (words[start:end] for end in range(len(words) + 1) for start in range(end))


def _object_list(lines: list[list[str]]) -> ObjectList:
    names: dict[str, list[str]] = {}
    meanings: dict[Words, Meanings] = {}
    unsure = set()
    for line in lines:
        if named := [name.removeprefix(_UNSURE) for name in line if not name.startswith(_BLOCKING)]:
            names.setdefault(named[0], []).extend(named)
        for name in line:
            meant = () if name.startswith(_BLOCKING) else (named[0],)
            for words in _with_plurals(words_of(name.lstrip(_BLOCKING + _UNSURE))):
                meanings[words] = tuple(dict.fromkeys((*meanings.get(words, ()), *meant)))
                if name.startswith(_UNSURE):
                    unsure.add(words)
    return ObjectList(names, meanings, frozenset(unsure))


def _with_plurals(words: Words) -> Iterator[Words]:
    yield words
    *first, last = words
    if not last.isascii():
        return
    yield (*first, last + ("es" if last.endswith(("s", "x", "ch", "sh")) else "s"))
    for singular, plural in (("y", "ies"), ("man", "men"), ("f", "ves"), ("fe", "ves"), ("o", "oes")):
        if last.endswith(singular):
            yield (*first, last.removesuffix(singular) + plural)
