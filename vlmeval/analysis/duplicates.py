"""Equal rows are one cluster: a model that is right on one is right on all, so the copies add no evidence."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

from vlmeval.records import Sample, content_hash
from vlmeval.scoring.count_table import numbered
from vlmeval.scoring.extraction.text import bare

_MEDIA_MARK = re.compile(r"(?i)<[|｜]?\w*(image|img|vision|video|audio)[\w ]*[|｜]?>|\[IMG\]|@{16}")
"""As a file or a chat template writes it: `<image>`, `<|image_pad|>`, `<IMG_CONTEXT>`, or MiniMind-V's run of @."""


def clustered(samples: Sequence[Sample], asked_elsewhere: bool = False) -> list[Sample]:
    """The samples, with any two clusters that hold the same row joined under one name.

    A model that was `asked_elsewhere` may have been shown more than the rows hold.
    """
    if all(len(one.pictures) == 1 and one.cluster == one.pictures[0].digest for one in samples):
        return list(samples)  # Equal rows show the same picture.
    joined: dict[str, str] = {}

    def name_of(cluster: str) -> str:
        while cluster in joined:
            cluster = joined[cluster]
        return cluster

    asked = numbered(map(_asked, samples)).tolist()
    repeats = Counter(asked)
    rows = [(sample, question) for sample, question in zip(samples, asked, strict=True) if repeats[question] > 1]
    first_seen_in: dict[Hashable, str] = {}
    for sample, question in _seen_whole(rows) if asked_elsewhere else rows:
        own = name_of(sample.cluster)
        earlier = name_of(first_seen_in.setdefault((question, sample.answers), own))
        if own != earlier:
            joined[own] = earlier
    return [replace(one, cluster=name_of(one.cluster)) if one.cluster in joined else one for one in samples]


def _seen_whole(rows: Sequence[tuple[Sample, int]]) -> list[tuple[Sample, int]]:
    """Less those that lack their question or picture. If one question has two answers, it is about something else."""
    answers = defaultdict(set)
    for sample, question in rows:
        answers[question].add(sample.answers)

    def is_whole(sample: Sample, question: int) -> bool:
        has_words = any(map(str.isalnum, sample.prompt))
        return has_words and not _MEDIA_MARK.search(sample.prompt) and len(answers[question]) == 1

    return [(sample, question) for sample, question in rows if sample.pictures or is_whole(sample, question)]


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
