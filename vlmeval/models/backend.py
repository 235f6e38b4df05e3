"""What the runner needs of a model, wherever it runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from vlmeval.records import Request, Response, content_hash


@dataclass(frozen=True)
class ModelInfo:
    """What is known of a model once it is open: who it is, what it can do, and how it was read."""

    name: str
    source: str
    hashes: Mapping[str, str]
    """Of the weights, the tokenizer, and the adapter and encoder if there are any."""
    sees: bool
    chat: bool
    """Whether the chat template is on by default."""
    template: str
    """A hash of the chat template; empty if there is none."""
    context: int
    settings: Mapping[str, Any]
    """The choices, beyond the files, that change its answers."""
    detected: Mapping[str, Any] = field(default_factory=dict)
    """What its files showed, to tell the user."""
    assumed: Mapping[str, Any] = field(default_factory=dict)
    """What they did not show, with the value that was taken."""
    window: int | None = None
    """The length of the rows that it was pretrained on, where that is known and its context says nothing of it."""
    request: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `--request`, with their texts redacted."""
    greedy: bool = True
    """False where `--request` stands over a task's greedy decoding."""
    remote: bool = False
    """It is behind a server."""
    training_files: tuple[Path, ...] = ()
    """What its clone's trainers read unless they are told otherwise."""

    @property
    def identity(self) -> str:
        return content_hash(dict(sorted(self.hashes.items())), 16)


class Backend(Protocol):
    @property
    def info(self) -> ModelInfo: ...

    def cannot(self, request: Request) -> str:
        """Why requests like this one cannot be answered, or an empty string. It is asked before the run."""

    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]:
        """Answer each request once, in any order. One that fails gets a response with an error."""

    def execution(self) -> dict[str, Any]:
        """How the answers were computed (device, batch, path), for the record."""


@runtime_checkable
class Weighing(Protocol):
    def margin(self, request: Request, reply: str) -> float:
        """In log-probability, how far the model's own reply is ahead where it parts from this one. Unknown is inf."""
