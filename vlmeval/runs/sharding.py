"""Split requests among workers by whole groups, so that what requests share is computed by one worker."""

from collections import defaultdict
from collections.abc import Sequence

from vlmeval.records import Message, Request, content_hash

# In bytes of prompt text. They are rough, and need only be in proportion.
_PICTURE_COST = 4000
_NEW_TOKEN_COST = 4

Shard = list[tuple[Request, int]]
"""Requests with their estimated costs."""


def group_of(request: Request) -> str:
    """Its pictures, or else its worked examples; with neither it is a group of its own."""
    if request.pictures:
        return "+".join(picture.digest for picture in request.pictures)
    return content_hash(_examples(request) or request.messages)


def _examples(request: Request) -> tuple[Message, ...]:
    """The messages before the question, if there is an answered one among them."""
    earlier = request.messages[:-1]
    return earlier if any(message.role == "assistant" for message in earlier) else ()


def shard(requests: Sequence[Request], workers: int) -> list[Shard]:
    """The costliest group first, each to the worker with the least work so far."""
    groups: dict[str, Shard] = defaultdict(list)
    for request in requests:
        members = groups[group_of(request)]
        estimate = _own_cost(request)
        if not members:  # The first of a group pays for what they all share.
            estimate += _shared_cost(request)
        members.append((request, estimate))

    loads = [0] * workers
    owner = {}
    for name in sorted(groups, key=lambda name: -cost(groups[name])):
        owner[name] = loads.index(min(loads))
        loads[owner[name]] += cost(groups[name])

    shards: list[Shard] = [[] for _ in range(workers)]
    for name, members in groups.items():  # In the data's order, which is the quick one to read pictures in.
        shards[owner[name]] += members
    return shards


def cost(requests: Shard) -> int:
    return sum(each for _, each in requests)


def _own_cost(request: Request) -> int:
    texts = (request.messages[-1].text, *request.continuations)
    return 1 + sum(map(_text_cost, texts)) + _NEW_TOKEN_COST * request.max_new_tokens


def _shared_cost(request: Request) -> int:
    examples = sum(_text_cost(message.text) for message in _examples(request))
    return _PICTURE_COST * len(request.pictures) + examples


def _text_cost(text: str) -> int:
    return len(text.encode(errors="replace"))
