"""Read a task's journal back, and score it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vlmeval import catalog
from vlmeval.records import Response, Sample
from vlmeval.runs.folder import RunFolder
from vlmeval.runs.journal import read_journal
from vlmeval.runs.planning import Item
from vlmeval.scoring.likelihood import ranked
from vlmeval.scoring.metrics import Score, Scorer
from vlmeval.scoring.named import stored_scorer
from vlmeval.scoring.sampling import with_samples
from vlmeval.task import Task


class Unscorable(Exception):
    """The journal cannot give this task a score."""


class ScorerMissing(Unscorable):
    """The task came from a pack or a program that is not here."""


@dataclass(frozen=True)
class Scored:
    header: dict[str, Any]
    scorer: Scorer
    samples: list[Sample]
    responses: list[Response]
    scores: list[Score]
    blind: "Scored | None" = None


def score_task(folder: RunFolder, name: str, scorer: Scorer | None = None) -> Scored:
    header, items = folder.header(name), folder.items(name)
    journal = read_journal(folder.task_file(name, "responses.jsonl"))
    keys = {key for item in items for key in (item.key, item.blind, *item.sampled, *item.reviews.values()) if key}
    if missing := len(keys - journal.keys()):
        cause = header.get("failure", "The run did not finish.")
        raise Unscorable(f"{cause} {missing:,} of {len(keys):,} answers are missing; the same command resumes it.")
    scorer = scorer or _find_scorer(header)
    if header["ranked_replies"]:
        scorer = ranked(scorer)
    if items[0].sampled:
        scorer = with_samples(scorer, len(items[0].sampled), verified="verifier" in header["protocol"])
    samples = [item.sample for item in items]

    def scored(responses: list[Response]) -> Scored:
        return Scored(header, scorer, samples, responses, scorer.score_all(samples, responses))

    def whole(item: Item) -> Response:
        sampled = tuple(_response(item, key, journal) for key in item.sampled)
        error = next((one.error for one in sampled if one.error), "")
        response = _response(item, item.key, journal)
        return replace(response, sampled=sampled, error=response.error or error)

    seeing = scored([whole(item) for item in items])
    if not any(item.blind for item in items):
        return seeing
    return replace(seeing, blind=scored([_response(item, item.blind or item.key, journal) for item in items]))


def _find_scorer(header: dict[str, Any]) -> Scorer:
    if header["scorer"] and (shared := stored_scorer(header["scorer"])):
        return shared
    task = catalog.registered().get(header["name"])
    if isinstance(task, Task) and not header["scorer"] and task.version == header["protocol"]["version"]:
        return task.scorer
    raise ScorerMissing(f"Version {header['protocol']['version']} of the task {header['name']} is not installed.")


def _response(item: Item, key: str, journal: dict[str, Response]) -> Response:
    response = journal[key]
    if item.spelt and not response.error:
        summed = np.full(len(item.sample.choices), -np.inf)
        np.logaddexp.at(summed, list(item.spelt), response.loglikelihoods)
        response = replace(response, loglikelihoods=tuple(summed.tolist()), greedy=())
    if key in item.reviews:
        review = journal[item.reviews[key]]
        response = replace(response, review=review, error=response.error or review.error)
    return response
