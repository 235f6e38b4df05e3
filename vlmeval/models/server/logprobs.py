"""What the log-probabilities of a greedy reply show."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple


class Step(NamedTuple):
    """Tokens are bytes, as one may hold part of a character."""

    taken: bytes
    shortfalls: dict[bytes, float]
    """For that token and the likeliest few, by how much each one's log-probability is below the best."""


def steps(given: dict[str, Any]) -> Iterator[Step]:
    def spelling(token: dict[str, Any]) -> bytes:
        return bytes(token["bytes"]) if token.get("bytes") else str(token["token"]).encode(errors="replace")

    content = given.get("content") or [  # The completions API has a form of its own.
        {"token": token, "logprob": value, "top_logprobs": [{"token": one, "logprob": top[one]} for one in top]}
        for token, value, top in zip(given["tokens"], given["token_logprobs"], given["top_logprobs"], strict=False)
    ]
    for taken in content:
        tokens = [*(taken["top_logprobs"] or ()), taken]
        best = max(token["logprob"] for token in tokens)
        yield Step(spelling(taken), {spelling(token): best - token["logprob"] for token in tokens})


def margin(reply: Sequence[Step], other: str, stops: Sequence[str]) -> float:
    """By how much the model preferred its reply to another, at the token where the two part."""
    wanted = other.encode(errors="replace")
    written = b"".join(step.taken for step in reply)
    if written == wanted:
        return 0
    pairs = enumerate(zip(written, wanted, strict=False))
    parting = next((at for at, (a, b) in pairs if a != b), min(len(written), len(wanted)))
    endings = (b"<", *(stop.encode()[:1] for stop in stops))  # An end token is spelt as <|im_end|> is, or not at all.
    found = math.inf
    start = 0
    for taken, shortfalls in reply:
        rest = wanted[start:]
        for token, shortfall in shortfalls.items():
            # The other reply could have gone on with this token, or ended with it if nothing of it is left.
            fits = (token and rest.startswith(token)) if rest else (not token or token.startswith(endings))
            if fits and token != taken and start <= parting < start + max(len(token), len(taken)):
                found = min(found, shortfall)
        start += len(taken)
    return found
