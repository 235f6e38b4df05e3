"""Scorers of replies that a program is to read: JSON, and tool calls. No tool is ever run."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from vlmeval.records import Response, Sample
from vlmeval.scoring.metrics import Score, Scorer, share

TOOL_CALL = "<tool_call>"
_FENCED = re.compile(r"```[A-Za-z]*\s*(.*?)```", re.DOTALL)
_ABSENT = object()


def read_json(text: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that the text is, or that its only fenced block holds."""
    whole = _parse(text)
    fenced = _FENCED.findall(text)
    if whole is None and len(fenced) == 1:
        return _parse(fenced[0])
    return whole


def _parse(text: str) -> dict[str, Any] | list[Any] | None:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")  # Python would accept NaN and Infinity.

    try:
        value = json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def same_json(one: Any, other: Any) -> bool:
    """Keys may come in any order, and 2 is 2.0. Unlike in Python, true is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same_json, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _fields_right(wanted: Any, given: Any) -> Iterator[bool]:
    """For each field of the answer, whether the reply has it. An inner object's fields count; a list is one field."""
    if not isinstance(wanted, dict) or not wanted:
        yield same_json(wanted, given)
        return
    for key, value in wanted.items():
        yield from _fields_right(value, given.get(key, _ABSENT) if isinstance(given, dict) else _ABSENT)


def _score_validity(sample: Sample, response: Response) -> Score:
    value = read_json(response.reply)
    return Score({"json_valid": int(value is not None)}, None if value is None else _compact(value))


def _score_json(sample: Sample, response: Response) -> Score:
    given = read_json(response.reply)
    answers = [json.loads(reference) for reference in sample.references]
    fields = [list(_fields_right(answer, given)) for answer in answers]
    counts = {
        "json_equal": int(any(same_json(answer, given) for answer in answers)),
        "json_fields": max(sum(right) / len(right) for right in fields),
    }
    return _score_validity(sample, response).adding(counts)


def _compact(value: Any) -> str:
    """The same text for equal values, so that sampled replies can vote."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def read_calls(reply: str) -> list[dict[str, Any]] | None:
    """A reply's calls, each written `<tool_call>{"name": ..., "arguments": {...}}</tool_call>`. None if one is not."""
    calls = []
    for opened in reply.split(TOOL_CALL)[1:]:
        inside, closed, _ = opened.partition("</tool_call>")
        call = as_call(_parse(inside)) if closed else None
        if call is None:
            return None
        calls.append(call)
    return calls


def as_call(value: Any) -> dict[str, Any] | None:
    """A call with its arguments as an object. They may also come as JSON inside a string, or be left out."""
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments", {})
    if isinstance(arguments, str):
        arguments = _parse(arguments)
    return {"name": value["name"], "arguments": arguments} if isinstance(arguments, dict) else None


def _same_calls(wanted: list[Any], given: list[Any]) -> bool:
    """In any order, since the calls of one turn do not wait for each other."""
    unmatched = list(given)
    for call in wanted:
        match = next((at for at, other in enumerate(unmatched) if same_json(call, other)), None)
        if match is None:
            return False
        del unmatched[match]
    return not unmatched


def _score_calls(sample: Sample, response: Response) -> Score:
    wanted = json.loads(sample.references[0])
    tried = TOOL_CALL in response.reply
    # Silence is no decision to go without a tool.
    given = read_calls(response.reply) if response.reply.strip() else None
    wanted_names = sorted(call["name"] for call in wanted)
    given_names = sorted(call["name"] for call in given or ())
    counts = {
        "tool_calls": given is not None and _same_calls(wanted, given),
        "calling": tried,
        "well_formed": tried and given is not None,
        "call_wanted": bool(wanted),
        "right_name": bool(wanted) and given_names == wanted_names,
        "none_wanted": not wanted,
        "needless_calls": not wanted and tried,
    }
    answer = None if given is None else _compact(given)
    return Score({name: int(value) for name, value in counts.items()}, answer)


_EQUAL = share("json_equal", "The share of replies that are the same JSON as the answer.")
_VALID = share("json_valid", "The share of replies that are valid JSON.")
_FIELDS = share("json_fields", "The share of the answer's fields that are right.")
JSON = Scorer(_score_json, (_EQUAL, _VALID, _FIELDS))
JSON_VALID = Scorer(_score_validity, (_VALID,))

_RIGHT_NAME = "The share of wanted calls that name the right tool."
_NEEDLESS = "How often a tool is called where none is wanted. Lower is better."
_CALL_METRICS = (
    share("tool_calls", "The share of replies that make just the wanted calls."),
    share("well_formed", "The share of calls that can be parsed.", per="calling", needs="a reply that calls a tool"),
    share("right_name", _RIGHT_NAME, per="call_wanted", needs="an item that wants a call"),
    share("needless_calls", _NEEDLESS, per="none_wanted", higher_is_better=False, needs="an item that wants no call"),
)
TOOL_CALLS = Scorer(_score_calls, _CALL_METRICS, reads_tool_calls=True)
