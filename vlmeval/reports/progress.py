"""Progress with time left: a bar on a terminal, and an occasional plain line in a log."""

import contextlib
import datetime
import time
from collections.abc import Iterable, Iterator, Mapping

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from vlmeval import records
from vlmeval.languages import listed, tr
from vlmeval.notices import Notice
from vlmeval.reports.formatting import printable

_LOG_SECONDS = 30


@contextlib.contextmanager
def showing_progress(totals: Mapping[str, int], enabled: bool = True) -> Iterator[records.Progress]:
    console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn())
    bar = Progress(*columns, TextColumn("{task.fields[left]}"), console=console, disable=not console.is_terminal)
    begun: dict[str, tuple[float, int]] = {}
    logged = 0.0

    def advance(name: str, done: int, total: int) -> None:
        nonlocal logged
        now = time.monotonic()
        if name not in begun:
            begun[name] = (now, done)
            logged = 0.0
            number = f"[{len(begun)}/{len(totals)}] " if len(totals) > 1 else ""
            bar.add_task(number + printable(name)[:30], total=total, left="")
        started, resumed = begun[name]  # Work from an earlier run says nothing of the pace.
        elapsed = now - started
        left = ""
        if done not in (resumed, total):
            left = tr("{time} left", time=_clock(elapsed * (total - done) / (done - resumed)))
        bar.update(bar.task_ids[-1], completed=done, left=left if done < total else _clock(elapsed))
        if not console.is_terminal and (now - logged > _LOG_SECONDS or done == total):
            line = tr("{name}: {text}", name=printable(name), text=f"{done}/{total}")
            console.print(listed(filter(None, [line, left])))
            logged = now

    with bar if console.is_terminal else contextlib.nullcontext():
        yield advance


def announce(found: Iterable[Notice]) -> None:
    """What concerns this command alone, and so stands beside its progress and not in its results."""
    console = Console(stderr=True, markup=False, highlight=False)
    for notice in found:
        console.print(printable(tr(notice)), style="yellow")


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
