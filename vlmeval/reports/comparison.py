"""A comparison, in the terminal, Markdown and HTML."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from vlmeval.errors import some
from vlmeval.reports import html, terminal, wording
from vlmeval.reports.files import as_markdown
from vlmeval.reports.tables import Table, figure_cells, figure_titles, with_counts
from vlmeval.reports.wording import markdown
from vlmeval.store.files import write_file, write_record
from vlmeval.store.folder import RunFolder
from vlmeval.store.outputs import SAME, TOO_FEW, ComparedPair, ComparedRow, ComparedTask, Comparison

MAX_FLIPS = 300  # Shown for each pair. comparison.json has them all.
_MANY_ROWS = 20
KEY = (
    "Differences are paired on items, with 95% intervals. p is corrected for the number of comparisons. "
    "Where there is no detectable difference, gap is the smallest that these items would usually show."
)


def label(name: str, task: ComparedTask) -> str:
    tags = []
    if any(score and score.partial for score in task.scores):
        tags.append("partial")
    if task.model_judged:
        tags.append("model-judged")
    return wording.tagged(name, tags)


def scores_table(comparison: Comparison) -> Table:
    """A row for each run of each task, which fits any number of runs in 80 columns."""
    rows = []
    for name, task in comparison.tasks.items():
        # The first column holds the task's name, and under it the metric's.
        captions = iter([label(name, task), wording.metric_label(task.metric, task.scores[1])])
        for run, score in zip(comparison.runs, task.scores, strict=True):
            rows.append([next(captions, ""), run.label, *figure_cells(score)])
    table = Table(["task", "run", *figure_titles()], rows, text_columns=2)
    return with_counts(table, [score for task in comparison.tasks.values() for score in task.scores])


def smallest_gap(row: ComparedRow) -> str:
    return wording.number(row.difference.detectable, row.after.percent) if row.verdict == SAME else ""


def _notable_rows(pair: ComparedPair) -> list[ComparedRow]:
    """Without the categories that show no difference, where they are many."""
    if len(pair.rows) <= _MANY_ROWS:
        return pair.rows
    return [row for row in pair.rows if not row.axis or row.verdict not in (SAME, *TOO_FEW.values())]


def pair_table(pair: ComparedPair, shown: Sequence[ComparedRow]) -> Table:
    rows = []
    for row in shown:
        gap = wording.gap(row.difference, row.after.percent)
        rows.append([row_name(pair, row), row.verdict, gap, wording.p_value(row.corrected_p), smallest_gap(row)])
    return Table(["", "verdict", "difference", "p", "gap"], rows, text_columns=2)


def row_name(pair: ComparedPair, row: ComparedRow) -> str:
    if not row.axis:
        return wording.metric_label(row.metric, row.after)
    axes = {other.axis for other in pair.rows if other.axis}
    return f"{row.axis}: {row.category}" if len(axes) > 1 else str(row.category)


def flips_sentence(pair: ComparedPair, listed: int) -> str:
    parts = []
    for change in ("fixed", "broken"):
        if ids := [flip.id for flip in pair.flips if flip.change == change]:
            parts.append(f"{change.capitalize()}: {len(ids)} ({some(ids, listed)}).")
    return " ".join(parts)


def show(comparison: Comparison) -> None:
    terminal.show_table(scores_table(comparison))
    for name, task in comparison.tasks.items():
        for pair in task.pairs:
            terminal.say()
            terminal.say(f"{label(name, task)}: {pair.run} against {pair.base}", "bold")
            rows = _notable_rows(pair)
            terminal.show_table(pair_table(pair, rows))
            terminal.say()
            hidden = Counter(row.verdict for row in pair.rows) - Counter(row.verdict for row in rows)
            for verdict, count in hidden.items():
                terminal.say(f"{count} more categories: {verdict}.", indent=2)
            if pair.flips:
                terminal.say(flips_sentence(pair, 3), indent=2)
    terminal.say()
    terminal.say(KEY, "dim")
    terminal.show_warnings(comparison.notices)


def write(comparison: Comparison, folder: Path) -> None:
    helpers = {"label": label, "smallest_gap": smallest_gap, "row_name": row_name, "key": KEY, "max_flips": MAX_FLIPS}
    page = html.render("comparison.html", comparison=comparison, pictures=_thumbnails(comparison), **helpers)
    write_record(folder / "comparison.json", comparison)
    write_file(folder / "comparison.html", page)
    write_file(folder / "comparison.md", "\n\n".join(_markdown_blocks(comparison)) + "\n")


def _thumbnails(comparison: Comparison) -> dict[str, str]:
    """Of the flipped items that are shown, from whichever run has them."""
    pairs = [pair for task in comparison.tasks.values() for pair in task.pairs]
    flips = [flip for pair in pairs for flip in pair.flips[:MAX_FLIPS]]
    digests = {digest for flip in flips for digest in flip.pictures}
    pictures: dict[str, str] = {}
    for run in comparison.runs:
        pictures |= html.thumbnails(RunFolder(Path(run.folder)), digests - pictures.keys())
    return pictures


def _markdown_blocks(comparison: Comparison) -> Iterator[str]:
    yield "## Comparison"
    yield from (f"- {markdown(notice)}" for notice in comparison.notices)
    yield as_markdown(scores_table(comparison))
    yield KEY
    for name, task in comparison.tasks.items():
        for pair in task.pairs:
            yield "### " + markdown(f"{label(name, task)}: {pair.run} against {pair.base}")
            yield as_markdown(pair_table(pair, pair.rows))
            yield markdown(flips_sentence(pair, MAX_FLIPS))
