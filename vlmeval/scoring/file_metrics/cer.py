"""Character and word error rates, for reading the text in a picture."""

import re

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.text import CJK, bare, transcript
from vlmeval.scoring.file_metrics import FileMetric
from vlmeval.scoring.metrics import Metric, Score, Scorer, cost
from vlmeval.scoring.open_ended import EXACT_MATCH


def _score(sample: Sample, response: Response) -> Score:
    from rapidfuzz.distance import Levenshtein

    def units(text: str) -> tuple[str, list[str]]:
        # Spacing is loose in Chinese labels, and Chinese has no spaces to find words by: a character is a word.
        text = bare(transcript(text))
        return text.replace(" ", ""), re.findall(rf"[{CJK}]|[^\s{CJK}]+", text)

    characters, words = units(response.reply)
    gold_characters, gold_words = min(map(units, sample.answers), key=lambda g: Levenshtein.distance(g[0], characters))
    counts = {
        "character_edits": Levenshtein.distance(gold_characters, characters),
        "characters": len(gold_characters),
        "word_edits": Levenshtein.distance(gold_words, words),
        "words": len(gold_words),
        "exact_match": int(characters == gold_characters),
    }
    return Score(counts, transcript(response.reply).strip() or None)


def _reply_tokens(longest: int) -> int:
    """Two for each character, and a power of two, so that an edit of the file seldom changes it."""
    return max(128, 1 << (2 * longest - 1).bit_length())


def _error_rate(name: str, unit: str, description: str) -> Metric:
    return cost(name, description, lambda t: t[f"{unit}_edits"] / t[f"{unit}s"])


_CER = _error_rate("cer", "character", "Edits needed for each character of the true text. Lower is better.")
_WER = _error_rate("wer", "word", "Edits needed for each word of the true text. Lower is better.")
_SCORER = Scorer(_score, (_CER, _WER, *EXACT_MATCH.metrics), marked_by="exact_match")
_PROMPTS = ("What is written in the image? Answer with the text only.", "图中的文字是什么？只输出文字。")
METRICS = [FileMetric("cer", _SCORER, answers="prose", prompts=_PROMPTS, reply_tokens=_reply_tokens)]
