"""How numbers and other people's text are written, the same in every report."""

import html
import re
import shlex
from collections.abc import Iterable, Sequence

from vlmeval.languages import listed, tr
from vlmeval.scoring.objects.names import chinese_names
from vlmeval.store.results import Clusters, Estimate, Interval

_FOLDERS = re.compile(r"""(?<![^\s("'=：（，])(?:[A-Za-z]:\\|~?/|\.\./)(?:[^/\\\n:,;"']*[^/\\\s:,;"'][/\\])+""")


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


def with_unit(value: float, percent: bool) -> str:
    return number(value, percent) + ("%" if percent else "")


def score(estimate: Estimate | None) -> str:
    if estimate is None or estimate.value is None:
        return tr("not measured")
    return with_unit(estimate.value, estimate.percent)


def interval(estimate: Estimate | None) -> str:
    if estimate is None or estimate.low is None:
        return ""
    return span(number(estimate.low, estimate.percent), number(estimate.high, estimate.percent))


def span(low: str, high: str) -> str:
    return tr("{low} to {high}", low=low, high=high)


def chance(estimate: Estimate) -> str:
    return with_unit(estimate.chance, estimate.percent) if estimate.chance else ""


def baseline(estimate: Estimate | None) -> str:
    """Or chance, for an estimate that has none."""
    return "" if estimate is None or estimate.level is None else with_unit(estimate.level, estimate.percent)


def beats(estimate: Estimate | None) -> str:
    if estimate is None or estimate.standing is None:
        return ""
    words = {"better": tr("yes"), "not shown": tr("no"), "worse": tr("worse"), "too few": tr("too few")}
    return words[estimate.standing]


def gap(difference: Interval, percent: bool) -> str:
    value, low, high = (number(end, percent, "+") for end in (difference.value, difference.low, difference.high))
    if not value:
        return tr("not measured")
    return tagged(value, [span(low, high)]) if low else value


def p_value(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def items(count: int, clusters: Clusters | None) -> str:
    """As in `100 items on 6 pictures`. Where each item is a cluster, once is enough."""
    counted = tr("1 item") if count == 1 else tr("{count:,} items", count=count)
    if clusters is None or clusters.count == count:
        return counted
    if clusters.kind == "pictures":
        parts = tr("1 picture") if clusters.count == 1 else tr("{count:,} pictures", count=clusters.count)
        return tr("{items} on {pictures}", items=counted, pictures=parts)
    parts = tr("1 group") if clusters.count == 1 else tr("{count:,} groups", count=clusters.count)
    return tr("{items} in {groups}", items=counted, groups=parts)


def metric_label(name: str, estimate: Estimate | None) -> str:
    return f"{name} ↓" if estimate and estimate.higher_is_better is False else name


def tagged(name: str, tags: Sequence[str]) -> str:
    return tr("{name} ({tags})", name=name, tags=listed(tags)) if tags else name


def answer_label(label: str) -> str:
    return {"yes": tr("yes"), "no": tr("no"), "unparsed": tr("unparsed")}.get(label, label)


def without_folders(text: object) -> str:
    """For what is sent to others: `/home/li/minimind/out/x.pth` is `…/x.pth`."""
    return _FOLDERS.sub("…/", str(text))


def shareable_path(path: str) -> str:
    """For a text that may be one whole path, with any character in it."""
    parts = re.split(r"[/\\]", path.rstrip("/\\"))
    is_local = re.match(r"[~/\\]|[A-Za-z]:[/\\]|\.\.", path) and len(parts) > 1
    return f"…/{parts[-1]}" if is_local else path


def shareable_command(command: str) -> str:
    try:
        arguments = [
            argument.partition("=") if argument.startswith("--") else ("", "", argument)
            for argument in shlex.split(command)
        ]
    except ValueError:
        return command
    shortened = (flag + equals + shareable_path(value) for flag, equals, value in arguments)
    return " ".join(shlex.quote(argument) if " " in argument else argument for argument in shortened)


def printable(text: object) -> str:
    """Control characters as escapes, so that a reply cannot recolour or retitle a terminal."""
    hidden = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
    return re.sub(hidden, lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: object) -> str:
    return " ".join(printable(text).split())


def markdown(text: object) -> str:
    """Text that stays text in a Markdown table cell."""
    line = html.escape(one_line(text), quote=False)
    return re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def markdown_table(lines: Iterable[Iterable[str]]) -> str:
    """From its header, rule and rows, whose cells are Markdown already."""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def object_name(name: str, language: str) -> str:
    """COCO's objects are stored under their English names."""
    return chinese_names().get(name, name) if language == "zh" else name
