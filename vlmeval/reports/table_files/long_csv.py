"""table.csv, for programs: a line for each run's score in each task and category."""

from vlmeval.reports.files import csv_numbers, spreadsheet
from vlmeval.store.outputs import Comparison, Leaderboard, RunScore

_COLUMNS = (
    *("task", "axis", "category", "metric", "run", "n", "value", "low", "high"),
    *("baseline", "beats_baseline", "mark", "unit", "status", "seeds", "sd"),
)


def render(comparison: Comparison) -> str:
    lines = []
    for name, task in comparison.tasks.items():
        for part in (Leaderboard(axis="", category="", scores=task.scores), *task.categories):
            for run, score in zip(comparison.runs, part.scores, strict=True):
                if score:
                    lines.append([name, part.axis, part.category, task.metric, run.label, *_cells(score)])
    return spreadsheet(_COLUMNS, lines)


def _cells(score: RunScore) -> list[object]:
    *numbers, sd = csv_numbers([score.value, score.low, score.high, score.level, score.sd], score.percent)
    beats = {True: "yes", False: "no", None: ""}[score.beats_baseline]
    unit = "percent" if score.percent else ""
    status = "partial" if score.partial else "complete"
    return [score.n, *numbers, beats, score.mark, unit, status, score.seeds, sd]
