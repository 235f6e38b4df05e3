"""Turn a text file's bytes into text, however it was saved.

charset_normalizer does not serve: it reads some short Windows-1252 files, and some UTF-8 with a damaged byte, as GBK.
"""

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
    encoding = _marked(content) or _unmarked(content)
    inferred = ""
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        legacy = _legacy(content) if encoding == "utf-8" else None
        if legacy is None:
            line = content.count(b"\n", 0, error.start) + 1
            raise VlmevalError(
                f"{name}, line {line}: the text is not valid {encoding.upper()}, and its encoding is unclear. "
                "Save the file as UTF-8."
            ) from error
        text, inferred = legacy
    text = re.sub(r"\r+\n|\r", "\n", text)
    text = re.sub(r"(?m)^\ufeff+", "", text)  # Joining files leaves a byte-order mark at the start of each.
    return text, inferred


def encoding_of(name: str, start: bytes) -> str:
    """Of a file too large to read whole, from its start."""
    encoding = _marked(start) or _unmarked(start)
    if encoding != "utf-8":
        return encoding
    whole_lines = start.rpartition(b"\n")[0] or start  # The last line may end inside a character.
    loose = whole_lines.decode(errors="replace")
    if loose.count("\ufffd") <= 1 + len(loose) // 1000:  # A large corpus may have a little damage.
        return "utf-8"
    _, inferred = decode(name, whole_lines)
    if not inferred:  # It is valid UTF-8, and the replacement characters are its own.
        return "utf-8"
    return {"GBK": "gb18030", "Windows-1252": "cp1252"}[inferred]


def _marked(content: bytes) -> str:
    """The encoding that a byte-order mark states, or an empty string."""
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    return ""


def _unmarked(content: bytes) -> str:
    """UTF-16 shows itself without a mark: in ASCII text, every other byte is zero."""
    start = content[:16]
    if len(start) >= 4:
        if _mostly_zero(start[1::2]):
            return "utf-16-le"
        if _mostly_zero(start[::2]):
            return "utf-16-be"
    return "utf-8"


def _mostly_zero(content: bytes) -> bool:
    return content.count(0) * 2 > len(content)


def _legacy(content: bytes) -> tuple[str, str] | None:
    """Nearly any bytes decode in these encodings, so the result must also look like their language."""
    loose = content.decode(errors="replace")
    valid_beyond_ascii = len(re.findall(r"[^\x00-\x7f\ufffd]", loose))
    if valid_beyond_ascii > 2 * loose.count("\ufffd"):
        return None  # UTF-8 with some damage.
    try:
        text = content.decode("gb18030")
        foreign = "".join(re.findall(r"[^\x00-\x7f]", text))
        everyday = len(foreign.encode("gb2312", "ignore")) // 2  # GB2312 has the common characters, in two bytes each.
        if everyday >= 0.9 * len(foreign):
            return text, "GBK"
    except UnicodeDecodeError:
        pass
    try:
        text = content.decode("cp1252")
    except UnicodeDecodeError:
        return None
    if re.search(r"[^\x00-\x7f]{3}", text):  # Western languages seldom have three accented letters in a row.
        return None
    return text, "Windows-1252"
