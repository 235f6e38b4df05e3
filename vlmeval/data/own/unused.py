"""Nothing in a user's file is silently unused: name it, or refuse the file."""

from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from vlmeval import notices
from vlmeval.data.own.roles import ROLES, UNUSED, Columns, is_empty
from vlmeval.data.own.rows import OwnFile
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.errors import VlmevalError, some
from vlmeval.notices import Notice


def refuse_unused_pictures(columns: Columns) -> None:
    """A model that is asked without its pictures still gets a score, and a believable one."""
    if columns.is_chosen("image"):
        return
    for key in columns.unused():
        if key in ROLES["image"].names or _names_the_shown_pictures(columns, key):
            continue  # Data sets often give each picture twice, as `image` and as `image_path` or `filename`.
        filled = [row.cells[key] for row in columns.rows if not is_empty(row.cells.get(key))]
        if sum(map(_is_picture, filled)) > len(filled) / 2:
            name = columns.names[key]
            keep = columns.names.get(columns.column("image"), "")
            raise VlmevalError(
                f"{columns.file}: the column {name} holds pictures, and would not be used. "
                f"Pass --column image={name} to show them, or --column image={keep} to go without them."
            )


def _names_the_shown_pictures(columns: Columns, key: str) -> bool:
    def file_name(cell: Any) -> str:
        path = cell.get("path") if isinstance(cell, dict) else cell
        return PureWindowsPath(path).name if isinstance(path, str) else ""  # It takes either kind of slash.

    if not columns.has("image"):
        return False
    if key in ("filename", "file_name", "image_name", "文件名"):
        return True
    pairs = [(file_name(row.cells.get(key)), file_name(columns.peek(row, "image"))) for row in columns.rows]
    return any(own for own, _ in pairs) and all(own == shown for own, shown in pairs)


def _is_picture(cell: Any) -> bool:
    if isinstance(cell, list):
        return _is_picture(cell[0]) if cell else False
    if isinstance(cell, dict):  # As `datasets` stores one.
        return _is_picture(cell.get("bytes") or cell.get("path"))
    if isinstance(cell, str):
        return cell.startswith("data:image/") or cell.strip().rstrip("\"']").lower().endswith(PICTURE_SUFFIXES)
    return isinstance(cell, bytes)


def notes(file: OwnFile) -> Iterator[Notice]:
    table, columns = file.table, file.columns
    if table.inferred_encoding:
        yield notices.NOT_UTF8(file=file.path.name, encoding=table.inferred_encoding)
    if table.other_sheets and not file.options.sheet:
        yield notices.OTHER_SHEETS(sheet=table.sheet, others=some(table.other_sheets))
    if unused := [name for name, use in columns.uses().items() if use == UNUSED]:
        yield notices.UNUSED_COLUMNS(columns=some(unused, 12))
    if columns.column("conversations") in columns.unused():
        yield notices.OWN_PROMPT_UNUSED(column=columns.names[columns.column("conversations")])
    if file.unplaced_pictures:
        yield notices.UNPLACED_PICTURES(count=file.unplaced_pictures)
    if file.unscored_rows:
        yield notices.UNSCORED_ROWS(count=file.unscored_rows)
    yield from file.notes
