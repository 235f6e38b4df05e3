"""Say why a reply could not be read. The cause tells the user what to try next."""

import re

from vlmeval.records import PICTURE_MARK, Response, Sample
from vlmeval.scoring.metrics import Score
from vlmeval.scoring.reading.cutting import loops
from vlmeval.scoring.reading.text import CJK, is_caption

_BY_STEP = {"rivals": "several answers", "denied": "only a denial", "unsure": "unsure"}
_SCRIPTS = {"latin": "[A-Za-z]{2,}", "chinese": f"[{CJK}]", "other": "[\u0400-\u0e7f\u3040-\u30ff\uac00-\ud7af]"}


def cause(sample: Sample, response: Response, score: Score) -> str:
    reply = response.reply.strip()
    if not reply:
        return "cut off" if response.cut_off and response.text.strip() else "empty"  # It was still thinking.
    if loops(reply):
        return "a loop"
    if score.reading and score.reading.step in _BY_STEP:
        return _BY_STEP[score.reading.step]
    if (script := _script(reply)) and not re.search(_SCRIPTS[script], sample.prompt.replace(PICTURE_MARK, "")):
        return "another language"
    if sample.pictures and is_caption(reply):  # Also if it was cut off, since more of it would not help.
        return "a caption"
    return "cut off" if response.cut_off else "no answer"


def _script(text: str) -> str:
    """That of most of its words."""
    counts = {script: len(re.findall(words, text)) for script, words in _SCRIPTS.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else ""
