"""Hold a score against the best rule that knows nothing. No model is needed."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from vlmeval import notices
from vlmeval.analysis.estimates import tallies, tally
from vlmeval.analysis.scored import Scored, unanswered
from vlmeval.errors import first_line
from vlmeval.notices import Notice
from vlmeval.records import Sample
from vlmeval.scoring import baselines, statistics
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.statistics import Tally
from vlmeval.store.results import Estimate, Standing

_SURELY = 0.01
"""The strongest rule is the luckiest of several on these very items, so it takes so small a p to be worse than it."""


@dataclass(frozen=True)
class ScoredRule:
    name: str
    scored: Scored
    is_drawn: bool


class Baselines:
    """A task's strongest rule for each of these metrics.

    If one rule cannot be scored, it has none and `notices` says why: the best of the others might be too easy to beat.
    """

    def __init__(self, scored: Scored, metrics: Sequence[Metric], rules: "Rules | None" = None) -> None:
        """Runs that are set side by side pass the same `rules`."""
        self.scored = scored
        self._failed = unanswered(scored)
        self.notices: list[Notice] = []
        try:
            needs_rules = not all(metric.only_chance for metric in metrics)
            rivals = list((rules or Rules()).scored_for(scored)) if needs_rules else []
        except Exception as error:  # A program's own scorer may raise anything at a response that no model gave.
            cause = f"{type(error).__name__}: {first_line(error)}"
            self.notices.append(notices.NO_BASELINE(task=scored.header.name, error=cause))
            rivals, metrics = [], ()
        self._strongest = {metric: None if metric.only_chance else _strongest(metric, rivals) for metric in metrics}

    def added_to(self, estimates: dict[str, Estimate], members: Sequence[int]) -> dict[str, Estimate]:
        """A category is held against the whole task's rule. Its own best would be whichever was lucky there."""
        scored = self.scored
        if len(members) < len(scored.samples) and self._is_guessed_whole(members):
            return {name: msgspec.structs.replace(found, guessed_whole=True) for name, found in estimates.items()}
        answered = members
        if self._failed:
            answered = [index for index in members if scored.samples[index].id not in self._failed]
        return estimates | {
            metric.name: _held_against(estimates[metric.name], metric, scored, strongest, members, answered)
            for metric, strongest in self._strongest.items()
        }

    def _is_guessed_whole(self, members: Sequence[int]) -> bool:
        """A category has no baseline if one lucky guess gets all of it. That tells how its items fell, and no more.

        It is so if they all have one answer, or if they are few and the rule happens to get each.
        """
        if not any(self._strongest.values()):
            return False
        if baselines.tell_the_answer([""] * len(members), (self.scored.samples[index] for index in members)):
            return True
        metric, rule = next(iter(self._strongest.items()))
        if rule is None or metric.kind != "rate" or not metric.higher_is_better:
            return False
        counted = tally(rule.scored, members)
        return len(counted.rows) < statistics.FEW_CLUSTERS and counted.value(metric.compute) == metric.top


class Rules:
    """Scores the rules for one run after another. What it found for one serves the next, if the items are the same."""

    def __init__(self) -> None:
        self._task: tuple[Scorer, list[Sample]] | None = None

    def scored_for(self, run: Scored) -> Iterator[ScoredRule]:
        if self._task != (run.scorer, run.samples):
            self._task = run.scorer, run.samples
            self._guesses = functools.cache(lambda: baselines.guesses_for(run.samples, run.scorer))
            self._known: dict[str, tuple[baselines.Rule, list[Score]]] = {}
        for rule in _rules(run, self._guesses):
            known, scores = self._known.get(rule.name, (None, []))
            if rule != known:
                scores = rule.scores(run.scorer, run.samples)
                self._known[rule.name] = rule, scores
            by_rule = replace(run, responses=rule.responses, scores=scores, controls={})
            yield ScoredRule(rule.name, by_rule, rule.is_drawn)


def _rules(scored: Scored, guesses: Callable[[], baselines.Guesses | None]) -> Iterator[baselines.Rule]:
    """Those that fit the task, and that its journal allows."""
    protocol = scored.header.protocol
    is_closed = all(len(sample.choices) > 1 for sample in scored.samples)
    if scored.header.judged or not scored.scorer.metrics:  # Only a judge could score a rule's replies.
        return
    if is_closed and protocol.method != "preference":  # A pair's first is the chosen one, and no model sees that.
        yield from baselines.for_choices(scored.samples, ranked=not protocol.has_replies)
    if not protocol.has_replies:
        yield from baselines.uniform_model(scored.samples, scored.responses, scored.vocabulary)
        return
    # One fixed reply that names nothing would make no error, and could not be beaten.
    if any(metric.rewards_silence for metric in scored.scorer.metrics):
        yield from baselines.other_replies(scored.samples, scored.responses)
        return
    if not is_closed:
        yield from baselines.for_open_answers(scored.samples, scored.scorer, guesses(), scored.responses, scored.scores)
    yield from baselines.commonest_reply(scored.responses)


def _strongest(metric: Metric, rivals: Sequence[ScoredRule]) -> ScoredRule | None:
    """On the whole task. Among equals it is the first, which is the plainest."""
    measured = []
    for rival in rivals:
        value = _value(metric, rival.scored, rival.scored.everything)
        if math.isfinite(value):
            measured.append((round(_toward_better(metric, value), 12), rival))
    return max(measured, key=lambda pair: pair[0])[1] if measured else None


def _held_against(
    estimate: Estimate,
    metric: Metric,
    scored: Scored,
    strongest: ScoredRule | None,
    members: Sequence[int],
    answered: Sequence[int],
) -> Estimate:
    """The estimate for `members` with its baseline: the rule's score on them, or chance if that is no worse.

    Only those that were `answered` say whether it is beaten.
    """
    if estimate.value is None or metric.higher_is_better is None or not answered:
        return estimate
    baseline = _value(metric, strongest.scored, members) if strongest else math.nan
    chance = estimate.chance
    if chance is not None and not _toward_better(metric, baseline - chance) > 1e-12:
        return _with_baseline(estimate, chance, baselines.CHANCE, _standing(chance, metric, tally(scored, answered)))
    if strongest is None or not math.isfinite(baseline):
        return estimate
    by_rule, by_model = tallies([strongest.scored, scored], answered)
    standing = against_rule(metric, by_rule, by_model, chance, strongest.is_drawn)
    return _with_baseline(estimate, baseline, strongest.name, standing)


def against_rule(metric: Metric, by_rule: Tally, by_model: Tally, chance: float | None, is_drawn: bool) -> Standing:
    """A fixed rule's score on these items is known. Where luck went into it, a paired test must agree."""
    standing = _standing(by_rule.value(metric.compute), metric, by_model)
    if is_drawn and standing in ("better", "worse"):
        is_sure = statistics.swap_test(metric, by_rule, by_model) < 0.1  # One time in twenty on each side.
        return standing if is_sure else "too few"
    if standing != "worse" or metric.kind != "rate":
        return standing
    if chance is not None and _standing(chance, metric, by_model) == "worse":
        return standing
    if statistics.swap_test(metric, by_rule, by_model) < _SURELY:
        return standing
    return _undecided(by_model)


def _standing(level: float, metric: Metric, counted: Tally) -> Standing:
    """By the interval that is shown beside it, so that a reader can check it."""
    side = statistics.side_of(level, metric, counted)
    if not side:
        return _undecided(counted)
    if statistics.may_be_luck(level, metric, counted):
        return "too few"
    return "better" if side > 0 else "worse"


def _undecided(counted: Tally) -> Standing:
    return "too few" if len(counted.rows) < statistics.FEW_CLUSTERS else "not shown"


def _with_baseline(estimate: Estimate, baseline: float, rule: str, standing: Standing) -> Estimate:
    return msgspec.structs.replace(
        estimate,
        baseline=baseline,
        baseline_rule=rule,
        beats_baseline=standing == "better",
        worse_than_baseline=standing == "worse",
        too_few_to_tell=standing == "too few",
    )


def _value(metric: Metric, scored: Scored, members: Sequence[int]) -> float:
    return tally(scored, members).value(metric.compute)


def _toward_better(metric: Metric, amount: float) -> float:
    return amount if metric.higher_is_better else -amount
