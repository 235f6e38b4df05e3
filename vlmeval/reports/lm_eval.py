"""Results in the shape of lm-eval's results.json, for tools that read it."""

import math
from collections.abc import Sequence
from typing import Any

from vlmeval.runs import summary
from vlmeval.runs.folder import RunFolder
from vlmeval.runs.results import Results
from vlmeval.runs.scored import Scored, Unscorable, score_task
from vlmeval.scoring.statistics import standard_error


def lm_eval_results(results: Results) -> dict[str, Any]:
    parts: dict[str, dict[str, Any]] = {
        key: {}
        for key in (
            "results",
            "groups",
            "group_subtasks",
            "configs",
            "versions",
            "n-shot",
            "higher_is_better",
            "n-samples",
        )
    }
    for name, task in results.tasks.items():
        try:
            scored = score_task(RunFolder(results.folder), name)
        except Unscorable:
            continue
        axis = scored.header.get("subtask_axis", "")
        subjects = summary.by_category(scored.samples).get(axis, {})
        prefix = scored.header.get("subtask_prefix", "")
        subtasks = {f"{prefix}_{subject.removeprefix(prefix + '_')}": members for subject, members in subjects.items()}
        subtasks.pop(name, None)
        for entry, members in ({name: range(task["n"])} | subtasks).items():
            parts["results"][entry] = {"alias": entry, **_figures(scored, members)}
            parts["configs"][entry] = {"task": entry, "vlmeval_signature": task["signature"], "status": task["status"]}
            parts["versions"][entry], parts["n-shot"][entry] = (
                task["protocol"]["version"],
                task["protocol"].get("shots", 0),
            )
            parts["higher_is_better"][entry] = {
                m.name.partition(",")[0]: m.higher_is_better for m in scored.scorer.metrics
            }
            whole = len(members) if task["status"] == "complete" else scored.header["size"] if entry == name else None
            parts["n-samples"][entry] = {"original": whole, "effective": len(members)}
        if subtasks:
            parts["group_subtasks"][name] = list(subtasks)
            parts["groups"][name] = _pool_errors(parts["results"][name], [parts["results"][one] for one in subtasks])
    model = results.model
    limits = {task["protocol"]["limit"] for task in results.tasks.values()} - {"none"}
    config = {"model": "vlmeval", "model_args": model["source"], "model_dtype": model.get("settings", {}).get("dtype")}
    return parts | {"config": config | {"limit": min(limits, default=None)}, "model_name": model["name"]}


def _figures(scored: Scored, members: Sequence[int]) -> dict[str, Any]:
    tally, figures = summary.tallies([scored], members)[0], dict[str, Any](sample_len=len(members))
    for metric in scored.scorer.metrics:
        name, _, kind = metric.name.partition(",")
        value, error = tally.value(metric.compute), standard_error(metric, tally)
        if math.isfinite(value):
            figures[f"{name},{kind or 'none'}"] = value
            figures[f"{name}_stderr,{kind or 'none'}"] = error if math.isfinite(error) else "N/A"
    return figures


def _pool_errors(group: dict[str, Any], subtasks: list[dict[str, Any]]) -> dict[str, Any]:
    """lm-eval pools the variance within subjects, which is not the variance of all items together."""
    sizes = [subtask["sample_len"] for subtask in subtasks]
    for key in [key for key in group if "_stderr," in key]:
        errors = [subtask.get(key, "N/A") for subtask in subtasks]
        if "N/A" not in errors:
            pooled = sum((n - 1) * n * error**2 for n, error in zip(sizes, errors, strict=True)) / (
                sum(sizes) - len(sizes)
            )
            group[key] = math.sqrt(pooled / sum(sizes))
    return group
