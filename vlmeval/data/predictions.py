"""Replies made elsewhere, joined to a task's items by id and never by position."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmeval import notices
from vlmeval.data.columns import CellError, text
from vlmeval.data.tables import column_key, read_file
from vlmeval.errors import VlmevalError, refuse_all, some
from vlmeval.notices import Notice

_IDS = ("id", "task_id", "question_id", "index")
_REPLIES = ("prediction", "completion")


@dataclass(frozen=True)
class Predictions:
    by_id: dict[str, list[str]]
    """One reply for each id, or a list of samples, as many for each."""
    notes: list[Notice]


def read_predictions(path: Path, ids: Sequence[str], repeats: bool = False) -> Predictions:
    """With `repeats`, rows of one id are its samples, as in HumanEval's own format."""
    by_id: dict[str, list[str]] = {}
    places: dict[str, str] = {}
    problems: list[str] = []
    for row in read_file(path, _IDS + _REPLIES).rows:
        cells = {column_key(name): cell for name, cell in row.cells.items()}
        id_column = _first_present(_IDS, cells)
        reply_column = _first_present(_REPLIES, cells)
        try:
            if not id_column or not reply_column:
                raise CellError(f"it needs the columns id and prediction, and has {', '.join(cells)}")
            name = text(cells[id_column])
            if name in places and not repeats:
                earlier_line = places[name].rpartition(", ")[2]
                raise CellError(f"the id {name} is a duplicate of the one at {earlier_line}")
            by_id.setdefault(name, []).extend(_replies(cells[reply_column]))
            places[name] = row.place
        except CellError as error:
            problems.append(f"{row.place}: {error}.")
    refuse_all(problems)
    if len({len(replies) for replies in by_id.values()}) > 1:
        raise VlmevalError(f"The lists of samples in {path} differ in length. Give each id as many.")
    known = set(ids)
    if not known & by_id.keys():
        raise VlmevalError(f"No id in {path} is one of the task's. It has {some(by_id, 3)}; the task {some(ids, 3)}.")
    notes = []
    if missing := [name for name in ids if name not in by_id]:
        notes.append(notices.PREDICTIONS_MISSING(count=len(missing), total=len(ids), ids=some(missing)))
    if unknown := [name for name in by_id if name not in known]:
        notes.append(notices.PREDICTIONS_UNKNOWN(count=len(unknown), ids=some(unknown)))
    return Predictions(by_id, notes)


def _first_present(names: Sequence[str], cells: dict[str, Any]) -> str:
    return next((name for name in names if name in cells), "")


def _replies(cell: Any) -> list[str]:
    """A cell's reply, or its list of samples. A string is not trimmed, since code depends on its indentation."""
    listed = cell if isinstance(cell, list) else [cell]
    if not listed:
        return [""]
    return [reply if isinstance(reply, str) else text(reply) for reply in listed]
