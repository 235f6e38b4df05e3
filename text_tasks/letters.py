"""What the exams with generated replies share: lettered options, and our extraction of the answer beside lm-eval's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

from vlmeval import Metric, Response, Sample, Score, Scorer, scorer

_CHOICE = scorer("choice")
BY_FILTER = "The share right, with the answer taken by the lm-eval filter that is named after the comma."
_CONCLUSION = 200  # Characters at the end of a reply.


def letters(options: Sequence[str]) -> tuple[str, ...]:
    return tuple(ascii_uppercase[: len(options)])


def listing(options: Sequence[str], form: str = "{}. {}") -> str:
    """Each option on a line of its own."""
    return "".join(form.format(*pair) + "\n" for pair in zip(letters(options), options, strict=True))


def _score_reasoned(sample: Sample, response: Response) -> Score:
    """Working is full of the options' numbers and words. One that is not declared counts only in the conclusion."""
    score = _CHOICE.score(sample, response)
    if score.extraction and score.extraction.span and score.extraction.step in ("mentioned", "stated", "concluded"):
        start, end = score.extraction.span
        is_letter = response.reply[start] == score.answer
        if not is_letter and len(response.reply) - end > _CONCLUSION:
            return _CHOICE.score(sample, Response())
    return score


REASONED = Scorer(_score_reasoned, _CHOICE.metrics)


def by_first_match(metric: str, pattern: str) -> Scorer:
    """Our own extraction as `match`, and lm-eval's figure, which takes the pattern's first match for the letter.

    A sample has its letter as its reference, and `extra["options"]`. It has no choices, or `--method rank` would
    offer bare letters to a pattern that may want a sentence.
    """

    def score(sample: Sample, response: Response) -> Score:
        [right] = sample.references
        choices = letters(sample.extra["options"])
        ours = _score_reasoned(replace(sample, choices=choices, gold=choices.index(right)), response)
        found = re.search(pattern, response.reply)
        theirs = found[1] if found else None
        counts = {metric: int(theirs == right), "match": ours.counts["acc"], "chance": 1 / len(choices)}
        return replace(ours, counts=counts)

    published = Metric.mean(metric, chance="chance", description=BY_FILTER)
    return Scorer(score, (Metric.mean("match", chance="chance"), published))
