"""Read a reference for the part that answers: the end of a worked solution, or what a sentence adds to its question."""

import re

from vlmeval.scoring.reading.text import tidy, word_spans
from vlmeval.scoring.reading.words import ANY, pattern
from vlmeval.scoring.reading.yes_no import read_yes_no

_MOST_WORDS = 4

_FINAL = pattern(r"(?:^|\s)#### ?(.+)\Z|(?:\banswer(?: is:?|:)|答案(?:[是为]:?|:)|【答案】)\s*(.+)\Z")
_FRAME = pattern(ANY.frame)
_VERB = pattern(ANY.copula)


def answering_part(reference: str, question: str) -> str | None:
    """A short answer as it is. None for a sentence or a description that no few words stand for."""
    text = "\n".join(map(tidy, reference.strip().splitlines()))
    if boxed := re.findall(r"\\boxed ?\{((?:[^{}]|\{[^{}]*\})*)\}", text):
        return str(boxed[-1])
    if final := _FINAL.search(text):
        text = final[1] or final[2]
    text = text.rstrip(".。!")
    spans = word_spans(text)
    if len(spans) > 1 and (said := read_yes_no(text, question)).answer and re.search("[,.。]", text):
        return said.answer
    if _VERB.search(text):
        text = _without_echo(text, question)
    return text if text and len(word_spans(text)) <= _MOST_WORDS else None


def _without_echo(text: str, question: str) -> str:
    spans = word_spans(text)
    new = [
        (start, end)
        for start, end in spans
        if not _FRAME.fullmatch(text[start:end]) and text[start:end].casefold() not in question.casefold()
    ]
    return text[new[0][0] : new[-1][1]] if new else ""
