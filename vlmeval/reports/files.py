"""Write a run's report.md, scores.csv and report.html, and a comparison's files."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.reports import explanations, highlights, notes, tables, terminal
from vlmeval.reports.formatting import markdown, markdown_table, printable, without_folders
from vlmeval.reports.html import run_page
from vlmeval.reports.rows import COLUMNS, run_rows
from vlmeval.reports.tables import Table
from vlmeval.store.files import read_json, write_record, write_report
from vlmeval.store.folder import RunFolder
from vlmeval.store.outputs import Comparison
from vlmeval.store.overwrite_guard import claim_comparison, digest
from vlmeval.store.results import RunResults, TaskResult

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_reports(folder: RunFolder, results: RunResults) -> None:
    write_report(folder.path / "report.md", document(_markdown_blocks(results)))
    write_report(folder.path / "scores.csv", spreadsheet([*COLUMNS, "unit"], _csv_rows(results)))
    write_report(folder.path / "report.html", run_page(folder, results))


def write_comparison(
    comparison: Comparison, folder: Path, files: Mapping[str, str | bytes], pages: Mapping[str, str]
) -> None:
    """`files` are its tables and figures. comparison.json lists them, so that the next one knows them for ours."""
    record = folder / "comparison.json"
    ours = claim_comparison(folder, files)
    earlier = read_json(record).get("digests", {}) if ours else {}
    kept = [name for name in ours if name not in files and not write_report(folder / name, None)]
    digests = {name: digest(content) for name, content in files.items()}
    write_record(record, replace(comparison, files=list(files), digests=digests))
    kept += [name for name, content in {**files, **pages}.items() if not write_report(folder / name, content)]
    if unchanged := {name: earlier[name] for name in kept if name in earlier}:  # Or they would seem to be edited.
        write_record(record, replace(comparison, files=list(digests | unchanged), digests=digests | unchanged))


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_markdown(table: Table) -> str:
    rule = ["---"] * len(table.header)
    rows = [map(markdown, row) for row in table.rows]
    return markdown_table([map(markdown, table.header), rule, *rows])


def publish_tables(sections: Mapping[str, Table], warnings: Sequence[str | Notice], path: Path) -> None:
    """Show titled tables and warnings, and write the same as Markdown."""
    blocks = [f"### {markdown(title)}\n\n{as_markdown(table)}" for title, table in sections.items()]
    write_report(path, document([*blocks, bullets(map(tr, warnings))]))
    for title, table in sections.items():
        terminal.say()
        terminal.say(title, "bold")
        terminal.show_table(table)
    terminal.say()
    terminal.show_warnings(warnings)


def bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown(without_folders(line))}" for line in lines)


def explained(lines: Mapping[str, str]) -> str:
    return bullets(tr("{name}: {text}", name=metric, text=line) for metric, line in lines.items())


def _markdown_blocks(results: RunResults) -> Iterator[str]:
    yield f"## {markdown(results.name)}"
    described = notes.model(results.model, results.tasks.values())
    yield markdown(
        tr("{model}. Evaluated with vlmeval {version}.", model=described, version=results.environment.vlmeval)
    )
    yield bullets(map(tr, results.notices))
    yield bullets(highlights.sentences(results))
    yield as_markdown(tables.overview_table(results.tasks))
    for name, task in results.tasks.items():
        yield from _task_blocks(name, task)


def _task_blocks(name: str, task: TaskResult) -> Iterator[str]:
    yield f"### {markdown(tables.task_label(name, task))}"
    yield markdown(tr(" ").join([notes.heading(task), *notes.on_the_task(task)]))
    yield bullets(map(tr, task.notices))
    if task.metrics:
        yield as_markdown(tables.metrics_table(task))
        yield explained(explanations.of_task(task))
    for axis in task.categories:
        yield as_markdown(tables.category_table(task, axis))
        if details := tables.category_details(task, axis):
            yield as_markdown(details)
    for control, finding in task.controls.items():
        yield markdown(tr(finding.notice))
        yield as_markdown(tables.control_table(task, control))
    yield markdown(notes.settings(task))
    yield markdown(tr("Signature: {signature}", signature=task.signature))


def _csv_rows(results: RunResults) -> Iterator[list[object]]:
    for row in run_rows(results):
        yield [*row.place, *csv_numbers(row.numbers, row.percent), "percent" if row.percent else ""]


def csv_numbers(numbers: Iterable[float | None], percent: bool) -> list[float | str]:
    """To six significant digits. What was not measured is an empty cell."""
    scale = 100 if percent else 1
    return ["" if number is None else float(f"{number * scale:.6g}") for number in numbers]


def spreadsheet(header: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    """CSV for Excel: a byte-order mark keeps Chinese intact, and a quote mark keeps text from being a formula."""

    def safe(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        return "'" + printable(cell) if cell.lstrip().startswith(_FORMULA_STARTS) else printable(cell)

    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(header)
    for line in lines:
        writer.writerow(map(safe, line))
    return "\ufeff" + buffer.getvalue()
