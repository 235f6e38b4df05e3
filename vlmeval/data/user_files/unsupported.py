"""What a row may hold that changes its meaning, and that we cannot follow. It is refused, until the user waives it."""

import re
from collections.abc import Sequence
from typing import Any

from vlmeval.data.columns import CellError
from vlmeval.data.table_types import TableRow
from vlmeval.data.user_files.roles import NOTE, is_empty
from vlmeval.data.user_files.rows import UserFile
from vlmeval.languages import tr
from vlmeval.records import Message

_CLIP_COLUMN = re.compile(r"(rejected_)?(video|audio|视频|音频)(s|_paths?|_files?|_urls?|_bytes|路径)?")
_CLIP_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".wav", ".mp3", ".flac", ".ogg", ".m4a")
_CLIP_MARK = re.compile(r"^<(video|audio)>|<(video|audio)>$|<(video|audio)>[^<>\s]+\.\w+</", re.MULTILINE)
"""Within a sentence, `<video>` is more likely a question about HTML."""
_ABOUT_HTML = re.compile(
    r"(?im)html|```|>\s*((tag|element)s?\b|标签|元素)|(tag|element|标签|元素)\s*<"
    r"|<\w+ [\w-]+=|(^|[\s>])</(video|audio)>"
)
_SETTINGS = ("chat_template_kwargs", "loss_mask", "loss_weight", "loss_scale")
_OF_BOTH_SIDES = {"rejected_images": "image", "rejected_tools": "tools"}


def refuse(file: UserFile, fault: str, /, **arguments: object) -> None:
    """It takes the fault as `tr` does. One that is waived may be in every row, and is not put into words."""
    if file.asks_model and not file.columns.is_chosen("extras"):
        raise CellError(
            "{fault}. Take it out, or pass --column extras= to be scored without it", fault=tr(fault, **arguments)
        )


def check_row(file: UserFile, row: TableRow, turns: Sequence[Message]) -> None:
    columns = file.columns
    has_pictures = any(turn.pictures for turn in turns)  # Then a clip's name may only say where they are from.
    for key, cell in row.cells.items():
        has_boxes = key == "objects" and any("<bbox>" in turn.text for turn in turns)  # ms-swift's.
        if is_empty(cell) or (columns.has_role(key) and not has_boxes):
            continue
        name = columns.names[key]
        if _CLIP_COLUMN.fullmatch(key) or (_is_clip(cell) and not has_pictures and not NOTE.fullmatch(key)):
            refuse(file, "{column} holds video or audio, which cannot be given to a model", column=name)
            columns.mark_unused(key)  # Or a video's frames would be refused again, as unused pictures.
        elif key in _SETTINGS or has_boxes:
            refuse(file, "{column} changes how a trainer takes the row, and cannot be followed", column=name)
        elif key in _OF_BOTH_SIDES and columns.named(row, key, "rejected") != columns.peek(row, _OF_BOTH_SIDES[key]):
            refuse(file, "{column} gives the rejected reply another prompt, which cannot be followed", column=name)
    asked = [turn.text for turn in turns if turn.role == "user"]
    if any(_CLIP_MARK.search(question) and not _ABOUT_HTML.search(question) for question in asked):
        refuse(file, "the question marks a place for video or audio, which cannot be given to a model")


def _is_clip(cell: Any) -> bool:
    first = cell[0] if isinstance(cell, list) else cell
    return isinstance(first, str) and first.lower().endswith(_CLIP_SUFFIXES)
