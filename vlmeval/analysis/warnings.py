"""Warn when a score means little."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from vlmeval import notices
from vlmeval.analysis.estimates import is_erased
from vlmeval.analysis.sample_lines import status
from vlmeval.analysis.scored import Scored
from vlmeval.controls import CONTROLS
from vlmeval.notices import Notice
from vlmeval.scoring.extraction.text import bare
from vlmeval.scoring.likelihood import best, likeliest
from vlmeval.scoring.questions import LONG
from vlmeval.scoring.registry import EXACT
from vlmeval.scoring.retrieval import TIED
from vlmeval.scoring.structured import TOOL_CALL
from vlmeval.scoring.writing_systems import FOREIGN
from vlmeval.store.results import Estimate, headline

# Shares of the items.
_MANY = 0.1
_SOME = 0.01
_CONSTANT = 0.95


def about_items(scored: Scored) -> Iterator[Notice]:
    responses = scored.responses
    total = len(responses)
    statuses = list(map(status, responses, scored.scores))
    if scored.failures:
        first = statuses.index("error")
        yield notices.FAILED(
            count=scored.failures, total=total, id=scored.samples[first].id, error=responses[first].error
        )
    yield from about_long_answers(scored)
    for metric in scored.scorer.metrics:
        if is_erased(scored, metric):
            yield notices.ERASED(metric=metric.name, headline=scored.scorer.metrics[0].name)
    is_measured = not math.isnan(scored.scores[0].counts.get(FOREIGN, 0))  # Otherwise nothing counts as wrong.
    if is_measured and (unparsed := statuses.count("unparsed")) >= _MANY * total:
        can_rank = scored.header.protocol.method == "generate" and all(sample.choices for sample in scored.samples)
        if scored.header.judged:
            yield notices.GRADES_UNREAD(count=unparsed, total=total)
        elif can_rank:
            yield notices.UNREAD_BUT_CLOSED(count=unparsed, total=total)
        else:
            yield notices.UNREAD(count=unparsed, total=total)
    cut_off = sum(response.cut_off for response in responses)
    if cut_off and not scored.header.protocol.has_replies:
        yield notices.ROWS_CUT(count=cut_off, total=total)
    elif cut_off >= _MANY * total:
        yield notices.CUT_OFF(count=cut_off, total=total)
    for part, count in Counter(part for response in responses for part in response.left_out).items():
        yield notices.NO_PLACE(count=count, total=total, part=part)
    calling = sum(TOOL_CALL in response.reply for response in responses)
    if calling and scored.scorer.metrics and not scored.scorer.reads_tool_calls:
        yield notices.CALLED_TOOLS(count=calling, total=total)
    if truncated := sum(response.truncated for response in responses):
        yield notices.TRUNCATED(count=truncated, total=total)
    ranked = [response.loglikelihoods for response in responses if response.loglikelihoods]
    if (tied := sum(len(likeliest(loglikelihoods)) > 1 for loglikelihoods in ranked)) > _SOME * total:
        if scored.shares_ties:
            yield notices.TIES_SHARED(count=tied, total=total)
        elif scored.scorer.per_token:
            yield notices.TIES_WRONG(count=tied, total=total)
        else:
            yield notices.TIED(count=tied, total=total)
    if (tied := sum(score.counts.get(TIED) == 1 for score in scored.scores)) > _SOME * total:
        yield notices.PICTURES_TIED(count=tied, total=total, dtype=str(scored.header.settings.get("dtype")))
    if not ranked:
        yield from _constant_answer(scored)
    elif decided := [index for index in scored.everything if not scored.is_shared_tie(index)]:
        yield from _constant_answer(scored.only(decided))


def about_long_answers(scored: Scored) -> Iterator[Notice]:
    if long := sum(score.counts.get(LONG) == 1 for score in scored.scores):
        yield notices.LONG_ANSWERS(count=long, total=len(scored.scores))


def _constant_answer(scored: Scored) -> Iterator[Notice]:
    """One answer, or one position, nearly every time. That is no fault where it is nearly always the right one."""
    total = len(scored.samples)
    plain = functools.cache(bare)
    given = Counter(plain(score.answer) for score in scored.scores if score.answer)
    wanted = Counter(plain(sample.answers[0]) for sample in scored.samples if sample.answers)
    if given.total() < 4 or not wanted or max(wanted.values()) >= _CONSTANT * total:
        return
    answer, count = given.most_common(1)[0]
    if count >= _CONSTANT * given.total():
        answer = answer.upper() if len(answer) == 1 else answer[:40]
        yield notices.CONSTANT_ANSWER(count=count, total=total, answer=answer)
        return
    places = Counter(best(response.loglikelihoods) for response in scored.responses if len(response.loglikelihoods) > 1)
    if places.total() >= 10:
        place, count = places.most_common(1)[0]
        right_there = sum(sample.gold == place for sample in scored.samples)
        if count >= _CONSTANT * places.total() and right_there < _CONSTANT * total:
            yield notices.CONSTANT_PLACE(count=count, total=total, place=place + 1)


def about_headline(metrics: dict[str, Estimate]) -> Iterator[Notice]:
    estimate = metrics.get(headline(metrics))
    if estimate and estimate.value is not None and estimate.low is None:
        yield notices.ONE_CLUSTER()


def about_baselines(metrics: dict[str, Estimate], any_failed: bool) -> Iterator[Notice]:
    """Where a score does not beat its baseline. If items failed, its interval is not that of the verdict."""
    main = headline(metrics)
    for name, estimate in metrics.items():
        if estimate.baseline is None or estimate.beats_baseline:
            continue
        if name != main and (estimate.value == metrics[main].value or name.startswith(EXACT)):
            continue
        at_chance = not any_failed and _includes_chance(estimate)
        baseline = shown(estimate.baseline, estimate.percent)
        if estimate.worse_than_baseline and estimate.baseline == estimate.chance:
            yield notices.BELOW_CHANCE(metric=name, chance=baseline)
        elif estimate.worse_than_baseline:
            yield notices.WORSE_THAN_BASELINE(metric=name, baseline=baseline, rule=rule_of(estimate))
        elif at_chance and name != main:
            continue
        elif estimate.too_few_to_tell:
            yield notices.BASELINE_UNTESTED(metric=name, baseline=baseline, rule=rule_of(estimate))
        elif at_chance:
            yield notices.AT_CHANCE(metric=name, chance=shown(estimate.chance or 0, estimate.percent))
        else:
            yield notices.NOT_ABOVE_BASELINE(metric=name, baseline=baseline, rule=rule_of(estimate))


def _includes_chance(estimate: Estimate) -> bool:
    if not estimate.chance or estimate.low is None or estimate.high is None:
        return False
    return estimate.low <= estimate.chance <= estimate.high


def rule_of(estimate: Estimate) -> str:
    return notices.BASELINE_RULES[estimate.baseline_rule or "chance"]


def about_controls(scored: Scored) -> Iterator[Notice]:
    for name, control in scored.controls.items():
        if control.failures:
            yield notices.CONTROL_FAILED(count=control.failures, control=CONTROLS[name].label)


def about_unmeasured(metrics: dict[str, Estimate]) -> Iterator[Notice]:
    by_need = defaultdict(list)
    for name, estimate in metrics.items():
        if estimate.needs:
            by_need[estimate.needs].append(name)
    for needs, names in by_need.items():
        yield notices.NOT_MEASURED(metrics=", ".join(names), needs=needs)


def shown(value: float, percent: bool) -> str:
    return f"{value:.1%}" if percent else f"{value:.4g}"
