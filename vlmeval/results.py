"""What a command gives back: its folder, and the results of the tasks that it ran there, or its comparison."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vlmeval import languages
from vlmeval.records import as_read_back
from vlmeval.reports import notebook
from vlmeval.reports.rows import COLUMNS, compared_rows, run_rows, score_rows
from vlmeval.store import outputs
from vlmeval.store.results import RunResults, results_json

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class _Shown:
    """It shows as tables, in the language of the call that made it."""

    _language: str = field(default_factory=languages.current, init=False, compare=False)

    def _blocks(self) -> Iterable[notebook.Block]:
        raise NotImplementedError

    def _shown(self, render: Callable[[Iterable[notebook.Block]], str]) -> str:
        with languages.speaking(self._language):
            return render(self._blocks())

    def __repr__(self) -> str:
        return self._shown(notebook.as_text)

    def _repr_html_(self) -> str:
        return self._shown(notebook.as_html)


@dataclass(frozen=True, repr=False)
class Results(_Shown):
    """A run's scores. `model`, `environment` and `tasks` are as in its results.json."""

    folder: Path
    record: RunResults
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
        """Whether no task and no item failed, and no suite is partial."""
        return self.record.ok

    def table(self) -> "pandas.DataFrame":
        """A row for each metric of each task and category. A whole task's rows have an empty axis."""
        import pandas

        rows = [[*row.place, *row.numbers, row.baseline, row.beats_baseline] for row in run_rows(self.record)]
        return pandas.DataFrame(rows, columns=[*COLUMNS, "baseline", "beats_baseline"])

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

    def _blocks(self) -> Iterable[notebook.Block]:
        return notebook.of_results(self.record)


@dataclass(frozen=True, repr=False)
class Comparison(_Shown):
    """Runs' scores, and each one's difference from the first."""

    folder: Path | None
    """Where its pages, tables and figures are, if they were written."""
    record: outputs.Comparison
    """For vlmeval's own use. It may change in any release."""

    def table(self) -> "pandas.DataFrame":
        """A row for each run or recipe in each task, with its verdict."""
        import pandas

        return pandas.DataFrame(compared_rows(self.record))

    def _blocks(self) -> Iterable[notebook.Block]:
        return notebook.of_comparison(self.record)
