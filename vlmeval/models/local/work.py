"""A request as tokens. Both ways of running the network take it in this form."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from vlmeval.errors import ItemError
from vlmeval.models.loaded import LoadedModel
from vlmeval.records import Request, Response

Prediction = tuple[list[float], bool]
"""The log-probability of each scored token of a span, and whether all were the model's first choice."""
NOT_FINITE = "The model's output is not finite (NaN or infinity). Check the weights, or try --dtype float32."


@dataclass(frozen=True)
class Span:
    """Tokens, of which the last `scored` are to be predicted. Negative ids are rows of a picture's features."""

    ids: tuple[int, ...]
    scored: int = 0


@dataclass(frozen=True)
class Work:
    request: Request
    prompt: str
    spans: tuple[Span, ...]
    """One for each continuation or window, or the prompt to generate from."""
    truncated: bool = False
    features: dict[int, torch.Tensor] = field(default_factory=dict)
    """The embedding of each negative id."""
    inputs: dict[str, torch.Tensor] = field(default_factory=dict)
    """A processor's output for the context, where the network must place the pictures itself."""

    def scored(self, results: Sequence[Prediction]) -> Response:
        values = tuple(sum(logprobs) for logprobs, _ in results)
        if not all(map(math.isfinite, values)):
            return Response(self.prompt, error=NOT_FINITE)
        if self.request.per_token:
            return Response(self.prompt, loglikelihoods=tuple(value for logprobs, _ in results for value in logprobs))
        if self.request.kind == "rolling":
            return Response(self.prompt, loglikelihoods=(sum(values),), tokens=sum(span.scored for span in self.spans))
        greedy = tuple(flag for _, flag in results)
        return Response(self.prompt, loglikelihoods=values, greedy=greedy, truncated=self.truncated)


def windows(ids: list[int], prefix_id: int, window: int, stride: int) -> Iterator[Span]:
    """Each token is predicted once. With stride equal to window, these are lm-eval's windows."""
    tokens, done = [prefix_id, *ids], 0
    while done < len(ids):
        end = min(len(ids), done + (stride if done else window))
        yield Span(tuple(tokens[max(0, end - window) : end + 1]), end - done)
        done = end


def fit(ids: list[int], room: int, has_pictures: bool) -> list[int]:
    """The last `room` tokens. A prompt with pictures is never cut, since part of a picture would go."""
    if len(ids) > room and has_pictures:
        raise ItemError(f"The prompt and its pictures take {len(ids)} tokens, and the context has room for {room}.")
    return ids[-room:]


def embed(model: LoadedModel, ids: Sequence[int], features: dict[int, torch.Tensor]) -> torch.Tensor:
    table = model.network.get_input_embeddings()
    tokens = torch.tensor(ids, device=table.weight.device)
    rows: torch.Tensor = table(tokens.clamp(min=0))
    if seen := [features[token] for token in ids if token < 0]:
        rows[tokens < 0] = torch.stack(seen).to(rows)
    return rows[None]


class Reply:
    """A reply in the making. Decoding is decided here, and never by the checkpoint's generation config."""

    def __init__(self, work: Work, model: LoadedModel, lead: str) -> None:
        self.work, self.ids, self.done = work, list[int](), False
        self._model, self._lead, self._random = model, lead, random.Random(work.request.seed)
        self._cut_off = self._failed = False

    def choose(self, logits: torch.Tensor) -> int:
        request = self.work.request
        highest, best = logits.max(0)
        token = int(best)
        if not math.isfinite(highest):
            self.done = self._failed = True
            return token
        if request.temperature:
            cumulative = (logits.cpu().double() / request.temperature).softmax(0).cumsum(0)
            token = min(int(torch.searchsorted(cumulative, self._random.random())), len(logits) - 1)
        if token in self._model.stop_ids:
            self.done = True
            return token
        self.ids.append(token)
        text = self._text() if request.stops else ""
        stopped = any(stop in text for stop in request.stops)
        self._cut_off = not stopped and len(self.ids) >= request.max_new_tokens
        self.done = stopped or self._cut_off
        return token

    def response(self) -> Response:
        if self._failed:
            return Response(self.work.prompt, error=NOT_FINITE)
        text = self._text()
        for stop in self.work.request.stops:
            text = text.partition(stop)[0]
        return Response(
            self.work.prompt, text, tokens=len(self.ids), truncated=self.work.truncated, cut_off=self._cut_off
        )

    def _text(self) -> str:
        text = self._model.tokenizer.decode(self.ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return str(text).removeprefix(self._lead)
