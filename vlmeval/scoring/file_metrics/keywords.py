"""The keywords that a reply holds."""

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.phrases import has_keyword
from vlmeval.scoring.file_metrics import LONG_REPLY, FileMetric
from vlmeval.scoring.metrics import Score, Scorer, share


def _score(sample: Sample, response: Response) -> Score:
    """Every reference is wanted, where in other scorers any one will do."""
    found = [word for word in sample.references if has_keyword(response.reply, word)]
    counts = {
        "keywords": len(found) / len(sample.references),
        "all_keywords": int(len(found) == len(sample.references)),
    }
    return Score(counts, response.reply.strip() or None)


_SHARE = share("keywords", "The share of the keywords that a reply holds.")
_ALL = share("all_keywords", "The share of replies that hold every keyword.")
METRICS = [
    FileMetric("keywords", Scorer(_score, (_SHARE, _ALL)), answers="keywords", reply_tokens=LONG_REPLY),
    FileMetric(
        "all_keywords", Scorer(_score, (_ALL, _SHARE)), answers="all_keywords", reply_tokens=LONG_REPLY, offered=False
    ),
]
