"""Read what a turn says: a text, which may name its pictures, or a list of parts in any trainer's spelling."""

import re
from dataclasses import dataclass, field
from typing import Any

from vlmeval.data.columns import CellError, text
from vlmeval.data.user_files.roles import is_empty
from vlmeval.languages import enumerated
from vlmeval.records import PICTURE_MARK

_PICTURE_TAG = re.compile(r"<img>(?=[^<>\n]*[./])([^<>\n]+)</img>")  # Qwen-VL's and ms-swift's, around a path.
_KINDS = {
    **dict.fromkeys(("text", "input_text", "output_text"), "text"),
    **dict.fromkeys(("image", "image_url", "input_image"), "picture"),
    **dict.fromkeys(("reasoning", "thinking"), "reasoning"),
    "tool_call": "call",
}
_HOLDERS = (*_KINDS, "value", "content", "url", "path", "source", "data", "bytes")
"""The keys under which a part may hold its text or picture."""
_NOTES = ("type", "index", "detail", "media_type", "cache_control", "signature")


@dataclass
class Content:
    text: str = ""
    """With a mark for each picture."""
    pictures: list[Any] = field(default_factory=list)
    reasoning: str = ""
    calls: list[Any] = field(default_factory=list)


def verbatim(cell: Any) -> str:
    """Not trimmed or normalised: that would change its loss."""
    return cell.encode(errors="replace").decode() if isinstance(cell, str) else text(cell)


def read_content(cell: Any, with_tags: bool) -> Content:
    """`with_tags` if `<img>path</img>` is a picture, and not text."""
    content = Content()
    for part in cell if isinstance(cell, list) else [verbatim(cell)]:
        kind, held = ("text", part) if isinstance(part, str) else _opened(part)
        if kind == "picture":
            content.text += PICTURE_MARK
            content.pictures += [held] if held else []  # With none, it is in a column.
        elif kind == "reasoning":
            content.reasoning += verbatim(held)
        elif kind == "call":
            content.calls.append(held)
        elif with_tags:
            content.text += _PICTURE_TAG.sub(PICTURE_MARK, verbatim(held))
            content.pictures += _PICTURE_TAG.findall(verbatim(held))
        else:
            content.text += verbatim(held)
    return content


def _opened(part: Any) -> tuple[str, Any]:
    """A part's kind, and what it holds. One with no `type` is named by its key, as in {"image": "cat.jpg"}."""
    filled = _filled(part)
    kind = _KINDS.get(str(filled.get("type") or next(iter(filled), "")))
    if kind is None:
        raise CellError("a turn has a part that is neither text nor an image: {part}", part=str(part)[:60])
    held = _held(filled)
    if kind == "picture" and isinstance(held, dict):  # As in {"image_url": {"url": "cat.jpg"}}.
        held = held.get("bytes") or _held(_filled(held))
    return kind, held


def _filled(part: Any) -> dict[str, Any]:
    """Parquet gives every part the keys of all the others."""
    return {key: value for key, value in part.items() if not is_empty(value)} if isinstance(part, dict) else {}


def _held(part: dict[str, Any]) -> Any:
    keys = [key for key in part if key not in _NOTES]
    if len(keys) > 1 or not set(keys) <= set(_HOLDERS):
        raise CellError("a turn has a part with {keys}, where one text or image is expected", keys=enumerated(keys))
    return part[keys[0]] if keys else None
