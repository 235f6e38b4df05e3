"""The command line: thin commands over the API, and errors as sentences. Heavy imports wait inside commands."""

import gc
import io
import itertools
import os
import sys

from vlmeval.atomic import InUse
from vlmeval.errors import VlmevalError, first_line
from vlmeval.invocation import with_commands
from vlmeval.languages import speaking, tr
from vlmeval.remedies import NeedsOptions

FAILED, REFUSED, INTERRUPTED = 1, 2, 130


def main() -> None:
    with speaking(_language(sys.argv[1:])):
        _run()


def _language(words: list[str]) -> str | None:
    """Help and a mistyped command are answered before any option has been parsed."""
    parts = [part for word in words for part in (word.split("=", 1) if word.startswith("--lang=") else [word])]
    return next((value for flag, value in reversed(list(itertools.pairwise(parts))) if flag == "--lang"), None)


def _run() -> None:
    from vlmeval.cli.commands import app
    from vlmeval.reports.formatting import printable
    from vlmeval.store.files import despite_open_files

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A console that cannot show a character must not end a run.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Importing torch and transformers makes a million lasting objects, which the collector would walk many times.
    gc.set_threshold(200_000, 20, 50)
    try:
        with despite_open_files():  # The results are shown first.
            app(prog_name="vlmeval")
    except SystemExit as exit:
        if exit.code == INTERRUPTED:
            print(tr("Interrupted. Finished work is kept, and the same command resumes it."), file=sys.stderr)
        raise
    except Exception as error:
        if os.environ.get("VLMEVAL_TRACEBACK"):
            raise
        print(tr("Error: {cause}", cause=printable(_explain(error))), file=sys.stderr)
        sys.exit(REFUSED if isinstance(error, VlmevalError) else FAILED)
    finally:
        gc.freeze()  # Nor need it walk them on the way out.


def _explain(error: Exception) -> str:
    if isinstance(error, NeedsOptions):
        return with_commands(error)
    if isinstance(error, VlmevalError | InUse):
        return str(error)
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        if error.strerror and error.filename:
            cause += f" ({error.filename})"
        return tr("{cause}. Finished work is kept; mend that, and the same command resumes it.", cause=cause)
    return tr("{cause}. Set VLMEVAL_TRACEBACK=1 to see where.", cause=f"{type(error).__name__}: {first_line(error)}")
