"""Each item yields a few counts, and a metric is a function of their sums.

That one shape gives intervals and paired tests for accuracy, F1 and bits per byte alike.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from vlmeval.records import OFFICIAL, Response, Sample
from vlmeval.scoring.extraction.result import Extraction
from vlmeval.scoring.writing_systems import FOREIGN, NEEDS, is_foreign

Totals = Mapping[str, Any]
"""Summed counts by name, with `n` for the number of items. They may be arrays, so use plain arithmetic."""
Kind = Literal["rate", "fraction", "number", "log"]
_MOST_SHARED = 1000
MOST_FOREIGN = 0.05  # As a share of the replies.


@dataclass(frozen=True)
class Claim:
    """Something that a reply says is there."""

    name: str
    span: tuple[int, int]
    """Where it says so in `Response.reply`, in characters."""


@dataclass(frozen=True)
class Score:
    """One item's result."""

    counts: Mapping[str, float]
    answer: str | None
    """What was read from the reply. None means that it could not be read."""
    extraction: Extraction | None = None
    """Set by our own scorers: where in the reply they found the answer and by which step, or why they found none."""
    made_up: tuple[Claim, ...] = ()
    """What the reply names and is not there. Pages mark each, and reports count the commonest."""
    present: tuple[str, ...] = ()
    """What is there, which pages show beside them."""

    def adding(self, counts: Mapping[str, float]) -> "Score":
        counts = {**self.counts, **counts}
        if type(self) is not Score:  # A program's subclass keeps its own fields.
            return replace(self, counts=counts)
        return Score(counts, self.answer, self.extraction, self.made_up, self.present)  # Twice as quick.


def mean_of(tied: Sequence[Score]) -> Score:
    """What a tie among these earns. The first gives the answer that is shown."""
    if len(tied) == 1:
        return tied[0]
    names = dict.fromkeys(name for score in tied for name in score.counts)
    return tied[0].adding({name: sum(score.counts.get(name, 0) for score in tied) / len(tied) for name in names})


def _sharing_counts(scores: Iterable[Score]) -> list[Score]:
    """Most items have the same few counts, and 200,000 copies of them would take more memory than the items."""
    known: dict[tuple[object, ...], Mapping[str, float]] = {}
    shared = []
    for score in scores:
        if type(score) is Score and len(known) < _MOST_SHARED:
            values = score.counts.values()
            key = (*score.counts, *map(float, values), *map(type, values))  # 1 is not written as 1.0 is.
            counts = known.setdefault(key, score.counts)
            object.__setattr__(score, "counts", counts)  # They are equal, so the score stays what it was.
        shared.append(score)
    return shared


@dataclass(frozen=True)
class Metric:
    name: str
    compute: Callable[[Totals], Any]
    kind: Kind = "rate"
    """Chooses the interval: a share of trials, another mean between 0 and 1, any number, or an exponential."""
    chance: Callable[[Totals], Any] | None = None
    higher_is_better: bool | None = True
    """None for a metric that only describes, such as a length."""
    trials: str = "n"
    """The count that a rate is out of."""
    top: float = 1.0
    """A rate's greatest value."""
    needs: str = ""
    """What it takes to be measured; shown when it was not."""
    needs_language: str = NEEDS
    """Shown instead, when the replies were in a language that it cannot read."""
    bounds: tuple[float, float] | None = None
    """A number's least and greatest values, where its interval ends. By default a positive one stops at 0."""
    only: str = ""
    """If it is about only some of the items, the count that those have."""
    description: str = ""
    """One line for a reader who has not seen it before. Reports look up its translation by the exact text."""
    has_baseline: bool = False
    """It is held against a baseline even where it is not the headline."""
    compared: bool = False
    """`compare` tests it beside the headline. That is for one which moves sooner on a small model."""
    is_erased: Callable[[Totals], Any] | None = None
    """Whether a length penalty has taken most of it. Its value is still given, but no runs are compared by it."""
    only_chance: bool = False
    """No rule that knows nothing can do better than its `chance`, so none is tried."""
    rewards_silence: bool = False
    """A reply that says nothing is perfect by it. So it shows no use of evidence, and marks no reply as right."""
    in_papers: bool = True
    """False for a headline of our own making, beside which a paper's figure must not be set by default."""

    @property
    def is_percent(self) -> bool:
        return self.kind in ("rate", "fraction") and self.top == 1

    def covers(self, score: Score) -> bool:
        return not self.only or self.only in score.counts

    @classmethod
    def mean(cls, name: str, of: str = "", per: str = "n", chance: str = "", **options: Any) -> "Metric":
        """The summed count `of` (by default the metric's name) over the summed count `per`."""
        by_chance = (lambda totals: totals[chance] / totals[per]) if chance else None
        return cls(name, lambda totals: totals[of or name] / totals[per], chance=by_chance, trials=per, **options)


def share(name: str, description: str, of: str = "", per: str = "n", **options: Any) -> Metric:
    """The commonest shape of our own metrics: `of` out of `per`, as in `Metric.mean`."""
    return Metric.mean(name, of, per, description=description, **options)


def cost(name: str, description: str, compute: Callable[[Totals], Any], kind: Kind = "number") -> Metric:
    """A number for which lower is better, such as a loss or an error rate."""
    return Metric(name, compute, kind, higher_is_better=False, description=description)


SHARE_RIGHT = "The share of items answered rightly."
ACCURACY = share("acc", SHARE_RIGHT, chance="chance", has_baseline=True)


@dataclass(frozen=True)
class Scorer:
    score: Callable[[Sample, Response], Score]
    """It also gets failed items, whose response is empty, and must score them as wrong."""
    metrics: tuple[Metric, ...]
    """The first is the headline."""
    finish: Callable[[Sequence[Sample], list[Score]], list[Score]] | None = None
    """Adds the counts that depend on other items."""
    name: str = ""
    """Set on our own scorers. With `options` it lets a run folder be scored again without its task."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """What the scorer of that name was made with, as JSON values."""
    marked_by: str | None = None
    """The metric whose count, from 0 to 1, says how right an item is; "" if none does. By default the headline."""
    asks_for_reply: bool = False
    """Beside a row's loss it needs the model's own reply, which it gets as the response's `review`."""
    per_token: bool = False
    """It ranks choices by their likelihood for each token, and a tie is wrong."""
    reads_tool_calls: bool = False
    _as_named: bool = field(default=False, init=False, repr=False, compare=False)
    """`dataclasses.replace` copies the name, but not this."""

    def score_all(self, samples: Sequence[Sample], responses: Sequence[Response]) -> list[Score]:
        scores = _sharing_counts(itertools.starmap(self.score, zip(samples, responses, strict=True)))
        return self._finished(samples, scores)

    def _finished(self, samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
        return self.finish(samples, scores) if self.finish else scores

    def with_official(self, rule: "Scorer") -> "Scorer":
        """Report a published rule's metrics beside ours, as `official_<metric>`."""

        def score(sample: Sample, response: Response) -> Score:
            return self.score(sample, response).adding(_official(rule.score(sample, response).counts))

        def finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
            scores = self._finished(samples, scores)
            if rule.finish is None:
                return scores
            theirs = rule.finish(samples, [Score(_unofficial(score.counts), score.answer) for score in scores])
            return [ours.adding(_official(other.counts)) for ours, other in zip(scores, theirs, strict=True)]

        metrics = (*self.metrics, *map(_official_metric, rule.metrics))
        return Scorer(score, metrics, finish, marked_by=self.marked_by)

    def with_groups(
        self,
        name: str,
        key: Callable[[Sample], Any] = lambda sample: sample.group,
        description: str = "The share of groups in which every item is right.",
    ) -> "Scorer":
        """Add the share of groups in which every item is right. A group must lie within one cluster."""

        def finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
            scores = list(self._finished(samples, scores))
            groups = defaultdict(list)
            for index, sample in enumerate(samples):
                groups[key(sample)].append(index)
            for members in groups.values():
                won = all(is_right(self, scores[index]) for index in members)
                chance = math.prod(scores[index].counts.get("chance", 0.0) for index in members)
                part = 1 / len(members)  # Each member carries its part, so that a group sums to one.
                counts = {name: part if won else 0.0, f"{name}_groups": part, f"{name}_chance": chance * part}
                for index in members:
                    scores[index] = scores[index].adding(counts)
            return scores

        metric = share(name, description, per=f"{name}_groups", chance=f"{name}_chance")
        return Scorer(self.score, (*self.metrics, metric), finish, marked_by=self.marked_by)

    def in_one_language(self) -> "Scorer":
        """For metrics that compare a reply's words with the references', and see nothing in another language.

        Such a reply is scored as an empty one. If more than a few are, nothing is measured.
        """
        return unless_foreign(self, is_foreign, MOST_FOREIGN)


def unless_foreign(scorer: Scorer, is_foreign: Callable[[str, Sample], bool], most: float) -> Scorer:
    """A foreign reply is scored as an empty one. If their share is over `most`, nothing is measured."""

    def score(sample: Sample, response: Response) -> Score:
        if is_foreign(response.reply, sample):
            return scorer.score(sample, replace(response, text="")).adding({FOREIGN: 1})
        return scorer.score(sample, response)

    def finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
        foreign = sum(FOREIGN in score.counts for score in scores)
        if not foreign:
            return scorer._finished(samples, scores)
        replies = sum(FOREIGN in score.counts or score.answer is not None for score in scores)
        scores = scorer._finished(samples, scores)
        if foreign <= most * replies:
            return scores
        ours = {name: math.nan for score in scores for name in score.counts if not name.startswith(OFFICIAL)}
        return [replace(score.adding(ours), made_up=()) for score in scores]

    return Scorer(score, scorer.metrics, finish, marked_by=scorer.marked_by)


def is_right(scorer: Scorer, score: Score) -> bool | None:
    """Whether an item is wholly right. None if the scorer knows no right and wrong for it."""
    metric = marking_metric(scorer)
    if metric is None or not metric.covers(score):
        return None
    perfect = 0 if metric.higher_is_better is False else 1
    return bool(score.counts.get(metric.name) == perfect)


def mark_metric(scorer: Scorer, scores: Sequence[Score]) -> Metric | None:
    """The one that `marks_of` reads. A headline that is no share of the items yields to the first that is."""
    shares = [metric for metric in scorer.metrics if _is_share_of_items(metric) and metric.name in scores[0].counts]
    return None if scorer.marked_by == "" else _named_mark(scorer) or next(iter(shares), None)


def marks_of(scorer: Scorer, scores: Sequence[Score]) -> list[float | None]:
    """How right each item is, from 0 to 1."""
    metric = mark_metric(scorer, scores)
    if metric is None:
        return [None] * len(scores)
    values = [score.counts.get(metric.name, 0.0) for score in scores]
    marks = [value if metric.higher_is_better else 1 - value for value in values]
    return [
        None if math.isnan(mark) or not metric.covers(score) else mark
        for score, mark in zip(scores, marks, strict=True)
    ]


def marking_metric(scorer: Scorer) -> Metric | None:
    return None if scorer.marked_by == "" else _named_mark(scorer) or scorer.metrics[0]


def _named_mark(scorer: Scorer) -> Metric | None:
    return next((metric for metric in scorer.metrics if metric.name == scorer.marked_by), None)


def named(scorer: Scorer, name: str, options: Mapping[str, Any] | None = None) -> Scorer:
    """The scorer, marked as the one that `stored_scorer` makes of this name and these options."""
    marked = replace(scorer, name=name, options=options or {})
    object.__setattr__(marked, "_as_named", True)
    return marked


def is_as_named(scorer: Scorer) -> bool:
    return scorer._as_named


def _is_share_of_items(metric: Metric) -> bool:
    is_share = metric.kind == "rate" and metric.trials == "n" and metric.top == 1
    return is_share and metric.higher_is_better is not None


def _official(counts: Mapping[str, float]) -> dict[str, float]:
    return {OFFICIAL + name: value for name, value in counts.items()}


def _unofficial(counts: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(OFFICIAL): value for name, value in counts.items() if name.startswith(OFFICIAL)}


def _official_metric(metric: Metric) -> Metric:
    """The same metric, over the counts that `_official` has renamed."""

    def lift(function: Callable[[Totals], Any]) -> Callable[[Totals], Any]:
        def over_official(totals: Totals) -> Any:
            zero = totals["n"] * 0  # In the shape of the other totals, for a count that no item gave.
            return function(defaultdict(lambda: zero, _unofficial(totals), n=totals["n"]))

        return over_official

    return replace(
        metric,
        name=OFFICIAL + metric.name,
        compute=lift(metric.compute),
        chance=lift(metric.chance) if metric.chance else None,
        trials="n" if metric.trials == "n" else OFFICIAL + metric.trials,
        description="The same by the benchmark's published rule. Quote this one against papers.",
        has_baseline=False,
        compared=False,
    )
