"""Load a task's items, check them, and choose those to run. No model is needed yet."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vlmeval import notices
from vlmeval.data.arrow import Row
from vlmeval.data.network import Unreachable, forget_hosts
from vlmeval.data.pictures import too_large
from vlmeval.data.sources import NotInCopy, read_parts, read_source, rows_in_copy
from vlmeval.errors import VlmevalError, first_line, refuse_all, some
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.options import ItemOptions
from vlmeval.records import PICTURE_MARK, Sample, content_hash
from vlmeval.runs.blocks import in_blocks
from vlmeval.runs.few_shot import draw_examples
from vlmeval.scoring.registry import scorer
from vlmeval.task import FileTask, Source, Task

_MOST_FIRST_ITEMS = 2000  # For a larger limit, one download is quicker than many small ones.


@dataclass(frozen=True)
class Selection:
    task: Task
    samples: list[Sample]
    method: str
    shots: int
    examples: dict[str, list[Sample]]
    """Each item's worked examples, by its id."""
    limit: int | None
    """The limit, if it left anything out."""
    partial: list[Notice]
    """Why these are not all of the benchmark's items."""
    split: str
    notes: list[Notice]
    everything: Callable[[], Sequence[Sample]]
    """Gives also those that the limit left out, which may not have been read yet."""
    prompt_options: dict[str, str | int]
    """The options that changed its prompts, and that the signature does not name."""


def select_all(tasks: Sequence[Task], options: ItemOptions, asks_model: bool = True) -> list[Selection]:
    return select_reachable(tasks, {}, options, asks_model)[0]


def select_reachable(
    tasks: Sequence[Task], suite_of: Mapping[str, str], options: ItemOptions, asks_model: bool = True
) -> tuple[list[Selection], dict[str, Notice]]:
    """A suite's task whose data is out of reach is left out, and given with why, unless nothing else would run."""
    forget_hosts()
    selections = []
    problems = {}
    missing = {}
    for task in tasks:
        try:
            selections.append(select(task, options, asks_model))
        except VlmevalError as error:
            problems[task.name] = tr("{name}: {text}", name=task.name, text=error)
            if isinstance(error, Unreachable) and task.name in suite_of:
                missing[task.name] = notices.SUITE_PARTIAL(suite=suite_of[task.name], task=task.name, cause=error.cause)
    refuse_all([problem for name, problem in problems.items() if name not in missing or not selections])
    return selections, missing


def select(task: Task, options: ItemOptions, asks_model: bool = True) -> Selection:
    first = [] if _retrieves(task, options) else _first_items(task, options, asks_model)
    if options.fresh and task.draw:
        everything = list(task.draw(options.fresh, options.seed))
        size = None
    else:
        everything = first or _load(task, task.sources, options, asks_model)
        size = task.size
    refuse_all(list(_problems(task, everything)))
    notes = [notices.TEXT(text=note) if isinstance(note, str) else note for note in task.notes]
    total = (rows_in_copy(task.sources[0], _root(options)) or size or len(first)) if first else len(everything)
    partial = []
    if size and total < size:
        partial.append(notices.SHORT_COPY(count=total, total=size))
    first_rows_only = isinstance(task, FileTask) and task.first_rows_only
    if _retrieves(task, options):
        task = replace(task, method="retrieve", scorer=scorer("retrieval"), shots=None)
        blocks = in_blocks(everything, options.limit)
        chosen, total, is_limited = blocks.samples, blocks.pictures, blocks.is_limited or first_rows_only
        notes += blocks.notes
    else:
        chosen = _limit(everything, task, options.limit) if options.limit else everything
        is_limited = len(chosen) < len(everything)
    if is_limited and first_rows_only:
        partial.append(notices.FIRST_ROWS(count=len(chosen)))
    elif is_limited:
        partial.append(notices.LIMITED(count=len(chosen), total=total))
    shots = 0
    if task.shots:
        shots = task.shots.default if options.shots is None else options.shots
    if options.shots and not task.shots:
        notes.append(notices.NO_EXAMPLES())
    examples: dict[str, list[Sample]] = {}
    if task.shots and shots:
        maker = replace(task, samples=task.shots.samples or task.samples)
        pool = _load(maker, task.shots.sources, options, asks_model=True)
        examples, redrawn = draw_examples(task, task.shots, pool, everything, shots, options.seed)
        if count := sum(sample.id in redrawn for sample in chosen):
            notes.append(notices.OWN_EXAMPLE(count=count, total=len(chosen)))
    if asks_model:
        shown = itertools.chain(chosen, *examples.values())
        refuse_all(too_large(picture for sample in shown for picture in sample.pictures))
    return Selection(
        task,
        [replace(sample, cluster=_cluster(sample)) for sample in chosen],
        _method(task, chosen, options),
        shots=shots,
        examples=examples,
        limit=options.limit if is_limited else None,
        partial=partial,
        split=_split(task, options),
        notes=notes,
        everything=(lambda: _load(task, task.sources, options, asks_model)) if first else lambda: everything,
        prompt_options=_prompt_options(task, shots, options),
    )


def _retrieves(task: Task, options: ItemOptions) -> bool:
    return task.captions and options.method == "retrieve"


def _prompt_options(task: Task, shots: int, options: ItemOptions) -> dict[str, str | int]:
    used: dict[str, str | int] = {}
    if isinstance(task, FileTask) and task.prompt:
        used["prompt"] = content_hash(task.prompt, 8)
    if shots and task.shots and task.shots.draw.startswith("random"):
        used["seed"] = options.seed
    return used


def _split(task: Task, options: ItemOptions) -> str:
    if options.fresh and task.draw:
        return f"fresh-{options.seed}"
    return "+".join(dict.fromkeys(source.split for source in task.sources)) or "all"


def _root(options: ItemOptions) -> Path | None:
    return None if options.data_root is None else Path(options.data_root)


def _first_items(task: Task, options: ItemOptions, asks_model: bool) -> list[Sample]:
    """The first items, if `_limit` is sure to choose from them what it would from all. Otherwise none.

    It takes one of each category in turn, so it is sure once each has come up as often as there will be turns.
    """
    limit = options.limit
    if not task.streamed_categories or not limit or limit > _MOST_FIRST_ITEMS or task.shots or task.subtask_axis:
        return []
    turns = math.ceil(limit / task.streamed_categories)
    first: list[Sample] = []
    for rows in read_parts(task.sources[0], _root(options), asks_model, few=True):
        first += _samples_of(task, rows)
        axis = next(iter(first[0].categories), "") if first else ""
        counts = Counter(sample.categories_on(axis)[:1] for sample in first)
        if len(first) > limit and len(counts) == task.streamed_categories and min(counts.values()) >= turns:
            return first
        if len(first) > _MOST_FIRST_ITEMS * 10:
            break
    return []


def _load(task: Task, sources: Sequence[Source], options: ItemOptions, asks_model: bool) -> list[Sample]:
    root = _root(options)
    if task.streamed_categories and len(sources) == 1:
        return [sample for rows in read_parts(sources[0], root, asks_model) for sample in _samples_of(task, rows)]
    tables: list[list[Row]] = []
    absent = []
    for source in sources:
        try:
            tables.append(read_source(source, root, asks_model))
        except NotInCopy as error:  # A copy may hold only some subjects, and the run is then partial.
            tables.append([])
            absent.append(error)
    if absent and (len(absent) == len(sources) or not (task.subtask_axis and task.size)):
        raise absent[0]
    return _samples_of(task, *tables)


def _samples_of(task: Task, *tables: list[Row]) -> list[Sample]:
    try:
        return list(task.samples(*tables))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise VlmevalError(
            "A row is not laid out as the task expects ({cause}). Check the data's version.", cause=cause
        ) from error


def _problems(task: Task, samples: list[Sample]) -> Iterator[str]:
    if not samples:
        yield tr("There are no items.")
    if set(task.name) & set('/\\:*?"<>|') or not task.name.strip("."):
        yield tr("A task's name must be usable as a file name.")
    if repeated := [name for name, count in Counter(sample.id for sample in samples).items() if count > 1]:
        yield tr("These ids are not unique: {ids}.", ids=some(map(str, repeated)))
    for sample in samples:
        texts = (sample.id, sample.prompt, *sample.choices, *sample.references)
        if not all(map(isinstance, texts, itertools.repeat(str))):
            yield tr("Item {id}: its id, prompt, choices and references must be strings.", id=sample.id)
        elif sample.choices and sample.gold not in range(len(sample.choices)):
            yield tr("Item {id}: its answer is none of its {count} choices.", id=sample.id, count=len(sample.choices))
        elif None in sample.pictures:
            yield tr("Item {id}: its picture is missing.", id=sample.id)
        elif sample.conversation:
            continue  # Its pictures were placed as its file was read.
        elif sample.pictures and sample.prompt.count(PICTURE_MARK) not in (0, len(sample.pictures)):
            yield tr(
                "Item {id}: it has {count} pictures, but not as many {mark} marks.",
                id=sample.id,
                count=len(sample.pictures),
                mark=PICTURE_MARK,
            )


def _method(task: Task, samples: list[Sample], options: ItemOptions) -> str:
    """`--method rank` applies where the answers are a closed set. It is refused if that is nowhere."""
    closed = all(sample.choices for sample in samples)
    return "rank" if task.method == "generate" and options.method == "rank" and closed else task.method


def _cluster(sample: Sample) -> str:
    return sample.cluster or "+".join(picture.digest for picture in sample.pictures) or sample.group or sample.id


def _limit(samples: list[Sample], task: Task, limit: int) -> list[Sample]:
    """The first items of each category in turn, in whole groups. lm-eval's subtasks get `limit` items each."""
    if isinstance(task, FileTask) and task.first_rows_only:
        return samples[:limit]
    axis = task.subtask_axis or next(iter(samples[0].categories), "")
    groups = defaultdict(list)
    for index, sample in enumerate(samples):
        groups[sample.group or index].append(index)
    categories = defaultdict(list)
    for members in groups.values():
        categories[samples[members[0]].categories_on(axis)[:1]].append(members)
    if task.subtask_axis:
        queues = list(categories.values())
    else:
        rounds = itertools.zip_longest(*categories.values())
        queues = [[group for one_of_each in rounds for group in one_of_each if group]]
    kept = []
    for queue in queues:
        taken: list[int] = []
        for group in queue:
            if len(taken) >= limit:
                break
            taken += group
        kept += taken
    return [samples[index] for index in sorted(kept)]
