"""Visual Spatial Reasoning: is a statement about two objects true? The authors give no prompt, so this one is ours."""

from collections.abc import Iterator

from vision_tasks.common import Rows, question, yes_or_no
from vlmeval import Sample, Source, Task, scorer

_COLUMNS = ("caption", "label", "relation", "image_link")


def samples(rows: Rows) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        prompt = f"{row['caption']}\nIs this statement about the image true? Answer yes or no."
        yield yes_or_no(question(index, prompt, row, ["yes" if int(row["label"]) else "no"], relation=row["relation"]))


TASK = Task(
    "vsr",
    "Spatial relations, true or false",
    (Source("cambridgeltl/vsr_random", columns=_COLUMNS, pictures=("image",), file="test.jsonl", links="image_link"),),
    samples,
    scorer("yes_no"),
    size=2195,
    max_new_tokens=16,
    as_reply=True,
    citation="Liu, Emerson and Collier 2023, arXiv:2205.00363",
)
