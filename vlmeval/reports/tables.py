"""The tables that the terminal, Markdown and HTML reports all show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vlmeval.controls import CONTROLS
from vlmeval.languages import tr
from vlmeval.languages.names import axis_name, category_name
from vlmeval.ordering import are_numbered, number_in
from vlmeval.records import OFFICIAL
from vlmeval.reports import formatting
from vlmeval.store.outputs import RunScore
from vlmeval.store.results import CategoryResult, Coverage, Estimate, TaskResult


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many columns at the left hold words; the rest hold numbers."""
    optional: int | None = None
    """A column that a narrow terminal may leave out."""


Counted = TaskResult | CategoryResult | Coverage | RunScore
"""Each has its number of items and its clusters."""


def counted(part: TaskResult | CategoryResult, estimate: Estimate | None) -> Counted:
    """The items that an estimate is about."""
    return estimate.covers if estimate and estimate.covers else part


def with_counts(table: Table, parts: Sequence[Counted | None]) -> Table:
    """Put each row's number of items before its estimates, and its number of clusters too, if any row has fewer."""
    at = table.text_columns
    kinds = {part.clusters.kind for part in parts if part and part.clusters and part.clusters.count < part.n}
    titles = [tr("items"), *map(tr, kinds)] if len(kinds) < 2 else [tr("items"), tr("clusters")]
    rows = []
    for row, part in zip(table.rows, parts, strict=True):
        items = f"{part.n:,}" if part else ""
        clusters = f"{part.clusters.count:,}" if part and part.clusters and part.clusters.kind in kinds else ""
        counts = [items, clusters] if kinds else [items]
        rows.append([*row[:at], *counts, *row[at:]])
    return Table([*table.header[:at], *titles, *table.header[at:]], rows, at, at + 1 if kinds else None)


def estimate_titles(score: str = "") -> list[str]:
    return [score or tr("score"), tr("95% interval"), tr("baseline"), tr("beats it")]


def estimate_cells(estimate: Estimate | None) -> list[str]:
    return [
        formatting.score(estimate),
        formatting.interval(estimate),
        formatting.baseline(estimate),
        formatting.beats(estimate),
    ]


def overview(tasks: Mapping[str, TaskResult]) -> list[tuple[str, TaskResult, str]]:
    """Each task's headline. Beside it, `acc_norm`, which published tables often quote, or `match` by an overlap."""
    rows = []
    for name, task in tasks.items():
        rows.append((name, task, task.headline))
        for metric in ("acc_norm", "match"):
            if metric in task.metrics and task.metrics[metric] != task.metrics[task.headline]:
                rows.append((name, task, metric))
    return rows


def task_tags(task: TaskResult) -> list[str]:
    tags: list[str] = []
    if task.status != "complete":
        tags.append(tr(task.status))
    if task.counts.error and task.status != "failed":
        tags.append(tr("{count:,} failed", count=task.counts.error))
    if task.protocol.judge:
        tags.append(tr("model-judged"))
    return tags


def task_label(name: str, task: TaskResult) -> str:
    tags = formatting.tagged("", task_tags(task)).strip()
    return f"{name} {tags}" if tags else name  # With a space in Chinese too, where a narrow table can break.


def overview_table(tasks: Mapping[str, TaskResult]) -> Table:
    rows = []
    for name, task, metric in overview(tasks):
        estimate = task.metrics.get(metric)
        label = formatting.metric_label(metric, estimate)
        cells = [tr("no score"), "", "", ""] if task.unscored else estimate_cells(estimate)
        rows.append([task_label(name, task), label, *cells])
    table = Table([tr("task"), tr("metric"), *estimate_titles()], rows, text_columns=2)
    return with_counts(table, [counted(task, task.metrics.get(metric)) for _, task, metric in overview(tasks)])


def distinct_metrics(task: TaskResult) -> dict[str, Estimate]:
    """All metrics, less the published rule's if it gives just what our reading gives."""
    ours = {name: estimate for name, estimate in task.metrics.items() if not name.startswith(OFFICIAL)}
    pairs = [(estimate, ours.get(name.removeprefix(OFFICIAL))) for name, estimate in task.metrics.items()]
    agree = all(
        own and (estimate.value, estimate.low, estimate.high) == (own.value, own.low, own.high)
        for estimate, own in pairs
    )
    return ours if agree else task.metrics


def metrics_table(task: TaskResult) -> Table:
    estimates = distinct_metrics(task)
    rows = [[formatting.metric_label(name, one), *estimate_cells(one)] for name, one in estimates.items()]
    table = Table([tr("metric"), *estimate_titles()], rows)
    counts = [counted(task, estimate) for estimate in estimates.values()]
    return with_counts(table, counts) if any(estimate.covers for estimate in task.metrics.values()) else table


def category_label(task: TaskResult, axis: str, name: str) -> str:
    """As every report shows it. Descriptions among short answers, or the other way round, have their own metric."""
    metrics = task.categories[axis][name].metrics
    shown = category_name(name, task.file)
    if task.headline not in metrics and task.metrics[task.headline].covers:
        return formatting.tagged(shown, list(metrics)[:1])
    return shown


def in_reading_order(task: TaskResult, axis: str) -> list[tuple[str, CategoryResult, Estimate | None]]:
    """Each category's label and headline estimate: the weakest first, unless they are numbered, as levels are."""
    categories = task.categories[axis]
    names = sorted(categories, key=lambda name: strength(categories[name].metrics.get(task.headline)))
    if are_numbered(categories):
        names.sort(key=lambda name: number_in(name) or 0)
    rows = []
    for name in names:
        part = categories[name]
        own = next(iter(part.metrics.values()), None) if task.metrics[task.headline].covers else None
        rows.append((category_label(task, axis, name), part, part.metrics.get(task.headline, own)))
    return rows


def strength(estimate: Estimate | None, value: float | None = None) -> float:
    """Its value, or another on its scale, counted from chance, which may differ among categories."""
    if estimate is None or estimate.value is None:
        return math.inf
    level = estimate.chance if estimate.percent and estimate.chance else 0
    above = ((estimate.value if value is None else value) - level) / max(1 - level, 1e-9)
    return -above if estimate.higher_is_better is False else above


def category_table(task: TaskResult, axis: str) -> Table:
    categories = in_reading_order(task, axis)
    rows = [[name, *estimate_cells(estimate)] for name, _, estimate in categories]
    table = Table([axis_name(axis, task.file), *estimate_titles(task.headline)], rows)
    return with_counts(table, [counted(part, estimate) for _, part, estimate in categories])


def category_details(task: TaskResult, axis: str) -> Table | None:
    """The yes-no estimates of each category, which accuracy alone would hide."""
    metrics = [name for name in ("precision", "recall", "f1", "yes_ratio") if name in task.metrics]
    if "f1" not in metrics:
        return None

    def cell(estimate: Estimate | None) -> str:
        if estimate is None:
            return "-"
        return f"{formatting.score(estimate)} ({100 * (estimate.low or 0):.0f}-{100 * (estimate.high or 0):.0f})"

    rows = []
    for name, part, _ in in_reading_order(task, axis):
        rows.append([name, *(cell(part.metrics.get(metric)) for metric in metrics)])
    return Table([axis_name(axis, task.file), *metrics], rows)


def control_table(task: TaskResult, control_name: str) -> Table:
    finding = task.controls[control_name]
    parts: list[tuple[str, TaskResult | CategoryResult]] = [(tr("all"), task)]
    for at, axis in enumerate(task.categories):
        prefix = f"{axis_name(axis, task.file)} " if at else ""
        parts += [(f"{prefix}{name}", part) for name, part, _ in in_reading_order(task, axis)]
    rows = []
    for name, part in parts:
        if result := part.controls.get(control_name):
            with_evidence = part.metrics[result.metric]
            gain = formatting.gap(result.gain, with_evidence.percent)
            items = f"{counted(part, with_evidence).n:,}"
            rows.append([name, items, formatting.score(with_evidence), formatting.score(result.without), gain])
            if finding.follows_text:
                rows[-1].append(formatting.score(result.follows_text) if result.follows_text else "")
    control = CONTROLS[control_name]
    lower_is_better = finding.without.higher_is_better is False
    change = tr("change") if lower_is_better else tr("gain")  # A rise in a loss is no gain.
    title = tr("{control} control", control=tr(control.label))
    header = [title, tr("items"), tr("as given"), tr(control.name), formatting.tagged(change, [tr("95% interval")])]
    if finding.follows_text:
        header.append(tr("follows text"))
    return Table(header, rows)


def answers_given(task: TaskResult) -> dict[str, int]:
    """How often each label was given: letters in order or yes before no, and `unparsed` last."""
    labels = {label for right, given in task.confusion.items() for label in (right, *given)}
    ordered = sorted(labels, key=lambda label: (label == "unparsed", label == "no", label))
    return {label: sum(given.get(label, 0) for given in task.confusion.values()) for label in ordered}


def confusion_table(task: TaskResult) -> Table:
    totals = answers_given(task)
    said = [
        tr("unparsed") if label == "unparsed" else tr("said {label}", label=formatting.answer_label(label))
        for label in totals
    ]
    header = [tr("right answer"), *said]
    rows = []
    for right in sorted(task.confusion, key=lambda label: label == "no"):
        rows.append([formatting.answer_label(right), *(f"{task.confusion[right].get(label, 0):,}" for label in totals)])
    rows.append([tr("share"), *(f"{total / task.n:.0%}" for total in totals.values())])
    return Table(header, rows)
