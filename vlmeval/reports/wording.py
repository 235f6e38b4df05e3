"""How figures and other people's text are written, the same in every report."""

import re
from collections.abc import Mapping
from typing import Any

Figure = Mapping[str, Any]
NOT_MEASURED = "not measured"


def number(value: float | None, percent: bool, sign: str = "") -> str:
    if value is None:
        return ""
    if percent:
        return f"{value * 100:{sign}.1f}"
    size = abs(value)
    return f"{value:{sign}.3g}" if size >= 1e6 else f"{value:{sign},.{0 if size >= 1e4 else 2 if size >= 10 else 3}f}"


def score(figure: Figure) -> str:
    if figure.get("value") is None:
        return NOT_MEASURED
    return number(figure["value"], figure["percent"]) + "%" * figure["percent"]


def interval(figure: Figure) -> str:
    if figure.get("low") is None:
        return ""
    return f"{number(figure['low'], figure['percent'])} to {number(figure['high'], figure['percent'])}"


def chance(figure: Figure) -> str:
    return score({**figure, "value": figure["chance"]}) if figure.get("chance") else ""


def gap(difference: Figure, percent: bool) -> str:
    value, low, high = (number(difference[part], percent, "+") for part in ("value", "low", "high"))
    return f"{value} ({low} to {high})" if low else value or NOT_MEASURED


def p_value(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def metric_label(name: str, figure: Figure) -> str:
    return name + " ↓" * (figure.get("higher_is_better") is False)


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
