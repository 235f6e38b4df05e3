"""Small requests that find out what a server does. Many answer 200 to what they have not done."""

import random
import re
from dataclasses import replace
from typing import NamedTuple

from vlmeval.data.pictures import encode
from vlmeval.errors import ItemError
from vlmeval.models.server.connection import Failure
from vlmeval.models.server.endpoint import MALFORMED, Completion, Endpoint
from vlmeval.records import Message, Picture, Request

_HELLO = Request("generate", (Message("user", "Hello"),), chat=True, max_new_tokens=1)
_COLOUR = "What colour is this picture?"
_SIZE = (256, 32)  # Wide, so that a model that cuts tiles cuts few.
_MOST_PIECES = 4  # Words, marks or Chinese characters that one token is taken to hold.
_MOST_PLAIN_TOKENS = 3  # For one letter: the token that opens a text, a space and the letter.
_LIMITS = ("max_tokens", "max_completion_tokens")
_FEWEST_PICTURE_TOKENS = 16  # Fewer may be a placeholder, such as `[image omitted]`.
_CACHE_SLACK = 200  # Tokens. A server may leave those that it had cached out of its count.


class Greeting(NamedTuple):
    endpoint: Endpoint
    """With the way of asking that worked."""
    outcome: Completion | Failure


def _attempt(endpoint: Endpoint, request: Request) -> Completion | Failure:
    try:
        return endpoint.complete(request, attempts=2)
    except Failure as failure:
        return failure
    except MALFORMED:
        return Failure("its reply is malformed", 200)


def greet(endpoint: Endpoint) -> Greeting:
    outcome = _attempt(endpoint, _HELLO)
    if isinstance(outcome, Failure) and "max_completion_tokens" in outcome.cause:  # As OpenAI's reasoning models ask.
        endpoint = replace(endpoint, limit_field="max_completion_tokens")
        outcome = _attempt(endpoint, _HELLO)
    if isinstance(outcome, Failure) and outcome.status == 500:
        # MiniMind's server divides by the temperature. A tiny top-p leaves only the best token.
        other = replace(endpoint, greedy={"temperature": 1, "top_p": 1e-9})
        if isinstance(answer := _attempt(other, _HELLO), Completion):
            return Greeting(other, answer)
    return Greeting(endpoint, outcome)


def ignores_limit(greeting: Greeting) -> bool:
    """MiniMind's server passes the limit under a name that its model does not read."""
    endpoint, outcome = greeting
    if own_limits := {name: 1 for name in _LIMITS if endpoint.changes.get(name)}:  # They stood over the greeting's.
        outcome = _attempt(replace(endpoint, changes={**endpoint.changes, **own_limits}), _HELLO)
    elif endpoint.limit_field in endpoint.changes:  # The user has left it out, so none was sent.
        return False
    if isinstance(outcome, Failure):
        return False
    if outcome.new_tokens is not None:
        return outcome.new_tokens > 2  # Some count the token that ends the reply.
    return len(re.findall(r"[A-Za-z]+|\d+|(?P<mark>\S)(?P=mark)*", outcome.text)) > _MOST_PIECES


def why_down(endpoint: Endpoint, chat: bool) -> str:
    """Empty if the server still answers. A refusal counts too, as when a key or a balance has run out."""
    outcome = _attempt(endpoint, replace(_HELLO, chat=chat))
    return outcome.cause if isinstance(outcome, Failure) else ""


def why_blind(endpoint: Endpoint) -> str:
    """Empty if a picture is shown to reach the model. MiniMind's server drops it, and the question with it."""

    def ask(*pictures: Picture) -> Completion:
        request = Request("generate", (Message("user", _COLOUR, pictures),), chat=True, max_new_tokens=16)
        return endpoint.complete(request, attempts=2)

    try:
        red, blue = ask(_picture(0, noise=1)), ask(_picture(2, noise=16))
        if red.prompt_tokens and blue.prompt_tokens:
            # The two are of one size, and the noisy one's file is far longer.
            if blue.prompt_tokens > red.prompt_tokens + _CACHE_SLACK:
                return "the server read a trial picture's file as text"
            without = ask().prompt_tokens or red.prompt_tokens
            if red.prompt_tokens - without >= _FEWEST_PICTURE_TOKENS:
                return ""
        are_named = re.search(r"\bred\b|红", red.text.lower()) and re.search(r"\bblue\b|蓝", blue.text.lower())
        if are_named or (red.text != blue.text and red.text == ask(_picture(0, noise=1)).text):
            return ""
    except Failure as failure:
        return f"a trial picture failed ({failure.cause})"
    except MALFORMED:
        return "the server's reply to a trial picture is malformed"
    return "nothing shows that a trial picture reached the model: it added too few tokens, and did not change the reply"


def _picture(channel: int, noise: int) -> Picture:
    from PIL import Image

    draws = random.Random(0)
    pixels = bytes(200 * (at % 3 == channel) + draws.randrange(noise) for at in range(3 * _SIZE[0] * _SIZE[1]))
    return Picture("trial", lambda: encode(Image.frombytes("RGB", _SIZE, pixels)))


def why_not_plain(endpoint: Endpoint) -> str:
    """Empty if plain text reaches the model as it is. Ollama puts a chat model's template around it."""
    outcome = _attempt(endpoint, Request("generate", (Message("user", "a"),), max_new_tokens=1))
    if isinstance(outcome, Failure):
        return "" if outcome.may_pass else f"the server refused a trial of plain text ({outcome.cause})"
    if (outcome.prompt_tokens or 0) > _MOST_PLAIN_TOKENS:
        return f"the server puts a template around plain text (one letter became {outcome.prompt_tokens} tokens)"
    return ""


def why_no_logprobs(endpoint: Endpoint) -> str:
    """Some servers ignore `echo`, and give the new token's log-probability alone."""
    try:
        return "" if len(endpoint.echo("One, two, three, four, five.", attempts=2)) > 3 else "it ignores `echo`"
    except Failure as failure:
        return failure.cause[:120]
    except ItemError as error:
        return str(error)
    except MALFORMED:
        return "it ignores `echo`"
