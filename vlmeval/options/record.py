"""What there is to say about an option. The command line, run.toml, refusals and the signature all work from it."""

import copy
import json
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, Literal, get_args, get_origin

from vlmeval.errors import VlmevalError, either
from vlmeval.options.scopes import Case, Selected, Tasks


@dataclass(frozen=True)
class Group:
    heading: str
    """In --help and docs/options.md."""
    commands: tuple[str, ...] = ("run", "sweep")
    """They take all of its options."""


@dataclass(frozen=True)
class Option:
    group: Group
    value_name: str
    help: str
    _: KW_ONLY
    name: str = ""
    type: Any = str
    """These two are its field's."""
    default: Any = None
    singular: str = ""
    """The flag of a repeated option, where that is not its name."""
    also: tuple[str, ...] = ()
    """The commands that take it, besides its group's."""
    parse: Callable[[str], Any] | None = None
    """Makes its value from the command line's text. Of KEY=VALUE it is given the value."""
    allowed: tuple[str, ...] = ()
    least: int | None = None
    """For a whole number."""
    positive: bool = False
    path: bool = False
    """run.toml holds it in full, and looks for it beside itself."""
    toml: Literal["written", "read", "refused"] = "written"
    """What belongs to the model or the machine is only read. A consent is refused, as a file may come from anyone."""
    secret: bool = False
    """Its values may hold keys, and so are never shown or stored as they are."""
    for_tasks: Tasks | Mapping[str, Tasks] | None = None
    """It is refused in a run that has none of these. A mapping gives them for each of its values."""
    idle: tuple[Case, ...] = ()
    """It is refused in these cases too."""
    signed: Callable[[Any, Selected], Any] | None = None
    """If it changes answers: what a task's signature shows of its value, such as a text's hash. None is nothing."""

    @property
    def flag(self) -> str:
        return "--" + (self.singular or self.name).replace("_", "-")

    @property
    def flags(self) -> str:
        """A switch that is neither on nor off by default has two."""
        return f"{self.flag}/--no-{self.flag[2:]}" if bool in get_args(self.type) else self.flag

    @property
    def commands(self) -> tuple[str, ...]:
        return (*self.group.commands, *self.also)

    @property
    def takes_pairs(self) -> bool:
        return get_origin(self.type) is Mapping

    @property
    def takes_names(self) -> bool:
        return get_origin(self.type) is tuple

    def tasks_for(self, value: Any) -> Tasks | None:
        return self.for_tasks[value] if isinstance(self.for_tasks, Mapping) else self.for_tasks

    def check(self, value: Any) -> None:
        if self.allowed and value not in self.allowed:
            raise VlmevalError(
                "{flag} must be {allowed}, not {value!r}.",
                flag=self.flag,
                allowed=either(self.allowed),
                value=value,
            )
        if self.least is not None and not (type(value) is int and value >= self.least):
            raise VlmevalError(
                "{flag} must be a whole number, {least} or more, not {value!r}.",
                flag=self.flag,
                least=self.least,
                value=value,
            )
        if self.positive and not value > 0:
            raise VlmevalError("{flag} must be more than 0, not {value!r}.", flag=self.flag, value=value)


def option(group: Group, value_name: str, help: str, **more: Any) -> Any:
    """A dataclass field that carries its `Option`."""
    record = Option(group, value_name, help, **more)
    return field(default_factory=lambda: copy.copy(record.default), metadata={"option": record})


def declared_in(*layers: Any) -> dict[str, Option]:
    specs = (spec for layer in layers for spec in fields(layer) if spec.metadata)
    return {spec.name: replace(spec.metadata["option"], name=spec.name, type=spec.type) for spec in specs}


def with_newlines(text: str) -> str:
    return text.replace("\\n", "\n")


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
