"""The scorer of captions: our headline, with the published metrics beside it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from vlmeval.records import Response, Sample
from vlmeval.scoring.captions.meteor import METEOR, meteor_counts
from vlmeval.scoring.captions.net_recall import NET_RECALL, net_recalls
from vlmeval.scoring.captions.overlap import bleu_metric, cider_metric, ciders, overlap_counts, rouge_l
from vlmeval.scoring.captions.words import are_split, given_words, tokenise
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.writing_systems import script_of

__all__ = ["CAPTION", "fitted_to", "rouge_l", "tokenise"]

_BY_WORDS = "_words"
_MOST_UNCUT = 0.01  # As a share of the references.


def _references(sample: Sample, reply: str, cut: Callable[[str], str]) -> list[str]:
    """Where a picture has references in two languages, those in the reply's. The others would halve its score."""
    scripts = list(map(script_of, sample.references))
    own = script_of(reply)
    if own not in scripts:
        return list(map(cut, sample.references))
    return [cut(text) for text, script in zip(sample.references, scripts, strict=True) if script in (own, "")]


def _texts(
    samples: Sequence[Sample], scores: Sequence[Score], cut: Callable[[str], str]
) -> tuple[list[str], list[list[str]]]:
    """The captions, and each one's references."""
    replies = [score.answer or "" for score in scores]
    references = [_references(sample, reply, cut) for sample, reply in zip(samples, replies, strict=True)]
    return list(map(cut, replies)), references


def _score(sample: Sample, response: Response) -> Score:
    caption = tokenise(response.reply)
    counts = overlap_counts(caption, _references(sample, response.reply, tokenise))
    return Score(counts, response.reply.strip() if caption else None)


def _finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
    captions, references = _texts(samples, scores, tokenise)
    pictures = [sample.cluster or sample.id for sample in samples]
    net = net_recalls(pictures, [sample.prompt for sample in samples], captions, references)
    # Several rows of one picture are no corpus either.
    cider = ciders(captions, references) if len(set(pictures)) > 1 else [math.nan] * len(scores)
    return [
        score.adding({**ours, "cider": theirs, **counts})
        for score, ours, theirs, counts in zip(scores, net, cider, meteor_counts(captions, references), strict=True)
    ]


_BLEU = "The overlap of runs of words with the references. A Chinese character is a word."
_METRICS = (
    NET_RECALL,
    cider_metric(
        needs="more than one picture",
        description="Agreement with the references, giving rare words more weight. A Chinese character is a word.",
    ),
    *(bleu_metric(order, description=_BLEU) for order in (4, 3, 2, 1)),
    Metric.mean(
        "rouge_l",
        kind="fraction",
        description="The longest sequence of words shared with the reference. It is an overlap, and no accuracy. "
        "A Chinese character is a word.",
    ),
    METEOR,
)
CAPTION = Scorer(_score, _METRICS, _finish, marked_by="").in_one_language()

_CUT = "replies that are cut into words with spaces, as the references are"
_ON_WORDS = "On the words between the file's spaces."
_WORD_METRICS = (
    cider_metric(
        _BY_WORDS,
        needs=_CUT,
        description="CIDEr on the words between the file's spaces. It compares with a paper's only if one program cut "
        "both the replies and the references.",
    ),
    bleu_metric(4, _BY_WORDS, needs=_CUT, description=_ON_WORDS),
    Metric.mean(f"rouge_l{_BY_WORDS}", kind="fraction", needs=_CUT, description=_ON_WORDS),
)


def fitted_to(samples: Sequence[Sample], scorer: Scorer) -> Scorer:
    """Where Chinese references come cut into words, add the figures that papers give on those words.

    They have names of their own, so no table or comparison can mix them with those on characters.
    """
    if not are_split((text for sample in samples for text in sample.references), _MOST_UNCUT):
        return scorer

    def finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
        scores = scorer.finish(samples, scores) if scorer.finish else scores
        return [score.adding(counts) for score, counts in zip(scores, _by_words(samples, scores), strict=True)]

    return replace(scorer, metrics=(*scorer.metrics, *_WORD_METRICS), finish=finish)


def _by_words(samples: Sequence[Sample], scores: Sequence[Score]) -> list[dict[str, float]]:
    """An uncut reply would be one long word that matches nothing. So with such replies nothing is measured."""
    captions, references = _texts(samples, scores, given_words)
    is_in_language = not math.isnan(scores[0].counts["length"])
    if not is_in_language or not are_split(captions):
        return [dict.fromkeys([*overlap_counts("", [""], _BY_WORDS), f"cider{_BY_WORDS}"], math.nan)] * len(scores)
    return [
        {**overlap_counts(caption, texts, _BY_WORDS), f"cider{_BY_WORDS}": cider}
        for caption, texts, cider in zip(captions, references, ciders(captions, references), strict=True)
    ]
