"""Excel's format codes, such as `#,##0.00;[Red]-#,##0.00`, as sections of tokens."""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

_TOKEN = re.compile(
    r'"[^"]*"?|[\\_*].|\[[^\]]*\]|general|g/通用格式|am/pm|a/p|上午/下午|e[+-]|y+|m+|d+|h+|s+|a{3,}|.',
    re.IGNORECASE | re.DOTALL,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+|.色)\]")
_CODE = re.compile(r"[0#?.,%/@]|[a-z].*|上午/下午|\[.*")
_DATE_CODE = re.compile(r"y+|m+|d+|h+|s+|a{3,}|\[(h+|m+|s+)\]")


class Unsupported(Exception):
    """We cannot tell what this format shows."""


class Token(NamedTuple):
    code: str
    """In lower case. Empty for literal text."""
    text: str


@dataclass(frozen=True)
class Section:
    tokens: tuple[Token, ...]
    condition: tuple[str, float] | None
    locale: str
    """As in `[$-804]`, in lower case."""

    @property
    def codes(self) -> list[str]:
        return [token.code for token in self.tokens]

    @functools.cached_property
    def is_date(self) -> bool:
        return any(map(_DATE_CODE.fullmatch, self.codes))


@functools.lru_cache(maxsize=1024)
def sections(code: str) -> tuple[Section, ...]:
    groups: list[list[str]] = [[]]
    for piece in _TOKEN.findall(code):
        if piece == ";":
            groups.append([])
        else:
            groups[-1].append(piece)
    return tuple(map(_section, groups))


def _section(pieces: list[str]) -> Section:
    tokens = []
    condition = None
    locale = ""
    for piece in pieces:
        lower = piece.lower()
        if piece[0] in "_*" or _COLOUR.fullmatch(lower):  # Padding and colour change no text.
            continue
        if found := _CONDITION.fullmatch(piece):
            condition = (found[1], float(found[2]))
        elif piece.startswith("[$"):
            currency, _, locale = piece[2:-1].partition("-")
            tokens.append(Token("", currency))
        elif piece[0] == '"':
            tokens.append(Token("", piece.strip('"')))
        elif piece[0] == "\\":
            tokens.append(Token("", piece[1:]))
        elif lower == "g/通用格式":
            tokens.append(Token("general", piece))
        else:
            tokens.append(Token(lower if _CODE.fullmatch(lower) else "", piece))
    return Section(tuple(tokens), condition, locale.lower())
