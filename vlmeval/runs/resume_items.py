"""Carry on with a task that a folder holds already, although its items may have changed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vlmeval import notices
from vlmeval.data.pictures import is_deep_ppm_or_tiff
from vlmeval.notices import Notice
from vlmeval.records import Response, Sample, content_hash
from vlmeval.runs.planning import Plan
from vlmeval.store.files import Damaged
from vlmeval.store.folder import Item, RunFolder
from vlmeval.store.format import ItemKeys
from vlmeval.store.journal import Journal, read_journal


def what_changed(folder: RunFolder, plan: Plan) -> Notice:
    before = [item.sample for item in _stored_items(folder, plan.name)]
    now = [item.sample for item in plan.items]
    left = _unmatched(before, now)
    come = _unmatched(now, before)
    answered = {key for key, response in read_journal(folder.journal_path(plan.name)).items() if not response.error}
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


def with_stored_reviews(folder: RunFolder, plan: Plan) -> Plan:
    """Some folders file a review under its item's id, not under what it shows. It stays good while the item does."""
    if not any(item.keys.reviews for item in plan.items):
        return plan
    stored: dict[str, str] = {}
    for item in _stored_items(folder, plan.name):
        stored |= dict.fromkeys(item.keys.reviews.values(), content_hash(item.sample))
    renamed = {}
    for item in plan.items:
        for reply, key in item.keys.reviews.items():
            by_id = content_hash([plan.jobs[key].worker, reply, item.sample.id], 24)
            if by_id in stored and stored[by_id] == content_hash(item.sample):
                renamed[key] = by_id

    def with_stored_keys(item: Item) -> Item:
        reviews = {reply: renamed.get(key, key) for reply, key in item.keys.reviews.items()}
        return Item(item.sample, msgspec.structs.replace(item.keys, reviews=reviews))

    jobs = {renamed.get(key, key): job for key, job in plan.jobs.items()}
    return replace(plan, items=list(map(with_stored_keys, plan.items)), jobs=jobs)


def with_stored_controls(folder: RunFolder, plan: Plan) -> Plan:
    """A control that has been run to its end stays in the results, though this command does not name it."""
    stored = _stored_items(folder, plan.name)
    asked_for = {name for item in plan.items for name in item.keys.by_control}
    others = {name for item in stored for name in item.keys.by_control} - asked_for
    if not others or [item.keys.key for item in stored] != [item.keys.key for item in plan.items]:
        return plan

    def keys_under(name: str, item: Item) -> set[str]:
        key = item.keys.by_control.get(name)
        return {key, item.keys.reviews.get(key, key)} if key else set()

    answered = {key for key, response in read_journal(folder.journal_path(plan.name)).items() if not response.error}
    finished = {name for name in others if all(keys_under(name, item) <= answered for item in stored)}

    def merged(item: Item, old: Item) -> Item:
        controls = {name: key for name, key in old.keys.by_control.items() if name in finished}
        reviews = {reply: key for reply, key in old.keys.reviews.items() if reply in controls.values()}
        keys = ItemKeys(
            key=item.keys.key,
            controls=controls | item.keys.by_control,
            sampled=item.keys.sampled,
            reviews=reviews | item.keys.reviews,
            choice_indices=item.keys.choice_indices,
        )
        return Item(item.sample, keys)

    return replace(plan, items=list(map(merged, plan.items, stored)))


def drop_answers_to_clipped_pictures(folder: RunFolder, plan: Plan) -> None:
    """A folder that records no `asking` showed the model such a picture as white or black."""
    pictures = {picture.digest: picture for item in plan.items for picture in item.sample.pictures}
    clipped = {digest for digest, picture in pictures.items() if is_deep_ppm_or_tiff(picture)}
    items = [item for item in plan.items if any(picture.digest in clipped for picture in item.sample.pictures)]
    if items:
        with Journal(folder.journal_path(plan.name)) as journal:
            for key in {key for item in items for key in item.keys.all()} & journal.responses.keys():
                journal.add(key, Response(error="Its picture was not read rightly."))  # So it is asked again.


def _stored_items(folder: RunFolder, name: str) -> list[Item]:
    try:
        return folder.items(name)
    except Damaged:  # They are about to be written again.
        return []
