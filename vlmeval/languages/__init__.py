"""Say things in the reader's language. English is written in the code, and `zh.toml` has the Chinese for it.

`tr("{count} items", count=3)` gives the current language. What is stored stays English: mark such a sentence with
`english`, and `retold` finds its translation again when it is shown.
"""

import contextlib
import functools
import os
import re
import string
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from vlmeval.errors import VlmevalError
from vlmeval.notices import WORDING, Notice

LANGUAGES = ("en", "zh")
_chosen: ContextVar[str | None] = ContextVar("language", default=None)
_OUR_WORDS = ("text", "evidence", "control", "kind", "part", "needs", "reason")
"""The arguments of notices that hold our own English, and not a user's names."""


def current() -> str:
    return _chosen.get() or _known(os.environ.get("VLMEVAL_LANG") or "en", "VLMEVAL_LANG")


@contextlib.contextmanager
def speaking(language: str | None) -> Iterator[None]:
    """With None, the language stays as it is. A wrong VLMEVAL_LANG is refused here, before any work."""
    token = _chosen.set(_known(language, "--lang") if language else current())
    try:
        yield
    finally:
        _chosen.reset(token)


def _known(name: str, source: str) -> str:
    language = re.split("[-_.]", name.lower())[0]  # As in zh_CN.UTF-8.
    if language not in LANGUAGES:
        raise VlmevalError(f"{source} must be {' or '.join(LANGUAGES)}, not {name!r}.")
    return language


@functools.cache
def translations(language: str) -> dict[str, dict[str, str]]:
    """`notices` by code, and `texts` by their English."""
    import msgspec

    if language == "en":
        return {"notices": {}, "texts": {}}
    return msgspec.toml.decode(
        Path(__file__).with_name(f"{language}.toml").read_bytes(), type=dict[str, dict[str, str]]
    )


def tr(text: str, /, **arguments: object) -> str:
    return translations(current())["texts"].get(text, text).format_map(arguments)


def english(text: str, /, **arguments: object) -> str:
    return text.format_map(arguments)


def retold(sentence: object) -> str:
    """A stored English text in the current language, or as it is if it is none of ours."""
    text = str(sentence)
    language = current()
    if text in translations(language)["texts"]:
        return translations(language)["texts"][text]
    for template, translated in _templates(language):
        if found := template.fullmatch(text):
            arguments = {
                name: retold(value) if name in _OUR_WORDS else value for name, value in found.groupdict().items()
            }
            return translated.format_map(arguments)
    return text


@functools.cache
def _templates(language: str) -> list[tuple[re.Pattern[str], str]]:
    """Each sentence with arguments as a pattern, and its translation. The arguments are formatted already."""
    known = translations(language)
    pairs = [*known["texts"].items(), *((WORDING[code], text) for code, text in known["notices"].items())]
    templates = []
    for source, translated in pairs:
        parts = list(string.Formatter().parse(source))
        if sum(len(literal) for literal, *_ in parts) >= 8:  # A shorter one would match other people's texts.
            pattern = "".join(re.escape(literal) + (f"(?P<{name}>.+?)" if name else "") for literal, name, *_ in parts)
            templates.append((re.compile(pattern), re.sub(r"(?<!\{)\{(\w+)[:!][^}]*\}", r"{\1}", translated)))
    return templates


def told(notice: Notice) -> str:
    wording = translations(current())["notices"].get(notice.code)
    if wording is None:
        return str(notice)
    arguments: dict[str, object] = {}
    for name, value in notice.arguments.items():
        if isinstance(value, Notice):
            arguments[name] = told(value)
        else:
            arguments[name] = retold(value) if name in _OUR_WORDS else value
    return wording.format_map(arguments)


def listed(parts: Iterable[str]) -> str:
    return tr(", ").join(parts)


def enumerated(names: Iterable[str]) -> str:
    """Chinese has a comma of its own for a list of names."""
    return "、".join(names) if current() == "zh" else listed(names)
