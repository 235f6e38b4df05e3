"""One line on each metric that a table shows, by its name and in the reader's language."""

from collections.abc import Iterable, Mapping

from vlmeval.languages import tr
from vlmeval.reports import tables
from vlmeval.store.outputs import Comparison
from vlmeval.store.results import TaskResult


def of_task(task: TaskResult, most: int | None = None) -> dict[str, str]:
    return _translated((name, task.descriptions.get(name)) for name in list(tables.distinct_metrics(task))[:most])


def of_overview(tasks: Mapping[str, TaskResult]) -> dict[str, str]:
    return _translated((name, task.descriptions.get(name)) for _, task, name in tables.overview(tasks))


def of_comparison(comparison: Comparison) -> dict[str, str]:
    return _translated((task.metric, task.description) for task in comparison.tasks.values())


def _translated(described: Iterable[tuple[str, str | None]]) -> dict[str, str]:
    return {name: tr(description) for name, description in described if description}
