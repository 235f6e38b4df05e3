"""Draw each item's worked examples as lm-eval does, except that an item is never shown its own answer."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from vlmeval.errors import VlmevalError
from vlmeval.records import Sample
from vlmeval.task import Shots, Task


def draw_examples(
    task: Task, shots: Shots, pool: Sequence[Sample], samples: Sequence[Sample], count: int, seed: int
) -> tuple[dict[str, list[Sample]], set[str]]:
    """The examples by the item's id, and the ids of the items that lm-eval would have shown to themselves.

    One generator serves a subtask's items in order, as in lm-eval, so `--limit` changes no item's examples.
    """
    pools = defaultdict(list)
    for example in pool:
        pools[example.categories_on(task.subtask_axis)].append(example)
    generators: dict[tuple[str, ...], random.Random] = defaultdict(lambda: random.Random(seed))
    in_order = shots.draw.startswith("first")
    with_spare = shots.draw.endswith("-spare")
    drawn = count + 1 if with_spare else count
    # Where a published benchmark repeats a question across its splits, that is part of every score that it is given.
    as_published = bool(task.size) and shots.sources != task.sources and not with_spare

    examples = {}
    redrawn = set()
    for sample in samples:
        subtask = sample.categories_on(task.subtask_axis)
        candidates = pools[subtask]
        generator = generators[subtask]
        _require(count if in_order else drawn, candidates, count)
        picked = candidates[:drawn] if in_order else generator.sample(candidates, drawn)
        if not as_published:
            picked = list(_others(sample, picked))
        if len(picked) < count:
            if not with_spare:
                redrawn.add(sample.id)
                generator = random.Random(f"{seed} {sample.id}")  # Its own, so that the later draws stay lm-eval's.
            others = list(itertools.islice(_others(sample, candidates), count if in_order else None))
            _require(count, others, count)
            picked = others if in_order else generator.sample(others, count)
        examples[sample.id] = picked[:count]
    return examples, redrawn


def _require(needed: int, candidates: Sequence[Sample], count: int) -> None:
    if needed > len(candidates):
        raise VlmevalError(
            "--shots {count} needs more examples than the {available} that the data has. Ask for fewer.",
            count=count,
            available=len(candidates),
        )


def _others(sample: Sample, candidates: Iterable[Sample]) -> Iterator[Sample]:
    """Those that are not the item itself, under whatever id."""

    def words(one: Sample) -> tuple[object, ...]:
        return one.prompt, one.lead_in, one.choices, one.answers

    def digests(one: Sample) -> list[str]:
        return [picture.digest for picture in one.pictures]

    return (one for one in candidates if words(one) != words(sample) or digests(one) != digests(sample))
