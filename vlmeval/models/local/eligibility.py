"""Decide whether a model may take the fast path. In doubt it may not."""

from typing import Any

from vlmeval.errors import first_line
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local.fast import FastPath
from vlmeval.models.local.plain import PlainPath
from vlmeval.models.local.preparing import decoder_of
from vlmeval.models.local.work import Span, Work
from vlmeval.records import Request

# Each is tested against the plain path. All have full causal attention, one position axis and a linear head.
TEXT_FAMILIES = ("gpt2", "gpt_neox", "llama", "mistral", "mixtral", "olmo2", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe")
# In these a picture is a run of input embeddings, and nothing more.
VISION_FAMILIES = ("idefics3", "llava", "smolvlm")


def has_own_code(network: Any) -> bool:
    return not type(network).__module__.startswith("transformers.models.")


def why_not_fast(model: LoadedModel) -> str:
    """The reason to take the plain path, or an empty string."""
    network = model.network
    if has_own_code(network):
        return "the model has its own code"
    family = network.config.model_type
    known = VISION_FAMILIES if model.processor else TEXT_FAMILIES
    if family not in known:
        return f"sharing is not known to be exact for {family}"
    return _unusual_attention(decoder_of(network).config) or _disagreement(model)


def _unusual_attention(config: Any) -> str:
    """What in the language model's config rules out the tree, or an empty string.

    It is read from the config because the trial is too short to show a sliding window or stretched positions.
    """
    if config.model_type not in TEXT_FAMILIES:
        return f"sharing is not known to be exact for {config.model_type}"
    layer_types = getattr(config, "layer_types", None) or ()
    sliding = getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True)
    if sliding or any(kind != "full_attention" for kind in layer_types):
        return "the model has sliding-window attention"
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    rope_type = rope.get("rope_type", rope.get("type", "default"))
    if rope_type not in ("default", "linear", "llama3", "yarn"):
        return "the model's positions depend on the length of its input"
    return ""


def _disagreement(model: LoadedModel) -> str:
    """A small trial on the model itself, against changes in transformers and in a live model."""
    spans = (Span((3, 4, 5), 2), Span((3, 8, 9, 10, 11, 12, 13), 5))  # A fork in the first pack, and a second pack.
    work = Work(Request("loglikelihood", ()), "", spans)
    expected = PlainPath(model).score([work])[0]
    try:
        found = FastPath(model, pack=4).score([work])[0]
    except Exception as error:
        return f"a trial of sharing failed ({first_line(error)})"
    tolerance = 1e-4 if model.network.dtype.itemsize >= 4 else 2e-2
    for (plain, _), (fast, _) in zip(expected, found, strict=True):
        allowed = tolerance * max(abs(sum(plain)), 1)
        agree = abs(sum(plain) - sum(fast)) <= allowed  # False for a NaN too.
        if not agree:
            return "a trial of sharing disagreed with the plain path"
    return ""
