"""Every record in a run folder. docs/run-folder.md describes them, and every later release must open them.

So keys are only added, each with a default. A field at its default is not written. What an earlier release stored in
another way is brought up to date in `__post_init__`, so that no other code need know.
"""

import json
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import force_setattr

from vlmeval.controls import BLIND
from vlmeval.notices import Notice, as_notices

FORMAT = 1
T = TypeVar("T")
Given = Any
"""A value as a program's own task gave it. Those are not checked, so a folder may hold `true` for 1, or null for ""."""


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    def written(self) -> dict[str, Any]:
        """The keys and values that it has in JSON."""
        # A task's own scorer may count with numpy's scalars.
        return dict(msgspec.to_builtins(self, enc_hook=lambda scalar: scalar.item()))


# Controls. The blank one is stored under `blind`, and any other under `controls` by its name.
# A record takes them all as `controls`, and `by_control` gives them all back.


def _with_blind(blind: T | None, others: Mapping[str, T]) -> dict[str, T]:
    return dict(others) if blind is None else {BLIND.name: blind, **others}


def _set_blind_apart(record: Record, blind: str = "blind", controls: str = "controls") -> None:
    others = dict(getattr(record, controls))
    if BLIND.name in others:
        force_setattr(record, blind, others.pop(BLIND.name))
        force_setattr(record, controls, others)


def _fill_notices(record: Record, notices: str, sentences: list[str]) -> None:
    """Notices stand beside their English sentences. Where a folder has only the sentences, those are shown."""
    if not getattr(record, notices):
        force_setattr(record, notices, as_notices(sentences))


# journal/run.json


class ModelRecord(Record, frozen=True, kw_only=True):
    """For replies that were made elsewhere, only the fields without a default are known."""

    name: str
    identity: str
    source: str
    hashes: dict[str, str] = {}
    sees: bool | None = None
    chat: bool | None = None
    template: str | None = None
    context: int | None = None
    settings: dict[str, Any] | None = None
    detected: dict[str, Any] | None = None
    assumed: dict[str, Any] | None = None
    warnings: list[str]
    notices: list[Notice] = []

    def __post_init__(self) -> None:
        _fill_notices(self, "notices", self.warnings)

    @property
    def serious_notices(self) -> list[Notice]:
        """Those that change what its scores mean. What older folders say of every server does not."""
        return [notice for notice in self.notices if notice.code != "server"]

    def setting(self, name: str) -> Any:
        return (self.settings or {}).get(name)

    def fact(self, name: str) -> Any:
        """What was detected under this name, if anything. Each loader has its own."""
        return (self.detected or {}).get(name)


class Environment(Record, frozen=True, kw_only=True):
    vlmeval: str
    python: str
    torch: str | None = None
    transformers: str | None = None
    datasets: str | None = None
    pillow: str | None = None
    platform: str


class Invocation(Record, frozen=True, kw_only=True):
    date: str
    """When it began, in ISO 8601 with the offset from UTC."""
    command: str


class Fingerprint(Record, frozen=True, kw_only=True):
    """What a served model is known again by, as its weights cannot be hashed."""

    hashes: dict[str, str]
    replies: dict[str, str] = {}
    """To the fixed prompts of `runs/server_identity.py`, by the keys of their requests."""
    requests: dict[str, list[dict[str, Any]]] = {}
    """A few of each task's, to be asked again by a command that does not name that task."""


class Manifest(Record, frozen=True, kw_only=True):
    format: int
    model: ModelRecord
    environment: Environment
    tasks: list[str]
    label: str = ""
    history: list[Invocation] = []
    """Each command that has run in the folder, when it was first given."""
    overwriting: list[str] = []
    """The tasks of an unfinished `--overwrite`, which has cleared them. The same command does not clear them again."""
    served: dict[str, Fingerprint] = {}
    """For the model, the judge and the verifier, where they are behind a server."""

    def __post_init__(self) -> None:
        if "address" in self.model.hashes and "model" not in self.served:
            force_setattr(self, "served", {"model": Fingerprint(hashes=self.model.hashes), **self.served})


# journal/tasks/NAME.json


class Signature(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Two scores may be compared if these are equal. An option appears only when it is used."""

    version: Given
    data: str
    """A hash of the items."""
    split: str
    prompt: str | None = None
    """A hash of the items as they were posed."""
    shots: Given = None
    chat: Literal["on", "off"] | None = None
    system: str | None = None
    """A hash of `--system`."""
    thinking: Literal["on", "off"] | None = None
    method: str
    window: Given = None
    stride: Given = None
    bos: Literal["on"] | None = None
    decoding: str | None = None
    request: str | None = None
    """The fields of `--request`, as JSON, with their texts redacted."""
    samples: str | None = None
    judge: str | None = None
    verifier: str | None = None
    limit: bool | int | Literal["none"]

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.written().items())

    @property
    def has_replies(self) -> bool:
        """Its responses are texts, and not log-likelihoods."""
        return self.method in ("generate", "predictions")


class TaskHeader(Record, frozen=True, kw_only=True):
    name: str
    summary: Given
    citation: Given
    scorer: str | None
    """Empty for a task's own scorer, which then comes from the installed task."""
    scorer_options: dict[str, Any] = {}
    scorer_from: Literal["name", "pack", "program"] | None = None
    """Where the scorer can be found again; a program's cannot. None in a folder that does not say."""
    rescored_by: str = ""
    """The metric that `report --metric` has put in the scorer's place."""
    ranked_replies: bool
    """The task reads replies, and `--method rank` ranked its choices instead."""
    judged: Given
    size: Given
    subtask_axis: Given
    subtask_prefix: str
    protocol: Signature
    settings: dict[str, Any]
    """The model's, where they change its answers."""
    asking: dict[str, Any] | None = None
    """The options that the signature shows only as other items or prompts. None in a folder that does not say."""
    partial: list[str]
    partial_reasons: list[Notice] = []
    notes: list[str]
    notices: list[Notice] = []
    columns: dict[str, str] = {}
    """For a user's file, what each column was used as."""
    hide_items: bool = False
    """Pages must not hold its items."""
    failure: str = ""
    """What stopped the task."""
    execution: dict[str, Any] | None = None
    label_sets: list[list[str]] | None = None
    """Under `--limit`, the whole file's rival labels, so that the limit changes no item's mark."""

    def __post_init__(self) -> None:
        _fill_notices(self, "partial_reasons", self.partial)
        _fill_notices(self, "notices", self.notes)
        if self.scorer and not self.scorer_options:
            name, options = _split_scorer_name(self.scorer)
            force_setattr(self, "scorer", name)
            force_setattr(self, "scorer_options", options)

    @property
    def from_file(self) -> bool:
        """It is a user's data file. Every release has said so in its summary."""
        return str(self.summary).startswith("Your file ")

    @property
    def file(self) -> str:
        return str(self.summary).removeprefix("Your file ") if self.from_file else ""

    @property
    def from_yaml(self) -> bool:
        """It was compiled from lm-eval's YAML. This too is said in its summary."""
        return str(self.summary).startswith("An lm-eval ")


def _split_scorer_name(stored: str) -> tuple[str, dict[str, Any]]:
    """The first release kept a scorer's options inside its name, as in `unweighted:lm-eval:[[...], {...}]`."""
    name, _, rest = stored.partition(":")
    if name == "unweighted":
        inner, options = _split_scorer_name(rest)
        return name, {"name": inner, "options": options}
    if name == "lm-eval":
        pipelines, matching = json.loads(rest)
        return name, {"pipelines": pipelines, "matching": matching}
    return stored, {}


# journal/tasks/NAME.items.jsonl. A line is these fields and `sample`, a `Sample`.
# In NAME.responses.jsonl a line is `key` and the fields of a `Response`.


class ItemKeys(Record, frozen=True, kw_only=True):
    """The keys under which the journal holds an item's responses."""

    key: str
    blind: str | None = None
    controls: dict[str, str] = {}
    sampled: tuple[str, ...] = ()
    reviews: dict[str, str] = {}
    """For the key of a reply, the key of its review."""
    choice_indices: tuple[int, ...] = msgspec.field(default=(), name="spelt")
    """Where a choice is scored in several spellings: for each continuation, the choice that it stands for."""

    def __post_init__(self) -> None:
        _set_blind_apart(self)

    @property
    def by_control(self) -> dict[str, str]:
        return _with_blind(self.blind, self.controls)

    def all(self) -> set[str]:
        return {self.key, *self.by_control.values(), *self.sampled, *self.reviews.values()}


# results.json


class Interval(Record, frozen=True, kw_only=True):
    """A value with its 95% interval. None is "not measured"."""

    value: float | None
    low: float | None
    high: float | None


class Clusters(Record, frozen=True, kw_only=True):
    """The independent parts of some items. It is their number that says how sure a figure is."""

    count: int
    kind: Literal["items", "pictures", "groups"]


class Coverage(Record, frozen=True, kw_only=True):
    n: int
    clusters: Clusters


class Estimate(Interval, frozen=True, kw_only=True):
    chance: float | None = None
    percent: bool
    """It is a share, and is shown times 100."""
    higher_is_better: Given
    top: Given = None
    """A rate's greatest value, if that is not 1."""
    needs: Given = ""
    """What it would have taken to measure it."""
    baseline: float | None = None
    """The best that a rule which knows nothing scores on these items."""
    baseline_rule: str | None = None
    beats_baseline: bool | None = None
    covers: Coverage | None = None
    """The items that it is about, if those are not all."""

    @property
    def level(self) -> float | None:
        """What the value is held against."""
        return self.chance if self.baseline is None else self.baseline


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

    guess: float | None
    """What knowing nothing would score."""
    verdict: str
    notice: Notice | None = None


class CategoryResult(Record, frozen=True, kw_only=True):
    n: int
    clusters: Clusters | None = None
    metrics: dict[str, Estimate]
    blind: ControlResult | None = None
    controls: dict[str, ControlResult] = {}

    def __post_init__(self) -> None:
        _set_blind_apart(self)

    @property
    def by_control(self) -> dict[str, ControlResult]:
        return _with_blind(self.blind, self.controls)


class Counts(Record, frozen=True, kw_only=True):
    ok: int
    unparsed: int
    error: int
    cut_off: int | None = None
    truncated: int | None = None
    blind_error: int | None = None
    control_errors: dict[str, int] = {}

    def __post_init__(self) -> None:
        _set_blind_apart(self, "blind_error", "control_errors")

    @property
    def any_failed(self) -> bool:
        return any([self.error, self.blind_error, *self.control_errors.values()])


class TaskResult(Record, frozen=True, kw_only=True):
    status: Literal["complete", "partial", "failed"]
    n: int
    clusters: Clusters | None = None
    signature: str
    summary: Given
    citation: Given
    protocol: Signature
    settings: dict[str, Any]
    execution: dict[str, Any] | None = None
    columns: dict[str, str] = {}
    counts: Counts
    warnings: list[str]
    notices: list[Notice] = []
    metrics: dict[str, Estimate]
    """Empty if the task failed, or has no score."""
    descriptions: dict[str, str] = {}
    """One line in English on each metric that has one."""
    replies: dict[str, Estimate] = {}
    """What its replies are like: `reply_length`, `ended` and `loops`."""
    unread: dict[str, int] = {}
    """How many could not be read, by cause."""
    blind: ControlFinding | None = None
    controls: dict[str, ControlFinding] = {}
    categories: dict[str, dict[str, CategoryResult]]
    """By axis, and then by category."""
    confusion: dict[str, dict[str, int]] = {}
    """For each right answer, how often each answer was given."""

    def __post_init__(self) -> None:
        _set_blind_apart(self)
        _fill_notices(self, "notices", self.warnings)

    @property
    def by_control(self) -> dict[str, ControlFinding]:
        return _with_blind(self.blind, self.controls)

    @property
    def file(self) -> str:  # STAND-IN for the typed field. Do not apply.
        return str(self.summary).removeprefix("Your file ") if str(self.summary).startswith("Your file ") else ""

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
    measured = [name for name in scores if metrics[name].value is not None and not name.startswith("official_")]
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

    @property
    def name(self) -> str:
        return self.label or self.model.name


# samples/NAME.jsonl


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
    """The step of reading that decided."""
    unread: str = ""
    """Why nothing could be read."""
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
    references: Given
    question: str = ""
    """As the task gives it, if that differs."""
    choices: tuple[str, ...] = ()
    pictures: list[str] = []
    """Their digests."""
    categories: dict[str, Any] = {}
    cluster: Given = ""
    mark: bool | float | None = None
    """How right it is, from 0 to 1."""
    gold: Given = None
    blind: Outcome | None = None
    controls: dict[str, Outcome] = {}

    def __post_init__(self) -> None:
        _set_blind_apart(self)

    @property
    def by_control(self) -> dict[str, Outcome]:
        return _with_blind(self.blind, self.controls)
