"""How figures and other people's text are written, the same in every report."""

import re
from collections.abc import Sequence

from vlmeval.store.format import Clusters, Figure, Interval

NOT_MEASURED = "not measured"
NO_SCORE = "no score"


def number(value: float | None, percent: bool, sign: str = "") -> str:
    if value is None:
        return ""
    if percent:
        return f"{value * 100:{sign}.1f}"
    if abs(value) >= 1e6:
        return f"{value:{sign}.3g}"
    if abs(value) >= 1e4:
        return f"{value:{sign},.0f}"
    return f"{value:{sign},.2f}" if abs(value) >= 10 else f"{value:{sign},.3f}"


def _with_unit(value: float, percent: bool) -> str:
    return number(value, percent) + ("%" if percent else "")


def score(figure: Figure | None) -> str:
    if figure is None or figure.value is None:
        return NOT_MEASURED
    return _with_unit(figure.value, figure.percent)


def interval(figure: Figure | None) -> str:
    if figure is None or figure.low is None:
        return ""
    return f"{number(figure.low, figure.percent)} to {number(figure.high, figure.percent)}"


def chance(figure: Figure) -> str:
    return _with_unit(figure.chance, figure.percent) if figure.chance else ""


def baseline(figure: Figure | None) -> str:
    """Or chance, for a figure that has none."""
    return "" if figure is None or figure.level is None else _with_unit(figure.level, figure.percent)


def beats(figure: Figure | None) -> str:
    return "" if figure is None or figure.beats_baseline is None else ("no", "yes")[figure.beats_baseline]


def gap(difference: Interval, percent: bool) -> str:
    value, low, high = (number(end, percent, "+") for end in (difference.value, difference.low, difference.high))
    if not value:
        return NOT_MEASURED
    return f"{value} ({low} to {high})" if low else value


def p_value(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def items(count: int, clusters: Clusters | None) -> str:
    """As in `100 items on 6 pictures`. Where each item is a cluster, once is enough."""
    if clusters is None or clusters.count == count:
        return _counted(count, "items")
    preposition = "on" if clusters.kind == "pictures" else "in"
    return f"{_counted(count, 'items')} {preposition} {_counted(clusters.count, clusters.kind)}"


def _counted(count: int, plural: str) -> str:
    return f"1 {plural.removesuffix('s')}" if count == 1 else f"{count:,} {plural}"


def metric_label(name: str, figure: Figure | None) -> str:
    return f"{name} ↓" if figure and figure.higher_is_better is False else name


def tagged(name: str, tags: Sequence[str]) -> str:
    return f"{name} ({', '.join(tags)})" if tags else name


def printable(text: object) -> str:
    """Control characters as escapes, so that a reply cannot recolour or retitle a terminal."""
    hidden = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(hidden, lambda found: ascii(found[0])[1:-1], str(text))


def markdown(text: object) -> str:
    """Text that stays text in a Markdown table cell."""
    line = " ".join(printable(text).split()).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [list(map(markdown, header)), ["---"] * len(header), *(list(map(markdown, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
