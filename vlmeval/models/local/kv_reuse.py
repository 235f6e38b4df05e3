"""KV reuse, for any architecture: read a shared beginning once, and go on from copies of the model's own cache.

With letters for tokens, `a b c d` and `a b e` have the trunk `a b`. It holds the pictures, so they are encoded once.
The branches `c d` and `e` then run as one batch. The shorter is padded at its end, where no earlier token sees it.
"""

import copy
import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.logits import logits_at, look_up
from vlmeval.models.local.next_token import Choose, choose_tokens
from vlmeval.models.local.reference import ReferencePath
from vlmeval.models.local.token_tree import common_length
from vlmeval.models.local.work import Prediction, Reply, Span, Work, by_work

_CACHED_PER_PACK = 16
"""The copies of the trunk in one pass may hold this many times as many tokens as the pass itself."""


@dataclass(frozen=True)
class _Trunk:
    pictures: tuple[str, ...]
    ids: tuple[int, ...]
    cache: Any
    shifts: list[Any]
    """Qwen's VLMs keep in themselves, and not in their cache, how far a picture has shifted the later positions."""


@dataclass
class _Group:
    """Works with the same pictures, which begin alike for `length` tokens."""

    works: list[Work]
    length: int
    end_of_pictures: int

    def shared_with(self, other: "_Group") -> int:
        """The length of a trunk for both. It is 0 unless it holds their pictures, or else half of each one's own."""
        one, two = self.works[0], other.works[0]
        if not (self.length and other.length) or _pictures_in_order(one) != _pictures_in_order(two):
            return 0
        shared = common_length(one.spans[0].ids[: self.length], two.spans[0].ids[: other.length])
        needed = max(self.end_of_pictures, other.end_of_pictures) or max(self.length, other.length) / 2
        return shared if shared >= needed else 0


class KvReusePath:
    def __init__(self, model: LoadedModel, pack: int) -> None:
        self.pack = pack
        """About the most tokens of branches in one forward pass."""
        self._network = model.network
        self._reference = ReferencePath(model)
        self._arguments = inspect.signature(model.network.forward).parameters
        self._cache_name = "cache" if "cache" in self._arguments else "past_key_values"
        self._shifting = [module for module in model.network.modules() if hasattr(module, "rope_deltas")]
        self._latest: _Trunk | None = None

    def forget(self) -> None:
        self._latest = None

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        results = []
        for group in self._groups(batch):
            spans = [span for work in group.works for span in work.spans]
            if group.length and len({span.ids[:-1] for span in spans}) > 1:
                results += by_work(group.works, self._score_branches(self._trunk(group), spans))
            else:
                results += self._reference.score(group.works)
        return results

    def generate(self, replies: Sequence[Reply], choose: Choose = choose_tokens) -> None:
        """One reply after another: side by side they would need padding within, which not every model can skip."""
        remaining = iter(replies)
        for group in self._groups([reply.work for reply in replies]):
            for reply in itertools.islice(remaining, len(group.works)):
                if not group.length:
                    self._reference.generate([reply], choose)
                    continue
                cache = self._branch(self._trunk(group), rows=1)
                read = group.length
                while not reply.done:
                    uncached = (*reply.work.spans[0].ids, *reply.ids)[read:]
                    output = self._network(**self._cached_inputs([uncached], cache, read), **self._last_only())
                    choose([reply], output.logits[:, -1].float())
                    cache = output[self._cache_name]
                    read += len(uncached)

    def _groups(self, batch: Sequence[Work]) -> list[_Group]:
        groups: list[_Group] = []
        for work in batch:
            end_of_pictures = self._end_of_pictures(work)
            # A pack of 1 is the last try after running out of memory. With no trunk, no cache is copied.
            length = _own_trunk(work) if self.pack > 1 else 0
            if length < end_of_pictures:  # A branch is given no pictures, so a trunk must hold them all.
                length = 0
            alone = _Group([work], length, end_of_pictures)
            shared = groups[-1].shared_with(alone) if groups else 0
            if shared:
                groups[-1].works.append(work)
                groups[-1].length = shared
            else:
                groups.append(alone)
        return groups

    def _end_of_pictures(self, work: Work) -> int:
        if not work.request.pictures:
            return 0
        marker = self._network.config.image_token_id
        places = (at + 1 for span in work.spans for at, token in enumerate(span.ids) if token == marker)
        return max(places, default=0)

    def _trunk(self, group: _Group) -> _Trunk:
        work = group.works[0]
        ids = work.spans[0].ids[: group.length]
        if not self._latest or (self._latest.pictures, self._latest.ids) != (_pictures_in_order(work), ids):
            self.forget()
            for module in self._shifting:
                module.rope_deltas = None  # A prompt with no picture would keep the last one's.
            inputs = self._reference.inputs(work, work.spans[0], ids)
            cache = self._network(**inputs, use_cache=True, **self._last_only())[self._cache_name]
            shifts = [module.rope_deltas for module in self._shifting]
            self._latest = _Trunk(_pictures_in_order(work), ids, cache, shifts)
        return self._latest

    def _branch(self, trunk: _Trunk, rows: int) -> Any:
        """Put the model back at the end of the trunk, and give a cache with so many copies of it."""
        for module, shift in zip(self._shifting, trunk.shifts, strict=True):
            # One for each row: Qwen2.5-VL in transformers 4 would repeat it along the wrong axis.
            module.rope_deltas = None if shift is None else shift.repeat(rows, 1)
        cache = copy.deepcopy(trunk.cache)
        if rows > 1:  # As in a beam search whose beams all come from the first.
            cache.reorder_cache(torch.zeros(rows, dtype=torch.long, device=self._network.device))
        return cache

    def _score_branches(self, trunk: _Trunk, spans: Sequence[Span]) -> list[Prediction]:
        branches = [span.ids[len(trunk.ids) : -1] for span in spans]
        # A branch, and the column in it, for each scored token.
        asked = [
            (branch, column)
            for branch, span in zip(branches, spans, strict=True)
            for column in range(len(branch) - span.scored, len(branch))
        ]
        distinct = sorted(set(asked), key=lambda place: (len(place[0]), place))  # Like lengths will share a pass.
        numbers = {place: number for number, place in enumerate(distinct)}
        return look_up(self._logits(trunk, distinct), np.array([numbers[place] for place in asked]), spans)

    def _logits(self, trunk: _Trunk, places: Sequence[tuple[tuple[int, ...], int]]) -> Iterator[torch.Tensor]:
        for branches in self._passes(list(dict.fromkeys(branch for branch, _ in places)), len(trunk.ids)):
            row_of = {branch: row for row, branch in enumerate(branches)}
            rows = [row_of[branch] for branch, _ in places if branch in row_of]
            columns = [column for branch, column in places if branch in row_of]
            padded = [branch + branch[-1:] * (len(branches[-1]) - len(branch)) for branch in branches]
            inputs = self._cached_inputs(padded, self._branch(trunk, len(branches)), len(trunk.ids))
            yield from logits_at(self._network, inputs, rows, columns)

    def _passes(self, branches: list[tuple[int, ...]], trunk_length: int) -> Iterator[list[tuple[int, ...]]]:
        """The branches come shortest first."""
        together: list[tuple[int, ...]] = []
        for branch in branches:
            cost_of_each = max(len(branch), trunk_length / _CACHED_PER_PACK)
            if together and (len(together) + 1) * cost_of_each > self.pack:
                yield together
                together = []
            together.append(branch)
        yield together

    def _cached_inputs(self, rows: Sequence[tuple[int, ...]], cache: Any, cached: int) -> dict[str, Any]:
        tokens = torch.tensor(rows, device=self._network.device)
        inputs = {"input_ids": tokens, self._cache_name: cache, "use_cache": True}
        if "cache_position" in self._arguments:  # Without it, Qwen's VLMs in transformers 4 start counting again.
            inputs["cache_position"] = torch.arange(cached, cached + tokens.shape[1], device=tokens.device)
        return inputs

    def _last_only(self) -> dict[str, int]:
        return {"logits_to_keep": 1} if "logits_to_keep" in self._arguments else {}


def _own_trunk(work: Work) -> int:
    """How many tokens all of a work's spans share. It stops short of the first whose logits are needed."""
    if not work.spans:
        return 0
    shared = min(common_length(work.spans[0].ids, span.ids) for span in work.spans)
    first_needed = min(len(span.ids) - span.scored - 1 for span in work.spans)
    return min(shared, first_needed)


def _pictures_in_order(work: Work) -> tuple[str, ...]:
    return tuple(picture.digest for picture in work.request.pictures)
