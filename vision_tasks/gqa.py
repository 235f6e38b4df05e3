"""GQA: compositional questions made from scene graphs."""

import string
from collections.abc import Iterator

from vision_tasks.common import SHORT, Rows, lmms, question, right_if
from vlmeval import Sample, Task, scorer


def samples(rows: Rows, images: Rows) -> Iterator[Sample]:
    by_id = {image["id"]: image for image in images}
    for index, row in enumerate(rows):
        types = row.get("types") or {}
        kinds = {"structure": types.get("structural"), "subject": types.get("semantic")}
        yield question(row.get("id", index), row["question"] + SHORT, by_id[row["imageId"]], [row["answer"]], **kinds)


def _official(sample: Sample, reply: str) -> bool:
    """lmms-eval ignores case and ASCII punctuation."""
    unpunctuated = str.maketrans("", "", string.punctuation)
    return reply.lower().translate(unpunctuated) == sample.references[0].lower().translate(unpunctuated)


TASK = Task(
    "gqa",
    "Compositional questions about scenes",
    (
        lmms("GQA", "testdev", "imageId", "question", "answer", config="testdev_balanced_instructions", pictures=()),
        lmms("GQA", "testdev", "id", config="testdev_balanced_images"),
    ),
    samples,
    scorer("short_answer").with_official(right_if("accuracy", _official)),
    size=12_578,
    max_new_tokens=16,
    citation="Hudson and Manning 2019, arXiv:1902.09506",
)
