"""The figures that show several tasks at once: a panel for each, and a radar chart."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from vlmeval.languages import tr
from vlmeval.reports import plotting
from vlmeval.reports.model_table import label, metric_of, were_unlike
from vlmeval.reports.plotting import Entrant, short
from vlmeval.store.outputs import ComparedTask, Comparison

LEAST_SPOKES = 3


def panels(comparison: Comparison, tasks: Mapping[str, ComparedTask], shown: Sequence[Entrant]) -> Any:
    """All shares have one scale. Each other number has its own, since two losses need not be in one unit."""
    drawn = [(name, _name(name, task, comparison), task) for name, task in tasks.items()]
    if average := comparison.average:
        title = _name(tr("average of {count}", count=len(comparison.averaged)), average, comparison)
        drawn.append((plotting.AVERAGE, title, average))
    has_long_labels = any(cell_len(line) > 20 for one in shown for line in one.label.splitlines())
    columns = 2 if len(drawn) in (2, 4) or (has_long_labels and len(drawn) <= 8) else 3
    rows = math.ceil(len(drawn) / columns)
    figure = plotting.new_figure(0.7 + rows * (0.8 + plotting.rows_height(shown, 0.19)))
    shares = []
    for at, (name, title, task) in enumerate(drawn):
        axes = figure.add_subplot(rows, columns, at + 1)
        plotting.draw_scores(axes, name, task, shown)
        axes.set_title(title, size=8.5)
        is_average_share = task is average and task.first_score.percent
        axes.set_xlabel("%" if is_average_share else short(metric_of(task), 22), size=8)
        axes.tick_params(labelsize=8, labelleft=at % columns == 0)
        axes.locator_params(axis="x", nbins=4)
        if task.first_score.percent:
            shares.append(axes)
    ends = [end for axes in shares for end in axes.get_xlim()]
    for axes in shares:
        axes.set_xlim(min(0, *ends), max(ends))
    figure.suptitle(_heading(tr("Scores by task, with 95% intervals"), tasks, comparison), size=10)
    plotting.add_legend(figure)
    return figure


def spokes(tasks: Mapping[str, ComparedTask]) -> dict[str, ComparedTask]:
    """The tasks that a radar can show: on it, further out is better, and all have one unit."""
    firsts = {name: task.first_score for name, task in tasks.items()}
    return {name: tasks[name] for name, score in firsts.items() if score.percent and score.higher_is_better}


def radar(comparison: Comparison, tasks: Mapping[str, ComparedTask], shown: Sequence[Entrant]) -> Any:
    """Every spoke has the same scale, from zero. Stretching each to its best would make noise look like a lead."""
    shown = [one for one in shown if any(one.value(name, task) is not None for name, task in tasks.items())]
    figure = plotting.new_figure(5.2 + plotting.rows_height(shown, 0.2) / 2)
    axes = figure.add_subplot(projection="polar", theta_offset=math.pi / 2, theta_direction=-1)
    angles = [2 * math.pi * at / len(tasks) for at in range(len(tasks))]

    def outline(values: Sequence[float | None], **style: Any) -> None:
        radii = [math.nan if value is None else value for value in values]  # A line breaks at NaN.
        axes.plot([*angles, angles[0]], [*radii, radii[0]], clip_on=False, **style)

    for one in shown:
        shares = [one.value(name, task) for name, task in tasks.items()]
        values = [None if share is None else 100 * share for share in shares]
        outline(values, ls=":" if one.quoted else "-", lw=1.4, ms=4.5, label=plotting.legend_label(one), **one.style)
        if one.quoted:
            continue
        if None not in values:
            axes.fill(angles, values, color=one.colour, alpha=0.15 / len(shown))
        for angle, task in zip(angles, tasks.values(), strict=True):
            score = task.scores[one.at]
            if score and score.low is not None and score.high is not None:
                ends = [100 * score.low, 100 * score.high]
                axes.plot([angle, angle], ends, color=one.colour, lw=4, alpha=0.25, solid_capstyle="butt", zorder=1.8)
    levels = [plotting.level(task.scores) for task in tasks.values()]
    if any(level is not None for level in levels):
        outline(levels, color="#555555", ls="--", lw=1, marker="x", ms=4, label=tr("guessing"))

    _draw_rings(axes, len(tasks))
    names = [f"{_name(name, task, comparison)}\n{short(task.metric, 18)}" for name, task in tasks.items()]
    axes.set_xticks(angles, names, size=8)
    for angle, text in zip(angles, axes.get_xticklabels(), strict=True):  # Each grows away from the circle.
        side = round(math.sin(angle), 1)
        text.set_horizontalalignment("left" if side > 0 else "right" if side < 0 else "center")
    axes.tick_params(axis="x", pad=8)
    figure.suptitle(_heading(tr("Scores by task, with 95% intervals"), tasks, comparison), size=10)
    plotting.add_legend(figure)
    return figure


def _draw_rings(axes: Any, spoke_count: int) -> None:
    """As far as the first ring that holds everything, with their numbers between two spokes."""
    furthest = axes.dataLim.ymax
    step = 20 if furthest > 70 else 10
    top = step * max(math.ceil(round(furthest, 6) / step), 1)
    rings = range(step, top + 1, step)
    axes.set_ylim(0, top)
    axes.set_yticks(rings, [f"{ring}%" for ring in rings], size=7, color="#555555")
    axes.set_rlabel_position(180 / spoke_count)
    axes.grid(alpha=0.4)
    axes.spines["polar"].set_color("#999999")


def _name(name: str, task: ComparedTask, comparison: Comparison) -> str:
    """Its tags have a line of their own, so that they are never cut."""
    mark = "*" if were_unlike(name, comparison) else ""
    return f"{short(name, 18, lines=2)}{mark}\n{label('', task).strip()}".strip()


def _heading(title: str, tasks: Mapping[str, ComparedTask], comparison: Comparison) -> str:
    if any(were_unlike(name, comparison) for name in tasks):
        return f"{title}\n* {tr('The runs were not all asked in the same way.')}"
    return title
