"""The table of models by task, and the tables of its detail, as data. `table_files/` writes them in each format."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from vlmeval.data.headers import column_letters
from vlmeval.languages import enumerated, listed, tr
from vlmeval.languages.names import axis_name, category_name
from vlmeval.notices import OF_MODELS, RUN_DIFFERENTLY, merged_by_task
from vlmeval.reports import formatting
from vlmeval.reports.tables import Table
from vlmeval.store.outputs import SAME, TOO_FEW, ComparedTask, Comparison, Leaderboard, RunScore

SIGNS = {"tied": "†", "untested": "‡"}
MOST_COLUMNS = 13  # Of numbers, on an A4 page: the seeds, ten tasks, their average and its difference.
_VERDICT_SIGNS: dict[str, str] = {
    **dict.fromkeys(("better", "worse", "higher", "lower"), "*"),
    **dict.fromkeys(TOO_FEW.values(), SIGNS["untested"]),
    SAME: "",
}


@dataclass(frozen=True)
class Cell:
    text: str = "–"
    number: float | None = None
    """What the text shows, unrounded. This and the spread are in the unit shown, so 26% is 26."""
    sd: float | None = None
    interval: tuple[float, float] | None = None
    spread: str = ""
    """The SD or the interval, as it is shown."""
    bold: bool = False
    sign: str = ""
    """A superscript, which the notes explain."""


Row = list[Cell]
"""Its name comes first."""


@dataclass(frozen=True)
class Grid:
    caption: str
    header: list[list[str]]
    """The lines of each column's title."""
    groups: list[list[Row]]
    notes: list[str]

    @property
    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group]


@dataclass(frozen=True)
class _Column:
    title: list[str]
    runs: list[Cell]
    quoted: dict[str, Cell]
    """By model."""
    guessing: Cell = Cell("")
    differences: Sequence[Cell] = ()
    """Each run's from the first."""


def label(name: str, task: ComparedTask) -> str:
    return formatting.tagged(name, tags_of(task))


def tags_of(task: ComparedTask) -> list[str]:
    tags = []
    if any(score and score.partial for score in task.scores):
        tags.append(tr("partial"))
    if task.model_judged:
        tags.append(tr("model-judged"))
    return tags


def were_unlike(name: str, comparison: Comparison) -> bool:
    return any(notice.code == RUN_DIFFERENTLY.code and notice.task == name for notice in comparison.notices)


def metric_of(task: ComparedTask) -> str:
    """With its unit, as in `acc, %`."""
    return formatting.metric_label(task.metric, task.first_score) + (", %" if task.first_score.percent else "")


# The table


def wide(comparison: Comparison) -> Grid:
    """Runs or recipes, then quoted models, then guessing."""
    metrics = {metric_of(task) for task in comparison.tasks.values()}
    shared = list(metrics) if len(metrics) == 1 else []
    columns, as_rows = _columns(comparison, names_metrics=not shared)
    labels = [run.label for run in comparison.runs]

    runs = [[Cell(name), *(column.runs[at] for column in columns)] for at, name in enumerate(labels)]
    differences = []
    if as_rows:
        for at, name in enumerate(labels[1:], 1):
            cells = [column.differences[at] if column.differences else Cell("") for column in columns]
            differences.append([Cell(f"Δ {name}"), *cells])
    quoted = [_quoted_row(model, columns) for model in dict.fromkeys(score.model for score in comparison.quoted)]
    guessing = []
    if any(_has_level(task.scores) for task in comparison.tasks.values()):
        guessing.append([Cell(tr("Guessing")), *(column.guessing for column in columns)])

    groups = [group for group in (runs, differences, quoted, guessing) if group]
    notes = [tr(" ").join(_key([*runs, *differences], bool(guessing)))]
    if len(labels) > 1:
        notes.append(_about_differences(comparison))
    notes += [*_about_sources(comparison), _about_tasks(comparison), *_warnings(comparison.tasks, comparison)]
    header = [[tr("Model")], *(column.title for column in columns)]
    return Grid(formatting.tagged(tr("Models by task"), shared), header, groups, notes)


def _columns(comparison: Comparison, names_metrics: bool) -> tuple[list[_Column], bool]:
    """The average has a column of differences, and so has each task that is not in it.

    Where those would not fit the page, the differences are to be rows instead, which the second value says.
    """
    letters = _letters(comparison)
    scored = []  # Each column, and whether it has its own differences.
    for name, task in comparison.tasks.items():
        quoted = {
            score.model: replace(_number(score.value, task.first_score.percent), sign=letters[score.source])
            for score in comparison.quoted
            if score.task == name
        }
        title = [name, metric_of(task)] if names_metrics else [name]
        scored.append((_column(title, task, quoted, comparison), name not in comparison.averaged))
    if comparison.average:
        # The average stands after its tasks, and before the others.
        scored.sort(key=lambda pair: pair[1])
        percent = comparison.average.first_score.percent
        quoted = {model: _number(value, percent) for model, value in comparison.quoted_averages().items()}
        average = _column([tr("Average")], comparison.average, quoted, comparison)
        scored.insert(len(comparison.averaged), (average, True))

    seeds = []
    # Not by a recipe's folders: those of `score` each hold one task.
    by_row = zip(*(task.scores for task in comparison.tasks.values()), strict=True)
    counts = [max((score.seeds for score in scores if score), default=1) for scores in by_row]
    if max(counts, default=1) > 1:
        seeds.append(_Column([tr("Seeds")], [Cell(str(count), count) for count in counts], {}))
    columns = list(seeds)
    for column, has_differences in scored:
        columns.append(column)
        if has_differences and len(comparison.runs) > 1:
            columns.append(_Column(["Δ"], list(column.differences), {}))
    if len(columns) > MOST_COLUMNS:
        return [*seeds, *(column for column, _ in scored)], True
    return columns, False


def _column(title: list[str], task: ComparedTask, quoted: dict[str, Cell], comparison: Comparison) -> _Column:
    first = comparison.runs[0].label
    against_first = {pair.run: pair.rows[0] for pair in task.pairs if pair.base == first}
    differences = []
    for run, score in zip(comparison.runs, task.scores, strict=True):
        row = against_first.get(run.label)
        # A difference is of the items that its two rows share. If the scores are of others, it could contradict them.
        if row and row.verdict in _VERDICT_SIGNS and score and row.n == score.n == task.first_score.n:
            cell = _number(row.difference.value, row.after.percent, "+")
            differences.append(replace(cell, sign=_VERDICT_SIGNS[row.verdict]))
        else:
            differences.append(Cell())
    tags = [formatting.tagged("", [tag]).strip() for tag in tags_of(task)]
    scores = [_with_sd(score) if score and score.sd is not None else _with_interval(score) for score in task.scores]
    return _Column([*title, *tags], scores, quoted, _guessing(task.scores), differences)


# Quoted scores


def _letters(comparison: Comparison) -> dict[str, str]:
    """For each source. Numbers would be taken for the thesis's own citations."""
    sources = dict.fromkeys(score.source for score in comparison.quoted)
    return {source: column_letters(at).lower() for at, source in enumerate(sources, 1)}


def _quoted_row(model: str, columns: Sequence[_Column]) -> Row:
    """The source's letter stands by the name, unless the scores have several sources."""
    name = Cell(formatting.tagged(model, [tr("quoted")]))
    cells = [column.quoted.get(model, Cell()) for column in columns]
    letters = {cell.sign for cell in cells if cell.sign}
    if len(letters) > 1:
        return [name, *cells]
    return [replace(name, sign=letters.pop()), *(replace(cell, sign="") for cell in cells)]


def quoted_table(comparison: Comparison) -> Table:
    """For the terminal and the comparison's page."""
    rows = []
    for score in comparison.quoted:
        percent = comparison.tasks[score.task].first_score.percent
        rows.append([score.model, score.task, score.source, formatting.with_unit(score.value, percent)])
    return Table([tr("model"), tr("task"), tr("quoted from"), tr("score")], rows, text_columns=3)


# The detail


def details(comparison: Comparison) -> Iterator[Grid]:
    """Every score with its interval: those of whole tasks, and then each task's by category."""
    tasks = comparison.tasks
    whole = [
        Leaderboard(axis=tr("task"), category=f"{label(name, task)}: {metric_of(task)}", scores=task.scores)
        for name, task in tasks.items()
    ]
    yield _detail(tr("Models by task"), whole, tasks, comparison)
    for name, task in tasks.items():
        for axis, parts in task.by_axis().items():
            shown = axis_name(axis, task.file)
            caption = tr("{task}: {metric} by {axis}", task=label(name, task), metric=metric_of(task), axis=shown)
            named = [
                Leaderboard(axis=shown, category=category_name(part.category, task.file), scores=part.scores)
                for part in parts
            ]
            yield _detail(caption, named, [name], comparison)


def _detail(caption: str, parts: Sequence[Leaderboard], tasks: Collection[str], comparison: Comparison) -> Grid:
    header = [[parts[0].axis], *([run.label] for run in comparison.runs), [tr("Guessing")]]
    rows = [[Cell(part.category), *map(_with_interval, part.scores), _guessing(part.scores)] for part in parts]
    return Grid(caption, header, [rows], [tr(" ").join(_key(rows, guessing=True)), *_warnings(tasks, comparison)])


# Cells


def _number(value: float | None, percent: bool, sign: str = "") -> Cell:
    if value is None:
        return Cell()
    return Cell(_shown(value, percent, sign), _scaled(value, percent))


def _shown(value: float, percent: bool, sign: str = "") -> str:
    text = formatting.number(value, percent, sign)
    return text.replace("-", "−") if text.strip("+-0.") else text.lstrip("+-")  # Zero has no sign.


def _scaled(value: float, percent: bool) -> float:
    return value * 100 if percent else value


def _marked(score: RunScore) -> Cell:
    return replace(_number(score.value, score.percent), bold=score.mark == "best", sign=SIGNS.get(score.mark, ""))


def _with_sd(score: RunScore) -> Cell:
    assert score.sd is not None
    return replace(_marked(score), sd=_scaled(score.sd, score.percent), spread=f"± {_shown(score.sd, score.percent)}")


def _with_interval(score: RunScore | None) -> Cell:
    if score is None:
        return Cell()
    low, high, percent = score.low, score.high, score.percent
    if low is None or high is None:
        return _marked(score)
    spread = f"[{_shown(low, percent)}, {_shown(high, percent)}]"
    return replace(_marked(score), interval=(_scaled(low, percent), _scaled(high, percent)), spread=spread)


def _has_level(scores: Sequence[RunScore | None]) -> bool:
    return any(score and score.level is not None for score in scores)


def _guessing(scores: Sequence[RunScore | None]) -> Cell:
    """The baseline, by a name that is not taken for the unchanged model. It may differ with the runs' tokenizers."""
    levels = [_number(score.level, score.percent) for score in scores if score and score.level is not None]
    if not levels:
        return Cell()
    low, *_, high = sorted(levels * 2, key=lambda cell: cell.number or 0)
    return low if low.text == high.text else Cell(f"{low.text}–{high.text}")


# Notes


def _key(rows: Sequence[Row], guessing: bool) -> Iterator[str]:
    """Only what the table shows is explained."""
    cells = [cell for row in rows for cell in row]
    signs = {cell.sign for cell in cells}
    if any(cell.sd is not None for cell in cells):
        yield tr("Mean ± SD over training seeds.")
    if any(cell.interval for cell in cells):
        yield tr("In brackets is the 95% interval.")
    if any(cell.bold for cell in cells):
        yield tr("Bold is the best.")
    if SIGNS["tied"] in signs:
        yield tr("† Not distinguishable from the best.")
    if SIGNS["untested"] in signs:
        yield tr("‡ Too few items or seeds to tell.")
    if guessing:
        yield tr("Guessing is the best rule that knows nothing.")


def _about_differences(comparison: Comparison) -> str:
    base = comparison.runs[0]
    sentences = [tr("Δ is the difference from {run}. * marks p < 0.05, corrected for multiple tests.", run=base.label)]
    if any(pair.seeds == (1, 1) for task in comparison.tasks.values() for pair in task.pairs):
        sentences.append(tr("A test of single runs is about those checkpoints, not their recipes."))
    return tr(" ").join(sentences)


def _about_sources(comparison: Comparison) -> Iterator[str]:
    if sources := [f"({letter}) {source}" for source, letter in _letters(comparison).items()]:
        yield tr("Quoted, not measured or tested here: {sources}.", sources=tr("; ").join(sources))


def _about_tasks(comparison: Comparison) -> str:
    """Their sizes, with equal ones said once, and which are averaged."""
    by_size: dict[str, list[str]] = {}
    for name, task in comparison.tasks.items():
        scores = zip(comparison.runs, task.scores, strict=True)
        counts = {run.label: formatting.items(score.n, score.clusters) for run, score in scores if score}
        distinct = set(counts.values())
        sizes = distinct if len(distinct) == 1 else [f"{run} {count}" for run, count in counts.items()]
        by_size.setdefault(listed(sizes), []).append(name)
    sentences = [tr("{summary}: {counts}.", summary=enumerated(names), counts=size) for size, names in by_size.items()]
    if comparison.average:
        sentences.append(
            tr("The average is the plain mean of the {count} tasks before it.", count=len(comparison.averaged))
        )
    return tr(" ").join(sentences)


def _warnings(tasks: Collection[str], comparison: Comparison) -> list[str]:
    """What a table of these tasks must not travel without. A model's notice is about them all."""
    found = [notice for notice in comparison.notices if notice.code == OF_MODELS.code or notice.task in tasks]
    return [formatting.without_folders(tr(notice)) for notice in merged_by_task(found)]
