"""Put a MiniMind language model's weights into the stock transformers class that computes the same."""

from collections.abc import Mapping
from typing import Any

import torch

from vlmeval.models.checkpoints import UnfitTensors, Weights
from vlmeval.models.loaded import empty_causal_lm
from vlmeval.models.minimind.layout import EMBEDDING, HEAD, MINIMIND_3, Layout

_YARN = {
    "rope_type": "yarn",
    "factor": 16.0,
    "original_max_position_embeddings": 2048,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
    "attention_factor": 1.0,
}


def has_stock_rope(config: Mapping[str, Any], key: str) -> bool:
    """Whether the scaling that a config stores under `key` is the one that its model would be given."""
    stored = config.get(key) or {}
    if not isinstance(stored, Mapping):
        return False
    scaling = {"rope_type" if name == "type" else name: value for name, value in stored.items() if name != "rope_theta"}
    used = _YARN if config.get("inference_rope_scaling") else {"rope_type": "default"}
    return all(used.get(name) == value for name, value in scaling.items())


def build(layout: Layout, weights: Weights, dtype: torch.dtype) -> Any:
    """A stock causal language model with a copy of these weights, which `layout.detect` has checked and named."""
    family, options = _stock_family(layout)
    network = empty_causal_lm(family, **options)
    weights = {name: tensor.to(dtype, copy=True) for name, tensor in weights.items()}
    fused = any(name.endswith("experts.gate_up_proj") for name in network.state_dict())
    for index in range(layout.layers):
        layer = f"model.layers.{index}."
        if layout.generation.legacy:
            for name in (f"{layer}self_attn.q_proj.weight", f"{layer}self_attn.k_proj.weight"):
                weights[name] = _evens_first(weights[name], layout.head_size)
        if family == "Qwen2Moe":
            _join_shared_experts(weights, f"{layer}mlp.", layout)
        if fused:
            _fuse_experts(weights, f"{layer}mlp.experts.", layout.experts)
    if layout.tied:
        weights[HEAD] = weights[EMBEDDING]
    network.load_state_dict(weights, strict=True, assign=True)
    if layout.tied:
        network.lm_head.weight = network.model.embed_tokens.weight
    return network.eval()


def _stock_family(layout: Layout) -> tuple[str, dict[str, Any]]:
    """The stock class's name and its config. Every value is set, because the defaults are wrong for these models."""
    values = layout.values
    third = layout.generation is MINIMIND_3
    options = {
        "vocab_size": layout.vocabulary,
        "hidden_size": layout.width,
        "intermediate_size": layout.feed_forward,
        "num_hidden_layers": layout.layers,
        "num_attention_heads": layout.heads,
        "num_key_value_heads": layout.kv_heads,
        "head_dim": layout.head_size,
        "hidden_act": values["activation"],
        "rms_norm_eps": float(values["norm_eps"]),
        "rope_theta": float(values["rope_base"]),
        "max_position_embeddings": values["context"],
        "tie_word_embeddings": layout.tied,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    if values["yarn"]:
        options["rope_scaling"] = dict(_YARN)
    if not layout.experts:
        return ("Qwen3" if third else "Llama"), options
    chosen = values["experts_per_token"]
    options |= {
        "num_experts": layout.experts,
        "num_experts_per_tok": chosen,
        "moe_intermediate_size": layout.feed_forward,
        # The older generations skip the division when one expert is chosen.
        "norm_topk_prob": values["renormalise"] and (third or chosen > 1),
    }
    if third and layout.shared_experts:
        raise UnfitTensors("The checkpoint has shared experts, which no minimind-3 model has.")
    if third:
        return "Qwen3Moe", options
    # Qwen2-MoE always has a shared expert. A checkpoint without one is given one of zeros.
    shared = layout.feed_forward * max(layout.shared_experts, 1)
    return "Qwen2Moe", options | {"qkv_bias": False, "shared_expert_intermediate_size": shared}


def _evens_first(weight: torch.Tensor, head_size: int) -> torch.Tensor:
    """Legacy code rotates dimensions (2i, 2i+1) of a head, and the stock classes (i, i + d/2).

    So a head's rows 0 1 2 3 4 5 are put in the order 0 2 4 1 3 5. Done to queries and keys alike, that changes no
    attention score.
    """
    pairs = weight.view(-1, head_size // 2, 2, weight.shape[1])
    return pairs.transpose(1, 2).reshape(weight.shape)


def _join_shared_experts(weights: Weights, block: str, layout: Layout) -> None:
    """The stock class has one shared expert. The sum of several equals one that has all their inner units."""
    for name, axis in (("gate_proj", 0), ("up_proj", 0), ("down_proj", 1)):
        parts = [weights.pop(f"{block}shared_experts.{at}.{name}.weight") for at in range(layout.shared_experts)]
        if not parts:
            parts = [torch.zeros_like(weights[f"{block}experts.0.{name}.weight"])]
        weights[f"{block}shared_expert.{name}.weight"] = torch.cat(parts, axis)
    # The stock class gates this branch and MiniMind does not: a zero gate halves it, so double its output.
    weights[f"{block}shared_expert.down_proj.weight"] *= 2
    weights[f"{block}shared_expert_gate.weight"] = torch.zeros(1, layout.width, dtype=weights[HEAD].dtype)


def _fuse_experts(weights: Weights, prefix: str, experts: int) -> None:
    """transformers 5 holds all of a layer's experts in two tensors."""

    def stacked(name: str) -> torch.Tensor:
        return torch.stack([weights.pop(f"{prefix}{at}.{name}.weight") for at in range(experts)])

    weights[f"{prefix}gate_up_proj"] = torch.cat([stacked("gate_proj"), stacked("up_proj")], 1)
    weights[f"{prefix}down_proj"] = stacked("down_proj")
