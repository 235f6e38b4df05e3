"""Tell from its columns what kind of file this is."""

from typing import Any

from vlmeval.data.columns import structure
from vlmeval.data.own import turns
from vlmeval.data.own.roles import LABELS, REPLIES, Columns
from vlmeval.data.own.rows import UnfitMetric
from vlmeval.data.tables import column_key
from vlmeval.errors import VlmevalError
from vlmeval.options import FileOptions


def settle_roles(columns: Columns, options: FileOptions) -> None:
    """The roles that a column's name does not show, and its cells do."""
    first = columns.rows[0]
    if not columns.has("conversations") and turns.is_turns(columns.peek(first, "question")):
        columns.assign("conversations", columns.column("question"))  # TRL's `prompt` is a list of turns.
        columns.assign("question", "")
    if columns.has("conversations") and turns.is_turns(columns.peek(first, "answer")):
        columns.assign("completion", columns.column("answer"))  # So is its `completion`.
        columns.assign("answer", "")
    elif not columns.has("answer") and not columns.is_chosen("answer"):
        columns.assign("answer", _named_as_gold(columns))
    _empty_placeholders(columns)
    if not columns.is_sure("answer"):
        _settle_label(columns, options)


def _named_as_gold(columns: Columns) -> str:
    """The only column named like `gold_plan`. `expected_json` counts by its cells, as `expected_length` is none."""
    if columns.has("answers"):
        return ""
    first = columns.rows[0].cells
    named = [
        key
        for key in columns.names
        if key.startswith(("gold_", "gt_"))
        or (key.startswith(("expected_", "reference_")) and isinstance(structure(first.get(key)), dict))
    ]
    return named[0] if len(named) == 1 else ""


def _empty_placeholders(columns: Columns) -> None:
    """MiniMind2's file for reinforcement learning ends every row with the word for "empty"."""
    emptied = []
    for row in columns.rows:
        said = structure(columns.peek(row, "conversations"))
        if not turns.is_turns(said) or said[-1] != {"role": "assistant", "content": "空"}:
            return
        emptied.append([*said[:-1], {"role": "assistant", "content": ""}])
    for row, said in zip(columns.rows, emptied, strict=True):
        row.cells[columns.column("conversations")] = said


def _settle_label(columns: Columns, options: FileOptions) -> None:
    """In a trainer's file, a label is never the answer. Elsewhere only the user knows."""
    answer = columns.column("answer")
    categories = {column_key(name) for name in options.categories} | {columns.column("category")}
    labels = [key for key in LABELS if key in columns.names and key not in categories]
    if answer in LABELS and is_in_turns(columns) and _has_replies(columns):
        columns.assign("answer", "")
    elif answer in REPLIES and labels and not is_alpaca(columns) and options.metric != "loss":
        reply, label = columns.names[answer], columns.names[labels[0]]
        raise VlmevalError(
            f"{columns.file}: either {reply} or {label} may hold the right answer. "
            f"Pass --column answer={reply} or --column answer={label}."
        )


def is_preference(columns: Columns) -> bool:
    return columns.has("chosen") and columns.has("rejected") and not _has_sure_answer(columns)


def _has_sure_answer(columns: Columns) -> bool:
    return columns.is_sure("answer") or columns.has("answers")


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
    if columns.has("question"):
        return not columns.has("answer", "answers", "keywords")
    if options.metric == "loss":
        return True
    # A corpus may well have a `reference` or `keywords` beside each document.
    return not (_has_sure_answer(columns) or columns.column("answer") in LABELS)


def wants_loss(columns: Columns, options: FileOptions) -> bool:
    in_turns = is_in_turns(columns)
    has_replies = in_turns and _has_replies(columns)
    if options.metric == "loss":
        if columns.has("choices", "a") and not in_turns:
            raise UnfitMetric("It has choices, so its metric is acc.")
        if not (in_turns or columns.has("answer")):
            raise UnfitMetric("It has no replies to take the loss of.")
        return True
    if options.metric or options.method == "generate" or columns.has("choices", "a", "keywords", "tool_calls"):
        return False
    return is_alpaca(columns) or (has_replies and not columns.has("answer", "answers"))


def _has_replies(columns: Columns) -> bool:
    return columns.has("completion") or any(_ends_in_reply(columns.peek(row, "conversations")) for row in columns.rows)


def _ends_in_reply(cell: Any) -> bool:
    listed = structure(cell)
    last = listed[-1] if isinstance(listed, list) and listed else None
    return isinstance(last, dict) and turns.is_reply(last)
