"""Align several runs to be compared or judged: label them, check their signatures, and match their items."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vlmeval import notices
from vlmeval.analysis import rescoring
from vlmeval.analysis.scored import KnownSamples, Scored, Unscorable, score_task, unanswered
from vlmeval.analysis.scorers import find_scorer, scoring_of
from vlmeval.analysis.training_steps import training_steps
from vlmeval.errors import VlmevalError, differences, refuse_all
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.records import Sample, text_hash
from vlmeval.scoring.file_metrics.chair import OWN_LIST
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import Decoding, ModelRecord, Signature


@dataclass
class Run:
    label: str
    """No other run has it."""
    given_label: str
    """The user's, if any. The seeds of one recipe share it."""
    folder: RunFolder
    model: ModelRecord
    tasks: dict[str, Scored]
    """Rescoring replaces them in place. The folder is never written."""
    left_out: list[Notice]
    missing: list[Notice]
    """About the tasks of a suite that did not run."""


def open_runs(paths: Sequence[Path], only: Collection[str] = (), labels: Sequence[str] = ()) -> list[Run]:
    """With each task that can be scored, or with `only` those."""
    if labels and (len(labels) != len(paths) or not all(map(str.strip, labels))):
        raise VlmevalError(
            "Give --label once for each of the {count} runs. The seeds of a recipe share a name.", count=len(paths)
        )
    folders = [RunFolder.open(path) for path in paths]
    known: KnownSamples = {}
    given = [label.strip() for label in labels or [folder.manifest().label for folder in folders]]
    named = zip(_labels(folders, given), given, folders, strict=True)
    return [_open(label, own, folder, only, known) for label, own, folder in named]


def _labels(folders: Sequence[RunFolder], given: Sequence[str]) -> list[str]:
    """Those given, or else the first kind of name that tells the runs apart. Equal ones are numbered."""
    models = [folder.manifest().model for folder in folders]
    own = [f"{label} #{at}" if label and given.count(label) > 1 else label for at, label in enumerate(given, 1)]
    by_model = [model.name for model in models]
    # A folder that we named ends in a hash, which says nothing to a reader.
    by_folder = [folder.path.resolve().name for folder in folders]
    are_ours = all(name.endswith(model.identity[:8]) for name, model in zip(by_folder, models, strict=True))
    steps, _ = training_steps(models)
    kinds = [by_model]
    if not are_ours:
        kinds.append(by_folder)
    kinds.append(_differing_parts([model.source for model in models]))
    if steps:
        kinds.append([f"step {step}" for step in steps])
    for names in kinds:
        defaults = [name for label, name in zip(given, names, strict=True) if not label]
        if len(set(defaults) - {*given, *own}) == len(defaults):
            return [label or name for label, name in zip(own, names, strict=True)]
    return [label or f"{name} #{at}" for at, (label, name) in enumerate(zip(own, by_model, strict=True), 1)]


def _differing_parts(sources: Sequence[str]) -> list[str]:
    """`out/step200/sft_vlm.pth` and `out/step400/sft_vlm.pth` give `step200` and `step400`."""
    paths = [re.split(r"[/\\]", source) for source in sources]
    shared = set.intersection(*map(set, paths))
    return ["/".join([part for part in parts if part not in shared][-2:]) or parts[-1] for parts in paths]


def _open(label: str, given_label: str, folder: RunFolder, only: Collection[str], known: KnownSamples) -> Run:
    manifest = folder.manifest()
    tasks = {}
    left_out = []
    for name in manifest.tasks:
        if only and name not in only:
            continue
        try:
            scored = score_task(folder, name, known=known)
            if len(unanswered(scored)) == len(scored.samples):
                raise Unscorable(notices.TEXT(text="Every item failed."))
            # Prompts alone have no score, so what their replies are like is compared instead.
            tasks[name] = scored if scored.scorer.metrics else scored.described()
        except Unscorable as error:
            left_out.append(notices.LEFT_OUT(task=name, run=label, reason=error.reason))
    missing = [why for name, why in manifest.missing.items() if not only or name in only]
    return Run(label, given_label, folder, manifest.model, tasks, left_out, notices.merged_by_task(missing))


def by_task(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """For each task, the runs that have it."""
    names = dict.fromkeys(name for run in runs for name in run.tasks)
    return {name: [run for run in runs if name in run.tasks] for name in names}


def rescore_by_metric(runs: Sequence[Run], metric: str) -> list[Notice]:
    """Score the runs' replies again by `metric`, wherever they do not all give it in one way."""
    found = []
    for name, having in by_task(runs).items():
        tasks = [run.tasks[name] for run in having]
        all_give_it = all(metric in task.metrics for task in tasks)
        if all_give_it and not _differing_metrics(tasks):
            continue
        if reason := _why_not(tasks, metric):
            found.append(notices.KEEPS_METRIC(task=name, metric=metric, reason=reason))
            continue
        for run in having:
            run.tasks[name] = score_task(run.folder, name, metric=metric)
        if _differing_metrics(tasks):
            found += _allow_own_limits(name, having)
    return found


def _why_not(tasks: Sequence[Scored], metric: str) -> str | Notice:
    reasons = (rescoring.why_not(task.header, task.samples, metric) for task in tasks)
    return next(filter(None, reasons), "")


def _allow_own_limits(name: str, runs: Sequence[Run]) -> list[Notice]:
    """A metric sets the limit on a reply too. Give the runs one in their signatures, and say where it mattered."""
    limits = [limit for run in runs if (limit := run.tasks[name].header.protocol.greedy_limit)]
    if len(limits) < len(runs):
        return []
    found = []
    for run, limit in zip(runs, limits, strict=True):
        scored = run.tasks[name]
        count = sum(response.cut_off for response in scored.responses)
        if count and limit < max(limits):
            found.append(notices.LIMITS_DIFFER(task=name, count=count, run=run.label, limit=limit, longest=max(limits)))
        run.tasks[name] = scored.with_protocol(decoding=Decoding(max_new_tokens=max(limits), temperature=0.0))
    return found


def _differing_metrics(tasks: Sequence[Scored]) -> list[str]:
    headers = [task.header for task in tasks if task.header.file and task.header.protocol.has_replies]
    metrics = dict.fromkeys(map(rescoring.metric_of, headers))
    return list(metrics) if len(metrics) > 1 else []


def refuse_different_metrics(runs: Sequence[Run]) -> None:
    """Two metrics may each give a score of one name, as `cer` gives `exact_match`, and mean different things by it."""
    for name, having in by_task(runs).items():
        tasks = [run.tasks[name] for run in having]
        if metrics := _differing_metrics(tasks):
            fitting = [metric for metric in rescoring.METRICS if metric in metrics and not _why_not(tasks, metric)]
            remedy = tr("Run it again with one --metric.")
            if fitting:
                flags = tr(" or ").join(f"--metric {metric}" for metric in fitting)
                remedy = tr("Pass {flags} to score their replies alike.", flags=flags)
            raise VlmevalError(
                "The runs scored {name} by different metrics ({metrics}). {remedy}",
                name=name,
                metrics=", ".join(metrics),
                remedy=remedy,
            )


def rescore_by_one_rule(runs: Sequence[Run], allow_different: bool) -> list[Notice]:
    """Where a YAML file or a pack was edited between runs, one metric's name may stand for two rules.

    That is refused. If it is allowed, the last run's rule scores them all, so that no verdict rests on the edit.
    """
    found = []
    for name, (*earlier, last) in by_task(runs).items():
        theirs = last.tasks[name].header
        for run in earlier:
            ours = run.tasks[name].header
            changes = differences(scoring_of(ours), scoring_of(theirs))
            # A file's metrics have their own check, and so has a task that is now asked in another way.
            if not changes or (ours.file and theirs.file) or ours.protocol.method != theirs.protocol.method:
                continue
            facts = {"task": name, "first": run.label, "second": last.label, "changes": changes}
            problem = tr("{task}: scored differently for {first} and {second} ({changes}).", **facts)
            if ours.summary != theirs.summary:
                raise VlmevalError(
                    "{problem} They are two tasks of one name. Run the same one for both.", problem=problem
                )
            if not allow_different:
                said = [problem, tr("Pass --allow-different to score both by the rule of {run}.", run=last.label)]
                if ours.resumable:
                    said.append(
                        tr("Or repeat the older run's command, which scores its stored answers by today's rule.")
                    )
                raise VlmevalError(tr(" ").join(said))
            run.tasks[name] = score_task(run.folder, name, find_scorer(theirs))
            found.append(notices.SCORED_ALIKE(task=name, first=run.label, second=last.label, changes=changes))
    return found


def check_alike(runs: Sequence[Run], allow_different: bool) -> list[Notice]:
    """Refuse runs whose signatures differ. Otherwise give what a reader should know of them."""
    unlike = []
    by_remedy = defaultdict(list)
    for name, (first, *others) in by_task(runs).items():
        for other in others:
            ours, theirs = first.tasks[name].header.protocol, other.tasks[name].header.protocol
            if changes := _changes(first.tasks[name], other.tasks[name]):
                problem = notices.RUN_DIFFERENTLY(task=name, first=first.label, second=other.label, changes=changes)
                unlike.append(problem)
                by_remedy[_remedy(ours, theirs)].append(problem)
    if not allow_different:
        merged = {remedy: notices.merged_by_task(problems) for remedy, problems in by_remedy.items()}
        refuse_all([tr(" ").join([tr(problem), remedy]) for remedy, problems in merged.items() for problem in problems])
    failures = [
        notices.FAILED_IN_RUN(count=scored.failures, task=name, run=run.label)
        for run in runs
        for name, scored in run.tasks.items()
        if scored.failures
    ]
    return [*_about_models(runs), *unlike, *failures, *(notice for run in runs for notice in run.left_out)]


def _changes(first: Scored, second: Scored) -> Notice | None:
    """The prompts' hash says nothing to a reader, so it is named only if nothing else explains it."""
    ours, theirs = first.header.protocol.in_words(), second.header.protocol.in_words()
    if _objects(first) != _objects(second) and _without_objects(first) == _without_objects(second):
        # Each item holds the list, so it is in the data's hash.
        ours |= {"data": "", "--objects": _objects(first)}
        theirs |= {"data": "", "--objects": _objects(second)}
    if _had_servers_defaults(first, second) or _had_servers_defaults(second, first):
        ours["vlmeval"], theirs["vlmeval"] = ("0.3+" if one.header.resumable else "<0.3" for one in (first, second))
    return differences(ours | {"prompt": ""}, theirs | {"prompt": ""}) or differences(ours, theirs)


def _had_servers_defaults(one: Scored, other: Scored) -> bool:
    """Earlier releases left a server's thinking and penalties on, and their signatures do not say so."""
    is_served = (one.header.execution or {}).get("path") == "server"
    return is_served and not one.header.resumable and other.header.resumable


def _objects(scored: Scored) -> str:
    own = scored.samples[0].extra.get(OWN_LIST)
    return text_hash(own, 8) if own else "coco"


def _without_objects(scored: Scored) -> list[Sample]:
    return [replace(sample, extra={**sample.extra, OWN_LIST: ""}) for sample in scored.samples]


def _remedy(first: Signature, second: Signature) -> str:
    if first.chat != second.chat:
        return tr(
            "By default only a chat model gets its template. "
            "Run the one that had it again with --no-chat and another --out, or pass --allow-different."
        )
    return tr("Run them alike, or pass --allow-different.")


def _about_models(runs: Sequence[Run]) -> list[Notice]:
    """Such as that a model's own code was not run. Its scores must not travel without that."""
    labels = defaultdict(list)
    for run in runs:
        for notice in (*run.missing, *run.model.notices):
            labels[notice].append(run.label)
    return [notices.OF_MODELS(name=", ".join(names), text=notice) for notice, names in labels.items()]


def aligned(*runs: Scored) -> list[Scored]:
    """The items that all have answered, with the same right answers, in one order."""
    failed = unanswered(*runs)
    first, *others = rest = [run.without(failed) for run in runs]
    if all(first.samples == other.samples for other in others):
        return [replace(run, controls={}) if run.controls else run for run in rest]
    indices = [{(sample.id, sample.answers): index for index, sample in enumerate(run.samples)} for run in rest]
    shared = [item for item in indices[0] if all(item in of_run for of_run in indices)]
    return [run.only([of_run[item] for item in shared]) for run, of_run in zip(rest, indices, strict=True)]


def paired(before: Sequence[Scored], after: Sequence[Scored]) -> tuple[list[Scored], list[Scored]]:
    """Two sides' seeds, all aligned."""
    runs = aligned(*before, *after)
    return runs[: len(before)], runs[len(before) :]
