"""One served model's completions, asked for in the way that its server wants."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from vlmeval.errors import ItemError
from vlmeval.languages import tr
from vlmeval.models.server import chat_api, logprobs
from vlmeval.models.server.connection import ATTEMPTS, Connection, Failure
from vlmeval.models.thinking import opens_with_thought
from vlmeval.records import Request

MALFORMED = (LookupError, TypeError, AttributeError)
"""What reading a reply of another shape raises."""

NEUTRAL = {
    "repetition_penalty": 1.0,  # vLLM's name.
    "repeat_penalty": 1.0,  # llama.cpp's.
    "frequency_penalty": 0.0,  # `transformers serve` makes its repetition penalty from this one.
    "presence_penalty": 0.0,
    "top_k": -1,
    "min_p": 0.0,
}
"""A server takes what a request leaves unset from the model's generation config. These values turn each off."""

NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
"""Ollama reads only the second."""

_SHAPES_A_REPLY = re.compile("penalty|bias|format|guided|structured|grammar|schema")
_TOP = 5  # The most log-probabilities that OpenAI's completions give for a token.
_LOOK_AHEAD = 4  # Tokens. One alone may hold no whole character.


class Completion(NamedTuple):
    text: str
    reached_limit: bool
    thought: bool
    """The model thought first, whether in the text or apart from it."""
    prompt_tokens: int | None
    new_tokens: int | None
    """Both counts are None if the server does not say."""
    model: str
    system: str
    """What the reply calls the model, and the server."""


@dataclass(frozen=True)
class Endpoint:
    """The fields after `user_fields` are what the self-checks have found."""

    connection: Connection
    name: str
    user_fields: Mapping[str, Any]
    """The user's fields, which replace ours. An empty one removes the field from the request."""
    limit_field: str = "max_tokens"
    greedy: Mapping[str, float] = field(default_factory=lambda: {"temperature": 0})
    stream: bool = False
    reports_cut_off: bool = True
    neutral: Mapping[str, Any] = field(default_factory=dict)
    no_thinking: Mapping[str, Any] = field(default_factory=dict)
    """These two hold the fields of `NEUTRAL` and `NO_THINKING` that the server accepts."""
    thinks: Literal["if asked", "unless told", "always"] = "if asked"

    @property
    def overrides(self) -> dict[str, Any]:
        """Those of the user's fields that are sent."""
        return {name: value for name, value in self.user_fields.items() if value not in ("", None)}

    @property
    def is_greedy(self) -> bool:
        """Whether the user's fields leave the likeliest token to be taken."""
        shaping = [name for name in self.overrides if _SHAPES_A_REPLY.search(name)]
        is_unshaped = all(self.overrides[name] == NEUTRAL.get(name) for name in shaping)
        return is_unshaped and self.user_fields.get("temperature", 0) == 0

    def complete(self, request: Request, attempts: int = ATTEMPTS) -> Completion:
        completion = self._confirmed(request, attempts)
        text = completion.text
        # A prompt that we cannot see may have opened a think block. In endless babble, a closing tag shows nothing.
        was_to_think = self.thinks == "always" or (self.thinks == "unless told" and bool(request.thinking))
        began_in_thought = was_to_think if completion.reached_limit else "</think>" in text
        if request.chat and began_in_thought and not completion.thought and "<think>" not in text:
            text = f"<think>{text}"
        return completion._replace(text=text, thought=completion.thought or opens_with_thought(text))

    def _confirmed(self, request: Request, attempts: int) -> Completion:
        """Where the server cannot be taken at its word, a greedy reply is asked for twice, under two limits.

        It was cut off if it goes on under the higher one. And where a tiny top-p stands in for greedy, the two must
        agree: in float16, torch now and then draws a token of probability 0.
        """
        limit = request.max_new_tokens
        for _ in range(ATTEMPTS):
            completion = self._complete(request, attempts)
            may_be_cut = not self.reports_cut_off and len(completion.text.encode(errors="replace")) >= limit
            if request.temperature or not self.is_greedy or not (may_be_cut or "top_p" in self.greedy):
                return completion
            longer = self._complete(replace(request, max_new_tokens=limit + _LOOK_AHEAD), attempts).text
            if longer == completion.text:
                return completion
            if longer.startswith(completion.text.rstrip("\ufffd")):  # The limit may fall inside a character.
                return completion._replace(reached_limit=True)
        return completion

    def _complete(self, request: Request, attempts: int) -> Completion:
        reply = self._generate(request, {}, attempts)
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        reached_limit = choice.get("finish_reason") == "length"
        text = chat_api.reply_text(choice["message"]) if request.chat else choice["text"]
        has_separate_thought = chat_api.has_separate_thought(choice.get("message") or {}, usage)
        if text is None and (has_separate_thought or reached_limit):  # vLLM's reply while the model is still thinking.
            text, has_separate_thought = "", True
        if not isinstance(text, str):
            raise TypeError(tr("it has no text"))
        return Completion(
            self.connection.without_credentials(text),
            reached_limit,
            has_separate_thought,
            usage.get("prompt_tokens") or None,  # Some servers fill in 0.
            usage.get("completion_tokens") or None,
            str(reply.get("model")),
            str(reply.get("system_fingerprint")),
        )

    def steps(self, request: Request) -> list[logprobs.Step]:
        """A reply, token by token. There are none if the server gives no log-probabilities."""
        fields = {"logprobs": True, "top_logprobs": _TOP} if request.chat else {"logprobs": _TOP}
        try:
            reply = self._generate(request, fields, attempts=2)
            return list(logprobs.steps(reply["choices"][0]["logprobs"]))
        except (Failure, *MALFORMED):
            return []

    def _generate(self, request: Request, more: Mapping[str, Any], attempts: int) -> Any:
        body = {self.limit_field: request.max_new_tokens, **self.neutral, **more}
        if request.temperature:
            body |= {"temperature": request.temperature, "top_p": 1, "seed": request.seed}
        else:
            body |= self.greedy
        if not request.chat:
            if request.stops:  # Plain text seldom ends by itself. In a chat they would also end a thought.
                body["stop"] = list(request.stops[:4])  # OpenAI's API takes four.
            return self._post("completions", body | {"prompt": plain_text(request)}, attempts)
        if request.thinking:
            body["chat_template_kwargs"] = {"enable_thinking": True}
        elif request.thinking is False or self.thinks == "unless told":
            body |= self.no_thinking
        reply = self._post("chat/completions", body | chat_api.fields(request) | {"stream": self.stream}, attempts)
        return chat_api.joined(reply) if isinstance(reply, list) else reply

    def echo(self, text: str, attempts: int = ATTEMPTS) -> list[tuple[float, bool]]:
        """For each token of the text, its log-probability and whether it was the likeliest. The first has none."""
        body = {"prompt": text, "echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        reply = self._post("completions", body, attempts)
        choice = reply["choices"][0]
        count = reply["usage"]["prompt_tokens"]
        logprobs = choice.get("logprobs") or {}
        values = logprobs.get("token_logprobs") or []
        tops = logprobs.get("top_logprobs") or []
        too_few = len(values) < max(count, 1) or len(tops) < count
        if too_few or not choice["text"].strip().startswith(text.strip()[:1]):
            raise ItemError("it ignores `echo`")
        tokens = [(math.nan, False)]
        # Beyond `count` comes the one token that the server generated.
        for value, top in zip(values[1:count], tops[1:count], strict=True):
            tokens.append((float(value), value >= max(top.values())))
        return tokens

    def _post(self, path: str, body: dict[str, Any], attempts: int) -> Any:
        sent = {"model": self.name, "stream": False, **body, **self.user_fields}
        for name in self.user_fields.keys() - self.overrides.keys():
            del sent[name]
        return self.connection.post(path, sent, attempts)


def plain_text(request: Request) -> str:
    return "".join(message.text for message in request.messages)
