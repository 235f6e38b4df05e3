"""Call a stock VLM's processor."""

import copy
from typing import Any

from PIL import Image

from vlmeval.data.pictures import open_picture
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.work import Inputs
from vlmeval.records import Picture


def process(model: LoadedModel, text: str, images: list[Image.Image], special: bool, processor: Any = None) -> Inputs:
    """The output for one prompt, on the network's device and in its precision."""
    inputs = (processor or model.processor)(
        text=[text], images=[images], add_special_tokens=special, return_tensors="pt"
    )
    return dict(inputs.to(model.network.device, model.network.dtype))


class _Replaying:
    """Stands in for an image processor. It notes what the first prompt's calls give, and gives each later one that."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self._outputs: list[Any] = []
        self.calls = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.calls == len(self._outputs):
            self._outputs.append(self._original(*args, **kwargs))
        output = self._outputs[self.calls]
        self.calls += 1
        return type(output)(dict(output))  # Processors take keys out of it.


class PicturesProcessor:
    """For any number of prompts about the same pictures, which are decoded and resized once."""

    def __init__(self, model: LoadedModel, pictures: tuple[Picture, ...]) -> None:
        self.digests = [picture.digest for picture in pictures]
        self._model = model
        self._images = [open_picture(picture) for picture in pictures]
        self._processor = copy.copy(model.processor)
        self._processor.image_processor = _Replaying(model.processor.image_processor)

    def __call__(self, text: str, special: bool) -> Inputs:
        self._processor.image_processor.calls = 0
        return process(self._model, text, self._images, special, self._processor)
