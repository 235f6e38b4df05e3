"""One sequence at a time through a user's own forward pass. We decode, since its `generate` may ignore our choices."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vlmeval.models.local.work import Prediction, Reply, Span, Work, predict
from vlmeval.models.own.forward import OwnForward


@dataclass(frozen=True)
class OwnPath:
    forward: OwnForward

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        return [predict(work.spans, self._logprobs) for work in batch]

    def generate(self, replies: Sequence[Reply]) -> None:
        for reply in replies:
            [prompt] = reply.work.spans
            if self.forward.cache_holds(len(prompt.ids) + reply.work.request.max_new_tokens):
                logits, cache = self.forward.step(prompt.ids, prompt.inputs, None)
                reply.choose(logits.float())
                while not reply.done:
                    logits, cache = self.forward.step(reply.ids[-1:], {}, cache)
                    reply.choose(logits.float())
            else:
                while not reply.done:
                    reply.choose(self.forward.logits([*prompt.ids, *reply.ids], prompt.inputs)[-1].float())

    def _logprobs(self, span: Span) -> torch.Tensor:
        return self.forward.logits(span.ids[:-1], span.inputs)[-span.scored :].float().log_softmax(1)
