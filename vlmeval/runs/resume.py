"""Decide whether a run may go into a folder, and what of the folder's earlier work stays.

The writes here are ordered so that a crash between any two leaves a folder on which the same command resumes.
"""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from vlmeval import notices
from vlmeval.errors import VlmevalError, differences, differing
from vlmeval.invocation import again_with
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.records import Sample, as_read_back, content_hash
from vlmeval.remedies import Remedy, shell_line
from vlmeval.runs.planning import Plan
from vlmeval.runs.provenance import describe_environment
from vlmeval.store.files import Damaged
from vlmeval.store.folder import REPORTS, Item, RunFolder
from vlmeval.store.format import FORMAT, Fingerprint, Invocation, Manifest, ModelRecord, TaskHeader
from vlmeval.store.journal import entries, read_answers
from vlmeval.store.overwrite_guard import refuse_foreign

_OF_THE_ITEMS = ("data", "prompt", "limit")
"""The fields of a signature that change with the items. The others say how they are asked."""


@dataclass(frozen=True)
class Command:
    """What a command wants of the folder."""

    line: str
    """As it goes on record."""
    out: Path
    """What its `--out` stands for: the run's folder, or a sweep's."""
    inputs: Collection[Path]
    """The user's files."""
    overwrite: bool
    label: str | None
    served: Mapping[str, Fingerprint] = field(default_factory=dict)
    """For each role that a server fills."""
    missing: Mapping[str, Notice] = field(default_factory=dict)
    """The tasks of its suites that it cannot run."""


def prepare(
    folder: RunFolder, model: ModelRecord, plans: Sequence[Plan], command: Command
) -> tuple[list[Plan], list[Notice]]:
    """Record what is about to run, unless the folder holds something else.

    Gives the plans with the folder's finished controls added, and notices about its earlier work. Those are no part of
    the results, which are those of a clean run.
    """
    overwrite = command.overwrite
    own_tasks = folder.own_tasks()
    _refuse_others_files(folder, own_tasks, plans, command.inputs)
    manifest = _manifest_of(model, folder, own_tasks, command)
    if manifest is None:
        manifest = _start_afresh(folder, model, own_tasks or set(), command)
    names = [plan.name for plan in plans]
    resumed = {}
    if not overwrite or manifest.overwriting == names:
        resumed = {plan.name: header for plan in plans if (header := _resumable(folder, manifest, plan, command))}

    cleared = [name for name in names if name not in resumed]
    changed = [plan for plan in plans if plan.name in resumed and _items_differ(resumed[plan.name], plan.header)]
    found = [_what_changed(folder, plan) for plan in changed]
    if overwrite and resumed:
        found.append(notices.OVERWRITE_RESUMED(folder=str(folder.path)))
    plans = [_with_earlier_work(folder, plan, resumed[plan.name]) if plan.name in resumed else plan for plan in plans]

    folder.withdraw_results([*cleared, *(plan.name for plan in changed)])
    for name in cleared:
        folder.journal_path(name).unlink(missing_ok=True)
    for plan in plans:
        folder.write_items(plan.name, plan.items)
        folder.write_header(plan.header)
    folder.write_manifest(_updated(manifest, model, names, command))
    folder.write_results(folder.task_results())
    return plans, found


def end_overwrite(folder: RunFolder) -> None:
    """A command has ended, so `--overwrite` clears its tasks again, unless one broke off and is still to be resumed."""
    manifest = folder.manifest()
    if manifest.overwriting and not any(folder.header(name).failure for name in manifest.overwriting):
        folder.write_manifest(replace(manifest, overwriting=[]))


def overwrite_or_move(taken: Path) -> str:
    """The remedy for a folder that holds something else."""
    path = taken if taken.name not in ("", "..") else taken / "run"
    free = next(other for n in itertools.count(2) if not (other := path.with_name(f"{path.name}-{n}")).exists())
    return tr("Pass --overwrite to replace them, or choose another --out. {again}", again=again_with(out=free))


def _refuse_others_files(
    folder: RunFolder, own_tasks: set[str] | None, plans: Sequence[Plan], inputs: Collection[Path]
) -> None:
    general = [folder.manifest_path, *(folder.path / name for name in REPORTS)]
    new_tasks = [plan.name for plan in plans if plan.name not in (own_tasks or ())]
    of_new_tasks = [file for name in new_tasks for file in folder.task_files(name)]
    refuse_foreign(of_new_tasks if own_tasks is not None else [*general, *of_new_tasks])

    ours = [*general, *(file for name in own_tasks or () for file in folder.task_files(name))]
    for given in inputs:
        if any(file.exists() and file.samefile(given) for file in ours):
            raise VlmevalError("{given} is an input, and this run would replace it. Choose another --out.", given=given)


def _manifest_of(
    model: ModelRecord, folder: RunFolder, own_tasks: set[str] | None, command: Command
) -> Manifest | None:
    """The folder's, if it is this model's. Whatever else is there may go only under `--overwrite`."""
    if folder.manifest_path.exists():
        try:
            stored = folder.manifest()
        except VlmevalError:
            if command.overwrite:
                return None
            raise
        if stored.model.identity == model.identity:
            return stored
        held = tr("another model's results ({name}, {id})", name=stored.model.name, id=stored.model.identity[:8])
        if stored.model.source == model.source and "model" in stored.served:
            held += tr(": asked again, the server gives other answers")
    elif own_tasks is not None:
        held = tr("results that have lost their journal/run.json")
    elif (folder.path / "smoke.json").exists():
        held = tr("files that are not a run's")
    else:
        return None
    if not command.overwrite:
        raise VlmevalError(
            "{path} holds {held}. {remedy}", path=folder.path, held=held, remedy=overwrite_or_move(command.out)
        )
    return None


def _start_afresh(folder: RunFolder, model: ModelRecord, own_tasks: set[str], command: Command) -> Manifest:
    """Make the folder this model's. Another's answers go first, so that they never stand under its name."""
    folder.withdraw_results(own_tasks)
    for name in own_tasks:
        folder.journal_path(name).unlink(missing_ok=True)
    environment = describe_environment()
    manifest = Manifest(format=FORMAT, model=model, environment=environment, tasks=[], served=dict(command.served))
    folder.write_manifest(manifest)
    for name in own_tasks:
        folder.remove_task(name)
    return manifest


def _resumable(folder: RunFolder, manifest: Manifest, plan: Plan, command: Command) -> TaskHeader | None:
    """The task's stored header, if its answers stay."""
    is_unanswered = all(response.error for _, response in entries(folder.journal_path(plan.name)))
    if plan.name not in manifest.tasks or is_unanswered:
        return None
    try:
        header = folder.header(plan.name)
    except Damaged:
        if command.overwrite:
            return None
        raise
    if not header.resumable and not command.overwrite:
        raise VlmevalError(
            "{path} holds {name} answers from an older vlmeval. `vlmeval report` and `vlmeval compare` open them, but "
            "a run cannot reuse them. {remedy}",
            path=folder.path,
            name=plan.name,
            remedy=overwrite_or_move(command.out),
        )
    before, now = _protocols(header, plan.header)
    changes = differences(before, now)
    if changes and not command.overwrite:
        remedy = overwrite_or_move(command.out)
        if options := _options_as_before(header, differing(before, now)):
            flags = shell_line(Remedy("", options).flags)
            remedy = tr("To use them, pass {flags}. Or choose another --out or --overwrite.", flags=flags)
        raise VlmevalError(
            "{path} holds {name} results under another protocol ({changes}). {remedy}",
            path=folder.path,
            name=plan.name,
            changes=changes,
            remedy=remedy,
        )
    return header if header.resumable and not changes else None


def _options_as_before(stored: TaskHeader, changed: Collection[str]) -> dict[str, Any]:
    """The options that ask as the stored answers were asked. Empty unless they undo every change."""
    protocol = stored.protocol
    is_by_metric = stored.file and protocol.method == "perplexity"
    undoing: dict[str, dict[str, Any]] = {
        "decoding": {"max_new_tokens": protocol.greedy_limit},
        "shots": {"shots": protocol.shots},
        "method": {"metric": "perplexity" if is_by_metric else None, "window": protocol.window},
        "window": {"window": protocol.window},
        "stride": {"stride": protocol.stride},
    }
    options = {option: value for name in changed for option, value in undoing.get(name, {name: None}).items()}
    return {} if None in options.values() else options


def _with_earlier_work(folder: RunFolder, plan: Plan, stored: TaskHeader) -> Plan:
    if stored.protocol == plan.header.protocol:
        plan = _with_stored_controls(folder, plan)
    return dataclasses.replace(plan, header=replace(plan.header, execution=stored.execution))


def _updated(manifest: Manifest, model: ModelRecord, names: Sequence[str], command: Command) -> Manifest:
    history = manifest.history
    if command.overwrite or not history or history[-1].command != command.line:
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        history = [*history, Invocation(date=now, command=command.line)]
    others_remain = bool(set(manifest.tasks) - set(names))
    if others_remain and as_read_back(model.settings) != manifest.model.settings:
        model = manifest.model  # It describes those tasks. Each task records its own settings too.
    tasks = list(dict.fromkeys([*manifest.tasks, *names]))
    return Manifest(
        format=FORMAT,
        model=model,
        environment=describe_environment(),
        tasks=tasks,
        missing={name: why for name, why in {**manifest.missing, **command.missing}.items() if name not in tasks},
        label=command.label or manifest.label,
        history=history,
        overwriting=list(names) if command.overwrite else [],
        served={**manifest.served, **command.served},
    )


def _items_differ(before: TaskHeader, now: TaskHeader) -> bool:
    return any(getattr(before.protocol, name) != getattr(now.protocol, name) for name in _OF_THE_ITEMS)


def _protocols(before: TaskHeader, now: TaskHeader) -> tuple[dict[str, Any], dict[str, Any]]:
    """Of each, all that must be the same for its answers to be reused."""

    def protocol_of(header: TaskHeader) -> dict[str, Any]:
        signature = {name: value for name, value in header.protocol.in_words().items() if name not in _OF_THE_ITEMS}
        for role in ("judge", "verifier"):
            if getattr(before.protocol, role) is None:  # A reviewer may be added to finished replies.
                signature.pop(role, None)
        return dict(as_read_back(signature | header.prompt_options | header.settings))

    return protocol_of(before), protocol_of(now)


# The items of a task that is resumed


def _what_changed(folder: RunFolder, plan: Plan) -> Notice:
    before = [item.sample for item in _stored_items(folder, plan.name)]
    now = [item.sample for item in plan.items]
    left = _unmatched(before, now)
    come = _unmatched(now, before)
    answered = read_answers(folder.journal_path(plan.name)).keys()
    reused, total = len(answered & plan.jobs.keys()), len(plan.jobs)
    if not left and not come:
        return notices.PROMPTS_CHANGED(task=plan.name, reused=reused, total=total)
    new, altered, gone = len(come - left), len(come & left), len(left - come)
    return notices.ITEMS_CHANGED(task=plan.name, new=new, altered=altered, gone=gone, reused=reused, total=total)


def _unmatched(samples: Sequence[Sample], others: Sequence[Sample]) -> set[str]:
    """The ids of those that have no equal among the others. A row that has only moved, and so has a new id, has one."""

    def content(sample: Sample) -> str:
        return content_hash(dataclasses.replace(sample, id="", cluster=""))

    spare = Counter(map(content, others))
    unmatched = set()
    for sample in samples:
        key = content(sample)
        spare[key] -= 1
        if spare[key] < 0:
            unmatched.add(sample.id)
    return unmatched


def _with_stored_controls(folder: RunFolder, plan: Plan) -> Plan:
    """A control that has been run to its end stays in the results, though this command does not name it."""
    stored = _stored_items(folder, plan.name)
    asked_for = {name for item in plan.items for name in item.keys.controls}
    others = {name for item in stored for name in item.keys.controls} - asked_for
    if not others or [item.keys.key for item in stored] != [item.keys.key for item in plan.items]:
        return plan

    def keys_under(name: str, item: Item) -> set[str]:
        key = item.keys.controls.get(name)
        return {key, item.keys.reviews.get(key, key)} if key else set()

    answered = read_answers(folder.journal_path(plan.name)).keys()
    finished = {name for name in others if all(keys_under(name, item) <= answered for item in stored)}

    def merged(item: Item, old: Item) -> Item:
        controls = {name: key for name, key in old.keys.controls.items() if name in finished}
        reviews = {reply: key for reply, key in old.keys.reviews.items() if reply in controls.values()}
        keys = replace(item.keys, controls=controls | item.keys.controls, reviews=reviews | item.keys.reviews)
        return Item(item.sample, keys)

    return dataclasses.replace(plan, items=list(map(merged, plan.items, stored)))


def _stored_items(folder: RunFolder, name: str) -> list[Item]:
    try:
        return folder.items(name)
    except Damaged:  # They are about to be written again.
        return []
