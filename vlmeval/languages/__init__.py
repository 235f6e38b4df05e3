"""Say things in the reader's language. English is written in the code, and `zh.toml` has the Chinese for it.

What is stored stays English: a fixed text, or a `Notice` if it has arguments. `tr` translates either for showing.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from vlmeval.errors import VlmevalError
from vlmeval.notices import Notice, Translator

LANGUAGES = ("en", "zh")
_chosen: ContextVar[str | None] = ContextVar("language", default=None)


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
def translations(language: str) -> dict[str, str]:
    """By their English."""
    import msgspec

    if language == "en":
        return {}
    return msgspec.toml.decode(Path(__file__).with_name(f"{language}.toml").read_bytes(), type=dict[str, str])


def tr(text: str | Notice, /, **arguments: object) -> str:
    """As in `tr("{count} items", count=3)`. A text that is none of ours comes back as it is."""
    return Translator(translations(current())).translate(text, **arguments)


def listed(parts: Iterable[str]) -> str:
    return tr(", ").join(parts)


def enumerated(names: Iterable[str]) -> str:
    """Chinese has a comma of its own for a list of names."""
    return "、".join(names) if current() == "zh" else listed(names)
