"""Replies made elsewhere, joined to a task's items by id and never by position."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vlmeval import notices
from vlmeval.data.columns import CellError, text
from vlmeval.data.tables import column_key, read_file
from vlmeval.errors import VlmevalError, refuse_all, some
from vlmeval.notices import Notice

_IDS, _REPLIES = ("id", "task_id", "question_id", "index"), ("prediction", "completion")


@dataclass(frozen=True)
class Predictions:
    by_id: dict[str, list[str]]
    """One reply for each id, or a list of samples, as many for each."""
    notes: list[Notice]


def read_predictions(path: Path, ids: Sequence[str], repeats: bool = False) -> Predictions:
    """With `repeats`, rows of one id are its samples, as in HumanEval's own format."""
    by_id, places, problems = dict[str, list[str]](), dict[str, str](), list[str]()
    for row in read_file(path, _IDS + _REPLIES).rows:
        cells = {column_key(name): cell for name, cell in row.cells.items()}
        key, column = (next((name for name in names if name in cells), "") for names in (_IDS, _REPLIES))
        try:
            if not key or not column:
                raise CellError(f"it needs the columns id and prediction, and has {', '.join(cells)}")
            name, replies = text(cells[key]), cells[column] if isinstance(cells[column], list) else [cells[column]]
            if name in places and not repeats:
                raise CellError(f"the id {name} is a duplicate of the one at {places[name].rpartition(', ')[2]}")
            by_id.setdefault(name, []).extend(
                [reply if isinstance(reply, str) else text(reply) for reply in replies] or [""]
            )
            places[name] = row.place
        except CellError as error:
            problems.append(f"{row.place}: {error}.")
    refuse_all(problems)
    if len({len(replies) for replies in by_id.values()}) > 1:
        raise VlmevalError(f"The lists of samples in {path} differ in length. Give each id as many.")
    known, notes = set(ids), []
    if not known & by_id.keys():
        raise VlmevalError(f"No id in {path} is one of the task's. It has {some(by_id, 3)}; the task {some(ids, 3)}.")
    if missing := [name for name in ids if name not in by_id]:
        notes.append(notices.PREDICTIONS_MISSING(count=len(missing), total=len(ids), ids=some(missing)))
    if unknown := [name for name in by_id if name not in known]:
        notes.append(notices.PREDICTIONS_UNKNOWN(count=len(unknown), ids=some(unknown)))
    return Predictions(by_id, notes)
