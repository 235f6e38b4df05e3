"""What a run ends with on a terminal: its scores, the findings that matter, and where the report is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from vlmeval import notices
from vlmeval.controls import BLIND, WRONG_PICTURE
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.reports import explanations, formatting, highlights, notes, tables, terminal
from vlmeval.reports.tables import Table
from vlmeval.store.results import RunResults, TaskResult

_LINES = 30
_MOST_METRICS = 8
_SAID_BY_THE_TABLE = {
    kind.code
    for kind in (
        notices.AT_CHANCE,
        notices.BELOW_CHANCE,
        notices.WORSE_THAN_BASELINE,
        notices.NOT_ABOVE_BASELINE,
        notices.BASELINE_UNTESTED,
    )
}


def show(folder: Path, results: RunResults, verbose: bool = False) -> None:
    """Scores, findings and serious warnings are shown whatever room they take. The rest gets what is left."""
    training = [f"! {tr(notice)}" for notice in highlights.on_training_data(results)]
    _say_all(training, terminal.SERIOUS)
    if verbose:
        terminal.show_details(results)
    title = tr("{name}: {text}", name=results.name, text=notes.model(results.model, results.tasks.values()))
    if _all_partial(results):
        title = formatting.tagged(title, [tr("all partial")])
    asked = _how_asked(results)
    table = terminal.drawn(_scores(results))
    findings = [*highlights.sentences(results), *_findings(results)]
    serious = [f"! {line}" for line in _about(results, highlights.serious_warnings(results))]
    others = [] if verbose else [f"- {line}" for line in _notes(results)]

    # Three gaps, the line on what is left out, and the report's.
    room = _LINES - 5 - len(table) - _height([*training, title, asked, *findings, *serious])
    fitting = [line for at, line in enumerate(others) if _height(others[: at + 1]) <= room]
    room -= _height(fitting)
    for extra in () if verbose else _extras(results):
        if len(extra) <= room:
            table += extra
            room -= len(extra)

    terminal.say()
    terminal.say(title, "bold")
    terminal.say(asked, indent=2)
    print(*table, sep="\n")
    terminal.say()
    _say_all(findings)
    _say_all(fitting, "dim")
    _say_all(serious, terminal.SERIOUS)
    terminal.say()
    if left_out := len(others) - len(fitting):
        terminal.say(tr("--verbose shows each task in full. Notes not shown here: {count}.", count=left_out), "dim")
    elif not verbose:
        terminal.say(tr("--verbose shows each task in full."), "dim")
    terminal.say_path(tr("Report:"), folder / "report.html")


def _say_all(lines: Iterable[str], style: str = "") -> None:
    for line in lines:
        terminal.say(line, style, indent=2)


def _height(lines: Iterable[str]) -> int:
    return sum(len(terminal.lines(line, indent=2)) for line in lines)


def _only_task(results: RunResults) -> TaskResult | None:
    tasks = list(results.tasks.values())
    return tasks[0] if len(tasks) == 1 and tasks[0].metrics else None


def _how_asked(results: RunResults) -> str:
    if task := _only_task(results):
        return tr("{name}: {text}", name=tables.task_label(next(iter(results.tasks)), task), text=notes.counts(task))
    by_way = _grouped(results, lambda task: [notes.how_asked(task)])
    return tr("; ").join(
        tr("{name}: {text}", name=highlights.named(names, results.tasks), text=way) for way, names in by_way.items()
    )


def _scores(results: RunResults) -> Table:
    """A lone task has room for its other metrics."""
    if task := _only_task(results):
        table = tables.metrics_table(task)
        kept = [at < _MOST_METRICS or name == task.headline for at, name in enumerate(tables.distinct_metrics(task))]
        return replace(table, rows=[row for row, keep in zip(table.rows, kept, strict=True) if keep])
    shown = {name: _untagged(task) for name, task in results.tasks.items()} if _all_partial(results) else results.tasks
    table = tables.overview_table(shown)
    above = ["", *(row[0] for row in table.rows)]
    return replace(table, rows=[["" if row[0] == above[at] else row[0], *row[1:]] for at, row in enumerate(table.rows)])


def _all_partial(results: RunResults) -> bool:
    """Said once, in the title, that leaves each task one line."""
    return len(results.tasks) > 1 and all(task.status == "partial" for task in results.tasks.values())


def _untagged(task: TaskResult) -> TaskResult:
    return msgspec.structs.replace(task, status="complete")


def _extras(results: RunResults) -> Iterator[list[str]]:
    """The lines that follow a lone task's metrics, if they fit: what its headline means, and its categories."""
    if task := _only_task(results):
        if meaning := explanations.of_task(task).get(task.headline):
            yield terminal.lines(tr("{name}: {text}", name=task.headline, text=meaning), indent=2)
        for axis in list(task.categories)[:1]:
            yield terminal.drawn(tables.category_table(task, axis))


def _findings(results: RunResults) -> list[str]:
    """What was made up, what the controls showed beyond the use of the picture, and how a user's file was read."""

    def of_task(task: TaskResult) -> Iterator[str]:
        yield notes.made_up(task)
        if task.unscored:  # This is all that there is to say of it.
            yield notes.replies(task)
        for name, finding in task.controls.items():
            is_said = name in (WRONG_PICTURE.name, BLIND.name) and finding.notice.code in highlights.ON_THE_PICTURE
            if not is_said or _only_task(results):
                yield tr(finding.notice)
        yield notes.columns(task)

    return _about(results, _grouped(results, of_task))


def _notes(results: RunResults) -> list[str]:
    """What --limit did comes last, as the user asked for it, and the task is marked partial already."""

    def of_task(task: TaskResult, limited: bool) -> Iterator[str]:
        for notice in task.notices:
            is_said = notice.serious or notice.code in (*_SAID_BY_THE_TABLE, notices.TRAINING_LOSS.code)
            reason = notice.arguments.get("reason")
            if not is_said and (isinstance(reason, Notice) and reason.code == notices.LIMITED.code) == limited:
                yield tr(notice)

    return [
        *_about(results, _grouped(results, lambda task: of_task(task, limited=False))),
        *_about(results, _grouped(results, lambda task: of_task(task, limited=True))),
    ]


def _grouped(results: RunResults, texts: Callable[[TaskResult], Iterable[str]]) -> dict[str, list[str]]:
    """Each text once, with the tasks that have it."""
    names = defaultdict(list)
    for name, task in results.tasks.items():
        for text in filter(None, texts(task)):
            names[text].append(name)
    return names


def _about(results: RunResults, texts: dict[str, list[str]]) -> list[str]:
    """Each after the names of what it is about, if there are several tasks."""
    if len(results.tasks) == 1:
        return list(texts)
    return [
        tr("{name}: {text}", name=highlights.named(names, results.tasks), text=text) for text, names in texts.items()
    ]
