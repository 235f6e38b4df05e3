"""Find the scorer that a stored task was run with, and never take another for it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from vlmeval import catalog
from vlmeval.records import Response, Sample
from vlmeval.scoring.metrics import Scorer, is_as_named
from vlmeval.scoring.registry import stored_scorer
from vlmeval.scoring.statistics import Tally
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import TaskHeader
from vlmeval.task import Task


def find_scorer(header: TaskHeader) -> tuple[Scorer | None, bool]:
    """The scorer if it is here, and whether it is surely the one that ran.

    A folder with no `scorer_from` may hold a program's own scorer under the name of ours, or its own task under a
    benchmark's. Only the summary then shows that the task was ours.
    """
    if header.scorer_from == "program":
        return None, False
    task = catalog.registered().get(header.name)
    if isinstance(task, Task) and task.version == header.protocol.version and header.scorer_from != "name":
        is_that_task = task.summary == header.summary and header.scorer in _names_of(task.scorer)
        if header.scorer_from == "pack" or is_that_task:
            return task.scorer, task.summary == header.summary  # A pack that is gone may have had one of our names.
    if header.scorer and (named := stored_scorer(header.scorer, header.scorer_options)):
        return named, header.scorer_from == "name" or header.from_file or header.from_yaml
    return None, False


def scoring_of(header: TaskHeader) -> dict[str, Any]:
    """The rule that `find_scorer` finds, as in `{"scorer": "lm-eval", "ignore_case": True}`.

    A pack's own code has no name. All its runs are scored by what is installed now.
    """
    name, options = header.scorer, header.scorer_options
    found, _ = find_scorer(header)
    task = catalog.registered().get(header.name)
    if isinstance(task, Task) and found is task.scorer:
        name, options = (found.name, dict(found.options)) if is_as_named(found) else ("", {})
    return {"scorer": name or "the task's own", **_flat(options)}


def _flat(options: Mapping[str, Any]) -> dict[str, Any]:
    """An option that is switched off is as one that is not given."""
    flat: dict[str, Any] = {}
    for name, value in options.items():
        if isinstance(value, Mapping):
            flat |= _flat(value)
        elif value:
            flat[name] = value
    return flat


def _names_of(scorer: Scorer) -> tuple[str, ...]:
    """`contains` once read a text as `verbatim` does."""
    return (scorer.name, "contains") if scorer.name == "verbatim" else (scorer.name,)


def gives_stored_scores(
    scorer: Scorer, samples: Sequence[Sample], responses: Sequence[Response], folder: RunFolder, name: str
) -> bool:
    """Those in results.json and in samples/, as far as the folder still has them."""
    result = folder.task_results().get(name)
    figures = {metric: figure.value for metric, figure in result.metrics.items()} if result else {}
    lines = list(folder.sample_lines(name)) if folder.samples_path(name).is_file() else []
    try:
        scores = scorer.score_all(samples, responses)
        counted = Tally.of(scores, [""] * len(scores))
        found = {metric.name: counted.value(metric.compute) for metric in scorer.metrics}
        pairs = [(found[metric], value) for metric, value in figures.items()]
        for score, line in zip(scores, lines, strict=False):
            pairs += [(score.counts[count], value) for count, value in line.scores.items()]
    except Exception:  # It was not made for these items.
        return False
    return all(stored is None or math.isclose(ours, stored, abs_tol=1e-9) for ours, stored in pairs)
