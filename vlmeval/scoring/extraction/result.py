"""The answer that was extracted from a reply."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Extraction:
    answer: str | None
    step: str
    """The priority that decided. With no answer it is why: `rivals`, `denied`, `unsure` or `nothing`."""
    span: tuple[int, int] | None = None
    """Where the answer stands in the reply."""


NOTHING = Extraction(None, "nothing")
