"""MMStar: multiple choice that cannot be answered without the picture. The score is the authors' plain mean."""

import re
from collections.abc import Iterator

from vision_tasks.common import LETTER, Rows, lettered, question
from vlmeval import Sample, Source, Task, scorer

_COLUMNS = ("index", "question", "answer", "category", "l2_category")
_PHRASE = r"(?i:answer is|(?:correct|best) option is|choice is|i choose|i select|i pick|答案[是为]|选)"
_AFTER_PHRASE = "after a phrase"
# lmms-eval tries these forms in turn, and takes the last letter in the first form that occurs.
_OFFICIAL_FORMS = (
    r"^([A-D])(?![^\W\d_])",
    r"(?<![^\W\d_])([A-D])$",
    _AFTER_PHRASE,
    r"\(([A-D])\)",
    r"([A-D])\.",
    r"([A-D]):",
    r"([A-D])\)",
    r"([A-D])(?: |$)",
    r"([A-D])",
)


def _options(text: str) -> list[str]:
    """The options are inside the question, as `A: one, B: two` or as lines of `(A) one`."""
    found = dict(re.findall(r"(?:\(|\b)([A-D])(?:\)|:) (.*?)(?=, [B-D]: |\n|$)", text))
    options = [found.get(letter, "") for letter in "ABCD"]
    if not all(options):  # Some were not found, and the others must keep their letters.
        return options
    return [option for option in options if option != "nan"]


def samples(rows: Rows) -> Iterator[Sample]:
    for row in rows:
        prompt = row["question"].strip() + LETTER.removesuffix(".")
        kinds = {"category": row["category"], "subcategory": row["l2_category"]}
        options = _options(row["question"])
        while len(options) <= "ABCD".index(row["answer"]):  # The right letter must be among the choices.
            options.append("")
        yield lettered(question(row["index"], prompt, row, [row["answer"]], **kinds), options)


def official(sample: Sample, reply: str) -> str | None:
    text = reply.strip()
    for mark in ",.!?;:'\"":
        text = text.strip(mark)
    for form in _OFFICIAL_FORMS:
        if form == _AFTER_PHRASE:
            phrase = re.search(_PHRASE, text)
            rest = text[phrase.end() :] if phrase else ""
            found = list(dict.fromkeys(re.findall("[A-D]", rest)))  # A letter counts where it first occurs.
        else:
            found = re.findall(form, text.strip())
        if found:
            return found[-1]
    return None


TASK = Task(
    "mmstar",
    "Multiple choice that needs the picture",
    (Source("Lin-Chen/MMStar", split="val", columns=_COLUMNS, pictures=("image",)),),
    samples,
    scorer("choice").with_official(scorer("choice", official)),
    size=1500,
    max_new_tokens=128,
    as_reply=True,
    citation="Chen et al. 2024, arXiv:2403.20330",
)
