"""A table as Markdown."""

from vlmeval.reports.formatting import markdown, markdown_table
from vlmeval.reports.model_table import Cell, Grid


def render(grid: Grid) -> str:
    header = [markdown(" ".join(title)) for title in grid.header]
    rule = ["---", *["--:"] * (len(header) - 1)]
    table = markdown_table([header, rule, *(map(_cell, row) for row in grid.rows)])
    notes = "\n".join(f"- {markdown(note)}" for note in grid.notes)
    return f"### {markdown(grid.caption)}\n\n{table}\n\n{notes}"


def _cell(cell: Cell) -> str:
    text = f"**{cell.text}**" if cell.bold else markdown(cell.text)
    sign = f"<sup>{cell.sign}</sup>" if cell.sign.isalpha() else markdown(cell.sign)
    return f"{text}{sign} {cell.spread}".strip()
