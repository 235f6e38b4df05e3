"""Turn a text file's bytes into text: Unicode, or the GBK that a Chinese Excel saves. Anything else is refused.

A statistical detector gives believable wrong text. charset_normalizer reads the valid UTF-8 of `∑∫√≠,±` as GBK, and
Windows-1252's `It’s` as `It抯`.
"""

import json
import re

from vlmeval.data.places import at_line
from vlmeval.errors import VlmevalError

GBK = "gb18030"


def decode(name: str, content: bytes) -> tuple[str, str]:
    """The text with `\\n` for line ends, and the encoding's name if it had to be inferred."""
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise unclear_encoding(at_line(name, line), encoding) from error
    text = re.sub(r"\r+\n|\r", "\n", text)
    text = re.sub(r"(?m)^\ufeff+", "", text)  # Joining files leaves a byte-order mark at the start of each.
    return text, "GBK" if encoding == GBK else ""


def unclear_encoding(place: str, encoding: str) -> VlmevalError:
    return VlmevalError(
        "{place}: the text is not valid {encoding}, and its encoding is unclear. Save the file as UTF-8.",
        place=place,
        encoding=encoding.upper(),
    )


def encoding_of(content: bytes) -> str:
    unicode = json.detect_encoding(content)  # By a byte-order mark, or by the zero bytes of UTF-16 and UTF-32.
    if unicode.endswith(("-le", "-be")) and not content[:8].decode(unicode, "replace")[:2].isascii():
        return "utf-8"  # With no mark, only ASCII shows the byte order. So it is refused.
    return GBK if unicode == "utf-8" and _is_gbk(content) else unicode


def _is_gbk(content: bytes) -> bool:
    """Nearly any bytes are valid GBK, so they must also be far from UTF-8, and give everyday characters."""
    try:
        content.decode()
        return False
    except UnicodeDecodeError:
        as_utf8 = _beyond_ascii(content.decode(errors="replace"))
    if as_utf8.count("\ufffd") < len(as_utf8) / 3:  # UTF-8 with some damage.
        return False
    as_gbk = _beyond_ascii(content.decode(GBK, "replace"))
    everyday = len(as_gbk.encode("gb2312", "ignore")) // 2  # GB2312 has the common characters, in two bytes each.
    return everyday >= 0.9 * len(as_gbk)


def _beyond_ascii(text: str) -> str:
    return re.sub(r"[\x00-\x7f]+", "", text)
