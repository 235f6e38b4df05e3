"""Write a whole conversation as a trainer does, and find the assistant's part of it.

Templates share no way of saying where a turn lies. So the conversation is written again with a mark in place of one
reply. What stands before and after the mark also stands before and after the real reply:

    whole     <user>Hi<end><assistant>Hello there<end><user>Bye<end>
    marked    <user>Hi<end><assistant>◆<end><user>Bye<end>
    scored                            Hello there<end>
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from vlmeval.errors import ItemError
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.local.templates import QUESTION
from vlmeval.records import Message, Request

_MARK = Message("assistant", "\ue000reply\ue001")  # In private-use characters, which no template alters.
_EMPTY_THINKING = "<think>\n\n</think>\n\n"


@dataclass(frozen=True)
class ScoredTurn:
    """Where a reply lies in a transcript, in characters."""

    start: int
    text_end: int
    end: int
    """After its end-of-turn token."""


@dataclass(frozen=True)
class Transcriber:
    prompter: Prompter

    def write(self, messages: Sequence[Message], request: Request) -> str:
        if not request.chat:
            return "".join(self.prompter.template.as_text(turn) + self._plain_ending(turn) for turn in messages)
        text = self.prompter.template.render(messages, False, request.tools, request.thinking)
        # MiniMind's trainers take the empty think blocks out of four rows in five.
        return text.replace(_EMPTY_THINKING, "") if self.prompter.model.minimind else text

    def scored_turns(self, messages: Sequence[Message], request: Request, whole: str) -> list[ScoredTurn]:
        """Of a preference pair, only those after its two sides have parted."""
        first = len(request.messages) if request.endings else 0
        closing = self._closing if request.chat else self._plain_ending(_MARK)
        turns = []
        for index, message in enumerate(messages):
            if message.role != "assistant" or message.masked or index < first:
                continue
            marked = self.write([*messages[:index], _MARK, *messages[index + 1 :]], request)
            before, mark, after = marked.partition(_MARK.text)
            if not whole.startswith(before):  # The real turn thinks, where the mark got an empty think block.
                before = before.removesuffix(_EMPTY_THINKING)
            text_end = len(whole) - len(after)
            if not (mark and whole.startswith(before) and whole.endswith(after) and len(before) <= text_end):
                raise ItemError("Turn {index} cannot be found in what the chat template writes.", index=index + 1)
            end = text_end + len(closing) if after.startswith(closing) else text_end
            turns.append(ScoredTurn(len(before), text_end, end))
        return turns

    def _plain_ending(self, turn: Message) -> str:
        return str(self.prompter.model.tokenizer.eos_token or "\n") if turn.role == "assistant" else "\n"

    @functools.cached_property
    def _closing(self) -> str:
        """What is scored after a reply's text: the first special token that the template writes there."""
        model = self.prompter.model
        after = self.prompter.template.render([QUESTION, _MARK], open_reply=False).partition(_MARK.text)[2]
        special = {*model.tokenizer.get_added_vocab(), *model.tokenizer.all_special_tokens}
        following = [token for token in special if token.strip() and after.lstrip().startswith(token)]
        if not following:
            return ""
        token = max(following, key=len)
        closing = after[: after.index(token)] + token
        # MiniMind's trainers also score the line break after it.
        return closing + "\n" if model.minimind and after.startswith(closing + "\n") else closing
