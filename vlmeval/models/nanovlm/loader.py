"""Load a nanoVLM checkpoint: a folder with config.json and model.safetensors."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import torch

from vlmeval.errors import VlmevalError, some
from vlmeval.languages import tr
from vlmeval.models import checkpoints, devices, loaded
from vlmeval.models.backend import ModelInfo
from vlmeval.models.files import weight_files
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.nanovlm import prompting
from vlmeval.models.nanovlm.config import Config, Generation, parse_config
from vlmeval.models.nanovlm.networks import Networks, build
from vlmeval.models.nanovlm.vision import NanoVisionTower
from vlmeval.options import LoadOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.records import content_hash


def load_folder(folder: Path, stored: Mapping[str, Any], name: str, source: str, options: LoadOptions) -> LoadedModel:
    refuse_idle(options, Case.NANOVLM)
    config = parse_config(stored, source)
    assumed = _assumed(config, options)
    context = loaded.context_length(config.lm_max_position_embeddings, options)  # Beyond it nanoVLM rescales positions.
    tokenizer = prompting.tokenizer_for(config, assumed.get("answer_spaces", 0), options)

    weights = checkpoints.read_shards(weight_files(folder))
    hashes = {
        "weights": checkpoints.hash_tensors(weights),
        "config": _hash_config(config),
        "tokenizer": loaded.hash_tokenizer(tokenizer),
    }
    networks = build(config, weights, source, getattr(torch, options.dtype or "float32"))
    device = devices.one_device(options.device)
    encoders = (networks.encoder, networks.projector)
    for module in (networks.language, *encoders):
        module.to(device)

    stop_ids = frozenset({tokenizer.eos_token_id})
    info = ModelInfo(
        name=name,
        source=source,
        hashes=hashes | loaded.hash_special_tokens(tokenizer, stop_ids),
        sees=True,
        chat=True,
        template=loaded.hash_template(tokenizer),
        context=context,
        settings=loaded.answer_settings(networks.language, options),
        detected=_describe(config, networks, options),
        assumed={"stage": "chat (nanoVLM trains on questions and answers)", **assumed},
    )
    label_ids = {label: tokenizer.convert_tokens_to_ids(token) for label, token in config.vlm_extra_tokens.items()}
    return LoadedModel(
        networks.language,
        tokenizer,
        info,
        stop_ids=stop_ids,
        vision_tower=NanoVisionTower(config, networks, prompting.marker_of(config), label_ids),
        encoders=encoders,
        picture_opening=functools.partial(prompting.picture_opening, config),
    )


def _assumed(config: Config, options: LoadOptions) -> dict[str, int]:
    """Until 9 May 2025 training put two spaces before an answer, and since then none. No config shows which."""
    defaults = {"answer_spaces": 0} if config.generation is Generation.FIRST else {}
    if unknown := sorted(options.assume.keys() - defaults.keys()):
        known = tr("only {defaults}", defaults=some(defaults)) if defaults else tr("nothing")
        raise VlmevalError(
            "--assume {unknown} cannot be applied: of this nanoVLM model, {known} is assumed.",
            unknown=some(unknown),
            known=known,
        )
    assumed = defaults | dict(options.assume)
    for key, value in assumed.items():
        if type(value) is not int or value < 0:
            raise VlmevalError("--assume {key} must be a whole number, not {value!r}.", key=key, value=value)
    return assumed


def _hash_config(config: Config) -> str:
    values = msgspec.structs.asdict(config)
    del values["lm_tokenizer"]  # The tokenizer is hashed by content, wherever it was found.
    return content_hash(values, 16)


def _describe(config: Config, networks: Networks, options: LoadOptions) -> dict[str, Any]:
    modules = (networks.language, networks.encoder, networks.projector)
    vision = f"{config.tile_tokens} tokens a picture of {config.vit_img_size} pixels"
    if config.max_img_size:
        most = config.max_img_size // config.vit_img_size
        vision = f"{config.tile_tokens} tokens a tile of {config.vit_img_size} pixels, up to {most} x {most} tiles"
    return {
        "format": "nanoVLM",
        "generation": config.generation.value,
        "class": type(networks.language).__name__,
        "parameters": sum(tensor.numel() for module in modules for tensor in module.parameters()),
        "layers": config.lm_n_blocks,
        "width": config.lm_hidden_dim,
        "vocabulary": config.lm_vocab_size,
        "tied embeddings": config.lm_tie_weights,
        "tokenizer": str(options.tokenizer or config.lm_tokenizer),
        "vision": vision,
    }
