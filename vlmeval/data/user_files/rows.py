"""What every layout of a user's file reads alike: ids, categories, pictures, and the question with `--prompt`."""

import functools
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from vlmeval.data import columns as cells
from vlmeval.data.caption_files import picture_folders
from vlmeval.data.columns import LETTERS, CellError, item_id, items, text
from vlmeval.data.picture_cells import PictureCells
from vlmeval.data.places import fault_at
from vlmeval.data.table_types import Table, TableRow, column_key
from vlmeval.data.user_files.roles import ROLES, Columns, is_empty
from vlmeval.errors import TranslatedError, VlmevalError, refuse_all
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.options import FileOptions
from vlmeval.records import Picture, Sample
from vlmeval.scoring.file_metrics import FileMetric, asked_metric
from vlmeval.scoring.metrics import Scorer
from vlmeval.task import FileTask

_FIELD = re.compile(r"\{([^{}]+)\}")


class UnfitMetric(TranslatedError):
    """`--metric` cannot apply to this file. The message says why."""

    def __init__(self, reason: str | Notice) -> None:
        super().__init__(tr(reason))
        self.reason = reason
        """Not translated, since the run stores it."""


class NotScored(Exception):
    """A row has no reply that a trainer would learn, so it gives no item."""


@dataclass
class UserFile:
    path: Path
    table: Table
    columns: Columns
    options: FileOptions
    asks_model: bool
    """False if the replies were made elsewhere. Then what a model would not be given does not matter."""
    notes: list[Notice] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Faults in its rows, which are refused together."""
    places: dict[str, str] = field(default_factory=dict)
    """Where each item's row is, by its id."""
    unplaced_pictures: int = 0
    """How many rows have a picture that is not shown."""
    unscored_rows: int = 0

    @functools.cached_property
    def metric(self) -> FileMetric | None:
        """That of `--metric`."""
        return asked_metric(self.options.metric)

    @property
    def describes(self) -> bool:
        """Its rows describe pictures, and several may be about one."""
        has_pictures = self.columns.has("image", "more images")
        return self.columns.has("caption") or bool(has_pictures and self.metric and self.metric.describes)

    @property
    def is_vlmevalkit(self) -> bool:
        """It is in VLMEvalKit's format."""
        return self.path.suffix.lower() == ".tsv" and "index" in self.columns.names

    def task(self, samples: list[Sample], scorer: Scorer, **fields: Any) -> FileTask:
        if self.describes and not samples and self._picture_cells.missing:
            raise VlmevalError(
                "None of the pictures of {path} is found, such as {picture}. Put them in {folder}, or make that a "
                "link to their folder, or run the command from there.",
                path=self.path,
                picture=self._picture_cells.missing[0],
                folder=self.path.parent / "images",
            )
        refuse_all(self.problems)
        summary = f"Your file {self.path.name}"
        return FileTask(
            self.path.stem, summary, (), lambda: samples, scorer, file=self.path.name, path=self.path, **fields
        )

    def samples(self, make: Callable[[str, TableRow], Sample]) -> list[Sample]:
        """`make` takes an item's id and row. A row that is at fault gives no item, and is added to `problems`."""
        samples = []
        has_ids = not all(is_empty(self.columns.peek(row, "id")) for row in self.columns.rows)
        for number, row in enumerate(self.columns.rows):
            try:
                name = self._id(row) if has_ids else str(number)
                self.places[name] = row.place
                samples.append(replace(make(name, row), categories=self._categories(row)))
            except NotScored:
                self.unscored_rows += 1
            except CellError as error:
                self.problems.append(fault_at(row.place, error))
        return samples

    def add_problem(self, sample: Sample, fault: str) -> None:
        self.problems.append(fault_at(self.places[sample.id], fault))

    def _id(self, row: TableRow) -> str:
        name = item_id(self.columns.cell(row, "id"))
        if name in self.places and not self.describes:
            raise CellError(
                "the id {id} is a duplicate of the one at {place} (--column id= numbers rows instead)",
                id=name,
                place=self.places[name],
            )
        return name

    def _categories(self, row: TableRow) -> dict[str, str | tuple[str, ...]]:
        found = {"category": self.columns.cell(row, "category")}
        for axis in ("l2-category", *map(column_key, self.options.categories)):
            found[axis] = self.columns.named(row, axis, "category")
        # A column that the user reports by under its own name is not also the main category.
        if not self.columns.is_sure("category") and self.columns.column("category") in found:
            del found["category"]
        categories: dict[str, str | tuple[str, ...]] = {}
        for axis, cell in found.items():
            values = tuple(filter(None, map(text, items(cell, split=False))))
            if values:
                categories[axis] = values[0] if len(values) == 1 else values
        return categories

    def pictures(self, row: TableRow) -> tuple[Picture, ...]:
        cell = self.columns.cell(row, "image")
        if self.is_vlmevalkit:  # A rotated question names the row that holds its picture.
            cell = self._pictures_by_id.get(text(cell)) or cell
        listed = [one for each in (cell, *self.columns.cells(row, "more images", "image")) for one in items(each)]
        return self.open_all(listed, row)

    def open_all(self, listed: Iterable[Any], row: TableRow) -> tuple[Picture, ...]:
        return tuple(self._picture_cells.open(one, row.place) for one in listed)

    @functools.cached_property
    def _picture_cells(self) -> PictureCells:
        if self.path.is_dir():
            return PictureCells(self.path, self.asks_model, root=self.path)
        usual = picture_folders(self.path) if self.describes else []
        return PictureCells(self.path.parent, self.asks_model, usual=usual)

    @functools.cached_property
    def _pictures_by_id(self) -> dict[str, str]:
        return {text(self.columns.peek(row, "id")): text(self.columns.peek(row, "image")) for row in self.columns.rows}

    def question(self, row: TableRow) -> str:
        """A flat row's question, with its `input` and `--prompt`. It may be empty."""
        question = text(self.columns.cell(row, "question"))
        placed = self.fields()
        if "input" not in placed and self.columns.column("input") not in placed:
            question = "\n".join(filter(None, [question, text(self.columns.cell(row, "input", "question"))]))
        return self.with_prompt(question, row)

    def with_prompt(self, question: str, row: TableRow) -> str:
        """`--prompt` is added after the question, unless it names a column and so is a template."""
        template = self.options.prompt
        if not template:
            return question
        placed = self.fields()
        if question and not placed:
            template = "{question}\n" + template
        if "{question}" in template and not question:
            raise CellError("the question is empty")

        def fill(found: re.Match[str]) -> str:
            if found[1] == "question":
                return question
            # Braces that name no column stay as they are.
            return _as_passage(self.columns.named(row, found[1], "prompt")) if found[1] in placed else found[0]

        return _FIELD.sub(fill, template)

    def fields(self) -> set[str]:
        """The columns and roles that `--prompt` places."""
        named = _FIELD.findall(self.options.prompt or "")
        return {name for name in named if name == "question" or name in self.columns.names or name in self._roles}

    @functools.cached_property
    def _roles(self) -> set[str]:
        return {role for role in (*ROLES, *LETTERS.lower()) if self.columns.has(role)}


def _as_passage(cell: Any) -> str:
    """A cell within a prompt. Documents come one on each line, and any other object as JSON."""
    if isinstance(cell, list):
        return "\n".join(map(_as_passage, cell))
    if isinstance(cell, dict):
        return text(cell["text"]) if "text" in cell else json.dumps(cells.json_value(cell), ensure_ascii=False)
    return text(cell)
