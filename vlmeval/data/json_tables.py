"""The rows of a JSON file: an array of objects, an object that holds one, or objects one after another."""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from vlmeval.data.places import at_item, at_line
from vlmeval.data.table_types import Number, TableRow, column_key
from vlmeval.errors import refuse_all
from vlmeval.languages import tr

MAX_NESTING = 32
_MOST_FAULTS = 100
_ROW_KEYS = {"question", "text", "id"}
_WRAPPER_KEYS = {"data", "rows", "items", "records", "questions", "samples", "annotations"}
_TURN_KEYS = ({"role", "content"}, {"from", "value"})
_VALUE_START = re.compile(r"[^\s,]")


class Value(NamedTuple):
    """One of a file's outermost values, or the fault that stands in its place."""

    line: int
    content: Any
    end: int
    """Where reading goes on."""
    fault: Exception | None = None


def json_rows(name: str, text: str, known: set[str]) -> list[TableRow]:
    values = list(scan(text))
    if len(values) == 1 and (items := items_within(values[0].content, known)) is not None:
        return _rows([(at_item(name, number), item) for number, item in enumerate(items, 1)])
    return line_rows(name, values)


def scan(text: str, at: int = 0) -> Iterator[Value]:
    """The values from `at` on, one on each line or not. `json.loads` takes only one, and stops at its first fault."""
    line = 1 + text.count("\n", 0, at)
    faults = 0
    while found := _VALUE_START.search(text, at):
        start = found.start()
        line += text.count("\n", at, start)
        try:
            content, at = _DECODER.raw_decode(text, start)
            _check_nesting(content)
            yield Value(line, content, at)
        except (ValueError, RecursionError) as error:
            # With an object on each line, reading can go on at the next, and report the other faults too.
            at = end if (end := text.find("\n", start)) != -1 else len(text)
            one_per_line = text[start] != "[" and text[start:at].strip() != "{"
            where = line if one_per_line else getattr(error, "lineno", line)
            yield Value(where, None, at, error)
            faults += 1
            if not one_per_line or faults > _MOST_FAULTS:
                return
        line += text.count("\n", start, at)


def line_rows(name: str, values: list[Value]) -> list[TableRow]:
    refuse_all([_invalid(at_line(name, value.line), value.fault) for value in values if value.fault])
    return _rows([(at_line(name, value.line), value.content) for value in values])


def items_within(content: Any, known: set[str]) -> list[Any] | None:
    """The rows in a file's only value: an array, or a wrapper such as {"data": [...]}. None if it is itself a row."""
    if isinstance(content, list):
        return content
    if not isinstance(content, dict) or _ROW_KEYS & content.keys():
        return None
    lists = [key for key, inner in content.items() if _holds_objects(inner)]
    if len(lists) != 1 or _holds_turns(content[lists[0]]):
        return None
    items = content[lists[0]]
    key = column_key(lists[0])
    outer = known & set(map(column_key, content))
    inner = known & set(map(column_key, items[0]))
    # A wrapper too may have a column's name, as {"conversations": [{"conversations": ...}]} has.
    is_named = outer == {key} and (key in inner or len(inner) > 1 or any(map(_holds_turns, items[0].values())))
    # So may a remark on the whole file, as in {"category": "maths", "data": [...]}.
    has_remark = key in _WRAPPER_KEYS and len(inner) > len(outer)
    return items if not outer or is_named or has_remark else None


def _holds_objects(content: Any) -> bool:
    return isinstance(content, list) and bool(content) and isinstance(content[0], dict)


def _holds_turns(content: Any) -> bool:
    return _holds_objects(content) and any(content[0].keys() >= keys for keys in _TURN_KEYS)


def _rows(placed: list[tuple[str, Any]]) -> list[TableRow]:
    not_objects = [place for place, content in placed if not isinstance(content, dict)]
    refuse_all([tr("{place}: expected an object, such as {{...}}.", place=place) for place in not_objects])
    return [TableRow(place, content) for place, content in placed if content]


def _invalid(place: str, fault: Exception) -> str:
    cause = getattr(fault, "msg", str(fault))
    if isinstance(fault, RecursionError):
        cause = tr("it is nested more than {depth} deep", depth=MAX_NESTING)
    return tr("{place}: this is not valid JSON ({error!t}).", place=place, error=cause)


def _check_nesting(content: Any, depth: int = 0) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(content, (dict, list)):
        for inner in content.values() if isinstance(content, dict) else content:
            _check_nesting(inner, depth + 1)


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = {sys.intern(key): content for key, content in pairs}  # Every row has the same keys.
    if len(merged) < len(pairs):
        for key, content in pairs:
            if merged[key] is not content and merged[key] != content:
                raise ValueError(tr("the key {key} is given twice", key=key))
    return merged


# Numbers stay as they were written: 1.10 is not 1.1 to an exact match.
_DECODER = json.JSONDecoder(parse_float=Number, parse_int=Number, object_pairs_hook=_unique_keys)
