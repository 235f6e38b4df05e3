"""Find the formulas in a text, in LaTeX or plain signs, and tell whether two have one value."""

import cmath
import functools
import random
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from vlmeval.scoring.extraction.cutting import Passage, read_answer, whole
from vlmeval.scoring.extraction.deciding import Candidate, Priority, affirmed, concludes, decide, is_declaring
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.text import CJK, RAISED
from vlmeval.scoring.extraction.words import ANY, pattern

_LONGEST = 120  # Characters. A longer formula is compared only as it is written.
_LARGEST = 1e100
_POINTS = (0.7390851, -1.3247179, 2.5029078)
"""Formulas with variables are equal if they agree at these points. Simplifying them instead might never end."""


def _in_brackets(depth: int) -> str:
    inner = f"|{_in_brackets(depth - 1)}" if depth else ""
    return rf"[(\[{{](?:[^()\[\]{{}}\n{CJK}]{inner}){{0,{_LONGEST}}}[)\]}}]"


# A term is a command, a number, a variable, a sign, or anything in brackets. Operators join terms into one side of an
# equation, and a word ends it.
_TERM = (
    r"(?:\\begin\{\w+\}.{0,200}?\\end\{\w+\}|\\(?!boxed)[A-Za-z]+(?![A-Za-z])(?: (?=\\|\d|[a-z]\b))?|\\(?=\{)"
    r"|\d(?: (?=\\|\d+/\d))?|\.(?=\d)|(?<![A-Za-z])(?:sqrt|[A-Za-z])(?![A-Za-z])|(?<=[\d}])[a-z]{2}(?![a-z])"
    rf"|(?:(?:square )?root of |根号下?)|[√π∞±^_{RAISED}]|(?<!boxed)(?<!boxed ){_in_brackets(3)})"
)
_SIDE = rf"-?{_TERM}+(?:(?: ?[-+*/×÷<>≤≥] ?| (?=\\[a-z])|(?<=\d):(?=\d))-?{_TERM}+)*"
_EXPRESSION = re.compile(_SIDE)
_EQUATION = re.compile(rf"{_SIDE}(?: ?= ?{_SIDE})?")
_SYMBOLIC = re.compile(
    r"\\(?:sqrt|pi|log|ln|sin|cos|tan|infty|pm|binom|begin|[lg]eq?|neq?|cup)(?![a-z])|sqrt|root of|根号|[√π∞±≤≥]"
    rf"|(?<!m)[\^{RAISED}]|\d:(?!00)\d|\d \d+/\d|\d ?\\[dt]?frac"
    r"|frac(?:\{[^{}]*\})?\{[^{}]*(?<![a-z])[a-z](?![a-z])"
    r"|\d[xyi](?![\da-z])|(?<![a-z\\])(?!(?<=\d)e[-+]\d)[a-z] ?[-+/<>] ?\d|\d ?[-+/<>] ?\d*[a-z](?![\da-z])"
    r"|\b[a-z] ?[+<>] ?[a-z]\b|frac ?\d\d|\d\}\{\d+\}[a-z](?![a-z])"
)
"""What shows that a run of terms is a formula: a root, a power, a variable in a sum. The m^2 of an area does not."""
_SUM = re.compile(r"\d ?[+×*] ?\d")
_NESTED = re.compile(r"(?:(?:[\^/_]|\\(?:sqrt|sin|cos|tan|log|ln))-?[^-+=,^/_\\]*){7}")
"""A tower of powers, roots or quotients. The time that it takes grows steeply with its height."""
_ASSIGNED = re.compile(r"(?:([a-z])(?:_?\d|_\{\d\})? ?= ?)?([^=]*\d[^=]*)")
_BETWEEN_VALUES = pattern(r"\}? ?(?:[,;、\n]|,? ?(?:or|and|或者?|[和与])) ?(?:\\boxed ?\{)?")
_POINT_OR_SET = re.compile(r"\\?[(\[{][^A-Za-z]+,[^A-Za-z]+[)\]}]")
_AS_LATEX = {
    r"(?:√|(?<!\\)sqrt|(?:square )?root of |根号下?)(?:\(([^()]*)\)|([\d.]+|[a-z]))": r"\\sqrt{\1\2}",
    "[⁰¹²³⁴-⁹⁺⁻]+": r"^{\g<0>}",
    "×": r"\\times ",
    "÷": "/",
    "≤": r"\\le ",
    "≥": r"\\ge ",
    "∞": r"\\infty ",
}
_IS = pattern(rf"(?:{ANY.copula}|{ANY.equals}) ?\Z")
_GOES_ON = pattern(rf" ?{ANY.equals}")


def find(text: str) -> Iterator[Candidate]:
    """Those that are more than plain arithmetic, and a sum that is given as the answer. Most are only working."""
    if not (_SYMBOLIC.search(text) or _SUM.search(text)):
        return
    for found in _EXPRESSION.finditer(text):
        if _SYMBOLIC.search(found[0]) or (_SUM.search(found[0]) and is_declaring(text, found.start())):
            is_given = _IS.search(text, max(found.start() - 12, 0), found.start())
            is_working = is_given and "=" in is_given[0] and re.search(r"(?<![a-z\\])[a-z](?![a-z])", found[0])
            priority = Priority.MENTIONED if is_given and not is_working else Priority.INCIDENTAL
            yield Candidate(found[0], *found.span(), priority)


def as_formula(answer: str) -> str | None:
    """The formula that a short text is, all of it: `2\\sqrt{2}`, `x^2 + 1`, `(1, 2)`."""
    text = whole(answer).text.strip().rstrip(".。")
    is_time = re.search(r"\d:\d", text)  # Or a ratio. It is no number, but has no other value than its text.
    is_symbolic = (_SYMBOLIC.search(text) and not is_time) or _POINT_OR_SET.fullmatch(text)
    return text if is_symbolic and _EQUATION.fullmatch(text) else None


def read_formula(reply: str, question: str = "", is_equation: bool = False) -> Extraction:
    """The formula or number that a reply gives. Of `y = 2x` that is `2x`, unless an equation is wanted."""
    return read_answer(reply, question, lambda passage: _read(passage, is_equation))


def _read(passage: Passage, is_equation: bool) -> Extraction:
    text = passage.text
    given = _formulas_of(passage.question)
    candidates = []
    for found in (_EQUATION if is_equation else _EXPRESSION).finditer(text):
        is_symbolic = as_formula(found[0]) is not None
        if (is_symbolic or re.search(r"\d", found[0])) and not _GOES_ON.match(text, found.end()):
            is_new = _squeezed(found[0]) not in given
            priority = Priority.MENTIONED if is_new else Priority.INCIDENTAL
            if is_new and _IS.search(text, max(found.start() - 12, 0), found.start()):
                priority = Priority.STATED
            candidates.append(Candidate(found[0], *found.span(), priority))
    if candidates:
        last = candidates[-1]
        if concludes(text, last.start) or text[: last.start].rstrip().endswith("="):
            candidates[-1] = replace(last, priority=Priority.CONCLUDED)
    return decide(passage, candidates)


def as_values(answer: str) -> list[tuple[str, str]]:
    """Each unknown and its value, if a text is several and nothing else: `x = 2 or x = 3`. `2, 3` names no unknown."""
    values, span = _last_values(answer)
    return values if span == (0, len(answer)) else []


def read_values(reply: str, answer: str, question: str, in_order: bool) -> Extraction:
    """Its answer is this one if the last values that the reply lists are all of these, and no others."""
    wanted = as_values(answer)

    def read(passage: Passage) -> Extraction:
        said, (start, end) = _last_values(passage.text)
        if not said:  # They may stand apart: "The length is 5 and the width is 3."
            apart = re.findall(r"boxed ?\{([^{}]+)\}", passage.text) or _EXPRESSION.findall(passage.text)
            said, start, end = [("", value) for value in apart if re.search(r"\d", value)], 0, len(passage.text)
        if len(said) != len(wanted) or not affirmed(passage, [Candidate(answer, start, end)])[0]:
            return NOTHING
        # The roots of an equation have no order, and nor have values that are named.
        is_named = all(name for name, _ in said) and any(name for name, _ in wanted)
        are_roots = any(len(names := {name for name, _ in side}) == 1 and all(names) for side in (said, wanted))
        rows = [said if (is_named or are_roots) and not in_order else [one] for one in said]
        agree = [
            [(name == its or not (name and its)) and same_value(value, right, "") for name, value in row]
            for (its, right), row in zip(wanted, rows, strict=True)
        ]
        if all(map(any, agree)) and all(map(any, zip(*agree, strict=True))):
            return Extraction(answer, "concluded", passage.place_in_reply(start, end))
        return NOTHING

    return read_answer(reply, question, read)


def _last_values(text: str) -> tuple[list[tuple[str, str]], tuple[int, int]]:
    """The last list of two or more, and where it stands."""
    last: tuple[list[tuple[str, str]], tuple[int, int]] = [], (-1, -1)
    run: list[tuple[str, str]] = []
    start = end = 0
    for found in _EQUATION.finditer(text):
        if assigned := _ASSIGNED.fullmatch(found[0]):
            if not (run and _BETWEEN_VALUES.fullmatch(text, end, found.start())):
                run, start = [], found.start()
            run, end = [*run, (assigned[1] or "", assigned[2])], found.end()
            last = (run, (start, end)) if len(run) > 1 else last
    return last


def same_value(said: str, wanted: str, question: str) -> bool:
    """`\\sqrt{8}` is `2\\sqrt{2}`, and 2.83 is not. To repeat the question's own formula is not to work it out."""
    if _squeezed(said) == _squeezed(wanted):
        return True
    if _squeezed(said) in _formulas_of(whole(question).text):
        return False
    value = _value(said)
    return value is not None and value == _value(wanted)


def _formulas_of(question: str) -> set[str]:
    return {_squeezed(found[0]) for found in _EXPRESSION.finditer(question)}


def _squeezed(formula: str) -> str:
    return re.sub(r"(?<!\d) | (?!\d)", "", re.sub(r"\^\{(\d+)\}", r"^\1", formula))


@functools.lru_cache(maxsize=4096)
def _value(formula: str) -> str | None:
    from latex2sympy2_extended import NormalizationConfig, latex2sympy

    if len(formula) > _LONGEST or re.search(r"\\(?:sum|prod|int|lim|gcd|lcm|binom)|!", formula):
        return None
    for plain, latex in _AS_LATEX.items():
        formula = re.sub(plain, latex, formula)
    if _NESTED.search(formula):
        return None
    formula = unicodedata.normalize("NFKC", formula).replace("−", "-")
    try:
        return _evaluated(latex2sympy(formula, normalization_config=NormalizationConfig(malformed_operators=True)))
    except Exception:  # The parser raises nothing more specific for a text that is no formula.
        return None


def _evaluated(parsed: Any) -> str:
    """Each expression in it as its values to 14 digits, within the shape of its set, interval or equation."""
    import sympy

    if isinstance(parsed, sympy.MatrixBase):
        return f"{parsed.shape}{list(map(_evaluated, parsed))}"
    if isinstance(parsed, sympy.Rel):
        parsed = parsed.reversed if parsed.rel_op in (">", ">=") else parsed
    if not isinstance(parsed, sympy.Expr) or parsed in (sympy.oo, -sympy.oo):
        parts = list(map(_evaluated, parsed.args))
        is_unordered = isinstance(parsed, sympy.FiniteSet | sympy.Union | sympy.Eq)
        return f"{type(parsed).__name__}{sorted(parts) if is_unordered else parts}"
    values = []
    for point in _POINTS:
        # Each variable has a value of its own, by its name.
        at = {symbol: point * random.Random(symbol.name).uniform(1, 2) for symbol in parsed.free_symbols}
        for part in sympy.postorder_traversal(parsed):  # From the inside, so that a tower of powers is given up early.
            value = complex(part.evalf(20, subs=at))
            if not cmath.isfinite(value) or abs(value) > _LARGEST:
                raise OverflowError
        values.append(f"{value.real + 0:.13e}{value.imag + 0:+.13e}")
    return str(values)
