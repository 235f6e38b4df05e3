"""Results as a program receives them, and their publication from the journal."""

import platform
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vlmeval.errors import first_line
from vlmeval.models.backend import ModelInfo
from vlmeval.records import dumps
from vlmeval.runs import summary
from vlmeval.runs.folder import RunFolder, write_file
from vlmeval.runs.scored import ScorerMissing, Unscorable, score_task
from vlmeval.scoring.metrics import Scorer
from vlmeval.version import __version__

if TYPE_CHECKING:
    import pandas

COLUMNS = ("task", "status", "axis", "category", "n", "metric", "value", "low", "high", "chance")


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
        return not any(task["counts"]["error"] or task["counts"].get("blind_error") for task in self.tasks.values())

    def table(self) -> "pandas.DataFrame":
        """A row for each metric of each task and category. A whole task's rows have an empty axis."""
        import pandas

        return pandas.DataFrame(list(rows(self)), columns=list(COLUMNS))

    def flat(self, categories: bool = False) -> dict[str, float]:
        """`task/metric` to value, for W&B, SwanLab or TensorBoard."""
        return {
            "/".join(filter(None, (row["task"], row["axis"], row["category"], row["metric"]))): row["value"]
            for row in rows(self)
            if row["value"] is not None and (categories or not row["axis"])
        }


def rows(results: Results) -> Iterator[dict[str, Any]]:
    for name, task in results.tasks.items():
        parts = [(axis, c, part) for axis, categories in task["categories"].items() for c, part in categories.items()]
        for axis, category, part in [("", "", task), *parts]:
            figures = dict(part["metrics"]) or ({} if axis else {"": {}})
            if blind := part.get("blind"):
                figures |= {f"blind_{blind['metric']}": blind["without"], f"gain_{blind['metric']}": blind["gain"]}
            for metric, figure in figures.items():
                place = (name, task["status"], axis, category, part["n"], metric)
                yield dict(zip(COLUMNS, (*place, *map(figure.get, COLUMNS[6:])), strict=True))


def publish(folder: RunFolder, scorers: Mapping[str, Scorer | None]) -> Results:
    """Score these tasks from the journal, and write their samples and results.json."""
    tasks = folder.stored_tasks()
    for name, scorer in scorers.items():
        try:
            scored = score_task(folder, name, scorer)
            tasks[name] = summary.entry(scored)
            write_file(folder.samples_path(name), (dumps(line) + "\n" for line in summary.sample_lines(scored)))
        except OSError:
            raise
        except Exception as error:  # A pack's scorer may raise anything, and the other tasks must still be reported.
            if isinstance(error, ScorerMissing) and name in tasks:
                continue  # Its stored scores stand.
            reason = str(error) if isinstance(error, Unscorable) else f"Scoring failed: {first_line(error)}."
            tasks[name] = summary.failed_entry(folder.header(name), len(folder.items(name)), reason)
    stored = folder.write_results(tasks)
    return Results(folder.path, stored["model"], stored["environment"], stored["tasks"])


def describe_model(info: ModelInfo) -> dict[str, Any]:
    described = {"name": info.name, "identity": info.identity} | asdict(info)
    del described["notices"]
    return described | {"warnings": list(map(str, info.notices))}


def describe_environment() -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in ("torch", "transformers", "datasets", "pillow") if _has(name)}
    return {"vlmeval": __version__, "python": platform.python_version(), **versions, "platform": platform.platform()}


def _has(distribution: str) -> bool:
    return next(iter(metadata.distributions(name=distribution)), None) is not None
