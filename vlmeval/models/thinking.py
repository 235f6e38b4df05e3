"""Where a reply ends, given that a model may think before it answers."""

import re
from collections.abc import Sequence

# The white space after a block belongs to it, or a stop of "\n" would end every reply before its answer.
_THINK_BLOCK = re.compile(r"<think>.*?(?:</think>\s*|\Z)", re.DOTALL)
_OPENING_THOUGHT = re.compile(r"\s*<think>(?!\s*</think>)")


def open_think_block(prompt: str) -> str:
    """The `<think>` with which a prompt ends, if it does. The reply then begins inside that block."""
    start = len(prompt.rstrip()) - len("<think>")
    return prompt[start:] if prompt.rstrip().endswith("<think>") else ""


def opens_with_thought(text: str) -> bool:
    return bool(_OPENING_THOUGHT.match(text))


def before_stop(text: str, stops: Sequence[str]) -> str:
    """The text up to its first stop string. One inside a think block ends nothing."""
    outside = _THINK_BLOCK.sub(lambda block: "\0" * len(block[0]), text)
    places = [outside.index(stop) for stop in stops if stop in outside]
    return text[: min(places, default=len(text))]
