"""From messages to text, and from text to tokens, by lm-eval's rules."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from vlmeval.errors import ItemError
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.templates import QUESTION, ChatTemplate
from vlmeval.records import Message, Request


@dataclass(frozen=True)
class Prompter:
    model: LoadedModel
    bos: bool = False
    """Whether to open each prompt with the prefix token, if the tokenizer does not."""

    @functools.cached_property
    def template(self) -> ChatTemplate:
        return ChatTemplate(self.model)

    def render(self, request: Request) -> str:
        """The prompt as text, with one marker where each picture goes."""
        if not request.chat:
            return "".join(map(self.template.as_text, request.messages))
        if request.messages[-1].role == "assistant":  # The reply has been begun, so it is too late to think.
            thinking = None if request.thinking else request.thinking
            before = self.render(replace(request, messages=request.messages[:-1], thinking=thinking))
            return before + self._reply_lead + request.messages[-1].text
        return self.template.render(request.messages, True, request.tools, request.thinking)

    def lead(self, request: Request) -> str:
        """The white space that the model is expected to write before its reply to this request."""
        return self._reply_lead if request.chat and request.messages[-1].role != "assistant" else ""

    @functools.cached_property
    def _reply_lead(self) -> str:
        """The white space that the template writes before a reply, such as the space after `Assistant:`."""
        prompt = self.template.render([QUESTION])
        # With a mark for a reply, the lead is whatever stands between the open prompt and the mark.
        answered = self.template.render([QUESTION, Message("assistant", "\0")], open_reply=False)
        before_reply = answered.partition("\0")[0]
        lead = before_reply[len(prompt) :]
        return lead if before_reply.startswith(prompt) and lead.isspace() else ""

    @property
    def prefix_id(self) -> int:
        """Stands in for an empty context, and opens a document."""
        tokenizer = self.model.tokenizer
        return int(tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id)

    def wants_special_tokens(self, text: str) -> bool:
        """Not if a template has written the opening token already, or the tokenizer could add a second."""
        return not text.startswith(self.model.tokenizer.bos_token or self.model.tokenizer.eos_token)

    def encode(self, texts: list[str], bos: bool = True) -> list[list[int]]:
        """Each text's tokens. The texts must begin alike, as the first decides on special tokens for all."""
        rows = self._tokenize(texts, self.wants_special_tokens(texts[0]))
        if bos and self.bos:
            return [row if row[:1] == [self.prefix_id] else [self.prefix_id, *row] for row in rows]
        return rows

    def encode_to_end(self, document: str) -> list[int]:
        """As a trainer takes a document: its own tokens, and EOS. Some files have written both ends already."""
        tokenizer = self.model.tokenizer
        end = tokenizer.eos_token_id
        if end is None:
            raise ItemError("The tokenizer has no end token to close a document with. Pass --metric perplexity.")
        ids = self._tokenize([document.removeprefix(tokenizer.bos_token or "")], False)[0]
        return ids if ids and document.rstrip().endswith(tokenizer.eos_token) else [*ids, end]

    def split(self, prompt: str, request: Request) -> tuple[str, list[int], list[list[int]]]:
        """The context, its tokens, and each continuation's tokens.

        A word may be tokenised differently alone than after other text. So context and continuation are encoded
        together, and the continuation's tokens are those beyond the count of the context's own.
        """
        lead = self.lead(request) if request.as_reply else ""
        context = prompt.rstrip()  # A trailing space belongs to the word that follows it.
        trailing_space = prompt[len(context) :]
        endings = [trailing_space + lead + continuation for continuation in request.continuations]
        if not all(endings):
            raise ItemError("A choice is empty, so it has no likelihood.")
        if not context:
            return context, [self.prefix_id], self._tokenize(endings, False)
        ids, *wholes = self.encode([context, *(context + ending for ending in endings)])
        tails = []
        for whole, ending in zip(wholes, endings, strict=True):
            tail = whole[len(ids) :]
            if not tail:  # The ending merged wholly into the context's last token. lm-eval stops; we encode it alone.
                tail = self._tokenize([ending], False)[0]
            tails.append(tail)
        return context, ids, tails

    def _tokenize(self, texts: list[str], special: bool) -> list[list[int]]:
        rows: list[list[int]] = self.model.tokenizer(texts, add_special_tokens=special, verbose=False)["input_ids"]
        return rows


def left_out(request: Request, prompt: str, render: Callable[[Request], str]) -> tuple[str, ...]:
    """The parts of a request that are not in its prompt. A template drops what it does not know without a word."""

    def without(**emptied: Any) -> Request:
        return replace(request, messages=tuple(replace(message, **emptied) for message in request.messages))

    first = request.messages[0]
    found = []
    if first.role == "system" and first.text.strip() not in prompt:
        found.append("system message")
    if request.tools and render(replace(request, tools="")) == prompt:
        found.append("tools")
    if any(message.tool_calls for message in request.messages) and render(without(tool_calls="")) == prompt:
        found.append("tool calls")
    # Before a new question, templates drop earlier thinking on purpose.
    if request.kind == "loss" and any(_reasoning(message) not in prompt for message in request.messages):
        found.append("reasoning")
    return tuple(found)


def _reasoning(message: Message) -> str:
    """From its own field, or from a think block in the text."""
    thought, closed, _ = message.text.partition("</think>")
    in_text = thought.rpartition("<think>")[2] if closed and message.role == "assistant" else ""
    return (message.reasoning or in_text).strip()
