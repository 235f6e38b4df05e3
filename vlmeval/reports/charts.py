"""Geometry for the pages' charts, in percent of the plot."""

from collections.abc import Mapping, Sequence
from typing import Any

Figure = Mapping[str, Any]


def scale(figures: Sequence[Figure]) -> float:
    """The value at a bar's right end."""
    if all(figure.get("percent", True) for figure in figures):
        return 1.0
    if tops := [figure["top"] for figure in figures if "top" in figure]:
        return float(max(tops))
    return (
        1.08 * max((figure.get(part) or 0 for figure in figures for part in ("value", "high", "chance")), default=1)
        or 1.0
    )


def bar(figure: Figure, top: float, bottom: float = 0.0) -> dict[str, float]:
    parts = (part for part in ("value", "low", "high", "chance") if figure.get(part) is not None)
    return {part: round(min(max((figure[part] - bottom) / (top - bottom), 0), 1) * 100, 2) for part in parts}


def reach(rows: Sequence[Mapping[str, Any]]) -> float:
    """How far a chart of differences must go on each side of zero."""
    return max(abs(row["difference"][part] or 0) for row in rows for part in ("value", "low", "high")) * 1.05 or 1.0


def standing(figure: Figure) -> str:
    """`clear` of chance, at `chance`, or `plain` where there is no chance level."""
    if not figure.get("chance") or figure.get("low") is None:
        return "plain"
    return "clear" if figure["low"] > figure["chance"] else "chance"


def above_chance(figure: Figure | None) -> dict[str, float] | None:
    """A rate on the scale where chance is 0 and a perfect score is 1. With no chance level, it is unchanged."""
    if not figure or figure["low"] is None or not figure["percent"] or not figure["higher_is_better"]:
        return None
    level = figure.get("chance", 0.0)
    return {part: (figure[part] - level) / (1 - level) for part in ("value", "low", "high")} | {"chance": 0.0}


def line(scores: Sequence[Figure | None], steps: Sequence[int] | None) -> dict[str, Any] | None:
    """Points with their intervals, over training steps or else in the given order."""
    known = [(at, score) for at, score in enumerate(scores) if score and score["value"] is not None]
    if len(known) < 2:
        return None
    xs = steps or range(len(scores))
    values = [
        score[part] for _, score in known for part in ("value", "low", "high", "chance") if score.get(part) is not None
    ]
    bottom, top = min(values), max(values)
    top += top == bottom

    def height(value: float) -> float:
        return round(100 - (value - bottom) / (top - bottom) * 100, 2)

    points = [
        {"index": at, "x": round((xs[at] - min(xs)) / (max(xs) - min(xs) or 1) * 100, 2)}
        | {part: height(score["value"] if score[part] is None else score[part]) for part in ("value", "low", "high")}
        for at, score in known
    ]
    first = known[0][1]
    chance = height(first["chance"]) if first.get("chance") else None
    return {
        "points": sorted(points, key=lambda p: p["x"]),
        "chance": chance,
        "bottom": bottom,
        "top": top,
        "percent": first["percent"],
    }
