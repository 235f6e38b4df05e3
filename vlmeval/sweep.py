"""Run several checkpoints on the same tasks, and compare them."""

import contextlib
import glob
import os
import re
import time
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from vlmeval import api, catalog, notices
from vlmeval.analysis.comparison import compare
from vlmeval.analysis.training_steps import in_training_order, training_steps
from vlmeval.data.tables import SUFFIXES
from vlmeval.errors import Unreadable, VlmevalError, refuse_all
from vlmeval.languages import enumerated, tr
from vlmeval.models.files import version_of
from vlmeval.models.minimind.encoders import keeping_encoder
from vlmeval.models.opening import path_of
from vlmeval.notices import Notice
from vlmeval.remedies import DeviceFault, NeedsOptions
from vlmeval.reports import comparison as report
from vlmeval.reports.terminal import say, show_warnings
from vlmeval.runs.resume import end_overwrite
from vlmeval.settings import Settings
from vlmeval.store.files import despite_open_files, locked
from vlmeval.store.folder import RunFolder
from vlmeval.store.overwrite_guard import claim_comparison

_POLL_SECONDS = 2.0
_TEMPORARY = re.compile("te?mp|part")


@keeping_encoder()
@despite_open_files()
def sweep(models: Sequence[str], tasks: Sequence[str], settings: Settings, out: Path, labels: Sequence[str]) -> bool:
    """Whether nothing failed. A checkpoint that cannot be run is left out."""
    refuse_all([reason for model in models if (reason := _why_no_model(model, settings))])
    if len(models) < 2:
        raise VlmevalError("A sweep needs at least two checkpoints. For one, use `vlmeval run`.")
    if labels and not len(labels) == len(set(filter(None, map(str.strip, labels)))) == len(models):
        raise VlmevalError(
            "Give --label once for each of the {count} checkpoints, with a name of its own. For the seeds of a "
            "recipe, use `vlmeval run` with one --label, and then `vlmeval compare`.",
            count=len(models),
        )
    claim_comparison(out)
    workload = api.Workload(tasks, settings)

    label_of = dict(zip(models, labels, strict=False))
    runs = {}
    left_out = []
    for model in in_training_order(models):
        say(model, "bold")
        try:
            runs[model] = api.run(model, workload, None, True, out, ends_command=False, label=label_of.get(model))
        except VlmevalError as error:
            # The others most likely need the same.
            if isinstance(error, DeviceFault) or (isinstance(error, NeedsOptions) and not runs):
                raise
            left_out.append(notices.MODEL_LEFT_OUT(model=model, error=str(error)))
            show_warnings(left_out[-1:])
    for results in runs.values():
        with locked(results.folder):
            end_overwrite(RunFolder(results.folder))
    if len(models) - len(left_out) < 2:
        refuse_all([tr("Fewer than two checkpoints could be run, so there is nothing to compare."), *map(tr, left_out)])

    names = {name for results in runs.values() for name in results.record.named}
    _compare([runs[model].folder for model in models if model in runs], names, left_out, out)
    return not left_out and all(results.ok for results in runs.values())


@keeping_encoder()
def watch(file: Path, tasks: Sequence[str], settings: Settings, out: Path) -> NoReturn:
    """Evaluate each version of a file that a trainer overwrites. Those in `out` from an earlier watch are kept."""
    if file.is_dir() or not file.parent.is_dir():
        raise VlmevalError("--watch takes a checkpoint file in a folder that exists, and {file} is none.", file=file)
    claim_comparison(out)
    workload = api.Workload(tasks, settings)
    source = os.path.abspath(file)
    done = None
    while True:
        say(tr("Waiting for a new version of {file}. Ctrl-C ends this.", file=file), "dim")
        done = _next_version(file, done)
        with despite_open_files() as out_of_date:
            try:
                results = api.run(source, workload, None, progress=True, within=out)
            except Unreadable:  # The trainer has paused halfway through writing it.
                continue
            _compare(_versions_in(out, results.record.model.source), results.record.named, [], out)
            if out_of_date:  # The next version writes them again.
                files = enumerated(map(str, sorted(out_of_date)))
                show_warnings([tr("{files} is out of date, as another program has it open.", files=files)])
                out_of_date.clear()


def _next_version(file: Path, done: object) -> object:
    """Once it has stopped changing, and no successor is being written beside it.

    On Windows the trainer's `os.replace` would fail if it came while we read the file.
    """
    seen = None
    while True:
        version = version_of(file)
        named_alike = [other for other in file.parent.glob(f"*{glob.escape(file.stem)}*") if other != file]
        successors = {
            other: version_of(other) for other in named_alike if _TEMPORARY.search(other.name.replace(file.stem, ""))
        }
        if version is not None and (version, successors) == seen and version != done:
            return version
        seen = version, successors
        time.sleep(_POLL_SECONDS)


def _versions_in(out: Path, source: str) -> list[Path]:
    """In the order in which they were first seen."""
    dated = []
    for path in out.glob("*/journal/run.json"):
        folder = path.parents[1]
        with contextlib.suppress(VlmevalError):
            manifest = RunFolder(folder).manifest()
            if manifest.model.source == source and manifest.history:
                first_run = datetime.fromisoformat(manifest.history[0].date)
                dated.append((first_run, path.stat().st_mtime_ns, folder))
    return [folder for _, _, folder in sorted(dated)]


def _compare(folders: Sequence[Path], tasks: Collection[str], left_out: Sequence[Notice], out: Path) -> None:
    steps, _ = training_steps([RunFolder(folder).manifest().model for folder in folders])
    order = sorted(range(len(folders)), key=steps.__getitem__) if steps else range(len(folders))
    # A base and a chat checkpoint differ in their template. That is shown, and must not waste the runs.
    compared = compare([folders[at] for at in order], allow_different=True, only=tasks, is_sweep=True)
    report.publish(replace(compared, notices=[*left_out, *compared.notices]), out)


def _why_no_model(model: str, settings: Settings) -> str:
    """What shows, before any work, that an argument is no model."""
    is_data = model.lower().endswith((*SUFFIXES, ".yaml", ".yml")) and not os.path.isdir(model)
    if is_data or (model in catalog.registered() and not os.path.exists(model)):
        return tr("{name} is a task, not a checkpoint. Name it as --task {name}", name=model)
    try:
        path_of(model, settings)
    except VlmevalError as error:
        return str(error)
    return ""
