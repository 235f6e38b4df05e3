"""The records that flow through a run: Sample -> Request -> Response."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from vlmeval.errors import ItemError

OFFICIAL = "official_"
"""Opens the names of a published rule's metrics and counts."""
PICTURE_MARK = "<image>"
CONTROL_MARK = re.compile(r"<[|｜][^\s<>|｜]+[|｜]>|</?s>|<[be]os>|<(?:start|end)_of_turn>")
"""A control token as a trainer's file writes it. It is known by its form, so that all models count the same bytes."""

Progress = Callable[[str, int, int], None]
"""Takes a task's name, how many of its jobs are done, and how many it has."""


@dataclass(frozen=True, eq=False)
class Picture:
    """An image file's bytes, read only when needed, so that a large benchmark fits in memory."""

    name: str
    read: Callable[[], bytes] = field(repr=False)

    @classmethod
    def from_file(cls, path: str | Path) -> "Picture":
        return cls(str(path), Path(path).read_bytes)

    @cached_property
    def digest(self) -> str:
        try:
            content = self.read()
        except (OSError, ItemError):
            # Its item fails later, when the picture is opened. `!s` keeps a `Place` in English.
            content = f"unreadable {self.name!s}".encode()
        return _digest(content)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def with_digest(picture: Picture, digest: str) -> Picture:
    """For a picture that was hashed elsewhere."""
    vars(picture)["digest"] = digest
    return picture


def hashed_content(picture: Picture) -> bytes:
    """The bytes that its digest stands for. An answer is filed under that digest, so no others may be shown."""
    content = picture.read()
    digest = _digest(content)
    if vars(picture).setdefault("digest", digest) != digest:
        raise ItemError("The picture {name} changed during the run. Run the same command again.", name=picture.name)
    return content


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    pictures: tuple[Picture, ...] = ()
    """They stand at the text's `<image>` marks, or before the text if it has none."""
    reasoning: str = ""
    """What the assistant thought first."""
    tool_calls: str = ""
    """The assistant's, as a JSON list of objects with `name` and `arguments`."""
    masked: bool = False
    """A reply that the model reads, and that is no part of a loss."""


@dataclass(frozen=True)
class Conversation:
    """A row of a user's file that is more than one question."""

    turns: tuple[Message, ...]
    tools: str = ""
    """Their descriptions, as a JSON list."""
    endings: tuple[tuple[Message, ...], ...] = ()
    """Rival ways to go on after the turns: the chosen one, and the rejected one. They hold no pictures."""


@dataclass(frozen=True)
class Sample:
    """One item of a task."""

    id: str
    prompt: str
    """The question as it is posed, or the document of a perplexity task. `<image>` marks a picture's place."""
    references: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    """The closed set of answers, if there is one: letters, answer texts, or yes and no."""
    gold: int | None = None
    """The index of the right choice."""
    pictures: tuple[Picture, ...] = ()
    categories: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """The item's category, or categories, on each axis."""
    instruction: str = ""
    """Opens the prompt; it is the system message under a chat template."""
    lead_in: str = ""
    """The reply's first words, which the model continues."""
    cluster: str = ""
    """Items of one cluster are not independent. By default an item's cluster is its pictures, or itself."""
    group: str = ""
    """Items that are scored together, such as a pair. `--limit` never splits them."""
    follows: str = ""
    """The id of the item that is the previous turn of this conversation."""
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the scorer needs, as JSON values."""
    conversation: Conversation | None = None
    """Set by vlmeval for a user's file. It is then what the model is given, and `prompt` only shows it to people."""

    @property
    def answers(self) -> tuple[str, ...]:
        """The references, or else the right choice."""
        return self.references or (() if self.gold is None else (self.choices[self.gold],))

    def categories_on(self, axis: str) -> tuple[str, ...]:
        value = self.categories.get(axis) or ()
        return (value,) if isinstance(value, str) else tuple(value)


@dataclass(frozen=True)
class Request:
    """One item's work for a backend."""

    kind: Literal["loglikelihood", "rolling", "loss", "generate", "execute"]
    """`rolling` is the log-likelihood of a whole text, window by window. `loss` is that of the assistant's turns in a
    conversation. `execute` is for the sandbox."""
    messages: tuple[Message, ...]
    chat: bool = False
    continuations: tuple[str, ...] = ()
    as_reply: bool = False
    """Write continuations as the chat template writes a reply. lm-eval appends them bare."""
    window: int = 0
    stride: int = 0
    per_token: bool = False
    """In a rolling request, give each token's log-probability instead of their sum."""
    max_new_tokens: int = 0
    stops: tuple[str, ...] = ()
    temperature: float = 0.0
    seed: int = 0
    with_end: bool = False
    """In a rolling request, score the text as a trainer does: after BOS alone, and through EOS."""
    tools: str = ""
    endings: tuple[tuple[Message, ...], ...] = ()
    """As in a `Conversation`."""
    thinking: bool | None = None
    """The chat template's switch. By default it is off."""
    given: tuple[str, ...] = ()
    """For each continuation, a text between the prompt and it, which the model reads and is not scored on."""

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return tuple(picture for message in self.messages for picture in message.pictures)

    def by_prompt(self) -> list["Request"]:
        """The same work as requests without `given`: each has one of those texts at the end of its last message."""
        if not self.given:
            return [self]
        *earlier, last = self.messages
        return [
            replace(self, messages=(*earlier, replace(last, text=last.text + given)), continuations=(text,), given=())
            for given, text in zip(self.given, self.continuations, strict=True)
        ]

    @cached_property
    def key(self) -> str:
        """Equal requests have equal keys, whichever items they come from."""
        return content_hash(self, 24)


@dataclass(frozen=True)
class Response:
    """A backend's answer to one request: a text, log-likelihoods, or an error."""

    prompt: str = ""
    """As rendered for the model."""
    text: str = ""
    loglikelihoods: tuple[float, ...] = ()
    greedy: tuple[bool, ...] = ()
    """For each continuation, whether every token of it was the model's first choice."""
    tokens: int = 0
    """How many were generated, or scored in a rolling request."""
    truncated: bool = False
    """The prompt lost its beginning to fit the context."""
    cut_off: bool = False
    """The reply reached the token limit, or a conversation the end of the context."""
    error: str = ""
    not_finite: bool = False
    """The error is that the model gave NaN or infinity."""
    review: "Response | None" = None
    """What a later stage made of this reply: the sandbox, a judge or a verifier. Of a loss, the model's own reply."""
    sampled: tuple["Response", ...] = ()
    """The replies drawn under `--samples`, beside this greedy one."""
    token_counts: tuple[int, ...] = ()
    """For each log-likelihood of a choice or a loss, how many tokens it covers."""
    greedy_counts: tuple[int, ...] = ()
    """For a loss, how many of those were the model's first choice."""
    byte_counts: tuple[int, ...] = ()
    """The length of their text, without control tokens."""
    left_out: tuple[str, ...] = ()
    """The parts of the request for which the prompt had no place, such as "tools"."""
    stretches: tuple[tuple[float, int, int, int], ...] = ()
    """Of a text of several windows, for each run of them: its log-likelihood, tokens, first choices and bytes."""
    end_loglikelihood: float | None = None
    """Of a document's loss, the part that its closing EOS has. A perplexity leaves that out."""
    block: tuple[tuple[float, ...], ...] = ()
    """Under `--method retrieve`, the log-likelihoods of the item's block: a row for each caption, by picture."""

    @property
    def reply(self) -> str:
        """The text without its think blocks. A block that never closes leaves nothing after it."""
        if "<think>" not in self.text and "</think>" not in self.text:
            return self.text
        return self.text.rpartition("</think>")[2].partition("<think>")[0].strip()


def to_json(record: Any) -> Any:
    """A record's fields, less those at their defaults: so a field added later changes no stored hash."""
    if isinstance(record, Picture):
        return record.digest
    written = {}
    for name, default in _defaults(record.__class__):
        value = getattr(record, name)
        if value != default and value != {}:
            written[name] = value
    return written


@cache
def _defaults(kind: Any) -> list[tuple[str, Any]]:
    return [(spec.name, spec.default) for spec in fields(kind)]


def with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """A record's fields back from JSON, which has made lists of its tuples."""
    return {name: _as_tuples(value) if isinstance(value, list) else value for name, value in stored.items()}


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


# Lone surrogates cannot be written as UTF-8, and some readers split lines at the other three.
_UNSAFE = re.compile("[\ud800-\udfff\x85\u2028\u2029]")


@cache
def _encoder(indent: int | None) -> json.JSONEncoder:
    return json.JSONEncoder(ensure_ascii=False, default=to_json, indent=indent, check_circular=False)


def dumps(value: Any, indent: int | None = None) -> str:
    text = _encoder(indent).encode(value)
    return text if text.isascii() else _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_read_back(value: Any) -> Any:
    """As it would come back from JSON: with lists for tuples, and texts for keys."""
    return json.loads(dumps(value))


def content_hash(value: Any, length: int = 12) -> str:
    return text_hash(dumps(value), length)


def text_hash(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
