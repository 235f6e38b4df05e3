"""Tables to be taken into a thesis with \\input."""

import re
from collections.abc import Iterable, Sequence

from vlmeval.reports.files import document
from vlmeval.reports.formatting import one_line
from vlmeval.reports.model_table import Cell, Grid, Row
from vlmeval.reports.table_files.paper import Page, name_lines, pages

_NEEDS = r"% Needs \usepackage{booktabs,graphicx}. With Chinese in it, use \usepackage{ctex} too, and xelatex."
_ESCAPES = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row it would be an argument of the line break before it.
    "*": "{*}",
    "–": "--",
    "−": "$-$",
    "±": r"$\pm$",
    "Δ": r"$\Delta$",
    "↓": r"$\downarrow$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
}


def render(grids: Iterable[Grid]) -> str:
    return document([_NEEDS, *(_table(page) for grid in grids for page in pages(grid))])


def _table(page: Page) -> str:
    grid = page.grid
    titles = [_lines(list(map(_text, title)), "c" if at else "l") for at, title in enumerate(grid.header)]
    between_rows = "\n\\addlinespace[2pt]\n" if page.stacked else "\n"
    groups = [between_rows.join(_row(row, page.stacked) for row in group) for group in grid.groups]
    lines = [
        r"\begin{table}[htbp]",
        rf"\centering\caption{{{_text(grid.caption)}}}\smallskip",
        rf"\linespread{{1}}\small\setlength{{\tabcolsep}}{{{3 if page.stacked else 5}pt}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # Only ever smaller.
        rf"\begin{{tabular}}{{l{'c' * (len(titles) - 1)}}}",
        r"\toprule",
        " & ".join(titles) + r" \\",
        r"\midrule",
        "\n\\addlinespace\n".join(groups),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize\raggedright {_text(' '.join(grid.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _row(row: Row, stacked: bool) -> str:
    name, *cells = row
    lines = list(map(_text, name_lines(name.text, stacked)))
    lines[-1] += _sign(name)
    return " & ".join([_lines(lines, "l"), *(_cell(cell, stacked) for cell in cells)]) + r" \\"


def _cell(cell: Cell, stacked: bool) -> str:
    score = (rf"\textbf{{{_text(cell.text)}}}" if cell.bold else _text(cell.text)) + _sign(cell)
    if not cell.spread:
        return score
    spread = r"{\scriptsize " + _text(cell.spread).replace(" ", r"\,") + "}"
    return _lines([score, spread], "c") if stacked else rf"{score}\,{spread}"


def _sign(cell: Cell) -> str:
    return rf"\textsuperscript{{{_text(cell.sign)}}}" if cell.sign else ""


def _lines(lines: Sequence[str], alignment: str) -> str:
    if len(lines) == 1:
        return lines[0]
    return rf"\begin{{tabular}}[t]{{@{{}}{alignment}@{{}}}}" + r"\\[-2pt]".join(lines) + r"\end{tabular}"


def _text(text: str) -> str:
    """Other people's text stays text, and two hyphens stay two."""
    parts = re.split("(?<=-)(?=-)", one_line(text))
    return "{}".join(part.translate(str.maketrans(_ESCAPES)) for part in parts)
