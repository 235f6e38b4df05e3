"""BLiMP: is an English sentence likelier than its ungrammatical twin? blimp.txt lists the paradigms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from vlmeval import Sample, Source, Task, scorer

_PARADIGMS = Path(__file__).with_name("blimp.txt").read_text(encoding="utf-8").split()
_COLUMNS = ("sentence_good", "sentence_bad", "linguistics_term")
_PAIRS = 1000  # In each paradigm. So the mean of the items is lm-eval's mean of the paradigms.


def _samples(paradigms: list[str], pairs: int, *tables: list[dict[str, Any]]) -> Iterator[Sample]:
    for paradigm, rows in zip(paradigms, tables, strict=True):
        for index, row in enumerate(rows[:pairs]):
            # The data has 13 terms, and the paper 12 phenomena.
            phenomenon = row["linguistics_term"].replace("s-selection", "argument_structure")
            yield Sample(
                f"{paradigm}/{index}",
                "",
                choices=(row["sentence_good"], row["sentence_bad"]),
                gold=0,
                categories={"phenomenon": phenomenon, "paradigm": paradigm},
            )


def _task(name: str, summary: str, paradigms: list[str], pairs: int = _PAIRS) -> Task:
    return Task(
        name,
        summary,
        tuple(Source("nyu-mll/blimp", paradigm, "train", _COLUMNS) for paradigm in paradigms),
        partial(_samples, paradigms, pairs),
        scorer("acc"),
        method="rank",
        size=pairs * len(paradigms),
        use_chat=False,
        subtask_axis="paradigm",
        citation="Warstadt et al. 2020, arXiv:1912.00582",
    )


TASKS = (
    _task("blimp", "English grammar, in minimal pairs", _PARADIGMS),
    _task("blimp-mini", "BLiMP, the first 50 pairs of each paradigm", _PARADIGMS, pairs=50),
    *(replace(_task(f"blimp_{name}", f"BLiMP: {name}", [name]), part_of="blimp") for name in _PARADIGMS),
)
