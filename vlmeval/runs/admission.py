"""Decide whether a run may go into a folder, and what of the folder's earlier work stays."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from vlmeval.errors import VlmevalError
from vlmeval.records import dumps
from vlmeval.runs.planning import Plan
from vlmeval.runs.provenance import describe_environment
from vlmeval.store.folder import REPORTS, RunFolder
from vlmeval.store.format import FORMAT, Manifest, ModelRecord, TaskHeader

_REMEDY = "Choose another --out, or pass --overwrite to replace them."


def admit(folder: RunFolder, model: ModelRecord, plans: Sequence[Plan], overwrite: bool) -> None:
    """Record what is about to run, unless the folder holds something else."""
    listed, replaced = _stored_tasks(folder, model, plans, overwrite)
    kept = [name for name in listed if name not in replaced]
    kept_results = {name: result for name, result in folder.task_results().items() if name in kept}

    folder.remove_reports()  # No score may outlive the answers that it came from.
    for name in replaced:
        folder.remove_answers(name)
    if not listed:
        folder.remove_tasks()

    for plan in plans:
        execution = folder.header(plan.name).execution if plan.name in kept else None
        folder.write_items(plan.name, plan.items)
        folder.write_header(replace(plan.header, execution=execution))
    names = list(dict.fromkeys([*listed, *(plan.name for plan in plans)]))
    folder.write_manifest(Manifest(format=FORMAT, model=model, environment=describe_environment(), tasks=names))
    folder.write_results(kept_results)


def _stored_tasks(
    folder: RunFolder, model: ModelRecord, plans: Sequence[Plan], overwrite: bool
) -> tuple[list[str], list[str]]:
    """The stored tasks that stay listed, and those whose answers must go."""
    stored = _manifest(folder, overwrite)
    if stored is None:
        return [], []
    if stored.model.identity != model.identity:
        if not overwrite:
            other = f"{stored.model.name}, {stored.model.identity[:8]}"
            raise VlmevalError(f"{folder.path} holds another model's results ({other}). {_REMEDY}")
        return [], stored.tasks
    again = [plan for plan in plans if plan.name in stored.tasks]
    if overwrite:
        return stored.tasks, [plan.name for plan in again]
    for plan in again:
        if changes := _changes(folder.header(plan.name), plan.header):
            raise VlmevalError(f"{folder.path} holds {plan.name} results under another protocol ({changes}). {_REMEDY}")
    return stored.tasks, []


def _manifest(folder: RunFolder, overwrite: bool) -> Manifest | None:
    if not folder.manifest_path.exists():
        if not overwrite and any((folder.path / name).exists() for name in (*REPORTS, "smoke.json")):
            raise VlmevalError(f"{folder.path} holds files that are not a run's. {_REMEDY}")
        return None
    try:
        return folder.manifest()
    except VlmevalError:
        if not overwrite:
            raise
        return None


def _changes(before: TaskHeader, now: TaskHeader) -> str:
    signature = now.protocol
    # A reviewer may be added to finished replies.
    if before.protocol.judge is None:
        signature = replace(signature, judge=None)
    if before.protocol.verifier is None:
        signature = replace(signature, verifier=None)
    as_read_back = json.loads(dumps(signature.written() | now.settings))  # With lists for tuples.
    return differences(before.protocol.written() | before.settings, as_read_back)


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """As in `shots: 0 against 5; limit: none against 10`. Empty if there are none."""
    names = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    return "; ".join(f"{name}: {before.get(name, 'unset')} against {after.get(name, 'unset')}" for name in names)
