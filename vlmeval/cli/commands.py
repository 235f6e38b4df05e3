"""The commands."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from vlmeval.cli import FAILED, REFUSED
from vlmeval.cli.help import Command, Program
from vlmeval.cli.options import with_settings
from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.options import OPTIONS, SEED
from vlmeval.records import dumps
from vlmeval.settings import Settings
from vlmeval.store import overwrite_guard
from vlmeval.version import __version__

if TYPE_CHECKING:
    from vlmeval.results import Results

app = typer.Typer(
    help="Evaluate small language and vision-language models.",
    cls=Program,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A .pth file, transformers folder, hub id or server URL.")]
Tasks = Annotated[list[str] | None, typer.Argument(metavar="TASK", help="Task or suite names, data or YAML files.")]
OneTask = Annotated[str, typer.Argument(metavar="TASK", help="A task's name, or a data or YAML file.")]
AllowDifferent = Annotated[bool, typer.Option("--allow-different", help="Go on even if signatures differ.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")]
OptionalOut = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder to write. Default: under runs/.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Also print each task's metrics, categories and notes.")]

Labels = Annotated[list[str] | None, typer.Option("--label", metavar="NAME", help="One for each, in their order.")]

command = app.command(cls=Command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"vlmeval {__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    lang: Annotated[str | None, typer.Option(metavar="en|zh", help=OPTIONS["lang"].help)] = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    if lang:  # `main` speaks it already. This refuses one that we do not have.
        Settings(lang=lang)
    if not context.invoked_subcommand:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(REFUSED)


def _finish(results: "Results", verbose: bool) -> None:
    from vlmeval.reports import first_screen

    first_screen.show(results.folder, results.record, verbose)
    raise typer.Exit(0 if results.ok else FAILED)


@command
@with_settings
def run(
    model: Model, tasks: Tasks = None, out: OptionalOut = None, verbose: Verbose = False, *, settings: Settings
) -> None:
    """Evaluate a model. With no task, run the built-in suite."""
    from vlmeval import api
    from vlmeval.data.tables import is_data_file
    from vlmeval.runs import distributed

    if is_data_file(model):
        raise VlmevalError(
            "{model} is a data file. Name the model first, as in: vlmeval run MODEL {model}", model=model
        )
    with distributed.process_group(settings.device) as device:
        own = replace(settings, device=device)
        if distributed.rank():
            return distributed.serve(model, own.for_model())
        results = api.run(model, api.Workload(tasks or [], own), out, progress=True, distribute=distributed.distribute)
    _finish(results, verbose)


@command
@with_settings
def smoke(
    model: Model,
    images: Annotated[Path | None, typer.Option(metavar="DIR", help="Your own pictures.")] = None,
    ask: Annotated[str | None, typer.Option("--prompt", metavar="TEXT", help="Your own prompt.")] = None,
    out: OptionalOut = None,
    *,
    settings: Settings,
) -> None:
    """Check that a model works, and see its replies. No score."""
    from vlmeval.diagnostics import smoke as testing
    from vlmeval.models.opening import open_model
    from vlmeval.reports import smoke as report
    from vlmeval.reports.progress import showing_progress
    from vlmeval.store.folder import RunFolder, default_path

    pictures = testing.find_pictures(images)
    if out and RunFolder(out).manifest_path.exists():
        raise VlmevalError("{out} holds a run's scores, and a smoke test is kept apart. Choose another --out.", out=out)
    with open_model(model, settings.for_model()) as backend, showing_progress({}) as progress:
        pictures = pictures if images or backend.info.sees else []
        folder = out or default_path(Path("runs"), f"smoke-{backend.info.name}", backend.info.identity)
        overwrite_guard.claim_smoke_test(folder)
        outcome = testing.smoke(backend, pictures, ask, settings, progress)
    report.write(outcome, pictures, folder)
    report.show(outcome, folder)
    raise typer.Exit(0 if all(check.passed for check in outcome.checks) else FAILED)


@command
@with_settings
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN", help="Run folders. Each is set against the first.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write pages, tables and figures.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Compare this, or score again by it.")] = None,
    allow_different: AllowDifferent = False,
    labels: Labels = None,
    quoted: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of model, task, score, source.")] = None,
    verbose: Verbose = False,
    *,
    settings: Settings,
) -> None:
    """Say whether one run beats another, item by item."""
    from vlmeval import api
    from vlmeval.reports import comparison as report

    report.show(api.compare(runs, out, metric, allow_different, labels or (), quoted).record, out, verbose)


@command
@with_settings
def sweep(
    models: Annotated[list[str] | None, typer.Argument(metavar="MODEL", help="Checkpoints, in training order.")] = None,
    tasks: Annotated[list[str] | None, typer.Option("--task", metavar="NAME", help="Repeat for more.")] = None,
    out: Out = Path("runs"),
    watch: Annotated[Path | None, typer.Option(metavar="FILE", help="Evaluate each new version, until Ctrl-C.")] = None,
    labels: Labels = None,
    *,
    settings: Settings,
) -> None:
    """Evaluate several checkpoints, and plot them over training."""
    from vlmeval import sweep

    if watch and (models or labels):
        raise VlmevalError("--watch follows one file. Leave out the other checkpoints and --label.")
    if watch:
        sweep.watch(watch, tasks or [], settings, out)
    raise typer.Exit(0 if sweep.sweep(models or [], tasks or [], settings, out, labels or []) else FAILED)


@command
@with_settings
def score(
    task: OneTask,
    predictions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table with `id` and `prediction`, unless TASK has the replies."),
    ] = None,
    out: OptionalOut = None,
    verbose: Verbose = False,
    *,
    settings: Settings,
) -> None:
    """Score replies made elsewhere. Needs no model or pictures."""
    from vlmeval import api

    _finish(api.score(task, predictions, settings, out), verbose)


@command
@with_settings
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    lm_eval: Annotated[Path | None, typer.Option(metavar="FILE", help="Also export lm-eval's results.json.")] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="Score your own files' replies by this.")] = None,
    verbose: Verbose = False,
    *,
    settings: Settings,
) -> None:
    """Rebuild a run's scores and reports from its journal."""
    from vlmeval import api
    from vlmeval.analysis.lm_eval_export import lm_eval_results
    from vlmeval.store.files import write_file
    from vlmeval.store.folder import RunFolder

    if lm_eval and lm_eval.resolve() == (run / "results.json").resolve():
        raise VlmevalError("{lm_eval} is the run's own results file. Give --lm-eval another name.", lm_eval=lm_eval)
    if lm_eval:
        overwrite_guard.claim_lm_eval_export(lm_eval)
    results = api.rebuild(run, metric)
    if lm_eval:
        write_file(lm_eval, dumps(lm_eval_results(RunFolder(results.folder), results.record), indent=1) + "\n")
    _finish(results, verbose)


@command
@with_settings
def judge(
    sources: Annotated[list[Path], typer.Argument(metavar="RUN", help="Runs, or a file of human-labelled pairs.")],
    model: Annotated[str, typer.Option("--judge", metavar="MODEL", help="The judge.")],
    out: Out,
    allow_different: AllowDifferent = False,
    *,
    settings: Settings,
) -> None:
    """Have a model compare runs' open-ended replies."""
    from vlmeval.analysis import pairwise_judging, reply_pairs
    from vlmeval.models.opening import JUDGE_KEY, open_model
    from vlmeval.reports import judgement
    from vlmeval.reports.progress import showing_progress

    overwrite_guard.claim_judgement(out)
    pairs = reply_pairs.read_pairs(sources, allow_different)
    options = settings.for_judge_alone()
    with open_model(model, options, JUDGE_KEY) as backend, showing_progress({}) as progress:
        outcome = pairwise_judging.judge(pairs, backend, out, settings.overwrite, progress)
    judgement.publish(outcome, out)
    raise typer.Exit(FAILED if outcome.errors else 0)


@command
@with_settings
def contamination(
    task: OneTask,
    out: Out,
    corpus: Annotated[list[Path] | None, typer.Option(metavar="PATH", help="Training data. Repeat for more.")] = None,
    model: Annotated[str | None, typer.Option("--model", metavar="MODEL", help="Rank suspects by Min-K% Prob.")] = None,
    run: Annotated[Path | None, typer.Option("--run", metavar="RUN", help="Show its score on clean items.")] = None,
    *,
    settings: Settings,
) -> None:
    """Look for a task's items in training data."""
    from vlmeval import catalog
    from vlmeval.analysis.contamination.checking import check
    from vlmeval.analysis.contamination.corpus import corpus_files
    from vlmeval.reports import contamination as report
    from vlmeval.runs.idle_options import check_options
    from vlmeval.runs.selection import select_all

    overwrite_guard.claim_contamination(out)
    if not corpus and (run or not model):
        raise VlmevalError(
            "Name the training data with --corpus."
            if run
            else "Name the training data with --corpus, or a model with --model."
        )
    files = corpus_files(corpus or [])
    selections = select_all(catalog.resolve([task], settings), settings)
    if len(selections) != 1:
        raise VlmevalError("{task} is a suite. Check its tasks one at a time.", task=task)
    check_options(selections, settings)
    report.publish(check(selections[0], files, settings.seed, model, run, settings), out)


@command
@with_settings
def tasks(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="A task or suite, or a data or YAML file.")] = None,
    long: Annotated[bool, typer.Option("--long", help="List each task with its size and what it asks.")] = False,
    *,
    settings: Settings,
) -> None:
    """List the tasks, or show one's protocol and an example."""
    from vlmeval.cli import describing

    if name:
        describing.show_task(name, settings)
    else:
        describing.list_tasks(long)


@command
@with_settings
def inspect(model: Model, *, settings: Settings) -> None:
    """Show what was detected about a model, and what was assumed."""
    from vlmeval.cli import describing
    from vlmeval.models.opening import open_model

    with open_model(model, settings) as backend:
        describing.show_model(backend.info)


@command
@with_settings
def speed(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A .pth file, transformers folder or hub id.")],
    prompt_tokens: Annotated[int, typer.Option(metavar="N", help="The prompt's length.")] = 256,
    max_new_tokens: Annotated[int, typer.Option(metavar="N", help="The reply's length.")] = 32,
    *,
    settings: Settings,
) -> None:
    """Time a model's own forward pass. No score."""
    from vlmeval.cli.speed import show
    from vlmeval.diagnostics.smoke import find_pictures
    from vlmeval.models.local.timing import measure
    from vlmeval.models.opening import open_model

    with open_model(model, replace(settings, plain=True)) as backend:
        measured = measure(backend, prompt_tokens, max_new_tokens, find_pictures(None)[0])
    show(backend.info, measured, prompt_tokens, max_new_tokens)


@command
@with_settings
def split(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="Training files: JSONL, JSON or Parquet.")],
    hold_out: Annotated[str, typer.Option(metavar="N", help="A count of rows, or a share: 1000, 0.01 or 1%.")],
    out: Out,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed holds out other rows.")] = SEED,
    whole_rows: Annotated[bool, typer.Option("--whole-rows", help="Keep only equal rows together.")] = False,
    *,
    settings: Settings,
) -> None:
    """Hold rows out of training files, before you train."""
    from vlmeval.cli.split import show
    from vlmeval.data.splitting import shares
    from vlmeval.data.splitting import split as splitting
    from vlmeval.data.splitting.draws import Rule
    from vlmeval.reports.progress import showing_progress

    rule = Rule(seed, whole_rows, settings.columns)
    with showing_progress({}) as progress:
        outcome = splitting.split(files, shares.parse_amount(hold_out), out, rule, progress)
    show(outcome, out, rule)


@command
@with_settings
def download(
    names: Annotated[list[str], typer.Argument(metavar="TASK", help="Task or suite names.")],
    data_root: Annotated[Path, typer.Option(metavar="DIR", help="The folder to fill.")],
    *,
    settings: Settings,
) -> None:
    """Copy tasks' data, for a machine without internet."""
    from vlmeval.download import download as copy

    raise typer.Exit(0 if copy(names, data_root) else FAILED)


@command
def probes(
    annotations: Annotated[Path, typer.Argument(metavar="FILE", help="COCO-format instance annotations.")],
    images: Annotated[Path, typer.Option(metavar="DIR", help="The folder of their pictures.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .jsonl file to write.")],
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed asks about other objects.")] = SEED,
    lang: Annotated[str | None, typer.Option(metavar="zh", help="Ask in Chinese. Default: as the names are.")] = None,
) -> None:
    """Make POPE-style questions from your own annotations."""
    from vlmeval.data.probes import probes as make
    from vlmeval.store.files import write_file

    if out.exists() or out.suffix != ".jsonl":
        raise VlmevalError("--out must name a .jsonl file that does not exist yet, and {out} does not.", out=out)
    rows = make(annotations, images, out, seed, lang)
    write_file(out, (dumps(row) + "\n" for row in rows))
    print(tr("{count:,} questions. Run them with: vlmeval run MODEL {out} --metric yes_no", count=len(rows), out=out))
