"""What the figures share: who is drawn, in which colour, and one task's scores on one pair of axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len, chop_cells

from vlmeval.languages import tr
from vlmeval.reports import formatting
from vlmeval.store.outputs import ComparedTask, Comparison, RunScore

WIDTH = 6.3  # Inches: the text of an A4 page.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999")  # Okabe and Ito's.
BASELINE_COLOUR = "#c2410c"
AVERAGE = ""
"""Stands where a task's name would."""
_MARKERS = "osD^vP*X"  # So that it also reads in black and white.


@dataclass(frozen=True)
class Entrant:
    """A run, a recipe or a quoted model. It looks the same in every figure."""

    at: int
    """Runs and recipes come first, as in the comparison."""
    label: str
    quoted: dict[str, float]
    """A quoted model's scores by task. Empty for the others."""

    @property
    def colour(self) -> str:
        return COLOURS[self.at % len(COLOURS)]

    @property
    def style(self) -> dict[str, str]:
        """What is quoted is hollow."""
        marker = _MARKERS[(self.at + self.at // len(COLOURS)) % len(_MARKERS)]
        return {"color": self.colour, "marker": marker, "markerfacecolor": "white" if self.quoted else self.colour}

    def value(self, name: str, task: ComparedTask) -> float | None:
        if self.quoted:
            return self.quoted.get(name)
        score = task.scores[self.at]
        return score.value if score else None


def entrants(comparison: Comparison) -> list[Entrant]:
    found = [Entrant(at, short(run.label, lines=2), {}) for at, run in enumerate(comparison.runs)]
    by_model: dict[str, dict[str, float]] = {}
    for score in comparison.quoted:
        by_model.setdefault(score.model, {})[score.task] = score.value
    for model, average in comparison.quoted_averages().items():
        by_model[model][AVERAGE] = average
    for model, scores in by_model.items():
        found.append(Entrant(len(found), formatting.tagged(short(model, lines=2), [tr("quoted")]), scores))
    return found


def new_figure(height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(WIDTH, height), layout="constrained")


def rows_height(shown: Sequence[Entrant], line: float) -> float:
    """In inches, with room for the labels that take two lines."""
    return len(shown) * (max(line, 0.3) if any("\n" in one.label for one in shown) else line)


def draw_scores(axes: Any, name: str, task: ComparedTask, shown: Sequence[Entrant]) -> None:
    """A line for each entrant. Shares are bars from zero. Other numbers are points, as zero is far from any loss."""
    is_share = task.first_score.percent
    scale = 100 if is_share else 1
    for row, one in enumerate(shown):
        value = one.value(name, task)
        if value is None:  # Said in words, since an empty line would read as a score of zero.
            axes.text(0.02, row, tr("no score"), transform=axes.get_yaxis_transform(), va="center", size=7, c="grey")
        elif not is_share:
            axes.plot(value, row, ls="", ms=5, zorder=3, **one.style)
        elif one.quoted:
            axes.barh(row, value * scale, height=0.6, facecolor="white", edgecolor=one.colour, hatch="////")
        else:
            axes.barh(row, value * scale, height=0.6, color=one.colour, alpha=0.75)
    rows, values, errors = points(task.scores)
    axes.errorbar(values, rows, xerr=errors, fmt="none", ecolor="#222222", capsize=2, lw=1)
    seeds = [(seed * scale, row + 0.2) for row, score in enumerate(task.scores) if score for seed in score.by_seed]
    if seeds:
        axes.plot(*zip(*seeds, strict=True), "o", ms=2.5, color="#222222", mec="white", mew=0.3, label=tr("one seed"))
    if (know_nothing := level(task.scores)) is not None:
        axes.axvline(know_nothing, color=BASELINE_COLOUR, linestyle="--", lw=1.2, label=tr("guessing"))
    axes.set_yticks(range(len(shown)), [one.label for one in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.ticklabel_format(axis="x", useOffset=False)  # Close losses would be written as 0.01 + 6.4.


def points(scores: Sequence[RunScore | None]) -> tuple[list[int], list[float], list[list[float]]]:
    """Those that were measured: their places, their values, and how far their intervals reach down and up."""
    places, values, down, up = [], [], [], []
    for place, score in enumerate(scores):
        if score and score.value is not None:
            scale = 100 if score.percent else 1
            places.append(place)
            values.append(score.value * scale)
            down.append(0 if score.low is None else max(score.value - score.low, 0) * scale)
            up.append(0 if score.high is None else max(score.high - score.value, 0) * scale)
    return places, values, [down, up]


def level(scores: Sequence[RunScore | None]) -> float | None:
    """Of a share. A uniform model's loss would squeeze all the others together."""
    levels = [score.level * 100 for score in scores if score and score.percent and score.level is not None]
    return max(levels, default=None)


def add_legend(figure: Any) -> None:
    """Of all that was drawn with a label, in as many columns as fit."""
    drawn = [handle for axes in figure.axes for handle in (*axes.containers, *axes.lines, *axes.collections)]
    named = {handle.get_label(): handle for handle in drawn if not handle.get_label().startswith("_")}
    if named:
        widest = max(cell_len(line) for name in named for line in name.splitlines())
        columns = max(1, min(len(named), 4, 84 // (widest + 7)))
        figure.legend(named.values(), named, loc="outside lower center", ncols=columns, frameon=False)


def legend_label(one: Entrant) -> str:
    """Unseen marks keep it from beginning with "_", which hides it, and from equalling another that was cut short."""
    return "\u200b" * (one.at + 1) + one.label


def short(text: str, width: int = 26, lines: int = 1) -> str:
    """In so many lines of that width, where a Chinese character counts twice. It is the middle that is left out."""
    line = formatting.one_line(text)
    if cell_len(line) > width * lines - (lines - 1):
        half = (width * lines - lines) // 2
        line = chop_cells(line, half)[0] + "…" + chop_cells(line[::-1], half)[0][::-1]
    return "\n".join(chop_cells(line, width))
