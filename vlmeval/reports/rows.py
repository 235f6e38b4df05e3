"""A run's estimates as flat rows, for scores.csv and for programs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from vlmeval.controls import BLIND
from vlmeval.store.results import CategoryResult, Interval, TaskResult

COLUMNS = ("task", "status", "axis", "category", "n", "metric", "value", "low", "high", "chance")


@dataclass(frozen=True)
class ScoreRow:
    task: str
    status: str
    axis: str
    """Empty for the whole task."""
    category: str
    n: int
    metric: str
    value: float | None = None
    low: float | None = None
    high: float | None = None
    chance: float | None = None
    percent: bool = False

    @property
    def place(self) -> tuple[str | int, ...]:
        return self.task, self.status, self.axis, self.category, self.n, self.metric

    @property
    def numbers(self) -> tuple[float | None, ...]:
        return self.value, self.low, self.high, self.chance


def score_rows(tasks: Mapping[str, TaskResult]) -> Iterator[ScoreRow]:
    for name, task in tasks.items():
        whole = ScoreRow(name, task.status, "", "", task.n, "")
        if task.status == "failed":
            yield whole
        yield from _rows(whole, CategoryResult(n=task.n, metrics=task.replies) if task.unscored else task)
        for axis, categories in task.categories.items():
            for category, part in categories.items():
                yield from _rows(ScoreRow(name, task.status, axis, category, part.n, ""), part)


def _rows(place: ScoreRow, part: TaskResult | CategoryResult) -> Iterator[ScoreRow]:
    def row(metric: str, found: Interval, chance: float | None, percent: bool) -> ScoreRow:
        return replace(
            place, metric=metric, value=found.value, low=found.low, high=found.high, chance=chance, percent=percent
        )

    for metric, estimate in part.metrics.items():
        yield replace(row(metric, estimate, estimate.chance, estimate.percent), n=(estimate.covers or place).n)
    for name, control in part.controls.items():
        without, gain = ("blind", "gain") if name == BLIND.name else (name, f"{name}_gain")
        yield row(f"{without}_{control.metric}", control.without, control.without.chance, control.without.percent)
        yield row(f"{gain}_{control.metric}", control.gain, None, control.without.percent)
