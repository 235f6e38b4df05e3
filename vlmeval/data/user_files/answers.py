"""Choose how a file's replies are scored, and read each row's right answer for that metric."""

import json
import re
from typing import Any

from vlmeval import notices
from vlmeval.data.columns import CellError, items, json_value, structure, text
from vlmeval.data.table_types import TableRow
from vlmeval.data.tables import JSON_SUFFIXES
from vlmeval.data.user_files import turns
from vlmeval.data.user_files.roles import is_empty
from vlmeval.data.user_files.rows import UnfitMetric, UserFile
from vlmeval.errors import VlmevalError, some
from vlmeval.languages import tr
from vlmeval.records import Message, Response
from vlmeval.scoring.file_metrics import DEFAULT, FileMetric, file_metrics
from vlmeval.scoring.structured import as_call, read_json

_BETWEEN_KEYWORDS = re.compile(
    r"[，、；;\n]"
    r"|,(?!\d{3}(?!\d))|(?<!\d),"  # But not the comma of 1,000.
    r"|(?<=[一-鿿])\s+(?=[一-鿿])"  # Chinese has no spaces within a phrase.
)
_BETWEEN_ALTERNATIVES = re.compile("[、；;]")
_IN_PARTS = re.compile(r"[、；;，,和与及]|\band\b")
_NO_ALTERNATIVE = ("无", "-", "—", "/", "N/A")
_KEYWORD_KEY = re.compile(r"(?i)(expected_|required_)?keywords|must_(contain|include)s?|关键[词字]")
_CHECK_KEY = re.compile(r"(?i)(expected|must|required|forbidden)_")


def choose_metric(file: UserFile, replies: list[Message]) -> FileMetric:
    """`replies` are those that the file's conversations end in."""
    has_answers = file.columns.has("answer", "answers", "caption") or bool(replies)
    if file.metric is None:
        return file_metrics()[_suited_to(file, has_answers, replies)]
    if file.metric.without_answers and not has_answers:
        return file_metrics()[file.metric.without_answers]
    _require_answers(file.metric, file, has_answers, bool(replies))
    return file.metric


def _suited_to(file: UserFile, has_answers: bool, replies: list[Message]) -> str:
    columns = file.columns
    if columns.has("tool_calls") and not columns.is_sure("answer"):
        return "tool_calls"
    if columns.has("keywords") and not columns.is_sure("answer") and not columns.has("answers"):
        return "keywords"
    if not has_answers:
        return "none"
    if not columns.has("answer", "answers"):
        if any(reply.tool_calls for reply in replies):
            return "tool_calls"
        return "json" if all(isinstance(read_json(reply.text), dict) for reply in replies) else DEFAULT
    cells = [columns.peek(row, "answer") for row in columns.rows]
    if columns.column("answer") == "gt" and columns.has("conversations") and any(isinstance(c, list) for c in cells):
        return "all_keywords"  # MiniMind's files for training agents list all that a reply must hold.
    if not all(map(_is_object, cells)):
        return DEFAULT
    return _for_objects(file, [structure(cell) for cell in cells])


def _for_objects(file: UserFile, objects: list[dict[str, Any]]) -> str:
    """An object is the reply that is wanted, unless it lists what a checker should look for in the reply."""
    keys = {key for one in objects for key in one}
    checks = sorted(key for key in keys if _KEYWORD_KEY.fullmatch(key) or _CHECK_KEY.match(key))
    asked = [file.columns.peek(row, "question") for row in file.columns.rows]
    if not checks or all("json" in f"{question} {file.options.prompt}".lower() for question in asked):
        return "json"
    if all(_KEYWORD_KEY.fullmatch(key) and _CHECK_KEY.match(key) for key in keys):
        return "keywords"
    has_keywords = any(map(_KEYWORD_KEY.fullmatch, keys))
    hint = tr(" --metric keywords wants the reply to hold its keywords.") if has_keywords else ""
    raise VlmevalError(
        "{path}: the answers are objects with {keys}, which may say what to look for in a reply. --metric json "
        "wants the reply to be that object.{hint}",
        path=file.path,
        keys=some(checks),
        hint=hint,
    )


def _require_answers(metric: FileMetric, file: UserFile, has_answers: bool, has_replies: bool) -> None:
    role = "keywords" if metric.answers == "keywords" else metric.role
    if metric.answers == "tool_calls":
        if not (has_replies or file.columns.has("tool_calls") or (has_answers and file.columns.has("tools"))):
            raise UnfitMetric("It has no tool calls: give them in its conversations, or in a column tool_calls.")
    elif metric.needs_answers and not (has_answers or file.columns.has(role)):
        raise UnfitMetric(notices.NO_COLUMN(role=metric.role or "answer", columns=file.columns.listing()))
    elif metric.answers == "json" and file.columns.has("answer"):
        answers = [structure(file.columns.peek(row, "answer")) for row in file.columns.rows]
        if not any(isinstance(answer, dict | list) for answer in answers):
            raise UnfitMetric("Its answers are not JSON. To check only that replies are, pass --column answer=")


def _is_object(cell: Any) -> bool:
    """VQAv2 wraps a plain answer as {"answer": ...}."""
    value = structure(cell)
    return isinstance(value, dict) and not (isinstance(cell, dict) and "answer" in cell)


def references(file: UserFile, row: TableRow, metric: FileMetric, reply: Message | None) -> tuple[str, ...]:
    """`reply` is the one that the row's conversation ends in. A column of answers stands over it."""
    kind = metric.answers
    if kind == "none":
        return ()
    if kind == "tool_calls":
        return (_calls(file, row, reply),)
    if kind == "keywords" and file.columns.has("keywords"):
        found = [word for cell in file.columns.cells(row, "keywords", "keywords") for word in _keywords(cell)]
    elif not file.columns.has("answer", "answers"):
        found = [Response(text=reply.text).reply] if reply else []  # Without its thinking.
    elif kind == "keywords" and isinstance(checks := structure(file.columns.cell(row, "answer")), dict):
        found = [word for key in checks if _KEYWORD_KEY.fullmatch(key) for word in _keywords(checks[key])]
    elif kind == "json" and file.columns.has("answer"):
        found = [file.columns.cell(row, "answer")]
    elif kind == "json":
        found = items(file.columns.cell(row, "answers"))
    else:
        found = _alternatives(file, row, split=kind != "prose")
    if found and kind not in ("keywords", "all_keywords") and not file.columns.has("choices", "a"):
        found = [*found, *_in_other_columns(file, row, found[0], split=kind not in ("prose", "json"))]
    answers = tuple(filter(None, map(_json_text if kind == "json" else text, found)))
    if not answers and kind == "all_keywords":
        raise CellError("gt is empty, so any reply would be right. Take the row out, or pass --column answer=")
    if not answers and metric.needs_answers and not (file.columns.has(metric.role) or file.describes):
        raise CellError("the keywords are empty" if kind == "keywords" else "the answer is empty")
    return answers


def in_own_column(file: UserFile, row: TableRow, metric: FileMetric) -> dict[str, list[str]]:
    """For `Sample.extra`. The cell is a list, or is written as keywords are."""
    if file.columns.cell(row, metric.role) in (None, ""):  # An empty cell says nothing, unlike an empty list.
        return {}
    return {metric.role: list(filter(None, map(text, _keywords(file.columns.cell(row, metric.role)))))}


def _alternatives(file: UserFile, row: TableRow, split: bool) -> list[Any]:
    listed = items(file.columns.cell(row, "answers"))
    cell = file.columns.cell(row, "answer")
    listed = listed or _in_answer_cell(file, cell, split)
    return [one.get("answer", one) if isinstance(one, dict) else one for one in listed]  # VQAv2 has dicts.


def _in_other_columns(file: UserFile, row: TableRow, answer: Any, split: bool) -> list[Any]:
    """`洋柿子、番茄` is two answers beside 西红柿. Beside `红、黄`, `红色、黄色` is one."""
    found = []
    for cell in file.columns.cells(row, "alternatives", "alternatives"):
        if split and isinstance(cell, str) and not _IN_PARTS.search(str(answer)):
            cell = [one for part in listed_in(cell) for one in _BETWEEN_ALTERNATIVES.split(text(part))]
        found += _in_answer_cell(file, cell, split)
    return [one for one in found if one not in _NO_ALTERNATIVE]


def _in_answer_cell(file: UserFile, cell: Any, split: bool) -> list[Any]:
    if file.is_vlmevalkit:
        return items(cell, split=False)
    if isinstance(cell, list):
        return cell
    # JSON and Parquet have real lists, so a text in them is only a text.
    has_lists = file.path.suffix.lower() in (*JSON_SUFFIXES, ".parquet") or file.table.labels
    has_choices = file.columns.has("choices", "a")
    listed = listed_in(cell) if split and isinstance(cell, str) and not (has_lists or has_choices) else [cell]
    if file.table.in_memory and listed != [cell]:  # A spreadsheet means several, and JSON one.
        raise CellError(
            "{cell} may be one answer or several. Give a list: {one} or {several}",
            cell=cell,
            one=[cell],
            several=listed,
        )
    return listed


def listed_in(cell: str) -> list[Any]:
    """`cat|kitten` and `["cat", "kitten"]` are lists. `|x|`, `ls | wc`, `P(A|B)` and `[1, 2]` are answers."""
    if re.match(r"""\s*\[\s*["']""", cell):
        return items(cell, split=False)
    parts = cell.split("|")
    return parts if "\n" not in cell and all(map(_stands_alone, parts)) else [cell]


def _stands_alone(part: str) -> bool:
    is_balanced = sum(map(part.count, "([{（")) == sum(map(part.count, ")]}）"))
    return bool(part) and part == part.strip() and is_balanced


def _keywords(cell: Any) -> list[Any]:
    listed = items(cell)
    if isinstance(cell, str) and len(listed) == 1 and not cell.lstrip().startswith("["):
        return _BETWEEN_KEYWORDS.split(cell)
    return listed


def _json_text(cell: Any) -> str:
    if is_empty(cell) and not isinstance(cell, list):
        return ""
    value = read_json(cell) if isinstance(cell, str) else json_value(cell)
    if not isinstance(value, dict | list):
        raise CellError("the answer is not a JSON object or array: {cell}", cell=str(cell)[:60])
    return json.dumps(value, ensure_ascii=False)


def _calls(file: UserFile, row: TableRow, reply: Message | None) -> str:
    """The calls that are wanted, as JSON. An empty list wants a reply without any."""
    if file.columns.has("tool_calls"):
        written = turns.tool_calls(file.columns.cell(row, "tool_calls"))
    elif file.columns.has("answer"):
        written = turns.tool_calls(file.columns.cell(row, "answer"))
    elif reply is None:
        raise CellError("it has no reply of the assistant's to compare with")
    else:
        written = reply.tool_calls or turns.calls_in_text(reply.text)
    return json.dumps([as_call(call) for call in json.loads(written or "[]")], ensure_ascii=False)
