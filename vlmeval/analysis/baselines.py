"""Hold a score against the best rule that knows nothing, by a paired test. No model is needed."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from vlmeval.analysis.figures import tallies, tally
from vlmeval.analysis.scored import Scored
from vlmeval.scoring import guessing, statistics
from vlmeval.scoring.metrics import Metric, is_right
from vlmeval.store.format import Figure

WITH_BASELINE = ("acc", "acc_norm", "match")
"""Besides the headline."""


@dataclass(frozen=True)
class Guesser:
    rule: str
    scored: Scored


def guessers(scored: Scored) -> list[Guesser]:
    """The rules that fit the task, and that its journal allows."""
    found = []
    for rules in _families(scored):
        # A program's own scorer may be unable to take a response that no model gave. It then has fewer rules.
        with contextlib.suppress(Exception):
            for rule in rules:
                scores = rule.scores(scored.scorer, scored.samples)
                found.append(Guesser(rule.name, replace(scored, responses=rule.responses, scores=scores, controls={})))
    return found


def _families(scored: Scored) -> Iterator[Iterator[guessing.Rule]]:
    protocol = scored.header.protocol
    is_closed = all(len(sample.choices) > 1 for sample in scored.samples)
    if scored.header.judged or not scored.scorer.metrics:  # Only a judge could score a rule's replies.
        return
    if is_closed and protocol.method != "preference":  # A pair's first is the chosen one, and no model sees that.
        yield guessing.for_choices(scored.samples, ranked=not protocol.has_replies)
    if not protocol.has_replies:
        yield guessing.uniform_model(scored.samples, scored.responses, scored.vocabulary)
        return
    if not is_closed:
        right = [bool(is_right(scored.scorer, score)) for score in scored.scores]
        yield guessing.for_open_answers(scored.samples, scored.scorer, scored.responses, right)
    yield guessing.commonest_reply(scored.responses)


def strongest(metric: Metric, rivals: Sequence[Guesser]) -> Guesser | None:
    """On the whole task. Among equals it is the first, which is the plainest."""
    measured = []
    for rival in rivals:
        value = _value(metric, rival.scored, rival.scored.everything)
        if math.isfinite(value):
            measured.append((round(_toward_better(metric, value), 12), rival))
    return max(measured, key=lambda pair: pair[0])[1] if measured else None


def held_against(
    figure: Figure, metric: Metric, scored: Scored, guesser: Guesser | None, members: Sequence[int]
) -> Figure:
    """The figure of these items with its baseline: the guesser's score on them, or chance if that is no worse."""
    if figure.value is None or metric.higher_is_better is None:
        return figure
    guessed = _value(metric, guesser.scored, members) if guesser else math.nan
    # Chance has no items to pair with, and needs none: it does not vary.
    beats_chance = not figure.chance or statistics.is_better_than(figure.chance, metric, tally(scored, members))
    if figure.chance and not _toward_better(metric, guessed - figure.chance) > 1e-12:
        return _with_baseline(figure, figure.chance, guessing.CHANCE, beats_chance)
    if guesser is None or not math.isfinite(guessed):
        return figure
    beats = beats_chance and _toward_better(metric, figure.value - guessed) > 0
    if beats:
        by_rule, by_model = tallies([guesser.scored, scored], members)
        beats = statistics.difference(metric, by_rule, by_model).p < 0.05
    return _with_baseline(figure, guessed, guesser.rule, beats)


def _with_baseline(figure: Figure, baseline: float, rule: str, beats: bool) -> Figure:
    return msgspec.structs.replace(figure, baseline=baseline, baseline_rule=rule, beats_baseline=bool(beats))


def _value(metric: Metric, scored: Scored, members: Sequence[int]) -> float:
    return tally(scored, members).value(metric.compute)


def _toward_better(metric: Metric, amount: float) -> float:
    return amount if metric.higher_is_better else -amount
