"""Turn a text file's bytes into text, however it was saved."""

import codecs
import re

from vlmeval.errors import VlmevalError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(name: str, content: bytes) -> tuple[str, str]:
    """The text with `\\n` for line ends, and the encoding's name if it had to be inferred."""
    encoding = next((encoding for mark, encoding in _MARKS if content.startswith(mark)), "") or _unmarked(content)
    try:
        text, inferred = content.decode(encoding), ""
    except UnicodeDecodeError as error:
        legacy = _legacy(content) if encoding == "utf-8" else None
        if legacy is None:
            line = content.count(b"\n", 0, error.start) + 1
            raise VlmevalError(
                f"{name}, line {line}: the text is not valid {encoding.upper()}, and its encoding is unclear. "
                "Save the file as UTF-8."
            ) from error
        text, inferred = legacy
    # Joining files leaves a byte-order mark at the start of each.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r+\n|\r", "\n", text)), inferred


def encoding_of(name: str, start: bytes) -> str:
    """Of a file too large to read whole, from its start."""
    if marked := next((encoding for mark, encoding in _MARKS if start.startswith(mark)), ""):
        return marked
    whole_lines = start.rpartition(b"\n")[0] or start
    loose = whole_lines.decode(errors="replace")
    if _unmarked(start) != "utf-8" or loose.count("\ufffd") <= 1 + len(loose) // 1000:
        return _unmarked(start)
    return {"GBK": "gb18030", "Windows-1252": "cp1252"}[decode(name, whole_lines)[1]]


def _unmarked(content: bytes) -> str:
    start = content[:16]
    if len(start) >= 4 and start[1::2].count(0) * 2 > len(start[1::2]):
        return "utf-16-le"
    return "utf-16-be" if len(start) >= 4 and start[::2].count(0) * 2 > len(start[::2]) else "utf-8"


def _legacy(content: bytes) -> tuple[str, str] | None:
    """Nearly any bytes decode in these encodings, so the result must also look like their language."""
    if len(re.findall(r"[^\x00-\x7f\ufffd]", loose := content.decode(errors="replace"))) > 2 * loose.count("\ufffd"):
        return None  # UTF-8 with some damage.
    try:
        text = content.decode("gb18030")
        foreign = "".join(re.findall(r"[^\x00-\x7f]", text))
        everyday = len(foreign.encode("gb2312", "ignore")) // 2
        if everyday >= 0.9 * len(foreign):
            return text, "GBK"
    except UnicodeDecodeError:
        pass
    try:
        text = content.decode("cp1252")
    except UnicodeDecodeError:
        return None
    return None if re.search(r"[^\x00-\x7f]{3}", text) else (text, "Windows-1252")
