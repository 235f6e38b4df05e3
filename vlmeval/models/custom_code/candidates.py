"""Which of a clone's classes a checkpoint may be of, as far as reading the code tells."""

from vlmeval.errors import some
from vlmeval.languages import tr
from vlmeval.models import adapters
from vlmeval.models.clone import networks
from vlmeval.models.clone.config_calls import ConfigCall, config_calls_of
from vlmeval.models.clone.patches import patches_of
from vlmeval.models.clone.source import Clone, Definition
from vlmeval.models.clone.values import Value
from vlmeval.models.minimind.loader import Checkpoint, stock_layout

UNPATCHED = "If that played no part in this checkpoint"


def models_for(checkpoint: Checkpoint, clone: Clone) -> list[Definition]:
    """The classes that may hold its tensors: VLMs if it sees, else text models, and with the names of its parts."""
    sees = any("vision" in name for name in checkpoint.weights)
    models = networks.whole_models(clone)
    models = [model for model in models if networks.sees(clone, model) == sees] or models
    outermost = {name.partition(".")[0] for name in adapters.base_of(checkpoint.weights)}

    def may_hold_them(model: Definition) -> bool:
        return outermost <= networks.words_of(clone.reach(model)) or networks.builds_on_library(clone, model)

    return list(filter(may_hold_them, models)) or models


def constructed(checkpoint: Checkpoint, clone: Clone) -> list[Definition]:
    """Those that its trainers construct. In a clone with no such trainer, all."""
    models = models_for(checkpoint, clone)
    return [model for model in models if any(model in trainer.models for trainer in checkpoint.trainers)] or models


def config_calls(checkpoint: Checkpoint, clone: Clone, model: Definition) -> list[ConfigCall]:
    """How its config may have been made. With no trainer, MiniMind's defaults are a better guess than a library's."""
    found = config_calls_of(model, checkpoint.trainers)
    has_config = any(map(networks.is_config, clone.reach(model)))
    if found or has_config or not networks.builds_on_library(clone, model) or not (layout := stock_layout(checkpoint)):
        return found
    usual = {"num_attention_heads": layout.heads, "num_key_value_heads": layout.kv_heads}
    usual |= {"rms_norm_eps": layout.values["norm_eps"], "rope_theta": layout.values["rope_base"]}
    return [ConfigCall(layout.generation.name, {key: Value(value) for key, value in usual.items()})]


def as_trained(checkpoint: Checkpoint) -> Checkpoint:
    """In an export to Qwen3, a default is that class's, and need not be the one of the class that was trained."""
    return checkpoint.without_defaults() if checkpoint.generic_export else checkpoint


def option_for(clone: Clone, model: Definition) -> str:
    """What names it to `--model-class`, from the current folder."""
    file = clone.root / model.file
    return f"{'' if file.is_absolute() or file.parts[0] == '..' else './'}{file.as_posix()}:{model.name}"


def patches(checkpoint: Checkpoint) -> list[str]:
    """The places where its trainers change the model, other than as the published trainers do."""
    found = (patch for trainer in checkpoint.trainers for patch in patches_of(trainer))
    return list(dict.fromkeys(place for place, digest in found if digest not in networks.published()))


def patched(places: list[str]) -> str:
    return tr(
        "Training changes the model by other means than its config ({places}), which cannot be repeated here. "
        "Make that a setting of the config, or give the trainer's own model to vlmeval.evaluate().",
        places=some(places, 2),
    )
