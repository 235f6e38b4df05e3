"""Small requests that find out what a server does. Many answer 200 to what they have not done."""

import functools
import random
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from vlmeval.data.pictures import encode
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.languages import tr
from vlmeval.models.server.connection import Failure
from vlmeval.models.server.endpoint import MALFORMED, NEUTRAL, NO_THINKING, Completion, Endpoint
from vlmeval.records import Message, Picture, Request

_HELLO = Request("generate", (Message("user", "Hello"),), chat=True, max_new_tokens=1)
_PLAIN = Request("generate", (Message("user", "a"),), max_new_tokens=1)
# Where the prompt opens the think block, only its end shows, so there must be room to reach that.
_SUM = Request("generate", (Message("user", "What is 2 + 3? Answer briefly."),), chat=True, max_new_tokens=512)
_PROSE = Request("generate", (Message("user", "Tell me about the sea."),), chat=True, max_new_tokens=64)
_COLOUR = "What colour is this picture?"
_SIZE = (256, 32)  # Wide, so that a model that cuts tiles cuts few.
_MOST_PIECES = 4  # Words, marks or Chinese characters that one token is taken to hold.
_MOST_PLAIN_TOKENS = 3  # For one letter: the token that opens a text, a space and the letter.
_ABOUT_THINKING = re.compile("think|reasoning|chat_template_kwargs")
_ROUNDING = 0.1  # Of a log-probability.
_FEWEST_PICTURE_TOKENS = 16  # Fewer may be a placeholder, such as `[image omitted]`.
_CACHE_SLACK = 200  # Tokens. A server may leave those that it had cached out of its count.


class Handshake(NamedTuple):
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


def _unless_refused(endpoint: Endpoint, request: Request) -> Completion | None:
    """None if it is refused. A server that is only busy has shown nothing, and no guess may stand in for that."""
    outcome = _attempt(endpoint, request)
    if isinstance(outcome, Completion):
        return outcome
    if outcome.is_transient and outcome.status != 500:
        raise _not_ready(outcome)
    return None


def _not_ready(failure: Failure) -> VlmevalError:
    return VlmevalError(
        "A test request failed ({cause}). If the server is still starting, wait and run the command again.",
        cause=failure.cause,
    )


def prepare(endpoint: Endpoint) -> Handshake:
    """Find the way of asking under which the server decodes as the task says."""
    endpoint, outcome = shake_hands(endpoint)
    if isinstance(outcome, Failure):
        if outcome.is_transient and not _unless_refused(endpoint, _PLAIN):
            raise _not_ready(outcome)
        # A base model may have no chat template, and still continue a text.
        return Handshake(replace(endpoint, neutral=_accepted(endpoint, NEUTRAL, _PLAIN)), outcome)
    endpoint = replace(endpoint, neutral=_accepted(endpoint, NEUTRAL, _HELLO))
    if not ignores_limit(outcome):
        endpoint = _with_thinking_off(endpoint)
    return Handshake(replace(endpoint, reports_cut_off=outcome.reached_limit or bool(outcome.new_tokens)), outcome)


def shake_hands(endpoint: Endpoint) -> Handshake:
    outcome = _attempt(endpoint, _HELLO)
    # OpenAI's reasoning models ask for another name for the limit.
    if isinstance(outcome, Failure) and "max_completion_tokens" in outcome.server_text:
        endpoint = replace(endpoint, limit_field="max_completion_tokens")
        outcome = _attempt(endpoint, _HELLO)
    # MiniMind's server divides by the temperature, where a tiny top-p leaves only the best token too. With .pth
    # weights it keeps to the limit only in a stream.
    others = []
    if isinstance(outcome, Failure) and outcome.status == 500:
        by_top_p = replace(endpoint, greedy={"temperature": 1, "top_p": 1e-9})
        others = [replace(by_top_p, stream=True), by_top_p]
    elif ignores_limit(outcome):
        others = [replace(endpoint, stream=True), replace(endpoint, limit_field="max_completion_tokens")]
    handshake = Handshake(endpoint, outcome)
    for other in others:
        if isinstance(answer := _attempt(other, _HELLO), Completion):
            handshake = Handshake(other, answer)
            if not ignores_limit(answer):
                break
    return handshake


def ignores_limit(outcome: Completion | Failure) -> bool:
    if isinstance(outcome, Failure):
        return False
    is_overlong = (outcome.new_tokens or 0) > 2  # Some count the token that ends the reply.
    if outcome.new_tokens and not (is_overlong and outcome.thought):  # A service may count a thought beyond it.
        return is_overlong
    return len(re.findall(r"[A-Za-z]+|\d+|(?P<mark>\S)(?P=mark)*", outcome.text)) > _MOST_PIECES


def _accepted(endpoint: Endpoint, fields: Mapping[str, Any], request: Request) -> dict[str, Any]:
    """Most servers pass over a field that they do not know, and some refuse the request."""

    def takes(some: Mapping[str, Any]) -> bool:
        return _unless_refused(replace(endpoint, user_fields={**some, **endpoint.user_fields}), request) is not None

    return dict(fields) if takes(fields) else {name: value for name, value in fields.items() if takes({name: value})}


def _with_thinking_off(endpoint: Endpoint) -> Endpoint:
    """Only a model that thinks is told not to: MiniMind2's template has a switch that its training never set."""
    if not any(map(_ABOUT_THINKING.search, endpoint.overrides)):
        endpoint = replace(endpoint, no_thinking=_accepted(endpoint, NO_THINKING, _HELLO))
    unasked = _unless_refused(endpoint, _SUM)
    if not (unasked and unasked.thought):
        return endpoint
    told = _unless_refused(endpoint, replace(_SUM, thinking=False))
    # A server may hide a thought that it cannot prevent. The reply then has more tokens than its text could hold.
    obeys = told and not told.thought and (told.new_tokens or 0) <= len(told.text.encode(errors="replace")) + 8
    return replace(endpoint, thinks="unless told" if obeys else "always")


def takes_any_name(endpoint: Endpoint) -> bool:
    """Whether the name chooses nothing. One that the server itself gives in its reply is right all the same."""
    if not _unless_refused(replace(endpoint, name="no-such-model"), _HELLO):
        return False
    outcome = _attempt(replace(endpoint, stream=False), _HELLO)  # MiniMind's stream does not name its model.
    return isinstance(outcome, Failure) or outcome.model != endpoint.name


def has_own_top_k(handshake: Handshake) -> bool:
    """MiniMind's server samples from 50 tokens and Ollama from 40. Neither reads a field for it."""
    endpoint, outcome = handshake
    return "top_p" in endpoint.greedy or (isinstance(outcome, Completion) and outcome.system == "fp_ollama")


def is_penalised(endpoint: Endpoint) -> bool:
    """Whether a greedy reply passes over the likeliest token. No field turns Ollama's repetition penalty off."""
    return sum(shortfalls[taken] > _ROUNDING for taken, shortfalls in endpoint.steps(_PROSE)) > 1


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
                return tr("the server read a test picture's file as text")
            without = ask().prompt_tokens or red.prompt_tokens
            if red.prompt_tokens - without >= _FEWEST_PICTURE_TOKENS:
                return ""
        are_named = re.search(r"\bred\b|红", red.text.lower()) and re.search(r"\bblue\b|蓝", blue.text.lower())
        if are_named or (red.text != blue.text and red.text == ask(_picture(0, noise=1)).text):
            return ""
    except Failure as failure:
        return tr("a test picture failed ({cause})", cause=failure.cause)
    except MALFORMED:
        return tr("the server's reply to a test picture is malformed")
    return tr(
        "nothing shows that a test picture reached the model: it added too few tokens, and did not change the reply"
    )


@functools.cache
def _picture(channel: int, noise: int) -> Picture:
    from PIL import Image

    draws = random.Random(0)
    pixels = bytes(200 * (at % 3 == channel) + draws.randrange(noise) for at in range(3 * _SIZE[0] * _SIZE[1]))
    file = encode(Image.frombytes("RGB", _SIZE, pixels))
    return Picture("self-check", lambda: file)


def why_not_plain(endpoint: Endpoint) -> str:
    """Empty if plain text reaches the model as it is. Ollama puts a chat model's template around it."""
    outcome = _attempt(endpoint, _PLAIN)
    if isinstance(outcome, Failure):
        return (
            "" if outcome.is_transient else tr("the server refused a test of plain text ({cause})", cause=outcome.cause)
        )
    if (outcome.prompt_tokens or 0) > _MOST_PLAIN_TOKENS:
        return tr(
            "the server puts a template around plain text (one letter became {prompt_tokens} tokens)",
            prompt_tokens=outcome.prompt_tokens,
        )
    return ""


def why_no_logprobs(endpoint: Endpoint) -> str:
    """Some servers ignore `echo`, and give the new token's log-probability alone."""
    try:
        return "" if len(endpoint.echo("One, two, three, four, five.", attempts=2)) > 3 else tr("it ignores `echo`")
    except Failure as failure:
        return failure.cause[:120]
    except ItemError as error:
        return str(error)
    except MALFORMED:
        return tr("it ignores `echo`")
