"""Load MiniMind weights from a raw file, a custom-code export or a live model. No MiniMind code is run."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from vlmeval import notices
from vlmeval.errors import VlmevalError
from vlmeval.models import loaded, tensors
from vlmeval.models.backend import ModelInfo
from vlmeval.models.files import hash_files, locate, weight_files
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.minimind import language, tokenizer, vision
from vlmeval.models.minimind.layout import Layout, detect
from vlmeval.models.tensors import Weights
from vlmeval.options import LoadOptions

MODEL_TYPES = ("minimind", "minimind-v")


@dataclass(frozen=True)
class _Checkpoint:
    name: str
    source: str
    format: str
    weights: Weights
    homes: list[Path]
    """The folders that may be the root of the clone, nearest first."""
    config: Mapping[str, Any] = field(default_factory=dict)
    progress: Mapping[str, int] = field(default_factory=dict)
    """A resume file's epoch and step."""
    device: str = ""
    """Where a live model is."""


@dataclass(frozen=True)
class _Parts:
    """A checkpoint's tensors, sorted by the network that they belong to."""

    language: Weights
    projector: Weights
    """Empty for a text-only model."""
    encoder: Weights
    """Usually empty. A VLM trainer's resume file and a live model hold the encoder too."""
    adapter: Weights
    """The LoRA, if any. It is already merged into the others."""
    hashes: dict[str, str]


def load_file(path: Path, source: str, options: LoadOptions) -> LoadedModel:
    weights, progress = tensors.read_checkpoint(path)
    kind = "MiniMind resume file" if progress else "MiniMind weights"
    return _load(_Checkpoint(path.stem, source, kind, weights, _homes(path.parent), progress=progress), options)


def load_export(folder: Path, config: Mapping[str, Any], name: str, source: str, options: LoadOptions) -> LoadedModel:
    weights = tensors.read_shards(weight_files(folder))
    return _load(_Checkpoint(name, source, "MiniMind export", weights, _homes(folder), config), options)


def adopt(model: Any, options: LoadOptions) -> LoadedModel:
    """A copy of the weights is evaluated, so the model in training is not touched."""
    state = tensors.unwrap(model.state_dict())
    weights = {name: tensor.detach().cpu() for name, tensor in state.items()}
    device = str(next(iter(state.values())).device)
    name = type(model).__name__
    config = model.config.to_dict()
    checkpoint = _Checkpoint(name, "a live model", "live MiniMind", weights, _homes(Path()), config, device=device)
    return _load(checkpoint, options)


def _homes(folder: Path) -> list[Path]:
    # Not resolved: `out/` may be a link to another disk, and the clone is around the link.
    return [Path(os.path.normpath(folder / up)) for up in (".", "..", "../..")]


def _load(checkpoint: _Checkpoint, options: LoadOptions) -> LoadedModel:
    parts = _split(checkpoint, options)
    layout, weights = detect(parts.language, checkpoint.config, options.assume)
    if not parts.projector:
        _refuse_if_meant_to_see(checkpoint, bool(parts.encoder), options)
    hashes = dict(parts.hashes)
    detected = {}
    if parts.adapter:
        detected["LoRA"] = tensors.describe_lora(parts.adapter)

    text, origin = tokenizer.find(layout.generation, layout.vocabulary, checkpoint.homes, options)
    hashes["tokenizer"] = loaded.hash_tokenizer(text)  # Before our picture marker is added to it.
    kind = tokenizer.kind_of(text)
    detected["tokenizer"] = f"{kind} from {origin}"

    device = _device(checkpoint, options)
    dtype = getattr(torch, options.dtype or "float32")
    network = language.build(layout, weights, dtype).to(device)

    eyes = None
    encoders: tuple[torch.nn.Module, ...] = ()
    if parts.projector:
        eyes = vision.load_eyes(parts.projector, parts.encoder, layout, checkpoint.homes, options)
        hashes |= _hash_eyes(eyes)  # Before the cast, so that --dtype does not change the model's identity.
        detected |= _describe_eyes(eyes, from_checkpoint=bool(parts.encoder))
        encoders = (eyes.encoder, eyes.projector)
        for module in encoders:
            module.to(device, dtype)
        text.add_tokens([eyes.marker], special_tokens=True)

    name = checkpoint.name
    if options.lora:
        name += f"+{Path(options.lora).stem}"
    parameters = network.num_parameters() + sum(tensor.numel() for tensor in parts.projector.values())
    base = "pretrain" in checkpoint.name.lower() and not parts.projector  # Every VLM stage is chat-templated.
    stage = "base (its name has 'pretrain')" if base else "chat (its name has no 'pretrain')"
    template = loaded.hash_template(text)
    info = ModelInfo(
        name=name,
        source=checkpoint.source,
        hashes=hashes,
        sees=eyes is not None,
        chat=bool(template) and not base,
        template=template,
        context=loaded.context_length(layout.values["context"], options),
        settings=loaded.answer_settings(network, options) | _config_values(layout, checkpoint),
        detected={
            "format": checkpoint.format,
            "parameters": parameters,
            **_describe(layout, network),
            **detected,
            **checkpoint.progress,
        },
        assumed={"stage": stage, **layout.assumed},
        notices=(notices.OWN_TOKENIZER(),) if kind == "custom" else (),
    )
    stop_ids = frozenset({text.eos_token_id or 2})  # Every MiniMind tokenizer ends a turn with token 2.
    return LoadedModel(network, text, info, stop_ids, eyes=eyes, encoders=encoders, minimind=True)


def _split(checkpoint: _Checkpoint, options: LoadOptions) -> _Parts:
    """Sort the tensors, hash them, and merge the LoRA from the checkpoint or from `--lora`."""
    weights, adapter = tensors.split_lora(checkpoint.weights)
    if not weights:
        raise VlmevalError(f"{checkpoint.source} is a LoRA alone. Name its base as the model, and this with --lora.")
    if options.lora and adapter:
        raise VlmevalError(f"{checkpoint.source} already holds a LoRA. Leave out --lora, or name the base model.")
    if options.lora:
        adapter = tensors.read_lora(locate(options.lora, "LoRA file"))

    # The hash of the weights covers the projector, but neither the encoder nor the LoRA. Those have their own,
    # so it does not matter whether they came in this file or in another.
    encoder = _take(weights, "vision_encoder.")
    hashes = {"weights": tensors.hash_tensors(weights)}
    if adapter:
        weights |= tensors.merge_lora(weights, adapter)
        hashes["adapter"] = tensors.hash_tensors(adapter)
    projector = _take(weights, "vision_proj.")
    return _Parts(weights, projector, encoder, adapter, hashes)


def _take(weights: Weights, prefix: str) -> Weights:
    """Remove the tensors under `prefix` from `weights`, and return them without it."""
    names = [name for name in weights if name.startswith(prefix)]
    return {name.removeprefix(prefix): weights.pop(name) for name in names}


def _device(checkpoint: _Checkpoint, options: LoadOptions) -> str:
    asked = options.device or checkpoint.device
    if asked in ("", loaded.SPLIT):  # These models fit on one device, so they are never split.
        return loaded.choose_device(None)
    return loaded.choose_device(asked)


def _hash_eyes(eyes: vision.MiniMindEyes) -> dict[str, str]:
    # Only transformers 4 has this prefix, and the hash must not depend on the version.
    tower = {name.removeprefix("vision_model."): tensor for name, tensor in eyes.encoder.state_dict().items()}
    return {
        "encoder": tensors.hash_tensors(tower),
        "processor": hash_files([eyes.origin / "preprocessor_config.json"]),
    }


def _describe_eyes(eyes: vision.MiniMindEyes, from_checkpoint: bool) -> dict[str, str]:
    encoder = str(eyes.origin)
    if from_checkpoint:
        encoder += " (weights from the checkpoint)"
    return {"vision": f"{eyes.variant.name}, {eyes.variant.placeholders} tokens a picture", "encoder": encoder}


def _refuse_if_meant_to_see(checkpoint: _Checkpoint, has_encoder: bool, options: LoadOptions) -> None:
    """For a checkpoint without a projector: any sign that the user takes it for a VLM is an error."""
    named = "_vlm" in checkpoint.name.lower() or checkpoint.config.get("model_type") == "minimind-v"
    if named or has_encoder or options.vision_encoder or options.processor:
        raise VlmevalError(
            f"{checkpoint.source} has no projector (vision_proj.*), so it cannot see pictures. "
            "Name a checkpoint from VLM training, or give a text-only file a name without '_vlm'."
        )


def _config_values(layout: Layout, checkpoint: _Checkpoint) -> dict[str, Any]:
    """An export's config changes its answers, and is in no hash."""
    return {"config": dict(layout.values)} if checkpoint.config else {}


def _describe(layout: Layout, network: Any) -> dict[str, Any]:
    described = {
        "generation": layout.generation.name,
        "class": type(network).__name__,
        "layers": layout.layers,
        "width": layout.width,
        "attention": f"{layout.heads} query and {layout.kv_heads} key heads of size {layout.head_size}",
        "feed-forward": layout.feed_forward,
        "vocabulary": layout.vocabulary,
        "tied embeddings": layout.tied,
    }
    if layout.experts:
        described["experts"] = f"{layout.experts} and {layout.shared_experts} shared"
    return described
