"""Tell from its columns what kind of file this is."""

import re
from typing import Any

from vlmeval.data.columns import structure
from vlmeval.data.own import turns
from vlmeval.data.own.roles import Columns
from vlmeval.data.own.rows import UnfitMetric
from vlmeval.options import FileOptions


def settle_roles(columns: Columns) -> None:
    """The roles that a column's name does not show, and its cells do."""
    first = columns.rows[0]
    if not columns.has("conversations") and turns.is_turns(columns.peek(first, "question")):
        columns.assign("conversations", columns.column("question"))  # TRL's `prompt` is a list of turns.
        columns.assign("question", "")
    if not columns.has("answer", "answers") and not columns.is_chosen("answer"):
        # `gold_plan`, `expected_json`: there is no doubt if only one column is named so.
        named = [key for key in columns.names if re.match(r"(?:gold|expected|reference|gt)_", key)]
        if len(named) == 1 and named[0] != columns.column("keywords"):
            columns.assign("answer", named[0])


def is_preference(columns: Columns) -> bool:
    return (
        columns.has("chosen") and columns.has("rejected") and not (columns.is_sure("answer") or columns.has("answers"))
    )


def is_in_turns(columns: Columns) -> bool:
    if columns.is_chosen("conversations"):
        return columns.has("conversations")
    return columns.has("conversations") and not columns.is_sure("question")


def is_alpaca(columns: Columns) -> bool:
    by_name = not columns.is_chosen("question") and not columns.is_chosen("answer")
    return by_name and (columns.column("question"), columns.column("answer")) == ("instruction", "output")


def is_text(columns: Columns, options: FileOptions) -> bool:
    if not columns.has("text") or columns.is_sure("question") or columns.has("image") or is_in_turns(columns):
        return False
    if columns.is_chosen("text") and not columns.is_sure("answer"):
        return True
    labelled = columns.has("answer", "answers", "keywords")
    return not labelled or (options.metric == "loss" and not columns.has("question"))


def wants_loss(columns: Columns, options: FileOptions) -> bool:
    in_turns = is_in_turns(columns)
    has_replies = in_turns and any(_ends_in_reply(columns.peek(row, "conversations")) for row in columns.rows)
    if options.metric == "loss":
        if columns.has("choices", "a") and not in_turns:
            raise UnfitMetric("It has choices, so its metric is acc.")
        if not (in_turns or columns.has("answer")):
            raise UnfitMetric("It has no replies to take the loss of.")
        return True
    if options.metric or options.method == "generate" or columns.has("choices", "a", "keywords", "tool_calls"):
        return False
    return is_alpaca(columns) or (has_replies and not columns.has("answer", "answers"))


def _ends_in_reply(cell: Any) -> bool:
    listed = structure(cell)
    last = listed[-1] if isinstance(listed, list) and listed else None
    return isinstance(last, dict) and turns.is_reply(last)
