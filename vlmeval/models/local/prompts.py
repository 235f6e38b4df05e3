"""From messages to text, and from text to tokens, by lm-eval's rules."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jinja2

from vlmeval.errors import ItemError, first_line
from vlmeval.models.loaded import LoadedModel
from vlmeval.records import PICTURE_MARK, Message, Request


@dataclass(frozen=True)
class Prompter:
    model: LoadedModel
    bos: bool = False
    """Whether to open each prompt with the prefix token, if the tokenizer does not."""

    def render(self, request: Request) -> str:
        """The prompt as text, with one marker where each picture goes."""
        if not request.chat:
            return "".join(map(self._as_text, request.messages))
        if request.messages[-1].role == "assistant":  # The reply has been begun.
            before = self.render(replace(request, messages=request.messages[:-1]))
            return before + self._reply_lead + request.messages[-1].text
        try:
            return self._template(request.messages)
        except jinja2.TemplateError as error:
            if request.messages[0].role != "system":
                raise ItemError(f"The chat template refused the prompt: {first_line(error)}.") from error
            return self._template(request.messages[1:])  # Some templates refuse a system turn.

    def lead(self, request: Request) -> str:
        """The white space that the model is expected to write before its reply to this request."""
        return self._reply_lead if request.chat and request.messages[-1].role == "user" else ""

    @functools.cached_property
    def _reply_lead(self) -> str:
        """The white space that the template writes before a reply, such as the space after `Assistant:`."""
        question = Message("user", "?")
        prompt = self._template([question])
        # With a mark for a reply, the lead is whatever stands between the open prompt and the mark.
        answered = self._template([question, Message("assistant", "\0")], open_reply=False)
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

    def _template(self, messages: Sequence[Message], open_reply: bool = True) -> str:
        processor = self.model.processor
        turns: list[dict[str, Any]]
        if processor is None:
            holder = self.model.tokenizer
            turns = [{"role": message.role, "content": self._as_text(message)} for message in messages]
        else:
            holder = processor if processor.chat_template else processor.tokenizer
            turns = [{"role": message.role, "content": _parts(message)} for message in messages]
        return str(holder.apply_chat_template(turns, tokenize=False, add_generation_prompt=open_reply))

    def _as_text(self, message: Message) -> str:
        """The text with the model's own marker for each picture: where the text says, or else at the start."""
        if not message.pictures:
            return message.text
        marker = self.model.eyes.marker if self.model.eyes else self.model.processor.image_token
        if PICTURE_MARK in message.text:
            return message.text.replace(PICTURE_MARK, marker)
        return f"{marker}\n" * len(message.pictures) + message.text


def _parts(message: Message) -> list[dict[str, str]]:
    """A message as a processor's template takes it."""
    texts = message.text.split(PICTURE_MARK) if message.pictures else [message.text]
    if len(texts) == 1:  # The text names no place for its pictures, so they come first.
        texts = [""] * len(message.pictures) + texts
    parts = [{"type": "text", "text": texts[0]}]
    for text in texts[1:]:
        parts.append({"type": "image"})
        parts.append({"type": "text", "text": text})
    filled = [part for part in parts if part.get("text") != ""]
    return filled or parts  # An empty message keeps its one empty part.
