"""Retrieval by likelihood: in a block of pictures with a caption each, does the model pair them rightly?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from vlmeval.languages import tr
from vlmeval.records import Response, Sample
from vlmeval.scoring.likelihood import likeliest
from vlmeval.scoring.metrics import Score, Scorer, share

BLOCK = "block"
"""The key under which `Sample.extra` lists the ids of the items in its block, its own among them."""
TIED = "tied_pictures"

_ROUNDING = {"float32": 1e-4, "float16": 0.04, "bfloat16": 0.3}
"""How far another batch may move a caption's log-likelihood, for each square root of its tokens.

SmolVLM-256M with zeroed features moved by up to 2.3e-5 in float32, and 0.17 in bfloat16. float16 has three more bits.
"""


@dataclass(frozen=True)
class Retrieved(Score):
    """Its answer is the caption of the picture that was taken."""

    picture_of: str = ""
    """The id of the item whose picture was taken for this one's caption, if that was wrong."""
    caption_of: str = ""
    """The id of the item whose caption was taken for this one's picture, if that was wrong."""


def block_responses(ids: Sequence[str], rows: Sequence[Sequence[Response]], dtype: str) -> list[Response]:
    """A response for each item of a block. `rows` has each item's caption under each item's picture.

    Every item is ranked against all the others, so one failure is the failure of all.
    """
    own = [row[at] for at, row in enumerate(rows)]
    if failure := _failure(ids, rows):
        return [Response(one.prompt, error=failure.error, not_finite=failure.not_finite) for one in own]
    table = [tuple(one.loglikelihoods[0] for one in row) for row in rows]
    rounding = [_ROUNDING.get(dtype, _ROUNDING["float32"]) * math.sqrt(one.token_counts[0]) for one in own]
    # One caption that moves with the picture shows that the model looks, and the smallest difference then counts.
    if all(max(row) - min(row) <= most for row, most in zip(table, rounding, strict=True)):
        table = [(row[0],) * len(row) for row in table]
    return [replace(one, block=tuple(table)) for one in own]


def _failure(ids: Sequence[str], rows: Sequence[Sequence[Response]]) -> Response | None:
    for name, row in zip(ids, rows, strict=True):
        if failed := next((one for one in row if one.error), None):
            return failed
        # A larger picture may leave room for less of the caption, and a shorter text is likelier.
        counts = {one.token_counts[0] for one in row}
        if len(counts) > 1 or 0 in counts:
            return Response(error=tr("The caption of item {id} does not fit the context beside each picture.", id=name))
    return None


def _without_prior(row: Sequence[float]) -> list[float]:
    """Less the caption's log mean probability over the pictures. Otherwise short and common captions would win."""
    gaps = [value - max(row) for value in row]
    prior = math.log(sum(map(math.exp, gaps)) / len(gaps))
    return [gap - prior for gap in gaps]


def _score(sample: Sample, response: Response) -> Score:
    ids = sample.extra[BLOCK]
    chance = 1 / len(ids)
    if response.error:
        return Score({"picture_for_caption": 0, "caption_for_picture": 0, "chance": chance}, None)
    own = ids.index(sample.id)
    pictures = likeliest(response.block[own])
    captions = likeliest([_without_prior(row)[own] for row in response.block])
    counts = {
        "picture_for_caption": (own in pictures) / len(pictures),
        "caption_for_picture": (own in captions) / len(captions),
        "chance": chance,
        TIED: int(len(pictures) > 1),
    }
    picture_of, caption_of = ("" if own in taken else ids[taken[0]] for taken in (pictures, captions))
    return Retrieved(counts, "", picture_of=picture_of, caption_of=caption_of)


def _with_answers(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
    captions = {sample.id: sample.references[0] for sample in samples}
    return [
        replace(score, answer=captions[score.picture_of or sample.id]) if isinstance(score, Retrieved) else score
        for sample, score in zip(samples, scores, strict=True)
    ]


def taken_instead(score: Score, samples: Mapping[str, Sample]) -> tuple[str, str]:
    """The digest of the picture, and the caption, that were wrongly taken. Each is empty if none was."""
    if not isinstance(score, Retrieved):
        return "", ""
    picture = score.picture_of and samples[score.picture_of].pictures[0].digest
    return picture, score.caption_of and samples[score.caption_of].references[0]


_PICTURE = "The share of captions that are likelier under their own picture than under the others of its block."
_CAPTION = "The share of pictures that raise their own caption's likelihood more than the others' of its block."
RETRIEVAL = Scorer(
    _score,
    (
        share("picture_for_caption", _PICTURE, chance="chance", only_chance=True),
        share("caption_for_picture", _CAPTION, chance="chance", only_chance=True, has_baseline=True, compared=True),
    ),
    _with_answers,
)
