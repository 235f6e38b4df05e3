"""Put nanoVLM's tensors into the stock classes that compute the same. Each must have a place, and each place one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from vlmeval.errors import VlmevalError
from vlmeval.models.checkpoints import Weights, check_tensors
from vlmeval.models.loaded import empty_causal_lm
from vlmeval.models.nanovlm.config import Config

_EMBEDDING = "decoder.token_embedding.weight"
_HEAD = "decoder.head.weight"
_FREQUENCIES = "decoder.rotary_embd.inv_freq"
_POSITIONS = "vision_encoder.patch_embedding.position_embedding"
_PROJECTOR = "MP.proj.weight"
_FUSED = (".q_proj.", ".k_proj.", ".v_proj.")
"""nanoVLM's encoder holds these three projections in one tensor, in this order."""

# Parts of the stock names, and what nanoVLM calls them. They are replaced in this order.
_LLAMA_NAMES = {
    "model.embed_tokens.": "decoder.token_embedding.",
    "model.layers.": "decoder.blocks.",
    "model.norm.": "decoder.norm.",
    "lm_head.": "decoder.head.",
    ".self_attn.": ".attn.",
    ".o_proj.": ".out_proj.",
    ".input_layernorm.": ".norm1.",
    ".post_attention_layernorm.": ".norm2.",
}
_SIGLIP_NAMES = {
    "vision_model.": "",  # Only transformers 4 has this prefix.
    "embeddings.patch_embedding.": "vision_encoder.patch_embedding.conv.",
    "embeddings.position_embedding.weight": _POSITIONS,
    "encoder.layers.": "vision_encoder.blocks.",
    "post_layernorm.": "vision_encoder.layer_norm.",
    ".self_attn.": ".attn.",
    ".layer_norm1.": ".ln1.",
    ".layer_norm2.": ".ln2.",
    **dict.fromkeys(_FUSED, ".qkv_proj."),
}


@dataclass(frozen=True)
class Networks:
    language: Any
    encoder: Any
    projector: nn.Linear


def build(config: Config, weights: Weights, source: str, dtype: torch.dtype) -> Networks:
    if config.lm_tie_weights:
        weights = _with_both_tied_names(weights, source)
    projector_inputs = config.vit_hidden_dim * config.mp_pixel_shuffle_factor**2
    projector = nn.Linear(projector_inputs, config.lm_hidden_dim, bias=False, dtype=dtype)
    networks = Networks(_llama(config).eval(), _siglip(config).to(dtype).eval(), projector.eval())
    check_tensors(weights, _saved_shapes(networks), source)
    _load_language(networks.language, config, weights, dtype)
    networks.encoder.load_state_dict({name: _encoder_tensor(weights, name) for name in networks.encoder.state_dict()})
    projector.load_state_dict({"weight": weights[_PROJECTOR]})
    return networks


def _with_both_tied_names(weights: Weights, source: str) -> Weights:
    """safetensors saves a shared tensor under only one of its names."""
    found = [weights[name] for name in (_EMBEDDING, _HEAD) if name in weights]
    if len(found) == 2 and not torch.equal(*found):
        raise VlmevalError(
            "The config of {source} sets lm_tie_weights, but {embedding} and {head} differ.",
            source=source,
            embedding=_EMBEDDING,
            head=_HEAD,
        )
    return weights | {_EMBEDDING: found[0], _HEAD: found[0]} if found else weights


def _renamed(name: str, parts: Mapping[str, str]) -> str:
    for ours, theirs in parts.items():
        name = name.replace(ours, theirs)
    return name


def _llama(config: Config) -> Any:
    return empty_causal_lm(
        "Llama",
        vocab_size=config.lm_vocab_size,
        hidden_size=config.lm_hidden_dim,
        intermediate_size=config.lm_inter_dim,
        num_hidden_layers=config.lm_n_blocks,
        num_attention_heads=config.lm_n_heads,
        num_key_value_heads=config.lm_n_kv_heads,
        hidden_act="silu",
        rms_norm_eps=config.lm_rms_eps,
        rope_theta=config.lm_re_base,
        max_position_embeddings=config.lm_max_position_embeddings,
        tie_word_embeddings=config.lm_tie_weights,
    )


def _siglip(config: Config) -> Any:
    from transformers import SiglipVisionConfig, SiglipVisionModel

    described = SiglipVisionConfig(
        hidden_size=config.vit_hidden_dim,
        intermediate_size=config.vit_inter_dim,
        num_hidden_layers=config.vit_n_blocks,
        num_attention_heads=config.vit_n_heads,
        image_size=config.vit_img_size,
        patch_size=config.vit_patch_size,
        hidden_act="gelu_pytorch_tanh",
        layer_norm_eps=config.vit_ln_eps,
        vision_use_head=False,
    )
    return SiglipVisionModel(described)


def _saved_shapes(networks: Networks) -> dict[str, tuple[int, ...]]:
    """The name and shape of every tensor that nanoVLM saves for these networks."""
    shapes = {_renamed(name, _LLAMA_NAMES): tensor.shape for name, tensor in networks.language.state_dict().items()}
    shapes[_FREQUENCIES] = networks.language.model.rotary_emb.inv_freq.shape
    for name, tensor in networks.encoder.state_dict().items():
        copies = len(_FUSED) if any(part in name for part in _FUSED) else 1
        shapes[_renamed(name, _SIGLIP_NAMES)] = (copies * len(tensor), *tensor.shape[1:])
    shapes[_POSITIONS] = (1, *shapes[_POSITIONS])
    shapes[_PROJECTOR] = networks.projector.weight.shape
    return shapes


def _load_language(network: Any, config: Config, weights: Weights, dtype: torch.dtype) -> None:
    state = {name: weights[_renamed(name, _LLAMA_NAMES)].to(dtype, copy=True) for name in network.state_dict()}
    network.load_state_dict(state, assign=True)
    if config.lm_tie_weights:
        network.lm_head.weight = network.model.embed_tokens.weight
    # nanoVLM saves its rotary frequencies, and then uses those whatever lm_re_base says.
    network.model.rotary_emb.inv_freq.copy_(weights[_FREQUENCIES])
    network.model.rotary_emb.attention_scaling = config.lm_attn_scaling


def _encoder_tensor(weights: Weights, name: str) -> torch.Tensor:
    """The saved tensor, or the part of one, that has this name in the stock class."""
    saved_name = _renamed(name, _SIGLIP_NAMES)
    for third, part in enumerate(_FUSED):
        if part in name:
            return weights[saved_name].chunk(3)[third]
    return weights[saved_name][0] if saved_name == _POSITIONS else weights[saved_name]
