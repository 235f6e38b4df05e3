"""One sequence at a time through the stock model. It suits every architecture, and is the tests' oracle."""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from vlmeval.errors import ItemError
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.logits import logits_at, look_up, rows_per_part
from vlmeval.models.local.next_token import Choose, choose_tokens
from vlmeval.models.local.work import Prediction, Reply, Span, Work, embed


def is_prefix_lm(model: LoadedModel) -> bool:
    """Whether the tokens of its prompt all see each other, and only the reply is causal."""
    return getattr(getattr(model.network, "config", None), "model_type", "") == "paligemma"


def predict(spans: Sequence[Span], logits_of: Callable[[Span], Iterable[torch.Tensor]]) -> list[Prediction]:
    """`logits_of` gives a row for each scored token of a span, in parts. One-token choices read the same input."""
    results = []
    for _, group in itertools.groupby(spans, lambda span: (span.ids[:-1], span.scored)):
        alike = list(group)
        results += look_up(logits_of(alike[0]), np.tile(np.arange(alike[0].scored), len(alike)), alike)
    return results


@dataclass(frozen=True)
class ReferencePath:
    model: LoadedModel

    def score(self, batch: Sequence[Work]) -> list[list[Prediction]]:
        return [predict(work.spans, functools.partial(self._logits, work)) for work in batch]

    def generate(self, replies: Sequence[Reply], choose: Choose = choose_tokens) -> None:
        for reply in replies:
            self._generate(reply, choose)

    def _logits(self, work: Work, span: Span) -> Iterable[torch.Tensor]:
        network = self.model.network
        inputs = self.inputs(work, span, span.ids[:-1]) | {"use_cache": False}
        if is_prefix_lm(self.model):
            # transformers 4 heeds the token types only beside labels. Without any, each token would see the next.
            inputs["labels"] = torch.tensor([span.ids[-span.scored :]], device=network.device)
        elif span.scored > rows_per_part(network) and network.get_output_embeddings() is not None:
            return logits_at(network, inputs, [0] * span.scored, list(range(-span.scored, 0)))
        if "logits_to_keep" in inspect.signature(network.forward).parameters:
            inputs["logits_to_keep"] = span.scored
        return [network(**inputs).logits[0, -span.scored :]]

    def _generate(self, reply: Reply, choose: Choose) -> None:
        """transformers runs the loop, since it knows each architecture's cache, but `reply` chooses every token."""
        from transformers import GenerationConfig

        def force(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            forced = torch.full_like(logits, -torch.inf)
            if not reply.done:
                choose([reply], logits)
            forced[0, reply.ids[-1] if reply.ids else 0] = 0  # Once the reply is done, any token will do.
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
                **self.inputs(reply.work, prompt, prompt.ids),
                max_new_tokens=reply.work.request.max_new_tokens,
                logits_processor=[force],
                stopping_criteria=[done],
            )
        finally:
            network.generation_config = own
        if not reply.done:
            raise ItemError("The model's own generate() does not let us choose its tokens, so its reply is unknown.")

    def inputs(self, work: Work, span: Span, ids: tuple[int, ...]) -> dict[str, Any]:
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
