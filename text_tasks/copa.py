"""COPA, and XCOPA's Chinese translation of it: the likelier cause or effect."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from vlmeval import Sample, Shots, Source, Task, scorer

_COLUMNS = ("premise", "question", "choice1", "choice2", "label")
_COPA = Source("aps/super_glue", "copa", "validation", _COLUMNS)
_XCOPA = Source("cambridgeltl/xcopa", "zh", "test", _COLUMNS)


def _samples(connectives: Mapping[str, str], lead: str, rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        without_full_stop = row["premise"].strip()[:-1]
        choices = tuple(lead + text[0].lower() + text[1:] for text in (row["choice1"], row["choice2"]))
        yield Sample(
            str(index),
            f"{without_full_stop} {connectives[row['question']]}",
            choices=choices,
            gold=int(row["label"]),
        )


TASKS = (
    Task(
        "copa",
        "Causes and effects",
        (_COPA,),
        # lm-eval puts a space of its own after the delimiter, so there are two.
        partial(_samples, {"cause": "because", "effect": "therefore"}, " "),
        scorer("acc"),
        method="rank",
        size=100,
        shots=Shots((replace(_COPA, split="train"),), "random-spare"),
        citation="Roemmele et al. 2011; Wang et al. 2019, arXiv:1905.00537",
    ),
    Task(
        "xcopa_zh",
        "Causes and effects, in Chinese",
        (_XCOPA,),
        partial(_samples, {"cause": "因为", "effect": "所以"}, ""),
        scorer("acc"),
        method="rank",
        size=500,
        shots=Shots((replace(_XCOPA, split="validation"),)),
        citation="Ponti et al. 2020, arXiv:2005.00333",
    ),
)
