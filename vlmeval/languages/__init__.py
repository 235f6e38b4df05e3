"""Say things in the reader's language. English is written in the code, and the files in `zh/` have the Chinese for it.

What is stored stays English: a fixed text, or a `Notice` if it has arguments. `tr` translates either for showing.
An error is worded as it is raised, so the journal keeps an item's in the language of its run.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path

from vlmeval.notices import Notice, Translator

LANGUAGES = ("en", "zh")
VARIABLE = "VLMEVAL_LANG"
_chosen: ContextVar[str | None] = ContextVar("language", default=None)


def named(name: str) -> str | None:
    language = re.split("[-_.]", name.lower())[0]  # As in zh_CN.UTF-8.
    return language if language in LANGUAGES else None


def current() -> str:
    """`Settings` refuses a language that we do not have, and does so in English."""
    return named(_chosen.get() or os.environ.get(VARIABLE, "")) or "en"


@contextlib.contextmanager
def speaking(language: str | None) -> Iterator[None]:
    """With None, the language stays as it is."""
    token = _chosen.set(language or current())
    try:
        yield
    finally:
        _chosen.reset(token)


def thread_pool(size: int) -> ThreadPoolExecutor:
    """Its threads speak this one's language, which they would not inherit."""
    return ThreadPoolExecutor(size, initializer=_chosen.set, initargs=(current(),))


@functools.cache
def translations(language: str) -> dict[str, str]:
    """By their English."""
    import msgspec

    found: dict[str, str] = {}
    for file in sorted(Path(__file__).with_name(language).glob("*.toml")):
        found |= msgspec.toml.decode(file.read_bytes(), type=dict[str, str])
    return found


def tr(text: str | Notice, /, **arguments: object) -> str:
    """As in `tr("{count} items", count=3)`. A text that is none of ours comes back as it is."""
    return Translator(translations(current())).translate(text, **arguments)


def listed(parts: Iterable[str]) -> str:
    return tr(", ").join(parts)


def enumerated(names: Iterable[str]) -> str:
    """Chinese has a comma of its own for a list of names."""
    return "、".join(names) if current() == "zh" else listed(names)
