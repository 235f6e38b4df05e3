"""What replies are like, whatever they say: how long they are, and whether they end or go round in circles."""

import functools

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.cutting import loops
from vlmeval.scoring.metrics import Metric, Score, Scorer, share


def _describe(sample: Sample, response: Response) -> Score:
    if response.error:
        return Score({"replies": 0}, None)
    return _described(len(response.text.strip()), not response.cut_off, loops(response.text))


@functools.lru_cache(maxsize=1024)
def _described(length: int, has_ended: bool, is_loop: bool) -> Score:
    return Score({"replies": 1, "reply_length": length, "ended": int(has_ended), "loops": int(is_loop)}, "")


_LENGTH = Metric.mean(
    "reply_length", per="replies", kind="number", higher_is_better=None, description="Characters in a reply."
)
_ENDED = share("ended", "The share of replies that ended by themselves.", per="replies", compared=True)
_LOOPING = "The share of replies that end in a loop. Lower is better."
_LOOPS = share("loops", _LOOPING, per="replies", higher_is_better=False, compared=True)
REPLIES = Scorer(_describe, (_LENGTH, _ENDED, _LOOPS), marked_by="")
REPLIES_FROM_ELSEWHERE = Scorer(_describe, (_LENGTH, _LOOPS), marked_by="")
"""Nothing says how those ended."""
NO_SCORE = Scorer(lambda sample, response: Score({}, response.reply.strip()), (), marked_by="")
"""For prompts alone."""
