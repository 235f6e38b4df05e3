"""A judge compares two replies in both orders. A win counts only where both orders agree."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from vlmeval.data.columns import text
from vlmeval.data.tables import column_key, read_file
from vlmeval.errors import VlmevalError, refuse_all
from vlmeval.models.backend import Backend
from vlmeval.records import Request, Response, Sample, dumps
from vlmeval.runs import comparison, summary
from vlmeval.runs.folder import locked, read_json, write_file
from vlmeval.runs.journal import Journal
from vlmeval.runs.planning import Job
from vlmeval.runs.results import describe_model
from vlmeval.runs.runner import Progress, run_jobs
from vlmeval.runs.scored import Scored
from vlmeval.scoring import judging
from vlmeval.scoring.metrics import Metric, Score
from vlmeval.scoring.ratings import ratings
from vlmeval.scoring.statistics import Tally

Entry = dict[str, Any]
_COLUMNS = ("input", "output_1", "output_2", "label")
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


@dataclass(frozen=True)
class Match:
    task: str
    turns: tuple[Sample, ...]
    players: tuple[int, int]
    replies: tuple[tuple[str, ...], tuple[str, ...]]
    """Each player's reply to each turn."""
    people: int | None = None
    """The side, 0 or 1, that people preferred."""


@dataclass(frozen=True)
class Contest:
    players: list[str]
    matches: list[Match]
    notes: list[str]
    models: list[str]


def read_contest(sources: Sequence[Path], allow_different: bool) -> Contest:
    if len(sources) == 1 and sources[0].is_file():
        return Contest(["output_1", "output_2"], list(_labelled_matches(sources[0])), [], [])
    if len(sources) < 2:
        raise VlmevalError("Name at least two run folders, or one file of labelled pairs.")
    runs = comparison.open_runs(sources)
    for run in runs:
        # Which judge graded a run's single replies has no bearing on the replies themselves.
        kept = {name: scored for name, scored in run.tasks.items() if scored.header["judged"]}
        run.tasks.clear()
        run.tasks.update(kept)
        for scored in kept.values():
            scored.header["protocol"].pop("judge", None)
    notes = comparison.protocol_notes(runs, allow_different) + [note for run in runs for note in run.notes]
    matches = [
        match
        for (a, first), (b, second) in itertools.combinations(enumerate(runs), 2)
        for name in first.tasks
        if name in second.tasks
        for match in _matches(name, (a, b), *comparison.aligned(first.tasks[name], second.tasks[name]))
    ]
    if not matches:
        raise VlmevalError(
            "The runs share no open-ended task. Run mt_bench, or your own questions with --metric judge."
        )
    return Contest([run.label for run in runs], matches, notes, [run.model["name"] for run in runs])


def _matches(task: str, players: tuple[int, int], first: Scored, second: Scored) -> Iterator[Match]:
    conversations: dict[str, list[int]] = {"": []}
    for index, sample in enumerate(first.samples):
        turns = conversations[sample.id] = [*conversations.get(sample.follows, []), index]
        one, other = (tuple(scored.responses[turn].reply for turn in turns) for scored in (first, second))
        yield Match(task, tuple(first.samples[turn] for turn in turns), players, (one, other))


def _labelled_matches(path: Path) -> Iterator[Match]:
    rows = [(row.place, {column_key(k): v for k, v in row.cells.items()}) for row in read_file(path, _COLUMNS).rows]
    refuse_all([
        f"{place}: a pair needs {', '.join(_COLUMNS)}, with 1 or 2 as the label."
        for place, cells in rows
        if not cells.keys() >= set(_COLUMNS) or text(cells["label"]) not in ("1", "2")
    ])  # fmt: skip
    for index, (_, cells) in enumerate(rows):
        question, first, second, label = (text(cells[name]) for name in _COLUMNS)
        yield Match(
            path.stem, (Sample(str(index), question, cluster=question),), (0, 1), ((first,), (second,)), int(label) - 1
        )


def judge(contest: Contest, backend: Backend, out: Path, overwrite: bool, progress: Progress) -> Entry:
    def ask(match: Match, order: int) -> Request:
        return replace(judging.pair_request(match.turns, *match.replies[:: 1 - 2 * order]), chat=backend.info.chat)

    requests = [(ask(match, 0), ask(match, 1)) for match in contest.matches]
    jobs = {r.key: Job("judge", functools.partial(replace, r)) for pair in requests for r in pair}
    if reason := next(filter(None, (backend.cannot(pair[0]) for pair in requests)), ""):
        raise VlmevalError(f"The judge cannot be used: {reason}")
    with locked(out):
        marker, log = out / "journal" / "judge.json", out / "journal" / "verdicts.jsonl"
        identity = dumps([backend.info.identity, backend.info.template, backend.info.settings])
        if marker.exists() and read_json(marker) != identity and not overwrite:
            raise VlmevalError(f"{out} holds another judge's verdicts. Choose another --out, or pass --overwrite.")
        if overwrite:
            log.unlink(missing_ok=True)
        write_file(marker, dumps(identity))
        with Journal(log) as journal:
            run_jobs(jobs, {"judge": backend}, journal, lambda done: progress("judging", done, len(jobs)))
    verdicts = [(journal.responses[first.key], journal.responses[second.key]) for first, second in requests]
    outcome = summarise(contest, verdicts)
    outcome["warnings"] = [
        *map(str, judging.cautions(backend.info.name, contest.models)),
        *outcome["warnings"],
        *contest.notes,
    ]
    return {"judge": describe_model(backend.info)} | outcome


def summarise(contest: Contest, verdicts: Sequence[tuple[Response, Response]]) -> Entry:
    scores = [_score(match, pair) for match, pair in zip(contest.matches, verdicts, strict=True)]
    clusters = [f"{match.task}/{match.turns[-1].cluster}" for match in contest.matches]

    def figures(metrics: Sequence[Metric], members: Sequence[int]) -> Entry:
        tally = Tally.of([scores[at] for at in members], [clusters[at] for at in members])
        return {m.name: figure for m in metrics if (figure := summary.figure(m, tally))["value"] is not None}

    parts = defaultdict(list)
    for at, match in enumerate(contest.matches):
        for category in ("", *match.turns[-1].categories_on("category")):
            parts[match.players, match.task, category].append(at)
    pairs = [
        {
            "first": contest.players[a],
            "second": contest.players[b],
            "task": task,
            "category": category,
            "n": len(members),
        }
        | figures(_OUTCOMES, members)
        for ((a, b), task, category), members in parts.items()
    ]
    faults, responses = figures(_FAULTS, range(len(scores))), [response for pair in verdicts for response in pair]
    items = [
        {"task": match.task, "id": match.turns[-1].id, "players": [contest.players[at] for at in match.players]}
        | {"verdicts": [response.error or response.text for response in pair], "winner": score.answer}
        for match, pair, score in zip(contest.matches, verdicts, scores, strict=True)
    ]
    outcome = {"pairs": pairs, "faults": faults, "errors": sum(bool(response.error) for response in responses)}
    outcome |= {"warnings": list(_warnings(faults, responses)), "items": items}
    return outcome | ({"ratings": _ratings(contest, scores, clusters)} if len(contest.players) > 2 else {})


def _score(match: Match, verdicts: tuple[Response, Response]) -> Score:
    said = [judging.read_preference(response.reply) for response in verdicts]
    sides = [{"A": order, "B": 1 - order}.get(word or "") for order, word in enumerate(said)]
    winner = sides[0] if sides[0] == sides[1] else None
    lengths = [len(replies[-1]) for replies in match.replies]
    counts = {
        "first_wins": winner == 0,
        "second_wins": winner == 1,
        "ties": winner is None,
        "unreadable": said.count(None),
        "picks": said.count("A") + said.count("B"),
        "picked_first": said.count("A"),
        "both_read": None not in said,
        "consistent": None not in said and sides[0] == sides[1],
        "unequal": winner is not None and lengths[0] != lengths[1],
        "longer_won": winner is not None and lengths[winner] > lengths[1 - winner],
        "labelled": match.people is not None,
        "decided": match.people is not None and winner is not None,
        "agreed": match.people is not None and winner == match.people,
    }
    return Score(
        {name: int(value) for name, value in counts.items()}, "tie" if winner is None else ("first", "second")[winner]
    )


def _warnings(faults: Entry, responses: Sequence[Response]) -> Iterator[str]:
    def biased(name: str) -> bool:
        return name in faults and not faults[name]["low"] <= 0.5 <= faults[name]["high"]

    if biased("picks_first_shown") or faults.get("picks_first_shown", {}).get("value") in (0, 1):
        share = faults["picks_first_shown"]["value"]
        place = "first" if share > 0.5 else "second"
        yield f"Position bias: the judge picks the reply shown {place} {max(share, 1 - share):.0%} of the time."
    if biased("longer_reply_wins"):
        yield f"Length bias is possible: the longer reply takes {faults['longer_reply_wins']['value']:.0%} of the wins."
    if share := faults["unreadable_verdicts"]["value"]:
        yield f"{share:.0%} of the verdicts could not be read, and their pairs count as ties."
    if failed := [response.error for response in responses if response.error]:
        yield f"{len(failed)} requests to the judge failed. The first: {failed[0]}"
    if truncated := sum(response.truncated for response in responses):
        yield f"{truncated} prompts were longer than the judge's context, and lost their beginning."


def _ratings(contest: Contest, scores: Sequence[Score], clusters: Sequence[str]) -> Entry:
    row_of = {cluster: at for at, cluster in enumerate(dict.fromkeys(clusters))}
    wins = np.zeros((len(row_of), len(contest.players), len(contest.players)))
    for match, score, cluster in zip(contest.matches, scores, clusters, strict=True):
        (a, b), half = match.players, score.counts["ties"] / 2
        wins[row_of[cluster], a, b] += score.counts["first_wins"] + half
        wins[row_of[cluster], b, a] += score.counts["second_wins"] + half
    return dict(zip(contest.players, map(asdict, ratings(wins)), strict=True))
