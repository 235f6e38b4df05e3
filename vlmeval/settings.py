"""The options of a run. The command line and `evaluate` take the same ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError, suggestion

_ALLOWED = {
    "dtype": ("float32", "float16", "bfloat16"),
    "method": ("generate", "rank"),
    "gold": ("text", "letter", "index0", "index1"),
}
_AT_LEAST = {"shots": 0, "seed": 0, "max_length": 2} | dict.fromkeys(
    ("limit", "fresh", "batch_size", "max_new_tokens", "window", "stride", "samples"), 1
)


@dataclass(frozen=True)
class Settings:
    # What is asked
    data_root: str | Path | None = None
    limit: int | None = None
    fresh: int | None = None
    seed: int = 1234
    shots: int | None = None
    chat: bool | None = None
    method: str | None = None
    blind: bool = False
    max_new_tokens: int | None = None
    window: int | None = None
    stride: int | None = None
    samples: int | None = None
    temperature: float | None = None
    # What reviews the replies
    judge: str | Path | None = None
    verifier: str | Path | None = None
    run_code: bool = False
    unsafe_no_sandbox: bool = False
    # How a user's data file is read
    metric: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    categories: tuple[str, ...] = ()
    prompt: str | None = None
    gold: str | None = None
    # The model
    tokenizer: Any = None
    """A folder or hub id; for a live model, the tokenizer or processor itself."""
    vision_encoder: str | Path | None = None
    lora: str | Path | None = None
    processor: Mapping[str, Any] = field(default_factory=dict)
    assume: Mapping[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    # How it is run
    timeout: float = 120.0
    bos: bool = False
    dtype: str | None = None
    device: str | None = None
    batch_size: int | None = None
    max_length: int | None = None
    plain: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        for name, allowed in _ALLOWED.items():
            if getattr(self, name) not in (None, *allowed):
                raise VlmevalError(f"{flag_of(name)} must be {' or '.join(allowed)}, not {getattr(self, name)!r}.")
        for name, least in _AT_LEAST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= least):
                raise VlmevalError(f"{flag_of(name)} must be a whole number, {least} or more, not {value!r}.")
        for name in ("temperature", "timeout"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise VlmevalError(f"{flag_of(name)} must be more than 0, not {getattr(self, name)!r}.")
        if not self.samples and (self.temperature or self.verifier):
            raise VlmevalError("--temperature and --verifier are for sampled replies; add --samples N.")
        if self.data_root is not None and not Path(self.data_root).is_dir():
            raise VlmevalError(f"--data-root {self.data_root} is not a folder. Check the path.")

    def for_reviewer(self) -> "Settings":
        """A judge or verifier runs on the same machine, but takes none of the model's own options."""
        return Settings(
            device=self.device,
            batch_size=self.batch_size,
            timeout=self.timeout,
            trust_remote_code=self.trust_remote_code,
        )


def settings_from(options: Mapping[str, Any]) -> Settings:
    known = [spec.name for spec in fields(Settings)]
    for name in options.keys() - known:
        raise VlmevalError(f"There is no option {name!r}.{suggestion(name, known)}")
    if isinstance(options.get("categories"), str):
        options = {**options, "categories": (options["categories"],)}
    return Settings(**options)


def flag_of(name: str) -> str:
    """A setting's name on the command line."""
    return "--" + {"columns": "column", "categories": "category"}.get(name, name).replace("_", "-")
