"""A user's own forward pass, one sequence at a time. We decode, since its `generate` may ignore our choices."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.local.encoder_memo import EncoderMemo
from vlmeval.models.local.next_token import Choose, choose_tokens
from vlmeval.models.local.reference import predict
from vlmeval.models.local.work import Prediction, Reply, Span, Work


@dataclass(frozen=True)
class CustomForwardPath:
    forward: CustomForward
    memo: EncoderMemo | None = None

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        return [self.predict(work.spans) for work in batch]

    def predict(self, spans: Sequence[Span]) -> list[Prediction]:
        with self._remembering():
            return predict(spans, self._logits)

    def generate(self, replies: Sequence[Reply], choose: Choose = choose_tokens) -> None:
        for reply in replies:
            [prompt] = reply.work.spans
            if self.forward.cache_holds(full_length(reply)):
                logits, cache = self.start(prompt)
                choose([reply], logits[None].float())
                while not reply.done:
                    logits, cache = self.forward.step(reply.ids[-1:], {}, cache)
                    choose([reply], logits[None].float())
            else:
                with self._remembering():
                    while not reply.done:
                        choose([reply], self.forward.logits([*prompt.ids, *reply.ids], prompt.inputs)[-1:].float())

    def start(self, prompt: Span) -> tuple[torch.Tensor, object]:
        """The logits of a reply's first token, and the cache to go on from."""
        with self._remembering():
            return self.forward.step(prompt.ids, prompt.inputs, None)

    def _remembering(self) -> contextlib.AbstractContextManager[None]:
        return self.memo.in_use() if self.memo else contextlib.nullcontext()

    def _logits(self, span: Span) -> list[torch.Tensor]:
        return [self.forward.logits(span.ids[:-1], span.inputs)[-span.scored :]]


def full_length(reply: Reply) -> int:
    """Of its prompt and itself, if it runs to its limit."""
    return len(reply.work.spans[0].ids) + reply.work.request.max_new_tokens
