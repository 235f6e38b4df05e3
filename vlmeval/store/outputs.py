"""What the commands other than `run` write. Nothing reads these back."""

from statistics import fmean
from typing import Any, Literal

from msgspec import UNSET, UnsetType

from vlmeval.notices import Notice
from vlmeval.store.format import ModelRecord, Record
from vlmeval.store.results import Clusters, Difference, Estimate, Interval

# comparison.json

Verdict = Literal[
    "better",
    "worse",
    "higher",
    "lower",
    "no detectable difference",
    "too few items to tell",
    "too few pictures to tell",
    "too few groups to tell",
    "too few seeds to tell",
    "not measured",
]
SAME: Verdict = "no detectable difference"
TOO_FEW: dict[str, Verdict] = {
    "items": "too few items to tell",
    "pictures": "too few pictures to tell",
    "groups": "too few groups to tell",
    "seeds": "too few seeds to tell",
}


class ComparedRun(Record, frozen=True, kw_only=True):
    """One run, or a recipe: the runs that were given one label. Its folder and model are then the first seed's."""

    label: str
    folder: str
    model: ModelRecord
    seeds: list[str] = []
    """A recipe's folders, if it has several."""


class RunScore(Estimate, frozen=True, kw_only=True):
    n: int
    clusters: Clusters
    partial: bool
    mark: str = ""
    """`best`; `tied` if it cannot be told from the best; or `untested` if no result on so few items could be."""
    by_seed: list[float] = []
    """For a recipe of several seeds, each one's score. The value is their mean."""
    sd: float | None = None
    """Their standard deviation."""

    @property
    def seeds(self) -> int:
        return len(self.by_seed) or 1


class Leaderboard(Record, frozen=True, kw_only=True):
    """Each run's score in one category."""

    axis: str
    category: str
    scores: list[RunScore | None]


class ComparedRow(Record, frozen=True, kw_only=True):
    """One metric of a task, or its headline metric in one category."""

    axis: str
    category: str
    metric: str
    n: int
    clusters: Clusters
    before: Estimate
    after: Estimate
    difference: Difference
    degrees_of_freedom: float | None = None
    """Of Student's t, where seeds were tested."""
    corrected_p: float | None
    verdict: Verdict


Change = Literal["fixed", "broken", "rose", "fell"]


class ChangedItem(Record, frozen=True, kw_only=True):
    """With the answers of the sides' first seeds."""

    id: str
    change: Change
    question: str
    references: list[str]
    before: str
    after: str
    pictures: list[str]
    categories: dict[str, Any] = {}
    values: tuple[float, float] | None = None
    """Of the metric of `Moves`, before and after, if it moved."""


class Moves(Record, frozen=True, kw_only=True):
    """The items whose own value of a metric, such as their loss, rose or fell. With seeds, it did so in all."""

    metric: str
    percent: bool
    rose: int
    fell: int
    items: list[ChangedItem]
    """Those that moved most in each direction, the largest move first."""


class ComparedPair(Record, frozen=True, kw_only=True):
    base: str
    run: str
    seeds: tuple[int, int] = (1, 1)
    """How many of each side have the task. With one a side, the verdicts are about two checkpoints."""
    rows: list[ComparedRow]
    flips: list[ChangedItem]
    """The items that went between right and wrong. With seeds, each side's all agree."""
    moves: Moves | None = None


class ComparedTask(Record, frozen=True, kw_only=True):
    metric: str
    description: str = ""
    in_papers: bool = True
    """False if the metric is of our own making."""
    beside: list[str] = []
    """The other metrics that are compared."""
    model_judged: bool
    file: str = ""
    """The user's file, if it is one."""
    scores: list[RunScore | None]
    """One for each run; None where it lacks the task."""
    pairs: list[ComparedPair]
    categories: list[Leaderboard] = []
    step_pairs: list[ComparedPair] = []
    """In a sweep: each checkpoint against the one before it."""
    last_change: ComparedRow | None = None
    """In a sweep: the last checkpoint against the one before it."""
    since_best: ComparedPair | None = None
    """In a sweep: the last checkpoint against the best, if that is another."""

    @property
    def first_score(self) -> RunScore:
        """For what all of its scores share: their unit and direction."""
        return next(filter(None, self.scores))

    def by_axis(self) -> dict[str, list[Leaderboard]]:
        axes: dict[str, list[Leaderboard]] = {}
        for part in self.categories:
            axes.setdefault(part.axis, []).append(part)
        return axes


class QuotedScore(Record, frozen=True, kw_only=True):
    """From a paper or a README. It takes no part in any test."""

    model: str
    task: str
    value: float
    """In the unit of that task's scores here, so a share is from 0 to 1."""
    source: str


class Comparison(Record, frozen=True, kw_only=True):
    runs: list[ComparedRun]
    steps: list[int] | None
    notices: list[Notice]
    tasks: dict[str, ComparedTask]
    average: ComparedTask | None = None
    """The plain mean of the tasks in `averaged`, where their metrics allow one. It has no categories."""
    averaged: list[str] = []
    quoted: list[QuotedScore] = []
    sweep: bool = False
    files: list[str] = []
    """The tables and figures that were written with it."""
    digests: dict[str, str] = {}
    """Of those files, by which an edited one is known."""

    def quoted_averages(self) -> dict[str, float]:
        """Of each quoted model that has every averaged task."""
        values: dict[str, list[float]] = {}
        for score in self.quoted:
            if score.task in self.averaged:
                values.setdefault(score.model, []).append(score.value)
        return {model: fmean(found) for model, found in values.items() if len(found) == len(self.averaged)}


# judge.json


class JudgedPair(Record, frozen=True, kw_only=True):
    first: str
    second: str
    task: str
    category: str
    """Empty for the whole task."""
    n: int
    first_wins: Estimate
    ties: Estimate
    second_wins: Estimate
    second_share: Estimate
    """Its wins, and half of the ties."""


class JudgedItem(Record, frozen=True, kw_only=True):
    task: str
    id: str
    players: list[str]
    verdicts: list[str]
    """The judge's words, for each order."""
    winner: str


class Judgement(Record, frozen=True, kw_only=True):
    judge: ModelRecord
    pairs: list[JudgedPair]
    faults: dict[str, Estimate]
    errors: int
    notices: list[Notice]
    items: list[JudgedItem]
    ratings: dict[str, Interval] = {}


# contamination.jsonl has a line for each `CheckedItem`.


class Evidence(Record, frozen=True, kw_only=True):
    place: str
    passage: str | None = None
    bits_apart: int | None = None


class CheckedItem(Record, frozen=True, kw_only=True):
    id: str
    flagged: bool
    text: str
    evidence: dict[str, Evidence]
    """By the test that found it."""
    min_k: float | UnsetType | None = UNSET


class PartScore(Record, frozen=True, kw_only=True):
    n: int
    estimate: Estimate | None


class Contamination(Record, frozen=True, kw_only=True):
    task: str
    searched: bool
    items: list[CheckedItem]
    notices: list[Notice]
    metric: str
    scores: dict[str, PartScore]
    """A run's, on all, clean and flagged items."""
    run_is_partial: bool


# smoke.json


class Check(Record, frozen=True):
    name: str
    passed: bool
    reason: str | Notice
    """smoke.json has its English."""


class SmokeReply(Record, frozen=True, kw_only=True):
    picture: str
    prompt: str
    reply: str
    cut_off: bool
    error: str


class Smoke(Record, frozen=True, kw_only=True):
    notice: str
    model: ModelRecord
    chat: bool
    checks: list[Check]
    replies: list[SmokeReply]
