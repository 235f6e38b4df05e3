"""Work out a MiniMind language model's generation and shape from its tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vlmeval.errors import VlmevalError, some, suggestion
from vlmeval.languages import tr
from vlmeval.models.checkpoints import UnfitTensors, Weights, check_tensors, count_numbered


@dataclass(frozen=True)
class Generation:
    """A release of MiniMind's architecture, with its defaults for what a file of tensors does not show."""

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
    row_length: int = 512
    """In its pretraining script."""


MINIMIND_3 = Generation(
    "minimind-3", "T3", 8, 1e-6, 1e6, 32768, 1, hub_tokenizer="jingyaogong/minimind-3", row_length=340
)
MINIMIND_2 = Generation("MiniMind2", "T2", 8, 1e-5, 1e6, 32768, 2, hub_tokenizer="jingyaogong/MiniMind2")
LEGACY = Generation("MiniMind2-legacy", "T1", 8, 1e-5, 1e6, 8192, 2, legacy=True)
V1 = Generation("minimind-v1", "T1", 16, 1e-5, 1e4, 512, 2, legacy=True)

# What tensors do not show, with the names under which an export's config.json gives it.
CONFIG_NAMES = {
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
EMBEDDING = "model.embed_tokens.weight"
HEAD = "lm_head.weight"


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
    owner = tr("The {name} checkpoint", name=generation.name)
    if generation.legacy:
        weights = {_modern_name(name): tensor for name, tensor in weights.items()}
    weights, tied = _embedding_and_head(weights, config)

    def size(name: str, axis: int = 0) -> int:
        if name not in weights:
            raise UnfitTensors(
                "{owner} lacks {tensor}. Save it again from the whole model.",
                owner=owner,
                tensor=_name_in_file(name, generation),
            )
        return int(weights[name].shape[axis])

    first = "model.layers.0."
    experts = size(f"{first}mlp.gate.weight") if count_numbered(weights, r"\.experts\.(\d+)\.") else 0
    values, assumed = _hyperparameters(generation, bool(experts), config, assume)
    query_rows = size(f"{first}self_attn.q_proj.weight")
    # Only minimind-3 has a tensor as long as one head.
    head_size = size(f"{first}self_attn.q_norm.weight") if generation is MINIMIND_3 else query_rows // values["heads"]
    key_rows = size(f"{first}self_attn.k_proj.weight")
    if not head_size or head_size % 2 or query_rows % head_size or key_rows % head_size:
        raise UnfitTensors(
            "The attention tensors do not divide into {heads} heads; --assume heads=N.", heads=values.get("heads")
        )
    first_block = f"{first}mlp.experts.0." if experts else f"{first}mlp."
    stored_layers = config.get("num_hidden_layers") or config.get("n_layers")
    layout = Layout(
        generation=generation,
        vocabulary=size(EMBEDDING),
        width=size(EMBEDDING, 1),
        layers=stored_layers or count_numbered(weights, r"^model\.layers\.(\d+)\."),
        heads=query_rows // head_size,
        kv_heads=key_rows // head_size,
        head_size=head_size,
        feed_forward=size(f"{first_block}gate_proj.weight"),
        experts=experts,
        shared_experts=count_numbered(weights, r"\.shared_experts\.(\d+)\."),
        tied=tied,
        values=values,
        assumed=assumed,
    )
    check_tensors(weights, _expected_shapes(layout), owner, lambda name: _name_in_file(name, generation))
    return layout, weights


def flattened(config: Mapping[str, Any]) -> dict[str, Any]:
    """With the RoPE base at the top level. transformers 5 nests it."""
    flat = {**(config.get("rope_parameters") or {}), **config}
    flat.pop("rope_parameters", None)
    return flat


def under_config_names(values: Mapping[str, Any]) -> dict[str, Any]:
    """From the keys of `--assume` to each name that configs have for them."""
    return {name: value for key, value in values.items() for name in CONFIG_NAMES[key]}


def _embedding_and_head(weights: Weights, config: Mapping[str, Any]) -> tuple[Weights, bool]:
    """The weights with both matrices, and whether they are tied. A tied model may be saved with either alone."""
    present = [weights[name] for name in (EMBEDDING, HEAD) if name in weights]
    if len(present) == 2:
        return weights, present[0].equal(present[1])
    if present and config.get("tie_word_embeddings", True):
        return weights | {EMBEDDING: present[0], HEAD: present[0]}, True
    return weights, False


def _generation(weights: Weights, config: Mapping[str, Any]) -> Generation:
    """By the tensors, since every generation uses the same file names and `model_type`."""
    if any(name.endswith((".q_norm.weight", ".k_norm.weight")) for name in weights):
        return MINIMIND_3
    if any(".self_attn." in name for name in weights):
        return MINIMIND_2
    for name, tensor in weights.items():
        if name.endswith(".attention.wk.weight"):
            # The two oldest share their names. v1 has a key head for two query heads, and its successor for four.
            half_as_many = tensor.shape[0] * 2 == tensor.shape[1]
            return V1 if half_as_many and "rope_theta" not in config else LEGACY
    raise UnfitTensors(
        "These are not the weights of a MiniMind model: they begin {weights}. For a transformers model, name its "
        "folder.",
        weights=some(weights, 3),
    )


def _hyperparameters(
    generation: Generation, moe: bool, config: Mapping[str, Any], assume: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that tensors do not show, and those among them for which a default had to be taken."""
    defaults = _defaults(generation, moe)
    stored = flattened(config)
    if not generation.legacy:  # Since then it is the length of the trainer's rows, and not the model's context.
        stored.pop("max_seq_len", None)
    given = {}
    for key in defaults:
        if names := [name for name in CONFIG_NAMES[key] if stored.get(name) is not None]:
            given[key] = stored[names[0]]
    for key, value in assume.items():
        if key != "tokenizer":  # That one is read where the tokenizer is checked.
            _check_assumption(key, value, defaults)
            given[key] = value
    assumed = {key: value for key, value in defaults.items() if key not in given}
    return defaults | given, assumed


def _defaults(generation: Generation, moe: bool) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    if generation is not MINIMIND_3:
        defaults["heads"] = generation.heads
    defaults |= {
        "norm_eps": generation.norm_eps,
        "rope_base": generation.rope_base,
        "context": generation.context,
        "activation": "silu",
        "yarn": False,
    }
    if moe:
        defaults |= {"experts_per_token": generation.experts_per_token, "renormalise": True}
    return defaults


def _check_assumption(key: str, value: Any, defaults: Mapping[str, Any]) -> None:
    if key not in defaults:
        known = [*defaults, "tokenizer"]
        raise VlmevalError(
            "--assume cannot set {key} here.{hint} It sets {known}.",
            key=key,
            hint=suggestion(key, known),
            known=", ".join(known),
        )
    kind = type(defaults[key])
    allowed = (float, int) if kind is float else (kind,)
    is_number = kind in (int, float)
    if type(value) not in allowed or (is_number and value <= 0):  # Not isinstance, to which True is an int.
        raise VlmevalError(
            "--assume {key} needs a value like {example}, not {value!r}.",
            key=key,
            example=str(defaults[key]).lower(),
            value=value,
        )


def _expected_shapes(layout: Layout) -> dict[str, tuple[int, ...]]:
    """The name and shape of every tensor that a model of this layout has."""
    width = layout.width
    inner = layout.feed_forward
    queries = layout.heads * layout.head_size
    keys = layout.kv_heads * layout.head_size
    layer: dict[str, tuple[int, ...]] = {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "self_attn.q_proj": (queries, width),
        "self_attn.k_proj": (keys, width),
        "self_attn.v_proj": (keys, width),
        "self_attn.o_proj": (width, queries),
    }
    if layout.generation is MINIMIND_3:
        layer["self_attn.q_norm"] = (layout.head_size,)
        layer["self_attn.k_norm"] = (layout.head_size,)
    blocks = ["mlp"]
    if layout.experts:
        layer["mlp.gate"] = (layout.experts, width)
        blocks = [f"mlp.experts.{index}" for index in range(layout.experts)]
        blocks += [f"mlp.shared_experts.{index}" for index in range(layout.shared_experts)]
    for block in blocks:
        layer[f"{block}.gate_proj"] = (inner, width)
        layer[f"{block}.up_proj"] = (inner, width)
        layer[f"{block}.down_proj"] = (width, inner)

    shapes = {}
    for index in range(layout.layers):
        for name, shape in layer.items():
            shapes[f"model.layers.{index}.{name}.weight"] = shape
    shapes["model.norm.weight"] = (width,)
    shapes[EMBEDDING] = (layout.vocabulary, width)
    shapes[HEAD] = (layout.vocabulary, width)
    return shapes


def _modern_name(name: str) -> str:
    for old, new in _LEGACY_NAMES:
        name = name.replace(old, new)
    return f"model.{name}" if name.startswith(("layers.", "norm.")) else name


def _name_in_file(name: str, generation: Generation) -> str:
    """A tensor's name as the user's file spells it."""
    if not generation.legacy:
        return name
    for old, new in reversed(_LEGACY_NAMES):
        name = name.replace(new, old)
    return name.removeprefix("model.")
