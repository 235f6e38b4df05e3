"""Resume a task that a folder holds already, although its items may have changed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vlmeval import notices
from vlmeval.notices import Notice
from vlmeval.records import Sample, content_hash
from vlmeval.runs.planning import Plan
from vlmeval.store.files import Damaged
from vlmeval.store.folder import Item, RunFolder
from vlmeval.store.journal import read_answers


def what_changed(folder: RunFolder, plan: Plan) -> Notice:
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
        return content_hash(replace(sample, id="", cluster=""))

    spare = Counter(map(content, others))
    unmatched = set()
    for sample in samples:
        key = content(sample)
        spare[key] -= 1
        if spare[key] < 0:
            unmatched.add(sample.id)
    return unmatched


def with_stored_controls(folder: RunFolder, plan: Plan) -> Plan:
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
        keys = msgspec.structs.replace(
            item.keys, controls=controls | item.keys.controls, reviews=reviews | item.keys.reviews
        )
        return Item(item.sample, keys)

    return replace(plan, items=list(map(merged, plan.items, stored)))


def _stored_items(folder: RunFolder, name: str) -> list[Item]:
    try:
        return folder.items(name)
    except Damaged:  # They are about to be written again.
        return []
