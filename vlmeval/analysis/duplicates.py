"""Equal rows are one cluster: a model that is right on one is right on all, so the copies add no evidence."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from vlmeval.records import Sample, content_hash
from vlmeval.scoring.reading.text import bare


def clustered(samples: Sequence[Sample]) -> list[Sample]:
    """The samples, with any two clusters that hold the same row joined under one name."""
    joined: dict[str, str] = {}

    def name_of(cluster: str) -> str:
        while cluster in joined:
            cluster = joined[cluster]
        return cluster

    first_seen_in: dict[Hashable, str] = {}
    for sample in samples:
        own = name_of(sample.cluster)
        earlier = name_of(first_seen_in.setdefault(_content(sample), own))
        if own != earlier:
            joined[own] = earlier
    return [replace(one, cluster=name_of(one.cluster)) if one.cluster in joined else one for one in samples]


def _content(sample: Sample) -> Hashable:
    """What is asked, apart from case, spacing and the order of choices, and what is right."""
    return (
        sample.instruction,
        bare(sample.prompt + sample.lead_in),
        tuple(sorted(sample.choices)),
        sample.answers,
        tuple(picture.digest for picture in sample.pictures),
        sample.follows,
        sample.conversation and content_hash(sample.conversation),
    )
