"""Look inside a VLM for the smoke test: do features come out of its encoder, and is there a place for each?"""

from dataclasses import dataclass

import torch

from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.preparing import Preparer, StockEyes
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.minimind.vision import MiniMindEyes
from vlmeval.records import Request


@dataclass(frozen=True)
class Sight:
    placeholders: int
    features: int
    finite: bool
    spread: float
    """The standard deviation of the features' values."""


@torch.inference_mode()
def sight(prompter: Prompter, request: Request) -> Sight:
    """For a request with one picture."""
    model: LoadedModel = prompter.model
    work = Preparer(prompter, model.eyes)(request)
    if isinstance(model.eyes, MiniMindEyes):
        rows = torch.stack([work.features[token] for token in work.spans[0].ids if token < 0])
        placeholders = model.eyes.tokens  # As many as it was trained with.
    else:
        ids = torch.tensor(work.spans[0].ids, device=model.network.device)
        given = StockEyes(model).embeddings(work.inputs)
        rows = given[(given != model.network.get_input_embeddings()(ids)).any(1)]  # What the model put in.
        placeholders = int((ids == model.network.config.image_token_id).sum())
    return Sight(placeholders, len(rows), bool(rows.isfinite().all()), float(rows.float().std()))
