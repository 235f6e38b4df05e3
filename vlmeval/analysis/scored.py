"""Read a task's journal back, and score it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from vlmeval import notices
from vlmeval.analysis import duplicates, rescoring
from vlmeval.analysis.scorers import find_scorer, gives_stored_scores, is_in_doubt
from vlmeval.controls import CONTROLS
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.records import Response, Sample
from vlmeval.scoring.count_table import CountTable, numbered
from vlmeval.scoring.likelihood import likeliest, ranked
from vlmeval.scoring.metrics import Metric, Score, Scorer
from vlmeval.scoring.replies import REPLIES, REPLIES_FROM_ELSEWHERE
from vlmeval.scoring.retrieval import BLOCK, block_responses
from vlmeval.scoring.sampling import with_samples
from vlmeval.store.folder import Item, RunFolder
from vlmeval.store.format import TaskHeader
from vlmeval.store.journal import read_journal


class Unscorable(Exception):
    """The journal cannot give this task a score."""

    def __init__(self, reason: Notice) -> None:
        super().__init__(tr(reason))
        self.reason = reason


class ScorerMissing(Unscorable):
    """The task came from a pack or a program that is not here."""


@dataclass(frozen=True)
class Scored:
    """A task's items, with a response and a score for each."""

    header: TaskHeader
    scorer: Scorer
    samples: list[Sample]
    responses: list[Response]
    scores: list[Score]
    controls: dict[str, "Scored"] = field(default_factory=dict)
    """The same items under each control, by its name."""
    vocabulary: int | None = None
    """How many tokens the model has."""

    @property
    def everything(self) -> range:
        return range(len(self.samples))

    @property
    def metrics(self) -> dict[str, Metric]:
        return {metric.name: metric for metric in self.scorer.metrics}

    @cached_property
    def counts(self) -> CountTable:
        return CountTable(self.scores)

    @cached_property
    def cluster_numbers(self) -> np.ndarray:
        return numbered(sample.cluster for sample in self.samples)

    @cached_property
    def picture_numbers(self) -> np.ndarray:
        """Which picture each item shows, or -1 if it does not show just one."""
        digests = [sample.pictures[0].digest if len(sample.pictures) == 1 else None for sample in self.samples]
        return numbered([None, *digests])[1:] - 1

    @cached_property
    def failures(self) -> int:
        return sum(bool(response.error) for response in self.responses)

    @property
    def shares_ties(self) -> bool:
        """Otherwise it is a benchmark or lm-eval's YAML, whose score is the published one."""
        return bool(self.header.file) or self.header.ranked_replies

    def is_shared_tie(self, index: int) -> bool:
        """No one choice is then the item's answer."""
        return self.shares_ties and len(likeliest(self.responses[index].loglikelihoods)) > 1

    def described(self) -> "Scored":
        """The same replies, scored by what they are like."""
        scorer = REPLIES_FROM_ELSEWHERE if self.header.protocol.method == "predictions" else REPLIES
        return replace(self, scorer=scorer, scores=scorer.score_all(self.samples, self.responses), controls={})

    def with_protocol(self, **changes: object) -> "Scored":
        """To set aside a difference in signatures that does not matter to a comparison."""
        protocol = msgspec.structs.replace(self.header.protocol, **changes)
        return replace(self, header=msgspec.structs.replace(self.header, protocol=protocol))

    def without(self, ids: Collection[str]) -> "Scored":
        """Less these items, under its controls too."""
        if not ids:
            return self
        rest = self.only([index for index, sample in enumerate(self.samples) if sample.id not in ids])
        return replace(rest, controls={name: control.without(ids) for name, control in self.controls.items()})

    def only(self, members: Sequence[int]) -> "Scored":
        """These items in this order, without the controls."""
        return replace(
            self,
            samples=[self.samples[index] for index in members],
            responses=[self.responses[index] for index in members],
            scores=[self.scores[index] for index in members],
            controls={},
        )


KnownSamples = dict[tuple[str, str], list[Sample]]
"""By a task's name and the hash of its data."""


def score_task(
    folder: RunFolder, name: str, scorer: Scorer | None = None, metric: str = "", known: KnownSamples | None = None
) -> Scored:
    """By `scorer`, or by one of `rescoring.METRICS`, or else as the folder says.

    A comparison passes `known`, which is added to, and gets no controls.
    """
    header = folder.header(name)
    items = folder.items(name, (known or {}).get((name, header.protocol.data), ()))
    journal = read_journal(folder.journal_path(name))
    _require_answers(header, items, journal)
    samples = [item.sample for item in items]
    if known is not None:
        known[name, header.protocol.data] = samples
    responses = [_with_sampled(item, journal) for item in items]
    if header.protocol.block:
        responses = _by_block(items, journal, str(header.settings.get("dtype")))

    if metric := metric or header.rescored_by:
        header, samples, scorer = rescoring.rescored(header, samples, metric)
    samples = duplicates.clustered(samples, asked_elsewhere=header.protocol.method == "predictions")
    must_check = scorer is None and is_in_doubt(header)
    scorer = scorer or find_scorer(header)
    if scorer is None:
        not_installed = notices.NOT_INSTALLED(version=header.protocol.version, task=name)
        raise ScorerMissing(notices.OWN_SCORER() if header.scorer_from == "program" else not_installed)
    if header.file:
        samples, scorer = rescoring.fitted_to_file(header, samples, scorer)
    if header.ranked_replies:
        scorer = ranked(scorer)
    if drawn := len(items[0].keys.sampled):
        scorer = with_samples(scorer, drawn, verified=header.protocol.verifier is not None)
    if must_check and not gives_stored_scores(scorer, samples, responses, folder, name):
        raise ScorerMissing(notices.OWN_SCORER())

    controls = {}
    for control in dict.fromkeys(control for item in items for control in item.keys.controls if known is None):
        keys = [item.keys.controls.get(control, item.keys.key) for item in items]
        without = [_response(item, key, journal) for item, key in zip(items, keys, strict=True)]
        as_asked = [CONTROLS[control].as_scored(sample) for sample in samples]
        controls[control] = Scored(header, scorer, as_asked, without, scorer.score_all(as_asked, without))
    scores = scorer.score_all(samples, responses)
    return Scored(header, scorer, samples, responses, scores, controls, folder.manifest().model.fact("vocabulary"))


def unanswered(*runs: Scored) -> set[str]:
    """The ids of the items on which no verdict may rest, as they failed in one of these runs.

    A failure says nothing of a model. Items that are scored together go together, or their group would be lost.
    """
    ids = set()
    for run in runs:
        if run.failures:
            failed = [sample for sample, response in zip(run.samples, run.responses, strict=True) if response.error]
            groups = {sample.group for sample in failed} - {""}
            ids |= {sample.id for sample in failed} | {sample.id for sample in run.samples if sample.group in groups}
    return ids


def _require_answers(header: TaskHeader, items: Sequence[Item], journal: Mapping[str, Response]) -> None:
    if missing := {key for item in items for key in item.keys.all() if key not in journal}:
        cause = header.failure or "The run did not finish."
        total = len({key for item in items for key in item.keys.all()})
        raise Unscorable(notices.ANSWERS_MISSING(cause=cause, count=len(missing), total=total))


def _by_block(items: Sequence[Item], journal: Mapping[str, Response], dtype: str) -> list[Response]:
    """Each item's response, with what its whole block gave."""
    by_picture = {item.sample.id: [journal[key] for key in item.keys.block] for item in items}
    responses: dict[str, Response] = {}
    for ids in {tuple(item.sample.extra[BLOCK]) for item in items}:
        by_caption = list(zip(*(by_picture[name] for name in ids), strict=True))
        responses.update(zip(ids, block_responses(ids, by_caption, dtype), strict=True))
    return [responses[item.sample.id] for item in items]


def _with_sampled(item: Item, journal: Mapping[str, Response]) -> Response:
    """The item's own response, which fails if any of its samples did."""
    response = _response(item, item.keys.key, journal)
    if not item.keys.sampled:
        return response
    sampled = tuple(_response(item, key, journal) for key in item.keys.sampled)
    error = next((one.error for one in (response, *sampled) if one.error), "")
    return replace(response, sampled=sampled, error=error)


def _response(item: Item, key: str, journal: Mapping[str, Response]) -> Response:
    """As a scorer takes it: with one log-likelihood for each choice, and with its review."""
    response = journal[key]
    if item.keys.choice_indices and not response.error:
        summed = np.full(len(item.sample.choices), -np.inf)
        np.logaddexp.at(summed, list(item.keys.choice_indices), response.loglikelihoods)
        spellings = sorted(zip(response.token_counts, item.keys.choice_indices, strict=False), reverse=True)
        fewest_tokens = {choice: count for count, choice in spellings}
        token_counts = tuple(count for _, count in sorted(fewest_tokens.items()))
        response = replace(response, loglikelihoods=tuple(summed.tolist()), greedy=(), token_counts=token_counts)
    if key in item.keys.reviews:
        review = journal[item.keys.reviews[key]]
        response = replace(response, review=review, error=response.error or review.error)
    return response
