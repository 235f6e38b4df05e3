"""METEOR, from the Java program in pycocoevalcap, as counts for each caption."""

import functools
import logging
import shutil
import subprocess
from pathlib import Path
from typing import Any

from vlmeval.scoring.metrics import Metric, Totals

_PARAPHRASES = "data/paraphrase-en.gz"


def meteor_counts(captions: list[str], references: list[list[str]]) -> list[dict[str, float]]:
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
    return [_counts(list(map(float, row))) for row in rows]


def _counts(row: list[float]) -> dict[str, float]:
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


METEOR = Metric(
    "meteor",
    _meteor,
    "fraction",
    needs="English captions, and a Java that can run its program",
    description="The overlap with people's captions, allowing stems and synonyms.",
)
