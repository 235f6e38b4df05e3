"""The rows and sentences that the terminal, Markdown and HTML reports all show."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from vlmeval import notices
from vlmeval.controls import CONTROLS
from vlmeval.reports import wording
from vlmeval.scoring.metrics import OFFICIAL
from vlmeval.store.format import CategoryResult, Clusters, Figure, ModelRecord, RunResults, TaskResult

CLUSTER_TITLES = ("pictures", "groups", "clusters")
_ABOUT_REPLIES = {"reply_length": " characters", "ended": "% ended by themselves", "loops": "% loop"}


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many columns at the left hold words; the rest hold figures."""


class Counted(Protocol):
    @property
    def n(self) -> int: ...

    @property
    def clusters(self) -> Clusters | None: ...


def with_counts(table: Table, parts: Sequence[Counted | None]) -> Table:
    """Put each row's number of items before its figures, and its number of clusters too, if any row has fewer."""
    at = table.text_columns
    kinds = {part.clusters.kind for part in parts if part and part.clusters and part.clusters.count < part.n}
    titles = ["items", *kinds] if len(kinds) < 2 else ["items", "clusters"]
    rows = []
    for row, part in zip(table.rows, parts, strict=True):
        items = f"{part.n:,}" if part else ""
        clusters = f"{part.clusters.count:,}" if part and part.clusters and part.clusters.kind in kinds else ""
        counts = [items, clusters] if kinds else [items]
        rows.append([*row[:at], *counts, *row[at:]])
    return Table([*table.header[:at], *titles, *table.header[at:]], rows, at)


def figure_titles(score: str = "score") -> list[str]:
    return [score, "95% interval", "baseline", "beats it"]


def figure_cells(figure: Figure | None) -> list[str]:
    return [wording.score(figure), wording.interval(figure), wording.baseline(figure), wording.beats(figure)]


def overview(tasks: Mapping[str, TaskResult]) -> list[tuple[str, TaskResult, str]]:
    """Each task's headline, and where they differ `acc_norm`, which published tables often quote, and `match`."""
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
        tags.append(task.status)
    if task.protocol.judge:
        tags.append("model-judged")
    return tags


def task_label(name: str, task: TaskResult) -> str:
    return wording.tagged(name, task_tags(task))


def verdicts(task: TaskResult) -> list[str]:
    return [control.verdict for control in task.by_control.values()]


def all_warnings(results: RunResults) -> dict[str, list[str]]:
    """Each warning once, with what it is about. A control's verdict counts as one."""
    about = {str(notice): [results.model.name] for notice in results.model.notices}
    for name, task in results.tasks.items():
        warnings = verdicts(task)
        for notice in task.notices:
            # Each task has its own figures for being partial, and they would fill the list.
            warnings.append(str(notices.PARTIAL_IN_BRIEF() if notice.code == notices.PARTIAL.code else notice))
        for warning in dict.fromkeys(warnings):
            about.setdefault(warning, []).append(name)
    return about


def overview_table(tasks: Mapping[str, TaskResult]) -> Table:
    rows = []
    for name, task, metric in overview(tasks):
        figure = task.metrics.get(metric)
        label = wording.metric_label(metric, figure)
        cells = [wording.NO_SCORE, "", "", ""] if task.unscored else figure_cells(figure)
        rows.append([task_label(name, task), label, *cells])
    table = Table(["task", "metric", *figure_titles()], rows, text_columns=2)
    return with_counts(table, [task for _, task, _ in overview(tasks)])


def _distinct_metrics(task: TaskResult) -> dict[str, Figure]:
    """All metrics, less the published rule's if it gives just what our reading gives."""
    ours = {name: figure for name, figure in task.metrics.items() if not name.startswith(OFFICIAL)}
    pairs = [(figure, ours.get(name.removeprefix(OFFICIAL))) for name, figure in task.metrics.items()]
    agree = all(
        own and (figure.value, figure.low, figure.high) == (own.value, own.low, own.high) for figure, own in pairs
    )
    return ours if agree else task.metrics


def metrics_table(task: TaskResult) -> Table:
    rows = []
    for name, figure in _distinct_metrics(task).items():
        rows.append([wording.metric_label(name, figure), *figure_cells(figure)])
    return Table(["metric", *figure_titles()], rows)


def weakest_first(task: TaskResult, axis: str) -> list[tuple[str, CategoryResult, Figure | None]]:
    """Each category with its headline figure."""
    parts = [(name, part, part.metrics.get(task.headline)) for name, part in task.categories[axis].items()]
    return sorted(parts, key=lambda part: _strength(part[2]))


def _strength(figure: Figure | None) -> float:
    """Counted from chance, which may differ among categories."""
    if figure is None or figure.value is None:
        return math.inf
    level = figure.chance if figure.percent and figure.chance else 0
    strength = (figure.value - level) / max(1 - level, 1e-9)
    return -strength if figure.higher_is_better is False else strength


def category_table(task: TaskResult, axis: str) -> Table:
    categories = weakest_first(task, axis)
    rows = [[name, *figure_cells(figure)] for name, _, figure in categories]
    table = Table([axis, *figure_titles(task.headline)], rows)
    return with_counts(table, [part for _, part, _ in categories])


def category_details(task: TaskResult, axis: str) -> Table | None:
    """The yes-no figures of each category, which accuracy alone would hide."""
    metrics = [name for name in ("precision", "recall", "f1", "yes_ratio") if name in task.metrics]
    if "f1" not in metrics:
        return None

    def cell(figure: Figure | None) -> str:
        if figure is None:
            return "-"
        return f"{wording.score(figure)} ({100 * (figure.low or 0):.0f}-{100 * (figure.high or 0):.0f})"

    rows = []
    for name, part, _ in weakest_first(task, axis):
        rows.append([name, *(cell(part.metrics.get(metric)) for metric in metrics)])
    return Table([axis, *metrics], rows)


def control_table(task: TaskResult, control_name: str) -> Table:
    parts: list[tuple[str, TaskResult | CategoryResult]] = [("all", task)]
    for at, axis in enumerate(task.categories):
        prefix = f"{axis} " if at else ""
        parts += [(f"{prefix}{name}", part) for name, part, _ in weakest_first(task, axis)]
    rows = []
    for name, part in parts:
        if result := part.by_control.get(control_name):
            with_evidence = part.metrics[result.metric]
            gain = wording.gap(result.gain, with_evidence.percent)
            rows.append([name, f"{part.n:,}", wording.score(with_evidence), wording.score(result.without), gain])
            if task.by_control[control_name].follows_text:
                rows[-1].append(wording.score(result.follows_text) if result.follows_text else "")
    control = CONTROLS[control_name]
    lower_is_better = task.by_control[control_name].without.higher_is_better is False
    change = "change" if lower_is_better else "gain"  # A rise in a loss is no gain.
    header = [f"{control.label} control", "items", "as given", control.name, f"{change} (95% interval)"]
    return Table([*header, "follows text"][: len(rows[0])], rows)


def _answers_given(task: TaskResult) -> dict[str, int]:
    """How often each label was given: letters in order or yes before no, and `unparsed` last."""
    labels = {label for right, given in task.confusion.items() for label in (right, *given)}
    ordered = sorted(labels, key=lambda label: (label == "unparsed", label == "no", label))
    return {label: sum(given.get(label, 0) for given in task.confusion.values()) for label in ordered}


def confusion_table(task: TaskResult) -> Table:
    totals = _answers_given(task)
    header = ["right answer", *(label if label == "unparsed" else f"said {label}" for label in totals)]
    rows = []
    for right in sorted(task.confusion, key=lambda label: label == "no"):
        rows.append([right, *(f"{task.confusion[right].get(label, 0):,}" for label in totals)])
    rows.append(["share", *(f"{total / task.n:.0%}" for total in totals.values())])
    return Table(header, rows)


def spread_sentence(task: TaskResult) -> str:
    shares = ", ".join(f"{label} {total / task.n:.0%}" for label, total in _answers_given(task).items())
    return f"Answers given: {shares}." if shares else ""


def replies_sentence(task: TaskResult) -> str:
    """As in `Replies: 41 characters (38 to 44), 95% ended by themselves (88 to 98), 2% loop (1 to 7).`"""
    parts = []
    for name, figure in task.replies.items():
        scale = 100 if figure.percent else 1
        value, low, high = (f"{(end or 0) * scale:,.0f}" for end in (figure.value, figure.low, figure.high))
        parts.append(value + _ABOUT_REPLIES[name] + ("" if figure.low is None else f" ({low} to {high})"))
    return f"Replies: {', '.join(parts)}." if parts else ""


def baseline_sentence(task: TaskResult) -> str:
    """As in `The baseline is always the longest choice for acc. Chance is 25.0%.`"""
    by_rule = defaultdict(list)
    for name, figure in task.metrics.items():
        if figure.baseline_rule:
            by_rule[figure.baseline_rule].append(name)
    if not by_rule:
        return ""
    rules = [f"{notices.rule(rule)} for {' and '.join(names)}" for rule, names in by_rule.items()]
    first = task.metrics[task.headline]
    chance = f" Chance is {wording.chance(first)}." if first.chance and first.chance != first.baseline else ""
    return f"The baseline is {'; '.join(rules)}.{chance}"


def unread_sentence(task: TaskResult) -> str:
    causes = ", ".join(f"{cause} {count:,}" for cause, count in task.unread.items())
    by_match_alone = sum(task.unread.values()) > task.counts.unparsed
    return f"Unread {'by match' if by_match_alone else 'replies'}: {causes}." if causes else ""


def columns_sentence(task: TaskResult) -> str:
    uses = [column if column.casefold() == use else f"{column} ({use})" for column, use in task.columns.items()]
    return f"Columns: {', '.join(uses)}." if uses else ""


def remarks(task: TaskResult) -> list[str]:
    return list(
        filter(
            None,
            [
                baseline_sentence(task),
                spread_sentence(task),
                replies_sentence(task),
                unread_sentence(task),
                columns_sentence(task),
            ],
        )
    )


def counts_sentence(task: TaskResult) -> str:
    faults = {"unparsed": task.counts.unparsed, "error": task.counts.error}
    asking = {
        "chat": task.protocol.chat,
        "thinking": task.protocol.thinking,
        "shots": task.protocol.shots,
        "window": task.protocol.window,
    }
    parts = [wording.items(task.n, task.clusters)]
    parts += [f"{count:,} {name}" for name, count in faults.items() if count]
    parts.append(task.protocol.method)
    parts += [f"{name} {value}" for name, value in asking.items() if value]
    return ", ".join(parts)


def settings_sentence(task: TaskResult) -> str:
    """The options that changed the model's answers, as in `Settings: dtype float32, processor max_pixels=50176.`"""
    parts = []
    for name, value in task.settings.items():
        if name not in ("template", "config"):  # Those come from the model's files.
            shown = " ".join(f"{key}={one}" for key, one in value.items()) if isinstance(value, dict) else value
            parts.append(f"{name} {shown}")
    return f"Settings: {', '.join(parts)}." if parts else ""


def model_sentence(model: ModelRecord, tasks: Iterable[TaskResult] = ()) -> str:
    """A folder's tasks may have run in different precisions, and then it names them all."""
    kind = model.fact("generation") or model.fact("class") or model.fact("format")
    size = f"{model.fact('parameters') / 1e6:,.1f}M parameters" if model.fact("parameters") else ""
    dtypes = [task.settings.get("dtype") for task in tasks] or [model.setting("dtype")]
    precision = " and ".join(filter(None, dict.fromkeys(dtypes)))
    return ", ".join(filter(None, [kind, size, precision, f"id {model.identity[:8]}"]))
