"""BLEU, ROUGE-L, CIDEr and METEOR from pycocoevalcap, as counts for each caption."""

import functools
import logging
import math
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.text import tidy
from vlmeval.scoring.metrics import Metric, Score, Scorer, Totals

_PARAPHRASES = "data/paraphrase-en.gz"
_WORD = r"[^\W_\u3400-\u9fff]+"
_TOKEN = re.compile(
    rf"[\u3400-\u9fff]|\d+(?:[.,:]\d+)+|n't\b|'(?:s|re|ve|ll|d|m)\b|{_WORD}(?=n't\b)|{_WORD}(?:[-/]{_WORD})*|[&$%#]"
)


def tokenise(caption: str) -> str:
    """Stands in for the Java PTB tokeniser, which writes into its install folder. A Chinese character is a word."""
    return " ".join(_TOKEN.findall(tidy(caption).lower()))


def rouge_l(text: str, references: Sequence[str]) -> float:
    """Both are tokenised already."""
    from pycocoevalcap.rouge.rouge import Rouge

    return float(Rouge().calc_score([text], references)) if text else 0.0


def _score(sample: Sample, response: Response) -> Score:
    from pycocoevalcap.bleu.bleu_scorer import cook_refs, cook_test

    caption = tokenise(response.reply)
    references = list(map(tokenise, sample.references))
    cooked = cook_test(caption, cook_refs(references), eff="closest")
    counts = {"length": cooked["testlen"], "reference_length": cooked["reflen"]}
    for order in range(4):
        counts |= {f"grams{order + 1}": cooked["guess"][order], f"matches{order + 1}": cooked["correct"][order]}
    counts["rouge_l"] = rouge_l(caption, references)
    return Score(counts, caption or None)


def _finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
    from pycocoevalcap.cider.cider import Cider

    captions = [score.answer or "" for score in scores]
    references = [list(map(tokenise, sample.references)) for sample in samples]
    cider = [math.nan] * len(samples)
    if len(samples) > 1 and any(map(any, references)):
        candidates = {at: [caption] for at, caption in enumerate(captions)}
        _, cider = Cider().compute_score(dict(enumerate(references)), candidates)
    meteor = _meteor_statistics(captions, references)
    return [
        score.adding({"cider": float(value), **counts})
        for score, value, counts in zip(scores, cider, meteor, strict=True)
    ]


def _bleu(order: int, t: Totals) -> Any:
    import numpy as np

    precisions = [(t[f"matches{n}"] + 1e-15) / (t[f"grams{n}"] + 1e-9) for n in range(1, order + 1)]
    brevity = np.exp(np.minimum(0, 1 - t["reference_length"] / (t["length"] + 1e-15)))
    return math.prod(precisions) ** (1 / order) * brevity


def _meteor_statistics(captions: list[str], references: list[list[str]]) -> list[dict[str, float]]:
    """From pycocoevalcap's jar, in one call. Its Python wrapper hangs when Java fails, and drops these counts."""
    none: list[dict[str, float]] = [{} for _ in captions]
    if not shutil.which("java") or not all(text.isascii() for texts in references for text in texts[:1]):
        return none
    lines = "".join(
        " ||| ".join(["SCORE", *texts, caption]) + "\n" for caption, texts in zip(captions, references, strict=True)
    )
    return _run_meteor(lines) or none


@functools.lru_cache(maxsize=16)  # Java is slow to start, and a comparison's runs have the same guesses scored.
def _run_meteor(lines: str) -> list[dict[str, float]] | None:
    import pycocoevalcap.meteor.meteor as wrapper

    jar = Path(wrapper.__file__).with_name(wrapper.METEOR_JAR)
    # Left to find its paraphrases itself, it fails under a path with a space or Chinese in it.
    command = ["java", "-Xmx2G", "-jar", jar.name, "-", "-", "-stdio", "-l", "en", "-norm", "-a", _PARAPHRASES]
    done = subprocess.run(command, input=lines.encode(), capture_output=True, cwd=jar.parent, check=False)
    rows = [line.split() for line in done.stdout.decode().splitlines()]
    if done.returncode or len(rows) != lines.count("\n"):
        said = (done.stderr or done.stdout).decode(errors="replace").strip().partition("\n")[0]
        logging.getLogger("vlmeval").warning("METEOR's program failed, with status %s: %s", done.returncode, said)
        return None
    return [_meteor_counts(list(map(float, row))) for row in rows]


def _meteor_counts(row: list[float]) -> dict[str, float]:
    """METEOR 1.5 for English: matches weighted by stage (exact, stem, synonym, paraphrase) and by kind of word."""
    length, reference_length, function_words, reference_function_words = row[:4]
    stages = [row[4 + 4 * stage : 8 + 4 * stage] for stage in range(4)]
    chunks, matched, reference_matched = row[20:23]

    def weighted(side: int) -> float:
        return sum(w * (0.75 * s[side] + 0.25 * s[side + 2]) for w, s in zip((1, 0.6, 0.8, 0.6), stages, strict=True))

    whole = matched == length and reference_matched == reference_length and chunks == 1
    return {
        "meteor_hits": weighted(0),
        "meteor_found": weighted(1),
        "meteor_length": 0.75 * length - 0.5 * function_words,
        "meteor_wanted": 0.75 * reference_length - 0.5 * reference_function_words,
        "meteor_chunks": 0 if whole else chunks,
        "meteor_matches": (matched + reference_matched) / 2,
    }


def _meteor(t: Totals) -> Any:
    precision = t["meteor_hits"] / (t["meteor_length"] + 1e-12)
    recall = t["meteor_found"] / t["meteor_wanted"]
    mean = precision * recall / (0.85 * precision + 0.15 * recall + 1e-12)
    return mean * (1 - 0.6 * (t["meteor_chunks"] / (t["meteor_matches"] + 1e-12)) ** 0.2)


_CIDER = Metric.mean(
    "cider",
    kind="number",
    needs="more than one picture, since its word weights come from the corpus",
    description="Agreement with people's captions, giving rare words more weight.",
)
_BLEU = "The overlap of runs of words with people's captions."
_BLEUS = [Metric(f"bleu_{n}", functools.partial(_bleu, n), "fraction", description=_BLEU) for n in (4, 3, 2, 1)]
_ROUGE_L = Metric.mean(
    "rouge_l",
    kind="fraction",
    description="The longest sequence of words shared with the reference. It is an overlap, and no accuracy.",
)
_METEOR = Metric(
    "meteor",
    _meteor,
    "fraction",
    needs="English captions, and a Java that can run its program",
    description="The overlap with people's captions, allowing stems and synonyms.",
)
CAPTION = Scorer(_score, (_CIDER, *_BLEUS, _ROUGE_L, _METEOR), _finish, marked_by="").in_one_language()
