"""Models by task and by category, as Markdown, CSV and LaTeX."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len

from vlmeval.languages import listed, tr
from vlmeval.notices import OF_MODELS, RUN_DIFFERENTLY, merged_by_task
from vlmeval.reports import explanations, formatting
from vlmeval.reports.files import bullets, csv_numbers, document, explained, spreadsheet
from vlmeval.reports.formatting import markdown, markdown_table, one_line
from vlmeval.store.outputs import ComparedTask, Comparison, Leaderboard, RunScore

_CSV_COLUMNS = (
    *("task", "axis", "category", "metric", "run", "n", "value", "low", "high"),
    *("baseline", "beats_baseline", "mark", "unit", "status"),
)
SIGNS = {"tied": "†", "untested": "‡"}
# The characters and lines that fit an A4 page. A larger table is written in parts.
_LATEX_WIDTH = 76
_LATEX_ROWS = 36
_LATEX_CELL = 17  # An estimate with its interval.
_LATEX_ESCAPES = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row it would be an argument of the line break before it.
    "*": "{*}",
    "–": "--",
    "↓": r"$\downarrow$",
    "†": r"$\dagger$",
    "‡": r"$\ddagger$",
}

Cell = RunScore | str | None


@dataclass(frozen=True)
class Grid:
    caption: str
    header: list[str]
    rows: list[tuple[str, list[Cell]]]
    """Each with its name."""
    by_task: bool = False
    """The baseline is then its last row, and otherwise its last column."""
    notes: Sequence[str] = ()


def key() -> str:
    return tr(
        "Bold is the best. † is not distinguishable from it, by a paired test at 5%, and ‡ has too few items "
        "to tell. In brackets is the 95% interval. The baseline is the best rule that knows nothing."
    )


def label(name: str, task: ComparedTask) -> str:
    return formatting.tagged(name, _tags(task))


def _tags(task: ComparedTask) -> list[str]:
    tags = []
    if any(score and score.partial for score in task.scores):
        tags.append(tr("partial"))
    if task.model_judged:
        tags.append(tr("model-judged"))
    return tags


def were_unlike(name: str, comparison: Comparison) -> bool:
    return any(notice.code == RUN_DIFFERENTLY.code and notice.task == name for notice in comparison.notices)


def _sizes(name: str, comparison: Comparison) -> str:
    """As in `piqa: 100 items.`, or each run's number where they differ."""
    scores = zip(comparison.runs, comparison.tasks[name].scores, strict=True)
    counts = {run.label: formatting.items(score.n, score.clusters) for run, score in scores if score}
    distinct = set(counts.values())
    sizes = distinct if len(distinct) == 1 else [f"{run} {count}" for run, count in counts.items()]
    return tr("{summary}: {counts}.", summary=name, counts=listed(sizes))


def _warnings(tasks: Collection[str], comparison: Comparison) -> list[str]:
    """What a table of these tasks must not travel without. A model's notice is about them all."""
    found = [notice for notice in comparison.notices if notice.code == OF_MODELS.code or notice.task in tasks]
    return [formatting.without_folders(tr(notice)) for notice in merged_by_task(found)]


def metric_of(task: ComparedTask) -> str:
    """With its unit, as in `acc, %`."""
    first = next(filter(None, task.scores))
    return formatting.metric_label(task.metric, first) + (", %" if first.percent else "")


def grids(comparison: Comparison) -> Iterator[Grid]:
    labels = [run.label for run in comparison.runs]
    tasks = comparison.tasks
    titles = ["\n".join([name, *(f"({tag})" for tag in _tags(task)), metric_of(task)]) for name, task in tasks.items()]
    rows: list[tuple[str, list[Cell]]] = [
        (run, [task.scores[at] for task in tasks.values()]) for at, run in enumerate(labels)
    ]
    rows.append((tr("baseline"), [_baseline(task.scores) for task in tasks.values()]))
    notes = [*(_sizes(name, comparison) for name in tasks), *_warnings(tasks, comparison)]
    yield Grid(tr("Models by task"), [tr("model"), *titles], rows, by_task=True, notes=notes)

    for name, task in tasks.items():
        for axis, parts in task.by_axis().items():
            caption = tr("{task}: {metric} by {axis}", task=label(name, task), metric=metric_of(task), axis=axis)
            rows = [(part.category, [*part.scores, _baseline(part.scores)]) for part in parts]
            yield Grid(caption, [axis, *labels, tr("baseline")], rows, notes=_warnings([name], comparison))


def _baseline(scores: Sequence[RunScore | None]) -> str:
    """It may differ among runs, with their tokenizers."""
    known = [score for score in scores if score and score.level is not None]
    levels = [formatting.number(score.level, score.percent) for score in sorted(known, key=lambda one: one.level or 0)]
    return "–".join(dict.fromkeys(levels[:1] + levels[-1:]))


def _parts(score: RunScore) -> tuple[str, str]:
    value = formatting.number(score.value, score.percent) or "–"
    low, high = (formatting.number(end, score.percent) for end in (score.low, score.high))
    return value, f"[{low}, {high}]" if low else ""


# Markdown


def as_markdown(comparison: Comparison) -> str:
    blocks = []
    for grid in grids(comparison):
        header = list(map(markdown, grid.header))
        rule = ["---", *["--:"] * (len(header) - 1)]
        rows = [[markdown(name), *map(_markdown_cell, cells)] for name, cells in grid.rows]
        blocks += [f"### {markdown(grid.caption)}", markdown_table([header, rule, *rows]), bullets(grid.notes)]
        if grid.by_task:
            blocks += [markdown(key()), explained(explanations.of_comparison(comparison))]
    return document(blocks)


def _markdown_cell(cell: Cell) -> str:
    if not isinstance(cell, RunScore):
        return cell or "–"
    value, interval = _parts(cell)
    marked = f"**{value}**" if cell.mark == "best" else value + SIGNS.get(cell.mark, "")
    return f"{marked} {interval}".strip()


# CSV


def as_csv(comparison: Comparison) -> str:
    lines = []
    for name, task in comparison.tasks.items():
        for part in (Leaderboard(axis="", category="", scores=task.scores), *task.categories):
            for run, score in zip(comparison.runs, part.scores, strict=True):
                if score:
                    lines.append([name, part.axis, part.category, task.metric, run.label, *_csv_cells(score)])
    return spreadsheet(_CSV_COLUMNS, lines)


def _csv_cells(score: RunScore) -> list[object]:
    numbers = csv_numbers([score.value, score.low, score.high, score.level], score.percent)
    beats = {True: "yes", False: "no", None: ""}[score.beats_baseline]
    unit = "percent" if score.percent else ""
    return [score.n, *numbers, beats, score.mark, unit, "partial" if score.partial else "complete"]


# LaTeX


def as_latex(comparison: Comparison) -> str:
    """To be taken into a thesis with \\input."""
    needs = r"% Needs \usepackage{booktabs}. With Chinese in it, use \usepackage{ctex} too, and compile with xelatex."
    tables = [_latex_table(part) for grid in grids(comparison) for part in _pages(grid)]
    return document([needs, *tables])


def _pages(grid: Grid) -> Iterator[Grid]:
    """Each part has the names and the baseline."""
    rows, baseline_row = (grid.rows[:-1], grid.rows[-1:]) if grid.by_task else (grid.rows, [])
    caption = grid.caption
    for columns in _fitting_columns(grid):
        header = [grid.header[0], *(grid.header[1 + at] for at in columns)]
        for first in range(0, len(rows), _LATEX_ROWS):
            shown = [*rows[first : first + _LATEX_ROWS], *baseline_row]
            narrowed = [(name, [cells[at] for at in columns]) for name, cells in shown]
            yield replace(grid, caption=caption, header=header, rows=narrowed)
            caption = formatting.tagged(grid.caption, [tr("continued")])


def _fitting_columns(grid: Grid) -> Iterator[list[int]]:
    widths = [max(_LATEX_CELL, *map(cell_len, title.split("\n"))) for title in grid.header[1:]]
    room = _LATEX_WIDTH - max(cell_len(name) for name, _ in grid.rows)
    baseline_column = []
    if not grid.by_task:
        baseline_column = [len(widths) - 1]
        room -= widths.pop() // 2  # It has no interval.
    columns: list[int] = []
    for at, width in enumerate(widths):
        if columns and sum(widths[one] for one in columns) + width > room:
            yield columns + baseline_column
            columns = []
        columns.append(at)
    yield columns + baseline_column


def _latex_table(grid: Grid) -> str:
    rows = [" & ".join([_latex(name), *map(_latex_cell, cells)]) + r" \\" for name, cells in grid.rows]
    if grid.by_task:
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
        rf"\par\smallskip{{\scriptsize {_latex(' '.join([key(), *grid.notes]))}\par}}",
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
    sign = rf"\textsuperscript{{{_latex(SIGNS[cell.mark])}}}" if cell.mark in SIGNS else ""
    marked = rf"\textbf{{{value}}}" if cell.mark == "best" else value + sign
    return rf"{marked}\,{{\tiny {interval}}}" if interval else marked


def _latex(text: str) -> str:
    """Other people's text stays text."""
    return one_line(text).translate(str.maketrans(_LATEX_ESCAPES))
