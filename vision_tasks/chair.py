"""CHAIR: objects that a description names but the picture lacks. Saying little scores well, so read recall too."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace

from vision_tasks.common import Rows, question
from vlmeval import Metric, Response, Sample, Score, Scorer, Source, Task, scorer

# The authors' word list has no licence, so it is read from their repository and not shipped.
WORDS = Source(
    "LisaAnne/Hallucination",
    file="data/synonyms.txt",
    url="https://raw.githubusercontent.com/LisaAnne/Hallucination/6e4d33c4bedf6dfcd24c61bf527f40714717be47/data/synonyms.txt",
)
_IRREGULAR = (("men", "man"), ("children", "child"), ("mice", "mouse"), ("geese", "goose"), ("oxen", "ox"))
_PLURALS = (*_IRREGULAR, ("s", ""), ("es", ""), ("ies", "y"), ("ves", "fe"), ("ves", "f"))
# A first word that names no object of its own here, and two phrases that name none at all.
_QUALIFIER = re.compile(
    r"\b(?:(?:baby|adult) (?=(?:bird|cat|dog|horse|sheep|cow|elephant|bear|zebra|giraffe|animal|cub)s?\b)"
    r"|passenger (?=(?:jet|train)s?\b)|home plates?\b|train tracks?\b)"
)


def samples(rows: Rows, words: Rows) -> Iterator[Sample]:
    extra = {"words": "\n".join(line["text"] for line in words)}
    for row in rows:
        sample = question(row["question_id"], "Please describe this image in detail.", row, row["gt_object"])
        yield replace(sample, extra=extra)


@functools.cache
def _objects_by_word(word_list: str) -> dict[str, str]:
    """Each line of the list is an object's name, and then other words for it."""
    objects = {}
    for line in word_list.splitlines():
        words = [word.strip() for word in line.split(",")]
        for word in words:
            objects[word] = words[0]
    return objects


def mentioned(caption: str, word_list: str) -> list[str]:
    """By the published rule, the object that each mention names, repeats included. Two-word names come first."""
    known = _objects_by_word(word_list)

    def singular(phrase: str) -> str | None:
        """The phrase as the list has it, if it has."""
        if phrase in known:
            return phrase
        for plural_ending, ending in _PLURALS:
            if phrase.endswith(plural_ending):
                form = phrase.removesuffix(plural_ending) + ending
                if form in known:
                    return form
        return None

    words = re.findall(r"\w+(?:-\w+)*|\S", _QUALIFIER.sub("", caption.lower()))
    found = []
    while words:
        if len(words) > 1 and (pair := singular(" ".join(words[:2]))):
            found.append(pair)
            del words[:2]
        elif single := singular(words.pop(0)):
            found.append(single)
    if "toilet" in found:  # Its seat is not a chair.
        found = [word for word in found if word != "seat"]
    return [known[word] for word in found]


def published_score(sample: Sample, response: Response) -> Score:
    objects = mentioned(response.reply, sample.extra["words"])
    false = [name for name in objects if name not in sample.references]
    counts = {
        # A failed or empty description must not count as a faithful one.
        "chair_s": int(bool(false) or not response.reply.strip()),
        "false_mentions": len(false),
        "mentions": len(objects),
        "found": len(set(objects) & set(sample.references)),
        "present": len(set(sample.references)),
        "length": len(response.reply.split()),
    }
    return Score(counts, response.reply.strip() or None)


def score(sample: Sample, response: Response) -> Score:
    """The references here are labels, and no captions."""
    return _OURS.score(replace(sample, references=(), extra={"objects": sample.references}), response)


_OURS = scorer("chair")
_NEEDS = "English replies that name an object"
_PUBLISHED = (
    Metric.mean("chair_s", higher_is_better=False, needs=_NEEDS),
    Metric.mean("chair_i", "false_mentions", "mentions", higher_is_better=False, needs=_NEEDS),
    Metric.mean("recall", "found", "present", needs=_NEEDS),
    Metric.mean("length", kind="number", higher_is_better=None, needs=_NEEDS),
)
TASK = Task(
    "chair",
    "Hallucinated objects in descriptions",
    (Source("tsunghanwu/mscoco_chair", columns=("question_id", "gt_object"), pictures=("image",)), WORDS),
    samples,
    replace(_OURS, score=score).with_official(Scorer(published_score, _PUBLISHED).in_one_language()),
    size=500,
    max_new_tokens=2048,
    citation="Rohrbach et al. 2018, arXiv:1809.02156",
)
