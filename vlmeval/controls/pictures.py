"""The controls that change an item's pictures. Pillow is imported late, as `--help` does not need it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from vlmeval.controls.record import Control
from vlmeval.errors import VlmevalError
from vlmeval.records import Picture, Request, Sample, content_hash


def has_pictures(sample: Sample) -> bool:
    return bool(sample.pictures)


def blanked(request: Request) -> Request:
    from vlmeval.data.pictures import BLANK

    messages = (replace(message, pictures=(BLANK,) * len(message.pictures)) for message in request.messages)
    return replace(request, messages=tuple(messages))


def exchanging(everything: Sequence[Sample], seed: int) -> Callable[[Sample], Sample]:
    """The task's pictures stand in a seeded ring, and each gives way to the next.

    So each is shown about as often as before, the questions on one picture share their wrong one, and an added
    picture changes only its neighbour's. The order of the data, which may be sorted by answer, plays no part.
    """
    from vlmeval.data.pictures import are_alike

    distinct = {picture.digest: picture for sample in everything for picture in sample.pictures}
    ring = sorted(distinct, key=lambda digest: content_hash([seed, digest]))
    places = {digest: place for place, digest in enumerate(ring)}

    @functools.cache
    def stand_in(digest: str, own: tuple[str, ...]) -> Picture:
        for step in range(1, len(ring)):
            other = distinct[ring[(places[digest] + step) % len(ring)]]
            if not any(are_alike(other, distinct[one]) for one in own):
                return other
        raise VlmevalError("--control wrong-picture needs another item with another picture, and there is none.")

    def alter(sample: Sample) -> Sample:
        own = tuple(picture.digest for picture in sample.pictures)

        def exchanged(pictures: Sequence[Picture]) -> tuple[Picture, ...]:
            return tuple(stand_in(picture.digest, own) for picture in pictures)

        conversation = sample.conversation
        if conversation:
            turns = tuple(replace(turn, pictures=exchanged(turn.pictures)) for turn in conversation.turns)
            conversation = replace(conversation, turns=turns)
        return replace(sample, pictures=exchanged(sample.pictures), conversation=conversation)

    return alter


BLIND = Control(
    "blank",
    has_pictures,
    needs="tasks with pictures",
    evidence="picture",
    label="blind",
    question="Is it looking at the picture?",
    change=blanked,
)
WRONG_PICTURE = Control(
    "wrong-picture",
    has_pictures,
    needs="tasks with pictures",
    evidence="right picture",
    label="wrong-picture",
    question="Does it matter which picture it is shown?",
    alter=exchanging,
    draws_on_all=True,
)
