"""A number in one section of a format code. The sign is the caller's."""

import re
from collections.abc import Sequence
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from vlmeval.data.xlsx.codes import Section, Token, Unsupported

_EMPTY_PLACE = {"0": "0", "#": "", "?": " "}
_CODES = {"", ".", ",", "%", "/", "e+", "e-", *_EMPTY_PLACE}
_ROUNDING = Context(prec=1000, rounding=ROUND_HALF_UP)  # Half away from zero, for the largest float too.
_FRACTION = re.compile(r"(?:([#0]+) +)?[#0?]+/([#?]+|[1-9]\d*)")


def plain_number(value: float) -> str:
    """To the 15 digits that Excel keeps, so that 0.1 + 0.2 is `0.3`."""
    return str(int(value)) if value == int(value) else f"{value:.15g}"


def shown_number(size: float, section: Section) -> str:
    codes = section.codes
    if set(codes) <= {"", "general", "@"}:
        return "".join(plain_number(size) if token.code else token.text for token in section.tokens)
    if not set(codes) <= _CODES:
        raise Unsupported
    # From the decimal digits: 2.675 shows as 2.68, though the nearest float is a little less.
    number = Decimal(f"{size:.15g}") * 100 ** codes.count("%")
    if "/" in codes:
        return _fraction(number, section)
    for mark in ("e+", "e-"):
        if mark in codes:
            return _scientific(number, section.tokens, codes.index(mark))
    return _fixed(number, section.tokens)


def _fixed(number: Decimal, tokens: Sequence[Token]) -> str:
    whole, point, decimals = _around_point(tokens)
    # A comma between digits groups them. Each one after them divides by 1,000.
    pattern = "".join(token.code or " " for token in tokens)
    grouped = re.search(r"[0#?],+[0#?]", pattern) is not None
    for commas in re.findall(r"[0#?](,+)(?![0#?,])", pattern):
        number /= 1000 ** len(commas)
    digits, _, fraction = f"{_rounded(number, _places(decimals)):f}".partition(".")
    if point and not _places(whole):  # `.00` still shows the whole part.
        whole = [*whole, Token("#", "#")]
    return _whole_part(digits.lstrip("0"), whole, grouped) + point + _decimal_part(fraction.rstrip("0"), decimals)


def _whole_part(digits: str, tokens: Sequence[Token], grouped: bool) -> str:
    """Fill the places from the right, around any text between them. The first takes the digits that are left."""
    left = _places(tokens)
    written = 0
    backwards = []
    for token in reversed(tokens):
        if token.code in _EMPTY_PLACE:
            left -= 1
            taken = digits[-1:] if left else digits
            digits = digits[:-1]
            for digit in reversed(taken or _EMPTY_PLACE[token.code]):
                if grouped and written and written % 3 == 0 and digit != " ":
                    backwards.append(",")
                backwards.append(digit)
                written += 1
        elif token.code != ",":
            backwards.append(token.text)
    return "".join(reversed(backwards))


def _decimal_part(digits: str, tokens: Sequence[Token]) -> str:
    remaining = iter(digits)
    pieces = []
    for token in tokens:
        if token.code in _EMPTY_PLACE:
            pieces.append(next(remaining, _EMPTY_PLACE[token.code]))
        elif token.code != ",":
            pieces.append(token.text)
    return "".join(pieces)


def _scientific(number: Decimal, tokens: Sequence[Token], mark: int) -> str:
    whole, _, decimals = _around_point(tokens[:mark])
    step = max(_places(whole), 1)  # `##0.0E+0` moves by thousands.
    if step > 1 and Token("#", "#") not in whole:
        raise Unsupported
    exponent = number.adjusted() // step * step if number else 0
    if _rounded(number.scaleb(-exponent), _places(decimals)) >= 10**step:
        exponent += step
    sign = "+" if tokens[mark].code == "e+" else ""
    if exponent < 0:
        sign = "-"
    mantissa = _fixed(number.scaleb(-exponent), tokens[:mark])
    return mantissa + tokens[mark].text[0] + sign + _whole_part(str(abs(exponent)), tokens[mark + 1 :], False)


def _fraction(number: Decimal, section: Section) -> str:
    found = _FRACTION.fullmatch("".join(token.text for token in section.tokens))
    if not found:
        raise Unsupported
    whole = int(number) if found[1] else 0
    rest = number - whole
    if found[2].isdigit():
        denominator = int(found[2])
    else:
        denominator = Fraction(rest).limit_denominator(10 ** len(found[2]) - 1).denominator
    numerator = int(_rounded(rest * denominator, 0))
    if found[1] and numerator in (0, denominator):
        return str(whole + numerator // denominator)
    if whole or "0" in (found[1] or ""):
        return f"{whole} {numerator}/{denominator}"
    return f"{numerator}/{denominator}"


def _around_point(tokens: Sequence[Token]) -> tuple[Sequence[Token], str, Sequence[Token]]:
    for at, token in enumerate(tokens):
        if token.code == ".":
            return tokens[:at], ".", tokens[at + 1 :]
    return tokens, "", ()


def _places(tokens: Sequence[Token]) -> int:
    return sum(token.code in _EMPTY_PLACE for token in tokens)


def _rounded(number: Decimal, places: int) -> Decimal:
    return number.quantize(Decimal(1).scaleb(-places), context=_ROUNDING)
