"""Self-contained pages. Templates escape everything, and the item browser sets only `textContent`."""

import base64
import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from vlmeval.controls import CONTROLS
from vlmeval.records import Response, dumps
from vlmeval.reports import charts, tables, wording
from vlmeval.scoring.likelihood import probabilities
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import RunResults, SampleLine

MAX_ITEMS = 20_000  # For each task. samples/ has them all.
_LONGEST = 4000  # Characters of one text.


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(
        loader=loader, undefined=jinja2.StrictUndefined, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals |= {"wording": wording, "tables": tables, "charts": charts, "controls": CONTROLS}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def thumbnails(folder: RunFolder, digests: Iterable[str]) -> dict[str, str]:
    paths = {digest: folder.picture_path(digest) for digest in digests}
    return {digest: data_url(path.read_bytes()) for digest, path in paths.items() if path.is_file()}


def run_page(folder: RunFolder, results: RunResults) -> str:
    items = {}
    digests: dict[str, None] = {}
    for name, task in results.tasks.items():
        if task.status != "failed" and folder.samples_path(name).is_file():
            lines = list(itertools.islice(folder.sample_lines(name), MAX_ITEMS))
            items[name] = [_item(line) for line in lines]
            digests |= dict.fromkeys(digest for line in lines for digest in line.pictures)
    # With no "<" in it, nothing in the data can close its script element.
    data = dumps({"tasks": list(items.items()), "pictures": thumbnails(folder, digests)}).replace("<", "\\u003c")
    return render("run.html", results=results, data=data, browsable=items, max_items=MAX_ITEMS)


def _item(line: SampleLine) -> dict[str, Any]:
    """An item as browser.js takes it."""
    controls = []
    for name, outcome in line.by_control.items():
        controls.append([CONTROLS[name].label.capitalize(), _shortened(outcome.response or outcome.answer)])
    read_differs = line.answer and line.answer.strip() != Response(text=line.response or "").reply.strip()
    item = {
        "id": line.id,
        "verdict": _verdict(line),
        "score": _score(line),
        "question": _shortened(line.question or line.prompt),
        "reply": None if line.response is None else _shortened(line.response),
        "marked": _marked(line),
        "read": line.answer if read_differs else None,
        "step": line.step or None,
        "unread": line.unread or None,
        "references": [_shortened(text) for text in dict.fromkeys(line.references)],
        "choices": _choices(line),
        "categories": _categories(line),
        "controls": controls or None,
        "pictures": line.pictures or None,
        "gold": line.gold,
        "error": line.error or None,
        "cut_off": line.cut_off or None,
        "review": line.review or None,
    }
    return {key: value for key, value in item.items() if value is not None}


def _marked(line: SampleLine) -> list[str] | None:
    """The reply before, in and after the span that was read. JavaScript counts characters in another way."""
    if line.span is None or line.response is None or line.response[slice(*line.span)] == line.response.strip():
        return None
    start, end = line.span
    return [_shortened(text) for text in (line.response[:start], line.response[start:end], line.response[end:])]


def _verdict(line: SampleLine) -> str:
    if line.status != "ok":
        return line.status
    if line.mark is None:
        return "scored"
    if line.mark >= 1:
        return "right"
    return "wrong" if line.mark <= 0 else "partly right"


def _score(line: SampleLine) -> str:
    if line.mark is not None and 0 < line.mark < 1:
        return f"{line.mark:.2f}"
    if line.mark == 0 and line.scores.get("match"):
        return "right by match"
    if "right_tokens" in line.scores and (tokens := line.scores["tokens"]):
        return f"loss {-(line.scores['loglikelihood'] or 0) / tokens:.3g} over {tokens:,.0f} tokens"
    shown = {name: line.scores.get(name) for name in ("cider", "grade", "loglikelihood")}
    return ", ".join(f"{name} {count:.3g}" for name, count in shown.items() if count is not None)


def _choices(line: SampleLine) -> list[tuple[str, float]] | None:
    """Each ranked choice with its probability."""
    if not line.loglikelihoods or len(line.loglikelihoods) < 2:
        return None
    shares = [round(share, 4) for share in probabilities(line.loglikelihoods)]
    return list(zip(line.choices, shares, strict=True))


def _categories(line: SampleLine) -> list[str]:
    labels = []
    for axis, names in line.categories.items():
        labels += [f"{axis}: {name}" for name in ([names] if isinstance(names, str) else names)]
    return labels


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} … ({len(text) - _LONGEST:,} more characters)"
