"""The rows that the terminal, Markdown and HTML reports all show."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vlmeval.reports import wording
from vlmeval.runs.summary import headline
from vlmeval.scoring.metrics import OFFICIAL

Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many columns at the left hold words; the rest hold figures."""


def _cells(figure: Entry) -> list[str]:
    return [wording.score(figure), wording.interval(figure), wording.chance(figure)]


def overview(tasks: Mapping[str, Entry]) -> list[tuple[str, Entry, str]]:
    """Each task's headline metric, and `acc_norm` too where it differs, since published tables often quote that."""
    rows = []
    for name, task in tasks.items():
        rows.append((name, task, headline(dict(task))))
        if "acc_norm" in task["metrics"] and task["metrics"]["acc_norm"] != task["metrics"].get("acc"):
            rows.append((name, task, "acc_norm"))
    return rows


def task_marks(task: Entry) -> list[str]:
    return [task["status"]] * (task["status"] != "complete") + ["model-judged"] * ("judge" in task["protocol"])


def task_label(name: str, task: Entry) -> str:
    return f"{name} ({', '.join(marks)})" if (marks := task_marks(task)) else name


def all_warnings(model: Entry, tasks: Mapping[str, Entry]) -> dict[str, list[str]]:
    """Each warning once, with what it is about. A blind control's verdict counts as one."""
    about: dict[str, list[str]] = {warning: [model["name"]] for warning in model["warnings"]}
    for name, task in tasks.items():
        for warning in filter(None, [task.get("blind", {}).get("verdict"), *task["warnings"]]):
            general = "Partial: only some of the items were run." if warning.startswith("Partial:") else warning
            if name not in about.setdefault(general, []):
                about[general].append(name)
    return about


def overview_table(tasks: Mapping[str, Entry]) -> Table:
    rows = []
    for name, task, metric in overview(tasks):
        figure = task["metrics"].get(metric, {})
        rows.append([task_label(name, task), wording.metric_label(metric, figure), f"{task['n']:,}", *_cells(figure)])
    return Table(["task", "metric", "items", "score", "95% interval", "chance"], rows, text_columns=2)


def distinct_metrics(task: Entry) -> dict[str, Entry]:
    """All metrics, less the published rule's if it gives just what our reading gives."""
    metrics = task["metrics"]
    ours = {name: figure for name, figure in metrics.items() if not name.startswith(OFFICIAL)}
    return ours if all(figure == ours.get(name.removeprefix(OFFICIAL)) for name, figure in metrics.items()) else metrics


def metrics_table(task: Entry) -> Table:
    rows = [[wording.metric_label(name, figure), *_cells(figure)] for name, figure in distinct_metrics(task).items()]
    return Table(["metric", "score", "95% interval", "chance"], rows)


def weakest_first(task: Entry, axis: str) -> list[tuple[str, Entry, Entry]]:
    """Each category with its headline figure. Strength is counted from chance, which may differ among them."""
    metric = headline(dict(task))
    parts = [(name, part, part["metrics"].get(metric, {})) for name, part in task["categories"][axis].items()]

    def strength(figure: Entry) -> float:
        if figure.get("value") is None:
            return float("inf")
        level = figure.get("chance", 0) if figure["percent"] else 0
        return float(
            (figure["value"] - level) / max(1 - level, 1e-9) * (-1 if figure["higher_is_better"] is False else 1)
        )

    return sorted(parts, key=lambda part: strength(part[2]))


def category_table(task: Entry, axis: str) -> Table:
    rows = [[name, f"{part['n']:,}", *_cells(figure)] for name, part, figure in weakest_first(task, axis)]
    return Table([axis, "items", headline(dict(task)), "95% interval", "chance"], rows)


def category_details(task: Entry, axis: str) -> Table | None:
    """The yes-no figures of each category, which accuracy alone would hide."""
    names = [name for name in ("precision", "recall", "f1", "yes_ratio") if name in task["metrics"]]
    if "f1" not in names:
        return None

    def cell(figure: Entry) -> str:
        low, high = (f"{100 * (figure.get(end) or 0):.0f}" for end in ("low", "high"))
        return f"{wording.score(figure)} ({low}-{high})" if figure else "-"

    parts = weakest_first(task, axis)
    return Table(
        [axis, *names], [[name, *(cell(part["metrics"].get(n, {})) for n in names)] for name, part, _ in parts]
    )


def blind_table(task: Entry) -> Table:
    parts = [("all", task)]
    for at, axis in enumerate(task["categories"]):
        parts += [(f"{axis} {name}" if at else name, part) for name, part, _ in weakest_first(task, axis)]
    rows = []
    for name, part in parts:
        if blind := part.get("blind"):
            seeing = part["metrics"][blind["metric"]]
            gain = wording.gap(blind["gain"], seeing["percent"])
            rows.append([name, f"{part['n']:,}", wording.score(seeing), wording.score(blind["without"]), gain])
    return Table(["blind control", "items", "picture", "blank", "gain (95% interval)"], rows)


def answer_spread(task: Entry) -> list[tuple[str, int, int]]:
    """Each label, how often it was given, and how often it was right to give it."""
    confusion = task.get("confusion", {})
    labels = {label for gold, given in confusion.items() for label in (gold, *given)}
    return [
        (label, sum(given.get(label, 0) for given in confusion.values()), sum(confusion.get(label, {}).values()))
        for label in sorted(labels, key=lambda label: (label == "unparsed", label == "no", label))
    ]


def confusion_table(task: Entry) -> Table:
    spread = [(label, given) for label, given, _ in answer_spread(task)]
    rows = [[gold, *(f"{given.get(label, 0):,}" for label, _ in spread)] for gold, given in task["confusion"].items()]
    rows.sort(key=lambda row: row[0] == "no")
    shares = ["share", *(f"{given / task['n']:.0%}" for _, given in spread)]
    return Table(
        ["right answer", *(label if label == "unparsed" else f"said {label}" for label, _ in spread)], [*rows, shares]
    )


def spread_sentence(task: Entry) -> str:
    shares = ", ".join(f"{label} {given / task['n']:.0%}" for label, given, _ in answer_spread(task))
    return f"Answers given: {shares}." if shares else ""


def counts_sentence(task: Entry) -> str:
    counts = task["counts"]
    parts = [f"{task['n']:,} items", *(f"{counts[key]:,} {key}" for key in ("unparsed", "error") if counts[key])]
    protocol = task["protocol"]
    parts += [
        protocol["method"],
        *(f"{key} {protocol[key]}" for key in ("chat", "shots", "window") if protocol.get(key)),
    ]
    return ", ".join(parts)


def model_sentence(model: Entry) -> str:
    detected = model.get("detected", {})
    size = f"{detected['parameters'] / 1e6:,.1f}M parameters" if "parameters" in detected else ""
    kind = detected.get("generation") or detected.get("class") or detected.get("format")
    return ", ".join(filter(None, [kind, size, model.get("settings", {}).get("dtype"), f"id {model['identity'][:8]}"]))
