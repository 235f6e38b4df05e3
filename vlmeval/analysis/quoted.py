"""Scores that are quoted from papers, read from a table of model, task, score and source."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from vlmeval import notices
from vlmeval.data.table_types import TableRow, column_key
from vlmeval.data.tables import read_file
from vlmeval.errors import VlmevalError, either, refuse_all, some, suggestion
from vlmeval.languages import tr
from vlmeval.store.outputs import Comparison, QuotedScore, RunScore

_COLUMNS = {
    "model": ("model", "模型", "模型名称", "method", "方法"),
    "task": ("task", "任务", "benchmark", "dataset", "数据集", "基准"),
    "score": ("score", "得分", "分数", "value", "成绩"),
    "source": ("source", "来源", "出处", "reference", "文献"),
    "metric": ("metric", "指标"),
}
_NEEDED = ("model", "task", "score", "source")
_NOT_GIVEN = ("", "-", "--", "–", "—", "/", "n/a")  # As papers leave a gap.
_SCORE = re.compile(r"(?P<number>\d*\.?\d+) *(?P<percent>%?)(?: *(?:±|\+/?-) *[\d.]+ *(?P<after>%?))?")


@dataclass(frozen=True)
class _Line:
    place: str
    model: str
    task: str
    source: str
    digits: str
    has_percent_sign: bool
    ours: RunScore
    """The highest score that a run has on the task, which shows its unit."""

    @property
    def number(self) -> float:
        return float(self.digits)

    @property
    def is_percentage(self) -> bool:
        return self.ours.percent and (self.has_percent_sign or self.number > 1)

    @property
    def is_share(self) -> bool:
        """Whether it could hardly be a percentage: 0.26% is far below chance, and nobody writes 0.263%."""
        if not self.ours.percent or self.is_percentage:
            return False
        chance = self.ours.chance or 0
        return (chance >= 0.1 and self.number >= chance / 2) or len(self.digits.partition(".")[2]) >= 3

    @property
    def is_off_scale(self) -> bool:
        """For a score that is no share. Papers give CIDEr as 0.85 or as 85, and a loss as its perplexity."""
        if self.ours.top:
            return self.number > self.ours.top
        return self.number > max(3, 5 * (self.ours.value or 0))


def with_quoted(comparison: Comparison, path: Path) -> Comparison:
    rows = read_file(path, [name for names in _COLUMNS.values() for name in names]).rows
    columns = _find_columns(path, rows)
    problems = []
    lines = []
    for row in rows:
        cells = {role: _text(row.cells.get(column)) for role, column in columns.items()}
        if cells["score"].lower() in _NOT_GIVEN:
            continue
        try:
            lines.append(_line(row.place, cells, comparison))
        except VlmevalError as error:
            problems.append(tr("{name}: {text}", name=row.place, text=error))

    spellings: dict[str, str] = {}
    scores: dict[tuple[str, str], QuotedScore] = {}
    for line in lines:
        model = spellings.setdefault(column_key(line.model), line.model)
        try:
            score = QuotedScore(model=model, task=line.task, value=_value(line, lines), source=line.source)
        except VlmevalError as error:
            problems.append(tr("{name}: {text}", name=line.place, text=error))
            continue
        if scores.setdefault((model, line.task), score) != score:
            problems.append(
                tr(
                    "{place}: {model} has {task} already. Keep one, or give them two model names.",
                    place=line.place,
                    model=model,
                    task=line.task,
                )
            )
    refuse_all(problems)
    if not scores:
        raise VlmevalError("{path} has no scores.", path=path)
    return replace(comparison, quoted=list(scores.values()))


def _text(cell: object) -> str:
    return "" if cell is None else " ".join(str(cell).split())


def _find_columns(path: Path, rows: list[TableRow]) -> dict[str, str]:
    found = {column_key(name): name for row in rows for name in row.cells}
    columns = {}
    for role, names in _COLUMNS.items():
        if name := next((found[name] for name in names if name in found), None):
            columns[role] = name
    if missing := [role for role in _NEEDED if role not in columns]:
        raise VlmevalError(
            "{path} has no column {missing}: it has {found}. Give each score a row, under the columns model, task, "
            "score and source (or 模型, 任务, 得分 and 来源).",
            path=path,
            missing=either(missing),
            found=some(found.values(), 10),
        )
    return columns


def _line(place: str, cells: dict[str, str], comparison: Comparison) -> _Line:
    if empty := [role for role in _NEEDED if not cells[role]]:
        raise VlmevalError("the {empty!t} is empty. Each score needs its model, task and source.", empty=empty[0])
    model = cells["model"]
    if column_key(model) in {column_key(run.label) for run in comparison.runs}:
        raise VlmevalError(
            '{model} is also the label of a run. Give it another name, such as "{model} (paper)".', model=model
        )
    name = _task_name(cells["task"], list(comparison.tasks))
    task = comparison.tasks[name]
    for erased in (one for one in comparison.notices if one.code == notices.ERASED_IN_RUNS.code and one.task == name):
        raise VlmevalError("{erased} So a paper's score cannot stand beside them. Take this row out.", erased=erased)
    metric = cells.get("metric")
    if metric and _plain(metric) != _plain(task.metric):
        raise VlmevalError(
            "the score is {metric}, but {name} is compared by {compared}. Quote that, or use --metric.",
            metric=metric,
            name=name,
            compared=task.metric,
        )
    if not metric and not task.in_papers:
        raise VlmevalError(
            "{name} is compared by {metric}, which papers do not report. Pass --metric with the one that the source "
            "reports, or add a column metric.",
            name=name,
            metric=task.metric,
        )
    if not metric and "acc_norm" in task.beside:  # The two can be ten points apart.
        raise VlmevalError(
            "the score may be {metric} or acc_norm. Pass --metric with the one that its source reports, or add a "
            "column metric.",
            metric=task.metric,
        )
    score = _SCORE.fullmatch(unicodedata.normalize("NFKC", cells["score"]))
    if not score:
        raise VlmevalError("the score {score} is not a number such as 26.0 or 26.0%.", score=cells["score"])
    has_percent_sign = bool(score["percent"] or score["after"])
    ours = max(filter(None, task.scores), key=lambda one: one.value or 0)
    return _Line(place, model, name, cells["source"], score["number"], has_percent_sign, ours)


def _plain(name: str) -> str:
    """`ARC-Easy` and `arc_easy` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _task_name(written: str, names: list[str]) -> str:
    """Only the spelling may differ: MMLU is not mmlu_anatomy, so a near name is suggested and never taken."""
    if written in names:
        return written
    alike = [name for name in names if _plain(name) == _plain(written)]
    if len(alike) == 1:
        return alike[0]
    hint = suggestion(written.lower(), names)
    raise VlmevalError(
        "the runs have no task {written}.{hint} They have {names}.", written=written, hint=hint, names=some(names, 12)
    )


def _value(line: _Line, lines: list[_Line]) -> float:
    """In the unit of our own scores.

    0.8 may be 80%, or a small model's 0.8% on arithmetic. It is a share only if its source plainly writes shares.
    """
    if not line.ours.percent:
        if line.has_percent_sign or line.is_off_scale:
            raise VlmevalError(
                "{task} is not in percent here: a run has {value:.3g}. Use that scale.",
                task=line.task,
                value=line.ours.value or 0,
            )
        return line.number
    if line.is_percentage:
        if line.number > 100 and line.ours.higher_is_better is not False:  # An error rate can be.
            raise VlmevalError("{digits} is more than 100%.", digits=line.digits)
        return line.number / 100
    of_source = [other for other in lines if other.source == line.source]
    in_shares = any(other.is_share for other in of_source) and not any(other.is_percentage for other in of_source)
    if line.number and not in_shares:
        raise VlmevalError(
            "{digits} may be {value:g}% or {digits}%. Write the one that you mean.",
            digits=line.digits,
            value=100 * line.number,
        )
    return line.number
