"""Each layer's own options. `Settings` joins them into the one flat list that users see."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

SEED = 1234
AUTO = "auto"
"""As a model class: run the one that the clone's trainers construct."""
STOCK = "stock"
"""As a model class: the weights are of the stock architecture, whatever the clone's code says."""


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a user's data file or YAML becomes a task."""

    metric: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    categories: tuple[str, ...] = ()
    prompt: str | None = None
    gold: str | None = None
    sheet: str | None = None
    limit: int | None = None
    method: str | None = None
    trust_remote_code: bool = False


@dataclass(frozen=True, kw_only=True)
class ItemOptions:
    """Which of a task's items are run, by which method, and with which worked examples."""

    data_root: str | Path | None = None
    limit: int | None = None
    fresh: int | None = None
    seed: int = SEED
    shots: int | None = None
    method: str | None = None


@dataclass(frozen=True, kw_only=True)
class AskOptions:
    """How an item becomes requests."""

    chat: bool | None = None
    system: str | None = None
    thinking: bool | None = None
    bos: bool = False
    blind: bool = False
    controls: tuple[str, ...] = ()
    max_new_tokens: int | None = None
    window: int | None = None
    stride: int | None = None
    samples: int | None = None
    temperature: float | None = None
    seed: int = SEED


@dataclass(frozen=True, kw_only=True)
class LoadOptions:
    """Which files make up a model, and how it is put in memory."""

    tokenizer: Any = None
    """A folder or hub id; for a live model, the tokenizer or processor itself."""
    vision_encoder: str | Path | None = None
    lora: str | Path | None = None
    lora_scale: float | None = None
    model_class: str | None = None
    """`auto`, `stock` or `FILE.py:CLASS`."""
    model_config: Mapping[str, Any] = field(default_factory=dict)
    processor: Mapping[str, Any] = field(default_factory=dict)
    assume: Mapping[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    dtype: str | None = None
    device: str | None = None
    max_length: int | None = None


@dataclass(frozen=True, kw_only=True)
class BackendOptions:
    """How requests reach a model."""

    bos: bool = False
    batch_size: int | None = None
    plain: bool = False
    timeout: float = 120.0
    request: Mapping[str, Any] = field(default_factory=dict)
    """Fields for each request to a server."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions(LoadOptions, BackendOptions):
    """All that opening a model takes."""


def flag_of(name: str) -> str:
    """An option's name on the command line. One that can be repeated is singular there."""
    singular = {"columns": "column", "categories": "category", "controls": "control"}
    return "--" + singular.get(name, name).replace("_", "-")
