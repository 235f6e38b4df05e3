"""Run several checkpoints on the same tasks, and compare them."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from vlmeval import api, catalog, notices
from vlmeval.analysis.comparison import compare
from vlmeval.analysis.steps import in_training_order
from vlmeval.data.tables import SUFFIXES
from vlmeval.errors import VlmevalError, refuse_all
from vlmeval.models.opening import path_of
from vlmeval.notices import sentences
from vlmeval.reports.terminal import say, show_warnings
from vlmeval.runs.admission import conclude
from vlmeval.settings import Settings
from vlmeval.store.files import locked
from vlmeval.store.outputs import Comparison
from vlmeval.store.owning import claim_comparison


def sweep(models: Sequence[str], tasks: Sequence[str], settings: Settings, out: Path) -> tuple[Comparison, bool]:
    """The comparison, and whether nothing failed. A checkpoint that cannot be run is left out."""
    refuse_all([fault for model in models if (fault := _fault(model, settings))])
    if len(models) < 2:
        raise VlmevalError("A sweep needs at least two checkpoints. For one, use `vlmeval run`.")
    claim_comparison(out)
    workload = api.Workload(tasks, settings)

    runs = {}
    left_out = []
    for model in in_training_order(models):
        say(model, "bold")
        try:
            runs[model] = api.run(model, workload, None, progress=True, within=out, ends_command=False)
        except VlmevalError as error:
            left_out.append(notices.MODEL_LEFT_OUT(model=model, error=str(error)))
            show_warnings(left_out[-1:])
    for finished in runs.values():
        with locked(finished.folder.path):
            conclude(finished.folder)
    if len(models) - len(left_out) < 2:
        refuse_all(["Fewer than two checkpoints could be run, so there is nothing to compare.", *sentences(left_out)])

    # The name of a file that was left out may have hidden the others' steps.
    folders = [runs[model].folder.path for model in in_training_order([one for one in models if one in runs])]
    names = {name for finished in runs.values() for name in finished.results.tasks}
    # A base and a chat checkpoint differ in their template. That is shown, and must not waste the runs.
    compared = compare(folders, allow_different=True, only=names)
    found = [*left_out, *compared.notices]
    all_ok = not left_out and all(finished.ok for finished in runs.values())
    return replace(compared, sweep=True, notes=sentences(found), notices=found), all_ok


def _fault(model: str, settings: Settings) -> str:
    """What shows, before any work, that an argument is no model."""
    is_data = model.lower().endswith((*SUFFIXES, ".yaml", ".yml")) and not os.path.isdir(model)
    if is_data or (model in catalog.registered() and not os.path.exists(model)):
        return f"{model} is a task, not a checkpoint. Name it as --task {model}"
    try:
        path_of(model, settings)
    except VlmevalError as error:
        return str(error)
    return ""
