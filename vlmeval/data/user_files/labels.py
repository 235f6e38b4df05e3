"""See when a file's answers are a closed set: yes and no, or a few labels."""

from collections.abc import Sequence
from dataclasses import replace

from vlmeval.records import Sample
from vlmeval.scoring.extraction.text import bare, is_chinese
from vlmeval.scoring.extraction.yes_no import read_yes_no
from vlmeval.scoring.file_metrics import FileMetric
from vlmeval.scoring.metrics import Scorer
from vlmeval.scoring.registry import among_labels, scorer

_MOST_LABELS = 20
_LONGEST_LABEL = 30  # Characters.
_LONGEST_WORDS = 20  # Bytes: three English words, or six Chinese characters.


def yes_or_no(sample: Sample) -> str | None:
    """What the reference says, if it is a bare yes or no. A longer one may merely begin so: `No entry`."""
    if sample.references and len(sample.references[0]) < 8:
        return read_yes_no(sample.references[0]).answer
    return None


def as_yes_no(sample: Sample) -> Sample:
    choices = ("是", "否") if is_chinese(sample.prompt) else ("yes", "no")
    return replace(sample, choices=choices, gold=1 if yes_or_no(sample) == "no" else 0)


def scorer_for(metric: FileMetric, samples: Sequence[Sample]) -> Scorer:
    """With a chance level, where the answers are labels."""
    found = labels(metric, samples)
    return among_labels(metric.name, len(found)) if found else scorer(metric.name)


def labels(metric: FileMetric, samples: Sequence[Sample]) -> tuple[str, ...]:
    """The answers, if they are a few labels that recur. Otherwise none.

    A sheet that mixes kinds of question has few answers too, but no model picks among "yes", "3" and "red".
    """
    if not metric.has_labels or any(len(sample.references) != 1 for sample in samples):
        return ()
    found: dict[str, str] = {}
    for sample in samples:
        found.setdefault(bare(sample.references[0]), sample.references[0])
    few = 2 <= len(found) <= _MOST_LABELS and len(samples) >= 1.5 * len(found)
    if not few or max(map(len, found)) > _LONGEST_LABEL:
        return ()
    kinds = {(label.lstrip("-").isdigit(), label in ("yes", "no", "是", "否", "有", "没有")) for label in found}
    languages = {is_chinese(label) for label in found}
    return tuple(found.values()) if len(kinds) == 1 and len(languages) == 1 else ()


def are_short_answers(replies: Sequence[str]) -> bool:
    """Whether a training file's replies can be right or wrong: labels that recur, or a word or two."""
    distinct = set(map(bare, replies))
    if len(distinct) < 2 or not all(distinct) or max(map(len, distinct)) > _LONGEST_LABEL:
        return False
    recur = len(replies) >= 1.5 * len(distinct)
    return recur or all(len(reply.encode()) <= _LONGEST_WORDS and reply[-1] not in ".!?。！？" for reply in replies)


def as_choice(sample: Sample, labels: tuple[str, ...]) -> Sample:
    gold = [bare(label) for label in labels].index(bare(sample.references[0]))
    return replace(sample, references=(), choices=labels, gold=gold)
