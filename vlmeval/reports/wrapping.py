"""Break lines by their width on a terminal. It imports nothing heavy, as --help uses it."""

import re
from collections.abc import Iterable, Iterator

from rich.cells import cell_len

# Chinese may break after any character, but not before its closing marks. Other text breaks at spaces.
_UNBROKEN = re.compile(r"[（“]?(?:[!-\u2000]{1,60}|.)[，。；：、？！）”]* *|\n")


def wrapped(text: str, width: int) -> list[str]:
    lines = [""]
    for piece in _UNBROKEN.findall(text):
        if piece == "\n" or (lines[-1] and cell_len(lines[-1] + piece.rstrip()) > width):
            lines.append("")
        lines[-1] += piece.strip("\n")
    return [line.rstrip() for line in lines]


def definitions(rows: Iterable[tuple[str, str]], term_width: int, width: int = 80, indent: int = 2) -> Iterator[str]:
    """Each term, with its text wrapped beside it. One that is too wide has a line to itself."""
    margin = indent + term_width + 2
    for term, text in rows:
        lead = " " * indent + term
        if cell_len(term) > term_width:
            yield lead
            lead = ""
        for line in wrapped(text, width - margin):
            yield (lead + " " * (margin - cell_len(lead)) + line).rstrip()
            lead = ""
