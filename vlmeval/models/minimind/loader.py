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
    device: str = ""


def load_file(path: Path, source: str, options: LoadOptions) -> LoadedModel:
    weights, progress = tensors.read_checkpoint(path)
    kind = "MiniMind resume file" if progress else "MiniMind weights"
    return _load(_Checkpoint(path.stem, source, kind, weights, _homes(path.parent), progress=progress), options)


def load_export(folder: Path, config: Mapping[str, Any], name: str, source: str, options: LoadOptions) -> LoadedModel:
    weights = {key: t for file in weight_files(folder) for key, t in tensors.read_checkpoint(file)[0].items()}
    return _load(_Checkpoint(name, source, "MiniMind export", weights, _homes(folder), config), options)


def adopt(model: Any, options: LoadOptions) -> LoadedModel:
    """A copy of the weights is evaluated, so the model in training is not touched."""
    state = tensors.unwrap(model.state_dict())
    weights = {name: tensor.detach().cpu() for name, tensor in state.items()}
    device = str(next(iter(state.values())).device)
    name, config = type(model).__name__, model.config.to_dict()
    checkpoint = _Checkpoint(name, "a live model", "live MiniMind", weights, _homes(Path()), config, device=device)
    return _load(checkpoint, options)


def _homes(folder: Path) -> list[Path]:
    # Not resolved: `out/` may be a link to another disk, and the clone is around the link.
    return [Path(os.path.normpath(folder / up)) for up in (".", "..", "../..")]


def _load(checkpoint: _Checkpoint, options: LoadOptions) -> LoadedModel:
    weights, adapter = tensors.split_lora(checkpoint.weights)
    if not weights:
        raise VlmevalError(f"{checkpoint.source} is a LoRA alone. Name its base as the model, and this with --lora.")
    if options.lora and adapter:
        raise VlmevalError(f"{checkpoint.source} already holds a LoRA. Leave out --lora, or name the base model.")
    if options.lora:
        adapter = tensors.read_lora(locate(options.lora, "LoRA file"))
    encoder = _take(weights, "vision_encoder.")
    hashes, detected = {"weights": tensors.hash_tensors(weights)}, {}
    if adapter:
        weights |= tensors.merge_lora(weights, adapter)
        hashes["adapter"], detected["LoRA"] = tensors.hash_tensors(adapter), tensors.describe_lora(adapter)
    projector = _take(weights, "vision_proj.")
    layout, weights = detect(weights, checkpoint.config, options.assume)
    if not projector:
        _refuse_if_meant_to_see(checkpoint, bool(encoder), options)

    text, origin = tokenizer.find(layout.generation, layout.vocabulary, checkpoint.homes, options)
    hashes["tokenizer"] = loaded.hash_tokenizer(text)
    kind = tokenizer.kind_of(text)
    detected["tokenizer"] = f"{kind} from {origin}"

    device = options.device or checkpoint.device
    device = loaded.choose_device(None if device in ("", loaded.SPLIT) else device)
    dtype = getattr(torch, options.dtype or "float32")
    network, eyes = language.build(layout, weights, dtype).to(device), None
    parameters = network.num_parameters()
    if projector:
        eyes = vision.load_eyes(projector, encoder, layout, checkpoint.homes, options)
        tower = {name.removeprefix("vision_model."): tensor for name, tensor in eyes.encoder.state_dict().items()}
        hashes["encoder"] = tensors.hash_tensors(tower)
        hashes["processor"] = hash_files([eyes.origin / "preprocessor_config.json"])
        eyes.encoder.to(device, dtype), eyes.projector.to(device, dtype)
        text.add_tokens([eyes.marker], special_tokens=True)
        parameters += sum(tensor.numel() for tensor in projector.values())
        detected["vision"] = f"{eyes.variant.name}, {eyes.tokens} tokens a picture"
        detected["encoder"] = f"{eyes.origin}{' (weights from the checkpoint)' if encoder else ''}"

    base = "pretrain" in checkpoint.name.lower() and not projector  # Every VLM stage is chat-templated.
    template = loaded.hash_template(text)
    info = ModelInfo(
        name=checkpoint.name + (f"+{Path(options.lora).stem}" if options.lora else ""),
        source=checkpoint.source,
        hashes=hashes,
        sees=eyes is not None,
        chat=bool(template) and not base,
        template=template,
        context=loaded.context_length(layout.values["context"], options),
        settings=loaded.answer_settings(network, options) | _config_values(layout, checkpoint),
        detected={"format": checkpoint.format, "parameters": parameters}
        | _describe(layout, network)
        | detected
        | dict(checkpoint.progress),
        assumed={"stage": "base (its name has 'pretrain')" if base else "chat (its name has no 'pretrain')"}
        | dict(layout.assumed),
        notices=(notices.OWN_TOKENIZER(),) if kind == "custom" else (),
    )
    encoders = (eyes.encoder, eyes.projector) if eyes else ()
    return LoadedModel(network, text, info, frozenset({text.eos_token_id or 2}), eyes=eyes, encoders=encoders)


def _take(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): weights.pop(name) for name in list(weights) if name.startswith(prefix)}


def _refuse_if_meant_to_see(checkpoint: _Checkpoint, has_encoder: bool, options: LoadOptions) -> None:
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
    return described | ({"experts": f"{layout.experts} and {layout.shared_experts} shared"} if layout.experts else {})
