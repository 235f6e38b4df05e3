"""A comparison's figures, as PDF and PNG."""

import functools
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vlmeval.languages import tr
from vlmeval.languages.names import axis_name, category_name
from vlmeval.reports import overview_figures, plotting
from vlmeval.reports.model_table import label, metric_of, were_unlike
from vlmeval.reports.plotting import BASELINE_COLOUR, Entrant, short
from vlmeval.store.outputs import ComparedTask, Comparison, Leaderboard

FONT = Path(__file__).with_name("chinese.otf")
"""Many training machines have no Chinese font. This one has the characters of GB 2312."""
_SYSTEM_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "SimHei")
_MOST_CATEGORIES = 80


def draw(comparison: Comparison) -> dict[str, bytes]:
    """Each file's content, by its name."""
    import matplotlib

    files: dict[str, bytes] = {}
    # A "$" in a name is no formula, and a character that no font has need not be reported for each file.
    with matplotlib.rc_context(_style()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        for name, figure in _figures(comparison):
            stem = re.sub(r"[^\w.+-]+", "-", name)[:80]
            while any(known.casefold() == f"{stem}.pdf".casefold() for known in files):
                stem += "+"
            for kind, metadata in (("pdf", {"CreationDate": None}), ("png", None)):
                buffer = io.BytesIO()
                figure.savefig(buffer, format=kind, dpi=200, metadata=metadata)
                files[f"{stem}.{kind}"] = buffer.getvalue()
    return files


@functools.cache
def _style() -> Any:
    from matplotlib import font_manager

    font_manager.fontManager.addfont(FONT)
    installed = font_manager.get_font_names()
    ours = font_manager.FontProperties(fname=FONT).get_name()
    return {
        "font.family": ["DejaVu Sans", ours, *(name for name in _SYSTEM_FONTS if name in installed)],
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "text.parse_math": False,
        "text.usetex": False,
    }


def _figures(comparison: Comparison) -> Iterator[tuple[str, Any]]:
    shown = plotting.entrants(comparison)
    runs = shown[: len(comparison.runs)]
    tasks = {name: task for name, task in comparison.tasks.items() if plotting.points(task.scores)[0]}
    for name, task in tasks.items():
        title = _title(name, task, comparison)
        if comparison.sweep:
            yield name, _curve(title, task, comparison.steps, [run.label for run in runs])
        else:
            yield name, _scores(title, name, task, [one for one in shown if not one.quoted or name in one.quoted])
        for axis, parts in task.by_axis().items():
            if 1 < len(parts) <= _MOST_CATEGORIES:
                yield f"{name}-by-{axis}", _by_category(title, task, axis, parts, runs)
    # These come last, so that a task of the same name keeps its files, and these take a "+".
    if len(tasks) > 1 and not comparison.sweep:
        yield "all-tasks", overview_figures.panels(comparison, tasks, shown)
        if len(spokes := overview_figures.spokes(tasks)) >= overview_figures.LEAST_SPOKES:
            yield "radar", overview_figures.radar(comparison, spokes, shown)


def _title(name: str, task: ComparedTask, comparison: Comparison) -> str:
    title = label(short(name, 44), task)
    return f"{title}\n{tr('The runs were not all asked in the same way.')}" if were_unlike(name, comparison) else title


def _axes(title: str, height: float) -> Any:
    axes = plotting.new_figure(height).add_subplot()
    axes.set_title(title)
    return axes


def _scores(title: str, name: str, task: ComparedTask, shown: Sequence[Entrant]) -> Any:
    axes = _axes(title, 1.5 + plotting.rows_height(shown, 0.32))
    plotting.draw_scores(axes, name, task, shown)
    axes.set(xlabel=_value_title(task), ylabel=tr("model"))
    plotting.add_legend(axes.figure)
    return axes.figure


def _curve(title: str, task: ComparedTask, steps: Sequence[int] | None, runs: Sequence[str]) -> Any:
    from matplotlib.ticker import MaxNLocator

    axes = _axes(title, 3.4)
    places = steps or range(1, len(runs) + 1)
    in_order = sorted(range(len(runs)), key=places.__getitem__)
    rows, values, errors = plotting.points([task.scores[at] for at in in_order])
    axes.errorbar(
        [places[in_order[row]] for row in rows], values, errors, marker="o", capsize=3, color=plotting.COLOURS[0]
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not steps and len(runs) <= 12:
        axes.set_xticks(places, runs, rotation=30, ha="right")
    axes.set(xlabel=tr("training step") if steps else tr("checkpoint"), ylabel=_value_title(task))
    axes.grid(axis="y", alpha=0.3)
    if (level := plotting.level(task.scores)) is not None:
        axes.axhline(level, color=BASELINE_COLOUR, linestyle="--", label=tr("guessing"))
        plotting.add_legend(axes.figure)
    return axes.figure


def _by_category(
    title: str, task: ComparedTask, axis: str, parts: Sequence[Leaderboard], runs: Sequence[Entrant]
) -> Any:
    axes = _axes(title, 1.7 + len(parts) * min(0.12 + 0.09 * len(runs), 1))
    for at, run in enumerate(runs):
        rows, values, errors = plotting.points([part.scores[at] for part in parts])
        shift = 0.7 * ((at + 0.5) / len(runs) - 0.5)
        style = {"ls": "", "ms": 4, "lw": 1, "label": plotting.legend_label(run), **run.style}
        axes.errorbar(values, [row + shift for row in rows], xerr=errors, **style)
    levels = {row: level for row, part in enumerate(parts) if (level := plotting.level(part.scores)) is not None}
    if levels:
        tops, bottoms = [row - 0.42 for row in levels], [row + 0.42 for row in levels]
        axes.vlines(list(levels.values()), tops, bottoms, color=BASELINE_COLOUR, linestyle=":", label=tr("guessing"))
    for row in range(0, len(parts), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=0)
    axes.set_yticks(range(len(parts)), [short(category_name(part.category, task.file), 32) for part in parts])
    axes.set(xlabel=_value_title(task), ylabel=short(axis_name(axis, task.file), 32), ylim=(len(parts) - 0.5, -0.5))
    plotting.add_legend(axes.figure)
    return axes.figure


def _value_title(task: ComparedTask) -> str:
    return tr("{metric}, with its 95% interval", metric=metric_of(task))
