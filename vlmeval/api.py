"""The whole flow, from a model and task names to a run folder with its reports."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmeval import catalog
from vlmeval.catalog import TaskName
from vlmeval.data.predictions import read_predictions
from vlmeval.errors import VlmevalError, refuse_all
from vlmeval.models.backend import Backend
from vlmeval.models.opening import JUDGE_KEY, open_model
from vlmeval.records import content_hash
from vlmeval.reports.files import write_reports
from vlmeval.reports.progress import showing_progress
from vlmeval.runs import planning
from vlmeval.runs.checking import check_options, refusals
from vlmeval.runs.folder import RunFolder, default_path, locked
from vlmeval.runs.journal import Journal
from vlmeval.runs.planning import Plan
from vlmeval.runs.results import Results, describe_environment, describe_model, publish
from vlmeval.runs.runner import Worker, run_task
from vlmeval.runs.sandbox import Sandbox
from vlmeval.runs.selection import Selection, select_all
from vlmeval.settings import Settings, settings_from

__all__ = ["Results", "evaluate", "rebuild", "run", "score"]


def evaluate(
    model: Any,
    tasks: TaskName | Iterable[TaskName] = (),
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Results:
    """Do what `vlmeval run` does, and return the results of these tasks.

    `model` is a `.pth` file, a transformers folder, a hub id, a server's URL or a live model. `tasks` are names,
    files or `Task`s; with none, the built-in suite runs. `options` are the command's, with underscores:
    `limit=100, chat=False`. Raises `VlmevalError` if the work is refused.
    """
    names = [tasks] if isinstance(tasks, str | os.PathLike) or not isinstance(tasks, Iterable) else list(tasks)
    return run(model, names, settings_from(options), None if out is None else Path(out), progress)


def run(
    model: Any,
    names: Sequence[TaskName],
    settings: Settings,
    out: Path | None,
    progress: bool,
    within: Path = Path("runs"),
    spread: Callable[[Backend], Backend] = lambda backend: backend,
) -> Results:
    selections = select_all(catalog.resolve(names, settings), settings)  # Data is checked before a model loads.
    workers = _sandbox(selections, settings)
    if selections:
        check_options(selections, settings.given())
    with contextlib.ExitStack() as stack:
        backend = spread(stack.enter_context(open_model(model, settings)))
        if not selections:
            selections = select_all(catalog.resolve(catalog.default_names(backend.info.sees), settings), settings)
            check_options(selections, settings.given())
        reviewers = {role: stack.enter_context(opened) for role, opened in _reviewers(settings)}
        infos = {role: reviewer.info for role, reviewer in reviewers.items()}
        plans = [planning.plan(selection, backend.info, settings, infos) for selection in selections]
        backends: dict[str, Backend] = {"model": backend, **reviewers}
        refuse_all([reason for plan in plans for reason in refusals(plan, backends)])
        folder = RunFolder(out or default_path(within, backend.info.name, backend.info.identity))
        with locked(folder.path):
            folder.admit(describe_model(backend.info), describe_environment(), plans, settings.overwrite)
            return _carry_out(plans, selections, {**workers, **backends}, folder, progress)


def score(name: TaskName, predictions: Path, settings: Settings, out: Path, progress: bool = True) -> Results:
    """Score replies that were made elsewhere."""
    settings = replace(settings, method="generate")  # So that a user's choices are read by letter or text.
    selections = select_all(catalog.resolve([name], settings, need_pictures=False), settings, need_pictures=False)
    if len(selections) != 1 or selections[0].method != "generate":
        raise VlmevalError(f"Predictions are replies, so they need one task that generates, which {name} is not.")
    workers = _sandbox(selections, settings)
    ids = [sample.id for sample in selections[0].samples]
    replies = read_predictions(predictions, ids, repeats=selections[0].task.program is not None)
    plan, responses = planning.plan_predictions(selections[0], replies)
    identity = content_hash(replies.by_id, 16)
    model = {"name": predictions.stem, "identity": identity, "source": str(predictions), "warnings": []}
    folder = RunFolder(out)
    with locked(folder.path):
        folder.admit(model, describe_environment(), [plan], settings.overwrite)
        with Journal(folder.task_file(plan.name, "responses.jsonl")) as journal:
            for key in responses.keys() - journal.responses.keys():
                journal.add(key, responses[key])
        return _carry_out([plan], selections, workers, folder, progress)


def rebuild(path: Path) -> Results:
    """Score a run's journal again, and write its reports."""
    folder = RunFolder.open(path)
    with locked(folder.path):
        results = publish(folder, dict.fromkeys(folder.manifest()["tasks"]))
        write_reports(results)
    return results


def _carry_out(
    plans: Sequence[Plan],
    selections: Sequence[Selection],
    workers: Mapping[str, Worker],
    folder: RunFolder,
    progress: bool,
) -> Results:
    with showing_progress({plan.name: len(plan.jobs) for plan in plans}, progress) as advance:
        for plan, selection in zip(plans, selections, strict=True):
            run_task(plan, workers, folder, advance)
            results = publish(folder, {plan.name: selection.task.scorer})  # Each task is safe on disk as it ends.
    write_reports(results)
    return Results(results.folder, results.model, results.environment, {p.name: results.tasks[p.name] for p in plans})


def _sandbox(selections: Sequence[Selection], settings: Settings) -> dict[str, Worker]:
    coding = [selection.task.name for selection in selections if selection.task.program]
    if coding and not settings.run_code:
        raise VlmevalError(
            f"{coding[0]} runs the code that the model writes. Pass --run-code to allow it, in a sandbox."
        )
    return {"sandbox": Sandbox(settings.unsafe_no_sandbox)} if coding else {}


def _reviewers(settings: Settings) -> Iterator[tuple[str, contextlib.AbstractContextManager[Backend]]]:
    for role in ("judge", "verifier"):
        if source := getattr(settings, role):
            yield role, open_model(source, settings.for_reviewer(), JUDGE_KEY)
