"""Which script a text is written in. A metric that compares words sees nothing in a reply of another."""

import re

from vlmeval.records import Sample
from vlmeval.scoring.extraction.numerals import as_number
from vlmeval.scoring.extraction.text import CJK
from vlmeval.scoring.extraction.yes_no import as_yes_or_no

WORDS = {"latin": "[A-Za-z]{2,}", "chinese": f"[{CJK}]", "other": "[\u0400-\u0e7f\u3040-\u30ff\uac00-\ud7af]"}
FOREIGN = "in_another_language"
"""The count of such replies. It is NaN, like all the others, where they were too many to measure anything."""
NEEDS = "replies in the language of the references"


def script_of(text: str) -> str:
    """That of most of its words. Empty if it has none."""
    counts = {script: len(re.findall(words, text)) for script, words in WORDS.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ""


def is_foreign(reply: str, sample: Sample) -> bool:
    """Whether it is in a script that none of the references is in, and quotes none of them.

    Yes, no and numbers are read in either language.
    """
    references = sample.references or (sample.prompt,)  # COCO lists no object for some pictures.
    if reply.isascii() and "".join(references).isascii():
        return False
    if any(text.casefold() in reply.casefold() or as_yes_or_no(text) or as_number(text) for text in references):
        return False
    known = set(map(script_of, references)) - {""}
    return bool(known) and script_of(reply) not in {"", *known}
