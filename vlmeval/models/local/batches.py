"""Order requests so that like ones meet, and estimate what a batch of them takes up."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from vlmeval.models.local.token_tree import common_length
from vlmeval.models.local.work import Work
from vlmeval.records import Request


@dataclass
class Batch:
    """Works that will run together, and what they take up."""

    works: list[Work] = field(default_factory=list)
    nodes: int = 0
    """An estimate of the size of their token tree."""
    pictures: set[str] = field(default_factory=set)

    def add(self, work: Work) -> None:
        previous = self.works[-1] if self.works else None
        self.nodes += _new_nodes(work, previous)
        self.pictures |= digests(work.request)
        self.works.append(work)


def sorted_for_sharing(requests: Sequence[Request], by_length: bool) -> list[Request]:
    """By picture, and then by text. Pictures keep the data's order, which is the quick one to read them in.

    Custom code shares no beginnings, but batches prompts of like length, so its go `by_length`.
    """
    first_seen: dict[str, int] = {}

    def key(request: Request) -> Any:
        pictures = [first_seen.setdefault(picture.digest, len(first_seen)) for picture in request.pictures]
        texts = [message.text for message in request.messages]
        return request.kind, pictures, len("".join(texts).encode(errors="replace")) if by_length else 0, texts

    return sorted(requests, key=key)


def digests(request: Request) -> set[str]:
    return {picture.digest for picture in request.pictures}


def _new_nodes(work: Work, previous: Work | None) -> int:
    """About how many nodes a work adds to its batch's tree. Requests are sorted, so neighbours share the most."""
    nodes = work.request.max_new_tokens // 4  # A guess: a reply may end well before its limit.
    neighbour = previous.spans[-1].ids if previous and previous.spans else ()
    for span in work.spans:
        nodes += len(span.ids) - common_length(neighbour, span.ids)
        neighbour = span.ids
    return nodes
