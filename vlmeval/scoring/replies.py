"""What replies are like, whatever they say: how long they are, and whether they end or go round in circles."""

from vlmeval.records import Response, Sample
from vlmeval.scoring.metrics import Metric, Score, Scorer

_REPEATS = 3
_SHORTEST_LOOP = 20  # Characters, for all of its repeats together. "No, no, no." is not a loop.


def loops(text: str) -> bool:
    """Whether the text ends in one stretch that is said three times or more, the last perhaps cut short."""
    # Read backwards, a loop is a beginning that overlaps itself. "abcabcab" begins and ends with "abcab", so it
    # repeats every 8 - 5 = 3 letters. Knuth, Morris and Pratt's table gives that overlap for each beginning.
    backwards = text.rstrip().rstrip("\ufffd")[::-1]  # A token limit may cut a character in two.
    overlaps = [0] * len(backwards)
    for end in range(1, len(backwards)):
        overlap = overlaps[end - 1]
        while overlap and backwards[end] != backwards[overlap]:
            overlap = overlaps[overlap - 1]
        if backwards[end] == backwards[overlap]:
            overlap += 1
        overlaps[end] = overlap
        length = end + 1
        if length >= max(_SHORTEST_LOOP, _REPEATS * (length - overlap)):
            return True
    return False


def _describe(sample: Sample, response: Response) -> Score:
    if response.error:
        return Score({"replies": 0}, None)
    counts = {
        "replies": 1,
        "reply_length": len(response.text.strip()),
        "ended": int(not response.cut_off),
        "loops": int(loops(response.text)),
    }
    return Score(counts, "")


REPLIES = Scorer(
    _describe,
    (
        Metric.mean("reply_length", per="replies", kind="number", higher_is_better=None),
        Metric.mean("ended", per="replies"),
        Metric.mean("loops", per="replies", higher_is_better=False),
    ),
    marked_by="",
)
NO_SCORE = Scorer(lambda sample, response: Score({}, response.reply.strip()), (), marked_by="")
"""For prompts alone."""
