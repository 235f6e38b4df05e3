"""What the vision benchmarks share: lmms-eval's prompts, and its copies of the data."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from vlmeval import Metric, Response, Sample, Score, Scorer, Source

Rows = list[dict[str, Any]]
SHORT = "\nAnswer the question using a single word or phrase."
LETTER = "\nAnswer with the option's letter from the given choices directly."
UNANSWERABLE = "\nWhen the provided information is insufficient, respond with 'Unanswerable'."


def lmms(name: str, split: str, *columns: str, config: str = "default", pictures: Sequence[str] = ("image",)) -> Source:
    """lmms-eval moved these sets in July 2026, and older copies have the old owner's name."""
    source = Source(f"lmms-lab-encoder/{name}", config, split, columns, tuple(pictures))
    return replace(source, alternative=replace(source, repo=f"lmms-lab/{name}"))


_CATEGORIES: dict[str, dict[str, Any]] = {}
"""One mapping for all the items that have it."""


def question(id: object, prompt: str, row: dict[str, Any], answers: Sequence[str], **categories: Any) -> Sample:
    """A sample about the row's picture. Each keyword is an axis of categories, and an empty one is left out."""
    known = {axis: category for axis, category in categories.items() if category}
    known = _CATEGORIES.setdefault(repr(known), known)
    references = tuple(map(sys.intern, answers))  # VQAv2 has two million, and few of them differ.
    return Sample(str(id), prompt, references, pictures=(row["image"],), categories=known)


def yes_or_no(sample: Sample) -> Sample:
    """A sample whose reference is yes or no, with those as its choices so that they can be ranked."""
    answer = sample.references[0].strip().lower()
    return replace(sample, references=(answer,), choices=("yes", "no"), gold=("yes", "no").index(answer))


def letters(count: int) -> tuple[str, ...]:
    return tuple(chr(ord("A") + index) for index in range(count))


def listing(options: Sequence[str]) -> str:
    return "".join(f"\n{letter}. {option}" for letter, option in zip(letters(len(options)), options, strict=True))


def lettered(sample: Sample, options: Sequence[str]) -> Sample:
    """A sample whose reference is the letter of one of these options."""
    choices = letters(len(options))
    return replace(sample, choices=choices, gold=choices.index(sample.references[0]), extra={"options": list(options)})


def right_if(metric: str, rule: Callable[[Sample, str], bool]) -> Scorer:
    """A scorer of one metric. An empty reply is unparsed and wrong, whatever the rule would say."""

    def score(sample: Sample, response: Response) -> Score:
        reply = response.reply.strip()
        if not reply:
            return Score({metric: 0}, None)
        return Score({metric: int(rule(sample, reply))}, reply)

    return Scorer(score, (Metric.mean(metric),))
