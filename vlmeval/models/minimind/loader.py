"""Put MiniMind weights into stock classes, from a raw file, an export or a live model. No MiniMind code is run."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError
from vlmeval.models import adapters, devices, loaded
from vlmeval.models.backend import ModelInfo
from vlmeval.models.checkpoints import (
    Saved,
    UnfitTensors,
    Weights,
    config_beside,
    hash_tensors,
    is_buffer,
    read_checkpoint,
    read_shards,
    unwrap,
)
from vlmeval.models.clone.source import Clone
from vlmeval.models.clone.trainers import Trainer, trainers_of
from vlmeval.models.files import read_optional_config, weight_files
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.minimind import language, vision
from vlmeval.models.minimind import tokenizer as tokenizers
from vlmeval.models.minimind.encoders import unusual_settings
from vlmeval.models.minimind.layout import Layout, detect, flattened, under_config_names
from vlmeval.options import LoadOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.records import content_hash

MODEL_TYPES = ("minimind", "minimind-v", "minimind-o")
OMNI_PARTS = ("talker.", "audio_proj.")
"""What MiniMind-O speaks and hears with. Neither changes its text, given text and pictures."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint(Saved):
    """What was saved, and where it was found. The defaults are those of a live model."""

    name: str
    source: str = "a live model"
    format: str = "live"
    """How it was saved, to tell the user."""
    generic_export: bool = False
    """It is a folder whose config names no MiniMind model type, as an export to Qwen3 is."""
    roots: list[Path] = field(default_factory=lambda: roots_around(Path()))
    """The folders that may be the root of the clone, nearest first."""
    device: str = ""
    """Where a live model is."""
    end_tokens: int | list[int] | None = None
    """Those that an export's generation config names."""
    borrowed_config: bool = False
    """It is an export's, or the folder's. Whatever wrote it may have put a default in place of the trainer's value."""
    clone: Clone | None = None
    trainers: Sequence[Trainer] = ()
    """Those of the clone that may have written it."""

    def within(self, clone: Clone | None) -> "Checkpoint":
        if clone is None:
            return self
        trainers = trainers_of(clone, self.name, {**self.config, **self.arguments})
        return replace(self, roots=[*self.roots, clone.root], clone=clone, trainers=trainers)

    def without_adapter(self, options: LoadOptions) -> tuple[Weights, adapters.Adapter | None]:
        return adapters.take_adapter(self, self.source, self.clone, options)

    def without_defaults(self) -> "Checkpoint":
        """Drop the values of a borrowed config that equal MiniMind's defaults, as they do not show how it trained."""
        layout = stock_layout(replace(self, config={})) if self.borrowed_config else None
        if layout is None:
            return self
        defaults = under_config_names(layout.assumed)
        config = {key: value for key, value in flattened(self.config).items() if defaults.get(key, ...) != value}
        return replace(self, config=config)

    @property
    def tokenizers(self) -> list[Path]:
        """The folders that its trainers take theirs from."""
        named = (folder for trainer in self.trainers for folder in trainer.folders_with("tokenizer.json"))
        return [folder for folder in named if not (folder / "config.json").is_file()]  # A reward model has its own.

    @property
    def encoders(self) -> list[Path]:
        """The folders of the vision encoders that its trainers name. MiniMind-O's also name one for sound."""
        named = (folder for trainer in self.trainers for folder in trainer.folders_with("preprocessor_config.json"))
        return [each for each in dict.fromkeys(named) if b"image" in (each / "preprocessor_config.json").read_bytes()]


@dataclass(frozen=True)
class _Parts:
    """A checkpoint's tensors, sorted by the network that they belong to."""

    language: Weights
    projector: Weights
    """Empty for a text-only model."""
    encoder: Weights
    """Usually empty. A resume file and a live model hold the encoder too, and a trainer may save the part it tuned."""
    adapter: adapters.Adapter | None
    """If it is MiniMind's own kind, it is already merged into the others."""
    hashes: dict[str, str]


def from_file(path: Path, source: str) -> Checkpoint:
    saved = read_checkpoint(path)
    config = saved.config or config_beside(path, saved.weights)
    borrowed = not saved.config and not any(path.parent.glob(f"{glob.escape(path.stem)}*.json"))
    kind = "MiniMind resume file" if saved.progress else "MiniMind weights"
    found = Checkpoint(**vars(saved), name=path.stem, source=source, format=kind, roots=roots_around(path.parent))
    return replace(found, config=config, borrowed_config=borrowed)


def from_export(folder: Path, config: Mapping[str, Any], name: str, source: str) -> Checkpoint:
    is_generic = config.get("model_type") not in MODEL_TYPES
    return Checkpoint(
        read_shards(weight_files(folder)),
        config,
        name=name,
        source=source,
        format="transformers" if is_generic else "MiniMind export",
        generic_export=is_generic,
        roots=roots_around(folder),
        end_tokens=read_optional_config(folder / "generation_config.json").get("eos_token_id"),
        borrowed_config=True,
    )


def from_live(model: Any) -> Checkpoint:
    """A copy of the weights is evaluated, so the model in training is not touched."""
    state = unwrap(model.state_dict())
    weights = {name: tensor.detach().cpu() for name, tensor in state.items()}
    device = str(next(iter(state.values())).device)
    return Checkpoint(weights, model.config.to_dict(), name=type(model).__name__, format="live MiniMind", device=device)


def roots_around(folder: Path) -> list[Path]:
    # Not resolved: `out/` may be a link to another disk, and the clone is around the link.
    return [Path(os.path.normpath(folder / up)) for up in (".", "..", "../..")]


def is_omni(weights: Weights) -> bool:
    return any(name.startswith(OMNI_PARTS) for name in weights)


def load(checkpoint: Checkpoint, options: LoadOptions) -> LoadedModel:
    try:
        return _load(checkpoint, options)
    except UnfitTensors as error:
        raise VlmevalError("{error} For a model of your own, pass --model-class FILE.py:CLASS.", error=error) from error


def stock_layout(checkpoint: Checkpoint) -> Layout | None:
    """If its language model has just the tensors of a stock one."""
    others = ("vision_", *OMNI_PARTS)
    base = adapters.base_of(checkpoint.weights)
    weights = {name: tensor for name, tensor in base.items() if not (name.startswith(others) or is_buffer(name))}
    try:
        return detect(weights, _stored_config(checkpoint), {})[0]
    except (VlmevalError, LookupError, TypeError, ValueError):
        return None


def _load(checkpoint: Checkpoint, options: LoadOptions) -> LoadedModel:
    parts = _split(checkpoint, options)
    config = _stored_config(checkpoint)
    layout, weights = detect(parts.language, config, options.assume)
    if not parts.projector:
        _refuse_if_meant_to_see(checkpoint, bool(parts.encoder))
        refuse_idle(options, Case.TEXT_ONLY)
    hashes = dict(parts.hashes)
    detected = {"LoRA": parts.adapter.description} if parts.adapter else {}

    tokenizer, origin = tokenizers.find(
        layout.generation, layout.vocabulary, checkpoint.roots, options, checkpoint.tokenizers
    )
    hashes["tokenizer"] = loaded.hash_tokenizer(tokenizer)  # Before our picture marker is added to it.
    detected["tokenizer"] = f"{tokenizers.kind_of(tokenizer)} from {origin}"

    device = devices.one_device(options.device or checkpoint.device or None)
    dtype = getattr(torch, options.dtype or "float32")
    network = language.build(layout, weights, dtype).to(device)
    if parts.adapter and parts.adapter.peft_folder:
        parts.adapter.apply(network)
    tokenizers.confirm_custom(tokenizer, origin, network, layout.generation, options)

    vision_tower = None
    encoders: tuple[torch.nn.Module, ...] = ()
    if parts.projector:
        vision_tower = vision.load_vision_tower(parts.projector, parts.encoder, layout, checkpoint.roots, options)
        hashes |= {"encoder": vision_tower.encoder_hash, "processor": vision_tower.processor_hash}
        if unusual := unusual_settings(vision_tower.encoder.config):
            hashes["encoder config"] = content_hash(unusual, 16)
        detected["vision"] = f"{vision_tower.variant.name}, {vision_tower.variant.placeholders} tokens a picture"
        detected["encoder"] = str(vision_tower.origin) + (" (weights from the checkpoint)" if parts.encoder else "")
        encoders = (vision_tower.encoder, vision_tower.projector)
        for module in encoders:
            module.to(device, dtype)
        tokenizer.add_tokens([vision_tower.marker], special_tokens=True)

    omni = is_omni(checkpoint.weights)
    if omni:
        detected["left out"] = "MiniMind-O's speech and hearing"
    parameters = network.num_parameters() + sum(tensor.numel() for tensor in parts.projector.values())
    base = "pretrain" in checkpoint.name.lower() and not parts.projector  # Every VLM stage is chat-templated.
    stage = "base (its name has 'pretrain')" if base else "chat (its name has no 'pretrain')"
    template = loaded.hash_template(tokenizer)
    settings = loaded.answer_settings(network, options)
    if config:  # A stored config changes its answers, and is in no hash.
        settings["config"] = dict(layout.values)
    stop_ids = frozenset({tokenizer.eos_token_id or 2})  # Every MiniMind tokenizer ends a turn with token 2.
    info = ModelInfo(
        name=adapters.name_with_adapter(checkpoint.name, options),
        source=checkpoint.source,
        hashes=hashes | loaded.hash_special_tokens(tokenizer, stop_ids),
        sees=vision_tower is not None,
        chat=bool(template) and not base,
        template=template,
        context=loaded.context_length(layout.values["context"], options),
        settings=settings,
        detected={
            "format": checkpoint.format,
            "parameters": parameters,
            **_describe(layout, network),
            **detected,
            **checkpoint.progress,
        },
        assumed={"stage": stage, **layout.assumed},
        window=tokenizers.row_length(tokenizer, layout.generation),
    )
    return LoadedModel(
        network,
        tokenizer,
        info,
        stop_ids,
        vision_tower=vision_tower,
        encoders=encoders,
        minimind=True,
        picture_last=omni,
    )


def _stored_config(checkpoint: Checkpoint) -> dict[str, Any]:
    """A trainer's `max_seq_len` is the length of its rows, and not the model's context."""
    arguments = {key: value for key, value in checkpoint.arguments.items() if key != "max_seq_len"}
    return {**arguments, **checkpoint.config}


def _split(checkpoint: Checkpoint, options: LoadOptions) -> _Parts:
    """Sort the tensors, hash them, and merge the LoRA from the checkpoint or from `--lora`."""
    weights, adapter = checkpoint.without_adapter(options)
    weights = {name: tensor for name, tensor in weights.items() if not (is_buffer(name) or name.startswith(OMNI_PARTS))}

    # The hash of the weights covers the projector, but neither the encoder nor the LoRA. Those have their own,
    # so it does not matter whether they came in this file or in another.
    encoder = _take(weights, "vision_encoder.")
    hashes = {"weights": hash_tensors(weights)}
    if adapter:
        hashes |= adapter.hashes
        if not adapter.peft_folder:  # Here, while the tensors still have the names and order that it was trained on.
            weights |= adapter.merged(weights)
    projector = _take(weights, "vision_proj.")
    return _Parts(weights, projector, encoder, adapter, hashes)


def _take(weights: Weights, prefix: str) -> Weights:
    """Remove the tensors under `prefix` from `weights`, and return them without it."""
    names = [name for name in weights if name.startswith(prefix)]
    return {name.removeprefix(prefix): weights.pop(name) for name in names}


def _refuse_if_meant_to_see(checkpoint: Checkpoint, has_encoder: bool) -> None:
    """For a checkpoint without a projector: any sign that the user takes it for a VLM is an error."""
    named = "_vlm" in checkpoint.name.lower() or checkpoint.config.get("model_type") == "minimind-v"
    if named or has_encoder:
        raise VlmevalError(
            "{source} has no projector (vision_proj.*), so it cannot see pictures. Name a checkpoint from VLM "
            "training, or give a text-only file a name without '_vlm'.",
            source=checkpoint.source,
        )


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
