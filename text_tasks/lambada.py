"""LAMBADA, in OpenAI's version: the last word of a passage."""

from collections.abc import Iterator
from typing import Any

from vlmeval import Sample, Source, Task, scorer


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        passage, _, word = row["text"].rpartition(" ")
        yield Sample(str(index), passage, choices=(word,), gold=0)


TASK = Task(
    "lambada_openai",
    "The last word of a passage",
    (Source("EleutherAI/lambada_openai", columns=("text",)),),
    samples,
    scorer("last_word"),
    method="rank",
    size=5153,
    use_chat=False,
    citation="Paperno et al. 2016, arXiv:1606.06031",
)
