"""The commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vlmeval.cli import FAILED
from vlmeval.cli.options import ASKING, CODE, DATA, MODEL, OVERWRITE, OWN_DATA, RUNNING, SAMPLING, with_settings
from vlmeval.settings import Settings
from vlmeval.version import __version__

if TYPE_CHECKING:
    from vlmeval.runs.results import Results

app = typer.Typer(
    help="Evaluate small language and vision-language models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .pth file, transformers folder, hub id or server URL.")]
Tasks = Annotated[
    list[str] | None, typer.Argument(metavar="[TASK]...", help="Task or suite names, data or YAML files.")
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")]
OptionalOut = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write. Default: under runs/.")]

_RUN_OPTIONS = with_settings(
    Data=DATA, Asking=ASKING, Own_data=OWN_DATA, Model=MODEL, Reviews=SAMPLING | CODE, Running=RUNNING | OVERWRITE
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"vlmeval {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def _finish(results: "Results") -> None:
    from vlmeval.reports.terminal import show_results

    show_results(results)
    raise typer.Exit(0 if results.ok else FAILED)


@app.command()
@_RUN_OPTIONS
def run(model: Model, tasks: Tasks = None, out: OptionalOut = None, *, settings: Settings) -> None:
    """Evaluate a model. With no task, run the built-in suite."""
    from vlmeval import api

    _finish(api.run(model, tasks or [], settings, out, progress=True))
