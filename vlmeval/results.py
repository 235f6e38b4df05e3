"""What a command gives back: its folder, and the results of the tasks that it ran there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vlmeval.records import as_read_back
from vlmeval.reports.rows import COLUMNS, score_rows
from vlmeval.store.results import RunResults, results_json

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Results:
    """A run's scores. `model`, `environment` and `tasks` are as in its results.json."""

    folder: Path
    record: RunResults = field(repr=False)
    """For vlmeval's own use. It may change in any release."""

    @property
    def model(self) -> Mapping[str, Any]:
        return self._json["model"]

    @property
    def environment(self) -> Mapping[str, Any]:
        return self._json["environment"]

    @property
    def tasks(self) -> Mapping[str, Mapping[str, Any]]:
        return self._json["tasks"]

    @property
    def ok(self) -> bool:
        """Whether no task and no item failed."""
        return self.record.ok

    def table(self) -> "pandas.DataFrame":
        """A row for each metric of each task and category. A whole task's rows have an empty axis."""
        import pandas

        rows = [[*row.place, *row.numbers] for row in score_rows(self.record.tasks)]
        return pandas.DataFrame(rows, columns=list(COLUMNS))

    def flat(self, categories: bool = False) -> dict[str, float]:
        """`task/metric` to value, for W&B, SwanLab or TensorBoard."""
        values = {}
        for row in score_rows(self.record.tasks):
            if row.value is not None and (categories or not row.axis):
                path = filter(None, (row.task, row.axis, row.category, row.metric))
                values["/".join(path)] = row.value
        return values

    @cached_property
    def _json(self) -> dict[str, dict[str, Any]]:
        return dict(as_read_back(results_json(self.record)))
