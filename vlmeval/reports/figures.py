"""A comparison's figures, as PDF and PNG."""

import functools
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from vlmeval.languages import tr
from vlmeval.reports.formatting import one_line
from vlmeval.reports.model_table import label, metric_of, were_unlike
from vlmeval.store.outputs import ComparedTask, Comparison, Leaderboard, RunScore

FONT = Path(__file__).with_name("chinese.otf")
"""Many training machines have no Chinese font. This one has the characters of GB 2312."""
_SYSTEM_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "SimHei")
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999")  # Okabe and Ito's.
_BASELINE_COLOUR = "#c2410c"
_MARKERS = "osD^vP*X"  # So that it also reads in black and white.
_WIDTH = 6.3  # Inches: the text of an A4 page.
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
    runs = [_short(run.label) for run in comparison.runs]
    for name, task in comparison.tasks.items():
        if not any(score and score.value is not None for score in task.scores):
            continue
        title = _title(name, task, comparison)
        if comparison.sweep:
            yield name, _curve(title, task, comparison.steps, runs)
        else:
            yield name, _bars(title, task, runs)
        for axis, parts in task.by_axis().items():
            if 1 < len(parts) <= _MOST_CATEGORIES:
                yield f"{name}-by-{axis}", _by_category(title, task, axis, parts, runs)


def _title(name: str, task: ComparedTask, comparison: Comparison) -> str:
    title = _short(label(name, task), 60)
    return f"{title}\n{tr('The runs were not all asked in the same way.')}" if were_unlike(name, comparison) else title


def _axes(title: str, height: float) -> Any:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(_WIDTH, height), layout="constrained").add_subplot()
    axes.set_title(title)
    return axes


def _bars(title: str, task: ComparedTask, runs: Sequence[str]) -> Any:
    axes = _axes(title, 1.5 + 0.32 * len(runs))
    rows, values, errors = _points(task.scores)
    colours = [_COLOURS[row % len(_COLOURS)] for row in rows]
    axes.barh(rows, values, xerr=errors, color=colours, height=0.6, alpha=0.85, error_kw={"capsize": 3, "lw": 1})
    axes.set_yticks(range(len(runs)), runs)
    axes.invert_yaxis()
    axes.set(xlabel=_value_title(task), ylabel=tr("model"))
    if (level := _level(task.scores)) is not None:
        axes.axvline(level, color=_BASELINE_COLOUR, linestyle="--", label=tr("baseline"))
        _legend(axes)
    return axes.figure


def _curve(title: str, task: ComparedTask, steps: Sequence[int] | None, runs: Sequence[str]) -> Any:
    from matplotlib.ticker import MaxNLocator

    axes = _axes(title, 3.4)
    places = steps or range(1, len(runs) + 1)
    in_order = sorted(range(len(runs)), key=places.__getitem__)
    rows, values, errors = _points([task.scores[at] for at in in_order])
    axes.errorbar([places[in_order[row]] for row in rows], values, errors, marker="o", capsize=3, color=_COLOURS[0])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not steps and len(runs) <= 12:
        axes.set_xticks(places, runs, rotation=30, ha="right")
    axes.set(xlabel=tr("training step") if steps else tr("checkpoint"), ylabel=_value_title(task))
    axes.grid(axis="y", alpha=0.3)
    if (level := _level(task.scores)) is not None:
        axes.axhline(level, color=_BASELINE_COLOUR, linestyle="--", label=tr("baseline"))
        _legend(axes)
    return axes.figure


def _by_category(title: str, task: ComparedTask, axis: str, parts: Sequence[Leaderboard], runs: Sequence[str]) -> Any:
    axes = _axes(title, 1.7 + len(parts) * min(0.12 + 0.09 * len(runs), 1))
    for at, run in enumerate(runs):
        rows, values, errors = _points([part.scores[at] for part in parts])
        shift = 0.7 * ((at + 0.5) / len(runs) - 0.5)
        style = {"color": _COLOURS[at % len(_COLOURS)], "marker": _MARKERS[(at + at // 8) % len(_MARKERS)]}
        axes.errorbar(values, [row + shift for row in rows], xerr=errors, ls="", ms=4, lw=1, label=run, **style)
    levels = {row: level for row, part in enumerate(parts) if (level := _level(part.scores)) is not None}
    if levels:
        tops, bottoms = [row - 0.42 for row in levels], [row + 0.42 for row in levels]
        axes.vlines(list(levels.values()), tops, bottoms, color=_BASELINE_COLOUR, linestyle=":", label=tr("baseline"))
    for row in range(0, len(parts), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f2f2f2", zorder=0)
    axes.set_yticks(range(len(parts)), [_short(part.category) for part in parts])
    axes.set(xlabel=_value_title(task), ylabel=_short(axis), ylim=(len(parts) - 0.5, -0.5))
    _legend(axes)
    return axes.figure


def _points(scores: Sequence[RunScore | None]) -> tuple[list[int], list[float], list[list[float]]]:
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


def _level(scores: Sequence[RunScore | None]) -> float | None:
    """Of a share. A uniform model's loss would squeeze all the others together."""
    levels = [score.level * 100 for score in scores if score and score.percent and score.level is not None]
    return max(levels, default=None)


def _legend(axes: Any) -> None:
    handles = [*axes.containers, *axes.lines, *axes.collections]
    named = [handle for handle in handles if not re.match("_(nolegend|child|container)", handle.get_label())]
    # matplotlib would leave out a run whose name begins with "_".
    names = [re.sub("^_", "\u200b_", handle.get_label()) for handle in named]
    axes.figure.legend(named, names, loc="outside lower center", ncols=min(len(named), 4), frameon=False)


def _value_title(task: ComparedTask) -> str:
    return tr("{metric}, with its 95% interval", metric=metric_of(task))


def _short(text: str, most: int = 32) -> str:
    line = one_line(text)
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-most // 2 + 1 :]}"
