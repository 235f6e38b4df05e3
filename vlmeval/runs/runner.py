"""The one runner: hand each job to its worker, and journal the response."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from vlmeval.errors import VlmevalError, first_line
from vlmeval.records import Request, Response
from vlmeval.runs.folder import RunFolder
from vlmeval.runs.journal import Journal
from vlmeval.runs.planning import Job, Plan

Progress = Callable[[str, int, int], None]
"""Takes a task's name, how many of its jobs are done, and how many it has."""


class Worker(Protocol):
    def answer(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Response]]: ...

    def execution(self) -> dict[str, Any]: ...


def run_task(plan: Plan, workers: Mapping[str, Worker], folder: RunFolder, progress: Progress) -> None:
    """A task that fails is recorded as failed, and spares the others. A full disk or a lost worker ends the run."""
    header, started = folder.header(plan.name), time.monotonic()
    with Journal(folder.task_file(plan.name, "responses.jsonl")) as journal:
        had_work = not plan.jobs.keys() <= journal.responses.keys()
        try:
            run_jobs(plan.jobs, workers, journal, lambda done: progress(plan.name, done, len(plan.jobs)))
        except (OSError, VlmevalError):
            raise
        except Exception as error:
            header["failure"] = f"{type(error).__name__}: {first_line(error)}."
    if had_work:
        used = dict.fromkeys(job.worker for job in plan.jobs.values())
        header["execution"] = {
            key: value for name in reversed(used) for key, value in workers[name].execution().items()
        }
        header["execution"]["seconds"] = round(time.monotonic() - started, 1)
    folder.write_header(header)
    folder.keep_pictures(plan)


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
        before = len(waiting)
        requests: dict[str, dict[str, Request]] = defaultdict(dict)
        keys = defaultdict(list)  # Identical requests run once.
        for key, job in [(key, job) for key, job in waiting.items() if not waiting.keys() & job.needs]:
            needed = [journal.responses[need] for need in job.needs]
            if failed := next((response for response in needed if response.error), None):
                finish(key, Response(error=failed.error))
                continue
            request = job.make(*needed)
            requests[job.worker][request.key] = request
            keys[job.worker, request.key].append(key)
        for worker, batch in requests.items():
            for request, response in workers[worker].answer(list(batch.values())):
                for key in keys[worker, request.key]:
                    finish(key, response)
        if len(waiting) == before:
            raise RuntimeError(f"{before} requests were never answered")
