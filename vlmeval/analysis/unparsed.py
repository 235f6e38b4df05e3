"""Say why a reply could not be read. The cause tells the user what to try next."""

import re

from vlmeval.records import PICTURE_MARK, Response, Sample
from vlmeval.scoring.extraction.cutting import loops
from vlmeval.scoring.extraction.text import is_caption
from vlmeval.scoring.metrics import Score
from vlmeval.scoring.writing_systems import WORDS, script_of

_BY_STEP = {"rivals": "several answers", "denied": "only a denial", "unsure": "unsure"}


def cause(sample: Sample, response: Response, score: Score) -> str:
    reply = response.reply.strip()
    if not reply:
        return "cut off" if response.cut_off and response.text.strip() else "empty"  # It was still thinking.
    if loops(reply):
        return "a loop"
    if score.extraction and score.extraction.step in _BY_STEP:
        return _BY_STEP[score.extraction.step]
    if (script := script_of(reply)) and not re.search(WORDS[script], sample.prompt.replace(PICTURE_MARK, "")):
        return "another language"
    if sample.pictures and is_caption(reply):  # Also if it was cut off, since more of it would not help.
        return "a caption"
    return "cut off" if response.cut_off else "no answer"
