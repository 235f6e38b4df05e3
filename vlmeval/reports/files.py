"""Write a run's report.md, scores.csv and report.html."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from vlmeval.reports import tables, terminal
from vlmeval.reports.html import run_page
from vlmeval.reports.tables import Table
from vlmeval.reports.wording import markdown, markdown_table, printable
from vlmeval.runs.folder import write_file
from vlmeval.runs.results import COLUMNS, Results, rows


def write_reports(results: Results) -> None:
    write_file(results.folder / "report.md", "\n\n".join(_markdown_blocks(results)) + "\n")
    write_file(results.folder / "scores.csv", spreadsheet([*COLUMNS, "unit"], _score_rows(results)))
    write_file(results.folder / "report.html", run_page(results))


def as_markdown(table: Table) -> str:
    return markdown_table(table.header, table.rows)


def publish_tables(sections: Mapping[str, Table], warnings: Sequence[str], path: Path) -> None:
    """Show titled tables and warnings, and write the same as Markdown."""
    blocks = [f"### {markdown(title)}\n\n{as_markdown(table)}" for title, table in sections.items()]
    write_file(path, "\n\n".join([*blocks, *(f"- {markdown(warning)}" for warning in warnings)]) + "\n")
    for title, table in sections.items():
        terminal.say()
        terminal.say(title, "bold")
        terminal.show_table(table)
    terminal.say()
    terminal.show_warnings(warnings)


def _markdown_blocks(results: Results) -> Iterator[str]:
    yield f"## {markdown(results.model['name'])}"
    yield markdown(f"{tables.model_sentence(results.model)}. Evaluated with vlmeval {results.environment['vlmeval']}.")
    yield from map(markdown, results.model["warnings"])
    yield as_markdown(tables.overview_table(results.tasks))
    for name, task in results.tasks.items():
        yield f"### {markdown(tables.task_label(name, task))}"
        yield markdown(f"{task['summary']}: {tables.counts_sentence(task)}. {tables.spread_sentence(task)}")
        if task["warnings"]:
            yield "\n".join(f"- {markdown(warning)}" for warning in task["warnings"])
        if task["metrics"]:
            yield as_markdown(tables.metrics_table(task))
        for axis in task["categories"]:
            yield from map(
                as_markdown, filter(None, [tables.category_table(task, axis), tables.category_details(task, axis)])
            )
        if "blind" in task:
            yield from (markdown(task["blind"]["verdict"]), as_markdown(tables.blind_table(task)))
        yield markdown(f"Signature: {task['signature']}")


def _score_rows(results: Results) -> Iterator[list[object]]:
    for row in rows(results):
        metrics = results.tasks[row["task"]]["metrics"]
        figure = metrics.get(row["metric"]) or metrics.get(row["metric"].partition("_")[2], {})  # As in gain_acc.
        scale = 100 if figure.get("percent") else 1
        figures = ["" if row[name] is None else float(f"{row[name] * scale:.6g}") for name in COLUMNS[6:]]
        yield [*(row[name] for name in COLUMNS[:6]), *figures, "percent" if scale == 100 else ""]


def spreadsheet(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    """CSV for Excel: a byte-order mark keeps Chinese intact, and a quote mark keeps text from being a formula."""

    def safe(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "'" * cell.lstrip().startswith(tuple("=+-@＝＋－＠")) + printable(cell)

    buffer = io.StringIO()
    csv.writer(buffer).writerows([header, *([safe(cell) for cell in line] for line in lines)])
    return "\ufeff" + buffer.getvalue()
