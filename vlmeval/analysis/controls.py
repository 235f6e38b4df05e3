"""What a control shows: the paired gain from having the evidence, and a verdict on it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from vlmeval import notices
from vlmeval.analysis.cautions import shown
from vlmeval.analysis.figures import clusters, difference, figure, finite, tallies
from vlmeval.analysis.scored import Scored
from vlmeval.controls import CONTROLS, Control
from vlmeval.notices import Notice
from vlmeval.records import Response
from vlmeval.scoring.statistics import Tally, least_p
from vlmeval.store.format import Clusters, ControlFinding, ControlResult, Figure, headline


def results(scored: Scored, metric_name: str, members: Sequence[int]) -> dict[str, ControlResult]:
    """Each control's result on these items."""
    metric = next(metric for metric in scored.scorer.metrics if metric.name == metric_name)
    found = {}
    for name, control in scored.controls.items():
        with_evidence, without = tallies([scored, control], members)
        gain = difference(metric, without, with_evidence)
        found[name] = ControlResult(metric=metric_name, without=figure(metric, without), gain=gain)
    return found


def findings(scored: Scored, metrics: dict[str, Figure]) -> dict[str, ControlFinding]:
    """Each control's result on the whole task, with its verdict."""
    found = {}
    for name, result in results(scored, headline(metrics), scored.everything).items():
        guess = metrics[result.metric].chance or _constant_guess(scored.controls[name])
        altered = [index for index in scored.everything if CONTROLS[name].applies(scored.samples[index])]
        verdict = _verdict(CONTROLS[name], result, guess, clusters(scored, altered))
        found[name] = ControlFinding(
            metric=result.metric,
            without=result.without,
            gain=result.gain,
            guess=guess,
            verdict=str(verdict),
            notice=verdict,
        )
    return found


def _constant_guess(scored: Scored) -> float | None:
    """Where there is no chance level: the score of always giving each category's commonest answer."""
    axis = next(iter(scored.samples[0].categories), "")
    answers: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for sample in scored.samples:
        answers[sample.categories_on(axis)].update(sample.answers)
    if scored.header.protocol.method != "generate" or not all(answers.values()):
        return None
    commonest = {category: counted.most_common(1)[0][0] for category, counted in answers.items()}
    guesses = [Response(text=commonest[sample.categories_on(axis)]) for sample in scored.samples]
    counted = Tally.of(scored.scorer.score_all(scored.samples, guesses), [""] * len(guesses))
    return finite(counted.value(scored.scorer.metrics[0].compute))


def _verdict(control: Control, result: ControlResult, guess: float | None, altered: Clusters) -> Notice:
    without, gain = result.without, result.gain
    if gain.value is None or gain.p is None or without.value is None:
        return notices.CONTROL_NOT_MEASURED(control=control.label)
    score = shown(without.value, without.percent)
    lower_is_better = without.higher_is_better is False
    if gain.p >= 0.05 and max(least_p(altered.count), gain.least_p or 0) >= 0.05:
        return notices.EVIDENCE_UNTESTED(kind=altered.kind, evidence=control.evidence, score=score)
    if gain.p >= 0.05:
        return notices.EVIDENCE_UNUSED(evidence=control.evidence, score=score)
    if (gain.value > 0) == lower_is_better:
        return notices.EVIDENCE_HARMS(evidence=control.evidence, score=score)
    if guess is None or without.low is None or without.high is None or lower_is_better:
        return notices.EVIDENCE_USED(evidence=control.evidence, metric=result.metric, score=score)

    if without.low > guess:
        standing = notices.STILL_ABOVE()
    elif without.high < guess:
        standing = notices.NOW_BELOW()
    else:
        standing = notices.NOW_ABOUT()
    guessing = shown(guess, without.percent)
    level = guessing if without.chance else notices.COMMONEST_ANSWER(score=guessing)
    return notices.EVIDENCE_USED_DOWN_TO(
        evidence=control.evidence, metric=result.metric, score=score, standing=standing, level=level
    )
