"""Self-contained pages. Templates escape everything, and the item browser sets only `textContent`."""

import base64
import functools
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from vlmeval.records import dumps
from vlmeval.reports import charts, tables, wording
from vlmeval.runs.folder import RunFolder, read_lines
from vlmeval.runs.results import Results
from vlmeval.runs.summary import headline
from vlmeval.scoring.likelihood import probabilities

MAX_ITEMS = 20_000  # For each task. samples/ has them all.
_LONGEST = 4000  # Characters of one text.


@functools.cache
def _environment() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {"wording": wording, "tables": tables, "charts": charts, "headline": headline}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def thumbnails(folder: RunFolder, digests: Iterable[str]) -> dict[str, str]:
    paths = {digest: folder.picture_path(digest) for digest in digests}
    return {digest: data_url(path.read_bytes()) for digest, path in paths.items() if path.is_file()}


def run_page(results: Results) -> str:
    folder, items = RunFolder(results.folder), {}
    for name, task in results.tasks.items():
        if task["status"] != "failed" and folder.samples_path(name).is_file():
            items[name] = list(map(_item, itertools.islice(read_lines(folder.samples_path(name)), MAX_ITEMS)))
    digests = dict.fromkeys(
        digest for listed in items.values() for item in listed for digest in item.get("pictures", ())
    )
    # With no "<" in it, nothing in the data can close its script element.
    data = dumps({"tasks": list(items.items()), "pictures": thumbnails(folder, digests)}).replace("<", "\\u003c")
    return render("run.html", results=results, data=data, browsable=items, max_items=MAX_ITEMS)


def _item(line: Mapping[str, Any]) -> dict[str, Any]:
    mark, ranked = line.get("mark"), line.get("loglikelihoods") or ()
    graded = "scored" if mark is None else "right" if mark >= 1 else "wrong" if mark <= 0 else "partly right"
    scores = line["scores"]
    shown = {name: scores[name] for name in ("cider", "grade", "loglikelihood") if scores.get(name) is not None}
    item = {
        "id": line["id"],
        "verdict": graded if line["status"] == "ok" else line["status"],
        "score": f"{mark:.2f}" if graded == "partly right" else ", ".join(f"{k} {v:.3g}" for k, v in shown.items()),
        "question": _shortened(line.get("question", line["prompt"])),
        "reply": _shortened(line["response"]) if "response" in line else None,
        "read": line.get("answer") if line.get("answer", "").strip() != line.get("response", "").strip() else None,
        "references": [_shortened(text) for text in dict.fromkeys(line["references"])],
        "choices": list(zip(line["choices"], (round(p, 4) for p in probabilities(ranked)), strict=True))
        if len(ranked) > 1
        else None,
        "categories": [
            f"{axis}: {name}"
            for axis, names in line.get("categories", {}).items()
            for name in ([names] if isinstance(names, str) else names)
        ],
        "blind": _shortened(line["blind"].get("response") or line["blind"].get("answer", ""))
        if "blind" in line
        else None,
    }
    item |= {key: line.get(key) for key in ("pictures", "gold", "error", "cut_off", "review")}
    return {key: value for key, value in item.items() if value is not None}


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} … ({len(text) - _LONGEST:,} more characters)"
