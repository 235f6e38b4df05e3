"""The one runner: hand each job to its worker, and journal the response."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from msgspec.structs import replace

from vlmeval.data.pictures import thumbnail
from vlmeval.errors import ItemError, VlmevalError, first_line, refuse_all
from vlmeval.languages import tr
from vlmeval.models.backend import Backend
from vlmeval.records import Progress, Request, Response, hashed_content
from vlmeval.runs.jobs import Job
from vlmeval.runs.planning import Plan
from vlmeval.store.files import write_file
from vlmeval.store.folder import RunFolder
from vlmeval.store.journal import Journal

MAX_THUMBNAILS = 2000  # For each task; more would make the report too large to send.
_THUMBNAIL_PIXELS = 150_000_000  # For each task, about 20 MB. The fewer its pictures, the larger each can be.


class Worker(Protocol):
    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]: ...

    def execution(self) -> dict[str, Any]: ...


def check_requests(plans: Sequence[Plan], backends: Mapping[str, Backend]) -> None:
    """Refuse, before any work, a request that its backend cannot answer."""
    reasons = {plan.name: _first_refusal(plan, backends) for plan in plans}
    refuse_all([tr("{name}: {text}", name=name, text=reason) for name, reason in reasons.items() if reason])


def _first_refusal(plan: Plan, backends: Mapping[str, Backend]) -> str:
    for job in plan.jobs.values():
        if job.worker in backends:
            stand_ins = [Response()] * len(job.needs)  # For the replies that do not exist yet.
            if reason := backends[job.worker].cannot(job.make(*stand_ins)):
                return reason
    return ""


def run_task(plan: Plan, workers: Mapping[str, Worker], folder: RunFolder, progress: Progress) -> None:
    """A task that fails is recorded as failed, and spares the others. A full disk or a lost worker ends the run."""
    header = folder.header(plan.name)
    started = time.monotonic()
    with Journal(folder.journal_path(plan.name)) as journal:
        had_work = any(key not in journal.responses for key in plan.jobs)
        try:
            run_jobs(plan.jobs, workers, journal, lambda done: progress(plan.name, done, len(plan.jobs)))
        except (OSError, VlmevalError):
            raise
        except Exception as error:
            header = replace(header, failure=f"{type(error).__name__}: {first_line(error)}.")
    if had_work:
        execution = _execution(plan, workers) | {"seconds": round(time.monotonic() - started, 1)}
        header = replace(header, execution=execution)
    folder.write_header(header)
    _keep_pictures(plan, folder)


def run_jobs(
    jobs: Mapping[str, Job], workers: Mapping[str, Worker], journal: Journal, advance: Callable[[int], None]
) -> None:
    """Each round runs the jobs whose needs are met: first replies, then later turns and reviews."""
    waiting = {key: job for key, job in jobs.items() if key not in journal.responses}

    def finish(key: str, response: Response) -> None:
        journal.add(key, response)
        del waiting[key]
        advance(len(jobs) - len(waiting))

    advance(len(jobs) - len(waiting))
    while waiting:
        ready = {key: job for key, job in waiting.items() if not waiting.keys() & job.needs}
        # Jobs that make the same request for the same worker get one answer.
        requests: dict[str, dict[str, Request]] = defaultdict(dict)
        askers: dict[tuple[str, str], list[str]] = defaultdict(list)
        before = len(waiting)
        for key, job in ready.items():
            needed = [journal.responses[need] for need in job.needs]
            if errors := [response.error for response in needed if response.error]:
                finish(key, Response(error=errors[0]))
                continue
            request = job.make(*needed)
            requests[job.worker][request.key] = request
            askers[job.worker, request.key].append(key)
        for worker, batch in requests.items():
            for request, response in workers[worker].answer(list(batch.values())):
                for key in askers[worker, request.key]:
                    finish(key, response)
        if len(waiting) == before:
            raise RuntimeError(f"{before} requests were never answered")


def _execution(plan: Plan, workers: Mapping[str, Worker]) -> dict[str, Any]:
    """What the workers say of themselves. The model comes first among them, and its word stands over a judge's."""
    merged: dict[str, Any] = {}
    for name in reversed(dict.fromkeys(job.worker for job in plan.jobs.values())):
        merged |= workers[name].execution()
    return merged


def _keep_pictures(plan: Plan, folder: RunFolder) -> None:
    """Thumbnails for the report, and the originals if a judge may need them later."""
    pictures = {picture.digest: picture for item in plan.items for picture in item.sample.pictures}
    side = min(800, int(math.sqrt(_THUMBNAIL_PIXELS / min(len(pictures) or 1, MAX_THUMBNAILS))))
    for number, (digest, picture) in enumerate(pictures.items()):
        with contextlib.suppress(ItemError, FileNotFoundError):  # Its item has failed, and says why.
            if number < MAX_THUMBNAILS and not folder.picture_path(digest).exists():
                write_file(folder.picture_path(digest), thumbnail(picture, side))
            if plan.header.judged and not folder.picture_path(digest, "original").exists():
                write_file(folder.picture_path(digest, "original"), hashed_content(picture))
