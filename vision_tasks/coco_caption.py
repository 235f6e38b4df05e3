"""COCO captions, on the 2017 validation pictures. Papers often use the Karpathy split, and give 100 times `cider`."""

from collections.abc import Iterator

from vision_tasks.common import Rows, lmms, question
from vlmeval import Sample, Task, scorer

PROMPT = "Provide a one-sentence caption for the provided image."


def samples(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        yield question(row["question_id"], PROMPT, row, row["answer"])


TASK = Task(
    "coco_caption",
    "One-sentence captions",
    (lmms("COCO-Caption2017", "val", "question_id", "answer"),),
    samples,
    scorer("caption"),
    size=5000,
    captions=True,
    max_new_tokens=64,
    citation="Chen et al. 2015, arXiv:1504.00325",
)
