"""Tell from its columns what kind of file this is."""

from vlmeval.data.columns import structure
from vlmeval.data.table_types import TableRow, column_key
from vlmeval.data.user_files import turns
from vlmeval.data.user_files.roles import LABELS, REPLIES, Columns, is_empty
from vlmeval.data.user_files.rows import UnfitMetric
from vlmeval.errors import VlmevalError
from vlmeval.options import FileOptions
from vlmeval.scoring.file_metrics import asked_method


def infer_roles(columns: Columns, options: FileOptions) -> None:
    """The roles that a column's name does not show, and its cells do."""
    first = columns.rows[0]
    if not columns.has("conversations") and _holds_turns(columns.peek(first, "question")):
        columns.move("question", to="conversations")  # TRL's `prompt` is a list of turns.
    if columns.has("conversations") and (turns.is_turns(columns.peek(first, "answer")) or _replies_in_both(columns)):
        columns.move("answer", to="completion")  # So is its `completion`.
    elif not columns.has("answer") and not columns.is_chosen("answer"):
        columns.assign("answer", _named_as_gold(columns))
    _empty_placeholders(columns)
    _infer_wanted(columns, options)
    if not columns.is_sure("answer"):
        _infer_label(columns, options)
    is_about_own_reply = asked_method(options.metric) not in (None, "rank") or options.method == "generate"
    if is_about_own_reply and not columns.has("chosen"):
        columns.assign("rejected", "")


def _holds_turns(cell: object) -> bool:
    return turns.is_turns(cell.get("messages") if isinstance(cell, dict) else cell)


def _replies_in_both(columns: Columns) -> bool:
    """Whether some rows have their reply in a column, and the others in their turns."""
    if not columns.has("answer") or columns.is_chosen("answer") or not is_in_turns(columns):
        return False
    in_turns = [turns.last_reply(columns.peek(row, "conversations")) is not None for row in columns.rows]
    return any(in_turns) and in_turns == [is_empty(columns.peek(row, "answer")) for row in columns.rows]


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


def _infer_wanted(columns: Columns, options: FileOptions) -> None:
    """In a file for KTO, `label` says whether the reply is one to learn or one to avoid."""
    if columns.has("wanted") or columns.is_chosen("wanted") or "label" not in columns.names:
        return
    answer = columns.column("answer")
    is_taken = columns.has_role("label") and (answer != "label" or columns.is_chosen("answer"))
    if is_taken or "label" in map(column_key, options.categories) or columns.has("chosen"):
        return
    if is_in_turns(columns) and _has_replies(columns) and not _has_sure_answer(columns):
        role = "completion" if columns.has("completion") else "conversations"
        replies = [turns.last_reply(columns.peek(row, role)) for row in columns.rows]
    elif answer == "completion" or is_alpaca(columns) or (answer in REPLIES and _takes_reply(columns, options)):
        replies = [columns.peek(row, "answer") for row in columns.rows]
    else:
        return
    labels = {str(row.cells.get("label")).lower() for row in columns.rows} - {"none", ""}
    if not labels or not labels <= turns.TRUTHS.keys():
        return
    # The classes of a classifier may be 0 and 1, or true and false with a word for each.
    may_be_classes = not labels <= {"true", "false"} or len(set(map(str, replies))) <= 2 < len(replies)
    if not may_be_classes:
        columns.assign("wanted", "label")
    elif not all(map(turns.TRUTHS.get, labels)):
        raise VlmevalError(
            "{file}: {column} may say which replies are wanted, as in KTO. Pass --column wanted={column} to score "
            "only those, or --column wanted= to score all.",
            file=columns.file,
            column=columns.names["label"],
        )


def _takes_reply(columns: Columns, options: FileOptions) -> bool:
    return columns.is_chosen("answer") or asked_method(options.metric) == "loss"


def _infer_label(columns: Columns, options: FileOptions) -> None:
    """In a trainer's file, a label is never the answer. Elsewhere only the user knows."""
    answer = columns.column("answer")
    taken = {*map(column_key, options.categories), columns.column("category"), columns.column("wanted")}
    labels = [key for key in LABELS if key in columns.names and key not in taken]
    if answer in LABELS and is_in_turns(columns) and _has_replies(columns):
        columns.assign("answer", "")
    elif answer in REPLIES and labels and not (is_alpaca(columns) or _takes_reply(columns, options)):
        reply, label = columns.names[answer], columns.names[labels[0]]
        raise VlmevalError(
            "{file}: either {reply} or {label} may hold the right answer. Pass --column answer={reply} or --column "
            "answer={label}.",
            file=columns.file,
            reply=reply,
            label=label,
        )


def is_preference(columns: Columns) -> bool:
    if columns.has("chosen"):
        return columns.has("rejected") and not _has_sure_answer(columns)
    # In ms-swift's files the chosen reply is the row's own. A lone `rejected` may as well be a reviewer's mark.
    is_rival = columns.is_sure("rejected") or columns.column("rejected").startswith("rejected_")
    return is_rival and columns.has("conversations", "answer")


def _has_sure_answer(columns: Columns) -> bool:
    return columns.is_sure("answer") or columns.has("answers")


def is_in_turns(columns: Columns) -> bool:
    """Whether the file has a column of conversations, and not one of questions."""
    if columns.is_chosen("conversations"):
        return columns.has("conversations")
    if not columns.has("conversations"):
        return False
    return not columns.is_sure("question") or any(_has_only_turns(columns, row) for row in columns.rows)


def _has_only_turns(columns: Columns, row: TableRow) -> bool:
    return columns.peek(row, "question") is None and turns.is_turns(columns.peek(row, "conversations"))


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
    if asked_method(options.metric) in ("loss", "perplexity"):
        return True
    # A corpus may well have a `reference` or `keywords` beside each document.
    return not (_has_sure_answer(columns) or columns.column("answer") in LABELS)


def wants_loss(columns: Columns, options: FileOptions) -> bool:
    in_turns = is_in_turns(columns)
    has_replies = in_turns and _has_replies(columns)
    if asked_method(options.metric) == "loss":
        if columns.has("choices", "a") and not in_turns:
            raise UnfitMetric("It has choices, so its metric is acc.")
        if not (in_turns or columns.has("answer")):
            raise UnfitMetric("It has no replies to take the loss of.")
        return True
    if options.metric or options.method == "generate" or columns.has("choices", "a", "keywords", "tool_calls"):
        return False
    if has_replies:
        return is_alpaca(columns) or not columns.has("answer", "answers")
    return is_alpaca(columns) or (columns.has("wanted") and columns.column("answer") == "completion")


def _has_replies(columns: Columns) -> bool:
    cells = (columns.peek(row, "conversations") for row in columns.rows)
    return columns.has("completion") or any(turns.last_reply(cell) is not None for cell in cells)
