"""Equal rows are one cluster: a model that is right on one is right on all, so the copies add no evidence."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from vlmeval.records import Sample, content_hash
from vlmeval.scoring.extraction.text import bare

_MEDIA_MARK = re.compile(r"(?i)<[|｜]?\w*(image|img|vision|video|audio)[\w ]*[|｜]?>|\[IMG\]|@{16}")
"""As a file or a chat template writes it: `<image>`, `<|image_pad|>`, `<IMG_CONTEXT>`, or MiniMind-V's run of @."""


def clustered(samples: Sequence[Sample], asked_elsewhere: bool = False) -> list[Sample]:
    """The samples, with any two clusters that hold the same row joined under one name.

    A model that was `asked_elsewhere` may have been shown more than the rows hold.
    """
    joined: dict[str, str] = {}

    def name_of(cluster: str) -> str:
        while cluster in joined:
            cluster = joined[cluster]
        return cluster

    first_seen_in: dict[Hashable, str] = {}
    for sample in _seen_whole(samples) if asked_elsewhere else samples:
        own = name_of(sample.cluster)
        earlier = name_of(first_seen_in.setdefault((_asked(sample), sample.answers), own))
        if own != earlier:
            joined[own] = earlier
    return [replace(one, cluster=name_of(one.cluster)) if one.cluster in joined else one for one in samples]


def _seen_whole(samples: Sequence[Sample]) -> list[Sample]:
    """Less those that lack their question or picture. If one question has two answers, it is about something else."""
    answers = defaultdict(set)
    for sample in samples:
        answers[_asked(sample)].add(sample.answers)

    def is_whole(sample: Sample) -> bool:
        has_words = any(map(str.isalnum, sample.prompt))
        return has_words and not _MEDIA_MARK.search(sample.prompt) and len(answers[_asked(sample)]) == 1

    return [sample for sample in samples if sample.pictures or is_whole(sample)]


def _asked(sample: Sample) -> Hashable:
    """Apart from case, spacing and the order of choices."""
    return (
        sample.instruction,
        bare(sample.prompt + sample.lead_in),
        tuple(sorted(sample.choices)),
        tuple(picture.digest for picture in sample.pictures),
        sample.follows,
        sample.conversation and content_hash(sample.conversation),
    )
