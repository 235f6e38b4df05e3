"""A comparison, in the terminal, Markdown and HTML."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from rich.text import Text

from vlmeval.languages import enumerated, listed, tr
from vlmeval.notices import MORE_SEEDS, merged_by_task
from vlmeval.reports import (
    changes,
    explanations,
    figures,
    formatting,
    html,
    item_browser,
    model_table,
    table_files,
    terminal,
)
from vlmeval.reports.changes import row_name, verdict, why_undecided, with_average
from vlmeval.reports.files import as_markdown, bullets, document, explained, write_comparison
from vlmeval.reports.formatting import markdown
from vlmeval.reports.model_table import label, quoted_table
from vlmeval.reports.tables import Table, estimate_cells, estimate_titles, with_counts
from vlmeval.store.folder import RunFolder
from vlmeval.store.outputs import SAME, ComparedPair, ComparedRow, ComparedTask, Comparison, Moves, RunScore

_MANY_ROWS = 20
_FEW_PAIRS = 2  # The terminal has room for their tables.
_MOST_COLUMNS = 5  # Of tasks in one of the page's tables. Paper has room for no more.
_IDS_IN_MARKDOWN = 300  # comparison.json has them all.


def key(comparison: Comparison) -> str:
    pairs = _pairs(comparison)
    if not pairs:
        return ""
    paired = tr("Differences are paired on items, with 95% intervals. p is corrected for the number of comparisons.")
    if all(pair.seeds == (1, 1) for pair in pairs):
        gap = tr("Where there is no detectable difference, gap is the smallest that these items would usually show.")
        return tr(" ").join([paired, gap])
    gap = tr(
        "Where there is no detectable difference, gap is the smallest that these items and this many seeds would "
        "usually show. An item has changed only if every seed of one side beats every seed of the other."
    )
    return tr(" ").join([paired, gap])


def scope(comparison: Comparison) -> str:
    """What the verdicts are about: checkpoints, or recipes."""
    seeds = {pair.seeds for pair in _pairs(comparison)}
    sentences = []
    if any(run.seeds for run in comparison.runs):
        sentences.append(tr("A score with ± is the mean and standard deviation over training seeds."))
    if seeds - {(1, 1)}:
        sentences.append(tr("Verdicts with seeds are about the recipes: they allow for both the items and the seeds."))
    if any(min(sides) == 1 < max(sides) for sides in seeds):
        sentences.append(tr("A lone run is taken to vary as much as the seeds that it is set against."))
    if (1, 1) in seeds:
        sentences.append(tr("With one run a side, a verdict is about these two checkpoints, and not about the recipe."))
        if not comparison.sweep:
            sentences.append(tr(MORE_SEEDS()))
    return tr(" ").join(sentences)


def _pairs(comparison: Comparison) -> list[ComparedPair]:
    return [pair for task in comparison.tasks.values() for pair in task.pairs]


def in_parts(comparison: Comparison) -> list[list[tuple[str, ComparedTask]]]:
    """The tasks, dealt evenly to as few tables as will hold them."""
    tasks = with_average(comparison)
    size = math.ceil(len(tasks) / math.ceil(len(tasks) / _MOST_COLUMNS))
    return [tasks[start : start + size] for start in range(0, len(tasks), size)]


def explained_metrics(comparison: Comparison) -> dict[str, str]:
    lines = explanations.of_comparison(comparison)
    if average := comparison.average:
        tasks = enumerated(comparison.averaged)
        lines[tr("average")] = tr(" ").join([tr(average.description), tr("They are {tasks}.", tasks=tasks)])
    return lines


def with_sd(score: RunScore | None) -> str:
    """As in `41.2% ± 1.3`."""
    spread = f" ± {formatting.number(score.sd, score.percent)}" if score and score.sd is not None else ""
    return formatting.score(score) + spread


def seed_count(comparison: Comparison, score: RunScore | None) -> str:
    """Nothing where no row has several."""
    if score is None or score.value is None or not any(run.seeds for run in comparison.runs):
        return ""
    return str(score.seeds)


def heading(comparison: Comparison) -> str:
    first, *others = runs = comparison.runs
    if len(runs) <= 2:
        return tr("{run} against {base}", run=others[0].label, base=first.label) if others else first.label
    if any(run.seeds for run in runs):
        return tr("{count} recipes", count=len(runs))
    return tr("{count} runs", count=len(runs))


def title(name: str, task: ComparedTask, pair: ComparedPair) -> str:
    return tr("{task}: {run} against {base}", task=label(name, task), run=pair.run, base=pair.base)


def scores_table(comparison: Comparison, ends_only: bool = False) -> Table:
    """A row for each run of each task, which fits any number of runs in 80 columns.

    `ends_only` keeps the first run, the best and the last.
    """
    rows = []
    scores = []
    for name, task in with_average(comparison):
        # The first column holds the task's name, and under it the metric's.
        metric = [] if task is comparison.average else [formatting.metric_label(task.metric, task.first_score)]
        captions = list(filter(None, [name, listed([*metric, *model_table.tags_of(task)])]))
        if len(comparison.runs) == 1:
            captions = [listed(captions)]
        kept = list(range(len(comparison.runs)))
        if ends_only:
            best = [at for at, score in enumerate(task.scores) if score and score.mark == "best"]
            kept = sorted({kept[0], *best[:1], kept[-1]})
        for caption, at in zip_longest(captions, kept):
            run, score = comparison.runs[at], task.scores[at]
            _, *beside = estimate_cells(score)
            rows.append([caption or "", run.label, seed_count(comparison, score), with_sd(score), *beside])
        scores += task.scores
    header = [tr("task"), tr("run"), tr("seeds"), *estimate_titles()]
    if not any(run.seeds for run in comparison.runs):
        header, *rows = ([*row[:2], *row[3:]] for row in (header, *rows))
    return with_counts(Table(header, rows, text_columns=2), scores)


def smallest_gap(row: ComparedRow) -> str:
    return formatting.number(row.difference.detectable, row.after.percent) if row.verdict == SAME else ""


def _notable_rows(pair: ComparedPair) -> list[ComparedRow]:
    """Without the categories that show no difference, where they are many."""
    if len(pair.rows) <= _MANY_ROWS:
        return pair.rows
    return [row for row in pair.rows if not row.axis or row.verdict not in changes.UNDECIDED]


def pair_table(task: ComparedTask, pair: ComparedPair, shown: Sequence[ComparedRow]) -> Table:
    rows = []
    for row in shown:
        gap = formatting.gap(row.difference, row.after.percent)
        rows.append(
            [row_name(task, pair, row), verdict(row), gap, formatting.p_value(row.corrected_p), smallest_gap(row)]
        )
    return Table(["", tr("verdict"), tr("difference"), "p", tr("gap")], rows, text_columns=2)


def moves_sentence(moves: Moves) -> str:
    facts = {"metric": moves.metric, "rose": moves.rose, "fell": moves.fell}
    return tr("Item by item, {metric} rose in {rose:,} and fell in {fell:,}. These moved most:", **facts)


def moves_table(moves: Moves, each_way: int = 5, width: int = 60) -> Table:
    """`width` is for the start of an item's text."""
    rows = []
    for change in ("rose", "fell"):
        for item in [item for item in moves.items if item.change == change][:each_way]:
            assert item.values
            before, after = item.values
            # With the reference, as every row of captions has the same question.
            text = Text(formatting.one_line(" → ".join(filter(None, [item.question, *item.references[:1]]))))
            text.truncate(width, overflow="ellipsis")
            numbers = [formatting.with_unit(value, moves.percent) for value in item.values]
            rows.append([item.id, text.plain, *numbers, formatting.number(after - before, moves.percent, "+")])
    return Table(["id", "", tr("Before"), tr("After"), tr("difference")], rows, text_columns=2)


def flips_sentence(pair: ComparedPair, most: int) -> str:
    parts = []
    for change in ("fixed", "broken"):
        ids = [flip.id for flip in pair.flips if flip.change == change]
        if not ids:
            continue
        shown = enumerated(ids[:most])
        if len(ids) > most:
            shown += tr(" and {count} more", count=len(ids) - most)
        if change == "fixed":
            parts.append(tr("Fixed: {count} ({ids}).", count=len(ids), ids=shown))
        else:
            parts.append(tr("Broken: {count} ({ids}).", count=len(ids), ids=shown))
    return tr(" ").join(parts)


def publish(comparison: Comparison, folder: Path | None) -> None:
    if folder:
        write(comparison, folder)
    show(comparison, folder)


def show(comparison: Comparison, folder: Path | None, verbose: bool = False) -> None:
    """What changed most, and the scores. Each pair's table follows if they are few, or with `verbose`."""
    is_whole = verbose or len(changes.all_shown_pairs(comparison)) <= _FEW_PAIRS
    terminal.say(heading(comparison), "bold")
    for finding in changes.findings(comparison):
        terminal.say(f"- {finding.text}")
    terminal.show_warnings(merged_by_task(comparison.notices))
    terminal.show_table(
        scores_table(comparison, ends_only=comparison.sweep and not is_whole and len(comparison.tasks) > 1)
    )
    terminal.say()
    if comparison.quoted:
        terminal.show_table(quoted_table(comparison))
        terminal.say()
    if is_whole:
        terminal.explain_metrics(explained_metrics(comparison), set())
        _show_pairs(comparison)
    if about := scope(comparison):
        terminal.say(about)
    if folder:
        terminal.say_path(tr("Report:"), folder / "comparison.html")
    elif not is_whole:
        terminal.say(
            tr("--verbose shows every metric and category, and --out DIR writes a report."),
            "dim",
        )


def _show_pairs(comparison: Comparison) -> None:
    shown = []
    for name, task, pair in changes.all_shown_pairs(comparison):
        terminal.say()
        terminal.say(title(name, task, pair), "bold")
        rows = _notable_rows(pair)
        shown += rows
        terminal.show_table(pair_table(task, pair, rows))
        terminal.say()
        hidden = Counter(row.verdict for row in pair.rows) - Counter(row.verdict for row in rows)
        for kind, count in hidden.items():
            terminal.say(tr("{count} more categories: {verdict}.", count=count, verdict=tr(kind)), indent=2)
        if pair.flips:
            terminal.say(flips_sentence(pair, 3), indent=2)
        if pair.moves:
            terminal.say(moves_sentence(pair.moves), indent=2)
            terminal.show_table(moves_table(pair.moves, each_way=3, width=40))
    terminal.say()
    for note in filter(None, (key(comparison), why_undecided(shown))):
        terminal.say(note, "dim")


def write(comparison: Comparison, folder: Path) -> None:
    files = table_files.render(comparison)
    files |= {f"figures/{name}": content for name, content in figures.draw(comparison).items()}
    pages = {"comparison.html": _page(comparison), "comparison.md": document(_markdown_blocks(comparison))}
    write_comparison(comparison, folder, files, pages)


def _page(comparison: Comparison) -> str:
    pairs = {changes.list_name(name, pair): (task, pair) for name, task, pair in changes.all_shown_pairs(comparison)}
    lists = {name: item_browser.of_pair(*shown) for name, shown in pairs.items() if name}
    folders = [RunFolder(Path(folder)) for run in comparison.runs for folder in run.seeds or [run.folder]]
    items = item_browser.data(lists, folders) if lists else ""
    helpers = (
        *(explained_metrics, heading, in_parts, key, label, moves_sentence, moves_table, quoted_table),
        *(scope, seed_count, smallest_gap, with_sd),
    )
    by_name = {helper.__name__: helper for helper in helpers}
    runs = ", ".join(run.label for run in comparison.runs)
    values = {"comparison": comparison, "changes": changes, "signs": model_table.SIGNS}
    return html.render("comparison.html", runs, items, **values, **by_name)


def _markdown_blocks(comparison: Comparison) -> Iterator[str]:
    yield f"## {markdown(heading(comparison))}"
    found = [finding.text for finding in changes.findings(comparison)]
    yield bullets([*found, *map(tr, merged_by_task(comparison.notices))])
    yield as_markdown(scores_table(comparison))
    if comparison.quoted:
        yield as_markdown(quoted_table(comparison))
    yield explained(explained_metrics(comparison))
    yield markdown(scope(comparison))
    yield key(comparison)
    for name, task, pair in changes.all_shown_pairs(comparison):
        yield f"### {markdown(title(name, task, pair))}"
        yield as_markdown(pair_table(task, pair, pair.rows))
        yield markdown(why_undecided(pair.rows))
        yield markdown(flips_sentence(pair, _IDS_IN_MARKDOWN))
        if pair.moves:
            yield markdown(moves_sentence(pair.moves))
            yield as_markdown(moves_table(pair.moves))
