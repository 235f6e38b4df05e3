"""A comparison's tables as files, with a module for each format."""

from vlmeval.reports import explanations, model_table
from vlmeval.reports.files import document, explained
from vlmeval.reports.table_files import latex, long_csv, markdown
from vlmeval.store.outputs import Comparison


def render(comparison: Comparison) -> dict[str, str | bytes]:
    """By their names, which `store/overwrite_guard.py` must know too."""
    from vlmeval.reports.table_files import excel, word  # Their libraries are slow to import.

    table = model_table.wide(comparison)
    details = list(model_table.details(comparison))
    metrics = explained(explanations.of_comparison(comparison))
    return {
        "table.md": document([markdown.render(table)]),
        "table.tex": latex.render([table]),
        "table.docx": word.render(table),
        "table.xlsx": excel.render(table),
        "table.csv": long_csv.render(comparison),
        "details.md": document([*map(markdown.render, details), metrics]),
        "details.tex": latex.render(details),
    }
