"""Scorers of replies that have a closed set of answers: yes or no, a lettered option, one word of several."""

from collections.abc import Callable
from dataclasses import replace

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.letters import read_choice, read_several
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.phrases import read_mention
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.yes_no import as_yes_or_no, read_yes_no
from vlmeval.scoring.metrics import ACCURACY, SHARE_RIGHT, Metric, Score, Scorer, share

Reader = Callable[[Sample, str], str | None]
"""Takes a sample and its reply, and gives the answer, or None if there is none to be read."""

_F1 = "The harmonic mean of precision and recall."
_YES_RATIO = "The share of replies that say yes. Far above the data's share, it shows a habit."
_YES_NO_METRICS = (
    share("accuracy", SHARE_RIGHT, chance="chance"),
    share("precision", "Of the items answered yes, the share that were yes.", of="true_yes", per="said_yes"),
    share("recall", "Of the items that were yes, the share answered yes.", of="true_yes", per="gold_yes"),
    Metric("f1", lambda t: 2 * t["true_yes"] / (t["said_yes"] + t["gold_yes"]), description=_F1),
    share("yes_ratio", _YES_RATIO, of="said_yes", higher_is_better=None),
)


def _as_extractor(read: Reader) -> Callable[[Sample, str], Extraction]:
    """A task's own rule says nothing of where it found the answer."""
    return lambda sample, reply: Extraction(read(sample, reply), "")


def _read_yes_no(sample: Sample, reply: str) -> Extraction:
    return read_yes_no(reply, sample.prompt)


def yes_no(own_rule: Reader | None = None) -> Scorer:
    """Yes is the positive class. An unparsed reply is wrong, and still counts against recall."""
    read = _as_extractor(own_rule) if own_rule else _read_yes_no

    def score(sample: Sample, response: Response) -> Score:
        gold = read_yes_no(sample.answers[0], sample.prompt).answer
        extraction = NOTHING if response.error else read(sample, response.reply)
        answer = extraction.answer
        counts = {
            "accuracy": answer is not None and answer == gold,
            "said_yes": answer == "yes",
            "gold_yes": gold == "yes",
            "true_yes": answer == gold == "yes",
        }
        return Score({name: int(value) for name, value in counts.items()} | {"chance": 0.5}, answer, extraction)

    return Scorer(score, _YES_NO_METRICS)


def _read_letter(sample: Sample, reply: str) -> Extraction:
    extraction = read_choice(reply, sample.extra.get("options") or [""] * len(sample.choices), sample.prompt)
    return replace(extraction, answer=extraction.answer and sample.choices[ord(extraction.answer) - ord("A")])


def _read_word(sample: Sample, reply: str) -> Extraction:
    """The choice that a reply names. `extra["spellings"]` may list other ways to say each."""
    meanings = {as_yes_or_no(choice): choice for choice in sample.choices}
    if None not in meanings:
        extraction = read_yes_no(reply, sample.prompt)
        return replace(extraction, answer=meanings.get(extraction.answer))
    if all(map(str.isdigit, sample.choices)):
        return read_number(reply, sample.prompt)
    spellings = sample.extra.get("spellings") or [(choice,) for choice in sample.choices]
    extraction = read_mention(reply, spellings, sample.prompt)
    return replace(extraction, answer=extraction.answer and sample.choices[int(extraction.answer)])


def choice(own_rule: Reader | None = None) -> Scorer:
    """The choices are letters, and `extra["options"]` holds their texts."""
    return _among_choices(_as_extractor(own_rule) if own_rule else _read_letter)


def _among_choices(read: Callable[[Sample, str], Extraction]) -> Scorer:
    def score(sample: Sample, response: Response) -> Score:
        assert sample.gold is not None
        extraction = NOTHING if response.error else read(sample, response.reply)
        counts = {"acc": int(extraction.answer == sample.choices[sample.gold]), "chance": 1 / len(sample.choices)}
        return Score(counts, extraction.answer, extraction)

    return Scorer(score, (ACCURACY,))


ONE_OF = _among_choices(_read_word)
_ROTATED = choice().with_groups(
    "circular_acc", description="The share of questions answered rightly in every rotation of their options."
)
CIRCULAR = replace(_ROTATED, metrics=_ROTATED.metrics[::-1], marked_by="acc")
"""A question counts only if it is answered rightly in every rotation of its options."""


def _score_several(sample: Sample, response: Response) -> Score:
    """The reference is the letters of all the right options, as in `AC`, and the reply must give just those."""
    options = sample.extra["options"]
    extraction = read_several(response.reply, options, sample.prompt)
    counts = {"acc": int(extraction.answer == sample.references[0]), "chance": 1 / (2 ** len(options) - 1)}
    return Score(counts, extraction.answer, extraction)


SEVERAL = Scorer(_score_several, (ACCURACY,))
