"""A message as a list of text and picture parts, which processors' templates and OpenAI's API both take."""

from collections.abc import Sequence
from typing import Any

from vlmeval.records import PICTURE_MARK


def content_parts(text: str, pictures: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each picture's part goes at its mark in the text. Those for which the text has no mark come first."""
    if not pictures:
        return [{"type": "text", "text": text}]
    pieces = text.split(PICTURE_MARK)
    pieces = [""] * (len(pictures) + 1 - len(pieces)) + pieces
    parts = [{"type": "text", "text": pieces[0]}]
    for picture, piece in zip(pictures, pieces[1:], strict=True):
        parts += [picture, {"type": "text", "text": piece}]
    return [part for part in parts if part.get("text") != ""]
