"""One file that holds both a model's replies and the right answers, as LLaMA-Factory and ms-swift write it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from vlmeval import notices
from vlmeval.data.columns import item_id
from vlmeval.data.in_memory import Rows
from vlmeval.data.predictions import (
    PREDICTION,
    SURE_REPLIES,
    Predictions,
    keeping_reply_column,
    possible_replies,
    read_replies,
    replies_in,
    reply_column,
    require_as_many,
)
from vlmeval.data.table_types import TableRow, column_key
from vlmeval.data.user_files import compile_table
from vlmeval.data.user_files.caption_columns import ONE_OF_SEVERAL
from vlmeval.data.user_files.roles import LABELS, Columns
from vlmeval.errors import VlmevalError
from vlmeval.options import FileOptions
from vlmeval.records import Response
from vlmeval.remedies import NeedsOptions, with_columns
from vlmeval.task import FileTask

NAME = "questions"
"""The task's. Such a file is named after a model or a time, and two models' files must give one task to compare."""
_NO_QUESTION = "…"
"""It has no word or number, since a reply is read in the light of those that its question has."""
_GOLD = re.compile("(gold|gt)_")
_END_TOKENS = re.compile(r"(?:(?:<[|｜][^<>\s]+[|｜]>|</s>|<end_of_turn>|<eos>)\s*)+\Z")


def answered_task(source: Path | Rows, options: FileOptions) -> tuple[FileTask, Predictions]:
    path = source.path if isinstance(source, Rows) else source
    table = read_replies(source, options)
    roles = {role: name for role, name in options.columns.items() if role != PREDICTION}
    whole = Columns(table.rows, roles, str(path))
    reply = _reply_column(whole, options)
    replies = [replies_in(row.cells.pop(reply, None)) for row in whole.rows]
    rest = Columns(whole.rows, roles, str(path))
    answer = _answer_column(rest, reply, options)
    if answer in ("label", "labels"):  # A trainer decodes both from tokens.
        replies = [[_END_TOKENS.sub("", one) for one in listed] for listed in replies]
        roles["answer"] = whole.names[answer]
        for row in whole.rows:
            row.cells[answer] = _without_template(row.cells.get(answer))

    rows = [TableRow(row.place, {whole.names[key]: cell for key, cell in row.cells.items()}) for row in whole.rows]
    if not rest.has("question", "conversations", "text") and not options.prompt:  # Scoring needs none.
        rows = [TableRow(row.place, row.cells | {"question": _NO_QUESTION}) for row in rows]
    with keeping_reply_column(options):
        task = compile_table(path, replace(table, rows=rows), replace(options, columns=roles), asks_model=False)
    if task.method != "generate":
        raise VlmevalError(
            "{path} has no questions with answers. Name a task, and this file as --predictions.", path=path
        )
    if any(getattr(note, "code", "") == notices.ROWS_MERGED.code for note in task.notes):
        _require_one_reply_each(rest, replies)
    id_column = next((column_key(name) for name, use in task.columns.items() if use == "id"), "")
    ids = [item_id(row.cells.get(id_column)) if id_column else str(at) for at, row in enumerate(rest.rows)]
    by_id = {name: listed for name, listed in zip(ids, replies, strict=True) if listed}
    require_as_many(str(path), by_id)
    uses = {**task.columns, whole.names[reply]: PREDICTION}
    columns = {name: uses[name] for name in whole.names.values() if name in uses}
    return replace(task, name=NAME, columns=columns), Predictions(by_id, [])


def _require_one_reply_each(columns: Columns, replies: list[list[str]]) -> None:
    """Rows of one picture are one item, which has one reply."""
    first: dict[str, list[str]] = {}
    for row, reply in zip(columns.rows, replies, strict=True):
        picture = columns.peek(row, "image") or [row.cells.get(key) for key in ("file_name", "image_id", "id")]
        if first.setdefault(str([picture, columns.peek(row, "question")]), reply) != reply:
            raise VlmevalError(
                "{place}: an earlier row has another reply for this picture. Keep one of them.", place=row.place
            )


def _reply_column(columns: Columns, options: FileOptions) -> str:
    try:
        return reply_column(columns, options, [columns.column("answer")] if columns.is_chosen("answer") else [])
    except NeedsOptions as error:
        remedies = error.remedies if len(possible_replies(columns)) > 1 else []  # One must be left for the answers.
        raise NeedsOptions(
            "{cause} If the replies are in another file, name it with --predictions.", remedies, cause=error.cause
        ) from error


def _answer_column(columns: Columns, reply: str, options: FileOptions) -> str:
    """Empty if the answers are elsewhere, as in the conversations. `columns` are without the replies."""
    if "labels" in columns.names and not columns.has("answer", "answers"):
        return "labels"  # ms-swift's. Its `messages` end in the model's reply, and not in the right one.
    answer = columns.column("answer")
    # Beside a `response`, a conversation's last turn may be that response again.
    in_turns = columns.has("conversations") and (reply in SURE_REPLIES or PREDICTION in options.columns)
    elsewhere = columns.has("answers", "keywords", "tool_calls", "caption")
    elsewhere = elsewhere or any(_GOLD.match(key) or ONE_OF_SEVERAL.fullmatch(key) for key in columns.names)
    if not (answer or in_turns or elsewhere or options.metric):
        raise VlmevalError(
            "{file} must hold both replies and right answers, but has only {columns}, {reply}. Name the answers with "
            "--column answer=NAME, or the file of replies with --predictions.",
            file=columns.file,
            columns=columns.listing(),
            reply=reply,
        )
    # `query`, `response` and `label` are ms-swift 2's. Elsewhere, a label beside a response may be a verdict on it.
    is_sure = reply in SURE_REPLIES or "query" in columns.names or columns.is_chosen("answer")
    if answer in LABELS and not is_sure:
        remedy = with_columns("If it is the right answer", options, answer=columns.names[answer])
        raise NeedsOptions(
            "{file}: {answer} may be the right answer, or a mark for {reply}.",
            [remedy],
            file=columns.file,
            answer=answer,
            reply=reply,
        )
    return answer


def _without_template(label: Any) -> Any:
    """A template may open it with an empty think block, and close it with its end token."""
    return _END_TOKENS.sub("", Response(text=label).reply) if isinstance(label, str) else label
