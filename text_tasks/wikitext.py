"""WikiText-2: perplexity on Wikipedia articles, each scored alone."""

import re
from collections.abc import Iterator
from typing import Any

from vlmeval import Sample, Source, Task, scorer


def _trim_inside(left: str, right: str) -> tuple[str, str]:
    """The step that turns `( a )` into `(a)`, for this pair of marks."""
    return rf"\{left}\s*([^\{right}]*?)\s*\{right}", rf"{left}\1{right}"


# lm-eval's detokeniser, as patterns and replacements in its order.
_STEPS = (
    ("s '", "s'"),
    (" @-@ ", "-"),
    (" @,@ ", ","),
    (r" @\.@ ", "."),
    (" : ", ": "),
    (" ; ", "; "),
    (r" \. ", ". "),
    (" ! ", "! "),
    (r" \? ", "? "),
    (" , ", ", "),
    _trim_inside("(", ")"),
    _trim_inside("[", "]"),
    _trim_inside("{", "}"),
    _trim_inside('"', '"'),
    _trim_inside("'", "'"),
    ("= = = =", "===="),
    ("= = =", "==="),
    ("= =", "=="),
    (" ° ", "°"),
    (" \n", "\n"),
    ("\n ", "\n"),
    (" N ", " 1 "),
    (" 's", "'s"),
)


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for index, row in enumerate(rows):
        page = row["page"]
        text = page
        for pattern, replacement in _STEPS:
            text = re.sub(pattern, replacement, text)
        # Words and bytes are those of the page before it is detokenised.
        yield Sample(str(index), text, extra={"words": len(re.split(r"\s+", page)), "bytes": len(page.encode())})


TASK = Task(
    "wikitext",
    "Perplexity on Wikipedia articles",
    (Source("EleutherAI/wikitext_document_level", "wikitext-2-raw-v1", columns=("page",)),),
    samples,
    scorer("perplexity"),
    method="perplexity",
    size=62,
    use_chat=False,
    citation="Merity et al. 2016, arXiv:1609.07843",
)
