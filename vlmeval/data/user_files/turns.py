"""Read a row as a conversation, in the forms of MiniMind, OpenAI, ShareGPT, LLaVA, Alpaca and their trainers."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from vlmeval.data.columns import CellError, items, json_value, structure, text
from vlmeval.data.table_types import TableRow
from vlmeval.data.user_files import unsupported
from vlmeval.data.user_files.parts import Content, read_content, verbatim
from vlmeval.data.user_files.roles import is_empty
from vlmeval.data.user_files.rows import NotScored, UserFile
from vlmeval.languages import enumerated
from vlmeval.records import PICTURE_MARK, Conversation, Message, Picture
from vlmeval.scoring.structured import as_call, read_calls

_CALLERS = ("function_call", "tool_call")
"""Roles of a turn whose content is a call."""
_SPEAKERS: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", *_CALLERS), "assistant"),
    **dict.fromkeys(("tool", "observation", "function", "tool_response", "function_response"), "tool"),
}
# The keys of a turn.
_CONTENT = ("content", "value")
_REASONING = ("reasoning_content", "reasoning", "thinking")
_CALLS = ("tool_calls", "function_call")
_TOOLS = ("tools", "functions")
_PICTURES = ("images", "image")
_WEIGHTS = ("loss", "loss_scale", "loss_weight", "weight", "train", "training")
_READ = {"role", "from", "tool_call_id", *_CONTENT, *_REASONING, *_CALLS, *_TOOLS, *_PICTURES, *_WEIGHTS}
_NOTE = re.compile(r"name|(\w+_)?(id|time|timestamp|at)|date|index|lang|language|source|model|meta|metadata|markdown")

TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_INSTRUCTION = re.compile(r"(?i)^((you|answer|reply|respond|act|be|please)\b|你|请)|[。！，]|[.!]$")


def is_turns(cell: Any) -> bool:
    listed = structure(cell)
    return isinstance(listed, list) and bool(listed) and isinstance(listed[0], dict) and _speaker(listed[0]) != ""


def _speaker(turn: dict[str, Any]) -> str:
    return str(turn.get("role") or turn.get("from") or "").lower()


def _first(turn: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((turn[key] for key in keys if not is_empty(turn.get(key))), None)


def last_reply(cell: Any) -> Any:
    """What the assistant says in a cell's last turn, as the file has it. None if it ends in another way."""
    listed = structure(cell)
    last = listed[-1] if isinstance(listed, list) and listed else None
    is_reply = isinstance(last, dict) and _SPEAKERS.get(_speaker(last)) == "assistant"
    return _first(last, (*_CONTENT, *_CALLS)) if last and is_reply else None


def users_turns(cell: Any) -> list[Content]:
    """What the user says and shows in a cell's turns, with no check of the rest. Empty if it has no turns."""
    listed = structure(cell)
    listed = listed.get("messages") if isinstance(listed, dict) else listed
    said = []
    for turn in listed if isinstance(listed, list) else ():
        if isinstance(turn, dict) and _SPEAKERS.get(_speaker(turn)) == "user":
            given = _first(turn, _CONTENT)
            try:
                content = read_content(given, with_tags=True)
            except CellError:  # A video, say. We could not score it, but a trainer may read it.
                content = Content(str(given))
            content.pictures += items(_first(turn, _PICTURES))
            said.append(content)
    return said


def all_turns(file: UserFile, row: TableRow) -> Conversation:
    """As they are written. A row among conversations may have a plain question, or its reply in another column."""
    if is_empty(file.columns.peek(row, "conversations")) and (question := _plain_question(file, row)):
        read = after_history(file, row, question)
    else:
        read = read_turns(file, row, "conversations")
    if is_empty(completion := file.columns.peek(row, "completion")):
        return read
    # TRL takes no loss of a `prompt`, though it may hold earlier replies.
    before = _masked(read.turns) if is_turns(completion) else read.turns
    return replace(read, turns=(*before, *read_reply(file, row, "completion").turns))


def _plain_question(file: UserFile, row: TableRow) -> str:
    return "\n".join(filter(None, (text(file.columns.cell(row, role, "question")) for role in ("question", "input"))))


def _masked(turns: Sequence[Message]) -> tuple[Message, ...]:
    return tuple(replace(turn, masked=turn.role == "assistant") for turn in turns)


def conversation(file: UserFile, row: TableRow) -> Conversation:
    """Of a file with a column of conversations, through the last reply that counts."""
    whole = all_turns(file, row)
    turns = list(whole.turns)
    asked = [at for at, turn in enumerate(turns) if turn.role == "user"]
    if asked:
        last = asked[-1]
        turns[last] = replace(turns[last], text=file.with_prompt(turns[last].text, row))
    return _as_trained(file, row, in_context(file, row, replace(whole, turns=tuple(turns))))


def flat_conversation(file: UserFile, row: TableRow, question: str) -> Conversation:
    return _as_trained(file, row, in_context(file, row, after_history(file, row, question)))


def _as_trained(file: UserFile, row: TableRow, read: Conversation) -> Conversation:
    """A reply that a trainer leaves out or trains against is no right answer, by any metric."""
    turns = read.turns
    if file.columns.has("wanted"):
        wanted = TRUTHS.get(text(file.columns.cell(row, "wanted")).lower())
        if wanted is None:
            raise CellError(
                "{column} must say whether the reply is wanted: true or false", column=file.columns.column("wanted")
            )
        if not wanted:
            raise NotScored
        turns = (*_masked(turns[:-1]), turns[-1])  # KTO's label is about the last reply alone.
    if turns[-1].masked and not file.columns.has("answer", "answers"):
        counted = [at for at, turn in enumerate(turns) if turn.role == "assistant" and not turn.masked]
        if not counted:
            raise NotScored
        turns = turns[: counted[-1] + 1]
    return replace(read, turns=turns)


def after_history(file: UserFile, row: TableRow, question: str) -> Conversation:
    """A question, after Alpaca's history if there is one: pairs of a question and its answer."""
    turns = []
    history = structure(file.columns.cell(row, "history")) if _in_trainers_terms(file, row, "history") else None
    for pair in history or ():
        if not isinstance(pair, list) or len(pair) != 2:
            raise CellError('the history must be a list of pairs, such as [["question", "answer"]]')
        turns += [{"role": "user", "content": text(pair[0])}, {"role": "assistant", "content": text(pair[1])}]
    turns.append({"role": "user", "content": question})
    return Conversation(tuple(_message(file, row, turn) for turn in turns))


def _in_trainers_terms(file: UserFile, row: TableRow, role: str) -> bool:
    """Beside `instruction`, `system` is a system message. Beside `question`, it may as well be an organ system."""
    if file.columns.is_sure(role) or not file.columns.is_sure("question"):
        return True
    cell = structure(file.columns.peek(row, role))
    if role == "system":
        return isinstance(cell, str) and bool(_INSTRUCTION.search(cell.strip()))
    return isinstance(cell, list) and any(isinstance(one, list | dict) for one in cell)


def in_context(file: UserFile, row: TableRow, read: Conversation) -> Conversation:
    """With what the row's other columns add: a system message, tools and pictures."""
    turns = read.turns
    if _in_trainers_terms(file, row, "system") and (system := text(file.columns.cell(row, "system"))):
        if turns[0].role == "system":
            raise CellError("it has a system message both in its turns and in a column")
        turns = (Message("system", system), *turns)
    tools = read.tools
    wants_calls = file.columns.has("tool_calls") or (file.metric and file.metric.answers == "tool_calls")
    if _in_trainers_terms(file, row, "tools") or wants_calls:
        tools = _tools(file.columns.cell(row, "tools")) or tools
    if pictures_of(turns):
        _check_own_pictures(file, row, turns)
    else:
        turns = _with_pictures(file, turns, file.pictures(row))
    unsupported.check_row(file, row, turns)
    return Conversation(turns, tools)


def read_reply(file: UserFile, row: TableRow, role: str) -> Conversation:
    """A column that holds a reply as a text, or as turns."""
    cell = file.columns.cell(row, role)
    if is_turns(cell) or isinstance(cell, dict):
        return read_turns(file, row, role)
    return Conversation((Message("assistant", verbatim(cell)),))


def read_turns(file: UserFile, row: TableRow, role: str) -> Conversation:
    listed = structure(file.columns.cell(row, role))
    tools = ""
    if isinstance(listed, dict) and "messages" in listed:  # The `input` of OpenAI's preference pairs.
        listed, tools = listed["messages"], _tools(listed.get("tools"))
    elif isinstance(listed, dict):  # ShareGPT gives a chosen or rejected reply as one turn.
        listed = [listed]
    if not isinstance(listed, list) or not listed or not all(isinstance(turn, dict) for turn in listed):
        raise CellError('{role} must be a list of turns, such as [{{"role": "user", "content": "Hello"}}]', role=role)
    turns: list[Message] = []
    for turn in listed:
        tools = _tools(_first(turn, _TOOLS)) or tools
        message = _message(file, row, turn)
        if _speaker(turn) == "tool_call" and turns and turns[-1].role == "assistant":  # ms-swift has a turn for each.
            calls = [*json.loads(turns[-1].tool_calls or "[]"), *json.loads(message.tool_calls or "[]")]
            message = replace(turns.pop(), tool_calls=tool_calls(calls))
        turns.append(message)
        for key in sorted(key for key in turn.keys() - _READ if not is_empty(turn[key])):
            if not _NOTE.fullmatch(key):
                unsupported.refuse(file, "a turn has the key {key}, whose meaning is not known", key=key)
            file.columns.mark_unused(f"{file.columns.column(role)}.{key}")
    return Conversation(tuple(turns), tools)


def _message(file: UserFile, row: TableRow, turn: dict[str, Any]) -> Message:
    speaker = _speaker(turn)
    if speaker not in _SPEAKERS:
        raise CellError("a turn has the role {speaker!r}, and not system, user, assistant or tool", speaker=speaker)
    if not turn.keys() & {*_CONTENT, *_CALLS, *_TOOLS}:
        raise CellError("a turn has no content, only {keys}", keys=enumerated(turn))
    role = _SPEAKERS[speaker]
    masked = role == "assistant" and _is_masked(file, turn)
    if speaker in _CALLERS:
        return Message(role, "", tool_calls=tool_calls(_first(turn, _CONTENT)), masked=masked)
    content = read_content(_first(turn, _CONTENT), with_tags=not _goes_without_pictures(file))
    return Message(
        role,
        content.text,
        file.open_all([*content.pictures, *items(_first(turn, _PICTURES))], row),
        reasoning=verbatim(_first(turn, _REASONING)) + content.reasoning,
        tool_calls=tool_calls(_first(turn, _CALLS) or list(map(structure, content.calls))),
        masked=masked,
    )


def _is_masked(file: UserFile, turn: dict[str, Any]) -> bool:
    weights = {key: text(turn[key]).lower() for key in _WEIGHTS if text(turn.get(key))}
    for key, weight in weights.items():
        if weight not in TRUTHS:
            unsupported.refuse(
                file, "a reply has {key} {weight}, and can only count fully or not at all", key=key, weight=weight
            )
    return any(TRUTHS.get(weight) is False for weight in weights.values())


def _goes_without_pictures(file: UserFile) -> bool:
    """Under `--column image=`, a picture's mark is only text."""
    return file.columns.is_chosen("image") and not file.columns.has("image")


def _tools(cell: Any) -> str:
    if is_empty(cell):
        return ""
    tools = structure(cell)
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise CellError("the tools must be a JSON list of their descriptions, each an object")
    return json.dumps(json_value(tools), ensure_ascii=False) if tools else ""


def tool_calls(cell: Any) -> str:
    """As a `Message` holds them. Arguments given as a string stay one, since some templates write them as they are."""
    if is_empty(cell):
        return ""
    listed = json_value(structure(cell))
    calls = []
    for given in listed if isinstance(listed, list) else [listed]:
        unwrapped = (given.get("function") or given) if isinstance(given, dict) else None
        call = _with_arguments(unwrapped) if isinstance(unwrapped, dict) else None
        if call is None or as_call(call) is None:
            raise CellError(
                'a tool call must be like {{"name": "add", "arguments": {{}}}}, not {cell}', cell=str(cell)[:60]
            )
        calls.append(call)
    return json.dumps(calls, ensure_ascii=False) if calls else ""


def _with_arguments(call: dict[str, Any]) -> dict[str, Any] | None:
    """Its name and arguments, whatever they are called. None if it has something else, which may be those."""
    given = [call[key] for key in ("arguments", "parameters", "args") if call.get(key) is not None]
    if not given and any(call[key] for key in call.keys() - {"name", "id", "type", "index"}):
        return None
    return {"name": call.get("name"), "arguments": given[0] if given else {}}


def calls_in_text(reply: str) -> str:
    """Some files write a reply's calls into its text, as the template would."""
    calls = read_calls(reply)
    if calls is None:
        raise CellError("its reply has a <tool_call> that is not well formed")
    return tool_calls(calls)


def _check_own_pictures(file: UserFile, row: TableRow, turns: Sequence[Message]) -> None:
    """Turns that name their pictures must name them all. A column may name the same again."""
    for turn in turns:
        marks = turn.text.count(PICTURE_MARK)
        if turn.role == "user" and marks not in (0, len(turn.pictures)):
            raise CellError("a turn has {marks} <image> for {count} pictures", marks=marks, count=len(turn.pictures))
    listed = {picture.digest for picture in file.pictures(row)}
    if listed and not listed <= {picture.digest for picture in pictures_of(turns)}:
        raise CellError("it has pictures in its turns, and others in a column. --column image= leaves the column out")


def _with_pictures(file: UserFile, turns: Sequence[Message], pictures: tuple[Picture, ...]) -> tuple[Message, ...]:
    """Each `<image>` takes the next picture. With no mark at all, they go before the first question."""
    marks = [0 if turn.role == "system" else turn.text.count(PICTURE_MARK) for turn in turns]
    if not pictures:
        is_marked = any(turn.role == "user" and PICTURE_MARK in turn.text for turn in turns)
        if is_marked and file.asks_model and not _goes_without_pictures(file):
            raise CellError(
                "the question has <image>, but the row has no picture. Give its path in a column image, or pass "
                "--column image= to send the mark as text"
            )
        return tuple(turns)
    if not any(marks):
        if file.columns.column("image") == "image_bytes" and file.columns.has("conversations"):
            file.unplaced_pictures += 1  # MiniMind-V's text-only rows carry a black square, which is never shown.
            return tuple(turns)
        first_question = next((at for at, turn in enumerate(turns) if turn.role == "user"), 0)
        marks[first_question] = len(pictures)
    if sum(marks) != len(pictures):
        raise CellError("the question has {marks} <image> for {count} pictures", marks=sum(marks), count=len(pictures))
    remaining = iter(pictures)
    return tuple(
        replace(turn, pictures=tuple(next(remaining) for _ in range(count)))
        for turn, count in zip(turns, marks, strict=True)
    )


def is_placeholder(turn: Message) -> bool:
    """Files for reinforcement learning end in an assistant's turn with nothing in it."""
    return turn.role == "assistant" and not (turn.text.strip() or turn.reasoning or turn.tool_calls)


def pictures_of(turns: Sequence[Message]) -> tuple[Picture, ...]:
    return tuple(picture for turn in turns for picture in turn.pictures)


def shown(turns: Sequence[Message]) -> str:
    """For people and judges: a lone question as it is, and otherwise a turn on each line."""
    if len(turns) == 1 and turns[0].role == "user":
        return turns[0].text
    return "\n".join(f"{turn.role}: {turn.text}{turn.tool_calls}" for turn in turns if turn.text or turn.tool_calls)
