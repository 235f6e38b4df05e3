"""Results in the shape of lm-eval's results.json, for tools that read it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vlmeval import catalog
from vlmeval.analysis.estimates import by_category, tally
from vlmeval.analysis.scored import Scored, Unscorable, score_task
from vlmeval.scoring.statistics import standard_error
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import TaskHeader
from vlmeval.store.results import RunResults, TaskResult
from vlmeval.task import Task

_SECTIONS = ("results", "groups", "group_subtasks", "configs", "versions", "n-shot", "higher_is_better", "n-samples")


def lm_eval_results(folder: RunFolder, results: RunResults) -> dict[str, Any]:
    exported: dict[str, Any] = {section: {} for section in _SECTIONS}
    for name, task in results.tasks.items():
        try:
            scored = score_task(folder, name)
        except Unscorable:
            continue
        # lm-eval's standard error counts each copy of a row.
        scored = replace(scored, samples=[item.sample for item in folder.items(name)])
        subtasks = _subtasks(scored)
        for entry, members in {name: scored.everything, **subtasks}.items():
            for section, value in _sections(entry, task, scored, members).items():
                exported[section][entry] = value
        if subtasks:
            values = exported["results"]
            values[name] |= _pooled_errors(values[name], [values[subtask] for subtask in subtasks])
            exported["groups"][name] = values[name]
            exported["group_subtasks"][name] = list(subtasks)

    limits = [task.protocol.limit for task in results.tasks.values() if task.protocol.limit]
    exported["config"] = {
        "model": "vlmeval",
        "model_args": results.model.source,
        "model_dtype": results.model.setting("dtype"),
        "limit": min(limits, default=None),
    }
    exported["model_name"] = results.model.name
    return exported


def _subtasks(scored: Scored) -> dict[str, list[int]]:
    """An exam's subjects under lm-eval's names, with their items."""
    subjects = by_category(scored.samples).get(scored.header.subtask_axis, {})
    subtasks = {_subtask_name(scored.header, subject): members for subject, members in subjects.items()}
    subtasks.pop(scored.header.name, None)  # One subject, run alone, is no group.
    return subtasks


def _subtask_name(header: TaskHeader, subject: str) -> str:
    """A YAML group names its own members."""
    task = catalog.registered().get(header.name)
    suffix = task.subtask_suffix if isinstance(task, Task) and not header.from_yaml else ""
    prefix = header.subtask_prefix.removesuffix(suffix) + "_"
    return prefix + subject.removeprefix(prefix) + suffix


def _sections(entry: str, task: TaskResult, scored: Scored, members: Sequence[int]) -> dict[str, Any]:
    """What each section says of one task or subtask."""
    if task.status == "complete":
        original: int | None = len(members)
    else:  # Only a whole benchmark's size is known.
        original = scored.header.size if entry == scored.header.name else None
    return {
        "results": {"alias": entry, **_values(scored, members)},
        "configs": {"task": entry, "vlmeval_signature": task.signature, "status": task.status},
        "versions": task.protocol.version,
        "n-shot": task.protocol.shots or 0,
        "higher_is_better": {m.name.partition(",")[0]: m.higher_is_better for m in scored.scorer.metrics},
        "n-samples": {"original": original, "effective": len(members)},
    }


def _values(scored: Scored, members: Sequence[int]) -> dict[str, Any]:
    counted = tally(scored, members)
    values: dict[str, Any] = {"sample_len": len(members)}
    for metric in scored.scorer.metrics:
        name, _, pipeline = metric.name.partition(",")
        value = counted.value(metric.compute)
        error = standard_error(metric, counted)
        if math.isfinite(value):
            values[f"{name},{pipeline or 'none'}"] = value
            values[f"{name}_stderr,{pipeline or 'none'}"] = error if math.isfinite(error) else "N/A"
    return values


def _pooled_errors(group: dict[str, Any], subtasks: list[dict[str, Any]]) -> dict[str, float]:
    """lm-eval pools the variance within subjects, which is not the variance of all items together."""
    sizes = [subtask["sample_len"] for subtask in subtasks]
    pooled = {}
    for key in group:
        errors = [subtask.get(key, "N/A") for subtask in subtasks]
        if "_stderr," in key and "N/A" not in errors:
            squares = sum((size - 1) * size * error**2 for size, error in zip(sizes, errors, strict=True))
            variance = squares / (sum(sizes) - len(sizes))
            pooled[key] = math.sqrt(variance / sum(sizes))
    return pooled
