"""Conversations and replies in the form of OpenAI's chat API."""

import base64
import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from vlmeval.data.pictures import encode, open_picture
from vlmeval.languages import tr
from vlmeval.models.content import content_parts
from vlmeval.records import Message, Picture, Request


def fields(request: Request) -> dict[str, Any]:
    """The part of a chat request's body that says what is asked."""
    body: dict[str, Any] = {"messages": list(_messages(request.messages))}
    if request.tools:
        body["tools"] = [_tool(tool) for tool in json.loads(request.tools)]
    return body


def reply_text(message: dict[str, Any]) -> Any:
    """A server takes tool calls out of the reply. They are put back as a local model would have written them."""
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    text: Any = message.get("content")
    if text is None and calls:
        text = ""
    for call in calls:
        arguments = call["arguments"]
        with contextlib.suppress(ValueError, TypeError):  # What is not JSON stays as it is, and counts as malformed.
            arguments = json.loads(arguments)
        written = json.dumps({"name": call["name"], "arguments": arguments}, ensure_ascii=False)
        text += f"<tool_call>\n{written}\n</tool_call>"
    return text


def has_separate_thought(message: dict[str, Any], usage: dict[str, Any]) -> bool:
    """A server may take the model's thinking out of the text, and give it in a field of its own, or only count it."""
    thought = message.get("reasoning_content") or message.get("reasoning") or ""
    return bool(thought.strip() or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))


def joined(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    """A streamed reply, in the form of a whole one."""
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    deltas = [choice.get("delta") or {} for choice in choices]
    parts = ("content", "reasoning_content", "reasoning")
    message: dict[str, Any] = {part: "".join(delta.get(part) or "" for delta in deltas) for part in parts}
    calls: list[dict[str, str]] = []
    for piece in (call["function"] for delta in deltas for call in delta.get("tool_calls") or ()):
        if piece.get("name"):
            calls.append({"name": piece["name"], "arguments": ""})
        calls[-1]["arguments"] += piece.get("arguments") or ""
    if "<tool_call>" not in message["content"]:  # MiniMind's server leaves them in the text as well.
        message["tool_calls"] = [{"function": call} for call in calls]
    finish = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")]
    if not finish:
        raise LookupError(tr("its stream broke off"))
    return chunks[-1] | {"choices": [{"message": message, "finish_reason": finish[-1]}]}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": tool.get("function", tool)}


def _messages(messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
    """The API ties a tool's result to its call by an id. Files give them in the same order instead."""
    unanswered: list[str] = []
    for turn, message in enumerate(messages):
        sent: dict[str, Any] = {"role": message.role, "content": message.text}
        if message.pictures:
            sent["content"] = content_parts(message.text, [_picture_part(picture) for picture in message.pictures])
        if message.tool_calls:
            calls = {f"call_{turn}_{at}": call for at, call in enumerate(json.loads(message.tool_calls))}
            sent["tool_calls"] = [_call(call_id, call) for call_id, call in calls.items()]
            unanswered = list(calls)
        if message.role == "tool" and unanswered:
            sent["tool_call_id"] = unanswered.pop(0)
        yield sent


def _call(call_id: str, call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["arguments"]
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": call_id, "type": "function", "function": {"name": call["name"], "arguments": text}}


def _picture_part(picture: Picture) -> dict[str, Any]:
    """Decoded here and sent losslessly, so that the server sees the pixels that a local model would."""
    png = encode(open_picture(picture), compress_level=1)
    return {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(png).decode()}}
