"""A model's chat template, with its switches set: thinking off unless it is asked for, and a fixed date."""

import contextlib
import datetime
import functools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from vlmeval.errors import ItemError, first_line
from vlmeval.models.content import content_parts
from vlmeval.models.loaded import LoadedModel
from vlmeval.records import PICTURE_MARK, Message

_THINKING_SWITCHES = ("enable_thinking", "open_thinking", "thinking")  # Qwen's, MiniMind's, and DeepSeek's.
_DATE = datetime.datetime(2024, 7, 26)
"""Some templates write today's date, which would change scores overnight. This is the one that Llama 3.1 writes."""
_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
QUESTION = Message("user", "?")


@dataclass(frozen=True)
class ChatTemplate:
    model: LoadedModel

    def render(
        self, messages: Sequence[Message], open_reply: bool = True, tools: str = "", thinking: bool | None = None
    ) -> str:
        variables = self._variables(thinking)
        if tools:
            variables["tools"] = json.loads(tools)
        try:
            text = self._apply(messages, open_reply, variables)
        except jinja2.TemplateError as error:
            if messages[0].role != "system" or len(messages) == 1:
                raise ItemError("The chat template refused the prompt: {error}.", error=first_line(error)) from error
            return self.render(messages[1:], open_reply, tools, thinking)  # Some templates refuse a system turn.
        if open_reply and not thinking and text.endswith("<think>\n"):
            return text + "\n</think>\n\n"  # DeepSeek-R1's has no switch, and opens a think block for every reply.
        return text

    @functools.cached_property
    def can_think(self) -> bool:
        """Whether it has a switch for thinking."""
        return self.render([QUESTION], thinking=True) != self.render([QUESTION], thinking=False)

    @functools.cached_property
    def departures(self) -> list[str]:
        """How our prompts differ from those that the template writes when left to itself."""
        found = []
        with contextlib.suppress(ItemError):  # A template that refuses a lone question is reported with each item.
            if self.render([QUESTION]) != self._apply([QUESTION], True, {}):
                found.append("thinking-off")
        if self._with_fixed_date:
            found.append("fixed-date")
        return found

    def as_text(self, message: Message) -> str:
        """The text with the model's own marker for each picture: where the text says, or else at the start."""
        if not message.pictures:
            return message.text
        if PICTURE_MARK in message.text:
            return message.text.replace(PICTURE_MARK, self.model.framed_marker)
        if self.model.picture_last:
            return message.text + f"\n\n{self.model.marker}" * len(message.pictures)
        if self.model.picture_opening:
            return self.model.picture_opening(len(message.pictures)) + message.text
        return f"{self.model.framed_marker}\n" * len(message.pictures) + message.text

    @property
    def _holder(self) -> Any:
        processor = self.model.processor
        if processor is None:
            return self.model.tokenizer
        return processor if processor.chat_template else processor.tokenizer

    @functools.cached_property
    def _switches(self) -> list[str]:
        """Only those that it mentions: a processor would take any other for a setting of its own."""
        words = set(re.findall(r"\w+", str(self._holder.chat_template)))
        return [name for name in _THINKING_SWITCHES if name in words]

    @functools.cached_property
    def _never_saw_switch(self) -> bool:
        """MiniMind2 does not think, and was never shown the empty think block that its switch writes for "off"."""
        return self.model.minimind and "<think>" not in self.model.tokenizer.get_added_vocab()

    def _variables(self, thinking: bool | None) -> dict[str, Any]:
        if thinking is None and self._never_saw_switch:
            return {}
        return dict.fromkeys(self._switches, bool(thinking))

    @functools.cached_property
    def _with_fixed_date(self) -> str | None:
        """The source with its calls for the time replaced, if it has any. transformers lets no function be passed."""
        source = self._holder.chat_template
        if not isinstance(source, str) or not _NOW.search(source):
            return None
        return _NOW.sub(lambda call: json.dumps(_DATE.strftime(call[2])), source)

    def _apply(self, messages: Sequence[Message], open_reply: bool, variables: dict[str, Any]) -> str:
        turns = [self._turn(message) for message in messages]
        text = self._holder.apply_chat_template(
            turns, chat_template=self._with_fixed_date, tokenize=False, add_generation_prompt=open_reply, **variables
        )
        return str(text)

    def _turn(self, message: Message) -> dict[str, Any]:
        turn: dict[str, Any] = {"role": message.role}
        turn["content"] = _parts(message) if self.model.processor else self.as_text(message)
        if message.reasoning:
            turn["reasoning_content"] = message.reasoning
        if message.tool_calls:
            calls = json.loads(message.tool_calls)
            if not self._copies_written_arguments:
                calls = [call | {"arguments": _as_object(call["arguments"])} for call in calls]
            turn["tool_calls"] = [{"type": "function", "function": call} for call in calls]
        return turn

    @functools.cached_property
    def _copies_written_arguments(self) -> bool:
        """OpenAI's files hold a call's arguments as a string of JSON. Most templates would encode that once more."""
        written = '{"x": 1}'
        call = {"type": "function", "function": {"name": "f", "arguments": written}}
        turns = [self._turn(QUESTION), self._turn(Message("assistant", "")) | {"tool_calls": [call]}]
        try:
            return written in self._holder.apply_chat_template(turns, tokenize=False)
        except (jinja2.TemplateError, TypeError):
            return False


def _as_object(arguments: Any) -> Any:
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def _parts(message: Message) -> list[dict[str, str]]:
    """A message as a processor's template takes it. If its marks miscount its pictures, the item fails later."""
    places = message.text.count(PICTURE_MARK) or len(message.pictures)
    return content_parts(message.text, [{"type": "image"}] * places if message.pictures else [])
