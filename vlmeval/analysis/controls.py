"""What a control shows: the paired gain from having the evidence, and a verdict on it."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from vlmeval import notices
from vlmeval.analysis.estimates import clusters, difference, estimate, tallies
from vlmeval.analysis.scored import Scored, unanswered
from vlmeval.analysis.warnings import rule_of, shown
from vlmeval.controls import CONTROLS, ROTATED, Control
from vlmeval.notices import Notice
from vlmeval.scoring.metrics import Metric, Score
from vlmeval.scoring.statistics import FEW_CLUSTERS, Tally
from vlmeval.store.results import Clusters, ControlFinding, ControlResult, Difference, Estimate, headline

_SLIGHT = 0.05  # A gain that is surely less is no sign, even if its few changed items all went one way.
_FOLLOWING = (
    Metric.mean("follows_text", chance="chance"),
    Metric.mean("follows_letter", chance="chance", higher_is_better=None),
)


def results(scored: Scored, metrics: dict[str, Estimate], members: Sequence[int]) -> dict[str, ControlResult]:
    """Each control's result on these items, by the first metric that a model loses by saying nothing."""
    metric_name = next((name for name in metrics if not scored.metrics[name].rewards_silence), headline(metrics))
    metric = scored.metrics[metric_name]
    found = {}
    for name, control in scored.controls.items():
        with_evidence, without = tallies([scored, control], _answered(scored, control, members))
        gain = _no_surer_than_its_test(difference(metric, without, with_evidence))
        following = _following(scored, control, members) if name == ROTATED.name else {}
        found[name] = ControlResult(metric=metric_name, without=estimate(metric, without), gain=gain, **following)
    return found


def _no_surer_than_its_test(gain: Difference) -> Difference:
    """Where few items changed, the jackknife may leave out zero though the exact test cannot."""
    if gain.low is None or gain.high is None or gain.p is None or gain.p < 0.05:
        return gain
    return replace(gain, low=min(gain.low, 0.0), high=max(gain.high, 0.0))


def _answered(scored: Scored, control: Scored, members: Sequence[int]) -> list[int]:
    """Both times. A server that refuses an empty question has not shown that its model needs the question."""
    failed = unanswered(scored, control)
    return [index for index in members if scored.samples[index].id not in failed]


def _following(scored: Scored, rotated: Scored, members: Sequence[int]) -> dict[str, Estimate]:
    """Each option has moved to the next letter. Only the items whose answer was read both times count."""
    scores = []
    groups = []
    for index in members:
        sample = scored.samples[index]
        before, after = _picked(scored, index), _picked(rotated, index)
        if before is not None and after is not None and ROTATED.applies(sample):
            count = len(sample.choices)
            moved = (after - before) % count
            scores.append(Score({"follows_text": moved == 1, "follows_letter": moved == 0, "chance": 1 / count}, ""))
            groups.append(sample.cluster)
    return {metric.name: estimate(metric, Tally.of(scores, groups)) for metric in _FOLLOWING} if scores else {}


def _picked(scored: Scored, index: int) -> int | None:
    choices, answer = scored.samples[index].choices, scored.scores[index].answer
    return choices.index(answer) if answer in choices else None


def findings(scored: Scored, metrics: dict[str, Estimate]) -> dict[str, ControlFinding]:
    """Each control's result on the whole task, with its verdict."""
    found = {}
    for name, result in results(scored, metrics, scored.everything).items():
        own = metrics[result.metric]
        answered = _answered(scored, scored.controls[name], scored.everything)
        altered = [index for index in answered if CONTROLS[name].applies(scored.samples[index])]
        verdict = _verdict(CONTROLS[name], result, own, clusters(scored, altered))
        found[name] = ControlFinding(**asdict(result), notice=verdict)
    return found


def _verdict(control: Control, result: ControlResult, own: Estimate, altered: Clusters) -> Notice:
    if (text := result.follows_text) and (letter := result.follows_letter):
        by_text, by_letter, chance = (shown(share or 0, True) for share in (text.value, letter.value, text.chance))
        return notices.FOLLOWS(text=by_text, letter=by_letter, chance=chance)
    without, gain = result.without, result.gain
    if control is ROTATED or gain.value is None or gain.p is None or without.value is None:
        return notices.CONTROL_NOT_MEASURED(control=control.label)
    score = shown(without.value, without.percent)
    lower_is_better = without.higher_is_better is False
    if gain.p >= 0.05:
        reach = max(abs(gain.low or 0), abs(gain.high or 0)) / (1 if own.percent else abs(own.value or 1))
        all_but_shown = gain.value != 0 and 0 in (gain.low, gain.high) and reach > _SLIGHT
        if altered.count < FEW_CLUSTERS or (gain.least_p or 0) >= 0.05 or all_but_shown:
            return notices.EVIDENCE_UNTESTED(kind=altered.kind, evidence=control.evidence, score=score)
        return notices.EVIDENCE_UNUSED(evidence=control.evidence, score=score)
    if (gain.value > 0) == lower_is_better:
        return notices.EVIDENCE_HARMS(evidence=control.evidence, score=score)
    level = own.level
    if level is None or without.low is None or without.high is None or lower_is_better:
        return notices.EVIDENCE_USED(evidence=control.evidence, metric=result.metric, score=score)

    if without.low > level:
        standing = "still above the baseline"
    elif without.high < level:
        standing = "below the baseline"
    else:
        standing = "about the baseline"
    return notices.EVIDENCE_USED_DOWN_TO(
        evidence=control.evidence,
        metric=result.metric,
        score=score,
        standing=standing,
        level=shown(level, own.percent),
        rule=rule_of(own),
    )
