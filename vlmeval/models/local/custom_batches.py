"""A user's own forward pass in batches, with no mask and no positions, for as long as a self-check agrees."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vlmeval.models.custom_code import caches
from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.local.batch_check import BatchCheck
from vlmeval.models.local.custom_forward import CustomForwardPath, full_length
from vlmeval.models.local.encoder_memo import EncoderMemo
from vlmeval.models.local.logits import MOST_LOGITS, look_up
from vlmeval.models.local.next_token import Choose, choose_tokens
from vlmeval.models.local.work import Prediction, Reply, Span, Work, by_work
from vlmeval.notices import Notice

_PACKS_PER_PASS = 4
"""A pack's size suits a tree, whose tokens may all attend to each other. Rows do not, so a pass takes more."""
_PACKS_PER_BATCH = 48
"""A batch's replies share one cache, and its answers reach the journal together."""
_LEAST_FILLED = 0.75
"""No row of a pass is shorter than this share of the longest."""
_NO_CACHE = "the model has no cache that agrees with a whole pass, so each token of a reply takes one"

Row = tuple[int, ...]


class CustomBatchPath:
    """A span with a picture still goes alone, as does a very long one, and everything after a failed check."""

    def __init__(self, forward: CustomForward, pack: int, most_rows: int) -> None:
        self.pack = pack
        self._most_rows = most_rows
        self._forward = forward
        self._alone = CustomForwardPath(forward, EncoderMemo(forward.network) if forward.sees else None)
        self._padding = BatchCheck(forward, cached=False)
        self._caching = BatchCheck(forward, cached=True)

    @property
    def fault(self) -> str | Notice:
        """Why nothing is batched, once a check has found it."""
        return self._padding.fault

    @property
    def decoding_fault(self) -> str | Notice:
        """Why replies are written slowly, though scoring may be batched."""
        return self._caching.fault or (_NO_CACHE if self._forward.lacks_cache else "")

    def describe(self, reason: str | Notice) -> str:
        """For `execution`. `reason` is why the path is no faster one."""
        if self.fault:
            return f"plain: {self.fault}"
        if self._caching.fault:
            return f"batched, except in decoding: {self._caching.fault}"
        reason = self.decoding_fault or reason
        return f"batched, except in scoring with pictures: {reason}" if self._forward.sees else f"batched: {reason}"

    @property
    def tokens_per_pass(self) -> int:
        """A power of two, as the checks' lengths are, so that one check of a full pass stands for all."""
        most = min(self.pack * _PACKS_PER_PASS, MOST_LOGITS // self._forward.vocabulary)  # Each token gets logits.
        return _power_of_two(most + 1) // 2

    def is_full(self, batch: Sequence[Work]) -> bool:
        """By the tokens that it will take. A further choice of one token takes none."""
        rows = (span for work in batch for at, span in enumerate(work.spans) if at == 0 or span.scored > 1)
        replies = sum(work.request.max_new_tokens for work in batch)
        return sum(len(span.ids) for span in rows) + replies >= self.pack * _PACKS_PER_BATCH

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        spans = [span for work in batch for span in work.spans]
        fitting = [span for span in spans if not span.inputs and self._fits(len(span.ids) - 1)]
        lengths = [len(ids) for ids in {span.ids[:-1] for span in fitting}]
        if len(lengths) < 2 or not self._may_pad(len(lengths), max(lengths)):
            return self._alone.score(batch)
        found: dict[int, Prediction] = {}
        readers = _by_row(fitting)
        for rows in self._passes(list(readers)):
            found |= self._score_pass(rows, [readers[row] for row in rows])
        for work in batch:
            if rest := [span for span in work.spans if id(span) not in found]:
                found |= zip(map(id, rest), self._alone.predict(rest), strict=True)
        return by_work(batch, (found[id(span)] for span in spans))

    def generate(self, replies: Sequence[Reply], choose: Choose = choose_tokens) -> None:
        # A picture that goes in front of the text adds positions that we cannot count.
        counted = [reply for reply in replies if self._forward.placeholders or not reply.work.spans[0].inputs]
        if len(counted) > 1 and not self.fault:
            length = max(map(full_length, counted))
            if not self._forward.cache_holds(length):
                self._generate_uncached(counted, choose)
            elif self._may_join(len(counted), length):
                self._in_step(deque(sorted(counted, key=_position)), choose)
        self._alone.generate([reply for reply in replies if not reply.done], choose)

    def _fits(self, length: int) -> bool:
        return self._most_rows > 1 and 0 < 2 * length <= self.tokens_per_pass

    def _may_pad(self, rows: int, length: int) -> bool:
        length = self._forward.checked_length(length)
        rows = min(_power_of_two(rows), math.ceil(self.tokens_per_pass / length), self._most_rows)
        return self._padding.holds(rows, length)

    def _may_join(self, rows: int, length: int) -> bool:
        """Many short rows and two long ones are checked, which takes little memory."""
        shortest, longest = self._forward.checked_length(1), self._forward.checked_length(length)
        return self._caching.holds(_power_of_two(rows), shortest) and self._caching.holds(2, longest)

    def _passes(self, rows: list[Row]) -> Iterator[list[Row]]:
        """Rows of like length together. The longest go first, so that a lack of memory shows at once."""
        waiting = deque(sorted(rows, key=len, reverse=True))
        while waiting:
            taken = [waiting.popleft()]
            width = len(taken[0])
            most = min(self.tokens_per_pass // width, self._most_rows)
            while waiting and len(taken) < most and len(waiting[0]) >= _LEAST_FILLED * width:
                taken.append(waiting.popleft())
            yield taken

    def _score_pass(self, rows: list[Row], readers: list[list[Span]]) -> dict[int, Prediction]:
        """By each span's id. One that is not finite is left out to be tried alone, as a NaN may come from padding."""
        width = len(rows[0])
        spans = [span for each in readers for span in each]
        places = [
            row * width + column
            for row, each in enumerate(readers)
            for span in each
            for column in range(len(span.ids) - 1 - span.scored, len(span.ids) - 1)
        ]
        needed, among_needed = np.unique(places, return_inverse=True)
        logits = self._forward.padded_logits(rows)[(needed // width).tolist(), (needed % width).tolist()]
        predictions = zip(spans, look_up([logits], among_needed, spans), strict=True)
        return {id(span): each for span, each in predictions if math.isfinite(sum(each[0]))}

    def _in_step(self, waiting: deque[Reply], choose: Choose) -> None:
        """All rows of a cache are at one position. So a reply joins when the others reach the end of its prompt.

        With prompts of 5 and 8 tokens, the first writes three tokens alone, and then both go on together. A reply
        leaves when it is done. Nothing is padded, and no token is computed that would not be one at a time.
        """
        writing: list[Reply] = []
        cache: Any = None
        while waiting or writing:
            parts = [cache] if writing else []
            while waiting and (not writing or _position(waiting[0]) + 1 == _position(writing[0])):
                reply = waiting.popleft()
                logits, cache = self._alone.start(reply.work.spans[0])
                choose([reply], logits[None].float())
                if not reply.done:
                    writing.append(reply)
                    parts.append(cache)
            if not writing:
                return
            cache = caches.joined(parts) if len(parts) > 1 else parts[0]
            del parts
            logits, cache = self._forward.step_rows([reply.ids[-1] for reply in writing], cache)
            choose(writing, logits.float())
            going_on = [row for row, reply in enumerate(writing) if not reply.done]
            if 0 < len(going_on) < len(writing):
                cache = caches.rows_of(cache, going_on)
            writing = [writing[row] for row in going_on]

    def _generate_uncached(self, replies: list[Reply], choose: Choose) -> None:
        """Each token takes a whole pass. A reply that outgrows a batch is left to be finished alone."""
        writing = [reply for reply in replies if not reply.work.spans[0].inputs]
        while len(writing := [reply for reply in writing if not reply.done and self._fits(_position(reply))]) > 1:
            if not self._may_pad(len(writing), max(map(_position, writing))):
                return
            readers: dict[Row, list[Reply]] = {}
            for reply in writing:
                readers.setdefault((*reply.work.spans[0].ids, *reply.ids), []).append(reply)
            for rows in self._passes(list(readers)):
                places = [(at, len(row) - 1) for at, row in enumerate(rows) for _ in readers[row]]
                logits = self._forward.padded_logits(rows)[[at for at, _ in places], [end for _, end in places]]
                choose([reply for row in rows for reply in readers[row]], logits.float())


def _power_of_two(count: int) -> int:
    """The least that is no smaller. Counts are rounded so, or each slightly larger batch would need a new check."""
    return 1 << (count - 1).bit_length()


def _position(reply: Reply) -> int:
    """How many tokens come before its next."""
    return len(reply.work.spans[0].ids) + len(reply.ids)


def _by_row(spans: Sequence[Span]) -> dict[Row, list[Span]]:
    """The rows to run, and the spans that each scores. A span needs no row of its own if another's begins with it.

    After the prompt `p`, the choices `a`, `b` and `c d` read `p`, `p` and `p c`. So the one row is `p c`.
    """
    readers: dict[Row, list[Span]] = {}
    row: Row = ()
    # In this order, whatever begins with an input comes just before it.
    for span in sorted(spans, key=lambda span: span.ids[:-1], reverse=True):
        read = span.ids[:-1]
        if row[: len(read)] != read:
            row = read
        readers.setdefault(row, []).append(span)
    return readers
