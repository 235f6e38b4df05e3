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
from vlmeval.store.format import TaskHeader, plain_version
from vlmeval.task import Task


def find_scorer(header: TaskHeader) -> Scorer | None:
    """None if it is not here. If it `is_in_doubt`, it must show itself by `gives_stored_scores`."""
    task = _installed(header)
    if task and (header.scorer is None or not is_in_doubt(header)):
        return task.scorer
    return stored_scorer(header.scorer or "", header.scorer_options)


def is_in_doubt(header: TaskHeader) -> bool:
    """Its pack is gone, or describes it in other words. Another task may then stand under its name."""
    if header.scorer_from != "pack":
        return False
    task = _installed(header)
    return not task or (task.summary or "") != header.summary or header.scorer not in (None, task.scorer.name)


def _installed(header: TaskHeader) -> Task | None:
    task = catalog.registered().get(header.name)
    if header.scorer_from == "pack" and isinstance(task, Task):
        return task if plain_version(task.version) == header.protocol.version else None
    return None


def gives_stored_scores(
    scorer: Scorer, samples: Sequence[Sample], responses: Sequence[Response], folder: RunFolder, name: str
) -> bool:
    """Those in results.json and in samples/. Where both are lost, nothing shows it."""
    result = folder.task_results().get(name)
    values = {metric: estimate.value for metric, estimate in result.metrics.items()} if result else {}
    lines = list(folder.sample_lines(name)) if folder.samples_path(name).is_file() else []
    try:
        scores = scorer.score_all(samples, responses)
        counted = Tally.of(scores, [""] * len(scores))
        found = {metric.name: counted.value(metric.compute) for metric in scorer.metrics}
        pairs = [(found[metric], value) for metric, value in values.items()]
        for score, line in zip(scores, lines, strict=False):
            pairs += [(score.counts[count], value) for count, value in line.scores.items()]
    except Exception:  # It was not made for these items.
        return False
    return bool(pairs) and all(stored is None or math.isclose(ours, stored, abs_tol=1e-9) for ours, stored in pairs)


def scoring_of(header: TaskHeader) -> dict[str, Any]:
    """The rule that `find_scorer` finds, as in `{"scorer": "lm-eval", "ignore_case": True}`.

    A pack's own code has no name. All its runs are scored by what is installed now.
    """
    name, options = header.scorer, header.scorer_options
    task = _installed(header)
    if task and (found := find_scorer(header)) is task.scorer:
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
