"""MiniMind-V's vision tower: a stock encoder, and the checkpoint's projector."""

import functools
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from vlmeval.errors import VlmevalError, first_line
from vlmeval.languages import tr
from vlmeval.models.checkpoints import UnfitTensors, Weights
from vlmeval.models.feature_cache import FeatureCache
from vlmeval.models.files import hash_files, locate, unchanged
from vlmeval.models.minimind.encoders import load_encoder, load_strictly
from vlmeval.models.minimind.layout import V1, Layout
from vlmeval.models.processors import reconfigure
from vlmeval.options import LoadOptions

MARKER = "<|picture|>"
"""Added to our copy of the tokenizer. Upstream's placeholders (`@` among them) also occur in ordinary text."""


@dataclass(frozen=True)
class Variant:
    """A release of MiniMind-V, by the encoder that it was trained with."""

    name: str
    folder: str
    """The encoder's folder, under `model/` in a clone."""
    family: str
    """How the names of the encoder's classes in transformers begin."""
    patches: int
    merged: int
    """How many patches make one token."""
    placeholders: int = 64
    """How many tokens stood for a picture in its training prompts."""
    hub_owner: str = "jingyaogong"
    """The account under which the hub has a repository of the folder's name."""


P32 = Variant("minimind-3v", "siglip2-base-p32-256-ve", "Siglip", patches=64, merged=1)
P16 = Variant("minimind-3v-p16", "siglip2-base-p16-256-ve", "Siglip", patches=256, merged=4)
MARCH = Variant("minimind-3v-march", "siglip2-base-p16-ve", "Siglip2", patches=256, merged=4)
CLIP = Variant(
    name="MiniMind2-V",
    folder="vision_model/clip-vit-base-patch16",
    family="CLIP",
    patches=196,
    merged=1,
    placeholders=196,
    hub_owner="openai",
)

FOLDERS = {Path(variant.folder).name for variant in (P32, P16, MARCH, CLIP)}
_FAMILIES = {"siglip": "Siglip", "siglip2": "Siglip2", "clip": "CLIP"}


@dataclass(frozen=True)
class MiniMindVisionTower:
    variant: Variant
    origin: Path
    image_processor: Any
    processor_hash: str
    encoder: Any
    encoder_hash: str
    projector: nn.Module
    marker: str = MARKER

    def __call__(self, image: Image.Image) -> torch.Tensor:
        return self._features(self.encode(image))

    def together(self, images: Iterable[Image.Image]) -> list[torch.Tensor]:
        """The features of each, with one pass of the encoder for all that are not in the cache."""
        inputs = list(map(self._inputs, images))  # Each picture is let go before the next is decoded.
        entries = [self._cache.entry(one) for one in inputs]
        rows = {}
        for at, entry in enumerate(entries):
            cached = self._cache.get(entry) if entry else None
            if cached is not None:
                rows[at] = cached
        if missing := [at for at in range(len(inputs)) if at not in rows]:
            joined = {name: torch.cat([inputs[at][name] for at in missing]) for name in inputs[0]}
            for at, encoded in zip(missing, self._encode(joined), strict=True):
                rows[at] = encoded
                if (entry := entries[at]) and encoded.isfinite().all():
                    self._cache.put(entry, encoded)
        return [self._features(rows[at].to(self.encoder.device)) for at in range(len(inputs))]

    @functools.cached_property
    def _cache(self) -> FeatureCache:
        config = self.encoder.config.to_json_string()  # It names the version of transformers too.
        return FeatureCache(f"{self.encoder_hash} {self.encoder.dtype} {self.encoder.device.type} {config}")

    def encode(self, image: Image.Image, any_size: bool = False) -> torch.Tensor:
        """The encoder's output, a row for each patch.

        Most encoders fail on a picture that the processor has not brought to their own size. With `any_size` they
        stretch their position embeddings to it, which serves to count its patches, but is not how they were trained.
        """
        stretches = any_size and self.variant is not MARCH  # Its encoder always does so.
        options = {"interpolate_pos_encoding": True} if stretches else {}
        return self._encode(self._inputs(image), **options)[0]

    def _inputs(self, image: Image.Image) -> dict[str, torch.Tensor]:
        processor = self.image_processor
        size = (processor.size.get("width"), processor.size.get("height")) if self.variant.family == "Siglip" else ()
        if size and all(size) and processor.do_resize:  # As it would, but without its three copies at full size.
            image = image.resize(size, processor.resample)
        return dict(processor(images=image, return_tensors="pt"))

    def _encode(self, inputs: dict[str, torch.Tensor], **options: bool) -> torch.Tensor:
        inputs = {name: tensor.to(self.encoder.device) for name, tensor in inputs.items()}
        inputs["pixel_values"] = inputs["pixel_values"].to(self.encoder.dtype)
        rows: torch.Tensor = self.encoder(**inputs, **options).last_hidden_state
        return rows[:, 1:] if self.variant is CLIP else rows  # Without the class token.

    def _features(self, rows: torch.Tensor) -> torch.Tensor:
        if len(rows) != self.variant.patches:
            raise VlmevalError(
                "The encoder gave {count} features, and the model needs {patches}.",
                count=len(rows),
                patches=self.variant.patches,
            )
        if self.variant is P16:  # It merges 2x2 blocks of the grid; the March model merges runs of four.
            rows = rows.view(8, 2, 8, 2, -1).transpose(1, 2).reshape(rows.shape)
        return self.project(rows)

    def project(self, rows: torch.Tensor) -> torch.Tensor:
        """Join each run of `variant.merged` rows, and make one input embedding of it."""
        joined = rows.reshape(-1, self.variant.merged * rows.shape[1])
        features: torch.Tensor = self.projector(joined)
        return features


def load_vision_tower(
    projector: Weights, encoder: Weights, layout: Layout, roots: list[Path], options: LoadOptions
) -> MiniMindVisionTower:
    """`encoder` holds the encoder's weights if the checkpoint had them; its config still comes from a folder."""
    if layout.generation is V1:
        raise VlmevalError("This is a minimind-v-v1 checkpoint (2024), whose encoder and prompt are not supported.")
    candidates, module, inputs = _projector(projector, layout.width)
    folder = _folder(candidates, roots, options)
    processor_file = folder / "preprocessor_config.json"
    try:
        stored = json.loads((folder / "config.json").read_bytes())
        with unchanged([processor_file]):
            preprocessing = json.loads(processor_file.read_bytes())
            processor_hash = hash_files([processor_file])
    except (OSError, ValueError) as error:
        raise VlmevalError(
            "The vision encoder in {folder} is incomplete: {error}.", folder=folder, error=first_line(error)
        ) from error
    variant, config = _match(candidates, stored, inputs, folder)
    family = variant.family
    # transformers 5 gives the suffix Pil to the processors that need no torchvision.
    image_processor = _stock(f"{family}ImageProcessorPil", f"{family}ImageProcessor").from_dict(preprocessing)
    tower = load_encoder(_stock(f"{family}VisionModel"), config, encoder, folder)
    image_processor = reconfigure(image_processor, dict(options.processor))
    return MiniMindVisionTower(
        variant, folder, image_processor, processor_hash, tower.network, tower.weights_hash, module
    )


def _match(
    candidates: tuple[Variant, ...], stored: dict[str, Any], projector_inputs: int, folder: Path
) -> tuple[Variant, Any]:
    """The candidate whose encoder the stored config describes, and that config as transformers takes it."""
    model_type = stored.get("model_type", "").split("_")[0]  # A tower saved alone is a `siglip_vision_model`.
    family = _FAMILIES.get(model_type)
    if family:
        config = _stock(f"{family}VisionConfig")(**stored.get("vision_config", stored))
        for variant in candidates:
            if variant.family == family and _fits(variant, config, projector_inputs):
                return variant, config
    raise UnfitTensors(
        "The vision encoder in {folder} is not the one that this {name} checkpoint was trained with: its class, width "
        "or patch count differs. Pass --vision-encoder with {wanted}.",
        folder=folder,
        name=candidates[0].name,
        wanted=candidates[0].folder,
    )


def _stock(*names: str) -> Any:
    """The first of these classes that the installed transformers has."""
    import transformers

    return next(getattr(transformers, name) for name in names if hasattr(transformers, name))


def _fits(variant: Variant, config: Any, projector_inputs: int) -> bool:
    patches = config.num_patches if variant is MARCH else (config.image_size // config.patch_size) ** 2
    return bool(patches == variant.patches and config.hidden_size * variant.merged == projector_inputs)


def _projector(weights: Weights, width: int) -> tuple[tuple[Variant, ...], nn.Module, int]:
    """The variants that have such a projector, the projector, and the width of its input."""
    prefix = "vision_proj." if any(name.startswith("vision_proj.") for name in weights) else "mlp."
    first = weights.get(f"{prefix}0.weight")
    if first is None:
        raise UnfitTensors(
            "The checkpoint lacks vision_proj.{prefix}0.weight. Save it again from the whole model.", prefix=prefix
        )
    inputs = first.shape[-1]
    candidates: tuple[Variant, ...]
    if prefix == "vision_proj.":
        candidates = (CLIP,)
        layers = nn.Sequential(nn.Linear(inputs, width))
    elif first.ndim == 2:
        candidates = (MARCH,)
        layers = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))
    else:  # Only the encoder's width tells these two apart. The released encoders are 768 wide.
        candidates = (P16, P32) if inputs == 4 * 768 else (P32, P16)
        layers = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))
    module = nn.ModuleDict({prefix.removesuffix("."): layers})  # So that its names are the checkpoint's.
    load_strictly(module, weights, tr("The checkpoint"), "vision_proj.")
    return candidates, layers.eval(), inputs


def _folder(candidates: tuple[Variant, ...], roots: list[Path], options: LoadOptions) -> Path:
    """The encoder's folder: from the flag, else the clone, else the hub."""
    if options.vision_encoder:
        return locate(options.vision_encoder, "vision encoder")
    for root, variant, place in itertools.product(roots, candidates, ("model", ".")):
        folder = root / place / variant.folder
        if (folder / "config.json").is_file():
            return folder
    likeliest = candidates[0]
    try:
        return locate(f"{likeliest.hub_owner}/{Path(likeliest.folder).name}", "vision encoder")
    except VlmevalError as error:
        raise VlmevalError(
            "This {name} checkpoint needs the vision encoder model/{folder}, which is not in the clone. Put it there, "
            "or name its folder with --vision-encoder. {error}",
            name=likeliest.name,
            folder=likeliest.folder,
            error=error,
        ) from error
