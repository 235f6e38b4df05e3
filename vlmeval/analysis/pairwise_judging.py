"""A judge compares two replies in both orders. A win counts only where both orders agree."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vlmeval import notices
from vlmeval.analysis.estimates import estimate
from vlmeval.analysis.reply_pairs import Match, ReplyPairs
from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.models.backend import Backend, ModelInfo
from vlmeval.notices import Notice
from vlmeval.records import Progress, Request, Response, dumps
from vlmeval.runs.jobs import Job
from vlmeval.runs.provenance import describe_model
from vlmeval.runs.resume import overwrite_or_move
from vlmeval.runs.runner import run_jobs
from vlmeval.runs.server_identity import KnownModel, recognise
from vlmeval.scoring import judging
from vlmeval.scoring.metrics import Metric, Score
from vlmeval.scoring.ratings import ratings
from vlmeval.scoring.statistics import Tally
from vlmeval.store.files import locked, read_json, read_record, write_file, write_record
from vlmeval.store.format import Fingerprint
from vlmeval.store.journal import Journal, read_journal
from vlmeval.store.outputs import JudgedItem, JudgedPair, Judgement
from vlmeval.store.results import Estimate, Interval

_OUTCOMES = (
    Metric.mean("first_wins"),
    Metric.mean("ties"),
    Metric.mean("second_wins"),
    Metric("second_share", lambda t: (t["second_wins"] + t["ties"] / 2) / t["n"], chance=lambda _: 0.5),
)
_FAULTS = (
    Metric("unreadable_verdicts", lambda t: t["unreadable"] / (2 * t["n"])),
    Metric("picks_first_shown", lambda t: t["picked_first"] / t["picks"], chance=lambda _: 0.5, trials="picks"),
    Metric.mean("orders_agree", "consistent", "both_read"),
    Metric("longer_reply_wins", lambda t: t["longer_won"] / t["unequal"], chance=lambda _: 0.5, trials="unequal"),
    Metric.mean("agrees_with_people", "agreed", "labelled"),
    Metric("agrees_where_decided", lambda t: t["agreed"] / t["decided"], chance=lambda _: 0.5, trials="decided"),
)

Verdicts = tuple[Response, Response]
"""The judge's answer with the replies in their own order, and with them swapped."""


def judge(pairs: ReplyPairs, backend: Backend, out: Path, overwrite: bool, progress: Progress) -> Judgement:
    info, verdicts = _ask(pairs.matches, backend, out, overwrite, progress)
    responses = [response for pair in verdicts for response in pair]
    # A request that failed is no tie.
    heard = [at for at, pair in enumerate(verdicts) if not any(response.error for response in pair)]
    pairs = replace(pairs, matches=[pairs.matches[at] for at in heard])
    verdicts = [verdicts[at] for at in heard]
    scores = list(map(_score, pairs.matches, verdicts))
    faults = _estimates(_FAULTS, pairs.matches, scores) if scores else {}
    found = [*judging.warnings(backend.info.name, pairs.models), *_warnings(faults, responses), *pairs.notices]
    return Judgement(
        judge=describe_model(info),
        pairs=list(_pair_results(pairs, scores)),
        faults=faults,
        errors=sum(bool(response.error) for response in responses),
        notices=found,
        items=list(_items(pairs, verdicts, scores)),
        ratings=_ratings(pairs, scores) if scores and len(pairs.players) > 2 else {},
    )


def _ask(
    matches: Sequence[Match], backend: Backend, out: Path, overwrite: bool, progress: Progress
) -> tuple[ModelInfo, list[Verdicts]]:
    """Verdicts are journalled in `out`, so that the same command resumes."""

    def both_orders(match: Match) -> tuple[Request, Request]:
        one, other = match.replies
        straight = judging.pair_request(match.turns, one, other)
        swapped = judging.pair_request(match.turns, other, one)
        return replace(straight, chat=backend.info.chat), replace(swapped, chat=backend.info.chat)

    requests = [both_orders(match) for match in matches]
    for straight, _ in requests:
        if reason := backend.cannot(straight):
            raise VlmevalError("The judge cannot be used: {reason}", reason=reason)
    jobs = {request.key: Job("judge", functools.partial(replace, request)) for pair in requests for request in pair}

    marker = out / "journal" / "judge.json"
    log = out / "journal" / "verdicts.jsonl"
    overwriting = out / "journal" / "vlmeval-overwriting"  # While it is there, the same command does not start again.
    served = out / "journal" / "served.json"
    with locked(out):
        info, fingerprint = backend.info, None
        if info.remote:
            known = []
            if served.exists():
                stored = read_journal(log)
                answers = [(one, stored[one.key]) for pair in requests for one in pair if one.key in stored]
                known.append(KnownModel(read_record(served, Fingerprint), [answers]))
            info, fingerprint = recognise(backend, known)
        identity = dumps([info.identity, info.template, info.settings])
        another_judge = marker.exists() and read_json(marker) != identity
        if another_judge and not overwrite:
            raise VlmevalError("{out} holds another judge's verdicts. {remedy}", out=out, remedy=overwrite_or_move(out))
        if overwrite and (another_judge or not overwriting.exists()):
            log.unlink(missing_ok=True)
            write_file(overwriting, "")
        write_file(marker, dumps(identity))
        if fingerprint:
            write_record(served, fingerprint)
        with Journal(log) as journal:
            run_jobs(jobs, {"judge": backend}, journal, lambda done: progress(tr("judging"), done, len(jobs)))
        overwriting.unlink(missing_ok=True)
    return info, [(journal.responses[one.key], journal.responses[other.key]) for one, other in requests]


def _score(match: Match, verdicts: Verdicts) -> Score:
    said = [judging.read_preference(response.reply) for response in verdicts]
    # The side, 0 or 1, that each order favours. Once the replies are swapped, A is side 1.
    straight = {"A": 0, "B": 1}.get(said[0] or "")
    swapped = {"A": 1, "B": 0}.get(said[1] or "")
    winner = straight if straight == swapped else None
    lengths = [len(replies[-1]) for replies in match.replies]
    counts = {
        "first_wins": winner == 0,
        "second_wins": winner == 1,
        "ties": winner is None,
        "unreadable": said.count(None),
        "picks": said.count("A") + said.count("B"),
        "picked_first": said.count("A"),
        "both_read": None not in said,
        "consistent": None not in said and straight == swapped,
        "unequal": winner is not None and lengths[0] != lengths[1],
        "longer_won": winner is not None and lengths[winner] > lengths[1 - winner],
        "labelled": match.people is not None,
        "decided": match.people is not None and winner is not None,
        "agreed": match.people is not None and winner == match.people,
    }
    outcome = "tie" if winner is None else ("first", "second")[winner]
    return Score({name: int(value) for name, value in counts.items()}, outcome)


def _cluster(match: Match) -> str:
    return f"{match.task}/{match.turns[-1].cluster}"


def _estimates(metrics: Sequence[Metric], matches: Sequence[Match], scores: Sequence[Score]) -> dict[str, Estimate]:
    """Those that can be measured."""
    counted = Tally.of(scores, list(map(_cluster, matches)))
    estimates = {metric.name: estimate(metric, counted) for metric in metrics}
    return {name: found for name, found in estimates.items() if found.value is not None}


def _pair_results(pairs: ReplyPairs, scores: Sequence[Score]) -> Iterator[JudgedPair]:
    """For each two players and task: the whole task, and each of its categories."""
    parts = defaultdict(list)
    for index, match in enumerate(pairs.matches):
        for category in ("", *match.turns[-1].categories_on("category")):
            parts[match.players, match.task, category].append(index)
    for ((first, second), task, category), members in parts.items():
        yield JudgedPair(
            first=pairs.players[first],
            second=pairs.players[second],
            task=task,
            category=category,
            n=len(members),
            **_estimates(_OUTCOMES, [pairs.matches[at] for at in members], [scores[at] for at in members]),
        )


def _items(pairs: ReplyPairs, verdicts: Sequence[Verdicts], scores: Sequence[Score]) -> Iterator[JudgedItem]:
    for match, pair, score in zip(pairs.matches, verdicts, scores, strict=True):
        yield JudgedItem(
            task=match.task,
            id=match.turns[-1].id,
            players=[pairs.players[player] for player in match.players],
            verdicts=[response.text for response in pair],
            winner=str(score.answer),
        )


def _warnings(faults: dict[str, Estimate], responses: Sequence[Response]) -> Iterator[Notice]:
    position = faults.get("picks_first_shown")
    if position and position.value is not None and (_is_uneven(position) or position.value in (0, 1)):
        if position.value > 0.5:
            yield notices.POSITION_BIAS(reply="the reply shown first", share=position.value)
        else:
            yield notices.POSITION_BIAS(reply="the reply shown second", share=1 - position.value)
    length = faults.get("longer_reply_wins")
    if length and length.value is not None and _is_uneven(length):
        yield notices.LENGTH_BIAS(share=length.value)
    if (unread := faults.get("unreadable_verdicts")) and unread.value:
        yield notices.VERDICTS_UNREAD(share=unread.value)
    if errors := [response.error for response in responses if response.error]:
        yield notices.JUDGE_FAILED(count=len(errors), error=errors[0])
    if truncated := sum(response.truncated for response in responses):
        yield notices.JUDGE_TRUNCATED(count=truncated)


def _is_uneven(share: Estimate) -> bool:
    """Its interval leaves out one half."""
    return share.low is not None and share.high is not None and not share.low <= 0.5 <= share.high


def _ratings(pairs: ReplyPairs, scores: Sequence[Score]) -> dict[str, Interval]:
    row_of = {cluster: row for row, cluster in enumerate(dict.fromkeys(map(_cluster, pairs.matches)))}
    wins = np.zeros((len(row_of), len(pairs.players), len(pairs.players)))
    for match, score in zip(pairs.matches, scores, strict=True):
        first, second = match.players
        row = row_of[_cluster(match)]
        wins[row, first, second] += score.counts["first_wins"] + score.counts["ties"] / 2
        wins[row, second, first] += score.counts["second_wins"] + score.counts["ties"] / 2
    rated = zip(pairs.players, ratings(wins), strict=True)
    return {player: Interval(value=rating.value, low=rating.low, high=rating.high) for player, rating in rated}
