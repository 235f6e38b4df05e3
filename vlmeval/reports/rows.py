"""Estimates as flat rows, for scores.csv and for programs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from vlmeval.controls import BLIND
from vlmeval.store.outputs import Comparison
from vlmeval.store.results import CategoryResult, Estimate, Interval, RunResults, TaskResult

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
    baseline: float | None = None
    """As the reports show it: chance, where no rule was tried."""
    beats_baseline: bool | None = None

    @property
    def place(self) -> tuple[str | int, ...]:
        return self.task, self.status, self.axis, self.category, self.n, self.metric

    @property
    def numbers(self) -> tuple[float | None, ...]:
        return self.value, self.low, self.high, self.chance


def run_rows(results: RunResults) -> Iterator[ScoreRow]:
    yield from score_rows(results.tasks)
    yield from (ScoreRow(name, "missing", "", "", 0, "") for name in results.missing)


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
    def row(metric: str, found: Interval, percent: bool) -> ScoreRow:
        plain = replace(place, metric=metric, value=found.value, low=found.low, high=found.high, percent=percent)
        if not isinstance(found, Estimate):
            return plain
        return replace(plain, chance=found.chance, baseline=found.level, beats_baseline=found.beats_baseline)

    for metric, estimate in part.metrics.items():
        yield replace(row(metric, estimate, estimate.percent), n=(estimate.covers or place).n)
    for name, control in part.controls.items():
        without, gain = ("blind", "gain") if name == BLIND.name else (name, f"{name}_gain")
        yield row(f"{without}_{control.metric}", control.without, control.without.percent)
        yield row(f"{gain}_{control.metric}", control.gain, control.without.percent)


def compared_rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    """Each run's or recipe's score in each task. Its difference from `against` is on the items that both have."""
    average = [("average", comparison.average)] if comparison.average else []
    for name, task in [*comparison.tasks.items(), *average]:
        pairs = {pair.run: pair for pair in task.pairs}
        for run, score in zip(comparison.runs, task.scores, strict=True):
            if not score:
                continue
            pair = pairs.get(run.label)
            test = pair.rows[0] if pair else None
            yield {
                "task": name,
                "run": run.label,
                "status": "partial" if score.partial else "complete",
                "n": score.n,
                "metric": task.metric,
                "value": score.value,
                "low": score.low,
                "high": score.high,
                "seeds": score.seeds,
                "sd": score.sd,
                "baseline": score.level,
                "against": pair and pair.base,
                "difference": test and test.difference.value,
                "p": test and test.corrected_p,
                "verdict": test and test.verdict,
            }
