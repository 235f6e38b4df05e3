"""SugarCrepe: is the true caption likelier than a slightly false one? Ranking them so is our protocol."""

from collections.abc import Iterator
from dataclasses import replace

from vision_tasks import coco_caption
from vision_tasks.common import Rows, question
from vlmeval import Sample, Source, Task, scorer

_SUBSETS = ("add_att", "add_obj", "replace_att", "replace_obj", "replace_rel", "swap_att", "swap_obj")
_REPO = "RAIVNLab/sugar-crepe"
_COMMIT = "0047054b243992f0fad63d6f64f7544862daf846"


def _source(subset: str) -> Source:
    file = f"data/{subset}.json"
    return Source(_REPO, file=file, url=f"https://raw.githubusercontent.com/{_REPO}/{_COMMIT}/{file}")


def _tidied(caption: str) -> str:
    """A model wrote the false captions, and their capitals and full stops would give them away."""
    text = " ".join(caption.split()).rstrip(". ")
    return f"{text[:1].upper()}{text[1:]}."


def samples(pictures: Rows, *files: Rows) -> Iterator[Sample]:
    by_name = {row["question_id"]: row for row in pictures}
    for subset, [pairs] in zip(_SUBSETS, files, strict=True):  # A file is one object, from ids to pairs.
        for number, pair in pairs.items():
            if row := by_name.get(pair["filename"]):  # A copy may lack some pictures, and the run is then partial.
                sample = question(f"{subset}/{number}", coco_caption.PROMPT, row, [], subset=subset)
                yield replace(sample, choices=(_tidied(pair["caption"]), _tidied(pair["negative_caption"])), gold=0)


TASK = Task(
    "sugarcrepe",
    "A true caption against a false one",
    (*coco_caption.TASK.sources, *map(_source, _SUBSETS)),
    samples,
    scorer("acc_per_token"),
    method="rank",
    size=7511,
    as_reply=True,
    citation="Hsieh et al. 2023, arXiv:2306.14610",
    notes=("Language alone wins many of these pairs. --control wrong-picture or --blind shows what the picture adds.",),
)
