"""results.json and samples/, which users' programs read. They have some keys that the records have no need of.

Those are the signature and the notices as sentences, and the blank control under `blind`, apart from the others.
"""

from collections.abc import Iterator
from typing import Any

from vlmeval.controls import BLIND
from vlmeval.store.format import RunResults, SampleLine

Json = dict[str, Any]


def results_json(results: RunResults) -> Json:
    written = results.written()
    for name, task in results.tasks.items():
        entry = written["tasks"][name]
        entry["signature"] = task.signature
        entry["warnings"] = [str(notice) for notice in task.notices]
        for control, finding in task.controls.items():
            entry["controls"][control]["verdict"] = str(finding.notice)
        for part in _parts(entry):
            _blind_apart(part)
    return written


def line_json(line: SampleLine) -> Json:
    return _blind_apart(line.written())


def task_fields(entry: Json) -> Json:
    """From a task's entry back to the fields of its record, in place."""
    for part in _parts(entry):
        with_blind_joined(part)
    return entry


def _parts(entry: Json) -> Iterator[Json]:
    """A task, and each of its categories."""
    yield entry
    for categories in entry["categories"].values():
        yield from categories.values()


def _blind_apart(part: Json) -> Json:
    if BLIND.name in part.get("controls", {}):
        part["blind"] = part["controls"].pop(BLIND.name)
        if not part["controls"]:
            del part["controls"]
    return part


def with_blind_joined(part: Json) -> Json:
    """A task, a category or a line, with all of its controls under `controls`."""
    if "blind" in part:
        part["controls"] = {BLIND.name: part.pop("blind"), **part.get("controls", {})}
    return part
