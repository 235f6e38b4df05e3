"""Give a command the options whose records name it."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from vlmeval.controls import CONTROLS
from vlmeval.errors import VlmevalError
from vlmeval.languages import enumerated, speaking, tr
from vlmeval.options import ANY_RUN, OPTIONS
from vlmeval.options.record import Option
from vlmeval.scoring.file_metrics import metric_names
from vlmeval.settings import Settings

_NAMES = {"controls": CONTROLS, "metric": metric_names()}
"""What stands for `{names}` in an option's help. The layers that know them are above the options'."""
_CONFIG_HELP = "Take tasks and options from a run.toml. Flags override it."
_CONFIG = Option(ANY_RUN, "FILE", _CONFIG_HELP, name="config", also=("sweep",), parse=Path)


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """The command receives its options together, as `settings`."""
    taken = [one for one in (_CONFIG, *OPTIONS.values()) if command.__name__ in one.commands]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = [(option, arguments.pop(option.name)) for option in taken]
        chosen = {option.name: _value(option, typed) for option, typed in given if typed is not None}
        if file := chosen.pop(_CONFIG.name, None):
            from vlmeval import config

            tasks, chosen = config.read(file, chosen)
            arguments["tasks"] = arguments["tasks"] or tasks
        settings = Settings(**chosen)
        with speaking(settings.lang):
            command(**arguments, settings=settings)

    # typer reads a command's options from its signature.
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    parameters = [*own, *map(_parameter, taken)]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def help_of(name: str, help: str) -> str:
    """An option's help, in the reader's language."""
    return tr(help).replace("{names}", enumerated(_NAMES.get(name, ())))


def _parameter(option: Option) -> inspect.Parameter:
    types = (option.type, *get_args(option.type))
    kind: Any = next((kind for kind in (bool, int, float) if kind in types), str)
    if option.takes_names or option.takes_pairs:
        kind = list[str]
    shown = typer.Option(option.flags, metavar=option.value_name or None, help=option.help)
    annotation = Annotated[kind | None, shown]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _value(option: Option, typed: Any) -> Any:
    parse = option.parse or (lambda same: same)
    if option.takes_names:
        return tuple(map(parse, typed))
    if not option.takes_pairs:
        return parse(typed)
    for pair in typed:
        if "=" not in pair:
            shown = tr("one of them") if option.secret else pair
            raise VlmevalError("{flag} takes KEY=VALUE, and {shown} has no '='.", flag=option.flag, shown=shown)
    pairs = (pair.split("=", 1) for pair in typed)
    return {key.strip(): parse(text) for key, text in pairs}
