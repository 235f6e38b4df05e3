"""How a caption is cut into words. Chinese has two ways, which give scores of different scales."""

import re
from collections.abc import Iterable

from vlmeval.scoring.extraction.text import CJK, tidy

_WORD = rf"[^\W_{CJK}]+"
_OTHER = rf"\d+(?:[.,:]\d+)+|n't\b|'(?:s|re|ve|ll|d|m)\b|{_WORD}(?=n't\b)|{_WORD}(?:[-/]{_WORD})*|[&$%#]"
_TOKEN = re.compile(f"[{CJK}]|{_OTHER}")
_RUN = re.compile(f"[{CJK}]+")
_SPACED = re.compile(rf"[{CJK}]\s+[{CJK}]")
_LONGEST_WORD = 4  # Characters. Some words are longer, but not those of a sentence on average.
_SHORTEST_WORD = 1.1  # On average over a file. Chinese has about 1.5.


def tokenise(caption: str) -> str:
    """Stands in for the Java PTB tokeniser, which writes into its install folder. A Chinese character is a word."""
    return " ".join(_TOKEN.findall(tidy(caption).lower()))


def given_words(caption: str) -> str:
    """Whatever stands between its spaces, unchanged, as the published figures take it."""
    return " ".join(caption.split())


def are_split(captions: Iterable[str], exceptions: float = 0.0) -> bool:
    """Whether they are Chinese that someone has cut into words, as in 一只 狗 在 草地 上.

    Spaces between clauses, or after every character, are not that. `exceptions` is the share that may be uncut.
    """
    texts = [text for text in captions if text.strip()]
    if sum(bool(_SPACED.search(text)) for text in texts) <= len(texts) / 2:
        return False
    runs = [_RUN.findall(text) for text in texts]
    uncut = sum(_mean_length(of_text) > _LONGEST_WORD for of_text in runs)
    everything = [run for of_text in runs for run in of_text]
    return uncut <= exceptions * len(texts) and _mean_length(everything) > _SHORTEST_WORD


def _mean_length(runs: list[str]) -> float:
    return sum(map(len, runs)) / max(len(runs), 1)
