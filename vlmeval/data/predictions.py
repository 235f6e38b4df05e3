"""Read a file of replies that were made elsewhere."""

import contextlib
import json
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmeval.data.columns import json_value, text
from vlmeval.data.in_memory import Rows
from vlmeval.data.table_types import Table, column_key
from vlmeval.data.tables import read_file
from vlmeval.data.user_files.roles import LABELS, OTHER_ANSWER, ROLES, Columns, expected_names
from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.options import FileOptions
from vlmeval.remedies import NeedsOptions, Remedy, with_columns
from vlmeval.task import Task

PREDICTION = "prediction"
"""The role, for `--column`."""
IDS = (*ROLES["id"].names, "task_id", "questionid", "qid", "uid", "idx", "doc_id", "sample_id", "题号")
PICTURE_ID = "image_id"
"""In COCO's results it names an item. Among questions it names only a picture, which several items may share."""
SURE_REPLIES = (
    *("prediction", "predictions", "predict", "predicted", "pred", "predicted_answer", "pred_answer", "generated_text"),
    *("model_answer", "model_output", "model_response", "model_reply", "model answer", "model output"),
    *(
        "预测",
        "预测结果",
        "预测答案",
        "模型回答",
        "模型回复",
        "模型输出",
        "模型答案",
        "模型预测",
        "模型结果",
        "模型生成",
    ),
    *(
        "生成结果",
        "生成答案",
        "生成回答",
        "生成文本",
        "推理结果",
        "model_prediction",
        "model_result",
        "generated_answer",
    ),
)
_USUAL_REPLIES = ("completion", "reply", "response", "output", "generation", "回答", "回复", "输出")
"""A data file may keep its right answers under these."""
_RIGHT_ANSWER = re.compile(
    r"(gold|gt|ground[_ ]truth|correct|reference|expected|true|target)s?([_ ].*)?|(标准|参考|正确)(答案|回答)"
)


@dataclass(frozen=True)
class Predictions:
    by_id: dict[str, list[str]]
    """One reply for each id, or a list of samples, as many for each. Ids that the task lacks are here too."""
    notes: list[Notice]


class InOrder(Rows):
    """Replies with no ids: one for each of the user's rows, in their order."""

    def for_items_of(self, task: Task) -> Predictions:
        with_ids = tr("Give rows such as {example}.", example="{'id': ..., 'prediction': ...}")
        if not task.file:
            raise VlmevalError(
                "Nothing shows that these replies are in the order of {task}'s items. {remedy}",
                task=task.name,
                remedy=with_ids,
            )
        ids = [sample.id for sample in task.samples()]
        replies = [replies_in(row.cells[PREDICTION]) for row in self.table.rows]
        if len(replies) != len(ids):
            raise VlmevalError(
                "There are {replies:,} replies for {items:,} items. {remedy}",
                replies=len(replies),
                items=len(ids),
                remedy=with_ids,
            )
        are_numbers = all(type(row.cells[PREDICTION]) is int for row in self.table.rows)
        if are_numbers and not any(re.search(r"\d", one) for sample in task.samples() for one in sample.answers):
            raise VlmevalError("The replies are numbers, and the answers are names. Give each class by its name.")
        by_id = {name: listed for name, listed in zip(ids, replies, strict=True) if listed}
        require_as_many(str(self), by_id)
        return Predictions(by_id, [])


def read_replies(source: Path | Rows, options: FileOptions) -> Table:
    if isinstance(source, Rows):
        return source.table
    return read_file(source, [*expected_names(options.columns), *IDS, *SURE_REPLIES, *_USUAL_REPLIES], options.sheet)


def reply_column(columns: Columns, options: FileOptions, answers: Collection[str] = ()) -> str:
    """`answers` are the columns in which the task's file has its right answers. A copy of those is no reply."""
    if chosen := options.columns.get(PREDICTION):
        columns.require([chosen])
        return column_key(chosen)
    others = possible_replies(columns)
    sure = [key for key in others if key in SURE_REPLIES]
    found = sure or [key for key in others if key in _USUAL_REPLIES and (key not in answers or others == [key])]
    if not found and others == ["caption"]:  # COCO's results.
        return "caption"
    if len(found) == 1:
        return found[0]
    right = _right_answers(columns, answers)
    names = [columns.names[key] for key in found or [key for key in others if key not in right][-4:]]
    remedies = [
        with_columns(tr("If {column} holds the model's replies", column=name), options, prediction=name)
        for name in names
    ]
    hint = "" if remedies else tr(" Name the model's replies with --column prediction=NAME.")
    raise NeedsOptions(
        "{file} has several columns of replies. It has {columns}.{hint}"
        if found
        else "{file} has no column prediction. It has {columns}.{hint}",
        remedies,
        file=columns.file,
        columns=columns.listing(),
        hint=hint,
    )


@contextlib.contextmanager
def keeping_reply_column(options: FileOptions) -> Iterator[None]:
    """A task's file is read without `--column prediction=`, which the commands of its refusal must still have."""
    try:
        yield
    except NeedsOptions as error:
        remedies = [
            Remedy(one.when, {"columns": {**options.columns, **one.options["columns"]}})
            if "columns" in one.options
            else one
            for one in error.remedies
        ]
        raise NeedsOptions(error.cause, remedies) from error


def possible_replies(columns: Columns) -> list[str]:
    about_items = {
        *IDS,
        PICTURE_ID,
        "file_name",
        *map(columns.column, ("id", "question", "input", "image", "category", "conversations")),
    }
    return [key for key in columns.names if key not in about_items]


def _right_answers(columns: Columns, answers: Collection[str]) -> set[str]:
    """Offered as the replies, they would be scored against themselves."""
    right = set(filter(_RIGHT_ANSWER.fullmatch, columns.names))
    if len(columns.names.keys() - IDS) == 1:  # VQA's results are an id and an `answer`.
        return right
    if not right:  # Beside `gold`, `answer` is what a model said.
        right = {*ROLES["answer"].names, *LABELS}
    return {*right, *answers, "answers", "labels", "captions", *filter(OTHER_ANSWER.fullmatch, columns.names)}


def replies_in(cell: Any) -> list[str]:
    """A cell's reply, or its list of samples. An empty text is a reply, and a null is none."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return []
    return list(map(_reply, cell if isinstance(cell, list) else [cell])) or [""]


def _reply(cell: Any) -> str:
    if isinstance(cell, dict | list):
        return json.dumps(json_value(cell), ensure_ascii=False)
    return str(cell) if isinstance(cell, str) else text(cell)  # Not trimmed, since code depends on its indentation.


def require_as_many(file: str, by_id: dict[str, list[str]]) -> None:
    if not by_id:
        raise VlmevalError("{file} has no replies.", file=file)
    if len({len(replies) for replies in by_id.values()}) > 1:
        raise VlmevalError("The lists of samples in {file} differ in length. Give each id as many.", file=file)
