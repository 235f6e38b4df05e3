"""Choose the fastest path that is known to be exact for a model. In doubt it is the reference path."""

from typing import Any

from vlmeval import notices
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.local import self_check
from vlmeval.models.local.kv_reuse import KvReusePath
from vlmeval.models.local.prefix_tree import PrefixTreePath
from vlmeval.models.local.preparing import decoder_of
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.local.reference import is_prefix_lm
from vlmeval.notices import Notice

# Each is tested against the reference path. All have full causal attention, one position axis and a linear head.
TEXT_FAMILIES = ("gpt2", "gpt_neox", "llama", "mistral", "mixtral", "olmo2", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe")
# In these a picture is a run of input embeddings, and nothing more.
VISION_FAMILIES = ("idefics3", "llava", "smolvlm")
# These are tested with KV reuse. Another takes it only in float32, since in half precision a self-check cannot tell
# a wrong cache from rounding.
_KV_REUSE_FAMILIES = {
    *TEXT_FAMILIES,
    *VISION_FAMILIES,
    *("gemma2", "gemma3", "gemma3_text", "phi3", "internvl", "llava_onevision"),
    *("qwen2_5_vl", "qwen2_5_vl_text", "qwen3_vl", "qwen3_vl_text"),
}

Sharing = type[PrefixTreePath] | type[KvReusePath]


def has_custom_code(network: Any) -> bool:
    return not type(network).__module__.startswith("transformers.models.")


def choose_path(prompter: Prompter) -> tuple[Sharing | None, str | Notice]:
    """None for the reference path. The text says why it is not a faster one."""
    model = prompter.model
    if reason := _why_nothing_is_shared(model):
        return None, reason
    not_a_tree = _why_not_a_tree(model) or self_check.fault(PrefixTreePath, prompter, with_picture=False)
    if not not_a_tree:
        return PrefixTreePath, ""
    if model.vision_tower:
        return None, not_a_tree
    fault = _why_no_check_can_tell(model) or self_check.fault(KvReusePath, prompter, with_picture=model.info.sees)
    return (None, fault) if fault else (KvReusePath, not_a_tree)


def _why_nothing_is_shared(model: LoadedModel) -> str:
    """This is read from the config, because a self-check is too short to show what depends on length."""
    if has_custom_code(model.network):
        return "the model has custom code"
    config = model.network.config.get_text_config()
    if is_prefix_lm(model) or getattr(config, "use_bidirectional_attention", None) in (True, "all"):
        return "the model's prompt is not causal"
    if getattr(config, "keep_window_size", None):  # Doge's
        return "the model's attention depends on the length of its input"
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    of_each_layer = [value for value in rope.values() if isinstance(value, dict)] or [rope]
    kinds = {one.get("rope_type", one.get("type", "default")) for one in of_each_layer}
    if not kinds <= {"default", "linear", "llama3", "yarn", "mrope"}:
        return "the model's positions depend on the length of its input"
    return ""


def _why_not_a_tree(model: LoadedModel) -> str | Notice:
    family = model.network.config.model_type
    if family not in (VISION_FAMILIES if model.processor else TEXT_FAMILIES):
        return notices.NO_TREE(family=family)
    config = decoder_of(model.network).config
    if config.model_type not in TEXT_FAMILIES:
        return notices.NO_TREE(family=config.model_type)
    layer_types = getattr(config, "layer_types", None) or ()
    sliding = getattr(config, "sliding_window", None) and getattr(config, "use_sliding_window", True)
    if sliding or any(kind != "full_attention" for kind in layer_types):
        return "the model has sliding-window attention"
    return ""


def _why_no_check_can_tell(model: LoadedModel) -> str | Notice:
    config = model.network.config
    untested = {config.model_type, config.get_text_config().model_type} - _KV_REUSE_FAMILIES
    if untested and model.network.dtype.itemsize < 4:
        return notices.UNCHECKED_IN_HALF(family=min(untested))
    return ""
