"""Find the scorer that a stored task was run with, and never take another for it."""

from collections.abc import Mapping
from typing import Any

from vlmeval import catalog
from vlmeval.scoring.metrics import Scorer, is_as_named
from vlmeval.scoring.registry import stored_scorer
from vlmeval.store.format import TaskHeader, plain_version
from vlmeval.task import Task


def find_scorer(header: TaskHeader) -> Scorer | None:
    """None if it is not here."""
    if header.scorer_from == "name":
        return stored_scorer(header.scorer or "", header.scorer_options)
    task = catalog.registered().get(header.name)
    if header.scorer_from == "pack" and isinstance(task, Task) and _is_same_task(task, header):
        return task.scorer
    return None


def _is_same_task(task: Task, header: TaskHeader) -> bool:
    """A name is not enough, as a pack that is gone may have had one of ours."""
    is_same_version = plain_version(task.version) == header.protocol.version
    is_same_scorer = header.scorer in (None, task.scorer.name)
    return is_same_version and is_same_scorer and (task.summary or "") == header.summary


def scoring_of(header: TaskHeader) -> dict[str, Any]:
    """The rule that `find_scorer` finds, as in `{"scorer": "lm-eval", "ignore_case": True}`.

    A pack's own code has no name. All its runs are scored by what is installed now.
    """
    name, options = header.scorer, header.scorer_options
    if header.scorer_from == "pack" and (found := find_scorer(header)):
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
