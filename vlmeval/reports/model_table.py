"""Models by task and by category, as Markdown, CSV and LaTeX."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vlmeval.languages import tr
from vlmeval.reports import wording
from vlmeval.reports.files import document, explanations, spreadsheet
from vlmeval.reports.wording import markdown, printable
from vlmeval.store.outputs import ComparedTask, Comparison, RunScore, Standings

_CSV_COLUMNS = (
    *("task", "axis", "category", "metric", "run", "n", "value", "low", "high"),
    *("baseline", "beats_baseline", "mark", "unit", "status"),
)
_LATEX_COLUMNS, _LATEX_ROWS = 4, 36  # What fits an A4 page. A larger table is written in parts.
_LATEX_ESCAPES = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row it would be an argument of the line break before it.
    "*": "{*}",
    "↓": r"$\downarrow$",
}

Cell = RunScore | str | None


@dataclass(frozen=True)
class Grid:
    caption: str
    header: list[str]
    rows: list[tuple[str, list[Cell]]]
    """Each with its name."""
    last_row_apart: bool = False


def key() -> str:
    return tr(
        "Bold is the best. † is not distinguishable from it, by a paired test at 5%. In brackets is the 95% interval. "
        "The baseline is the best rule that knows nothing."
    )


def label(name: str, task: ComparedTask) -> str:
    tags = []
    if any(score and score.partial for score in task.scores):
        tags.append(tr("partial"))
    if task.model_judged:
        tags.append(tr("model-judged"))
    return wording.tagged(name, tags)


def metric_of(task: ComparedTask) -> str:
    """With its unit, as in `acc, %`."""
    first = next(filter(None, task.scores))
    return wording.metric_label(task.metric, first) + (", %" if first.percent else "")


def grids(comparison: Comparison) -> Iterator[Grid]:
    labels = [run.label for run in comparison.runs]
    tasks = comparison.tasks
    titles = [f"{label(name, task)}\n{metric_of(task)}" for name, task in tasks.items()]
    rows: list[tuple[str, list[Cell]]] = [
        (run, [task.scores[at] for task in tasks.values()]) for at, run in enumerate(labels)
    ]
    rows.append((tr("baseline"), [_baseline(task.scores) for task in tasks.values()]))
    yield Grid(tr("Models by task"), [tr("model"), *titles], rows, last_row_apart=True)

    for name, task in tasks.items():
        for axis, parts in task.by_axis().items():
            caption = tr("{task}: {metric} by {axis}", task=label(name, task), metric=metric_of(task), axis=axis)
            rows = [(part.category, [*part.scores, _baseline(part.scores)]) for part in parts]
            yield Grid(caption, [axis, *labels, tr("baseline")], rows)


def _baseline(scores: Sequence[RunScore | None]) -> str:
    """It may differ among runs, with their tokenizers."""
    known = [score for score in scores if score and score.level is not None]
    levels = [wording.number(score.level, score.percent) for score in sorted(known, key=lambda one: one.level or 0)]
    return "–".join(dict.fromkeys(levels[:1] + levels[-1:]))


def _parts(score: RunScore) -> tuple[str, str]:
    value = wording.number(score.value, score.percent) or "–"
    low, high = (wording.number(end, score.percent) for end in (score.low, score.high))
    return value, f"[{low}, {high}]" if low else ""


# Markdown


def as_markdown(comparison: Comparison) -> str:
    blocks = []
    for grid in grids(comparison):
        header = list(map(markdown, grid.header))
        rule = ["---", *["--:"] * (len(header) - 1)]
        rows = [[markdown(name), *map(_markdown_cell, cells)] for name, cells in grid.rows]
        table = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *rows))
        blocks += [f"### {markdown(grid.caption)}", table]
    metrics = [task.metric for task in comparison.tasks.values()]
    return document([*blocks[:2], markdown(key()), explanations(metrics), *blocks[2:]])


def _markdown_cell(cell: Cell) -> str:
    if not isinstance(cell, RunScore):
        return cell or "–"
    value, interval = _parts(cell)
    marked = {"best": f"**{value}**", "tied": f"{value}†"}.get(cell.mark, value)
    return f"{marked} {interval}".strip()


# CSV


def as_csv(comparison: Comparison) -> str:
    lines = []
    for name, task in comparison.tasks.items():
        for part in (Standings(axis="", category="", scores=task.scores), *task.categories):
            for run, score in zip(comparison.runs, part.scores, strict=True):
                if score:
                    lines.append([name, part.axis, part.category, task.metric, run.label, *_csv_cells(score)])
    return spreadsheet(_CSV_COLUMNS, lines)


def _csv_cells(score: RunScore) -> list[object]:
    scale = 100 if score.percent else 1
    ends = (score.value, score.low, score.high, score.level)
    numbers = ["" if number is None else float(f"{number * scale:.6g}") for number in ends]
    beats = {True: "yes", False: "no", None: ""}[score.beats_baseline]
    unit = "percent" if score.percent else ""
    return [score.n, *numbers, beats, score.mark, unit, "partial" if score.partial else "complete"]


# LaTeX


def as_latex(comparison: Comparison) -> str:
    """To be taken into a thesis with \\input."""
    blocks = [
        r"% Needs \usepackage{booktabs}. With Chinese in it, use \usepackage{ctex} too, and compile with xelatex."
    ]
    for grid in grids(comparison):
        for first_column in range(0, len(grid.header) - 1, _LATEX_COLUMNS):
            for first_row in range(0, len(grid.rows), _LATEX_ROWS):
                columns = slice(first_column, first_column + _LATEX_COLUMNS)
                rows = [(name, cells[columns]) for name, cells in grid.rows[first_row : first_row + _LATEX_ROWS]]
                is_last = first_row + _LATEX_ROWS >= len(grid.rows)
                part = Grid(
                    grid.caption, [grid.header[0], *grid.header[1:][columns]], rows, grid.last_row_apart and is_last
                )
                blocks.append(_latex_table(part))
    return document(blocks)


def _latex_table(grid: Grid) -> str:
    rows = [" & ".join([_latex(name), *map(_latex_cell, cells)]) + r" \\" for name, cells in grid.rows]
    if grid.last_row_apart:
        rows.insert(-1, r"\midrule")
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_latex(grid.caption)}}}\smallskip",
        rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
        r"\toprule",
        " & ".join(map(_latex_title, grid.header)) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        rf"\par\smallskip{{\scriptsize {_latex(key())}\par}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _latex_title(title: str) -> str:
    lines = [_latex(line) for line in title.split("\n")]
    return lines[0] if len(lines) == 1 else r"\shortstack[r]{" + r"\\".join(lines) + "}"


def _latex_cell(cell: Cell) -> str:
    if not isinstance(cell, RunScore):
        return _latex(cell or "–")
    value, interval = (_latex(part).replace("-", "$-$") if "–" not in part else "--" for part in _parts(cell))
    marked = {"best": rf"\textbf{{{value}}}", "tied": rf"{value}$^\dagger$"}.get(cell.mark, value)
    return rf"{marked}\,{{\tiny {interval}}}" if interval else marked


def _latex(text: str) -> str:
    """Other people's text stays text."""
    line = " ".join(printable(text).split())
    escaped = re.sub("|".join(map(re.escape, _LATEX_ESCAPES)), lambda found: _LATEX_ESCAPES[found[0]], line)
    return escaped.replace("–", "--").replace("†", r"$\dagger$")
