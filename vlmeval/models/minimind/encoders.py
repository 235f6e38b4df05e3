"""Load MiniMind-V's frozen vision encoder, once for a whole sweep."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from vlmeval.languages import tr
from vlmeval.models.checkpoints import Weights, check_tensors, hash_tensors, read_shards
from vlmeval.models.files import version_of, weight_files, weights_in
from vlmeval.records import content_hash


@dataclass(frozen=True)
class Encoder:
    network: Any
    weights_hash: str
    """From before any cast, so that --dtype does not change a model's identity."""


_kept: ContextVar[dict[str, Encoder]] = ContextVar("encoders")


@contextlib.contextmanager
def keeping_encoder() -> Iterator[None]:
    """For models that are loaded with the same options. Outside it nothing is held, as a trainer needs its memory."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def load_encoder(stock_class: Any, config: Any, in_checkpoint: Weights, folder: Path) -> Encoder:
    if in_checkpoint:
        # A trainer that tunes the last layers may save those alone. One that saves all needs no weights in the folder.
        weights = _unnested(read_shards(weights_in(folder))) | _unnested(in_checkpoint)
        return _tower(stock_class, config, weights, folder)
    files = weight_files(folder)
    kept = _kept.get({})
    key = content_hash([config.to_json_string(), list(map(version_of, files))])
    if key not in kept:
        kept.clear()
        kept[key] = _tower(stock_class, config, read_shards(files), folder)
    return kept[key]


def unusual_settings(config: Any) -> dict[str, Any]:
    """What no tensor shows, where it differs from the published encoders, which have their classes' defaults."""
    usual = type(config)()
    unseen = ("num_attention_heads", "hidden_act", "layer_norm_eps")
    return {name: getattr(config, name) for name in unseen if getattr(config, name) != getattr(usual, name)}


def _unnested(weights: Weights) -> Weights:
    return {name.removeprefix("vision_model."): tensor for name, tensor in weights.items()}


def _tower(stock_class: Any, config: Any, weights: Weights, folder: Path) -> Encoder:
    """The vision tower alone, from weights that may hold a text tower and heads as well."""
    config.vision_use_head = False  # SigLIP's pooling head is never used.
    network = stock_class(config)
    # transformers 4 nests the tower under `vision_model.`, and 5 does not. The hash must not depend on that.
    prefix = "vision_model." if next(iter(network.state_dict())).startswith("vision_model.") else ""
    unused = ("head.", "text_", "visual_projection", "logit_", "embeddings.position_ids")
    tower = {prefix + name: tensor for name, tensor in _unnested(weights).items() if not name.startswith(unused)}
    load_strictly(network, tower, tr("The vision encoder in {folder}", folder=folder))
    loaded = {name.removeprefix(prefix): tensor for name, tensor in network.state_dict().items()}
    return Encoder(network.eval(), hash_tensors(loaded))


def load_strictly(module: nn.Module, weights: Weights, owner: str, prefix: str = "") -> None:
    """Load every tensor, or refuse in words that name `owner`, and each tensor with the `prefix` of its file."""
    shapes = {name: tensor.shape for name, tensor in module.state_dict().items()}
    check_tensors(weights, shapes, owner, lambda name: prefix + name)
    module.load_state_dict(weights)
