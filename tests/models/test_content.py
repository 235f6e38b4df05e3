"""Where a message's pictures stand among its parts."""

import pytest

from vlmeval.models.content import content_parts


@pytest.mark.parametrize(
    ("text", "pictures", "expected"),
    [
        ("Which?", "AB", ["A", "B", "Which?"]),
        ("<image> or <image>?", "AB", ["A", " or ", "B", "?"]),
        ("Like <image>?", "AB", ["A", "Like ", "B", "?"]),
        ("What is an <image> tag?", "", ["What is an <image> tag?"]),
        ("", "", [""]),
    ],
)
def test_pictures_stand_at_their_marks_or_else_first(text, pictures, expected):
    parts = content_parts(text, [{"type": "image", "name": name} for name in pictures])
    assert [part["name"] if part["type"] == "image" else part["text"] for part in parts] == expected
