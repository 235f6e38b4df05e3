"""--help, and what a mistyped command is told. typer's own are English, and its panels take long to import."""

import contextlib
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from vlmeval.cli.options import help_of
from vlmeval.errors import VlmevalError, suggestion
from vlmeval.languages import tr
from vlmeval.options import ANY_RUN, GROUPS, OPTIONS
from vlmeval.reports.wrapping import definitions, wrapped

_FEW = 12  # So few options need no headings.
_WIDEST_TERM = 30
_UsageError: Any = typer.BadParameter.__base__  # It is click's, or in later versions of typer, its own.


class Program(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands = [(name, tr(command.help or "")) for name, command in self.commands.items()]
        formatter.write(_page(self, ctx, "COMMAND ...", {tr("Commands"): commands, **_sections(self, ctx)}))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _explaining_mistakes(ctx):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands:
            hint = suggestion(args[0], self.commands)
            raise _mistake(ctx, tr("There is no command {name}.{hint}", name=args[0], hint=hint))
        return super().resolve_command(ctx, args)


class Command(TyperCommand):
    allow_extra_args = True  # They are refused below.

    def format_help(self, ctx: Any, formatter: Any) -> None:
        arguments = [_in_usage(one) for one in self.params if _is_argument(one)]
        formatter.write(_page(self, ctx, " ".join(arguments), _sections(self, ctx)))

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _explaining_mistakes(ctx):
            extra = super().parse_args(ctx, args)
        if extra:
            # They are not shown, as one may be a key that lost its place in --request.
            raise _mistake(ctx, tr("There are too many arguments. Put a name with spaces in quotes."))
        return extra


def _page(command: Any, ctx: Any, arguments: str, sections: Mapping[str, list[tuple[str, str]]]) -> str:
    width = min(max(shutil.get_terminal_size().columns, 52), 80) - 2
    lines = [tr("Usage: {command} [OPTIONS] {arguments}", command=ctx.command_path, arguments=arguments), ""]
    lines += [f"  {line}" for line in wrapped(tr(command.help), width - 2)]
    for heading, rows in sections.items():
        term_width = min(max(len(term) for term, _ in rows), _WIDEST_TERM)
        lines += ["", tr("{name}:", name=heading), *definitions(rows, term_width, width)]
    return "\n".join(lines)


def _sections(command: Any, ctx: Any) -> dict[str, list[tuple[str, str]]]:
    groups = [group for group in GROUPS if group is not ANY_RUN and len(command.params) >= _FEW]
    headings = {name: option.group.heading for name, option in OPTIONS.items() if option.group in groups}
    rows = defaultdict(list)
    for one in command.params:
        heading = "Arguments" if _is_argument(one) else headings.get(one.name, "Options")
        rows[heading].append((_term(one), _description(one)))
    rows["Options"].append((", ".join(ctx.help_option_names), tr("Show this help.")))
    order = ("Arguments", "Options", *(group.heading for group in groups))
    return {tr(heading): rows[heading] for heading in order if rows[heading]}


def _is_argument(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "argument")


def _in_usage(argument: Any) -> str:
    name = argument.metavar if argument.required else f"[{argument.metavar}]"
    return f"{name}..." if argument.nargs == -1 else str(name)


def _term(parameter: Any) -> str:
    flags = [] if _is_argument(parameter) else [*parameter.opts, *parameter.secondary_opts]
    return f"{' / '.join(flags)} {parameter.metavar or ''}".strip()


def _description(parameter: Any) -> str:
    parts = [help_of(parameter.name, parameter.help)]
    if parameter.required and not _is_argument(parameter):
        parts.append(tr("Required."))
    elif parameter.default:
        parts.append(tr("Default: {value}.", value=parameter.default))
    return tr(" ").join(parts)


@contextlib.contextmanager
def _explaining_mistakes(ctx: Any) -> Iterator[None]:
    try:
        yield
    except _UsageError as error:
        raise _mistake(ctx, _cause(error, ctx.command.params)) from error


def _cause(error: Any, parameters: list[Any]) -> str:
    if parameter := getattr(error, "param", None):
        if not error.message:
            return tr("{name} is missing.", name=_term(parameter))
        if parameter.metavar == "N":
            return tr("{flag} must be a whole number.", flag=parameter.opts[0])
        return tr("{name} cannot take that value. {help}", name=_term(parameter), help=_description(parameter))
    flags = {flag: one for one in parameters if not _is_argument(one) for flag in (*one.opts, *one.secondary_opts)}
    flag = getattr(error, "option_name", None)
    if flag is None:
        return str(error.format_message())
    if flag not in flags:
        return tr("There is no option {flag}.{hint}", flag=flag, hint=suggestion(flag, flags))
    if flags[flag].is_flag:
        return tr("{flag} takes no value.", flag=flag)
    return tr("{flag} needs a value, as in {term}.", flag=flag, term=_term(flags[flag]))


def _mistake(ctx: Any, cause: str) -> VlmevalError:
    return VlmevalError("{cause}\nFor help, run: {command} --help", cause=cause, command=ctx.command_path)
