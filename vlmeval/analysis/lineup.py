"""Line several runs up to be compared or judged: label them, check their signatures, and match their items."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from vlmeval import notices
from vlmeval.analysis.scored import Scored, Unscorable, score_task
from vlmeval.errors import refuse_all
from vlmeval.notices import Notice
from vlmeval.runs.admission import differences
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import ModelRecord


@dataclass(frozen=True)
class Run:
    label: str
    folder: RunFolder
    model: ModelRecord
    tasks: dict[str, Scored]
    left_out: list[Notice]


def open_runs(paths: Sequence[Path], only: Collection[str] = ()) -> list[Run]:
    """With each task that can be scored, or with `only` those."""
    folders = [RunFolder.open(path) for path in paths]
    return [_open(label, folder, only) for label, folder in zip(_labels(folders), folders, strict=True)]


def _labels(folders: Sequence[RunFolder]) -> list[str]:
    """The first kind of name that tells the runs apart."""
    by_model = [folder.manifest().model.name for folder in folders]
    by_folder = [folder.path.resolve().name for folder in folders]
    by_number = [f"{name} #{number}" for number, name in enumerate(by_model, 1)]
    return next(labels for labels in (by_model, by_folder, by_number) if len(set(labels)) == len(labels))


def _open(label: str, folder: RunFolder, only: Collection[str]) -> Run:
    manifest = folder.manifest()
    tasks = {}
    left_out = []
    for name in manifest.tasks:
        if only and name not in only:
            continue
        try:
            scored = score_task(folder, name)
            if scored.failures == len(scored.samples):
                raise Unscorable(notices.NOTHING_ANSWERED())
            # Prompts alone have no score, so what their replies are like is compared instead.
            tasks[name] = scored if scored.scorer.metrics else scored.described()
        except Unscorable as error:
            left_out.append(notices.LEFT_OUT(task=name, run=label, reason=error.reason))
    return Run(label, folder, manifest.model, tasks, left_out)


def task_names(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.tasks))


def check_alike(runs: Sequence[Run], allow_different: bool) -> list[Notice]:
    """Refuse runs whose signatures differ. Otherwise give what a reader should know of the line-up."""
    unlike = []
    for name in task_names(runs):
        first, *others = [run for run in runs if name in run.tasks]
        for other in others:
            signatures = (run.tasks[name].header.protocol.written() for run in (first, other))
            if changes := differences(*signatures):
                unlike.append(
                    notices.RUN_DIFFERENTLY(task=name, first=first.label, second=other.label, changes=changes)
                )
    if not allow_different:
        refuse_all([f"{problem} Run them alike, or pass --allow-different." for problem in unlike])
    overridden = [notices.COMPARED_ANYWAY(difference=problem) for problem in unlike]
    return overridden + [notice for run in runs for notice in run.left_out]


def aligned(first: Scored, second: Scored) -> tuple[Scored, Scored]:
    """The items that both have, with the same right answers, in one order."""
    in_second = {(sample.id, sample.answers): index for index, sample in enumerate(second.samples)}
    ours = []
    theirs = []
    for index, sample in enumerate(first.samples):
        if (sample.id, sample.answers) in in_second:
            ours.append(index)
            theirs.append(in_second[sample.id, sample.answers])
    return first.only(ours), second.only(theirs)
