"""Look inside a VLM for the smoke test: do features come out of its encoder, and is there a place for each?"""

from dataclasses import dataclass

import torch

from vlmeval.data.pictures import open_picture
from vlmeval.errors import ItemError
from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.local.preparing import Preparer, StockVisionTower
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.minimind.vision import MiniMindVisionTower
from vlmeval.models.nanovlm.vision import NanoVisionTower, cut
from vlmeval.records import Request


@dataclass(frozen=True)
class VisionCheck:
    placeholders: int
    """How many places the language model expects a picture to fill."""
    features: int
    """How many rows the processor, encoder and projector really made of the picture."""
    finite: bool
    spread: float
    """The standard deviation of the features' values."""


@torch.inference_mode()
def check_vision(prompter: Prompter, request: Request) -> VisionCheck:
    """For a request with one picture."""
    vision_tower = prompter.model.vision_tower
    if isinstance(vision_tower, MiniMindVisionTower):
        placeholders = vision_tower.variant.placeholders
        rows = _minimind_features(prompter, request, vision_tower)
    elif isinstance(vision_tower, NanoVisionTower):
        squares = cut(open_picture(request.pictures[0]), vision_tower.config)
        placeholders = len(squares) * vision_tower.config.tile_tokens
        rows = torch.cat([vision_tower.encode(square) for square in squares])
    elif isinstance(custom := prompter.model.network, CustomForward):
        rows = _custom_features(prompter, request, custom)
        placeholders = len(custom.placeholders or rows)  # In front of the text there is a place for each.
    else:
        placeholders, rows = _stock_places_and_features(prompter, request)
    return VisionCheck(placeholders, len(rows), bool(rows.isfinite().all()), float(rows.float().std()))


def _minimind_features(prompter: Prompter, request: Request, vision_tower: MiniMindVisionTower) -> torch.Tensor:
    """The features of the picture at the size that the processor gives it, be that the right one or not."""
    variant = vision_tower.variant
    patches = vision_tower.encode(open_picture(request.pictures[0]), any_size=True)
    if len(patches) == variant.patches:  # A run would accept them, so take what it would put in the prompt.
        work = Preparer(prompter, vision_tower)(request)
        return torch.stack([work.features[token] for token in work.spans[0].ids if token < 0])
    if len(patches) % variant.merged:  # Rounded, the count could pass for the right one.
        raise ItemError(
            "The prompt has {placeholders} places for {count} features ({patches} patches, {merged} to a feature).",
            placeholders=variant.placeholders,
            count=len(patches) / variant.merged,
            patches=len(patches),
            merged=variant.merged,
        )
    return vision_tower.project(patches)


def _custom_features(prompter: Prompter, request: Request, custom: CustomForward) -> torch.Tensor:
    """What the projector of a MiniMind-V subclass gives during the model's own forward pass."""
    projector = getattr(custom.network, "vision_proj", None)
    if projector is None:
        raise ItemError("The model has no vision_proj, so its features cannot be looked at")
    [span] = Preparer(prompter, vision_tower=None)(request).spans
    outputs: list[torch.Tensor] = []
    with projector.register_forward_hook(lambda module, inputs, output: outputs.append(output)):
        custom.logits(span.ids, span.inputs)
    if not outputs:
        raise ItemError("The model never called its projector")
    return outputs[-1].flatten(0, -2)


def _stock_places_and_features(prompter: Prompter, request: Request) -> tuple[int, torch.Tensor]:
    """The count of placeholders that the processor wrote, and the rows that the model put into the prompt."""
    model = prompter.model
    work = Preparer(prompter, vision_tower=None)(request)
    ids = torch.tensor(work.spans[0].ids, device=model.network.device)
    placeholders = int((ids == model.network.config.image_token_id).sum())
    given = StockVisionTower(model).embeddings(work.spans[0].inputs)
    as_text = model.network.get_input_embeddings()(ids)
    replaced = (given != as_text).any(1)
    return placeholders, given[replaced]
