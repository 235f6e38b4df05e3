"""Requests that wait for the model. Their texts are tokenised many at a time, and while a GPU works."""

import contextlib
import itertools
import threading
from collections import deque
from collections.abc import Iterable, Iterator

from vlmeval.languages import thread_pool
from vlmeval.models.local.prompts import Prompter, Tokenised
from vlmeval.records import Request

_MOST_REQUESTS = 256
"""In a group that is tokenised together. While a GPU works, groups are added until so many requests are ready."""
_MOST_CHARACTERS = 200_000
"""In a group. This bounds the tokenizer's memory, and how long an interrupt waits."""


class RequestQueue:
    """Only text is made ready here. Pictures wait for their turn, as their encoders need the device."""

    def __init__(self, prompter: Prompter, requests: Iterable[Request]) -> None:
        self._prompter = prompter
        self._ready: deque[tuple[Request, Tokenised | None]] = deque()
        self._rest = deque(requests)

    def __len__(self) -> int:
        return len(self._ready) + len(self._rest)

    def __iter__(self) -> Iterator[Request]:
        return itertools.chain((request for request, _ in self._ready), self._rest)

    def pop(self) -> tuple[Request, Tokenised | None]:
        """The next request, and its tokens unless it has to be tokenised alone."""
        if not self._ready:
            self._tokenise_group()
        return self._ready.popleft()

    @contextlib.contextmanager
    def tokenising_meanwhile(self) -> Iterator[None]:
        """Tokenise the next requests in a thread that ends with the block, which must leave the tokenizer alone."""
        ended = threading.Event()

        def wants_more() -> bool:
            return bool(self._rest) and len(self._ready) < _MOST_REQUESTS and not ended.is_set()

        def fill() -> None:
            while wants_more():
                self._tokenise_group()

        with thread_pool(1) as thread:  # It starts none until it is given work.
            try:
                if wants_more():
                    thread.submit(fill)
                yield
            finally:
                ended.set()

    def _next_group(self) -> list[Request]:
        group = []
        characters = 0
        for request in itertools.islice(self._rest, _MOST_REQUESTS):
            group.append(request)
            prompt = sum(len(message.text) for message in request.messages)
            characters += prompt * max(len(request.continuations), 1) + sum(map(len, request.continuations))
            if characters >= _MOST_CHARACTERS:
                break
        return group

    def _tokenise_group(self) -> None:
        group = self._next_group()
        prompts = [request for request in group if request.kind in ("loglikelihood", "generate")]
        found = {}
        # After a failure each is tokenised alone, and any error is its own item's.
        with contextlib.suppress(Exception):
            found = dict(zip(map(id, prompts), self._prompter.tokenise(prompts), strict=True))
        for request in group:
            self._ready.append((self._rest.popleft(), found.get(id(request))))
