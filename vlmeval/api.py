"""The whole flow, from a model and task names to a run folder with its reports."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from vlmeval import catalog, collector, config
from vlmeval.analysis import comparison
from vlmeval.analysis.quoted import with_quoted
from vlmeval.analysis.run_results import choose_metric, score_missing, update_results
from vlmeval.catalog import TaskName
from vlmeval.controls import WRONG_PICTURE
from vlmeval.data.in_memory import UNNAMED, Rows
from vlmeval.data.joining import join_predictions
from vlmeval.data.predictions import PREDICTION, InOrder, Predictions, keeping_reply_column
from vlmeval.data.user_files.with_replies import answered_task
from vlmeval.errors import VlmevalError
from vlmeval.invocation import describe_command
from vlmeval.models.backend import Backend, ModelInfo
from vlmeval.models.opening import JUDGE_KEY, open_model
from vlmeval.notices import Notice
from vlmeval.remedies import DeviceFault, NeedsOptions
from vlmeval.reports import comparison as comparison_report
from vlmeval.reports.files import write_reports
from vlmeval.reports.progress import announce, showing_progress
from vlmeval.results import Comparison, Results
from vlmeval.runs import planning, resume
from vlmeval.runs.idle_options import check_options
from vlmeval.runs.provenance import describe_model, describe_predictions
from vlmeval.runs.runner import Worker, check_requests, run_task
from vlmeval.runs.sandbox import Sandbox
from vlmeval.runs.selection import Selection, select_all, select_reachable
from vlmeval.runs.server_identity import recognise_all
from vlmeval.scoring.metrics import Scorer
from vlmeval.settings import Settings
from vlmeval.store.files import despite_open_files, locked
from vlmeval.store.folder import RunFolder, default_path
from vlmeval.store.journal import Journal
from vlmeval.store.overwrite_guard import claim_comparison
from vlmeval.store.results import RunResults
from vlmeval.task import Task

_RUNS = Path("runs")


class Workload:
    """Tasks whose items have been read, checked and chosen. That needs no model, and serves any number of them."""

    def __init__(self, names: Sequence[TaskName], settings: Settings) -> None:
        self.settings = settings
        self._named, self.missing = select_reachable(
            catalog.resolve(names, settings), catalog.suite_of(names), settings
        )
        self.names = names
        self._defaults: dict[bool, list[Selection]] = {}
        self.sandbox = _sandbox(self._named, settings)
        if self._named:
            check_options(self._named, settings)

    def selections(self, sees: bool) -> list[Selection]:
        """The named tasks. With none named, the built-in ones that suit a model that sees, or one that does not."""
        if self._named:
            return self._named
        if sees not in self._defaults:
            tasks = catalog.resolve(catalog.default_names(sees), self.settings)
            if self.settings.method:  # Every closed question is then asked in that way, and once is enough.
                tasks = [task for task in tasks if not _is_ranked_variant(task, tasks)]
            self._defaults[sees] = select_all(tasks, self.settings)
            check_options(self._defaults[sees], self.settings)
        return self._defaults[sees]

    def settings_for(self, sees: bool) -> Settings:
        """With no task named, a model that sees gets a control too, to show whether it looks at its picture."""
        if self._named or not sees:
            return self.settings
        return replace(self.settings, controls=(*self.settings.controls, WRONG_PICTURE.name))


def _is_ranked_variant(task: Task, tasks: Sequence[Task]) -> bool:
    return task.method == "rank" and any(other.samples is task.samples and other.method != "rank" for other in tasks)


@despite_open_files()
def run(
    model: Any,
    workload: Workload,
    out: Path | None,
    progress: bool,
    within: Path | None = None,
    distribute: Callable[[Backend], Backend] = lambda backend: backend,
    ends_command: bool = True,
    label: str | None = None,
) -> Results:
    """With no `out`, the folder is named after the model, `within` another. `distribute` adds torchrun's workers."""
    settings = workload.settings
    say = announce if progress else None
    with contextlib.ExitStack() as stack:
        backend = distribute(stack.enter_context(open_model(model, settings.for_model(), say=say)))
        if backend.info.remote and not workload.names:
            raise VlmevalError("A server cannot take the whole built-in suite. Name builtin-vision, or another task.")
        selections = workload.selections(backend.info.sees)
        reviewers = {}
        for role, source in (("judge", settings.judge), ("verifier", settings.verifier)):
            try:
                if source:
                    reviewers[role] = stack.enter_context(open_model(source, settings.for_reviewer(), JUDGE_KEY))
            except DeviceFault:  # --device reaches a reviewer too.
                raise
            except NeedsOptions as error:  # Those options would go to the model.
                raise VlmevalError(
                    "{cause} A {role!t} takes no options. Serve it, and name its URL.", cause=error.cause, role=role
                ) from error

        backends = {"model": backend, **reviewers}
        effective = workload.settings_for(backend.info.sees)

        def plan_for(infos: Mapping[str, ModelInfo]) -> list[planning.Plan]:
            reviewer_infos = {role: infos[role] for role in reviewers}
            return [planning.plan(selection, infos["model"], effective, reviewer_infos) for selection in selections]

        plans = plan_for({role: one.info for role, one in backends.items()})
        check_requests(plans, backends)
        infos, served = recognise_all(backends, plans, out, within or _RUNS)
        if served.keys() & reviewers.keys():  # A signature holds its reviewers' identities.
            plans = plan_for(infos)

        info = infos["model"]
        folder = RunFolder(out or default_path(within or _RUNS, info.name, info.identity))
        with locked(folder.path):
            config.claim(folder.path)
            command = _command(workload.names, settings, within or folder.path, label)
            command = replace(command, served=served, missing=workload.missing)
            plans, about_folder = resume.prepare(folder, describe_model(info), plans, command)
            announce(about_folder)
            names = workload.names or [plan.name for plan in plans]
            config.write(folder.path, names, effective)
            results = _run_plans(plans, {**workload.sandbox, **backends}, folder, progress, workload.missing)
            if ends_command:
                resume.end_overwrite(folder)
    return results


@collector.seldom()
@despite_open_files()
def score(
    name: TaskName, predictions: Path | Rows | None, settings: Settings, out: Path | None, progress: bool = True
) -> Results:
    """Score replies that were made elsewhere. With no `predictions`, the table `name` holds them."""
    settings = replace(settings, method="generate")  # So that a user's choices are read by letter or text.
    with contextlib.ExitStack() as lock:
        # The items are read back to be scored. Those in the plan are let go first, as there may be 200,000.
        folder, scorers = _journal_predictions(name, predictions, settings, out, lock, progress)
        results = _finish(folder, update_results(folder, scorers), scorers, missing={})
        resume.end_overwrite(folder)
    return results


def _read_predictions(name: TaskName, file: Path | Rows, settings: Settings) -> tuple[Selection, Predictions]:
    path = name.path if isinstance(name, Rows) else Path(name.name if isinstance(name, Task) else name).expanduser()
    replies = None
    if name is file or (isinstance(file, Path) and path.resolve() == file.resolve()):
        name, replies = answered_task(file, settings)
        if isinstance(file, Rows) and file.name != UNNAMED:
            name = replace(name, name=file.name)
    # `--column prediction=`, and `--sheet` where the task has no sheets, are about the predictions.
    roles = {role: column for role, column in settings.columns.items() if role != PREDICTION}
    sheet = settings.sheet if path.suffix.lower() == ".xlsx" else None
    for_task = replace(settings, columns=roles, sheet=None if replies else sheet)
    with keeping_reply_column(settings):
        selections = select_all(catalog.resolve([name], for_task, asks_model=False), for_task, asks_model=False)
    if len(selections) != 1 or selections[0].method != "generate":
        raise VlmevalError(
            "Predictions are replies, so they need one task that generates, which {name} is not.", name=name
        )
    check_options(selections, for_task)
    selection = selections.pop()
    if not selection.limit:  # Its samples are all that there are, so those that they were made of can go.
        selection = replace(selection, everything=selection.samples.copy)
    if isinstance(file, InOrder):
        return selection, file.for_items_of(selection.task)
    items = selection.samples if selection.task.streamed_categories else selection.everything()  # No more downloads.
    for_replies = replace(settings, sheet=None if sheet else settings.sheet)
    return selection, replies or join_predictions(file, selection.task, items, for_replies)


def _journal_predictions(
    name: TaskName,
    file: Path | Rows | None,
    settings: Settings,
    out: Path | None,
    lock: contextlib.ExitStack,
    progress: bool,
) -> tuple[RunFolder, dict[str, Scorer]]:
    """The folder is locked only once the input has been accepted, and stays so for as long as `lock`."""
    if file is None and isinstance(name, Rows):
        file = name
    if file is None:
        file = Path(str(name)).expanduser()
        if not file.suffix or file.suffix.lower() in (".yaml", ".yml"):
            raise VlmevalError("{name} holds no replies. Name their file with --predictions.", name=name)
    selection, replies = _read_predictions(name, file, settings)
    workers = _sandbox([selection], settings)
    planned, responses = planning.plan_predictions(selection, replies)

    model = describe_predictions(Path(file.name) if isinstance(file, Rows) else file, replies)
    folder = RunFolder(out or default_path(_RUNS, model.name, model.identity))
    lock.enter_context(locked(folder.path))
    [plan], about_folder = resume.prepare(folder, model, [planned], _command([name, file], settings, folder.path))
    announce(about_folder)
    with Journal(folder.journal_path(plan.name)) as journal:
        journal.add_all({key: response for key, response in responses.items() if key not in journal.responses})
    del journal, responses, replies
    # Only generated code leaves work to show.
    with showing_progress({plan.name: len(plan.jobs)}, progress and bool(plan.jobs)) as advance:
        run_task(plan, workers, folder, advance)
    return folder, {plan.name: plan.scorer}


@collector.seldom()
@despite_open_files()
def compare(
    runs: Sequence[Path],
    out: Path | None,
    metric: str | None,
    allow_different: bool,
    labels: Sequence[str],
    quoted: Path | None = None,
    only: Collection[str] = (),
) -> Comparison:
    """Set each run against the first, in all of their tasks or in `only` those."""
    if len(runs) < 2:
        raise VlmevalError("Name at least two run folders to compare.")
    if out:
        claim_comparison(out)
    compared = comparison.compare(runs, metric, allow_different, only, labels)
    if quoted:
        compared = with_quoted(compared, quoted)
    if out:
        comparison_report.write(compared, out)
    return Comparison(out, compared)


@despite_open_files()
def rebuild(path: Path, metric: str | None = None) -> Results:
    """Score a run's journal again, by another `metric` if one is given, and write its reports."""
    folder = RunFolder.open(path)
    with locked(folder.path):
        folder.write_manifest(folder.manifest())  # In today's format, so that no older release misreads the rest.
        if metric:
            announce(choose_metric(folder, metric))
        results = update_results(folder, dict.fromkeys(folder.manifest().tasks))
        write_reports(folder, results)
    return Results(folder.path, results)


def _command(names: Iterable[TaskName], settings: Settings, out: Path, label: str | None = None) -> resume.Command:
    paths = [Path(name).expanduser() for name in names if isinstance(name, str | os.PathLike)]
    inputs = [path for path in paths if os.path.isfile(path)]
    return resume.Command(describe_command(), out, inputs, settings.overwrite, label or settings.label)


def _run_plans(
    plans: Sequence[planning.Plan],
    workers: Mapping[str, Worker],
    folder: RunFolder,
    progress: bool,
    missing: dict[str, Notice],
) -> Results:
    with showing_progress({plan.name: len(plan.jobs) for plan in plans}, progress) as advance:
        for plan in plans:
            run_task(plan, workers, folder, advance)
            results = update_results(folder, {plan.name: plan.scorer})  # Each task is safe on disk as it ends.
    return _finish(folder, results, [plan.name for plan in plans], missing)


def _finish(folder: RunFolder, results: RunResults, names: Iterable[str], missing: dict[str, Notice]) -> Results:
    """The reports are of the whole folder, and the results of this command alone."""
    results = score_missing(folder, results)
    write_reports(folder, results)
    ran = {name: results.tasks[name] for name in names}
    return Results(folder.path, msgspec.structs.replace(results, tasks=ran, missing=missing))


def _sandbox(selections: Sequence[Selection], settings: Settings) -> dict[str, Worker]:
    coding = [selection.task.name for selection in selections if selection.task.program]
    if coding and not settings.run_code:
        raise VlmevalError(
            "{task} runs the code that the model writes. Pass --run-code to allow it, in a sandbox.", task=coding[0]
        )
    return {"sandbox": Sandbox(settings.unsafe_no_sandbox)} if coding else {}
