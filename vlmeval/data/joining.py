"""Find the item that each prediction is for: by id, checked against what else its row says of the item."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from vlmeval import notices
from vlmeval.data.columns import CellError, item_id, text
from vlmeval.data.in_memory import Rows
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.places import fault_at
from vlmeval.data.predictions import (
    IDS,
    PICTURE_ID,
    Predictions,
    read_replies,
    replies_in,
    reply_column,
    require_as_many,
)
from vlmeval.data.table_types import TableRow, column_key
from vlmeval.data.user_files.roles import UNUSED, Columns
from vlmeval.errors import VlmevalError, refuse_all, some
from vlmeval.languages import tr
from vlmeval.options import FileOptions
from vlmeval.records import PICTURE_MARK, Sample
from vlmeval.remedies import NeedsOptions, with_columns
from vlmeval.task import FileTask, Task

_MOST_MISMATCHES = 50
_MOST_COMPARED = 5000
"""So many reworded questions are each set against so many items."""


class Row(TableRow, frozen=True):
    question: str
    """As `_words` gives it. Like `picture`, it is empty if the row does not say."""
    picture: str


@dataclass(frozen=True)
class Numbering:
    repeats: bool
    """Rows of one id are its samples, as in HumanEval's own format."""
    by_position: bool
    """The task has no column of ids that the predictions could have copied."""


Join = list[Sample | None]
"""For each row, its item."""


def join_predictions(path: Path | Rows, task: Task, items: Sequence[Sample], options: FileOptions) -> Predictions:
    """`items` include those that `--limit` leaves out, since they too show how the task is numbered."""
    uses = {column_key(name): use for name, use in task.columns.items()} if isinstance(task, FileTask) else {}
    columns = Columns(read_replies(path, options).rows, {}, str(path))
    reply = reply_column(columns, options, [key for key, use in uses.items() if use in ("answer", "caption")])
    rows = _rows(columns, [key for key, use in uses.items() if use == "question"], reply)
    id_columns = _id_columns(columns, uses, options)
    if PICTURE_ID in columns.names and "id" in uses.values() and {"caption", "objects"} & set(uses.values()):
        id_columns = [PICTURE_ID]  # An `id` beside it numbers the captions.
    numbering = Numbering(repeats=task.program is not None, by_position="id" not in uses.values())
    join, column = _best_join(str(path), rows, items, id_columns, numbering)

    by_id: dict[str, list[str]] = {}
    unknown = []
    for row, item in zip(rows, join, strict=True):
        name = item.id if item else item_id(row.cells[column])
        if item is None:
            unknown.append(name)
        if replies := replies_in(row.cells.get(reply)):
            by_id.setdefault(name, []).extend(replies)
    require_as_many(str(path), by_id)
    notes = [notices.PREDICTIONS_UNKNOWN(count=len(unknown), ids=notices.first_of(unknown))] if unknown else []
    return Predictions(by_id, notes)


def _rows(columns: Columns, asked_in: Sequence[str], reply: str) -> list[Row]:
    """`asked_in` are the columns in which the task's file has its questions."""

    def varies(key: str) -> bool:  # One that never does may as well name a template.
        cells = [row.cells.get(key) for row in columns.rows]
        return key != reply and all(isinstance(cell, str | None) for cell in cells) and len(set(cells)) > 1

    shared = [key for key in asked_in if key in columns.names]
    asking = list(filter(varies, shared or filter(None, map(columns.column, ("question", "input")))))
    names_pictures = bool(columns.column("image") or columns.names.keys() & {"file_name", PICTURE_ID})

    def picture(row: TableRow) -> str:
        named = (columns.peek(row, "image"), row.cells.get("file_name"), row.cells.get(PICTURE_ID))
        return next(filter(None, map(_file_name, named)), "")

    def described(row: TableRow) -> Row:
        question = _words(" ".join(row.cells.get(key) or "" for key in asking)) if asking else ""
        return Row(row.place, row.cells, question, picture(row) if names_pictures else "")

    return list(map(described, columns.rows))


def _id_columns(columns: Columns, uses: dict[str, str], options: FileOptions) -> list[str]:
    """The one that the task's file has its ids in, or else all that may hold ids."""
    if shared := [key for key, use in uses.items() if use == "id" and key in columns.names]:
        return shared[:1]
    found = [key for key in IDS if key in columns.names]
    if "id" not in options.columns and (others := [key for key in found if uses.get(key) == UNUSED]):
        name = columns.names[others[0]]
        remedy = with_columns(tr("To join the two files on {column}", column=name), options, id=name)
        raise NeedsOptions(
            "{file} names its items by {column}, and the task does not take its ids from that column.",
            [remedy],
            file=columns.file,
            column=name,
        )
    return found


def _best_join(
    file: str, rows: list[Row], items: Sequence[Sample], id_columns: list[str], numbering: Numbering
) -> tuple[Join, str]:
    """The join, and the column of ids that it went by. Where the ids fail, the questions may still tell."""
    joins = {}
    faults = []
    for column in id_columns:
        try:
            joins[column] = _by_id(file, rows, items, column, numbering)
        except VlmevalError as fault:
            faults.append(fault)
    if len(joins) > 1 and len({tuple(item and item.id for item in join) for join in joins.values()}) > 1:
        raise VlmevalError(
            "In {file}, {columns} each fit the task's ids. Take out the wrong column.",
            file=file,
            columns=tr(" and ").join(joins),
        )
    if joins:
        column = next(iter(joins))
        return joins[column], column
    if join := _by_question(rows, items):
        return join, ""
    if faults:
        raise faults[0]
    raise VlmevalError(
        "{file} has no column id, and no questions that tell which item each reply is for. Add a column id. The "
        "task's ids are {ids}.",
        file=file,
        ids=some((item.id for item in items), 3),
    )


def _by_id(file: str, rows: list[Row], items: Sequence[Sample], column: str, numbering: Numbering) -> Join:
    ids = _ids(rows, column, numbering.repeats)
    known = {item_id(item.id): item for item in items}
    join = [known.get(name) for name in ids]
    both = tr("It has {ids}; the task {known}.", ids=some(ids, 3), known=some(known, 3))
    if not any(join):
        raise VlmevalError("No id in {file} is one of the task's. {both}", file=file, both=both)
    pairs = [(row, item) for row, item in zip(rows, join, strict=True) if item]
    mismatches = [(row, item) for row, item in pairs if not _agrees(row, item)]
    for row, item in _about_others(mismatches, items):
        asked = some(filter(None, [_picture_of(item), " ".join(item.prompt.split())[:60]]))
        raise VlmevalError(
            "{place}: its question or picture is not that of the task's item {id} ({asked}). Check that the replies "
            "are for this task, and that both files number their rows alike.",
            place=row.place,
            id=item.id,
            asked=asked,
        )
    is_confirmed = not mismatches and len({(row.question, row.picture) for row, _ in pairs}) > 1
    if not is_confirmed and _numbered_otherwise(set(ids), set(known)):
        raise VlmevalError(
            "{file} does not number its rows as the task does, so replies would go to the wrong items. {both} Give it "
            "the task's ids and no others, or a column question.",
            file=file,
            both=both,
        )
    if not is_confirmed and numbering.by_position and "0" in known and "0" not in ids:
        raise VlmevalError(
            "{file} has no id 0, so it may not count its rows from 0 as the task does. {both} Count from 0, or add a "
            "column question. If only the reply is missing, add a row with the id 0.",
            file=file,
            both=both,
        )
    return join


def _ids(rows: list[Row], column: str, repeats: bool) -> list[str]:
    ids = []
    places: dict[str, str] = {}
    problems = []
    for row in rows:
        try:
            name = item_id(row.cells.get(column))
            if name in places and not repeats:
                raise CellError("the id {id} is a duplicate of the one at {place}", id=name, place=places[name])
            places[name] = row.place
            ids.append(name)
        except CellError as error:
            problems.append(fault_at(row.place, error))
    refuse_all(problems)
    return ids


def _numbered_otherwise(ids: set[str], known: set[str]) -> bool:
    """Two numberings overlap by chance. Each then has numbers that the other lacks, unless the file is cut short."""
    if ids == known or not all(map(str.isdecimal, ids | known)):
        return False
    last = max(known, key=int)
    starts_at_one = "0" in known - ids and "1" in ids and last not in ids
    return starts_at_one or bool(ids - known and known - ids)


def _by_question(rows: list[Row], items: Sequence[Sample]) -> Join | None:
    """Rows in the task's order may hold its questions within a template. In another order they must equal them."""
    described = [(row.question, row.picture) for row in rows]
    if 2 * len(set(described)) <= len(rows) or not all(map(any, described)):
        return None
    if len(rows) == len(items) and all(map(_agrees, rows, items)):
        return list(items)
    has_question, has_picture = map(bool, described[0])
    found: dict[tuple[str, str], list[Sample]] = {}
    for item in items:
        question = _words(item.prompt.partition("\nA. ")[0]) if has_question else ""  # Without its choices.
        found.setdefault((question, _picture_of(item) if has_picture else ""), []).append(item)
    if len(set(described)) < len(rows) or any(len(found.get(key, ())) != 1 for key in described):
        return None
    return [found[key][0] for key in described]


def _agrees(row: Row, item: Sample) -> bool:
    """Either side may have put the question in a template."""
    if _shows_another_picture(row, item):
        return False
    if not row.question:
        return bool(not row.picture or _picture_of(item))
    asked = _words(item.prompt)
    return row.question in asked or asked in row.question


def _shows_another_picture(row: Row, item: Sample) -> bool:
    return bool(row.picture) and _picture_of(item) not in ("", row.picture)


def _about_others(mismatches: list[tuple[Row, Sample]], items: Sequence[Sample]) -> Iterator[tuple[Row, Sample]]:
    """Where each side has its own template, a question must still be more like its item's than like any other."""
    phrases: Callable[[str], set[tuple[str, ...]]] = functools.cache(lambda prompt: _phrases(_words(prompt)))
    places = {item.id: at for at, item in enumerate(items)} if mismatches else {}
    for row, item in mismatches[:: 1 + len(mismatches) // _MOST_MISMATCHES]:
        if _shows_another_picture(row, item):
            yield row, item
        elif row.question:
            own = _phrases(row.question)
            shared = len(own & phrases(item.prompt))
            start = max(0, places[item.id] - _MOST_COMPARED // 2)
            nearby = items[start : start + _MOST_COMPARED]
            if not shared or any(len(own & phrases(one.prompt)) > shared for one in nearby):
                yield row, item


def _words(question: str) -> str:
    """Each word, Chinese character and mark between spaces, so that `1 + 1` is not found in `11 + 1`."""
    plain = unicodedata.normalize("NFKC", question.replace(PICTURE_MARK, " ")).casefold()
    words = re.findall(r"[a-z0-9]+|\S", plain)
    return f" {' '.join(words)} " if words else ""


def _phrases(words: str) -> set[tuple[str, ...]]:
    listed = words.split()
    return {*zip(listed), *itertools.pairwise(listed)}


def _picture_of(item: Sample) -> str:
    return _file_name(item.pictures[0].name) if item.pictures else ""


def _file_name(cell: Any) -> str:
    """Without its folders, which differ between machines."""
    is_path = isinstance(cell, str) and "|" not in cell and cell.strip().lower().endswith(PICTURE_SUFFIXES)
    return PureWindowsPath(text(cell)).name if is_path else ""
