"""Results as a program receives them. Inside vlmeval they travel as a `RunResults`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from vlmeval.records import dumps
from vlmeval.reports.rows import COLUMNS, score_rows
from vlmeval.store.format import RunResults, TaskResult

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Results:
    """A run's scores. `model`, `environment` and `tasks` are as in its results.json."""

    folder: Path
    model: Mapping[str, Any] = field(repr=False)
    environment: Mapping[str, Any] = field(repr=False)
    tasks: Mapping[str, Mapping[str, Any]] = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether no task and no item failed."""
        return not any(task.counts.any_failed for task in self._typed().values())

    def table(self) -> "pandas.DataFrame":
        """A row for each metric of each task and category. A whole task's rows have an empty axis."""
        import pandas

        rows = [[*row.place, *row.numbers] for row in score_rows(self._typed())]
        return pandas.DataFrame(rows, columns=list(COLUMNS))

    def flat(self, categories: bool = False) -> dict[str, float]:
        """`task/metric` to value, for W&B, SwanLab or TensorBoard."""
        values = {}
        for row in score_rows(self._typed()):
            if row.value is not None and (categories or not row.axis):
                path = filter(None, (row.task, row.axis, row.category, row.metric))
                values["/".join(path)] = row.value
        return values

    def _typed(self) -> dict[str, TaskResult]:
        return msgspec.convert(self.tasks, dict[str, TaskResult])


def public_results(folder: Path, results: RunResults) -> Results:
    written = json.loads(dumps(results.written()))
    return Results(folder, written["model"], written["environment"], written["tasks"])
