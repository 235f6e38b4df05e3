"""Compare runs item by item. Each later run is set against the first."""

import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from statistics import NormalDist

from msgspec.structs import replace

from vlmeval import notices
from vlmeval.analysis import alignment, rescoring
from vlmeval.analysis.alignment import Run, aligned
from vlmeval.analysis.estimates import by_category, clusters, covered, difference, estimate, tallies
from vlmeval.analysis.leaderboard import leaderboards
from vlmeval.analysis.scored import Scored
from vlmeval.analysis.training_steps import training_steps
from vlmeval.analysis.warnings import about_long_answers
from vlmeval.errors import VlmevalError, differences, suggestion
from vlmeval.notices import Notice
from vlmeval.scoring.likelihood import best
from vlmeval.scoring.metrics import Metric, Score, marks_of
from vlmeval.scoring.registry import description, is_compared
from vlmeval.scoring.statistics import Z_95, Z_POWER, holm
from vlmeval.store.outputs import (
    SAME,
    TOO_FEW,
    ComparedPair,
    ComparedRow,
    ComparedRun,
    ComparedTask,
    Comparison,
    Flip,
    Verdict,
)


def compare(
    paths: Sequence[Path],
    metric: str | None = None,
    allow_different: bool = False,
    only: Collection[str] = (),
    labels: Sequence[str] = (),
    is_sweep: bool = False,
) -> Comparison:
    runs = alignment.open_runs(paths, only, labels)
    found: list[Notice] = []
    if metric and metric in rescoring.METRICS:
        found += alignment.rescore_by_metric(runs, metric)
    alignment.refuse_different_metrics(runs)
    found += alignment.check_alike(runs, allow_different)
    found += alignment.rescore_by_one_rule(runs, allow_different)
    if metric:
        _require_metric(metric, runs)
    tasks = {}
    for name, having in alignment.by_task(runs).items():
        tasks[name], about_baselines = _task(name, runs, metric)
        found += [*about_baselines, *_warnings(name, having)]

    pairs = [pair for task in tasks.values() for pair in task.pairs]
    if len(runs) == 2 and not pairs:
        held = [f"{run.label} has {', '.join(run.tasks) or 'none'}." for run in runs]
        raise VlmevalError(" ".join(["The runs have no items in common.", *held, *map(str, found)]))
    # A row's verdict depends on how many were tested in all, so the rows are completed last.
    completed = iter(with_verdicts([row for pair in pairs for row in pair.rows]))
    for pair in pairs:
        pair.rows[:] = [next(completed) for _ in pair.rows]

    if is_sweep:
        tasks = _with_last_changes(tasks, runs)
    steps, about_steps = training_steps([run.model for run in runs], is_sweep)
    found += about_steps

    return Comparison(
        runs=[ComparedRun(label=run.label, folder=str(run.folder.path), model=run.model) for run in runs],
        steps=steps,
        notices=found,
        tasks=tasks,
        sweep=is_sweep,
    )


def _with_last_changes(tasks: dict[str, ComparedTask], runs: Sequence[Run]) -> dict[str, ComparedTask]:
    """Is training still helping? These tests are a family of their own, with one for each task."""
    rows = {}
    for name, task in tasks.items():
        if len(runs) > 1 and all(name in run.tasks for run in runs[-2:]):
            before, after = aligned(runs[-2].tasks[name], runs[-1].tasks[name])
            if before.samples:
                rows[name] = _row(after.metrics[task.metric], before, after, before.everything)
    completed = dict(zip(rows, with_verdicts(list(rows.values())), strict=True))
    return {name: replace(task, last_change=completed.get(name)) for name, task in tasks.items()}


def _require_metric(name: str, runs: Sequence[Run]) -> None:
    tasks = [scored for run in runs for scored in run.tasks.values()]
    known = {metric for task in tasks for metric in task.metrics}
    if name not in known | {task.header.rescored_by for task in tasks}:
        raise VlmevalError(f"No task of these runs has the metric {name}.{suggestion(name, known)}")


def _task(name: str, runs: Sequence[Run], wanted: str | None) -> tuple[ComparedTask, list[Notice]]:
    having = [run for run in runs if name in run.tasks]
    metrics = _metrics(name, having, wanted)
    pairs = [_pair(name, having[0], run, metrics) for run in having[1:]]
    (whole, *categories), found = leaderboards(metrics[0], [run.tasks.get(name) for run in runs])
    task = ComparedTask(
        metric=metrics[0].name,
        description=description(metrics[0]),
        model_judged=any(run.tasks[name].header.protocol.judge for run in having),
        scores=whole.scores,
        pairs=[pair for pair in pairs if pair],
        categories=categories,
    )
    return task, found


def _warnings(name: str, runs: Sequence[Run]) -> Iterator[Notice]:
    first = runs[0]
    yield from (notices.IN_TASK(task=name, notice=notice) for notice in about_long_answers(first.tasks[name]))
    trained_on = (
        one for run in runs for one in run.tasks[name].header.notices if one.code == notices.TRAINING_LOSS.code
    )
    yield from dict.fromkeys(trained_on)
    for run in runs:
        if changes := differences(first.tasks[name].header.settings, run.tasks[name].header.settings):
            yield notices.SETTINGS_DIFFER(task=name, first=first.label, second=run.label, changes=changes)


def _metrics(name: str, runs: Sequence[Run], wanted: str | None) -> list[Metric]:
    """The metrics to compare. The first is also compared by category."""
    common = set.intersection(*(set(run.tasks[name].metrics) for run in runs))
    # One formula must serve all runs, and only the plainest scorer's needs no count that another lacks.
    plainest = min((run.tasks[name].scorer for run in runs), key=lambda scorer: len(scorer.metrics))
    metrics = [metric for metric in plainest.metrics if metric.name in common]
    if not metrics:
        raise VlmevalError(f"The runs scored {name} in different ways, and have no metric of it in common.")
    # A score for each token means nothing across tokenizers.
    tokenizers = {run.model.hashes.get("tokenizer") for run in runs}
    if "bits_per_byte" in common and len(tokenizers) > 1:
        if wanted in common and wanted != "bits_per_byte":
            raise VlmevalError(f"The models' tokenizers differ, so {name} can be compared only as bits_per_byte.")
        wanted = "bits_per_byte"
    if wanted in common:
        return [metric for metric in metrics if metric.name == wanted]
    main, *others = metrics
    return [main, *(metric for metric in others if is_compared(metric) or _complements(metric, metrics))]


def _complements(metric: Metric, metrics: Sequence[Metric]) -> bool:
    """Whether it is the first about items that the headline leaves out."""
    first = next(one for one in metrics if one.only == metric.only)
    return metric is first and metric.only not in ("", metrics[0].only)


def _pair(name: str, base: Run, other: Run, metrics: Sequence[Metric]) -> ComparedPair | None:
    before, after = aligned(base.tasks[name], other.tasks[name])
    if not before.samples:
        return None
    main, *further = metrics
    further = [metric for metric in further if not _is_same_test(main, metric, before.scores + after.scores)]
    rows = [_row(metric, before, after, before.everything) for metric in (main, *further)]
    for axis, categories in by_category(before.samples).items():
        for category, members in categories.items():
            metric = next((metric for metric in metrics if covered(before, metric, members)), main)
            rows.append(_row(metric, before, after, members, axis, category))
    return ComparedPair(base=base.label, run=other.label, rows=rows, flips=list(_flips(before, after)))


def _is_same_test(one: Metric, other: Metric, scores: Sequence[Score]) -> bool:
    """As `acc_norm` is with `acc` on letters. Testing both would only weaken the correction."""
    return all(one.name in score.counts and score.counts[one.name] == score.counts.get(other.name) for score in scores)


def _row(
    metric: Metric, before: Scored, after: Scored, members: Sequence[int], axis: str = "", category: str = ""
) -> ComparedRow:
    members = covered(before, metric, members) or members
    old, new = tallies([before, after], members)
    return ComparedRow(
        axis=axis,
        category=category,
        metric=metric.name,
        n=len(members),
        clusters=clusters(before, members),
        before=estimate(metric, old),
        after=estimate(metric, new),
        difference=difference(metric, old, new),
        corrected_p=None,
        verdict="not measured",
    )


def with_verdicts(rows: Sequence[ComparedRow]) -> list[ComparedRow]:
    """The rows, with p corrected for their number.

    Whole tasks are one family of tests and categories another. Each family gets an equal part of the 5%, so that a
    hundred subjects do not drown the tasks' own tests.
    """
    families: dict[bool, dict[int, float]] = {}
    for index, row in enumerate(rows):
        if row.difference.p is not None:
            families.setdefault(bool(row.axis), {})[index] = row.difference.p

    completed = list(rows)
    for family in families.values():
        for index, p in zip(family, holm(list(family.values())), strict=True):
            completed[index] = _corrected(rows[index], min(1.0, p * len(families)), len(family) * len(families))
    return completed


def _corrected(row: ComparedRow, p: float, tests: int) -> ComparedRow:
    """`p` is corrected already. To stand out on its own, the row had to reach 0.05 over `tests`."""
    verdict = _direction(row) if p < 0.05 else SAME
    detectable = row.difference.detectable
    if verdict == SAME and (row.difference.least_p or 0) * tests >= 0.05:
        verdict = TOO_FEW[row.clusters.kind]
        detectable = None
    if detectable:
        # A stricter threshold needs a larger gap, so what is detectable widens with it.
        threshold = NormalDist().inv_cdf(1 - 0.025 / tests)
        largest = 1 if row.after.percent else math.inf
        detectable = min(detectable * (threshold + Z_POWER) / (Z_95 + Z_POWER), largest)
        if verdict == SAME:  # The gap that was seen has just gone undetected.
            detectable = max(detectable, abs(row.difference.value or 0))
    return replace(row, difference=replace(row.difference, detectable=detectable), corrected_p=p, verdict=verdict)


def _direction(row: ComparedRow) -> Verdict:
    rose = (row.difference.value or 0) > 0
    if row.after.higher_is_better is None:
        return "higher" if rose else "lower"
    return "better" if rose == row.after.higher_is_better else "worse"


def _flips(before: Scored, after: Scored) -> Iterator[Flip]:
    old_marks = marks_of(before.scorer, before.scores)
    new_marks = marks_of(after.scorer, after.scores)
    for index, sample in enumerate(before.samples):
        old, new = old_marks[index], new_marks[index]
        if old is None or new is None or math.isclose(old, new):
            continue
        flip = Flip(
            id=sample.id,
            change="fixed" if new > old else "broken",
            question=sample.prompt + sample.lead_in,
            references=list(dict.fromkeys(sample.answers)),
            before=_answer(before, index),
            after=_answer(after, index),
            pictures=[picture.digest for picture in sample.pictures],
            categories=dict(sample.categories),
        )
        if before.header.hide_items or after.header.hide_items:
            flip = replace(flip, question="", references=[], before="", after="", pictures=[])
        yield flip


def _answer(scored: Scored, index: int) -> str:
    response = scored.responses[index]
    if response.loglikelihoods:
        return scored.scores[index].answer or scored.samples[index].choices[best(response.loglikelihoods)]
    return response.text
