"""For `--method retrieve`: deal a task's captioned pictures into the blocks within which they are ranked."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vlmeval import notices
from vlmeval.data.pictures import are_alike, prepare_to_compare
from vlmeval.errors import VlmevalError
from vlmeval.notices import Notice
from vlmeval.records import Conversation, Message, Sample
from vlmeval.scoring.extraction.text import bare
from vlmeval.scoring.retrieval import BLOCK

_LARGEST = 8
_MOST_LEFT_OVER = 0.25  # As a share of the pictures. Beyond it, smaller blocks are better.


@dataclass(frozen=True)
class Blocks:
    samples: list[Sample]
    """In the data's order. Each is one picture with one caption, and names the items of its block."""
    pictures: int
    """How many there were to choose from."""
    is_limited: bool
    notes: list[Notice]


@dataclass(frozen=True)
class _Pair:
    """A picture with one of its captions."""

    sample: Sample
    caption: str
    """Without case and final punctuation."""
    fitting: set[str]
    """All of the picture's captions, in that form."""

    def clashes_with(self, other: "_Pair") -> bool:
        """A model that took one of these for the other would not be wrong."""
        if self.caption in other.fitting or other.caption in self.fitting:
            return True
        return are_alike(self.sample.pictures[0], other.sample.pictures[0])


def in_blocks(samples: Sequence[Sample], limit: int | None) -> Blocks:
    """Blocks of one size. A limit takes the first of them, whole."""
    captioned = [found for sample in samples if (found := _captioned(sample))]
    pairs = _one_for_each_picture(captioned)
    if not limit:
        prepare_to_compare([pair.sample.pictures[0] for pair in pairs])
    # A file is often sorted by subject, and its neighbours would be harder to tell apart than its pictures at large.
    shuffled = sorted(pairs, key=lambda pair: pair.sample.pictures[0].digest)
    for size in range(_size(pairs), 1, -1):
        dealt = _deal(shuffled, size)
        if blocks := list(itertools.islice(dealt, math.ceil(limit / size) if limit else None)):
            break
    else:
        raise VlmevalError(
            "--method retrieve needs two items or more that each have one picture and a caption, and differ in both."
        )
    is_limited = next(dealt, None) is not None

    block_of = {pair.sample.id: [one.sample.id for one in block] for block in blocks for pair in block}
    chosen = [_in_block(pair.sample, block_of[pair.sample.id]) for pair in pairs if pair.sample.id in block_of]
    notes = []
    if count := len(samples) - len(captioned):
        notes.append(notices.NOT_CAPTIONS(count=count, total=len(samples)))
    if count := len(captioned) - len(pairs):
        notes.append(notices.PICTURES_REPEATED(count=count, total=len(samples)))
    if not is_limited and (count := len(pairs) - len(chosen)):
        notes.append(notices.LEFT_OVER(count=count, total=len(pairs), size=size))
    return Blocks(chosen, len(pairs), is_limited, notes)


def _captioned(sample: Sample) -> Sample | None:
    """The item as a conversation that ends in its caption, if it has one picture and that.

    Of several turns only the first reply is taken. A later one follows replies that have described the picture.
    """
    if sample.conversation:
        turns = list(sample.conversation.turns)
    else:
        turns = [Message("system", sample.instruction)] if sample.instruction else []
        turns.append(Message("user", sample.prompt, sample.pictures))
    references = tuple(filter(None, map(str.strip, sample.references)))
    turns.append(Message("assistant", references[0] if references else ""))
    end = next(at for at, turn in enumerate(turns) if turn.role == "assistant")
    asked, reply = turns[:end], turns[end]
    is_shown = len(sample.pictures) == 1 and any(turn.pictures for turn in asked)
    if not is_shown or not reply.text.strip() or reply.masked or reply.tool_calls:
        return None
    return Sample(
        sample.id,
        asked[-1].text,
        references if reply is turns[-1] else (reply.text,),
        pictures=sample.pictures,
        categories=sample.categories,
        conversation=Conversation((*asked, reply), sample.conversation.tools if sample.conversation else ""),
    )


def _one_for_each_picture(samples: Sequence[Sample]) -> list[_Pair]:
    """The row with the longest reply, since another may only answer 没有 to a question."""
    pairs: dict[str, _Pair] = {}
    for sample in samples:
        captions = [bare(caption) for caption in sample.references]
        digest = sample.pictures[0].digest
        pair = pairs.setdefault(digest, _Pair(sample, captions[0], set()))
        pair.fitting.update(captions)
        if len(captions[0].encode()) > len(pair.caption.encode()):
            pairs[digest] = _Pair(sample, captions[0], pair.fitting)
    return list(pairs.values())


def _size(pairs: Sequence[_Pair]) -> int:
    """The largest that leaves few pictures over. Captions that recur, as the names of classes do, make it smaller."""
    counts = Counter(pair.caption for pair in pairs).values()
    for size in range(min(_LARGEST, len(counts)), 2, -1):
        # A caption can stand in each block once, so its further pictures fill none.
        blocks = len(pairs) // size
        while (fewer := sum(min(count, blocks) for count in counts) // size) < blocks:
            blocks = fewer
        left_over = len(pairs) - blocks * size
        if left_over < size or left_over <= _MOST_LEFT_OVER * len(pairs):
            return size
    return 2


def _deal(pairs: Sequence[_Pair], size: int) -> Iterator[list[_Pair]]:
    """Each goes to the first block with room and no clash. A block is given once it is full."""
    blocks: dict[int, list[_Pair]] = defaultdict(list)
    first_open = 0
    after: dict[str, int] = defaultdict(int)  # For a caption, the first block that it has not been offered to.
    for pair in pairs:
        at = max(first_open, after[pair.caption])
        while len(blocks[at]) == size or any(map(pair.clashes_with, blocks[at])):
            at += 1
        blocks[at].append(pair)
        after[pair.caption] = at + 1
        if len(blocks[at]) == size:
            yield blocks[at]
        while len(blocks[first_open]) == size:
            first_open += 1


def _in_block(sample: Sample, ids: list[str]) -> Sample:
    name = f"block of {ids[0]}"
    return replace(sample, references=sample.references[:1], cluster=name, group=name, extra={BLOCK: tuple(ids)})
