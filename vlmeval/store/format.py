"""The records of a run folder's journal. Every later release must open them, and those of `results.py`.

So a new field has a default, and a field at its default is not written. Any other change takes a new `FORMAT`, and a
step in `upgrade.py`.
"""

from operator import methodcaller
from typing import Any, Literal

import msgspec

from vlmeval.notices import Notice
from vlmeval.redacting import as_setting

FORMAT = 2
_PLAIN_NUMBER = methodcaller("item")  # A task's own scorer may count with numpy's scalars.


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    def written(self) -> dict[str, Any]:
        """The keys and values that it has in JSON."""
        fields: dict[str, Any] = msgspec.to_builtins(self, enc_hook=_PLAIN_NUMBER)
        return fields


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
    notices: list[Notice] = []
    """What casts doubt on all of its scores."""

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
    missing: dict[str, Notice] = {}
    """The tasks of a suite whose data was out of reach, each with why, until they have run."""


# journal/tasks/NAME.json


class Decoding(Record, frozen=True, kw_only=True):
    max_new_tokens: int
    temperature: float | None
    """0 is greedy. None where `--request` decides."""
    seed: int | None = None
    stops: str = ""
    """A hash of the texts that end a reply."""

    def __str__(self) -> str:
        """As in `greedy,32` or `temperature-0.7,seed-1234,256,stops-9f3a`."""
        if self.temperature is None:
            parts = ["by-request"]
        else:
            parts = [f"temperature-{self.temperature}" if self.temperature else "greedy"]
        if self.seed is not None:
            parts.append(f"seed-{self.seed}")
        parts.append(str(self.max_new_tokens))
        if self.stops:
            parts.append(f"stops-{self.stops}")
        return ",".join(parts)


class Sampling(Record, frozen=True, kw_only=True):
    """The replies that `--samples` draws for each item."""

    count: int
    temperature: float
    seed: int

    def __str__(self) -> str:
        return f"{self.count},temperature-{self.temperature},seed-{self.seed}"


_SIGNATURE_ORDER = (
    "version data split prompt shots chat system thinking method block window stride bos decoding request samples "
    "judge verifier limit"
)
"""Releases have printed it in this order, with two of the `options` among the fields. Any other option follows."""


class Signature(Record, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Two scores may be compared if these are equal. An option appears only when it is used."""

    version: int | str
    data: str
    """A hash of the items."""
    split: str
    prompt: str | None = None
    """A hash of the items' prompts."""
    shots: int | None = None
    chat: bool | None = None
    thinking: bool | None = None
    method: str
    block: int | None = None
    """Under `--method retrieve`, among how many pictures each caption is ranked."""
    window: int | None = None
    stride: int | None = None
    decoding: Decoding | None = None
    request: dict[str, Any] | None = None
    """The fields of `--request`, with their texts redacted."""
    samples: Sampling | None = None
    judge: str | None = None
    verifier: str | None = None
    limit: int | None = None
    options: dict[str, Any] = {}
    """Those that change answers and need no field of their own, by name. A text is given as its hash."""

    def __str__(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.in_words().items())

    def in_words(self) -> dict[str, str]:
        """Each part that is used, as in `{"chat": "on", "decoding": "greedy,32"}`."""
        parts = dict.fromkeys(_SIGNATURE_ORDER.split()) | msgspec.structs.asdict(self) | self.options
        del parts["options"]
        parts["limit"] = self.limit or "none"
        return {name: _in_words(value) for name, value in parts.items() if value is not None}

    @property
    def greedy_limit(self) -> int | None:
        """The limit on a reply, if nothing else is set of its decoding."""
        if self.decoding and self.decoding.temperature == 0 and not self.decoding.stops:
            return self.decoding.max_new_tokens
        return None

    @property
    def has_replies(self) -> bool:
        """Its responses are texts, and not log-likelihoods."""
        return self.method in ("generate", "predictions")


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, dict):
        return as_setting(value)
    return str(value)


def plain_version(version: object) -> int | str:
    """A program may number its task in any way, such as `1.5` or `(1, 0)`."""
    if isinstance(version, list | tuple):
        return ".".join(map(str, version))
    return version if type(version) is int else str(version)


class TaskHeader(Record, frozen=True, kw_only=True):
    format: int
    """Tasks are added to a folder one by one, so each says its own."""
    name: str
    summary: str
    citation: str
    file: str = ""
    """The name of the user's data file, if it is one."""
    from_yaml: bool = False
    """It was compiled from lm-eval's YAML."""
    scorer: str | None = None
    """Its name, if that is known."""
    scorer_options: dict[str, Any] = {}
    scorer_from: Literal["name", "pack", "program"]
    """Where the scorer can be found again; a program's cannot."""
    rescored_by: str = ""
    """The metric that `report --metric` has put in the scorer's place."""
    ranked_replies: bool
    """The task reads replies, and `--method rank` ranked its choices instead."""
    judged: bool
    size: int | None
    subtask_axis: str
    subtask_prefix: str
    protocol: Signature
    settings: dict[str, Any]
    """The model's, where they change its answers."""
    prompt_options: dict[str, str | int] = {}
    """The options that the signature shows only as other items or prompts."""
    resumable: bool = True
    """Whether a new run may reuse its answers."""
    partial_reasons: list[Notice] = []
    """Why these are not all of the benchmark's items."""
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


# journal/tasks/NAME.items.jsonl. A line is these fields and `sample`, a `Sample`.
# In NAME.responses.jsonl a line is `key` and the fields of a `Response`.


class ItemKeys(Record, frozen=True, kw_only=True):
    """The keys under which the journal holds an item's responses."""

    key: str
    controls: dict[str, str] = {}
    sampled: tuple[str, ...] = ()
    reviews: dict[str, str] = {}
    """For the key of a reply, the key of its review."""
    choice_indices: tuple[int, ...] = ()
    """Where a choice is scored in several spellings: for each continuation, the choice that it stands for."""
    block: tuple[str, ...] = ()
    """Under `--method retrieve`: each caption of its block, under its picture."""

    def all(self) -> set[str]:
        return {self.key, *self.controls.values(), *self.sampled, *self.reviews.values(), *self.block}
