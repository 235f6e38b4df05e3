"""Compile a user's data file to a task. docs/own-data.md and docs/internals/files.md have the rules."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from vlmeval import notices
from vlmeval.data.caption_files import read_caption_file
from vlmeval.data.first_rows import read_first_rows
from vlmeval.data.in_memory import UNNAMED, Rows
from vlmeval.data.picture_folders import METADATA, metadata_file
from vlmeval.data.table_types import Table
from vlmeval.data.tables import read_file
from vlmeval.data.user_files import layouts, objects, training, unused_columns
from vlmeval.data.user_files.caption_columns import infer_captions, own_metric
from vlmeval.data.user_files.classes import class_task
from vlmeval.data.user_files.questions import questions
from vlmeval.data.user_files.roles import UNUSED, Columns, expected_names
from vlmeval.data.user_files.rows import UnfitMetric, UserFile
from vlmeval.data.user_files.texts import read_text_file
from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.options import FileOptions
from vlmeval.scoring.file_metrics import asked_method, asked_metric
from vlmeval.task import FileTask

LARGE = 32 << 20
"""Bytes. Under `--limit`, a training file beyond this is read no further than the limit."""
_ROWS_A_PICTURE = 8  # Retrieval takes one row of each picture, and MiniMind-V's file has about five.


def file_task(path: Path, options: FileOptions, asks_model: bool = True) -> FileTask:
    metric = asked_metric(options.metric)
    needs_pictures = options.method == "retrieve" or bool(metric and metric.describes)
    rows = wanted = (options.limit or 0) * (_ROWS_A_PICTURE if options.method == "retrieve" else 1)
    while first := _first_rows(path, rows, options):
        task = compile_table(path, first, options, asks_model)
        if sum(bool(sample.pictures or not needs_pictures) for sample in task.samples()) > wanted:
            return replace(task, first_rows_only=True)
        rows *= 4  # Some rows give no item, or share one.
    task = compile_table(path, _read(path, options), options, asks_model)
    is_of_folder = path.name in METADATA and task.columns.get("file_name") == "image" and "image" not in options.columns
    return replace(task, name=path.resolve().parent.name) if is_of_folder else task


def folder_task(folder: Path, options: FileOptions, asks_model: bool = True) -> FileTask:
    metadata = metadata_file(folder)
    return file_task(metadata, options, asks_model) if metadata else class_task(folder, options, asks_model)


def rows_task(rows: Rows, options: FileOptions, asks_model: bool = True) -> FileTask:
    """Rows with no name are named by their content, so that two tables never take each other's place in a folder."""
    task = compile_table(rows.path, rows.table, options, asks_model)
    if rows.name != UNNAMED:
        return replace(task, name=rows.name)
    used = {column for column, use in task.columns.items() if use != UNUSED}
    digest = hashlib.sha256()
    for row in rows.table.rows:
        cells = {column: cell for column, cell in row.cells.items() if column in used and cell is not None}
        digest.update(json.dumps(cells, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest()).encode())
    return replace(task, name=f"{UNNAMED}-{digest.hexdigest()[:6]}")


def compile_table(path: Path, table: Table, options: FileOptions, asks_model: bool) -> FileTask:
    try:
        task = _compile(path, table, options, asks_model)
    except UnfitMetric as unfit:
        task = _compile(path, table, replace(options, metric=None), asks_model)
        note = notices.OWN_METRIC(metric=str(options.metric), reason=unfit.reason)
        task = replace(task, notes=(*task.notes, note), unfit_metric=tr("{name}: {text}", name=path, text=unfit))
    return replace(task, prompt=options.prompt or "")


def _first_rows(path: Path, count: int, options: FileOptions) -> Table | None:
    """The first rows of a large training file, if they are all that `--limit` needs."""
    if not count or path.stat().st_size <= LARGE:
        return None
    first = read_first_rows(path, count)
    if first is None:
        return None
    columns = Columns(first.rows, options.columns, str(path))
    by_category = columns.has("category") or options.categories  # Then a limit takes some of each.
    is_training = layouts.is_preference(columns) or layouts.is_in_turns(columns) or layouts.is_alpaca(columns)
    return first if is_training or (layouts.is_text(columns, options) and not by_category) else None


def _read(path: Path, options: FileOptions) -> Table:
    if table := read_caption_file(path):
        return table
    if path.suffix.lower() == ".txt":
        return read_text_file(path, options)
    return read_file(path, expected_names(options.columns), options.sheet)


def _compile(path: Path, table: Table, options: FileOptions, asks_model: bool) -> FileTask:
    file = _open(path, table, options, asks_model)
    options = file.options
    if layouts.is_preference(file.columns):
        task = training.preferences(file)
    elif layouts.is_text(file.columns, options):
        task = training.documents(file)
    elif layouts.wants_loss(file.columns, options) and not _can_be_ranked(file):
        task = training.losses(file)
    elif asked_method(options.metric) == "perplexity":
        raise UnfitMetric("It is not plain text, so it has no perplexity.")
    else:
        task = questions(file)
    task = objects.with_object_list(file, task)
    unused_columns.refuse_meaningful(file)
    return replace(task, columns=file.columns.uses(), notes=tuple(unused_columns.notes(file)))


def _open(path: Path, table: Table, options: FileOptions, asks_model: bool) -> UserFile:
    columns = Columns(table.rows, options.columns, str(path))
    columns.require(options.categories)
    layouts.infer_roles(columns, options)
    infer_captions(columns, table, path, options, asks_model)
    options = replace(options, metric=options.metric or own_metric(columns, table))
    return UserFile(path, table, columns, options, asks_model)


def _can_be_ranked(file: UserFile) -> bool:
    """Whether `--method rank` applies to a training file's replies. It may be meant for another task of the command."""
    if file.options.method != "rank" or file.options.metric:
        return False
    fresh = _open(file.path, file.table, file.options, file.asks_model)  # Compiling changes a file's record.
    try:
        return all(sample.choices for sample in questions(fresh).samples())
    except VlmevalError:
        return False
