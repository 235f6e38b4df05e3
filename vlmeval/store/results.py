"""The records of results.json and samples/, which users' programs read. docs/run-folder.md describes them."""

from collections.abc import Iterator
from typing import Any, Literal

from vlmeval.controls import BLIND
from vlmeval.notices import Notice, merged_by_task
from vlmeval.records import OFFICIAL
from vlmeval.store.format import Environment, ModelRecord, Record, Signature

Json = dict[str, Any]
Standing = Literal["better", "worse", "not shown", "too few"]

# results.json


class Interval(Record, frozen=True, kw_only=True):
    """A value with its 95% interval. None is "not measured"."""

    value: float | None
    low: float | None
    high: float | None


class Clusters(Record, frozen=True, kw_only=True):
    """The independent parts of some items. It is their number that says how sure an estimate is."""

    count: int
    kind: Literal["items", "pictures", "groups"]


class Coverage(Record, frozen=True, kw_only=True):
    n: int
    clusters: Clusters


class Estimate(Interval, frozen=True, kw_only=True):
    chance: float | None = None
    percent: bool
    """It is a share, and is shown times 100."""
    higher_is_better: bool | None
    top: float | None = None
    """A rate's greatest value, if that is not 1."""
    needs: str = ""
    """What it would have taken to measure it."""
    baseline: float | None = None
    """The best that a rule which knows nothing scores on these items."""
    baseline_rule: str | None = None
    beats_baseline: bool | None = None
    worse_than_baseline: bool = False
    too_few_to_tell: bool = False
    """Neither is shown, and the items are too few for that to mean anything."""
    guessed_whole: bool = False
    """One guess gets all of this category, so it is held against nothing, not even chance."""
    covers: Coverage | None = None
    """The items that it is about, if those are not all."""

    @property
    def level(self) -> float | None:
        """What the value is held against."""
        return self.chance if self.baseline is None and not self.guessed_whole else self.baseline

    @property
    def standing(self) -> Standing | None:
        """Against its baseline, if it has one."""
        if self.beats_baseline is None:
            return None
        if self.beats_baseline:
            return "better"
        if self.worse_than_baseline:
            return "worse"
        return "too few" if self.too_few_to_tell else "not shown"


class Difference(Interval, frozen=True, kw_only=True):
    p: float | None
    detectable: float | None
    """The true gap that these items would show four times out of five."""
    least_p: float | None = None
    """The least that p could have been on so few clusters."""


class ControlResult(Record, frozen=True, kw_only=True):
    metric: str
    without: Estimate
    """The score with the evidence taken away."""
    gain: Difference
    follows_text: Estimate | None = None
    """With the options rotated: how often the answer moves with its text."""
    follows_letter: Estimate | None = None
    """How often it stays on its letter."""


class ControlFinding(ControlResult, frozen=True, kw_only=True):
    """For a whole task."""

    notice: Notice
    """The verdict."""


class CategoryResult(Record, frozen=True, kw_only=True):
    n: int
    clusters: Clusters | None = None
    metrics: dict[str, Estimate]
    controls: dict[str, ControlResult] = {}


class Counts(Record, frozen=True, kw_only=True):
    ok: int
    unparsed: int
    error: int
    cut_off: int | None = None
    truncated: int | None = None
    control_errors: dict[str, int] = {}

    @property
    def any_failed(self) -> bool:
        return any([self.error, *self.control_errors.values()])


class TaskResult(Record, frozen=True, kw_only=True):
    status: Literal["complete", "partial", "failed"]
    n: int
    clusters: Clusters | None = None
    summary: str
    citation: str
    file: str = ""
    protocol: Signature
    settings: dict[str, Any]
    execution: dict[str, Any] | None = None
    columns: dict[str, str] = {}
    counts: Counts
    notices: list[Notice] = []
    metrics: dict[str, Estimate]
    """Empty if the task failed, or has no score."""
    descriptions: dict[str, str] = {}
    """One line in English on each metric that has one."""
    replies: dict[str, Estimate] = {}
    """What its replies are like: `reply_length`, `ended` and `loops`."""
    unread: dict[str, int] = {}
    """How many could not be read, by cause."""
    made_up: dict[str, int] = {}
    """For each thing that replies name where it is absent, how many do. The commonest comes first."""
    controls: dict[str, ControlFinding] = {}
    categories: dict[str, dict[str, CategoryResult]]
    """By axis, and then by category."""
    confusion: dict[str, dict[str, int]] = {}
    """For each right answer, how often each answer was given."""

    @property
    def signature(self) -> str:
        return str(self.protocol)

    @property
    def headline(self) -> str:
        return headline(self.metrics)

    @property
    def unscored(self) -> bool:
        """It is a file of prompts alone."""
        return self.status != "failed" and not self.metrics


def headline(metrics: dict[str, Estimate]) -> str:
    """The first metric that was measured, or else the first. No published rule or mere description stands in."""
    scores = [name for at, (name, one) in enumerate(metrics.items()) if not at or one.higher_is_better is not None]
    measured = [name for name in scores if metrics[name].value is not None and not name.startswith(OFFICIAL)]
    return next(iter(measured or metrics), "")


class RunResults(Record, frozen=True, kw_only=True):
    format: int
    model: ModelRecord
    environment: Environment
    tasks: dict[str, TaskResult]
    label: str = ""
    date: str = ""
    """Of the latest command."""
    command: str = ""
    missing: dict[str, Notice] = {}
    """The tasks of a suite that did not run, each with why."""

    @property
    def named(self) -> list[str]:
        """Its tasks, with those that did not run."""
        return [*self.tasks, *self.missing]

    @property
    def notices(self) -> list[Notice]:
        """What concerns the run as a whole."""
        return [*merged_by_task(self.missing.values()), *self.model.notices]

    @property
    def name(self) -> str:
        return self.label or self.model.name

    @property
    def ok(self) -> bool:
        """Whether no task and no item failed, and no suite is partial."""
        return not self.missing and not any(task.counts.any_failed for task in self.tasks.values())


# samples/NAME.jsonl


class MadeUp(Record, frozen=True, kw_only=True):
    """Something absent that a reply names."""

    name: str
    span: tuple[int, int]
    """Where it does so in `response`, in characters."""


class Outcome(Record, frozen=True, kw_only=True):
    """What came of asking an item once."""

    status: Literal["ok", "unparsed", "error"]
    loglikelihoods: tuple[float, ...] | None = None
    response: str | None = None
    answer: str = ""
    """What was read from the reply."""
    span: tuple[int, int] | None = None
    """Where that stands in `response`, in characters."""
    step: str = ""
    """The step of extraction that decided."""
    unread: str = ""
    """Why nothing could be read."""
    made_up: list[MadeUp] = []
    error: str = ""
    cut_off: bool = False
    truncated: bool = False
    review: str = ""
    sampled: list[str] = []
    scores: dict[str, bool | float | None]


class _ItemOutcome(Outcome, frozen=True):
    id: str  # As the only positional field, it opens the line.


class SampleLine(_ItemOutcome, frozen=True, kw_only=True):
    prompt: str
    """As rendered for the model."""
    references: tuple[str, ...]
    present: tuple[str, ...] = ()
    """What is known to be there, where a scorer looks for what is made up."""
    question: str = ""
    """As the task gives it, if that differs."""
    choices: tuple[str, ...] = ()
    pictures: list[str] = []
    """Their digests."""
    categories: dict[str, Any] = {}
    cluster: str = ""
    mark: bool | float | None = None
    """How right it is, from 0 to 1."""
    value: float | None = None
    """Its own value of `metric`, such as its loss, where that says more than right or wrong."""
    metric: str = ""
    gold: int | None = None
    picture_taken: str = ""
    """Under `--method retrieve`, the digest of the wrong picture that was taken for its caption."""
    caption_taken: str = ""
    """The wrong caption that was taken for its picture."""
    controls: dict[str, Outcome] = {}


# The files have some keys that the records have no need of. Those are the signature and the notices as sentences, and
# the blind control under `blind`, apart from the others.


def results_json(results: RunResults) -> Json:
    written = results.written()
    for name, task in results.tasks.items():
        entry = written["tasks"][name]
        entry["signature"] = task.signature
        entry["warnings"] = [str(notice) for notice in task.notices]
        for control, finding in task.controls.items():
            entry["controls"][control]["verdict"] = str(finding.notice)
        for part in _parts(entry):
            with_blind_apart(part)
    return written


def task_fields(entry: Json) -> Json:
    """From a task's entry back to the fields of its record, in place."""
    for part in _parts(entry):
        with_blind_joined(part)
    return entry


def _parts(entry: Json) -> Iterator[Json]:
    """A task, and each of its categories."""
    yield entry
    for categories in entry["categories"].values():
        yield from categories.values()


def with_blind_apart(part: Json) -> Json:
    if BLIND.name in part.get("controls", {}):
        part["blind"] = part["controls"].pop(BLIND.name)
        if not part["controls"]:
            del part["controls"]
    return part


def with_blind_joined(part: Json) -> Json:
    """A task, a category or a line, with all of its controls under `controls`."""
    if "blind" in part:
        part["controls"] = {BLIND.name: part.pop("blind"), **part.get("controls", {})}
    return part
