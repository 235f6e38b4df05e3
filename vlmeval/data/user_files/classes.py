"""A folder with a subfolder of pictures for each class, as a task."""

import re
from dataclasses import replace
from pathlib import Path

from vlmeval.data.columns import text
from vlmeval.data.picture_folders import class_table
from vlmeval.data.table_types import TableRow
from vlmeval.data.user_files.roles import Columns
from vlmeval.data.user_files.rows import UserFile
from vlmeval.errors import VlmevalError, some
from vlmeval.options import FileOptions
from vlmeval.records import Sample
from vlmeval.remedies import NeedsOptions, Remedy
from vlmeval.scoring.extraction.text import bare, is_chinese
from vlmeval.scoring.file_metrics import DESCRIBE, DESCRIPTION_TOKENS, classes
from vlmeval.scoring.registry import among_labels, scorer
from vlmeval.task import FileTask

_WHAT_IS_IT = ("What is this? Answer with a word or phrase.", "这是什么？请用一个词回答。")
"""For ranking, since a bare name is no likely way to begin a description."""
_NUMBERING = re.compile(r"^(?:n\d{8}[._ -]+|\d+[._、]\s*|\d\d+-|\d\d+(?=[一-鿿]))(?=[^\W\d_])")
"""As in `n02085620-Chihuahua`, `001.Albatross` and `0_cat`."""
_CODE = re.compile(r"(?i)[\W\d]*|([a-z]{1,3}|class|label|category|type|类别?)\W*\d+|[a-z]|class [a-z]")


def class_task(folder: Path, options: FileOptions, asks_model: bool) -> FileTask:
    table = class_table(folder)
    columns = Columns(table.rows, {"answer": "class", **options.columns}, str(folder))
    columns.require(options.categories)
    file = UserFile(folder.resolve(), table, columns, options, asks_model)
    names = _names(folder, [text(row.cells["class"]) for row in table.rows], options)
    labels = tuple({bare(name): name for name in names.values()}.values())
    is_ranked = options.method == "rank" or bool(file.metric and file.metric.method == "rank")
    english, chinese = _WHAT_IS_IT if is_ranked else DESCRIBE
    question = chinese if any(map(is_chinese, labels)) else english
    places = {bare(label): at for at, label in enumerate(labels)}

    def item(name: str, row: TableRow) -> Sample:
        label = names[text(columns.cell(row, "answer"))]
        asked = file.question(row) or question
        return Sample(name, asked, (label,), labels, places[bare(label)], pictures=file.pictures(row))

    samples = [replace(sample, categories={"category": sample.references[0]}) for sample in file.samples(item)]
    if is_ranked:
        task = file.task(samples, scorer("acc_norm"), method="rank", as_reply=True)
    else:
        metric = file.metric or classes.NAMED_FIRST
        if metric.answers != "short":
            raise VlmevalError(
                "--metric {metric} cannot apply to {folder}, which has only its classes' names.",
                metric=metric.name,
                folder=folder,
            )
        scoring = among_labels(metric.name, len(labels)) if metric.has_labels else scorer(metric.name)
        task = file.task(samples, scoring, max_new_tokens=DESCRIPTION_TOKENS, as_reply=True, captions=True)
    return replace(task, name=file.path.name, prompt=options.prompt or "")


def _names(folder: Path, subfolders: list[str], options: FileOptions) -> dict[str, str]:
    """For each subfolder, its class as a reply would say it."""
    if options.columns.get("answer") == "class":
        return {name: name for name in subfolders}
    names = {name: _NUMBERING.sub("", name).replace("_", " ") for name in dict.fromkeys(subfolders)}
    if codes := [subfolder for subfolder, name in names.items() if _CODE.fullmatch(name)]:
        as_they_are = {
            "columns": {**options.columns, "answer": "class"},
            "prompt": options.prompt or "What does it say?",
        }
        raise NeedsOptions(
            "{folder} has subfolders whose names no description would say: {codes}. Name each after its class, as in "
            "cat or 猫.",
            [Remedy("If the names are themselves the answers, as digits are", as_they_are)],
            folder=folder,
            codes=some(codes),
        )
    if len(set(map(bare, names.values()))) < 2:
        raise VlmevalError(
            "The subfolders of {folder} are all of one class: {names}. Add another.", folder=folder, names=some(names)
        )
    return names
