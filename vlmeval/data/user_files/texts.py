"""Tell what a `.txt` file holds: documents, prompts, or a table."""

import itertools
import re
from pathlib import Path

from vlmeval.data.decoding import decode
from vlmeval.data.label_lists import is_label_list
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.table_types import Table, TableRow, column_key
from vlmeval.data.tables import is_json, read_bytes, read_table, unfenced
from vlmeval.data.user_files.roles import expected_names
from vlmeval.errors import VlmevalError
from vlmeval.options import FileOptions
from vlmeval.remedies import NeedsOptions, with_columns
from vlmeval.scoring.file_metrics import asked_method

_OPENING = 100_000  # Characters, by which the whole is judged.
_LONGEST_PROMPT = 500
_REQUEST = re.compile(
    r"(?:\d+[.、)]\s*|[-*]\s+)?"
    r"(?:(?:Please|Write|Name|List|Explain|Describe|Tell|Give|Translate|Summari[sz]e|Compare|Define|Calculate|Compute"
    r"|Solve|Suggest|Recommend|Create|Generate|Rewrite|Introduce|Provide|Compose|Draft|Convert|Identify)\b"
    r"|请|帮我|给我|告诉我|为什么|什么是|如何|怎[么样]|写[一个首篇出]|介绍|解释|描述|翻译|总结|列[举出]|推荐|比较一下|讲[一个讲])"
)
_QUESTION = re.compile(r"[?？吗呢]$")
_CELLS = re.compile(rf"(?i)\t|^\S+({'|'.join(map(re.escape, PICTURE_SUFFIXES))})[\"']?([ ,;]|$)")
_NAMED_AS_PROMPTS = re.compile(r"(?i)prompt|question|queries|问题|提问|提示词")


def read_text_file(path: Path, options: FileOptions) -> Table:
    """Documents and prompts are one column, `text`, so `--column` can say which they are."""
    name, content = str(path), read_bytes(path)
    whole, encoding = decode(name, content)
    stated = next((role for role in ("text", "question") if options.columns.get(role) == "text"), "")
    if not stated and _is_table(unfenced(whole)[:_OPENING], options):
        return read_table(name, content, expected_names(options.columns))
    trimmed = "\n".join(line.rstrip() for line in whole.replace("\xa0", " ").split("\n")).strip("\n")
    if not trimmed:
        raise VlmevalError("{path} has no text.", path=path)
    if asked_method(options.metric) in ("loss", "perplexity"):
        stated = stated or "text"
    if (stated or _role(path, trimmed[:_OPENING], options)) == "text":
        return Table([TableRow(name, {"text": document}) for document in _paragraphs(trimmed)], encoding)
    column = "text" if stated else "question"
    return Table([TableRow(name, {column: prompt}) for prompt in _prompts(trimmed)], encoding)


def _is_table(opening: str, options: FileOptions) -> bool:
    """As a spreadsheet saves "Text", with a header, or as a script writes JSON or an OCR list."""
    known = set(map(column_key, expected_names(options.columns)))
    rows = [{column_key(cell).strip('"') for cell in re.split("[\t,;]", line)} for line in _lines(opening)[:5]]
    has_header = any(len(cells & known) > 1 and all(cell.count(" ") < 3 for cell in cells) for cells in rows)
    return has_header or is_json(opening) or is_label_list(opening)


def _role(path: Path, opening: str, options: FileOptions) -> str:
    lines = _lines(opening)
    as_documents = with_columns("If it is text, for its perplexity", options, text="text")
    if len(lines) > 1 and 2 * sum(bool(_CELLS.search(line)) for line in lines) > len(lines):
        raise NeedsOptions(
            "{path} looks like a table with no header. Name its columns in its first line, such as question and "
            "answer, with tabs between the cells. An OCR list needs only a path, a tab and a text on each line.",
            [as_documents],
            path=path,
        )
    if _mostly_ask(_prompts(opening)):
        return "question"
    asking = list(map(_asks, lines))
    # In a document, a question is followed by its answer.
    in_a_row = sum(one and following for one, following in itertools.pairwise(asking))
    is_short = max(map(len, lines)) <= _LONGEST_PROMPT
    if _NAMED_AS_PROMPTS.search(path.stem) or (is_short and in_a_row and sum(asking) >= len(lines) / 3):
        as_prompts = with_columns("If they are prompts, for the model's replies", options, question="text")
        raise NeedsOptions("{path} may hold prompts, or a text.", [as_prompts, as_documents], path=path)
    return "text"


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _paragraphs(text: str) -> list[str]:
    return re.split(r"\n\n+", text)


def _prompts(text: str) -> list[str]:
    """One on each line, unless blank lines set apart prompts of several."""
    lines = _lines(text)
    return lines if "\n\n" not in text or _mostly_ask(lines) else _paragraphs(text)


def _mostly_ask(parts: list[str]) -> bool:
    return 2 * sum(map(_asks, parts)) > len(parts)


def _asks(part: str) -> bool:
    """A question that is followed by more has had its answer."""
    *before, last = part.split("\n")
    if len(part) > _LONGEST_PROMPT or any(map(_QUESTION.search, before)):
        return False
    return bool(_REQUEST.match(part) or _QUESTION.search(last))
