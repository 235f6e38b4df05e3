"""How a user's open questions are scored: by `match`, or by an overlap where an answer is too long to be matched."""

from collections.abc import Sequence
from dataclasses import replace

from vlmeval.records import Response, Sample
from vlmeval.scoring.captions import rouge_l, tokenise
from vlmeval.scoring.extraction.cutting import without_prompt
from vlmeval.scoring.matching import MATCH, can_be_matched, cannot_read
from vlmeval.scoring.metrics import Metric, Score, Scorer, unless_foreign
from vlmeval.scoring.open_ended import EXACT_MATCH

MATCH_AND_EXACT = Scorer(
    lambda sample, response: MATCH.score(sample, response).adding(EXACT_MATCH.score(sample, response).counts),
    MATCH.metrics + EXACT_MATCH.metrics,
)
LONG, _SHORT = "long_answers", "short_answers"
"""The counts of items that get an overlap, and of those that are matched."""
_MOST_FOREIGN = 0.5  # Small models stray into another language now and then, and those replies are unparsed.


def fitted_to(samples: Sequence[Sample], scorer: Scorer) -> Scorer:
    """A scorer that leads with `match`, for these items."""
    return unless_foreign(_with_overlap(samples, scorer), cannot_read, _MOST_FOREIGN)


def _with_overlap(samples: Sequence[Sample], scorer: Scorer) -> Scorer:
    """Whichever kind of answer is commoner gives the headline."""
    long = sum(not can_be_matched(sample) for sample in samples)
    if not long:
        return scorer

    def score(sample: Sample, response: Response) -> Score:
        matched = scorer.score(sample, response)
        if can_be_matched(sample):
            return matched.adding({_SHORT: 1})
        counts = {name: count for name, count in matched.counts.items() if name != "match"}
        reply = tokenise(without_prompt(response.reply, sample.prompt))
        counts["rouge_l"] = rouge_l(reply, list(map(tokenise, sample.answers)))
        return Score(counts | {LONG: 1}, response.reply.strip() or None)

    # A wrong sentence may overlap more than a right word, so a higher overlap is not called better.
    overlap = Metric.mean("rouge_l", per=LONG, only=LONG, kind="fraction", higher_is_better=None)
    both = [Metric.mean("match", per=_SHORT, only=_SHORT), overlap]
    leading = both[::-1] if long > len(samples) / 2 else both
    return replace(scorer, score=score, metrics=(*leading, *scorer.metrics[1:]), marked_by="match")
