"""A comparison, in the terminal, Markdown and HTML."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from msgspec.structs import replace

from vlmeval.languages import enumerated, listed, tr
from vlmeval.notices import MORE_SEEDS, merged_by_task
from vlmeval.reports import explanations, figures, formatting, html, item_browser, model_table, table_files, terminal
from vlmeval.reports.files import as_markdown, bullets, document, explained
from vlmeval.reports.formatting import markdown
from vlmeval.reports.model_table import label, quoted_table
from vlmeval.reports.tables import Table, estimate_cells, estimate_titles, with_counts
from vlmeval.store.files import write_file, write_record
from vlmeval.store.folder import RunFolder
from vlmeval.store.outputs import SAME, TOO_FEW, ComparedPair, ComparedRow, ComparedTask, Comparison, RunScore
from vlmeval.store.overwrite_guard import claim_comparison, digest

_UNDECIDED = (SAME, *TOO_FEW.values())
_MANY_ROWS = 20
_IDS_IN_MARKDOWN = 300  # comparison.json has them all.
ON_THE_RUNS = {
    "best": "The best is {runs}.",
    "tied": "Not distinguishable from it: {runs}.",
    "untested": "Too few items to tell from it: {runs}.",
}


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
        "usually show. An item is fixed or broken only if every seed of one side beats every seed of the other."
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


def with_average(comparison: Comparison) -> list[tuple[str, ComparedTask]]:
    """Each task by its name, and then their average."""
    tasks = list(comparison.tasks.items())
    if comparison.average:
        tasks.append((tr("average"), comparison.average))
    return tasks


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


def why_undecided(rows: Sequence[ComparedRow]) -> str:
    """For an interval that leaves out zero beside a verdict that finds nothing."""
    if not any(map(seems_to_differ, rows)):
        return ""
    return tr(
        "* Its interval leaves out zero, but it is for that row alone. The verdict is stricter: among many comparisons "
        "some intervals do so by luck, and on few changed items the exact test has the last word."
    )


def seems_to_differ(row: ComparedRow) -> bool:
    low, high = row.difference.low, row.difference.high
    return row.verdict in _UNDECIDED and low is not None and high is not None and not low <= 0 <= high


def verdict(row: ComparedRow) -> str:
    return tr(row.verdict) + ("*" if seems_to_differ(row) else "")


def progress(comparison: Comparison, name: str, task: ComparedTask) -> str:
    """Which checkpoint of a sweep is best, and whether the last is better than the one before."""
    marks = [(run.label, score.mark) for run, score in zip(comparison.runs, task.scores, strict=True) if score]
    sentences = []
    for mark, sentence in ON_THE_RUNS.items():
        if runs := enumerated(run for run, its_mark in marks if its_mark == mark):
            sentences.append(tr(sentence, runs=runs))
    if row := task.last_change:
        last, before = comparison.runs[-1].label, comparison.runs[-2].label
        gap = formatting.gap(row.difference, row.after.percent)
        facts = {"last": last, "before": before, "verdict": verdict(row), "gap": gap}
        sentences.append(tr("The last, {last}, against {before}: {verdict}, {gap}.", **facts))
    return tr("{name}: {text}", name=label(name, task), text=tr(" ").join(sentences)) if sentences else ""


def summary(comparison: Comparison) -> list[str]:
    sentences = [progress(comparison, name, task) for name, task in comparison.tasks.items()]
    sentences.append(why_undecided([task.last_change for task in comparison.tasks.values() if task.last_change]))
    return list(filter(None, sentences)) if comparison.sweep else []


def title(name: str, task: ComparedTask, pair: ComparedPair) -> str:
    return tr("{task}: {run} against {base}", task=label(name, task), run=pair.run, base=pair.base)


def scores_table(comparison: Comparison) -> Table:
    """A row for each run of each task, which fits any number of runs in 80 columns."""
    rows = []
    scores = []
    for name, task in with_average(comparison):
        # The first column holds the task's name, and under it the metric's.
        captions = [label(name, task)]
        if task is not comparison.average:
            captions.append(formatting.metric_label(task.metric, task.first_score))
        if len(comparison.runs) == 1:
            captions = [listed(captions)]
        for caption, run, score in zip_longest(captions, comparison.runs, task.scores):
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
    return [row for row in pair.rows if not row.axis or row.verdict not in _UNDECIDED]


def pair_table(pair: ComparedPair, shown: Sequence[ComparedRow]) -> Table:
    rows = []
    for row in shown:
        gap = formatting.gap(row.difference, row.after.percent)
        rows.append([row_name(pair, row), verdict(row), gap, formatting.p_value(row.corrected_p), smallest_gap(row)])
    return Table(["", tr("verdict"), tr("difference"), "p", tr("gap")], rows, text_columns=2)


def row_name(pair: ComparedPair, row: ComparedRow) -> str:
    if not row.axis:
        return formatting.metric_label(row.metric, row.after)
    axes = {other.axis for other in pair.rows if other.axis}
    name = f"{row.axis}: {row.category}" if len(axes) > 1 else str(row.category)
    return name if row.metric == pair.rows[0].metric else formatting.tagged(name, [row.metric])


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


def show(comparison: Comparison, folder: Path | None) -> None:
    _show(comparison)
    if folder:
        terminal.say_path(tr("Report:"), folder / "comparison.html")


def _show(comparison: Comparison) -> None:
    terminal.show_table(scores_table(comparison))
    terminal.say()
    if comparison.quoted:
        terminal.show_table(quoted_table(comparison))
        terminal.say()
    terminal.explain_metrics(explained_metrics(comparison), set())
    shown = []
    for name, task in with_average(comparison):
        for pair in task.pairs:
            terminal.say()
            terminal.say(title(name, task, pair), "bold")
            rows = _notable_rows(pair)
            shown += rows
            terminal.show_table(pair_table(pair, rows))
            terminal.say()
            hidden = Counter(row.verdict for row in pair.rows) - Counter(row.verdict for row in rows)
            for kind, count in hidden.items():
                terminal.say(tr("{count} more categories: {verdict}.", count=count, verdict=tr(kind)), indent=2)
            if pair.flips:
                terminal.say(flips_sentence(pair, 3), indent=2)
    terminal.say()
    for note in filter(None, (key(comparison), why_undecided(shown))):
        terminal.say(note, "dim")
    if about := scope(comparison):
        terminal.say(about)
    terminal.show_warnings(merged_by_task(comparison.notices))
    for sentence in summary(comparison):
        terminal.say(sentence, "bold")


def write(comparison: Comparison, folder: Path) -> None:
    files = table_files.render(comparison)
    files |= {f"figures/{name}": content for name, content in figures.draw(comparison).items()}
    for outdated in set(claim_comparison(folder, files)) - files.keys():
        (folder / outdated).unlink(missing_ok=True)
    digests = {name: digest(content) for name, content in files.items()}
    write_record(folder / "comparison.json", replace(comparison, files=list(files), digests=digests))
    files |= {"comparison.html": _page(comparison), "comparison.md": document(_markdown_blocks(comparison))}
    for name, content in files.items():
        write_file(folder / name, content)


def _page(comparison: Comparison) -> str:
    lists = {}
    for name, task in comparison.tasks.items():
        for pair in task.pairs:
            if pair.flips:
                lists[list_name(name, pair)] = list(map(item_browser.of_flip, pair.flips[: item_browser.MAX_ITEMS]))
    folders = [RunFolder(Path(folder)) for run in comparison.runs for folder in run.seeds or [run.folder]]
    items = item_browser.data(lists, folders) if lists else ""
    helpers = (
        *(explained_metrics, key, label, list_name, row_name, scope, seed_count, smallest_gap, summary, verdict),
        *(quoted_table, why_undecided, with_average, with_sd),
    )
    by_name = {helper.__name__: helper for helper in helpers}
    runs = ", ".join(run.label for run in comparison.runs)
    return html.render("comparison.html", runs, items, comparison=comparison, signs=model_table.SIGNS, **by_name)


def list_name(name: str, pair: ComparedPair) -> str:
    return f"{name}: {pair.base} → {pair.run}"


def _markdown_blocks(comparison: Comparison) -> Iterator[str]:
    yield f"## {tr('Comparison')}"
    yield bullets([*summary(comparison), *map(tr, merged_by_task(comparison.notices))])
    yield as_markdown(scores_table(comparison))
    if comparison.quoted:
        yield as_markdown(quoted_table(comparison))
    yield explained(explained_metrics(comparison))
    yield markdown(scope(comparison))
    yield key(comparison)
    for name, task in with_average(comparison):
        for pair in task.pairs:
            yield f"### {markdown(title(name, task, pair))}"
            yield as_markdown(pair_table(pair, pair.rows))
            yield markdown(why_undecided(pair.rows))
            yield markdown(flips_sentence(pair, _IDS_IN_MARKDOWN))
