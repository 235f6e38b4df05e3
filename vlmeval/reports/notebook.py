"""Results and comparisons as a notebook or Python's prompt shows them."""

from collections.abc import Iterable, Iterator
from html import escape

from rich.cells import cell_len

from vlmeval.languages import tr
from vlmeval.notices import merged_by_task
from vlmeval.reports import comparison as compared
from vlmeval.reports import model_table, notes, tables
from vlmeval.reports.formatting import one_line
from vlmeval.reports.tables import Table
from vlmeval.store.outputs import Comparison
from vlmeval.store.results import RunResults

Block = str | Table


def of_results(results: RunResults) -> Iterator[Block]:
    yield tr("{name}: {text}", name=results.name, text=notes.model(results.model, results.tasks.values()))
    yield tables.overview_table(results.tasks)
    yield from (f"! {tr(notice)}" for notice in results.notices)
    for name, task in results.tasks.items():
        yield from ("! " + tr("{name}: {text}", name=name, text=tr(notice)) for notice in task.notices)


def of_comparison(comparison: Comparison) -> Iterator[Block]:
    """Whole tasks only. The pages have the categories."""
    grid = model_table.wide(comparison)
    cells = [[_plain(cell) for cell in row] for row in grid.rows]
    yield Table([" ".join(lines) for lines in grid.header], cells)
    yield tr(" ").join(grid.notes)
    yield compared.scores_table(comparison)
    shown = []
    for name, task in compared.with_average(comparison):
        for pair in task.pairs:
            rows = [row for row in pair.rows if not row.axis]
            shown += rows
            yield compared.title(name, task, pair)
            yield compared.pair_table(task, pair, rows)
    yield from filter(None, (compared.key(comparison), compared.why_undecided(shown), compared.scope(comparison)))
    yield from (f"! {tr(notice)}" for notice in merged_by_task(comparison.notices))


def _plain(cell: model_table.Cell) -> str:
    return f"{cell.text}{cell.sign} {cell.spread}".strip()


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(_text_table(block) if isinstance(block, Table) else one_line(block) for block in blocks)


def _text_table(table: Table) -> str:
    lines = [list(map(one_line, row)) for row in (table.header, *table.rows)]
    for at in range(len(table.header)):
        width = max(cell_len(line[at]) for line in lines)
        for line in lines:
            room = " " * (width - cell_len(line[at]))
            line[at] = line[at] + room if at < table.text_columns else room + line[at]
    return "\n".join("  " + "  ".join(line).rstrip() for line in lines)


def as_html(blocks: Iterable[Block]) -> str:
    parts = [_html_table(one) if isinstance(one, Table) else f"<p>{escape(one_line(one))}</p>" for one in blocks]
    # Jupyter would otherwise read what stands between two "$" as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _html_table(table: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        sides = ["left" if at < table.text_columns else "right" for at in range(len(cells))]
        tagged = (
            f'<{tag} style="text-align:{side}">{escape(one_line(cell))}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(tagged)}</tr>"

    body = "".join(line("td", row) for row in table.rows)
    return f"<table><thead>{line('th', table.header)}</thead><tbody>{body}</tbody></table>"
