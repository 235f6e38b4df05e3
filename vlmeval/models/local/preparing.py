"""Turn a request into `Work`: render it, tokenise it, place its pictures and fit it to the context."""

import itertools
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image

from vlmeval.data.pictures import open_picture
from vlmeval.errors import ItemError
from vlmeval.models.loaded import Eyes, LoadedModel
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.local.work import Span, Work, fit, windows
from vlmeval.records import Picture, Request

_FEATURE_BYTES = 64 << 20


class _Captured(Exception):
    def __init__(self, embeddings: torch.Tensor) -> None:
        self.embeddings = embeddings


@dataclass(frozen=True)
class StockEyes:
    """What a stock VLM hands its language model for a picture alone, with the tokens that frame it."""

    model: LoadedModel

    @property
    def marker(self) -> str:
        return str(self.model.processor.image_token)

    def __call__(self, image: Image.Image) -> torch.Tensor:
        return self.embeddings(_process(self.model, self.marker, [image], special=False))

    def embeddings(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        # Stopping the model at that point works alike for each family and version; `get_image_features` does not.
        def capture(module: Any, args: Any, kwargs: dict[str, Any]) -> None:
            raise _Captured(kwargs["inputs_embeds"][0])

        with decoder_of(self.model.network).register_forward_pre_hook(capture, with_kwargs=True):
            try:
                self.model.network(**inputs)
            except _Captured as captured:
                return captured.embeddings
        raise RuntimeError("The model never called its language model")


def decoder_of(network: Any) -> Any:
    """The stack of text layers, without the output head."""
    base = network.base_model
    return next((getattr(base, name) for name in ("text_model", "language_model") if hasattr(base, name)), base)


def _process(model: LoadedModel, text: str, images: list[Image.Image], special: bool) -> dict[str, torch.Tensor]:
    inputs = model.processor(text=[text], images=[images], add_special_tokens=special, return_tensors="pt")
    return dict(inputs.to(model.network.device, model.network.dtype))


class Preparer:
    """With `eyes`, a picture is encoded once and stands in the tokens as negative ids, which it shares with no
    other picture. Without, the processor's output goes to the network whole."""

    def __init__(self, prompter: Prompter, eyes: Eyes | None) -> None:
        self._prompter, self._model, self._eyes = prompter, prompter.model, eyes
        self._seen: OrderedDict[str, dict[int, torch.Tensor]] = OrderedDict()
        self._unused_ids = itertools.count(-1, -1)

    def __call__(self, request: Request) -> Work:
        prompt, context = self._prompter.render(request), self._model.info.context
        if request.kind == "rolling":
            ids = self._prompter.encode([prompt], bos=False)[0]
            return Work(request, prompt, tuple(windows(ids, self._prompter.prefix_id, request.window, request.stride)))
        if request.kind == "generate":
            text, ids, tails = prompt, self._prompter.encode([prompt])[0] or [self._prompter.prefix_id], [list[int]()]
            room = context - request.max_new_tokens
        else:
            text, ids, tails = self._prompter.split(prompt, request)
            room = context + 1  # The last token is predicted, and never read.
        features, inputs = dict[int, torch.Tensor](), dict[str, torch.Tensor]()
        if request.pictures and self._eyes:
            ids, features = self._place(ids, request.pictures, self._eyes)
        elif request.pictures:
            images = [open_picture(picture) for picture in request.pictures]
            inputs = _process(self._model, text, images, self._prompter.wants_special_tokens(text))
            ids = inputs["input_ids"][0].tolist()
        longest = max(map(len, tails))
        if longest >= room:
            raise ItemError(f"The answer alone does not fit the context of {context} tokens.")
        spans = tuple(Span(tuple(fit(ids + tail, room, bool(request.pictures))), len(tail)) for tail in tails)
        return Work(request, prompt, spans, len(ids) + longest > room, features, inputs)

    def _place(
        self, ids: list[int], pictures: tuple[Picture, ...], eyes: Eyes
    ) -> tuple[list[int], dict[int, torch.Tensor]]:
        marker = self._model.tokenizer.convert_tokens_to_ids(eyes.marker)
        if ids.count(marker) != len(pictures):
            raise ItemError(f"The prompt has {ids.count(marker)} places ({eyes.marker}) for {len(pictures)} pictures.")
        placed, features, remaining = list[int](), dict[int, torch.Tensor](), iter(pictures)
        for token in ids:
            if token == marker:
                rows = self._see(next(remaining), eyes)
                placed += rows
                features |= rows
            else:
                placed.append(token)
        return placed, features

    def _see(self, picture: Picture, eyes: Eyes) -> dict[int, torch.Tensor]:
        if picture.digest not in self._seen:
            rows = eyes(open_picture(picture))
            while self._seen and len(self._seen) * rows.nbytes > _FEATURE_BYTES:
                self._seen.popitem(last=False)
            self._seen[picture.digest] = {next(self._unused_ids): row for row in rows}
        self._seen.move_to_end(picture.digest)
        return self._seen[picture.digest]
