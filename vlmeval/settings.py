"""The options of a run as users give them: one flat list, the same for the command line and `evaluate`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vlmeval.controls import CONTROLS
from vlmeval.errors import VlmevalError, either, suggestion
from vlmeval.languages import LANGUAGES, VARIABLE, named
from vlmeval.options import OPTIONS, AskOptions, FileOptions, ItemOptions, ModelOptions, RunOptions, refuse_idle
from vlmeval.options.scopes import Case

_FOR_REVIEWER = "judge."  # Before a key of --request.


@dataclass(frozen=True, kw_only=True)
class Settings(FileOptions, ItemOptions, AskOptions, ModelOptions, RunOptions):
    """Only the commands and the API know this class. A layer below takes it as its own options, and sees no others."""

    def __post_init__(self) -> None:
        source, language = ("--lang", self.lang) if self.lang else (VARIABLE, os.environ.get(VARIABLE))
        if language and not named(language):
            raise VlmevalError(
                "{source} must be {languages}, not {language!r}.",
                source=source,
                languages=either(LANGUAGES),
                language=language,
            )
        for name, value in vars(self).items():
            if value is not None:
                OPTIONS[name].check(value)
        for name in self.controls:
            if name not in CONTROLS:
                raise VlmevalError(
                    "There is no control {name}. There are: {controls}.", name=name, controls=", ".join(CONTROLS)
                )
        if not self.samples:
            refuse_idle(self, Case.NO_SAMPLES)
        if self.data_root is not None and not Path(self.data_root).is_dir():
            raise VlmevalError("--data-root {data_root} is not a folder. Check the path.", data_root=self.data_root)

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


def settings_from(options: Mapping[str, Any]) -> Settings:
    for name in options.keys() - OPTIONS.keys():
        raise VlmevalError("There is no option {name!r}.{hint}", name=name, hint=suggestion(name, OPTIONS))
    lone = {name: (value,) for name, value in options.items() if OPTIONS[name].takes_names and isinstance(value, str)}
    return Settings(**{**options, **lone})
