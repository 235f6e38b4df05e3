"""Work out a MiniMind language model's generation and shape from its tensors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vlmeval.errors import VlmevalError, some, suggestion
from vlmeval.models.tensors import Weights


@dataclass(frozen=True)
class Generation:
    name: str
    tokenizer: str
    heads: int
    norm_eps: float
    rope_base: float
    context: int
    experts_per_token: int
    legacy: bool = False
    """It has the old tensor names, and pairs rotary dimensions differently."""
    hub_tokenizer: str = ""


MINIMIND_3 = Generation("minimind-3", "T3", 8, 1e-6, 1e6, 32768, 1, hub_tokenizer="jingyaogong/minimind-3")
MINIMIND_2 = Generation("MiniMind2", "T2", 8, 1e-5, 1e6, 32768, 2, hub_tokenizer="jingyaogong/MiniMind2")
LEGACY = Generation("MiniMind2-legacy", "T1", 8, 1e-5, 1e6, 8192, 2, legacy=True)
V1 = Generation("minimind-v1", "T1", 16, 1e-5, 1e4, 512, 2, legacy=True)

# What tensors do not show, with the names under which an export's config.json gives it.
_CONFIG_NAMES = {
    "heads": ("num_attention_heads", "n_heads"),
    "norm_eps": ("rms_norm_eps", "norm_eps"),
    "rope_base": ("rope_theta",),
    "context": ("max_position_embeddings", "max_seq_len"),
    "activation": ("hidden_act",),
    "yarn": ("inference_rope_scaling",),
    "experts_per_token": ("num_experts_per_tok",),
    "renormalise": ("norm_topk_prob",),
}
_LEGACY_NAMES = (
    ("tok_embeddings.", "model.embed_tokens."),
    ("output.", "lm_head."),
    (".attention.wq.", ".self_attn.q_proj."),
    (".attention.wk.", ".self_attn.k_proj."),
    (".attention.wv.", ".self_attn.v_proj."),
    (".attention.wo.", ".self_attn.o_proj."),
    (".attention_norm.", ".input_layernorm."),
    (".ffn_norm.", ".post_attention_layernorm."),
    (".feed_forward.", ".mlp."),
    (".shared_experts.", ".shared_experts.0."),
    (".w1.", ".gate_proj."),
    (".w2.", ".down_proj."),
    (".w3.", ".up_proj."),
)
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@dataclass(frozen=True)
class Layout:
    generation: Generation
    vocabulary: int
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    feed_forward: int
    experts: int
    shared_experts: int
    tied: bool
    values: Mapping[str, Any]
    """What the tensors do not show: from `--assume`, else the config, else the generation's default."""
    assumed: Mapping[str, Any]
    """The defaults among them."""


def detect(weights: Weights, config: Mapping[str, Any], assume: Mapping[str, Any]) -> tuple[Layout, Weights]:
    """The layout, and the weights under today's names, every one of them accounted for."""
    generation = _generation(weights, config)
    if generation.legacy:
        weights = {_modern_name(name): tensor for name, tensor in weights.items()}
    if EMBEDDING in weights and HEAD in weights:
        tied = weights[EMBEDDING].equal(weights[HEAD])
    elif tied := config.get("tie_word_embeddings", True) and (EMBEDDING in weights or HEAD in weights):
        weights = weights | dict.fromkeys((EMBEDDING, HEAD), weights[EMBEDDING if EMBEDDING in weights else HEAD])

    def size(name: str, axis: int = 0) -> int:
        if name not in weights:
            raise _missing([name], generation)
        return int(weights[name].shape[axis])

    def count(pattern: str) -> int:
        return max((int(found[1]) + 1 for name in weights if (found := re.search(pattern, name))), default=0)

    first = "model.layers.0."
    experts = size(f"{first}mlp.gate.weight") if count(r"\.experts\.(\d+)\.") else 0
    values, assumed = _unseen_values(generation, bool(experts), config, assume)
    query_rows = size(f"{first}self_attn.q_proj.weight")
    head_size = size(f"{first}self_attn.q_norm.weight") if generation is MINIMIND_3 else query_rows // values["heads"]
    key_rows = size(f"{first}self_attn.k_proj.weight")
    if not head_size or head_size % 2 or query_rows % head_size or key_rows % head_size:
        raise VlmevalError(f"The attention tensors do not divide into {values.get('heads')} heads; --assume heads=N.")
    layout = Layout(
        generation=generation,
        vocabulary=size(EMBEDDING),
        width=size(EMBEDDING, 1),
        layers=config.get("num_hidden_layers") or config.get("n_layers") or count(r"^model\.layers\.(\d+)\."),
        heads=query_rows // head_size,
        kv_heads=key_rows // head_size,
        head_size=head_size,
        feed_forward=size(f"{first}mlp.{'experts.0.' if experts else ''}gate_proj.weight"),
        experts=experts,
        shared_experts=count(r"\.shared_experts\.(\d+)\."),
        tied=bool(tied),
        values=values,
        assumed=assumed,
    )
    _account_for(weights, layout)
    return layout, weights


def _generation(weights: Weights, config: Mapping[str, Any]) -> Generation:
    if any(name.endswith((".q_norm.weight", ".k_norm.weight")) for name in weights):
        return MINIMIND_3
    if any(".self_attn." in name for name in weights):
        return MINIMIND_2
    for name, tensor in weights.items():
        if name.endswith(".attention.wk.weight"):
            return V1 if tensor.shape[0] * 2 == tensor.shape[1] and "rope_theta" not in config else LEGACY
    raise VlmevalError(
        f"These are not the weights of a MiniMind model: they begin {some(weights, 3)}. "
        "For another model, name its transformers folder."
    )


def _unseen_values(
    generation: Generation, moe: bool, config: Mapping[str, Any], assume: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    defaults: dict[str, Any] = {} if generation is MINIMIND_3 else {"heads": generation.heads}
    defaults |= {"norm_eps": generation.norm_eps, "rope_base": generation.rope_base, "context": generation.context}
    defaults |= {"activation": "silu", "yarn": False}
    if moe:
        defaults |= {"experts_per_token": generation.experts_per_token, "renormalise": True}
    stored = {**(config.get("rope_parameters") or {}), **config}
    given = {key: stored[name] for key in defaults for name in _CONFIG_NAMES[key] if stored.get(name) is not None}
    for key, value in assume.items():
        if key == "tokenizer":
            continue
        if key not in defaults:
            known = [*defaults, "tokenizer"]
            raise VlmevalError(f"--assume cannot set {key} here.{suggestion(key, known)} It sets {', '.join(known)}.")
        kind = type(defaults[key])
        if type(value) not in (kind, int if kind is float else kind) or (kind in (int, float) and value <= 0):
            raise VlmevalError(f"--assume {key} needs a value like {str(defaults[key]).lower()}, not {value!r}.")
        given[key] = value
    return defaults | given, {key: value for key, value in defaults.items() if key not in given}


def _expected_shapes(layout: Layout) -> dict[str, tuple[int, ...]]:
    width, inner = layout.width, layout.feed_forward
    queries, keys = layout.heads * layout.head_size, layout.kv_heads * layout.head_size
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
    }
    if layout.generation is MINIMIND_3:
        layer |= dict.fromkeys(("self_attn.q_norm", "self_attn.k_norm"), (layout.head_size,))
    blocks = ["mlp"]
    if layout.experts:
        layer["mlp.gate"] = (layout.experts, width)
        blocks = [f"mlp.experts.{index}" for index in range(layout.experts)]
        blocks += [f"mlp.shared_experts.{index}" for index in range(layout.shared_experts)]
    for block in blocks:
        layer |= {f"{block}.gate_proj": (inner, width), f"{block}.up_proj": (inner, width)}
        layer[f"{block}.down_proj"] = (width, inner)
    shapes = {f"model.layers.{at}.{name}.weight": shape for at in range(layout.layers) for name, shape in layer.items()}
    return shapes | {"model.norm.weight": (width,)} | dict.fromkeys((EMBEDDING, HEAD), (layout.vocabulary, width))


def _account_for(weights: Weights, layout: Layout) -> None:
    expected, generation = _expected_shapes(layout), layout.generation
    if missing := [name for name in expected if name not in weights]:
        raise _missing(missing, generation)
    if unknown := [_own_name(name, generation) for name in weights if name not in expected]:
        raise VlmevalError(
            f"The checkpoint has tensors that no {generation.name} model has: {some(unknown)}. "
            "If you changed the architecture, export it as a transformers folder and use --trust-remote-code."
        )
    for name, shape in expected.items():
        if tuple(weights[name].shape) != shape:
            found = tuple(weights[name].shape)
            raise VlmevalError(f"{_own_name(name, generation)} has shape {found}, but the other tensors need {shape}.")


def _missing(names: list[str], generation: Generation) -> VlmevalError:
    listed = some(_own_name(name, generation) for name in names)
    return VlmevalError(f"The checkpoint lacks {listed}. Save it again from the whole model.")


def _modern_name(name: str) -> str:
    for old, new in _LEGACY_NAMES:
        name = name.replace(old, new)
    return f"model.{name}" if name.startswith(("layers.", "norm.")) else name


def _own_name(name: str, generation: Generation) -> str:
    """A tensor's name as the user's file spells it."""
    if not generation.legacy:
        return name
    for old, new in reversed(_LEGACY_NAMES):
        name = name.replace(new, old)
    return name.removeprefix("model.")
