"""A request as tokens. Every way of running the network takes it in this form."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from vlmeval.errors import NOT_FINITE, ItemError
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.thinking import before_stop, open_think_block
from vlmeval.records import Request, Response

Prediction = tuple[list[float], int]
"""The log-probability of each scored token of a span, and how many of them were the model's first choice."""
Features = dict[int, torch.Tensor]
"""The input embedding that each negative id stands for."""
Inputs = dict[str, torch.Tensor]
"""A processor's output."""
_MOST_STRETCHES = 30


@dataclass(frozen=True)
class Span:
    """Tokens, of which the last `scored` are to be predicted. Negative ids are rows of a picture's features."""

    ids: tuple[int, ...]
    scored: int = 0
    inputs: Inputs = field(default_factory=dict, compare=False)
    """A processor's output for the context, where the network must place the pictures itself."""


@dataclass(frozen=True)
class Work:
    """A request made ready for the network: its tokens, and what stands for its pictures."""

    request: Request
    prompt: str
    spans: tuple[Span, ...]
    """One for each continuation or window, or the prompt to generate from."""
    truncated: bool = False
    features: Features = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    window_bytes: tuple[int, ...] = ()
    """About how much of the text each window scores, if there are several."""

    def stretches(self, results: Sequence[Prediction]) -> tuple[tuple[float, int, int, int], ...]:
        """Neighbouring windows share a topic, so only long runs of them are nearly independent."""
        count = min(len(self.window_bytes), _MOST_STRETCHES)
        found = []
        for at in range(count):
            run = slice(at * len(results) // count, (at + 1) * len(results) // count)
            logprobs = [value for values, _ in results[run] for value in values]
            right = sum(right for _, right in results[run])
            found.append((sum(logprobs), len(logprobs), right, sum(self.window_bytes[run])))
        return tuple(found)

    def response(self, results: Sequence[Prediction]) -> Response:
        """The response to a request for likelihoods, from a prediction for each span."""
        totals = tuple(sum(logprobs) for logprobs, _ in results)
        if not all(map(math.isfinite, totals)):
            return Response(self.prompt, error=NOT_FINITE, not_finite=True)
        if self.request.per_token:
            each_token = tuple(value for logprobs, _ in results for value in logprobs)
            return Response(self.prompt, loglikelihoods=each_token)
        if self.request.kind == "rolling":
            tokens = sum(span.scored for span in self.spans)
            return Response(
                self.prompt, loglikelihoods=(sum(totals),), tokens=tokens, stretches=self.stretches(results)
            )
        greedy = tuple(right == len(logprobs) for logprobs, right in results)
        return Response(
            self.prompt,
            loglikelihoods=totals,
            greedy=greedy,
            truncated=self.truncated,
            token_counts=tuple(span.scored for span in self.spans),
            left_out=self.left_out,
        )


@dataclass(frozen=True, kw_only=True)
class LossWork(Work):
    """Its spans are the assistant's turns of one or more conversations, or the windows of a document."""

    owners: tuple[int, ...]
    """For each span, the conversation that it belongs to."""
    byte_counts: tuple[int, ...]
    """For each conversation."""
    cut_off: bool = False
    ends_in_eos: bool | None = None
    """Set for a document."""

    def response(self, results: Sequence[Prediction]) -> Response:
        totals = [0.0] * len(self.byte_counts)
        tokens = [0] * len(totals)
        greedy = [0] * len(totals)
        for owner, (logprobs, right) in zip(self.owners, results, strict=True):
            totals[owner] += sum(logprobs)
            tokens[owner] += len(logprobs)
            greedy[owner] += right
        if not all(map(math.isfinite, totals)):
            return Response(self.prompt, error=NOT_FINITE, not_finite=True)
        return Response(
            self.prompt,
            loglikelihoods=tuple(totals),
            cut_off=self.cut_off,
            token_counts=tuple(tokens),
            greedy_counts=tuple(greedy),
            byte_counts=self.byte_counts,
            stretches=self.stretches(self._by_window(results)),
            left_out=self.left_out,
            end_loglikelihood=None if self.ends_in_eos is None else results[-1][0][-1] * self.ends_in_eos,
        )

    def _by_window(self, results: Sequence[Prediction]) -> Sequence[Prediction]:
        """An EOS that needed a span of its own belongs to the last window."""
        if not self.window_bytes or len(results) == len(self.window_bytes):
            return results
        *earlier, (text, right), (end, end_is_right) = results
        return [*earlier, (text + end, right + end_is_right)]


def by_work(batch: Sequence[Work], predictions: Iterable[Prediction]) -> list[list[Prediction]]:
    """Deal the predictions for all of a batch's spans back to its works."""
    remaining = iter(predictions)
    return [list(itertools.islice(remaining, len(work.spans))) for work in batch]


def windows(ids: list[int], prefix_id: int, window: int, stride: int) -> Iterator[Span]:
    """Cut a document into spans that predict each token once. With stride equal to window, these are lm-eval's.

    The model reads at most `window` tokens. The first span scores that many, and each later one `stride` more, so
    a smaller stride buys more context for more passes. A short last span reaches back to fill its window. For
    `a b c d e f g` and a window of 4, with `^` for the prefix and the scored tokens in brackets:

        stride 4:   ^ [a b c d]     c d [e f g]
        stride 2:   ^ [a b c d]     b c d [e f]     c d e f [g]

    A span is one longer than the window, because its last token is predicted and never read.
    """
    tokens = [prefix_id, *ids]
    done = 0
    while done < len(ids):
        advance = stride if done else window
        end = min(len(ids), done + advance)
        start = max(0, end - window)
        yield Span(tuple(tokens[start : end + 1]), scored=end - done)
        done = end


def closed_windows(ids: list[int], prefix_id: int, window: int, stride: int) -> tuple[Span, ...]:
    """As `windows`, for a document that ends in EOS. That token moves no window, so the text's stay lm-eval's."""
    *spans, last = list(windows(ids[:-1], prefix_id, window, stride)) or [Span((prefix_id,))]
    if len(last.ids) <= window:
        return (*spans, Span((*last.ids, ids[-1]), last.scored + 1))
    return (*spans, last, Span((*last.ids[1:], ids[-1]), 1))


def fit(ids: list[int], room: int, has_pictures: bool) -> list[int]:
    """The last `room` tokens. A prompt with pictures is never cut, since part of a picture would go."""
    if len(ids) > room and has_pictures:
        raise ItemError(
            "The prompt and its pictures take {count} tokens, and the context has room for {room}.",
            count=len(ids),
            room=room,
        )
    return ids[-room:]


def embed(model: LoadedModel, ids: Sequence[int], features: Features) -> torch.Tensor:
    """Input embeddings as [1, tokens, width], with a row of `features` for each negative id."""
    table = model.network.get_input_embeddings()
    tokens = torch.tensor(ids, device=table.weight.device)
    rows: torch.Tensor = table(tokens.clamp(min=0))
    if places := [at for at, token in enumerate(ids) if token < 0]:
        rows[places] = torch.stack([features[ids[at]] for at in places]).to(rows)
    return rows[None]


class Reply:
    """A reply in the making. Decoding is decided here, and never by the checkpoint's generation config."""

    def __init__(self, work: Work, model: LoadedModel, lead: str) -> None:
        """`lead` is the white space that the chat template puts before a reply. It is no part of the text."""
        self.work = work
        self.ids: list[int] = []
        self.done = False
        self._model = model
        self._lead = lead
        # Without it, thinking that is cut off would pass for an answer.
        self._opened = open_think_block(work.prompt) if work.request.chat else ""
        self.random = random.Random(work.request.seed)  # Its own, so that the rest of the batch changes no draw.
        self._cut_off = False
        self._failed = False

    def add(self, token: int | None) -> None:
        """Add it unless it is an end token, and see whether the reply is done. None stands for logits with a NaN."""
        request = self.work.request
        if token is None or token in self._model.stop_ids:
            self._failed = token is None
            self.done = True
            return
        self.ids.append(token)
        # A stop may straddle tokens, so it is looked for in the whole text.
        text = self._text() if request.stops else ""
        stopped = before_stop(text, request.stops) != text
        self._cut_off = not stopped and len(self.ids) >= request.max_new_tokens
        self.done = stopped or self._cut_off

    def response(self) -> Response:
        if self._failed:
            return Response(self.work.prompt, error=NOT_FINITE, not_finite=True)
        return Response(
            self.work.prompt,
            before_stop(self._text(), self.work.request.stops),
            tokens=len(self.ids),
            truncated=self.work.truncated,
            cut_off=self._cut_off,
            left_out=self.work.left_out,
        )

    def _text(self) -> str:
        text = self._model.tokenizer.decode(self.ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return self._opened + str(text).removeprefix(self._lead)
