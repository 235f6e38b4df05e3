"""The text that a cell shows: its value in its number format, or the plain value where we cannot follow that."""

import datetime
import math
import operator
import re
from xml.etree.ElementTree import Element

from openpyxl.styles.numbers import BUILTIN_FORMATS

from vlmeval.data.xlsx.codes import Section, Unsupported, sections
from vlmeval.data.xlsx.dates import plain_date, shown_date
from vlmeval.data.xlsx.numbers import plain_number, shown_number

_SYSTEM_DATE = "[$-F800]yyyy-mm-dd"
_BUILT_IN = {
    # A workbook gives these by number alone. Those with Chinese are as a Chinese Excel or WPS shows them.
    **dict.fromkeys((14, 22), _SYSTEM_DATE),
    **dict.fromkeys((27, 36, 50, 52, 57), "yyyy年m月"),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), "m月d日"),
    **dict.fromkeys((34, 55), "上午/下午h时mm分"),
    **dict.fromkeys((35, 56), "上午/下午h时mm分ss秒"),
    30: "m-d-yy",
    31: "yyyy年m月d日",
    32: "h时mm分",
    33: "h时mm分ss秒",
    44: '"$"#,##0.00;"$"(#,##0.00);"$-"',
    47: "mm:ss.0",
}
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne}


def format_codes(styles: Element) -> list[str]:
    """The format code of each of the workbook's cell styles."""
    codes = BUILTIN_FORMATS | _BUILT_IN
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[int(own.get("numFmtId", 0))] = own.get("formatCode", "General")
    return [codes.get(int(style.get("numFmtId", 0)), "General") for style in styles.iterfind("{*}cellXfs/{*}xf")]


def number_text(value: float, code: str, epoch: datetime.datetime) -> str:
    if not math.isfinite(value):
        return str(value)
    if code == "General":
        return plain_number(value)
    section, signed = _section_for(value, sections(code))
    if section.is_date:
        return _date_text(value, section, epoch)
    try:
        text = shown_number(abs(value), section).strip()
    except Unsupported:
        return plain_number(value)
    if not text:  # A format such as `;;;` hides the value, which is still the cell's content.
        return plain_number(value)
    rounds_to_zero = not re.search(r"[1-9]", text)
    return f"-{text}" if signed and not rounds_to_zero else text


def string_text(value: str, code: str) -> str:
    """A format may add to text too, as `@"号"` does."""
    last = sections(code)[-1]
    if "@" not in last.codes or not value.strip():
        return value
    return "".join(value if token.code == "@" else token.text for token in last.tokens)


def _section_for(value: float, parts: tuple[Section, ...]) -> tuple[Section, bool]:
    """The section that applies, and whether it needs a minus sign. One for negative numbers alone has its own."""
    numeric = [section for section in parts[:3] if "@" not in section.codes] or [parts[0]]
    defaults = {1: [], 2: [(">=", 0.0)], 3: [(">", 0.0), ("<", 0.0)]}[len(numeric)]
    for at, section in enumerate(numeric):
        condition = section.condition or (defaults[at] if at < len(defaults) else None)
        if condition is None:
            is_for_negatives = at == 1 and numeric[0].condition in (None, (">=", 0.0), (">", 0.0))
            return section, value < 0 and not is_for_negatives
        test, bound = condition
        if _TESTS[test](value, bound):
            is_for_negatives = test in ("<", "<=", "=") and bound <= 0
            return section, value < 0 and not is_for_negatives
    return sections("General")[0], value < 0


def _date_text(days: float, section: Section, epoch: datetime.datetime) -> str:
    if days < 0:
        return plain_number(days)
    try:
        try:
            return shown_date(days, section, epoch).strip()
        except Unsupported:
            return plain_date(days, epoch)
    except OverflowError:  # After the year 9999.
        return plain_number(days)
