"""Copy the data of tasks and suites into a data root."""

from collections.abc import Sequence
from pathlib import Path

from vlmeval import catalog
from vlmeval.data.copying import copy_source, sources_of
from vlmeval.data.network import Unreachable, forget_hosts
from vlmeval.data.sources import describe
from vlmeval.errors import VlmevalError
from vlmeval.languages import enumerated, tr
from vlmeval.notices import Notice
from vlmeval.settings import Settings
from vlmeval.task import Source


def download(names: Sequence[str], root: Path) -> bool:
    """Whether all of it was copied. Of a suite, the tasks that can be reached are."""
    forget_hosts()
    suite_of = catalog.suite_of(names)
    copied: set[Source] = set()
    missing: dict[Notice, list[str]] = {}
    for task in catalog.resolve(names, Settings()):
        try:
            for source in sources_of(task):
                if source not in copied:
                    _copy(source, root)
                    copied.add(source)
        except Unreachable as error:
            if task.name not in suite_of:
                raise VlmevalError(_not_copied([task.name], error.cause)) from error
            missing.setdefault(error.cause, []).append(task.name)
    problems = "\n".join(_not_copied(tasks, cause) for cause, tasks in missing.items())
    if missing and not copied:
        raise VlmevalError(problems)
    if missing:
        print(problems)
        print(tr("The copy is partial. Use the rest with --data-root {root}", root=root))
    else:
        print(tr("Done. Use it with --data-root {root}", root=root))
    return not missing


def _copy(source: Source, root: Path) -> None:
    print(describe(source), flush=True)
    for kept in copy_source(source, root):
        print("  " + tr("{file} was there already, and was kept. Delete it to get the published one.", file=kept))


def _not_copied(tasks: Sequence[str], cause: Notice) -> str:
    return tr(
        "Not copied: {tasks}. {cause} On a machine that can reach the data, this copies it, and the folders can be "
        "merged:\n  vlmeval download {names} --data-root data",
        tasks=enumerated(tasks),
        cause=cause,
        names=" ".join(tasks),
    )
