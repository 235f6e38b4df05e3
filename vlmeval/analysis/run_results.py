"""Derive a folder's results.json and samples/ from its journal."""

import contextlib
from collections.abc import Mapping

from msgspec.structs import replace

from vlmeval import collector, notices
from vlmeval.analysis import rescoring
from vlmeval.analysis.sample_lines import sample_lines
from vlmeval.analysis.scored import ScorerMissing, Unscorable, score_task
from vlmeval.analysis.task_results import failed_result, task_result
from vlmeval.errors import VlmevalError, first_line, refuse_all, suggestion
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.scoring.metrics import Scorer
from vlmeval.store.files import Damaged
from vlmeval.store.folder import RunFolder
from vlmeval.store.results import RunResults


@collector.seldom()
def update_results(folder: RunFolder, scorers: Mapping[str, Scorer | None]) -> RunResults:
    """Score these tasks, each by its scorer or else by the one that the folder names. Other tasks' results stay."""
    tasks = folder.task_results()
    for name, scorer in scorers.items():
        try:
            scored = score_task(folder, name, scorer)
            tasks[name] = task_result(scored)
            folder.write_sample_lines(name, sample_lines(scored, tasks[name].headline))
        except (OSError, Damaged):
            raise
        except Exception as error:  # A pack's scorer may raise anything, and the other tasks must still be reported.
            if isinstance(error, ScorerMissing) and name in tasks:
                continue  # Its stored scores stand.
            reason = error.reason if isinstance(error, Unscorable) else notices.SCORING_FAILED(error=first_line(error))
            tasks[name] = failed_result(folder.header(name), len(folder.items(name)), reason)
    return folder.write_results(tasks)


def score_missing(folder: RunFolder, results: RunResults) -> RunResults:
    """Score the tasks that the folder lists and `results` lacks, as after results.json was lost."""
    for name in folder.manifest().tasks:
        if name not in results.tasks:
            with contextlib.suppress(Damaged):  # Its own command restores it.
                results = update_results(folder, {name: None})
    return results


def choose_metric(folder: RunFolder, metric: str) -> list[Notice]:
    """From now on, score by it each task that can take it. The notices name the others."""
    if metric not in rescoring.METRICS:
        raise VlmevalError(
            "Stored replies cannot be scored by {metric}.{hint} They can by {metrics}.",
            metric=metric,
            hint=suggestion(metric, rescoring.METRICS),
            metrics=", ".join(rescoring.METRICS),
        )
    headers = [folder.header(name) for name in folder.manifest().tasks]
    reasons = {}
    for header in headers:
        samples = [item.sample for item in folder.items(header.name)]
        reasons[header.name] = rescoring.why_not(header, samples, metric)
    if all(reasons.values()):
        wording = "--metric {metric} cannot apply to {task}. {reason!t}"
        refuse_all([tr(wording, metric=metric, task=name, reason=reason) for name, reason in reasons.items()])
    for header in headers:
        if not reasons[header.name]:
            folder.write_header(replace(header, rescored_by=metric))
    return [notices.KEEPS_METRIC(task=name, metric=metric, reason=reason) for name, reason in reasons.items() if reason]
