"""WinoGrande: which of two words, put in the blank, makes the rest of the sentence likelier?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmeval import Sample, Scorer, Shots, Source, Task, scorer

SOURCE = Source("allenai/winogrande", "winogrande_xl", "validation", ("sentence", "option1", "option2", "answer"))
_ACC = scorer("acc")


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        yield Sample(str(index), row["sentence"], choices=(row["option1"], row["option2"]), gold=int(row["answer"]) - 1)


TASK = Task(
    "winogrande",
    "Which of two words fills a blank",
    (SOURCE,),
    samples,
    # The right choice itself is not scored, so it has no bits per byte.
    Scorer(_ACC.score, tuple(metric for metric in _ACC.metrics if metric.name != "gold_bpb")),
    method="rank",
    size=1267,
    shots=Shots((replace(SOURCE, split="train"),), "random-spare"),
    use_chat=False,  # A template would cut the sentence into a question and a reply.
    blank="_",
    citation="Sakaguchi et al. 2019, arXiv:1907.10641",
)
