"""A scored task as its entry in results.json."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from vlmeval import notices
from vlmeval.analysis import controls, warnings
from vlmeval.analysis.baselines import Baselines
from vlmeval.analysis.estimates import by_category, clusters, covered, estimate, tally
from vlmeval.analysis.sample_lines import status, unparsed_cause
from vlmeval.analysis.scored import Scored
from vlmeval.notices import Notice
from vlmeval.scoring.baselines import is_listed_by_rightness
from vlmeval.scoring.likelihood import best
from vlmeval.scoring.registry import description, has_baseline
from vlmeval.store.format import TaskHeader
from vlmeval.store.results import CategoryResult, Counts, Coverage, Estimate, TaskResult, headline


def failed_result(header: TaskHeader, items: int, reason: Notice) -> TaskResult:
    return replace(_result(header, items, Counts(ok=0, unparsed=0, error=items), [reason]), status="failed")


def task_result(scored: Scored) -> TaskResult:
    header = scored.header
    if scored.failures == len(scored.samples):
        return failed_result(header, len(scored.samples), notices.ALL_FAILED(error=scored.responses[0].error))
    metrics = _estimates(scored, scored.everything)
    held = [metric for metric in scored.scorer.metrics if metric.name == headline(metrics) or has_baseline(metric)]
    baselines = Baselines(scored, held)
    metrics = baselines.added_to(metrics, scored.everything)
    found = [
        *(notices.PARTIAL(reason=reason) for reason in header.partial_reasons),
        *warnings.about_items(scored),
        *warnings.about_headline(metrics),
        *warnings.about_baselines(metrics, any_failed=scored.failures > 0),
        *baselines.notices,
        *warnings.about_controls(scored),
        *warnings.about_unmeasured(metrics),
        *header.notices,
    ]
    categories = {}
    if metrics:
        for axis, parts in by_category(scored.samples).items():
            categories[axis] = {name: _category(scored, baselines, members) for name, members in parts.items()}
    return replace(
        _result(header, len(scored.samples), _counts(scored), found),
        clusters=clusters(scored, scored.everything),
        metrics=metrics,
        descriptions={metric.name: text for metric in scored.scorer.metrics if (text := description(metric))},
        replies=_estimates(scored.described(), scored.everything) if header.protocol.has_replies else {},
        unread=_unparsed(scored),
        made_up=_made_up(scored),
        controls=controls.findings(scored, metrics) if metrics else {},
        categories=categories,
        confusion=_confusion(scored),
    )


def _result(header: TaskHeader, items: int, counts: Counts, found: list[Notice]) -> TaskResult:
    """With no estimates yet."""
    return TaskResult(
        status="partial" if header.partial_reasons else "complete",
        n=items,
        summary=header.summary,
        citation=header.citation,
        file=header.file,
        protocol=header.protocol,
        settings=header.settings,
        execution=header.execution,
        columns=header.columns,
        counts=counts,
        notices=found,
        metrics={},
        categories={},
    )


def _counts(scored: Scored) -> Counts:
    statuses = Counter(map(status, scored.responses, scored.scores))
    return Counts(
        ok=statuses["ok"],
        unparsed=statuses["unparsed"],
        error=statuses["error"],
        cut_off=sum(response.cut_off for response in scored.responses),
        truncated=sum(response.truncated for response in scored.responses),
        control_errors={name: control.failures for name, control in scored.controls.items()},
    )


def _unparsed(scored: Scored) -> dict[str, int]:
    """The commonest cause comes first."""
    causes = (unparsed_cause(scored, index) for index, score in enumerate(scored.scores) if score.answer is None)
    return dict(Counter(filter(None, causes)).most_common())


def _made_up(scored: Scored) -> dict[str, int]:
    """A reply counts once for each, however often it repeats itself."""
    claims = (score.made_up for score in scored.scores if score.made_up)
    names = (name for of_reply in claims for name in dict.fromkeys(claim.name for claim in of_reply))
    return dict(Counter(names).most_common())


def _estimates(scored: Scored, members: Sequence[int]) -> dict[str, Estimate]:
    counted = tally(scored, members)
    estimates = {}
    for metric in scored.scorer.metrics:
        own = covered(scored, metric, members)
        covers = Coverage(n=len(own), clusters=clusters(scored, own)) if 0 < len(own) < len(members) else None
        estimates[metric.name] = replace(estimate(metric, counted), covers=covers)
    return estimates


def _category(scored: Scored, baselines: Baselines, members: Sequence[int]) -> CategoryResult:
    estimates = baselines.added_to(_estimates(scored, members), members)
    measured = {name: found for name, found in estimates.items() if found.value is not None}
    under_controls = controls.results(scored, measured, members) if measured else {}
    return CategoryResult(n=len(members), clusters=clusters(scored, members), metrics=measured, controls=under_controls)


def _confusion(scored: Scored) -> dict[str, dict[str, int]]:
    """For each right answer, how often each was given: by letter or position, or as yes and no."""
    if scored.header.protocol.method == "preference" or not all(len(one.choices) > 1 for one in scored.samples):
        return {}
    if scored.header.protocol.method == "rank" and is_listed_by_rightness(scored.samples):
        return {}
    yes_no = all("gold_yes" in score.counts for score in scored.scores)
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for index in itertools.filterfalse(scored.is_shared_tie, scored.everything):
        sample, response, score = scored.samples[index], scored.responses[index], scored.scores[index]
        letters = [chr(ord("A") + at) for at in range(len(sample.choices))]
        right = letters[sample.gold or 0]
        given = score.answer
        if yes_no:
            right = "yes" if score.counts["gold_yes"] else "no"
        elif response.loglikelihoods:
            given = letters[best(response.loglikelihoods)]
        elif list(sample.choices) != letters:
            return {}  # The answers are words, which differ from item to item.
        table[right][given or "unparsed"] += 1
    return {right: dict(sorted(table[right].items())) for right in sorted(table)}
