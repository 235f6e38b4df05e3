"""The pairs of replies that a judge is to compare: from runs, or from a file that people labelled."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vlmeval.analysis.alignment import Run, aligned, check_alike, open_runs
from vlmeval.analysis.scored import Scored
from vlmeval.data.columns import text
from vlmeval.data.table_types import column_key
from vlmeval.data.tables import read_file
from vlmeval.errors import VlmevalError, refuse_all, some
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.records import Sample

_COLUMNS = ("input", "output_1", "output_2", "label")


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
class ReplyPairs:
    players: list[str]
    matches: list[Match]
    notices: list[Notice]
    models: list[str]


def read_pairs(sources: Sequence[Path], allow_different: bool) -> ReplyPairs:
    if len(sources) == 1 and sources[0].is_file():
        return ReplyPairs(["output_1", "output_2"], _labelled_matches(sources[0]), [], [])
    if len(sources) < 2:
        raise VlmevalError("Name at least two run folders, or one file of labelled pairs.")
    runs = [_open_ended_only(run) for run in open_runs(sources)]
    found = check_alike(runs, allow_different)
    matches: list[Match] = []
    for players in itertools.combinations(range(len(runs)), 2):
        first, second = (runs[player].tasks for player in players)
        for name in first:
            if name in second:
                matches += _matches(name, players, *aligned(first[name], second[name]))
    if not matches:
        raise VlmevalError(
            "The runs share no open-ended task. Run a judged one from `vlmeval tasks`, or a file with --metric judge."
        )
    return ReplyPairs([run.label for run in runs], matches, found, [run.model.name for run in runs])


def _open_ended_only(run: Run) -> Run:
    # Which judge graded a run's single replies has no bearing on the replies themselves.
    tasks = {name: scored.with_protocol(judge=None) for name, scored in run.tasks.items() if scored.header.judged}
    return replace(run, tasks=tasks)


def _matches(task: str, players: tuple[int, int], first: Scored, second: Scored) -> Iterator[Match]:
    conversations: dict[str, list[int]] = {"": []}  # For an item's id, the turns up to and including it.
    for index, sample in enumerate(first.samples):
        turns = [*conversations.get(sample.follows, []), index]
        conversations[sample.id] = turns
        one = tuple(first.responses[turn].reply for turn in turns)
        other = tuple(second.responses[turn].reply for turn in turns)
        yield Match(task, tuple(first.samples[turn] for turn in turns), players, (one, other))


def _labelled_matches(path: Path) -> list[Match]:
    matches = []
    problems = []
    for index, row in enumerate(read_file(path, _COLUMNS).rows):
        cells = {column_key(name): cell for name, cell in row.cells.items()}
        if not cells.keys() >= set(_COLUMNS) or text(cells["label"]) not in ("1", "2"):
            problems.append(
                tr(
                    "{place}: a pair needs {columns}, with 1 or 2 as the label.",
                    place=row.place,
                    columns=some(_COLUMNS),
                )
            )
            continue
        question, first, second, label = (text(cells[name]) for name in _COLUMNS)
        sample = Sample(str(index), question, cluster=question)
        matches.append(Match(path.stem, (sample,), (0, 1), ((first,), (second,)), people=int(label) - 1))
    refuse_all(problems)
    return matches
