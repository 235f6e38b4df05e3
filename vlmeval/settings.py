"""The options of a run as users give them: one flat list, the same for the command line and `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from vlmeval.controls import CONTROLS
from vlmeval.errors import VlmevalError, suggestion
from vlmeval.options import AskOptions, FileOptions, ItemOptions, ModelOptions, flag_of

_ALLOWED = {
    "dtype": ("float32", "float16", "bfloat16"),
    "method": ("generate", "rank"),
    "gold": ("text", "letter", "index0", "index1"),
}
_FOR_REVIEWER = "judge."  # Before a key of --request.
_AT_LEAST = {"shots": 0, "seed": 0, "max_length": 2} | dict.fromkeys(
    ("limit", "fresh", "batch_size", "max_new_tokens", "window", "stride", "samples"), 1
)


@dataclass(frozen=True, kw_only=True)
class Settings(FileOptions, ItemOptions, AskOptions, ModelOptions):
    """Only the commands and the API know this class. A layer below takes it as its own options, and sees no others."""

    judge: str | Path | None = None
    verifier: str | Path | None = None
    run_code: bool = False
    unsafe_no_sandbox: bool = False
    overwrite: bool = False
    label: str | None = None
    lang: str | None = None

    def __post_init__(self) -> None:
        for name, allowed in _ALLOWED.items():
            if getattr(self, name) not in (None, *allowed):
                raise VlmevalError(f"{flag_of(name)} must be {' or '.join(allowed)}, not {getattr(self, name)!r}.")
        for name, least in _AT_LEAST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= least):
                raise VlmevalError(f"{flag_of(name)} must be a whole number, {least} or more, not {value!r}.")
        for name in ("temperature", "timeout", "lora_scale"):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                raise VlmevalError(f"{flag_of(name)} must be more than 0, not {getattr(self, name)!r}.")
        for name in self.controls:
            if name not in CONTROLS:
                raise VlmevalError(f"There is no control {name}. There are: {', '.join(CONTROLS)}.")
        if not self.samples and (self.temperature or self.verifier):
            raise VlmevalError("--temperature and --verifier are for sampled replies; add --samples N.")
        if self.data_root is not None and not Path(self.data_root).is_dir():
            raise VlmevalError(f"--data-root {self.data_root} is not a folder. Check the path.")

    def for_reviewer(self) -> ModelOptions:
        """A judge or verifier runs on the same machine, but takes none of the model's own options."""
        return ModelOptions(
            device=self.device,
            batch_size=self.batch_size,
            timeout=self.timeout,
            trust_remote_code=self.trust_remote_code,
            request=self._request_for_reviewer,
        )

    def for_judge_alone(self) -> ModelOptions:
        """In `vlmeval judge` there is no other model, so every option is the judge's."""
        return replace(self, request={name.removeprefix(_FOR_REVIEWER): value for name, value in self.request.items()})

    def for_model(self) -> ModelOptions:
        if self._request_for_reviewer and not (self.judge or self.verifier):
            raise VlmevalError("--request judge.KEY=VALUE is for the --judge or --verifier of a run. Name one.")
        own = {name: value for name, value in self.request.items() if not name.startswith(_FOR_REVIEWER)}
        return replace(self, request=own)

    @property
    def _request_for_reviewer(self) -> dict[str, Any]:
        marked = {name: value for name, value in self.request.items() if name.startswith(_FOR_REVIEWER)}
        return {name.removeprefix(_FOR_REVIEWER): value for name, value in marked.items()}

    def given(self) -> dict[str, Any]:
        """The options that ask for something, by name."""
        values = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        return {name: value for name, value in values.items() if value}


def settings_from(options: Mapping[str, Any]) -> Settings:
    known = [spec.name for spec in fields(Settings)]
    for name in options.keys() - known:
        raise VlmevalError(f"There is no option {name!r}.{suggestion(name, known)}")
    for name in ("categories", "controls"):
        if isinstance(options.get(name), str):
            options = {**options, name: (options[name],)}
    return Settings(**options)
