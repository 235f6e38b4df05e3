"""One served model's completions, asked for in the way that its server wants."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vlmeval.errors import ItemError
from vlmeval.models.server import chat_api
from vlmeval.models.server.connection import ATTEMPTS, Connection
from vlmeval.records import Request

MALFORMED = (LookupError, TypeError, AttributeError)
"""What reading a reply of another shape raises."""


class Completion(NamedTuple):
    text: str
    reached_limit: bool
    prompt_tokens: int | None
    new_tokens: int | None
    """Both counts are None if the server does not say."""


@dataclass(frozen=True)
class Endpoint:
    connection: Connection
    name: str
    changes: Mapping[str, Any]
    """The user's fields, which stand over ours. An empty one is not sent."""
    limit_field: str = "max_tokens"
    greedy: Mapping[str, float] = field(default_factory=lambda: {"temperature": 0})

    def complete(self, request: Request, attempts: int = ATTEMPTS) -> Completion:
        body: dict[str, Any] = {self.limit_field: request.max_new_tokens}
        if request.temperature:
            body |= {"temperature": request.temperature, "top_p": 1, "seed": request.seed}
        else:
            body |= self.greedy
        if request.stops and not request.thinking:  # A server would also stop inside a think block.
            body["stop"] = list(request.stops[:4])  # OpenAI's API takes four.
        if request.chat:
            reply = self._post("chat/completions", body | chat_api.fields(request), attempts)
            text = chat_api.reply_text(reply["choices"][0]["message"])
        else:
            reply = self._post("completions", body | {"prompt": plain_text(request)}, attempts)
            text = reply["choices"][0]["text"]
        if not isinstance(text, str):
            raise TypeError("it has no text")
        usage = reply.get("usage") or {}
        return Completion(
            self.connection.without_key(text),
            reply["choices"][0].get("finish_reason") == "length",
            usage.get("prompt_tokens") or None,  # Some servers fill in 0.
            usage.get("completion_tokens") or None,
        )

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
        sent = {"model": self.name, "stream": False, **body, **self.changes}
        for name, value in self.changes.items():
            if value in ("", None):
                del sent[name]
        return self.connection.post(path, sent, attempts)


def plain_text(request: Request) -> str:
    return "".join(message.text for message in request.messages)
