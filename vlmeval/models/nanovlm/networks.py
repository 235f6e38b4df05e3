"""Put nanoVLM's tensors into the stock classes that compute the same. Each must have a place, and each place one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from vlmeval.errors import VlmevalError, some
from vlmeval.models.checkpoints import Weights
from vlmeval.models.nanovlm.config import Config

_EMBEDDING = "decoder.token_embedding.weight"
_HEAD = "decoder.head.weight"
_FREQUENCIES = "decoder.rotary_embd.inv_freq"
_POSITIONS = "vision_encoder.patch_embedding.position_embedding"
_PROJECTOR = "MP.proj.weight"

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
}


@dataclass(frozen=True)
class Networks:
    language: Any
    encoder: Any
    projector: nn.Linear


class _Tensors:
    """A checkpoint's tensors, with a record of those that have been handed out."""

    def __init__(self, weights: Weights, source: str) -> None:
        self._weights = weights
        self._source = source
        self._used: set[str] = set()

    def take(self, name: str, shape: tuple[int, ...]) -> torch.Tensor:
        if name not in self._weights:
            raise VlmevalError(f"{self._source} lacks {name}. Save it again from the whole model.")
        tensor = self._weights[name]
        if tensor.shape != shape:
            raise VlmevalError(
                f"In {self._source}, {name} has the shape {list(tensor.shape)}, and its config gives {list(shape)}."
            )
        self._used.add(name)
        return tensor

    def refuse_leftovers(self) -> None:
        if unused := sorted(self._weights.keys() - self._used):
            raise VlmevalError(f"{self._source} has {some(unused)}, for which nanoVLM with this config has no place.")


def build(config: Config, weights: Weights, source: str, dtype: torch.dtype) -> Networks:
    if config.lm_tie_weights:
        weights = _with_both_tied_names(weights, source)
    saved = _Tensors(weights, source)
    networks = Networks(_llama(config, saved, dtype), _siglip(config, saved, dtype), _projector(config, saved, dtype))
    saved.refuse_leftovers()
    return networks


def _with_both_tied_names(weights: Weights, source: str) -> Weights:
    """safetensors saves a shared tensor under only one of its names."""
    found = [weights[name] for name in (_EMBEDDING, _HEAD) if name in weights]
    if len(found) == 2 and not torch.equal(*found):
        raise VlmevalError(f"The config of {source} sets lm_tie_weights, but {_EMBEDDING} and {_HEAD} differ.")
    return weights | {_EMBEDDING: found[0], _HEAD: found[0]} if found else weights


def _renamed(name: str, parts: Mapping[str, str]) -> str:
    for ours, theirs in parts.items():
        name = name.replace(ours, theirs)
    return name


def _llama(config: Config, saved: _Tensors, dtype: torch.dtype) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    described = LlamaConfig(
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
    with torch.device("meta"):  # Spares the time of drawing random weights.
        network = LlamaForCausalLM(described)
    state = {}
    for name, empty in network.state_dict().items():
        state[name] = saved.take(_renamed(name, _LLAMA_NAMES), empty.shape).to(dtype, copy=True)
    network.load_state_dict(state, assign=True)
    if config.lm_tie_weights:
        network.lm_head.weight = network.model.embed_tokens.weight

    # nanoVLM saves its rotary frequencies, and then uses those whatever lm_re_base says.
    rotary = type(network.model.rotary_emb)(config=described)
    rotary.inv_freq.copy_(saved.take(_FREQUENCIES, rotary.inv_freq.shape))
    rotary.attention_scaling = config.lm_attn_scaling
    network.model.rotary_emb = rotary
    return network.eval()


def _siglip(config: Config, saved: _Tensors, dtype: torch.dtype) -> Any:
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
    network = SiglipVisionModel(described).to(dtype)
    state = {}
    for name, blank in network.state_dict().items():
        state[name] = _encoder_tensor(saved, _renamed(name, _SIGLIP_NAMES), blank.shape)
    network.load_state_dict(state)
    return network.eval()


def _encoder_tensor(saved: _Tensors, name: str, shape: tuple[int, ...]) -> torch.Tensor:
    if name == _POSITIONS:
        return saved.take(name, (1, *shape))[0]
    # nanoVLM holds the query, key and value projections in one tensor, in that order.
    for third, part in enumerate((".q_proj.", ".k_proj.", ".v_proj.")):
        if part in name:
            fused = saved.take(name.replace(part, ".qkv_proj."), (3 * shape[0], *shape[1:]))
            return fused.chunk(3)[third]
    return saved.take(name, shape)


def _projector(config: Config, saved: _Tensors, dtype: torch.dtype) -> nn.Linear:
    inputs = config.vit_hidden_dim * config.mp_pixel_shuffle_factor**2
    layer = nn.Linear(inputs, config.lm_hidden_dim, bias=False, dtype=dtype)
    layer.load_state_dict({"weight": saved.take(_PROJECTOR, layer.weight.shape)})
    return layer.eval()
