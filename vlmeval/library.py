"""The commands as Python functions. They read a program's arguments, and call what the command line calls."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from vlmeval import api
from vlmeval.catalog import TaskName
from vlmeval.data.in_memory import Rows, is_table, read_rows
from vlmeval.data.predictions import PREDICTION, InOrder
from vlmeval.errors import VlmevalError
from vlmeval.languages import speaking
from vlmeval.options import OPTIONS
from vlmeval.results import Comparison, Results
from vlmeval.settings import settings_from
from vlmeval.store.folder import RunFolder
from vlmeval.task import Task

AnyPath = str | os.PathLike[str]


def evaluate(
    model: Any, tasks: Any = (), *, out: AnyPath | None = None, progress: bool = True, **options: Any
) -> Results:
    """Do what `vlmeval run` does, and return the results of these tasks.

    `model` is a `.pth` file, a transformers folder, a hub id, a server's URL or a live model. `tasks` are names,
    files, `Task`s or rows: a list of dicts, a DataFrame or a `datasets.Dataset`, which `{"name": rows}` names.
    With none, the built-in suite runs. `options` are the command's, with underscores: `limit=100, chat=False`.
    Raises `VlmevalError` if the work is refused.
    """
    with speaking(options.get("lang")):
        return api.run(model, api.Workload(_tasks(tasks), settings_from(options)), _path(out), progress)


def score(
    task: Any, predictions: Any = None, *, out: AnyPath | None = None, progress: bool = True, **options: Any
) -> Results:
    """Do what `vlmeval score` does: score replies that were made elsewhere.

    `task` is one task, as `evaluate` takes it. `predictions` are a file, rows with `id` and `prediction`, or a list
    with one text for each of your rows, in their order. With none, `task` holds the replies too.
    """
    with speaking(options.get("lang")):
        settings = settings_from(options)
        for option in map(OPTIONS.__getitem__, options):
            if "score" not in option.commands:
                raise VlmevalError(
                    "{name} would do nothing to replies that are already made. Leave it out.", name=option.name
                )
        names = _tasks(task)
        if len(names) != 1:
            raise VlmevalError("Predictions are for one task, and {count} were given.", count=len(names))
        replies = None if predictions is task else _predictions(predictions)
        return api.score(names[0], replies, settings, _path(out), progress)


def compare(
    runs: Iterable[AnyPath | Results],
    *,
    labels: Sequence[str] = (),
    out: AnyPath | None = None,
    metric: str | None = None,
    quoted: AnyPath | None = None,
    allow_different: bool = False,
    lang: str | None = None,
) -> Comparison:
    """Do what `vlmeval compare` does: set each run against the first.

    `runs` are folders or `Results`, and `labels` has a name for each. `quoted` is a CSV file of published scores.
    With `out`, the pages, tables and figures are written there.
    """
    given = [runs] if isinstance(runs, str | os.PathLike | Results) else list(runs)
    names = [labels] if isinstance(labels, str) else list(map(str, labels))
    results = [run for run in given if isinstance(run, Results)]
    # A folder may also hold tasks of earlier calls, which `Results` are not about.
    only = {name for run in results for name in run.record.named} if len(results) == len(given) else set()
    with speaking(settings_from({"lang": lang}).lang):
        return api.compare(list(map(_folder, given)), _path(out), metric, allow_different, names, _path(quoted), only)


def _path(given: AnyPath | None) -> Path | None:
    if not isinstance(given, str | os.PathLike | None):
        raise VlmevalError("Give a path here, and not a {kind}. Save a table as CSV first.", kind=type(given).__name__)
    return None if given is None else Path(given).expanduser()


def _folder(run: AnyPath | Results) -> Path:
    """The items are read from the folder, so it must still hold the run that these `Results` came from."""
    if not isinstance(run, Results):
        return Path(run).expanduser()
    folder = RunFolder.open(run.folder)
    stored = {name: task.protocol for name, task in folder.task_results().items()}
    has_tasks = all(stored.get(name) == task.protocol for name, task in run.record.tasks.items())
    if not has_tasks or folder.manifest().model.identity != run.record.model.identity:
        raise VlmevalError(
            "A later run has replaced these results in {folder}. Give each run its own `out`.", folder=run.folder
        )
    return run.folder


def _tasks(given: Any) -> list[TaskName]:
    """One task, a dict of name to rows, or a list of any of those."""
    if isinstance(given, str | os.PathLike | Task):
        return [given]
    if is_table(given) or not isinstance(given, Iterable):
        return [read_rows(given)]
    if isinstance(given, Mapping):
        if not given or not all(map(_are_rows, given.values())):
            raise VlmevalError(
                "A dict names tables, as in {'name': rows}. Pass rows as a list of dicts or a DataFrame."
            )
        return [read_rows(rows, name) for name, rows in given.items()]
    listed = list(given)
    if _are_rows(listed) and not any(isinstance(one, str | os.PathLike | Task) or is_table(one) for one in listed):
        return [read_rows(listed)]
    return [task for one in listed for task in (_tasks(one) or [read_rows(one)])]


def _are_rows(given: Any) -> bool:
    return is_table(given) or (isinstance(given, list | tuple) and any(isinstance(one, Mapping) for one in given))


def _predictions(given: Any) -> Path | Rows | InOrder | None:
    if given is None or isinstance(given, str | os.PathLike):
        return _path(given)
    if is_table(given) or isinstance(given, Mapping | set) or not isinstance(given, Iterable):
        return read_rows(given, "predictions")
    listed = list(given)
    if _are_rows(listed):
        return read_rows(listed, "predictions")
    # Each row has its number, so that one whose reply is missing keeps its place.
    rows = read_rows([{"at": at, PREDICTION: reply} for at, reply in enumerate(listed)], "predictions")
    return InOrder(rows.name, rows.table)
