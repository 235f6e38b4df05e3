"""A date or a time, which Excel stores as a count of days, in one section of a format code."""

import datetime
import re

from vlmeval.data.xlsx.codes import Section, Unsupported

# The standard library's names follow the machine's locale.
_MONTHS = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_CHINESE_NUMBERS = (*"一二三四五六七八九十", "十一", "十二")
_CHINESE_DAYS = "一二三四五六日"
_SYSTEM_LOCALES = ("f800", "f400", "x-sysdate", "x-systime")
_HALF_DAYS = ("am/pm", "a/p", "上午/下午")
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def plain_date(days: float, epoch: datetime.datetime) -> str:
    """In ISO form, for a format that we cannot follow or that depends on the reader's computer."""
    moment = _moment(round(days * 86_400_000), epoch)
    if days < 1:
        return moment.time().isoformat()
    return moment.date().isoformat() if moment.time() == datetime.time() else moment.isoformat(" ")


def shown_date(days: float, section: Section, epoch: datetime.datetime) -> str:
    codes = section.codes
    # Other calendars and numerals are chosen by the digits before a locale's last four.
    if section.locale in _SYSTEM_LOCALES or re.fullmatch(r"0*[1-9a-f][0-9a-f]{4,}", section.locale):
        raise Unsupported
    unit = 1000 // 10 ** min(codes.count("0"), 3)  # Milliseconds: `ss.0` shows tenths.
    milliseconds = (round(days * 86_400_000) + unit // 2) // unit * unit
    moment = _moment(milliseconds, epoch)
    decimals = iter(f"{milliseconds % 1000:03}")
    pieces = []
    for at, (code, text) in enumerate(section.tokens):
        if code in ("", ".", ",", "/"):
            pieces.append(text)
        elif code == "0":
            pieces.append(next(decimals, "0"))
        elif re.fullmatch(r"\[(h+|m+|s+)\]", code):  # Elapsed time, which does not wrap at a day.
            pieces.append(str(milliseconds // 1000 // _SECONDS[code[1]]).zfill(len(code) - 2))
        elif (number := _number(codes, at, moment)) is not None:
            pieces.append(str(number).zfill(min(len(code), 2)))
        else:
            pieces.append(_word(code, moment, section.locale))
    return "".join(pieces)


def _moment(milliseconds: int, epoch: datetime.datetime) -> datetime.datetime:
    moment = epoch + datetime.timedelta(milliseconds=milliseconds)
    if moment < datetime.datetime(1900, 2, 28):  # Excel counts a 29 February 1900.
        return moment + datetime.timedelta(days=1)
    return moment


def _number(codes: list[str], at: int, moment: datetime.datetime) -> int | None:
    code = codes[at]
    if code[0] == "y":
        return moment.year if len(code) > 2 else moment.year % 100
    if code in ("m", "mm"):
        return moment.minute if _means_minutes(codes, at) else moment.month
    if code in ("d", "dd"):
        return moment.day
    if code[0] == "h":
        return (moment.hour % 12 or 12) if set(codes) & set(_HALF_DAYS) else moment.hour
    return moment.second if code[0] == "s" else None


def _means_minutes(codes: list[str], at: int) -> bool:
    """`m` is the month, unless it follows hours or comes before seconds."""
    before = re.findall(r"[ymdhs]", "".join(code for code in codes[:at] if code not in _HALF_DAYS))
    after = re.findall(r"[ymdhs]", "".join(codes[at + 1 :]))
    return before[-1:] == ["h"] or after[:1] == ["s"]


def _word(code: str, moment: datetime.datetime, locale: str) -> str:
    chinese_day = _CHINESE_DAYS[moment.weekday()]
    words = {"上午/下午": "上午" if moment.hour < 12 else "下午"}
    is_chinese = locale.lstrip("0") in ("804", "zh-cn")
    is_english = not locale or locale.endswith("09") or locale.startswith("en")
    if is_chinese or is_english:
        words |= {"aaa": chinese_day, "aaaa": f"星期{chinese_day}"}
    if is_chinese:
        words |= {"dddd": words["aaaa"], "ddd": f"周{chinese_day}", "am/pm": words["上午/下午"]}
        words["mmmm"] = f"{_CHINESE_NUMBERS[moment.month - 1]}月"
    if is_english:
        month = _MONTHS[moment.month - 1]
        day = _DAYS[moment.weekday()]
        half = "AM" if moment.hour < 12 else "PM"
        words |= {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
        words |= {"am/pm": half, "a/p": half[0]}
    if code not in words:
        raise Unsupported
    return words[code]
