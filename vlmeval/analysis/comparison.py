"""Compare runs, or recipes of several seeds, item by item. Each later one is set against the first."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from statistics import NormalDist

from msgspec.structs import replace

from vlmeval import notices
from vlmeval.analysis import alignment, rescoring
from vlmeval.analysis.alignment import Run, paired
from vlmeval.analysis.average import average, can_average
from vlmeval.analysis.changed_items import changed_items
from vlmeval.analysis.estimates import by_category, clusters, compared_row, covered, is_erased, tallies
from vlmeval.analysis.leaderboard import Lineup, leaderboards
from vlmeval.analysis.recipes import Recipe, grouped
from vlmeval.analysis.scored import Scored
from vlmeval.analysis.training_steps import training_steps
from vlmeval.analysis.warnings import about_long_answers
from vlmeval.errors import VlmevalError, differences, some, suggestion
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.scoring.metrics import Metric, Score
from vlmeval.scoring.registry import description, is_compared
from vlmeval.scoring.seeds import errors_to_detect
from vlmeval.scoring.statistics import Z_95, Z_POWER, holm
from vlmeval.store.outputs import (
    SAME,
    TOO_FEW,
    ComparedPair,
    ComparedRow,
    ComparedRun,
    ComparedTask,
    Comparison,
    Verdict,
)


def compare(
    paths: Sequence[Path],
    metric: str | None = None,
    allow_different: bool = False,
    only: Collection[str] = (),
    labels: Sequence[str] = (),
    is_sweep: bool = False,
) -> Comparison:
    runs = alignment.open_runs(paths, only, labels)
    found: list[Notice] = []
    if metric and metric in rescoring.METRICS:
        found += alignment.rescore_by_metric(runs, metric)
    alignment.refuse_different_metrics(runs)
    found += alignment.check_alike(runs, allow_different)
    found += alignment.rescore_by_one_rule(runs, allow_different)
    if metric:
        _require_metric(metric, runs)
    # The checkpoints of one training are no seeds, whatever they are called.
    recipes, about_seeds = (list(map(Recipe.of, runs)), []) if is_sweep else grouped(runs)
    found += about_seeds

    tasks = {}
    averaged = {}
    for name, having in alignment.by_task(runs).items():
        metrics = _metrics(name, having, metric)
        if erased := [run.label for run in having if is_erased(run.tasks[name], metrics[0])]:
            wanted = metrics[0].name
            metrics = _metrics(name, having, None)
            found.append(
                notices.ERASED_IN_RUNS(task=name, metric=wanted, headline=metrics[0].name, runs=", ".join(erased))
            )
        tasks[name], lineup = _task(name, recipes, metrics, is_sweep)
        found += [*lineup.notices, *_warnings(name, having)]
        if can_average(name, tasks[name], recipes):
            averaged[name] = lineup
    pairs = [pair for task in tasks.values() for pair in task.pairs]
    if len(runs) > 1 and (not tasks or (len(recipes) == 2 and not pairs)):
        held = [tr("{run} has {tasks}.", run=run.label, tasks=some(run.tasks, 20) or tr("none")) for run in runs]
        raise VlmevalError(tr(" ").join([tr("The runs have no items in common."), *held, *map(tr, found)]))
    _give_verdicts(pairs)

    if any(run.missing for run in runs):  # The mean of the rest would pass for the suite's.
        averaged = {}
    mean = average([tasks[name] for name in averaged], averaged, recipes) if len(averaged) > 1 else None
    if mean:  # A family of its own, so that it changes no task's verdict.
        _give_verdicts(mean.pairs)

    if is_sweep:
        tasks = _with_step_verdicts(tasks, recipes)
    steps, about_steps = training_steps([recipe.runs[0].model for recipe in recipes], is_sweep)
    found += about_steps

    return Comparison(
        runs=list(map(_described, recipes)),
        steps=steps,
        notices=found,
        tasks=tasks,
        average=mean,
        averaged=list(averaged) if mean else [],
        sweep=is_sweep,
    )


def _described(recipe: Recipe) -> ComparedRun:
    first = recipe.runs[0]
    seeds = [str(seed[0].folder.path) for seed in recipe.seeds] if len(recipe.seeds) > 1 else []
    return ComparedRun(label=recipe.label, folder=str(first.folder.path), model=first.model, seeds=seeds)


def _give_verdicts(pairs: Sequence[ComparedPair], chances: int = 1) -> None:
    """A row's verdict depends on how many were tested in all, so the rows are completed last."""
    completed = iter(with_verdicts([row for pair in pairs for row in pair.rows], chances))
    for pair in pairs:
        pair.rows[:] = [next(completed) for _ in pair.rows]


def _with_step_verdicts(tasks: dict[str, ComparedTask], recipes: Sequence[Recipe]) -> dict[str, ComparedTask]:
    """The steps are a family of tests of their own. The last ones, one for each task, are another.

    They answer "is training still helping?", which must not get harder to show with each checkpoint.
    """
    last_two = [recipe.label for recipe in recipes[-2:]]
    last = {name: pair for name, task in tasks.items() for pair in task.step_pairs if [pair.base, pair.run] == last_two}
    changes = dict(zip(last, with_verdicts([pair.rows[0] for pair in last.values()]), strict=True))
    _give_verdicts([pair for task in tasks.values() for pair in task.step_pairs])
    for name, pair in last.items():
        pair.rows[0] = changes[name]
    # Any earlier checkpoint might have come out best by luck, so each counts as a test.
    since_best = [task.since_best for task in tasks.values() if task.since_best]
    _give_verdicts(since_best, chances=len(recipes) - 1)
    return {name: replace(task, last_change=changes.get(name)) for name, task in tasks.items()}


def _require_metric(name: str, runs: Sequence[Run]) -> None:
    tasks = [scored for run in runs for scored in run.tasks.values()]
    known = {metric for task in tasks for metric in task.metrics}
    if name not in known | {task.header.rescored_by for task in tasks}:
        raise VlmevalError(
            "No task of these runs has the metric {name}.{hint}", name=name, hint=suggestion(name, known)
        )


def _task(
    name: str, recipes: Sequence[Recipe], metrics: Sequence[Metric], is_sweep: bool
) -> tuple[ComparedTask, Lineup]:
    first, *others = having = [recipe for recipe in recipes if recipe.scored(name)]
    pairs = [_pair(name, first, other, metrics) for other in others]
    steps = [_pair(name, *two, metrics) for two in itertools.pairwise(having)] if is_sweep else []
    lineup = Lineup.of(metrics[0], [recipe.scored(name) for recipe in recipes])
    whole, *categories = leaderboards(lineup)
    best = [recipe for recipe, score in zip(recipes, whole.scores, strict=True) if score and score.mark == "best"]
    has_fallen = is_sweep and best and best[-1] is not having[-1]
    task = ComparedTask(
        metric=metrics[0].name,
        description=description(metrics[0]),
        in_papers=metrics[0].in_papers,
        beside=[metric.name for metric in metrics[1:]],
        model_judged=any(seed.header.protocol.judge for recipe in having for seed in recipe.scored(name)),
        file=having[0].scored(name)[0].header.file,
        scores=whole.scores,
        pairs=[pair for pair in pairs if pair],
        categories=categories,
        step_pairs=[pair for pair in steps if pair],
        since_best=_pair(name, best[0], having[-1], metrics) if has_fallen else None,
    )
    return task, lineup


def _warnings(name: str, runs: Sequence[Run]) -> Iterator[Notice]:
    first = runs[0]
    yield from (notices.IN_TASK(task=name, notice=notice) for notice in about_long_answers(first.tasks[name]))
    trained_on = (
        one for run in runs for one in run.tasks[name].header.notices if one.code == notices.TRAINING_LOSS.code
    )
    yield from (notices.IN_TASK(task=name, notice=notice) for notice in dict.fromkeys(trained_on))
    for run in runs:
        if changes := differences(first.tasks[name].header.settings, run.tasks[name].header.settings):
            yield notices.SETTINGS_DIFFER(task=name, first=first.label, second=run.label, changes=changes)


def _metrics(name: str, runs: Sequence[Run], wanted: str | None) -> list[Metric]:
    """The metrics to compare. The first is also compared by category."""
    common = set.intersection(*(set(run.tasks[name].metrics) for run in runs))
    # One formula must serve all runs, and only the plainest scorer's needs no count that another lacks.
    plainest = min((run.tasks[name].scorer for run in runs), key=lambda scorer: len(scorer.metrics))
    metrics = [metric for metric in plainest.metrics if metric.name in common]
    if not metrics:
        raise VlmevalError("The runs scored {name} in different ways, and have no metric of it in common.", name=name)
    # A score for each token means nothing across tokenizers.
    tokenizers = {run.model.hashes.get("tokenizer") for run in runs}
    if "bits_per_byte" in common and len(tokenizers) > 1:
        if wanted in common and wanted != "bits_per_byte":
            raise VlmevalError(
                "The models' tokenizers differ, so {name} can be compared only as bits_per_byte.", name=name
            )
        wanted = "bits_per_byte"
    if wanted in common:
        return [metric for metric in metrics if metric.name == wanted]
    main, *others = metrics
    return [main, *(metric for metric in others if is_compared(metric) or _complements(metric, metrics))]


def _complements(metric: Metric, metrics: Sequence[Metric]) -> bool:
    """Whether it is the first about items that the headline leaves out."""
    first = next(one for one in metrics if one.only == metric.only)
    return metric is first and metric.only not in ("", metrics[0].only)


def _pair(name: str, base: Recipe, other: Recipe, metrics: Sequence[Metric]) -> ComparedPair | None:
    before, after = paired(base.scored(name), other.scored(name))
    first = before[0]
    if not first.samples:
        return None
    main, *further = metrics
    scores = [score for seed in before + after for score in seed.scores]
    further = [metric for metric in further if not _is_same_test(main, metric, scores)]
    rows = [_row(metric, before, after, first.everything) for metric in (main, *further)]
    for axis, categories in by_category(first.samples).items():
        for category, members in categories.items():
            metric = next((metric for metric in metrics if covered(first, metric, members)), main)
            rows.append(replace(_row(metric, before, after, members), axis=axis, category=category))
    seeds = len(before), len(after)
    flips, moves = changed_items(before, after, main)
    return ComparedPair(base=base.label, run=other.label, seeds=seeds, rows=rows, flips=flips, moves=moves)


def _is_same_test(one: Metric, other: Metric, scores: Sequence[Score]) -> bool:
    """As `acc_norm` is with `acc` on letters. Testing both would only weaken the correction."""
    return all(one.name in score.counts and score.counts[one.name] == score.counts.get(other.name) for score in scores)


def _row(metric: Metric, before: list[Scored], after: list[Scored], members: Sequence[int]) -> ComparedRow:
    members = covered(before[0], metric, members) or members
    counted = tallies(before + after, members)
    old, new = counted[: len(before)], counted[len(before) :]
    return compared_row(metric, old, new, len(members), clusters(before[0], members))


def with_verdicts(rows: Sequence[ComparedRow], chances: int = 1) -> list[ComparedRow]:
    """The rows, with p corrected for their number.

    Whole tasks are one family of tests and categories another. Each family gets an equal part of the 5%, so that a
    hundred subjects do not drown the tasks' own tests. `chances` is how many comparisons each row was picked from.
    """
    families: dict[bool, dict[int, float]] = {}
    for index, row in enumerate(rows):
        if row.difference.p is not None:
            families.setdefault(bool(row.axis), {})[index] = row.difference.p

    completed = list(rows)
    parts = len(families) * chances
    for family in families.values():
        for index, p in zip(family, holm(list(family.values())), strict=True):
            completed[index] = _corrected(rows[index], min(1.0, p * parts), len(family) * parts)
    return completed


def _corrected(row: ComparedRow, p: float, tests: int) -> ComparedRow:
    """`p` is corrected already. To stand out on its own, the row had to reach 0.05 over `tests`."""
    verdict = _direction(row) if p < 0.05 else SAME
    detectable = row.difference.detectable
    if verdict == SAME and (row.difference.least_p or 0) * tests >= 0.05:
        verdict = TOO_FEW[row.clusters.kind]
        detectable = None
    if detectable:
        largest = 1 if row.after.percent else math.inf
        detectable = min(detectable * _widening(row.degrees_of_freedom, tests), largest)
        if verdict == SAME:  # The gap that was seen has just gone undetected.
            detectable = max(detectable, abs(row.difference.value or 0))
        rests_on_seeds = (row.degrees_of_freedom or math.inf) < row.clusters.count / 2
        if verdict == SAME and detectable == largest and rests_on_seeds:  # Not even the whole scale would show.
            verdict = TOO_FEW["seeds"]
            detectable = None
    return replace(row, difference=replace(row.difference, detectable=detectable), corrected_p=p, verdict=verdict)


def _widening(degrees: float | None, tests: int) -> float:
    """A stricter threshold needs a larger gap, so what is detectable widens with the number of tests."""
    if degrees:
        return errors_to_detect(degrees, tests) / errors_to_detect(degrees)
    return (NormalDist().inv_cdf(1 - 0.025 / tests) + Z_POWER) / (Z_95 + Z_POWER)


def _direction(row: ComparedRow) -> Verdict:
    rose = (row.difference.value or 0) > 0
    if row.after.higher_is_better is None:
        return "higher" if rose else "lower"
    return "better" if rose == row.after.higher_is_better else "worse"
