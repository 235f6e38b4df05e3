"""A scored task as its lines in samples/."""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import asdict

from vlmeval.analysis import unparsed
from vlmeval.analysis.estimates import finite
from vlmeval.analysis.item_values import are_graded, grading_metric, item_values
from vlmeval.analysis.scored import Scored
from vlmeval.records import Response
from vlmeval.scoring.metrics import Score, marks_of
from vlmeval.scoring.retrieval import taken_instead
from vlmeval.store.results import MadeUp, Outcome, SampleLine


def status(response: Response, score: Score) -> Literal["ok", "unparsed", "error"]:
    if response.error:
        return "error"
    return "unparsed" if score.answer is None else "ok"


def unparsed_cause(scored: Scored, index: int) -> str:
    """Empty if the reply was read. Where a judge's verdict was not, the reply is not to blame."""
    response, score = scored.responses[index], scored.scores[index]
    if status(response, score) != "unparsed":
        return ""
    is_reply = scored.header.protocol.has_replies and not (response.review and scored.header.judged)
    return unparsed.cause(scored.samples[index], response, score) if is_reply else ""


def sample_lines(scored: Scored, headline: str) -> Iterator[SampleLine]:
    marks = marks_of(scored.scorer, scored.scores)
    metric, values = _graded(scored, headline)
    by_id = {sample.id: sample for sample in scored.samples} if scored.header.protocol.block else {}
    for index, sample in enumerate(scored.samples):
        picture_taken, caption_taken = taken_instead(scored.scores[index], by_id)
        prompt = scored.responses[index].prompt or sample.prompt
        question = sample.prompt + sample.lead_in
        yield SampleLine(
            sample.id,
            **asdict(_outcome(scored, index)),
            prompt=prompt,
            references=sample.answers,
            present=scored.scores[index].present,
            question="" if question == prompt else question,
            choices=tuple(sample.choices),
            pictures=[picture.digest for picture in sample.pictures],
            categories=dict(sample.categories),
            cluster="" if sample.cluster == sample.id else str(sample.cluster),
            mark=marks[index],
            value=values[index],
            metric="" if values[index] is None else metric,
            gold=int(sample.gold or 0) if sample.choices else None,
            picture_taken=picture_taken,
            caption_taken=caption_taken,
            controls={name: _outcome(control, index) for name, control in scored.controls.items()},
        )


def _graded(scored: Scored, headline: str) -> tuple[str, list[float | None]]:
    """A metric's name, and each item's value of it."""
    if headline in scored.metrics:
        metric = grading_metric(scored, scored.metrics[headline])
        if are_graded(scored, metric, values := item_values(scored, metric)):
            return metric.name, values
    return "", [None] * len(scored.samples)


def _outcome(scored: Scored, index: int) -> Outcome:
    response, score = scored.responses[index], scored.scores[index]
    by_likelihood = not scored.header.protocol.has_replies
    extraction = None if by_likelihood else score.extraction
    return Outcome(
        status=status(response, score),
        loglikelihoods=response.loglikelihoods if by_likelihood else None,
        response=None if by_likelihood else response.text,
        answer="" if response.block else score.answer or "",  # Retrieval has `picture_taken`.
        span=_in_text(response, extraction.span) if extraction and extraction.span else None,
        step=extraction.step if extraction and extraction.span else "",
        unread=unparsed_cause(scored, index),
        made_up=[MadeUp(name=claim.name, span=_in_text(response, claim.span)) for claim in score.made_up],
        error=response.error,
        cut_off=response.cut_off,
        truncated=response.truncated,
        review=response.review.text if response.review else "",
        sampled=[one.text for one in response.sampled],
        scores={name: finite(count) for name, count in score.counts.items()},
    )


def _in_text(response: Response, span: tuple[int, int]) -> tuple[int, int]:
    """From a place in the reply to one in the whole text, which has the thinking before it."""
    thinking, end_mark, _ = response.text.rpartition("</think>")
    offset = response.text.index(response.reply, len(thinking + end_mark))
    return span[0] + offset, span[1] + offset
