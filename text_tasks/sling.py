"""SLING: is a Chinese sentence likelier than its ungrammatical twin?

sling.txt lists the authors' files, without the eight controls, whose pairs have no wrong sentence.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from vlmeval import Sample, Source, Task, scorer

_FILES = Path(__file__).with_name("sling.txt").read_text(encoding="utf-8").split()
_REPO = "Yixiao-Song/SLING_Data_Code"
_COMMIT = "5a7f791fbb9db6d2fee66e128fe89c80ac1f993b"


def _source(name: str) -> Source:
    file = f"SLING_Data/{name}.jsonl"
    url = f"https://raw.githubusercontent.com/{_REPO}/{_COMMIT}/{file}"
    return Source(_REPO, columns=("sentence_good", "sentence_bad"), file=file, url=url)


def _samples(pairs: int, *tables: list[dict[str, Any]]) -> Iterator[Sample]:
    for name, rows in zip(_FILES, tables, strict=True):
        phenomenon, *_, paradigm = name.split("/")  # A row's own `paradigm` is the same in twelve files.
        for index, row in enumerate(rows[:pairs]):
            yield Sample(
                f"{paradigm}/{index}",
                "",
                choices=(row["sentence_good"], row["sentence_bad"]),
                gold=0,
                categories={"phenomenon": phenomenon, "paradigm": paradigm},
            )


def _task(name: str, summary: str, pairs: int) -> Task:
    return Task(
        name,
        summary,
        tuple(map(_source, _FILES)),
        partial(_samples, pairs),
        scorer("acc_per_token"),
        method="rank",
        size=pairs * len(_FILES),
        use_chat=False,
        delimiter="",
        subtask_axis="paradigm",
        citation="Song et al. 2022, arXiv:2210.11689",
    )


TASKS = (
    _task("sling", "Chinese grammar, in minimal pairs", 1000),
    _task("sling-mini", "SLING, the first 50 pairs of each paradigm", 50),
)
