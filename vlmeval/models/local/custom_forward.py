"""One sequence at a time through a user's own forward pass. We decode, since its `generate` may ignore our choices."""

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
        with self.memo.in_use() if self.memo else contextlib.nullcontext():
            return [predict(work.spans, self._logits) for work in batch]

    def generate(self, replies: Sequence[Reply], choose: Choose = choose_tokens) -> None:
        for reply in replies:
            [prompt] = reply.work.spans
            if self.forward.cache_holds(len(prompt.ids) + reply.work.request.max_new_tokens):
                logits, cache = self.forward.step(prompt.ids, prompt.inputs, None)
                choose([reply], logits[None].float())
                while not reply.done:
                    logits, cache = self.forward.step(reply.ids[-1:], {}, cache)
                    choose([reply], logits[None].float())
            else:
                while not reply.done:
                    choose([reply], self.forward.logits([*prompt.ids, *reply.ids], prompt.inputs)[-1:].float())

    def _logits(self, span: Span) -> list[torch.Tensor]:
        return [self.forward.logits(span.ids[:-1], span.inputs)[-span.scored :]]
