"""How MMMU's authors mark a reply. Where they find no option they guess one at random, and here the reply is wrong."""

import re

from vlmeval import Sample

_LEADS = ("could be ", "so ", "is ", "thus ", "therefore ", "final ", "answer ", "result ")
_NUMBERS = (
    r"-?\b\d{1,3}(?:,\d{3})+\b",
    r"-?\d+(?:\.\d+)?[eE][+-]?\d+",
    r"-?(?:\d+\.\d+|\.\d+|\d+\b)(?![eE][+-]?\d+)(?![,\d])",
)


def is_right(sample: Sample, reply: str) -> bool:
    if sample.choices:
        return _option(sample, reply) == sample.references[0]
    conclusions = _conclusions(reply)
    numbers = [number for text in conclusions for pattern in _NUMBERS for number in re.findall(pattern, text)]
    said = [form for text in conclusions + numbers for form in _forms(text)]
    wanted = [form for answer in sample.references for form in _forms(answer)]
    return any(_holds(one, other) for one in said for other in wanted)


def _option(sample: Sample, reply: str) -> str | None:
    """The last `(B)`, or else the last lone `B`, or else, in a reply of over five words, the last option's text."""
    for mark in ",.!?;:'":
        reply = reply.strip(mark)
    text = f" {reply} "
    ways = [[text.rfind(form.format(letter)) for letter in sample.choices] for form in ("({})", " {} ")]
    if len(text.split()) > 5:
        ways.append([text.lower().rfind(option.lower()) for option in sample.extra["options"]])
    for places in ways:
        if max(places) >= 0:
            return sample.choices[places.index(max(places))]
    return None


def _conclusions(reply: str) -> list[str]:
    """Of each line, the shortest end that follows a word such as "is". With none, the whole reply."""
    text = reply.strip().strip(".").lower()
    lines = text.split("\n")
    found = []
    for number, line in enumerate(lines, 1):
        leads = (*_LEADS, "=") if number == len(lines) else _LEADS
        ends = [line.rpartition(lead)[2].strip() for lead in leads if lead in line]
        shortest = min(filter(None, ends), key=len, default="")
        if shortest not in ("", *":,.!?;'"):
            found.append(shortest)
    return found or [text]


def _forms(text: str) -> list[str | float]:
    """A number to two decimals, or a text. A lone character must stand beside a space."""
    text = text.strip().lower()
    try:
        return [round(float(text.replace(",", "")), 2)]
    except ValueError:
        return [f" {text}", f"{text} "] if len(text) == 1 else [text]


def _holds(said: str | float, wanted: str | float) -> bool:
    return wanted in said if isinstance(said, str) and isinstance(wanted, str) else said == wanted
