"""From messages to text, and from text to tokens, by lm-eval's rules."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vlmeval.errors import ItemError
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.seams import Seams
from vlmeval.models.local.templates import QUESTION, ChatTemplate
from vlmeval.records import Message, Request


@dataclass(frozen=True)
class Context:
    """A text that the model reads, and its tokens."""

    text: str
    ids: list[int]
    tails: list[list[int]]
    """The tokens of each continuation. A prompt to generate from has one empty tail."""


@dataclass(frozen=True)
class Tokenised:
    """A request to rank or to generate, before its pictures are placed."""

    prompt: str
    contexts: list[Context]
    """One for each request of `Request.by_prompt`."""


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

    def encode(self, text: str, bos: bool = True) -> list[int]:
        [ids] = self._tokenize([text], self.wants_special_tokens(text))
        return self._opened(ids) if bos else ids

    def _opened(self, ids: list[int]) -> list[int]:
        return [self.prefix_id, *ids] if self.bos and ids[:1] != [self.prefix_id] else ids

    def encode_to_end(self, document: str) -> list[int]:
        """As a trainer takes a document: its own tokens, and EOS. Some files have written both ends already."""
        tokenizer = self.model.tokenizer
        end = tokenizer.eos_token_id
        if end is None:
            raise ItemError("The tokenizer has no end token to close a document with. Pass --metric perplexity.")
        ids = self._tokenize([document.removeprefix(tokenizer.bos_token or "")], False)[0]
        return ids if ids and document.rstrip().endswith(tokenizer.eos_token) else [*ids, end]

    def tokenise(self, requests: Sequence[Request]) -> list[Tokenised]:
        """Requests to rank or to generate. The tokenizer is quickest when it is given many texts at once."""
        prompts = [self.render(request) for request in requests]
        parts = [
            [self._divide(part, prompt if part is request else self.render(part)) for part in request.by_prompt()]
            for request, prompt in zip(requests, prompts, strict=True)
        ]
        contexts = iter(self._contexts([part for each in parts for part in each]))
        return [Tokenised(prompt, [next(contexts) for _ in each]) for prompt, each in zip(prompts, parts, strict=True)]

    def _divide(self, request: Request, prompt: str) -> tuple[str, list[str] | None]:
        """The context, and the endings to score after it. A request to generate has none."""
        if request.kind == "generate":
            return prompt, None
        lead = self.lead(request) if request.as_reply else ""
        context = prompt.rstrip()  # A trailing space belongs to the word that follows it.
        trailing_space = prompt[len(context) :]
        endings = [trailing_space + lead + continuation for continuation in request.continuations]
        if not all(endings):
            raise ItemError("A choice is empty, so it has no likelihood.")
        return context, endings

    def _contexts(self, parts: list[tuple[str, list[str] | None]]) -> list[Context]:
        """Encode each context, and the endings after it.

        A word may be tokenised differently alone than after other text. So context and ending are encoded together,
        and the ending's tokens are those beyond the count of the context's own. For that count, the context's last
        stretch is as good as all of it (`seams.py`).
        """
        specials = [self.wants_special_tokens(text) for text, _ in parts]
        tokens = self._tokenize_all((text, special) for (text, _), special in zip(parts, specials, strict=True))
        stretches = []
        wanted = []
        for (text, endings), special in zip(parts, specials, strict=True):
            stretch = text[self._seams.last(text, tokens[text, special]) :]
            stretches.append(stretch)
            if endings and text:
                wanted += [(stretch + ending, special) for ending in ("", *endings)]
        tokens |= self._tokenize_all(each for each in wanted if each not in tokens)

        contexts = []
        for (text, endings), special, stretch in zip(parts, specials, stretches, strict=True):
            ids = self._opened(tokens[text, special])
            if endings is None:
                contexts.append(Context(text, ids or [self.prefix_id], [[]]))
            elif not text:
                contexts.append(Context(text, [self.prefix_id], self._tokenize(endings, False)))
            else:
                wholes = [self._opened(tokens[stretch + ending, special]) for ending in endings]
                contexts.append(
                    Context(text, ids, self._tails(self._opened(tokens[stretch, special]), wholes, endings))
                )
        return contexts

    def _tails(self, context: list[int], wholes: list[list[int]], endings: list[str]) -> list[list[int]]:
        # An ending may merge wholly into the context's last token. lm-eval then stops; we encode it alone.
        return [
            whole[len(context) :] or self._tokenize([ending], False)[0]
            for whole, ending in zip(wholes, endings, strict=True)
        ]

    @functools.cached_property
    def _seams(self) -> Seams:
        return Seams(self.model.tokenizer)

    def _tokenize_all(self, texts: Iterable[tuple[str, bool]]) -> dict[tuple[str, bool], list[int]]:
        """Each text comes with whether it wants special tokens. One that recurs is encoded once."""
        distinct = dict.fromkeys(texts)
        found: dict[tuple[str, bool], list[int]] = {}
        for special in (False, True):
            if group := [text for text, wants in distinct if wants == special]:
                rows = self._tokenize(group, special)
                found |= {(text, special): row for text, row in zip(group, rows, strict=True)}
        return found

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
