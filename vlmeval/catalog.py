"""Turn what the user names (a task, a suite, a data file or its rows, a YAML file, a folder) into tasks."""

import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from vlmeval import notices
from vlmeval.errors import VlmevalError, first_line, refuse_all, suggestion
from vlmeval.languages import tr
from vlmeval.options import FileOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.task import FileTask, Source, Suite, Task

if TYPE_CHECKING:
    from vlmeval.data.in_memory import Rows

TaskName: TypeAlias = "str | os.PathLike[str] | Task | Rows"


@functools.cache
def _load_packs() -> tuple[dict[str, Task | Suite], list[Callable[[], str]]]:
    """The installed tasks and suites by name, and what went wrong in loading them, to be said in any language.

    Another pack's task takes the place of ours of the same name, so that no name that we add breaks a pack.
    """
    entries: dict[str, Task | Suite] = {}
    faults: list[Callable[[], str]] = []
    ours: set[str] = set()
    for pack in sorted(entry_points(group="vlmeval.tasks"), key=_is_foreign):  # Ours come first.
        is_foreign = _is_foreign(pack)
        try:
            for entry in pack.load():
                if entry.name not in entries:
                    entries[entry.name] = entry
                    if not is_foreign:
                        ours.add(entry.name)
                elif is_foreign and entry.name in ours:
                    ours.remove(entry.name)
                    entries[entry.name] = _as_namesake(entry, pack)
                else:
                    faults.append(functools.partial(_repeated, pack, entry.name))
        except Exception as error:  # One broken pack must not take the others with it.
            faults.append(functools.partial(_broken, pack, first_line(error)))
    return entries, faults


def _repeated(pack: EntryPoint, name: str) -> str:
    return tr("The task pack {pack} repeats the name {name}, and that task is ignored.", pack=pack.name, name=name)


def _broken(pack: EntryPoint, error: str) -> str:
    return tr(
        "The task pack {pack} ({module}) cannot be loaded: {error}.", pack=pack.name, module=pack.value, error=error
    )


def _is_foreign(pack: EntryPoint) -> bool:
    return not pack.dist or pack.dist.name != "vlmeval-suite"


def _as_namesake(entry: Task | Suite, pack: EntryPoint) -> Task | Suite:
    if isinstance(entry, Suite):
        return entry
    return replace(entry, notes=(*entry.notes, notices.NAMESAKE(pack=pack.name, task=entry.name)))


def registered() -> dict[str, Task | Suite]:
    return _load_packs()[0]


def by_topic() -> dict[str, list[Task]]:
    """The tasks to list, without the subjects of exams."""
    topics = defaultdict(list)
    for entry in registered().values():
        if isinstance(entry, Task) and not entry.part_of:
            topics[entry.topic or "Other"].append(entry)
    return topics


def pack_faults() -> list[str]:
    return [say() for say in _load_packs()[1]]


def default_names(sees: bool) -> list[str]:
    """The suites that run when no task is named."""
    kinds = ("vision", "text") if sees else ("text",)
    suites = [entry for entry in registered().values() if isinstance(entry, Suite)]
    return [suite.name for kind in kinds for suite in suites if suite.default_for == kind]


def suite_of(names: Sequence[TaskName]) -> dict[str, str]:
    """For each task that these names reach only through a suite, the suite's name."""
    words = [word for name in names if isinstance(name, str) for word in name.split(",")]
    suites = [entry for word in words if isinstance(entry := registered().get(word), Suite)]
    alone = {*words, *(name.name for name in names if isinstance(name, Task))}
    members = {task: suite.name for suite in suites for task in (*suite.tasks, *suite_of(suite.tasks))}
    return {task: suite for task, suite in members.items() if task not in alone}


def resolve(names: Iterable[TaskName], options: FileOptions, asks_model: bool = True) -> list[Task]:
    """The tasks that these names stand for, each once. All faulty names are refused together.

    `asks_model` is false where the replies were made elsewhere.
    """
    # A file named twice must be compiled once, or it would give two tasks of one name.
    distinct: dict[int | str, TaskName] = {}
    for name in names:
        key = str(name) if isinstance(name, str | os.PathLike) else id(name)
        distinct[key] = name
    found: list[Task] = []
    paths: dict[int, Path] = {}
    problems: list[str] = []
    for name in distinct.values():
        try:
            for task in _resolve(name, options, asks_model):
                found.append(task)
                if isinstance(task, FileTask) and isinstance(name, str | os.PathLike):
                    paths[id(task)] = Path(str(name)).expanduser()
        except VlmevalError as error:
            if len(distinct) == 1:  # It may come with commands that settle it.
                raise
            problems.append(str(error))
    tasks: dict[str, Task] = {}
    for task in _named_apart(found, paths):
        # A task's name is also a file's, and some file systems ignore case.
        if tasks.setdefault(task.name.casefold(), task) is not task:
            problems.append(tr("Two different tasks are named {name}. Rename one, or run them apart.", name=task.name))
    refuse_all(problems)
    _refuse_idle_options([task for task in found if isinstance(task, FileTask)], paths.values(), options)
    return [_noting_unused_metric(task, options) for task in tasks.values()]


def _noting_unused_metric(task: Task, options: FileOptions) -> Task:
    if task.file or not options.metric:
        return task
    return replace(task, notes=(*task.notes, notices.METRIC_UNUSED(metric=options.metric)))


def _named_apart(tasks: list[Task], paths: Mapping[int, Path]) -> list[Task]:
    """Files of one name are told apart by their folders or their suffixes: `zh-test` and `en-test`."""
    by_name = defaultdict(list)
    for task in tasks:
        by_name[task.name.casefold()].append(task)
    renamed: dict[int, str] = {}
    for namesakes in by_name.values():
        files = {id(task): paths[id(task)].resolve() for task in namesakes if id(task) in paths}
        if len(namesakes) > 1:
            renamed |= dict(zip(files, _distinct_names(list(files.values())), strict=True))
    return [replace(task, name=renamed[id(task)]) if id(task) in renamed else task for task in tasks]


def _distinct_names(files: list[Path]) -> list[str]:
    ways = [[f"{file.stem}-{file.suffix[1:]}" for file in files]]
    for depth in range(1, max((len(file.parts) for file in files), default=0)):
        ways.append(["-".join([*file.parent.parts[1:][-depth:], file.stem]) for file in files])
        ways.append([f"{name}-{file.suffix[1:]}" for name, file in zip(ways[-1], files, strict=True)])
    return next((names for names in ways if len({name.casefold() for name in names}) == len(names)), ways[0])


def _refuse_idle_options(tasks: list[FileTask], paths: Iterable[Path], options: FileOptions) -> None:
    """A file may keep its own metric, as long as another takes the one that was asked for."""
    # Plain text alone is let through with its notice, so that one --metric serves a script over all of a user's files.
    if all(task.unfit_metric for task in tasks) and any(
        task.method not in ("perplexity", "text_loss") for task in tasks
    ):
        refuse_all(
            [
                tr("--metric {metric} cannot apply to {reason}", metric=options.metric, reason=task.unfit_metric)
                for task in tasks
            ]
        )
    if tasks and not any(path.suffix.lower() == ".xlsx" for path in paths):
        refuse_idle(options, Case.NO_WORKBOOK)


def _resolve(name: TaskName, options: FileOptions, asks_model: bool) -> list[Task]:
    if isinstance(name, Task):
        return [name]
    if not isinstance(name, str | os.PathLike):
        from vlmeval.data.user_files import rows_task

        return [rows_task(name, options, asks_model)]
    entry = registered().get(name) if isinstance(name, str) else None
    if isinstance(entry, Task):
        return [entry]
    if isinstance(entry, Suite):
        return [task for member in entry.tasks for task in _resolve(member, options, asks_model)]
    path = Path(str(name)).expanduser()
    if os.path.isdir(path):  # Unlike Path's, these do not fail on a text that is too long for a name.
        from vlmeval.data.user_files import folder_task

        return [_published_folder(path) or folder_task(path, options, asks_model)]
    if os.path.isfile(path) and path.suffix.lower() in (".yaml", ".yml"):
        from vlmeval.data.lm_eval.compiling import yaml_tasks

        return yaml_tasks(path, options)
    if os.path.isfile(path):
        from vlmeval.data.user_files import file_task

        return [file_task(path, options, asks_model)]
    if isinstance(name, str) and "," in name and all(part in registered() for part in name.split(",")):
        return [task for part in name.split(",") for task in _resolve(part, options, asks_model)]  # As lm-eval.
    if path.suffix or len(path.parts) > 1:
        nearby = [entry.name for entry in path.parent.iterdir()] if os.path.isdir(path.parent) else []
        hint = suggestion(path.name, nearby) or tr(" Check the path.")
        raise VlmevalError("The data file {name} does not exist.{hint}", name=name, hint=hint)
    hint = suggestion(str(name), registered())
    unknown = tr("There is no task {name}.{hint} `vlmeval tasks` lists them.", name=name, hint=hint)
    raise VlmevalError(tr(" ").join([unknown, *pack_faults()]))


def _published_folder(folder: Path) -> Task | None:
    """The benchmark whose files, as its publisher ships them, are in this folder."""
    from vlmeval.data.sources import LOCAL

    def files_present(task: Task) -> int:
        return sum(1 for source in task.sources if source.file and (folder / source.file).is_file())

    def in_folder(sources: tuple[Source, ...]) -> tuple[Source, ...]:
        return tuple(replace(source, repo=f"{LOCAL}{folder}") for source in sources)

    tasks = [entry for entry in registered().values() if isinstance(entry, Task)]
    task = max(tasks, key=files_present)
    if not files_present(task):
        return None
    task = replace(task, sources=in_folder(task.sources))
    if task.shots:
        task = replace(task, shots=replace(task.shots, sources=in_folder(task.shots.sources)))
    return task
