"""CHAIR (Rohrbach et al. 2018), adapted to read Chinese too: the objects that a description makes up, and finds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.text import CJK
from vlmeval.scoring.file_metrics import DESCRIBE, DESCRIPTION_TOKENS, FileMetric
from vlmeval.scoring.metrics import MOST_FOREIGN, Claim, Metric, Score, Scorer, unless_foreign
from vlmeval.scoring.net_shares import Description, net_counts, net_metric
from vlmeval.scoring.objects.mentions import mentions
from vlmeval.scoring.objects.names import Meanings, ObjectList, coco, own_list
from vlmeval.scoring.writing_systems import script_of

# Keys of `Sample.extra`.
LABELS = "objects"
"""It is absent where a picture is not labelled, and an empty list where it is labelled and holds nothing."""
OWN_LIST = "object_list"

_LANGUAGE = "replies in Chinese or English, and a name for every listed object in their language"
_WORD = re.compile(rf"[{CJK}]|[^\W{CJK}][^\s{CJK}，。、；：！？]*")


@dataclass(frozen=True)
class _Described(Score):
    named: frozenset[str] = frozenset()
    """All that its mentions may mean."""
    wanted: tuple[Meanings, ...] = ()


def object_list(sample: Sample) -> ObjectList:
    return own_list(sample.extra[OWN_LIST]) if OWN_LIST in sample.extra else coco()


def _present(sample: Sample, known: ObjectList) -> list[Meanings]:
    """The labelled objects, and those in the references. A vague name adds nothing beside an exact one."""
    named = []
    for label in sample.extra.get(LABELS, ()):
        named.append(known.labelled(label))
        if not named[-1]:
            raise VlmevalError(
                "Item {id} is labelled {label}, which is not in the list of objects.", id=sample.id, label=label
            )
    named += [mention.objects for text in sample.references for mention in mentions(text, known)]
    present: list[Meanings] = []
    for objects in sorted(named, key=len):
        if not _among(objects, present):
            present.append(objects)
    return present


def _among(objects: Meanings, present: list[Meanings]) -> Meanings:
    """The one that such a name would mean, if any."""
    return next((there for name in objects for there in present if name in there), ())


def _score(sample: Sample, response: Response) -> Score:
    known = object_list(sample)
    reply = response.reply
    is_empty = not _WORD.search(reply)
    present = _present(sample, known)
    read = mentions(reply, known)
    said = [one for one in read if one.is_sure or _among(one.objects, present)]
    counts = {
        "found": len({_among(mention.objects, present) for mention in said} - {()}),
        "present": len(present),
        "length": len(_WORD.findall(reply)),
    }
    made_up: tuple[Claim, ...] = ()
    if LABELS in sample.extra:  # Captions leave out much that is there, so they cannot show that a mention is false.
        made_up = tuple(Claim(one.objects[0], one.span) for one in said if not _among(one.objects, present))
        counts |= {
            "labelled": 1,
            "chair_s": int(bool(made_up) or is_empty),  # An empty or failed description is no faithful one.
            "false_mentions": len(made_up),
            "mentions": len(said),
        }
    answer = ", ".join(dict.fromkeys(reply[slice(*mention.span)] for mention in said)) if not is_empty else None
    return _Described(
        counts,
        answer,
        made_up=made_up,
        present=tuple(objects[0] for objects in present),
        named=frozenset(name for mention in read for name in mention.objects),
        wanted=tuple(present),
    )


def _finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
    described = [score for score in scores if isinstance(score, _Described)]
    anywhere = {objects for score in described for objects in score.wanted}
    items = []
    for sample, score in zip(samples, described, strict=True):
        said = None if score.answer is None else {objects for objects in anywhere if score.named.intersection(objects)}
        items.append(Description(sample.cluster or sample.id, sample.prompt, said, [score.wanted]))
    return [score.adding(counts) for score, counts in zip(scores, net_counts(_NET.name, items), strict=True)]


def _is_unreadable(reply: str, sample: Sample) -> bool:
    script = script_of(reply)
    return bool(script and object_list(sample).unnamed_in(script))


def _metric(name: str, of: str, per: str, description: str, **options: Any) -> Metric:
    return Metric.mean(name, of, per, description=description, needs_language=_LANGUAGE, **options)


_CHAIR_S = _metric(
    "chair_s",
    "chair_s",
    "labelled",
    "The share of descriptions that name an absent object, or are empty. Lower is better.",
    higher_is_better=False,
    rewards_silence=True,
    only="labelled",
    needs="labelled objects, in a column objects: captions leave out too much to show that an object is made up",
)
_CHAIR_I = _metric(
    "chair_i",
    "false_mentions",
    "mentions",
    "The share of named objects that are absent. Lower is better.",
    higher_is_better=False,
    rewards_silence=True,
    only="labelled",
    needs="a mention of an object",
)
_RECALL = _metric(
    "recall",
    "found",
    "present",
    "The share of the pictures' objects that are named.",
    needs="a listed object in the labels or the references",
    has_baseline=True,
)
_NET = net_metric(
    "net_object_recall",
    description="The share of a picture's objects that are named, less the share that the model's descriptions of "
    "other pictures name. A model that does not look gets 0.",
    needs="several pictures with listed objects that are asked one question",
    needs_language=_LANGUAGE,
    compared=True,  # Saying less lowers chair_s, and saying everything raises recall.
)
_LENGTH = _metric(
    "length",
    "length",
    "n",
    "Words in a description. Each Chinese character counts as one.",
    kind="number",
    higher_is_better=None,
)


def _fitted(samples: Sequence[Sample], scorer: Scorer) -> Scorer:
    """With no labels, nothing charges for naming everything. So the headline is one that gains nothing by it."""
    if any(LABELS in sample.extra for sample in samples):
        return scorer
    return replace(scorer, metrics=(_NET, _RECALL, _CHAIR_S, replace(_CHAIR_I, needs=_CHAIR_S.needs), _LENGTH))


_SCORER = Scorer(_score, (_CHAIR_S, _CHAIR_I, _RECALL, _NET, _LENGTH), _finish, marked_by="chair_s")
METRICS = [
    FileMetric(
        "chair",
        unless_foreign(_SCORER, _is_unreadable, MOST_FOREIGN),
        answers="prose",
        columns=(LABELS, "gt_object", "物体"),
        prompts=DESCRIBE,
        reply_tokens=DESCRIPTION_TOKENS,
        fit=_fitted,
    )
]
