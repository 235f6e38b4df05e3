"""Read a nanoVLM config, and tell from its keys which generation of nanoVLM wrote it."""

import enum
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from vlmeval.errors import VlmevalError, some
from vlmeval.languages import tr

# They steer training or say where it began, and change no answer.
_TRAINING_KEYS = {
    "extra_token_amount",
    "hf_repo_name",
    "IMAGE_TOKEN_LENGTH",
    "lm_dropout",
    "lm_eos_token_id",  # nanoVLM ends a reply with its tokenizer's end token, whatever this says.
    "lm_max_length",
    "lm_model_type",
    "TOTAL_SEQUENCE_LENGTH",
    "vit_dropout",
    "vit_model_type",
    "vlm_checkpoint_path",
    "vlm_load_backbone_weights",
}


class Generation(enum.Enum):
    """Each adds one thing to the one before."""

    FIRST = "nanoVLM v0.1 (222M)"
    IMAGE_TOKEN = "nanoVLM v0.2 (image token)"
    CHAT = "nanoVLM of June 2025 (chat template)"
    TILES = "nanoVLM of July 2025 (tiles)"
    OVERVIEW = "nanoVLM of September 2025 (overview and tiles)"


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """All in the config that changes answers, under nanoVLM's names. Older generations lack those with a default."""

    vit_hidden_dim: int
    vit_inter_dim: int
    vit_patch_size: int
    vit_img_size: int
    vit_n_heads: int
    vit_n_blocks: int
    vit_ln_eps: float
    vit_cls_flag: bool
    lm_hidden_dim: int
    lm_inter_dim: int
    lm_rms_eps: float
    lm_re_base: float
    lm_max_position_embeddings: int
    lm_vocab_size: int
    lm_n_heads: int
    lm_n_kv_heads: int
    lm_n_blocks: int
    lm_attn_scaling: float
    lm_use_tokens: bool
    lm_tie_weights: bool
    lm_tokenizer: str
    mp_pixel_shuffle_factor: int
    lm_base_vocab_size: int | None = None
    mp_image_token_length: int | None = None
    vlm_extra_tokens: dict[str, str] = msgspec.field(default_factory=dict)
    lm_chat_template: str | None = None
    max_img_size: int | None = None
    resize_to_max_side_len: bool = False

    @property
    def generation(self) -> Generation:
        if self.max_img_size:
            return Generation.OVERVIEW if "global_image_token" in self.vlm_extra_tokens else Generation.TILES
        if self.lm_chat_template:
            return Generation.CHAT
        return Generation.IMAGE_TOKEN if self.vlm_extra_tokens else Generation.FIRST

    @property
    def tile_tokens(self) -> int:
        """How many input embeddings the encoder and the projector make of one square."""
        side = self.vit_img_size // self.vit_patch_size // self.mp_pixel_shuffle_factor
        return side * side


def is_nanovlm(config: Mapping[str, Any]) -> bool:
    """Its config names no model type."""
    return "model_type" not in config and "vit_hidden_dim" in config and "lm_hidden_dim" in config


def parse_config(stored: Mapping[str, Any], source: str) -> Config:
    owner = tr("The nanoVLM config of {source}", source=source)
    if "lm_rope_factor" in stored:
        raise VlmevalError(
            "{owner} is from the generation with YaRN positions (May 2025), which is not supported.", owner=owner
        )
    if unknown := sorted(stored.keys() - _TRAINING_KEYS - set(Config.__struct_fields__)):
        raise VlmevalError(
            "{owner} has {unknown}, so other code than the nanoVLM that we know wrote it. If that changes no answer, "
            "remove it from config.json.",
            owner=owner,
            unknown=some(unknown),
        )
    try:
        config = msgspec.convert(stored, Config)
    except msgspec.ValidationError as error:
        raise VlmevalError("{owner} cannot be used: {error}.", owner=owner, error=error) from error
    if fault := _network_fault(config) or _picture_fault(config, stored):
        raise VlmevalError("{owner} {fault}.", owner=owner, fault=fault)
    return config


def _network_fault(config: Config) -> str:
    """Why the stock classes could not compute this model, or an empty string."""
    for key, value in msgspec.structs.asdict(config).items():
        if type(value) is int and value < 1:
            return tr("has {value} for {key}, which must be positive", value=value, key=key)
    if config.vit_cls_flag:
        return tr("sets vit_cls_flag, and an encoder with a class token is not supported")
    if config.lm_use_tokens:
        return tr("sets lm_use_tokens, with which the language model cannot be given a picture")
    if config.lm_hidden_dim % config.lm_n_heads or config.vit_hidden_dim % config.vit_n_heads:
        return tr("has a width that its number of heads does not divide")
    if (config.vit_img_size // config.vit_patch_size) % config.mp_pixel_shuffle_factor:
        return tr("has a grid of patches that mp_pixel_shuffle_factor does not divide")
    return ""


def _picture_fault(config: Config, stored: Mapping[str, Any]) -> str:
    """Why we cannot tell how this model was shown a picture, or an empty string."""
    tokens = config.vlm_extra_tokens
    if config.generation is not Generation.FIRST:
        if "image_token" not in tokens:
            return tr("has no image_token in vlm_extra_tokens")
        if config.mp_image_token_length != config.tile_tokens:
            return tr(
                "has mp_image_token_length {mp_image_token_length}, for {tile_tokens} features",
                mp_image_token_length=config.mp_image_token_length,
                tile_tokens=config.tile_tokens,
            )
    known = r"image_token|global_image_token|r\d+c\d+" if config.max_img_size else "image_token"
    if others := [key for key in tokens if not re.fullmatch(known, key)]:
        return tr("has the extra tokens {others}, whose place in the prompt is unknown", others=some(others))
    if not config.max_img_size:
        return ""
    if "r1c1" not in tokens or not config.lm_chat_template:
        return tr(
            "has tiles without row and column tokens or a chat template, which fits no generation that is supported"
        )
    if config.max_img_size % config.vit_img_size:
        return tr("has a max_img_size that is no whole number of tiles (vit_img_size)")
    if config.generation is Generation.OVERVIEW and "resize_to_max_side_len" not in stored:
        return tr("does not say whether small pictures were enlarged. Add resize_to_max_side_len, true or false")
    return ""
