"""Derive a folder's results.json and samples/ from its journal."""

from collections.abc import Mapping

from vlmeval import notices
from vlmeval.analysis.sample_lines import sample_lines
from vlmeval.analysis.scored import ScorerMissing, Unscorable, score_task
from vlmeval.analysis.summary import failed_result, task_result
from vlmeval.errors import first_line
from vlmeval.scoring.metrics import Scorer
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import RunResults


def publish(folder: RunFolder, scorers: Mapping[str, Scorer | None]) -> RunResults:
    """Score these tasks, each by its scorer or else by the one that the folder names. Other tasks' results stay."""
    tasks = folder.task_results()
    for name, scorer in scorers.items():
        try:
            scored = score_task(folder, name, scorer)
            tasks[name] = task_result(scored)
            folder.write_sample_lines(name, sample_lines(scored))
        except OSError:
            raise
        except Exception as error:  # A pack's scorer may raise anything, and the other tasks must still be reported.
            if isinstance(error, ScorerMissing) and name in tasks:
                continue  # Its stored scores stand.
            reason = error.reason if isinstance(error, Unscorable) else notices.SCORING_FAILED(error=first_line(error))
            tasks[name] = failed_result(folder.header(name), len(folder.items(name)), reason)
    return folder.write_results(tasks)
