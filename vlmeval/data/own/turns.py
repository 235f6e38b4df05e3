"""Read a row as a conversation, in the forms of MiniMind, OpenAI, ShareGPT, LLaVA and Alpaca."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from vlmeval.data.columns import CellError, json_value, structure, text
from vlmeval.data.own.roles import is_empty
from vlmeval.data.own.rows import OwnFile
from vlmeval.data.tables import TableRow
from vlmeval.records import PICTURE_MARK, Conversation, Message, Picture
from vlmeval.scoring.structured import as_call, read_calls

_SPEAKERS: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "observation", "function"), "tool"),
}
_TURN_KEYS = {
    "role",
    "from",
    "content",
    "value",
    "reasoning_content",
    "tools",
    "functions",
    "tool_calls",
    "function_call",
    "tool_call_id",
}


def is_turns(cell: Any) -> bool:
    listed = structure(cell)
    return isinstance(listed, list) and bool(listed) and isinstance(listed[0], dict) and _speaker(listed[0]) != ""


def _speaker(turn: dict[str, Any]) -> str:
    return str(turn.get("role") or turn.get("from") or "").lower()


def is_reply(turn: dict[str, Any]) -> bool:
    """Whether a turn, as the file has it, is the assistant's and says something."""
    filled = any(turn.get(key) for key in ("content", "value", "tool_calls", "function_call"))
    return _SPEAKERS.get(_speaker(turn)) == "assistant" and filled


def all_turns(file: OwnFile, row: TableRow) -> Conversation:
    """As they are written. TRL keeps the last reply in a column of its own."""
    read = read_turns(file, row, "conversations")
    ending = read_turns(file, row, "completion").turns if file.columns.has("completion") else ()
    return replace(read, turns=(*read.turns, *ending))


def conversation(file: OwnFile, row: TableRow) -> Conversation:
    """Of a file with a column of conversations, whole."""
    whole = all_turns(file, row)
    turns = list(whole.turns)
    asked = [at for at, turn in enumerate(turns) if turn.role == "user"]
    if asked:
        last = asked[-1]
        turns[last] = replace(turns[last], text=file.with_prompt(turns[last].text, row))
    return in_context(file, row, replace(whole, turns=tuple(turns)))


def flat_conversation(file: OwnFile, row: TableRow, question: str) -> Conversation:
    return in_context(file, row, after_history(file, row, question))


def after_history(file: OwnFile, row: TableRow, question: str) -> Conversation:
    """A question, after Alpaca's history if there is one: pairs of a question and its answer."""
    turns = []
    history = structure(file.columns.cell(row, "history")) if _in_trainers_terms(file, "history") else None
    for pair in history or ():
        if not isinstance(pair, list) or len(pair) != 2:
            raise CellError('the history must be a list of pairs, such as [["question", "answer"]]')
        turns += [Message("user", text(pair[0])), Message("assistant", text(pair[1]))]
    return Conversation((*turns, Message("user", question)))


def _in_trainers_terms(file: OwnFile, role: str) -> bool:
    """Beside `instruction`, `system` is a system message. Beside `question`, it may as well be an organ system."""
    return file.columns.is_chosen(role) or not file.columns.is_sure("question")


def in_context(file: OwnFile, row: TableRow, read: Conversation) -> Conversation:
    """With what the row's other columns add: a system message, tools and pictures."""
    turns = read.turns
    if _in_trainers_terms(file, "system") and (system := text(file.columns.cell(row, "system"))):
        if turns[0].role == "system":
            raise CellError("it has a system message both in its turns and in a column")
        turns = (Message("system", system), *turns)
    tools = read.tools
    if _in_trainers_terms(file, "tools") or file.columns.has("tool_calls") or file.options.metric == "tool_calls":
        tools = _tools(file.columns.cell(row, "tools")) or tools
    if not any(turn.pictures for turn in turns):
        turns = _with_pictures(file, turns, file.pictures(row))
    return Conversation(turns, tools)


def read_turns(file: OwnFile, row: TableRow, role: str) -> Conversation:
    listed = structure(file.columns.cell(row, role))
    if isinstance(listed, dict):  # ShareGPT gives a chosen or rejected reply as one turn.
        listed = [listed]
    if not isinstance(listed, list) or not listed or not all(isinstance(turn, dict) for turn in listed):
        raise CellError(f'{role} must be a list of turns, such as [{{"role": "user", "content": "Hello"}}]')
    tools = ""
    for turn in listed:
        tools = _tools(turn.get("tools") or turn.get("functions")) or tools
        for key in turn.keys() - _TURN_KEYS:
            if not is_empty(turn[key]):
                file.columns.pass_over(f"{file.columns.column(role)}.{key}")
    return Conversation(tuple(_message(file, row, turn) for turn in listed), tools)


def _message(file: OwnFile, row: TableRow, turn: dict[str, Any]) -> Message:
    speaker = _speaker(turn)
    if speaker not in _SPEAKERS:
        raise CellError(f"a turn has the role {speaker!r}, and not system, user, assistant or tool")
    if not turn.keys() & {"content", "value", "tool_calls", "function_call", "tools"}:
        raise CellError(f"a turn has no content, only {', '.join(turn)}")
    content = turn.get("content", turn.get("value"))
    if speaker == "function_call":
        return Message("assistant", "", tool_calls=tool_calls(content))
    written, pictures = _content(content)
    return Message(
        _SPEAKERS[speaker],
        written,
        file.open_all(pictures, row),
        reasoning=verbatim(turn.get("reasoning_content")),
        tool_calls=tool_calls(turn.get("tool_calls") or turn.get("function_call")),
    )


def _content(content: Any) -> tuple[str, list[Any]]:
    """A turn's text, and the pictures that it names. It may come in parts, as in OpenAI's API."""
    if not isinstance(content, list):
        return verbatim(content), []
    written = ""
    pictures = []
    for part in content:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind == "text":
            written += verbatim(part.get("text"))
        elif kind in ("image", "image_url"):
            written += PICTURE_MARK
            if source := part.get(kind) or part.get("url") or part.get("path"):
                pictures.append(source.get("url", source) if isinstance(source, dict) else source)
        else:
            raise CellError(f"a turn has a part that is neither text nor an image: {str(part)[:60]}")
    return written, pictures


def verbatim(cell: Any) -> str:
    """Not trimmed or normalised: that would change its loss."""
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else text(cell)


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
            raise CellError(f'a tool call must be like {{"name": "add", "arguments": {{}}}}, not {str(cell)[:60]}')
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


def _with_pictures(file: OwnFile, turns: Sequence[Message], pictures: tuple[Picture, ...]) -> tuple[Message, ...]:
    """Each `<image>` takes the next picture. With no mark at all, they go before the first question."""
    marks = [0 if turn.role == "system" else turn.text.count(PICTURE_MARK) for turn in turns]
    if not pictures:
        if any(marks) and file.has_pictures:
            raise CellError(f"the question has {PICTURE_MARK}, but the row has no picture")
        return tuple(turns)
    if not any(marks):
        if file.columns.column("image") == "image_bytes" and file.columns.has("conversations"):
            file.unplaced_pictures += 1  # MiniMind-V's text-only rows carry a black square, which is never shown.
            return tuple(turns)
        first_question = next((at for at, turn in enumerate(turns) if turn.role == "user"), 0)
        marks[first_question] = len(pictures)
    if sum(marks) != len(pictures):
        raise CellError(f"the question has {sum(marks)} {PICTURE_MARK} for {len(pictures)} pictures")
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
