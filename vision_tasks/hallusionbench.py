"""HallusionBench: illusions and edited figures. The authors' aAcc, fAcc and qAcc, read without a judge."""

from collections.abc import Iterator
from dataclasses import replace

from vision_tasks.common import Rows, lmms, question, yes_or_no
from vlmeval import Sample, Task, scorer

_PLACE = ("category", "subcategory", "set_id", "figure_id", "question_id")
_BY_FIGURE = "The share of figures with every question right."
_BY_QUESTION = "The share of questions right on every version of their figure."


def samples(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        place = [str(row[name]) for name in _PLACE]
        category, subcategory, set_id, figure, asked = place
        answer = {"1": "yes", "0": "no"}[str(row["gt_answer"])]
        sample = question("/".join(place), row["question"], row, [answer], category=category, subcategory=subcategory)
        figures = f"{category}/{subcategory}/{set_id}"  # A set is one figure and its edited versions.
        yield replace(yes_or_no(sample), group=figures, cluster=figures, extra={"figure": figure, "asked": asked})


TASK = Task(
    "hallusionbench",
    "Illusions and edited figures",
    (lmms("HallusionBench", "image", *_PLACE, "question", "gt_answer"),),
    samples,
    scorer("yes_no")
    .with_groups("figure_accuracy", lambda sample: (sample.group, sample.extra["figure"]), _BY_FIGURE)
    .with_groups("question_accuracy", lambda sample: (sample.group, sample.extra["asked"]), _BY_QUESTION),
    size=951,
    max_new_tokens=128,
    as_reply=True,
    citation="Guan et al. 2024, arXiv:2310.14566",
)
