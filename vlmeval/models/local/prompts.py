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

    def render(self, request: Request) -> str:
        if not request.chat:
            return "".join(map(self._as_text, request.messages))
        if request.messages[-1].role == "assistant":  # The reply has been begun.
            return (
                self.render(replace(request, messages=request.messages[:-1]))
                + self._reply_lead
                + request.messages[-1].text
            )
        try:
            return self._template(request.messages)
        except jinja2.TemplateError as error:
            if request.messages[0].role != "system":
                raise ItemError(f"The chat template refused the prompt: {first_line(error)}.") from error
            return self._template(request.messages[1:])  # Some templates refuse a system turn.

    def lead(self, request: Request) -> str:
        return self._reply_lead if request.chat and request.messages[-1].role == "user" else ""

    @functools.cached_property
    def _reply_lead(self) -> str:
        """The white space that the template writes before a reply, such as the space after `Assistant:`."""
        question = Message("user", "?")
        prompt = self._template([question])
        whole = self._template([question, Message("assistant", "\0")], open_reply=False).partition("\0")[0]
        lead = whole[len(prompt) :]
        return lead if whole.startswith(prompt) and lead.isspace() else ""

    @property
    def prefix_id(self) -> int:
        """Stands in for an empty context, and opens a document."""
        tokenizer = self.model.tokenizer
        return int(tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id)

    def wants_special_tokens(self, text: str) -> bool:
        return not text.startswith(self.model.tokenizer.bos_token or self.model.tokenizer.eos_token)

    def encode(self, texts: list[str], bos: bool = True) -> list[list[int]]:
        """The texts must begin alike."""
        rows = self._tokenize(texts, self.wants_special_tokens(texts[0]))
        if bos and self.bos:
            return [row if row[:1] == [self.prefix_id] else [self.prefix_id, *row] for row in rows]
        return rows

    def split(self, prompt: str, request: Request) -> tuple[str, list[int], list[list[int]]]:
        """The context, its tokens, and each continuation's tokens."""
        lead = self.lead(request) if request.as_reply else ""
        context = prompt.rstrip()  # A trailing space belongs to the word that follows it.
        endings = [prompt[len(context) :] + lead + continuation for continuation in request.continuations]
        if not all(endings):
            raise ItemError("A choice is empty, so it has no likelihood.")
        if not context:
            return context, [self.prefix_id], self._tokenize(endings, False)
        ids, *wholes = self.encode([context, *(context + ending for ending in endings)])
        # If the ending merges wholly into the context's last token, lm-eval stops. We encode it alone.
        tails = [whole[len(ids) :] or self._tokenize([e], False)[0] for whole, e in zip(wholes, endings, strict=True)]
        return context, ids, tails

    def _tokenize(self, texts: list[str], special: bool) -> list[list[int]]:
        rows: list[list[int]] = self.model.tokenizer(texts, add_special_tokens=special, verbose=False)["input_ids"]
        return rows

    def _template(self, messages: Sequence[Message], open_reply: bool = True) -> str:
        processor = self.model.processor
        if processor is None:
            holder, contents = self.model.tokenizer, list[Any](map(self._as_text, messages))
        else:
            holder, contents = (
                processor if processor.chat_template else processor.tokenizer,
                list(map(_parts, messages)),
            )
        turns = [{"role": m.role, "content": content} for m, content in zip(messages, contents, strict=True)]
        return str(holder.apply_chat_template(turns, tokenize=False, add_generation_prompt=open_reply))

    def _as_text(self, message: Message) -> str:
        if not message.pictures:
            return message.text
        marker = self.model.eyes.marker if self.model.eyes else self.model.processor.image_token
        if PICTURE_MARK in message.text:
            return message.text.replace(PICTURE_MARK, marker)
        return f"{marker}\n" * len(message.pictures) + message.text


def _parts(message: Message) -> list[dict[str, str]]:
    """A message as a processor's template takes it."""
    texts = message.text.split(PICTURE_MARK) if message.pictures else [message.text]
    if len(texts) == 1:
        texts = [""] * len(message.pictures) + texts
    parts = [part for text in texts for part in ({"type": "image"}, {"type": "text", "text": text})][1:]
    return [part for part in parts if part.get("text") != ""] or parts
