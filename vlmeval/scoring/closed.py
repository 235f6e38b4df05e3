"""Scorers of replies that have a closed set of answers: yes or no, a lettered option, one word of several."""

from collections.abc import Callable
from dataclasses import replace

from vlmeval.records import Response, Sample
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.reading import read_choice, read_mention, read_number, read_several, read_yes_no

Reader = Callable[[Sample, str], str | None]
"""Takes a sample and its reply, and gives the answer, or None if there is none to be read."""

_YES_NO_METRICS = (
    Metric.mean("accuracy", chance="chance"),
    Metric.mean("precision", "true_yes", "said_yes"),
    Metric.mean("recall", "true_yes", "gold_yes"),
    Metric("f1", lambda t: 2 * t["true_yes"] / (t["said_yes"] + t["gold_yes"])),
    Metric.mean("yes_ratio", "said_yes", higher_is_better=None),
)


def yes_no(read: Reader = lambda sample, reply: read_yes_no(reply, sample.prompt)) -> Scorer:
    """Yes is the positive class. An unparsed reply is wrong, and still counts against recall."""

    def score(sample: Sample, response: Response) -> Score:
        gold = read_yes_no(sample.answers[0])
        answer = None if response.error else read(sample, response.reply)
        counts = {
            "accuracy": answer is not None and answer == gold,
            "said_yes": answer == "yes",
            "gold_yes": gold == "yes",
            "true_yes": answer == gold == "yes",
        }
        return Score({name: int(value) for name, value in counts.items()} | {"chance": 0.5}, answer)

    return Scorer(score, _YES_NO_METRICS)


def _read_letter(sample: Sample, reply: str) -> str | None:
    index = read_choice(reply, sample.extra.get("options") or [""] * len(sample.choices))
    return None if index is None else sample.choices[index]


def _read_word(sample: Sample, reply: str) -> str | None:
    """The choice that a reply names. `extra["spellings"]` may list other ways to say each."""
    if all(map(read_yes_no, sample.choices)):
        said = read_yes_no(reply, sample.prompt)
        return next((choice for choice in sample.choices if read_yes_no(choice) == said), None)
    if all(map(str.isdigit, sample.choices)):
        return read_number(reply)
    index = read_mention(reply, sample.extra.get("spellings") or [(choice,) for choice in sample.choices])
    return None if index is None else sample.choices[index]


def choice(read: Reader = _read_letter) -> Scorer:
    """The choices are letters, and `extra["options"]` holds their texts."""

    def score(sample: Sample, response: Response) -> Score:
        assert sample.gold is not None
        answer = None if response.error else read(sample, response.reply)
        return Score({"acc": int(answer == sample.choices[sample.gold]), "chance": 1 / len(sample.choices)}, answer)

    return Scorer(score, (Metric.mean("acc", chance="chance"),))


ONE_OF = choice(_read_word)
_ROTATED = choice().with_groups("circular_acc")
CIRCULAR = replace(_ROTATED, metrics=_ROTATED.metrics[::-1], marked_by="acc")
"""A question counts only if it is answered rightly in every rotation of its options."""


def _score_several(sample: Sample, response: Response) -> Score:
    """The reference is the letters of all the right options, as in `AC`, and the reply must give just those."""
    options = sample.extra["options"]
    answer = read_several(response.reply, options)
    return Score({"acc": int(answer == sample.references[0]), "chance": 1 / (2 ** len(options) - 1)}, answer)


SEVERAL = Scorer(_score_several, (Metric.mean("acc", chance="chance"),))
