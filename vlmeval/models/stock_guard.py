"""Before weights go into a stock class: refuse if the clone or the checkpoint says that it may be another model."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vlmeval.errors import VlmevalError, some, suggestion
from vlmeval.models import adapters
from vlmeval.models.checkpoints import refuse_quantized
from vlmeval.models.clone import networks, trainer_flags
from vlmeval.models.clone.config_calls import makings_of
from vlmeval.models.clone.source import Clone, Definition
from vlmeval.models.custom_code import candidates, configs
from vlmeval.models.custom_code.encoders import which_encoder
from vlmeval.models.minimind import language, vision
from vlmeval.models.minimind.layout import CONFIG_NAMES
from vlmeval.models.minimind.loader import OTHER_EXPORT, Checkpoint, stock_layout
from vlmeval.options import AUTO, STOCK, LoadOptions
from vlmeval.remedies import NeedsOptions, Remedy

_IS_STOCK = Remedy(
    "If it is of the stock architecture, as a baseline from before the change is", {"model_class": STOCK}
)
_BEYOND_STOCK = ("rope_scaling", "image_token_len")
"""MiniMind's code reads them, and our stock classes take only their defaults."""
_SHAPES_THE_MODEL = re.compile(r"rope|rotary|window|alibi|softcap|zero_cent|pool|norm|attn_scale|pos_emb")
_ABOUT_TRAINING = re.compile(r"grad|clip|max_norm|normali[sz]e|adv|reward|log(?!it)|(path|dir|name|version|seed)$")
_TRAINING_SETTINGS = {"lr", "learning_rate", "batch_size", "epochs"}
_OF_TRANSFORMERS_4 = (
    *("add_cross_attention", "cross_attention_hidden_size", "finetuning_task", "is_decoder", "prefix", "pruned_heads"),
    *("sep_token_id", "task_specific_params", "tf_legacy_loss", "tie_encoder_decoder", "tokenizer_class"),
    *("torchscript", "use_bfloat16", "torch_dtype", "auto_map", "rope_parameters"),
)


def as_stock(checkpoint: Checkpoint, options: LoadOptions) -> LoadOptions:
    """The options, with `--model-config` as `--assume`."""
    refuse_quantized(checkpoint.weights, checkpoint.source)
    if options.model_class != STOCK:
        _refuse_changed_code(checkpoint, options)
    options = replace(options, assume={**_assumptions(options.model_config), **options.assume})
    if options.model_class != STOCK and stock_layout(checkpoint):
        _refuse_other_encoder(checkpoint, options)
        kept = _trainers_values(checkpoint.without_defaults(), options)
        if checkpoint.format != OTHER_EXPORT:
            _refuse_foreign_settings(checkpoint, kept)
        options = replace(options, assume={**_assumptions(kept), **options.assume})
    return options


def _refuse_changed_code(checkpoint: Checkpoint, options: LoadOptions) -> None:
    clone = checkpoint.clone
    if clone is None:
        return
    models = candidates.models_for(checkpoint, clone)
    changed = [model for model in models if not networks.is_published(clone, model)]
    patches = candidates.patches(checkpoint)
    imported = (
        {file for each in networks.trainer_files(clone) for file in clone.imports(each)} if clone.unreadable else ()
    )
    unreadable = [file for file in clone.unreadable if file in imported or file.stem.lower().startswith("model")]
    if not (changed or patches or unreadable):
        return

    causes = [f"{clone.root / file} cannot be read as Python." for file in unreadable]
    if changed:
        named = some((f"{model.name} in {clone.root / model.file}" for model in changed), 3)
        causes.append(f"{named} differs from every version of MiniMind's code.")
    constructed = candidates.constructed(checkpoint, clone)
    if patches:
        causes.append(candidates.patched(patches))
    if not patches and set(constructed) & set(changed):
        doubt, remedies = _running(checkpoint, clone, constructed, AUTO, options)
        causes.append(doubt)
    else:  # No trainer makes the changed class now, or one does more than make it.
        named_each = (
            _running(checkpoint, clone, [one], candidates.option_for(clone, one), options) for one in changed[:3]
        )
        remedies = [remedy for _, found in named_each for remedy in found]
        remedies = [Remedy(candidates.UNPATCHED if patches else remedy.when, remedy.options) for remedy in remedies]
    if stock_layout(checkpoint):
        causes.insert(0, f"{checkpoint.source} may not be a stock model, and its tensors do not say.")
        remedies.append(_IS_STOCK)
    try:
        checkpoint.without_adapter(options)
    except NeedsOptions as scale:  # Or else each command would be refused in its turn.
        causes.append(scale.cause)
        for more in scale.remedies:
            remedies = [Remedy(remedy.when, {**remedy.options, **more.options}) for remedy in remedies]
    raise NeedsOptions(" ".join(filter(None, causes)), remedies)


def refuse_changed_nanovlm(clone: Clone | None, options: LoadOptions) -> None:
    if clone is None or options.model_class == STOCK:
        return
    changed = [model for model in networks.whole_models(clone) if not networks.is_published(clone, model)]
    if changed:
        raise NeedsOptions(
            f"{changed[0].name} in {clone.root / changed[0].file} differs from every version of nanoVLM's code, and "
            "changed nanoVLM code cannot be run here. Serve such a model, and name the server's URL.",
            [_IS_STOCK],
        )


def _running(
    checkpoint: Checkpoint, clone: Clone, models: list[Definition], model_class: str, options: LoadOptions
) -> tuple[str, list[Remedy]]:
    """What is in doubt about the config of these classes, and the commands that run them."""
    makings = [making for model in models for making in candidates.makings(checkpoint, clone, model)]
    checkpoint = candidates.as_trained(checkpoint)
    weights = adapters.base_of(checkpoint.weights)
    shown = configs.shown_by(weights)
    settled = {*checkpoint.config, *checkpoint.arguments, *options.model_config, *shown}
    keys = trainer_flags.open_keys(makings, settled, configs.has_experts(weights))
    # One with no default to print may yet show in the tensors, which only running the class can tell.
    keys = [key for key in keys if all(one.values[key].default is not ... for one in makings if key in one.values)]
    running: dict[str, Any] = {"model_class": model_class, "model_config": dict(options.model_config)}
    if options.assume or options.processor:  # They describe the stock architecture.
        running |= {"assume": {key: options.assume[key] for key in options.assume.keys() & {"tokenizer"}}}
        running |= {"processor": {}}
    code = "the clone's code" if model_class == AUTO else models[0].name
    when = f"To run {code}, if that trained it"
    doubt = trainer_flags.doubt(makings, keys, not (checkpoint.config or options.model_config))
    return doubt, trainer_flags.remedies(makings, keys, shown, running, when) if doubt else [Remedy(when, running)]


def _assumptions(model_config: Mapping[str, Any]) -> dict[str, Any]:
    keys = {name: key for key, names in CONFIG_NAMES.items() for name in names}
    for name in model_config:
        if name not in keys:
            raise VlmevalError(
                f"--model-config: the stock architecture takes no {name}.{suggestion(name, keys)} "
                f"For a setting of your own class, add --model-class {AUTO}."
            )
    return {keys[name]: value for name, value in model_config.items()}


def _trainers_values(checkpoint: Checkpoint, options: LoadOptions) -> dict[str, Any]:
    """Stock code can still be given another RoPE base or activation. Even a literal may be newer than a baseline.

    So only values from flags that the checkpoint has kept are returned. Others are refused.
    """
    layout = stock_layout(checkpoint)
    if not (checkpoint.clone and layout):
        return {}
    models = candidates.constructed(checkpoint, checkpoint.clone)
    makings = [making for model in models for making in makings_of(model, checkpoint.trainers)]
    if beyond := [key for key in _BEYOND_STOCK if any(key in making.values for making in makings)]:
        doubt, remedies = _running(checkpoint, checkpoint.clone, models, AUTO, options)
        raise NeedsOptions(f"The trainer sets {some(beyond)}. {doubt}".strip(), [*remedies, _IS_STOCK])

    said = options.assume.keys() - {"context", "tokenizer"}
    usual = {name: value for key, value in layout.assumed.items() if key not in said for name in CONFIG_NAMES[key]}
    literals = {key: value for key, value in trainer_flags.literals(makings).items() if not networks.is_inert(key)}
    unusual = [key for key in literals if usual.get(key, literals[key]) != literals[key]]
    kept = {key: literals[key] for key in unusual if all(making.values[key].stored for making in makings)}
    unusual = [key for key in unusual if key not in kept]
    keys = [key for key in trainer_flags.open_keys(makings, (), bool(layout.experts)) if key in usual] + unusual
    if doubt := trainer_flags.doubt(
        makings, keys, not (said or (checkpoint.config and not checkpoint.borrowed_config))
    ):
        remedies = trainer_flags.remedies(makings, keys, {}, {"model_config": dict(options.model_config)})
        raise NeedsOptions(doubt, [*remedies, _IS_STOCK] if unusual or not keys else remedies)
    return kept


def _refuse_other_encoder(checkpoint: Checkpoint, options: LoadOptions) -> None:
    sees = any(name.startswith("vision_proj") for name in checkpoint.weights)
    others = [folder for folder in checkpoint.encoders if folder.name not in vision.FOLDERS]
    if sees and others and not options.vision_encoder:
        cause = f"The trainer names the vision encoder {others[0]}, which is not MiniMind-V's."
        raise NeedsOptions(cause, [*which_encoder(others).remedies, _IS_STOCK])


def _refuse_foreign_settings(checkpoint: Checkpoint, kept: Mapping[str, Any]) -> None:
    """In a model's config, any setting that MiniMind has never had. Among a trainer's, one that sounds like it."""
    from transformers import GenerationConfig, PretrainedConfig

    known = {*networks.published(), *_OF_TRANSFORMERS_4, *PretrainedConfig().to_dict(), *GenerationConfig().to_dict()}
    # A flag that the trainer hands to the config, as --rope_base to rope_theta, is among the values that we keep.
    flags = {key: value for key, value in checkpoint.arguments.items() if value not in kept.values()}
    stored = {**flags, **checkpoint.config}
    of_model = set() if _TRAINING_SETTINGS & checkpoint.config.keys() else checkpoint.config.keys()
    foreign = [
        key
        for key, value in stored.items()
        if (key in of_model or _SHAPES_THE_MODEL.search(key))
        and not (value is None or key in known or key.startswith(("_", "lora_")))
        and not (networks.is_inert(key) or _ABOUT_TRAINING.search(key))
    ]
    foreign += [key for key in ("rope_scaling", "rope_parameters") if not language.has_stock_rope(stored, key)]
    if foreign:
        raise NeedsOptions(
            f"{checkpoint.source} was saved with {some(foreign)}, which the stock architecture would ignore. "
            "To run the code that reads it, name its class with --model-class FILE.py:CLASS.",
            [Remedy("If that changes nothing in the model", {"model_class": STOCK})],
        )
