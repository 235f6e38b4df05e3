"""Results on a terminal or in a log, readable at 80 columns."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from vlmeval.languages import listed, tr
from vlmeval.languages.names import axis_name
from vlmeval.notices import Notice
from vlmeval.reports import explanations, notes, tables
from vlmeval.reports.formatting import printable
from vlmeval.reports.tables import Table
from vlmeval.reports.wrapping import wrapped
from vlmeval.scoring.extraction.text import is_chinese
from vlmeval.store.results import RunResults, TaskResult

SERIOUS = "bold red"
_MOST_ROWS = 12
_TABLE_LINES = 28  # For one task. With its heading and notes, that is about a screen.
_FRAME_LINES = 3  # A table's titles, the rule under them, and the gap above.


def say(text: object = "", style: str = "", indent: int = 0) -> None:
    console = Console(highlight=False)
    for line in lines(text, indent):
        console.print(Text(line, style))


def lines(text: object, indent: int = 0) -> list[str]:
    """As `say` breaks it. What follows a bullet's first line hangs under its text."""
    console = Console()
    whole = printable(text)
    bullet = whole[:2] if whole.startswith(("- ", "! ")) else ""
    body, width = whole[len(bullet) :], console.width - indent - len(bullet)
    # Rich breaks only at spaces, which would leave Chinese lines half empty.
    broken = wrapped(body, width) if is_chinese(body) else map(str, Text(body).wrap(console, width, overflow="fold"))
    return [" " * indent + (" " * len(bullet) if at else bullet) + line.rstrip() for at, line in enumerate(broken)]


def say_path(label: str, path: object) -> None:
    Console(highlight=False).print(Text(printable(f"{label} {path}")), soft_wrap=True)  # Unbroken, so it can be copied.


def show_table(table: Table, most: int | None = None) -> None:
    print(*drawn(table, most), sep="\n")


def drawn(table: Table, most: int | None = None) -> list[str]:
    rows = table.rows
    if most and len(rows) > most:
        omitted = [tr("({count} more in the report)", count=len(rows) - 10)] + [""] * (len(table.header) - 1)
        rows = [*rows[:5], omitted, *rows[-5:]]
    console = Console(highlight=False)
    used = [at for at in range(len(table.header)) if any(row[at] for row in rows)]
    # Before names are broken, the gaps shrink, and then the count of clusters goes. Each task's heading has it too.
    gap = 2 if _least_width(table.header, rows, used, gap=2) <= console.width else 1
    if _least_width(table.header, rows, used, gap) > console.width:
        used = [at for at in used if at != table.optional]
    padding = (0, gap - 1, 0, 0)
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=padding)
    for at in used:
        words = at < table.text_columns
        wraps = at == 0 or (words and max(len(row[at]) for row in rows) > 20)
        title = Text(printable(table.header[at]))
        shown.add_column(title, justify="left" if words else "right", no_wrap=not wraps, overflow="fold")
    for row in rows:
        shown.add_row(*(Text(printable(row[at])) for at in used))
    with console.capture() as captured:
        console.print(Padding(shown, (1, 0, 0, 2), expand=False))
    return [line.rstrip() for line in captured.get().splitlines()]


def _least_width(header: list[str], rows: list[list[str]], columns: list[int], gap: int) -> int:
    """With the indent, and with the first column wrapped at its spaces."""
    widths = []
    for at in columns:
        cells = [row[at] for row in (header, *rows)]
        unbroken = [word for cell in cells for word in cell.split()] if at == 0 else cells
        widths.append(max(map(cell_len, unbroken), default=0))
    return 2 + sum(widths) + gap * (len(columns) - 1)


def show_warnings(warnings: Iterable[str | Notice]) -> None:
    for warning in warnings:
        say(f"! {tr(warning)}", "yellow", indent=2)


def explain_metrics(lines: Mapping[str, str], explained: set[str]) -> None:
    """Each one once in a command. `explained` is added to."""
    for metric, line in lines.items():
        if metric not in explained:
            say(tr("{name}: {text}", name=metric, text=line), "dim", indent=2)
    explained.update(lines)


def show_details(results: RunResults) -> None:
    """Each task's tables and notes, which `--verbose` puts before the first screen."""
    explained: set[str] = set()
    for name, task in results.tasks.items():
        _show_task(name, task, explained)


def _show_task(name: str, task: TaskResult, explained: set[str]) -> None:
    say()
    say(tr("{name}: {text}", name=tables.task_label(name, task), text=notes.counts(task)), "bold")
    left_out = _show_tables(task)
    say()
    if left_out:
        say(tr("In the report only: {parts}.", parts=listed(left_out)), "dim", indent=2)
    explain_metrics(explanations.of_task(task, _MOST_ROWS), explained)
    verdicts = [tr(finding.notice) for finding in task.controls.values()]
    for note in (*verdicts, *notes.on_the_task(task)):
        say(note, indent=2)
    for notice in task.notices:
        say(f"{'!' if notice.serious else '-'} {tr(notice)}", SERIOUS if notice.serious else "", indent=2)


def _show_tables(task: TaskResult) -> list[str]:
    """As many as fit, and always the first axis. Gives the names of what is left to the report."""
    left_out = []
    room = _TABLE_LINES
    if task.metrics:
        table = tables.metrics_table(task)
        shown, rest = table.rows[:_MOST_ROWS], table.rows[_MOST_ROWS:]
        show_table(replace(table, rows=shown))
        room -= len(shown) + _FRAME_LINES
        if rest:
            left_out.append(tr("{count} more metrics", count=len(rest)))
    first_axis = axis_name(next(iter(task.categories), ""), task.file)
    for label, table in _breakdowns(task):
        # Once one does not fit, none of less weight takes its place.
        room -= min(len(table.rows), _MOST_ROWS) + _FRAME_LINES
        if room >= 0 or label == first_axis:
            show_table(table, _MOST_ROWS)
        else:
            left_out.append(label)
    return left_out


def _breakdowns(task: TaskResult) -> Iterator[tuple[str, Table]]:
    """Each with its name, and those that matter most first."""
    by_axis = [(axis_name(axis, task.file), tables.category_table(task, axis)) for axis in task.categories]
    yield from by_axis[:1]
    for control in task.controls:
        table = tables.control_table(task, control)
        yield table.header[0], table
    yield from by_axis[1:]
    for axis in task.categories:
        if details := tables.category_details(task, axis):
            yield tr("F1 by {axis}", axis=axis_name(axis, task.file)), details
