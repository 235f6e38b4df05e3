"""What changed most in a comparison. Only what the corrected tests have shown is named, so luck makes no finding."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vlmeval.languages import enumerated, listed, tr
from vlmeval.languages.names import axis_name, category_name
from vlmeval.reports import formatting
from vlmeval.reports.model_table import label
from vlmeval.store.outputs import SAME, TOO_FEW, ComparedPair, ComparedRow, ComparedTask, Comparison

UNDECIDED = (SAME, *TOO_FEW.values())
ON_THE_RUNS = {
    "best": "The best is {runs}.",
    "tied": "Not distinguishable from it: {runs}.",
    "untested": "Too few items to tell from it: {runs}.",
}
_MOST_FINDINGS = 6
_MOST_STEPS = 3  # A sweep also has a line for each task.
_MOST_CATEGORIES = 3


@dataclass(frozen=True)
class Finding:
    text: str
    items: str = ""
    """The name of the page's list that has its items."""


def findings(comparison: Comparison) -> list[Finding]:
    if comparison.sweep:
        return [*_setbacks(comparison), *_largest_changes(comparison), *_progress(comparison)]
    return [*_largest_changes(comparison), *_no_changes(comparison)]


# What is shown


def with_average(comparison: Comparison) -> list[tuple[str, ComparedTask]]:
    """Each task by its name, and then their average."""
    tasks = list(comparison.tasks.items())
    if comparison.average:
        tasks.append((tr("average"), comparison.average))
    return tasks


def shown_pairs(comparison: Comparison, task: ComparedTask) -> list[ComparedPair]:
    """A sweep shows its rise to its best, any fall from it, and each step. Against the first, a collapse is a gain."""
    if not comparison.sweep:
        return task.pairs
    best = _marked(comparison, task, "best")[:1]
    spans = [pair for pair in task.pairs if pair.run in best]
    # A category may decline too slowly for any step to show it.
    for pair in (task.since_best, *task.pairs[-1:]):
        if pair and _losses(pair).difference(*(_losses(span) for span in spans if span.run == pair.run)):
            spans.append(pair)
    steps = {(pair.base, pair.run) for pair in task.step_pairs}
    return [pair for pair in spans if (pair.base, pair.run) not in steps] + task.step_pairs


def _losses(pair: ComparedPair) -> set[tuple[str, str, str]]:
    return {(row.axis, row.category, row.metric) for row in pair.rows if row.verdict == "worse"}


def _fall(task: ComparedTask) -> ComparedPair | None:
    """The last checkpoint against the best, if it is shown to be worse."""
    return task.since_best if task.since_best and task.since_best.rows[0].verdict == "worse" else None


def _is_the_fall(task: ComparedTask, pair: ComparedPair) -> bool:
    """That has a sentence of its own."""
    fall = _fall(task)
    return fall is not None and (fall.base, fall.run) == (pair.base, pair.run)


def all_shown_pairs(comparison: Comparison) -> list[tuple[str, ComparedTask, ComparedPair]]:
    return [(name, task, pair) for name, task in with_average(comparison) for pair in shown_pairs(comparison, task)]


def list_name(name: str, pair: ComparedPair) -> str:
    """Of the pair's items in the page's browser. Empty if none changed."""
    return f"{name}: {pair.base} → {pair.run}" if pair.flips or pair.moves else ""


def row_name(task: ComparedTask, pair: ComparedPair, row: ComparedRow) -> str:
    if not row.axis:
        return formatting.metric_label(row.metric, row.after)
    axes = {other.axis for other in pair.rows if other.axis}
    name = category_name(str(row.category), task.file)
    if len(axes) > 1:
        name = tr("{name}: {text}", name=axis_name(row.axis, task.file), text=name)
    return name if row.metric == pair.rows[0].metric else formatting.tagged(name, [row.metric])


def verdict(row: ComparedRow) -> str:
    return tr(row.verdict) + ("*" if _seems_to_differ(row) else "")


def why_undecided(rows: Sequence[ComparedRow]) -> str:
    """For an interval that leaves out zero beside a verdict that finds nothing."""
    if not any(map(_seems_to_differ, rows)):
        return ""
    return tr(
        "* Its interval leaves out zero, but it is for that row alone. The verdict is stricter: among many comparisons "
        "some intervals do so by luck, and on few changed items the exact test has the last word."
    )


def _seems_to_differ(row: ComparedRow) -> bool:
    low, high = row.difference.low, row.difference.high
    return row.verdict in UNDECIDED and low is not None and high is not None and not low <= 0 <= high


def tag(comparison: Comparison, task: ComparedTask, at: int) -> tuple[str, str] | None:
    """The colour and the words beside a run's score."""
    pairs = task.step_pairs if comparison.sweep else task.pairs
    found = next((pair.rows[0].verdict for pair in pairs if pair.run == comparison.runs[at].label), None)
    if found != "worse" and _is_below_an_earlier_best(comparison, task, at):
        return "worse", tr("below the best")
    return (found, tr(found)) if found in ("better", "worse") else None


def _is_below_an_earlier_best(comparison: Comparison, task: ComparedTask, at: int) -> bool:
    """As the marks in the table have it. Only checkpoints of a training have an order."""
    score = task.scores[at]
    if not (comparison.sweep or comparison.steps) or not score or score.value is None or score.mark:
        return False
    order = comparison.steps or range(len(comparison.runs))
    best = (index for index, other in enumerate(task.scores) if other and other.mark == "best")
    return any(order[index] < order[at] for index in best)


def _marked(comparison: Comparison, task: ComparedTask, mark: str) -> list[str]:
    return [run.label for run, score in zip(comparison.runs, task.scores, strict=True) if score and score.mark == mark]


# Differences


def _differs(row: ComparedRow) -> bool:
    return row.verdict not in (*UNDECIDED, "not measured")


def _size(row: ComparedRow) -> float:
    """Only for ordering: a share's difference in points, and any other's as a part of the score."""
    scale = 1 if row.after.percent else max(abs(row.before.value or 0), abs(row.after.value or 0)) or 1
    return abs(row.difference.value or 0) / scale


def _differing(pair: ComparedPair) -> list[ComparedRow]:
    """The largest first. A category that holds every item says nothing new."""
    rows = [row for row in pair.rows if _differs(row) and not (row.axis and row.n == pair.rows[0].n)]
    return sorted(rows, key=_size, reverse=True)


def _largest_changes(comparison: Comparison) -> Iterator[Finding]:
    """Whole tasks come before categories. Training is meant to gain, so a sweep's losses come first."""

    def weight(pair: ComparedPair) -> tuple[bool, bool, float]:
        row = pair.rows[0] if _differs(pair.rows[0]) else _differing(pair)[0]
        return comparison.sweep and row.verdict == "worse", row is pair.rows[0], _size(row)

    changed = [
        (name, task, pair)
        for name, task, pair in all_shown_pairs(comparison)
        # A sweep's average has no steps, so it would show only its rise.
        if _differing(pair) and not _is_the_fall(task, pair) and not (comparison.sweep and task is comparison.average)
    ]
    changed.sort(key=lambda shown: weight(shown[2]), reverse=True)
    most = _MOST_STEPS if comparison.sweep else _MOST_FINDINGS
    for name, task, pair in changed[:most]:
        yield Finding(_about_pair(comparison, name, task, pair), list_name(name, pair))
    if rest := changed[most:]:
        names = enumerated(dict.fromkeys(name for name, _, _ in rest))
        yield Finding(tr("Further differences, not listed here: {count}, in {tasks}.", count=len(rest), tasks=names))


def _about_pair(comparison: Comparison, name: str, task: ComparedTask, pair: ComparedPair) -> str:
    whole = pair.rows[0]
    rows = _differing(pair)
    name = _pair_name(comparison, label(name, task), pair)
    if _differs(whole):
        gap = formatting.gap(whole.difference, whole.after.percent)
        scores = _from_to(whole) if task is comparison.average else f"{row_name(task, pair, whole)} {_from_to(whole)}"
        said = listed([tr(whole.verdict), scores, gap])
    else:
        said = tr("{verdict} in {metric}", verdict=tr(whole.verdict), metric=whole.metric)
    sentences = [tr("{name}: {text}.", name=name, text=said)]
    if not _differs(whole) and (others := [row for row in rows if not row.axis]):
        sentences.append(tr("By other metrics: {changes}.", changes=_by_verdict(task, pair, others)))
    return tr(" ").join([*sentences, *_about_categories(task, pair)])


def _about_categories(task: ComparedTask, pair: ComparedPair) -> Iterator[str]:
    if rows := [row for row in _differing(pair) if row.axis]:
        yield tr("Largest clear changes by category: {changes}.", changes=_by_verdict(task, pair, rows))


def _by_verdict(task: ComparedTask, pair: ComparedPair, rows: Sequence[ComparedRow]) -> str:
    """The largest few. A loss is named even among larger gains, and so is a gain among losses."""
    shown = list(rows[:_MOST_CATEGORIES])
    if opposite := next((row for row in rows if all(row.verdict != one.verdict for one in shown)), None):
        shown[-1] = opposite
    return tr("; ").join(
        formatting.tagged(f"{row_name(task, pair, row)} {_from_to(row)}", [tr(row.verdict)]) for row in shown
    )


def _from_to(row: ComparedRow) -> str:
    return f"{formatting.score(row.before)} → {formatting.score(row.after)}"


def _pair_name(comparison: Comparison, name: str, pair: ComparedPair) -> str:
    return formatting.tagged(name, [f"{pair.base} → {pair.run}"]) if len(comparison.runs) > 2 else name


def _no_changes(comparison: Comparison) -> Iterator[Finding]:
    """The tasks in which no run differs from the first, by their verdict."""
    names = defaultdict(list)
    doubtful = []
    for name, task in with_average(comparison):
        if any(map(_differing, task.pairs)):
            continue
        for found in dict.fromkeys(pair.rows[0].verdict for pair in task.pairs):
            names[found].append(label(name, task))
        doubtful += [(name, pair) for pair in task.pairs if _seems_to_differ(pair.rows[0])]
    for found, tasks in names.items():
        sentences = [tr("{name}: {text}.", name=enumerated(tasks), text=tr(found))]
        if found == SAME:
            sentences.append(tr("That does not mean equal."))
        yield Finding(tr(" ").join(sentences))
    if doubtful:  # A reader who sees 84% beside 40% must not think that it was overlooked.
        name, pair = max(doubtful, key=lambda one: _size(one[1].rows[0]))
        facts = {"name": _pair_name(comparison, name, pair), "scores": _from_to(pair.rows[0])}
        yield Finding(tr("Even {scores} in {name} may be luck. It takes more evidence to tell.", **facts))


# A sweep


def _setbacks(comparison: Comparison) -> Iterator[Finding]:
    for name, task in comparison.tasks.items():
        if pair := _fall(task):
            text = tr(
                "{name}: the last is worse than the best, {score} at {last} against {top} at {best}.",
                name=label(name, task),
                top=formatting.score(pair.rows[0].before),
                best=pair.base,
                score=formatting.score(pair.rows[0].after),
                last=pair.run,
            )
            yield Finding(tr(" ").join([text, *_about_categories(task, pair)]), list_name(name, pair))


def _progress(comparison: Comparison) -> Iterator[Finding]:
    """Which checkpoint is best, and whether the last is better than the one before."""
    for name, task in comparison.tasks.items():
        sentences = []
        for mark, sentence in ON_THE_RUNS.items():
            if runs := enumerated(_marked(comparison, task, mark)):
                sentences.append(tr(sentence, runs=runs))
        if row := task.last_change:
            last, before = comparison.runs[-1].label, comparison.runs[-2].label
            gap = formatting.gap(row.difference, row.after.percent)
            facts = {"last": last, "before": before, "verdict": verdict(row), "gap": gap}
            sentences.append(tr("The last, {last}, against {before}: {verdict}, {gap}.", **facts))
        if sentences:
            yield Finding(tr("{name}: {text}", name=label(name, task), text=tr(" ").join(sentences)))
    if note := why_undecided([task.last_change for task in comparison.tasks.values() if task.last_change]):
        yield Finding(note)
