"""One sequence at a time through the stock model. It suits every architecture, and is the tests' oracle."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from vlmeval.errors import ItemError
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.work import Prediction, Reply, Span, Work, embed, predict


def is_prefix_lm(model: LoadedModel) -> bool:
    """Whether the tokens of its prompt all see each other, and only the reply is causal."""
    return getattr(getattr(model.network, "config", None), "model_type", "") == "paligemma"


@dataclass(frozen=True)
class PlainPath:
    model: LoadedModel

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        return [predict(work.spans, functools.partial(self._logprobs, work)) for work in batch]

    def generate(self, replies: Sequence[Reply]) -> None:
        for reply in replies:
            self._generate(reply)

    def _logprobs(self, work: Work, span: Span) -> torch.Tensor:
        network = self.model.network
        inputs = self._inputs(work, span, span.ids[:-1])
        if "logits_to_keep" in inspect.signature(network.forward).parameters:
            inputs["logits_to_keep"] = span.scored
        if is_prefix_lm(self.model):
            # transformers 4 heeds the token types only beside labels. Without any, each token would see the next.
            inputs["labels"] = torch.tensor([span.ids[-span.scored :]], device=network.device)
        logits: torch.Tensor = network(**inputs, use_cache=False).logits[0, -span.scored :]
        return logits.float().log_softmax(1)

    def _generate(self, reply: Reply) -> None:
        """transformers runs the loop, since it knows each architecture's cache, but `reply` chooses every token."""
        from transformers import GenerationConfig

        def force(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(logits, -torch.inf)
            if not reply.done:
                forced[0, reply.choose(logits[0])] = 0
            return forced

        def done(ids: torch.Tensor, logits: torch.Tensor, **_: Any) -> torch.Tensor:
            return torch.tensor([reply.done], device=ids.device)

        # Passing a config is not enough: generate() fills its gaps, such as a repetition penalty, from the model's.
        network = self.model.network
        [prompt] = reply.work.spans
        own = network.generation_config
        network.generation_config = GenerationConfig(pad_token_id=0)
        try:
            network.generate(
                **self._inputs(reply.work, prompt, prompt.ids),
                max_new_tokens=reply.work.request.max_new_tokens,
                logits_processor=[force],
                stopping_criteria=[done],
            )
        finally:
            network.generation_config = own
        if not reply.done:
            raise ItemError("The model's own generate() does not let us choose its tokens, so its reply is unknown.")

    def _inputs(self, work: Work, span: Span, ids: tuple[int, ...]) -> dict[str, Any]:
        """The network's arguments. Pictures go in as our own features if there are any, else as the processor's."""
        tokens = torch.tensor([ids], device=self.model.network.device)
        mask = {"attention_mask": torch.ones_like(tokens)}
        if work.features:
            return {"inputs_embeds": embed(self.model, ids, work.features)} | mask
        inputs = dict(span.inputs)
        inputs.pop("labels", None)  # A processor may make them for training.
        for name, value in inputs.items():
            if name.endswith("token_type_ids"):  # The continuation is text, which is type 0.
                inputs[name] = torch.nn.functional.pad(value, (0, len(ids) - value.shape[1]))
        if is_prefix_lm(self.model):  # Here type 0 is the prompt, and type 1 is causal.
            types = torch.ones_like(tokens)
            types[:, : len(span.ids) - span.scored] = 0
            inputs["token_type_ids"] = types
        return inputs | {"input_ids": tokens} | mask
