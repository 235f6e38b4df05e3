"""Before weights go into a stock class: refuse if the clone or the checkpoint says that it may be another model."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from vlmeval.errors import VlmevalError, some, suggestion
from vlmeval.languages import tr
from vlmeval.models import adapters
from vlmeval.models.checkpoints import refuse_quantized
from vlmeval.models.clone import networks, trainer_flags
from vlmeval.models.clone.config_calls import config_calls_of, values_of
from vlmeval.models.clone.source import Clone, Definition
from vlmeval.models.custom_code import candidates, configs
from vlmeval.models.custom_code.encoders import which_encoder
from vlmeval.models.minimind import language, vision
from vlmeval.models.minimind.layout import CONFIG_NAMES, under_config_names
from vlmeval.models.minimind.loader import Checkpoint, stock_layout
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
    """Refuse what may not be a stock model. Else give the options to load it with: `--model-config` as `--assume`."""
    refuse_quantized(checkpoint.weights, checkpoint.source)
    if options.model_class != STOCK:
        _refuse_changed_code(checkpoint, options)
    options = replace(options, assume={**_assumptions(options.model_config), **options.assume})
    if options.model_class != STOCK and stock_layout(checkpoint):
        _refuse_other_encoder(checkpoint, options)
        kept = _trainers_values(checkpoint.without_defaults(), options)
        if not checkpoint.generic_export:
            _refuse_foreign_settings(checkpoint, kept)
        options = replace(options, assume={**_assumptions(kept), **options.assume})
    return options


def _refuse_changed_code(checkpoint: Checkpoint, options: LoadOptions) -> None:
    clone = checkpoint.clone
    if clone is None:
        return
    changed = networks.unpublished(clone, candidates.models_for(checkpoint, clone))
    patches = candidates.patches(checkpoint)
    unreadable = _unreadable_model_files(clone)
    if not (changed or patches or unreadable):
        return

    causes = [tr("{file} cannot be read as Python.", file=clone.root / file) for file in unreadable]
    if changed:
        causes.append(
            tr(
                "{changed} differs from every version of MiniMind's code.",
                changed=some(map(clone.describe, changed), 3),
            )
        )
    constructed = candidates.constructed(checkpoint, clone)
    if patches:
        causes.append(candidates.patched(patches))
    if not patches and set(constructed) & set(changed):
        question, remedies = _remedies_to_run(checkpoint, clone, constructed, AUTO, options)
        causes.append(question)
    else:  # No trainer makes the changed class now, or one does more than make it.
        remedies = []
        for model in changed[:3]:
            remedies += _remedies_to_run(checkpoint, clone, [model], candidates.option_for(clone, model), options)[1]
        if patches:
            remedies = [Remedy(candidates.UNPATCHED, remedy.options) for remedy in remedies]
    if stock_layout(checkpoint):
        causes.insert(0, tr("{source} may not be a stock model, and its tensors do not say.", source=checkpoint.source))
        remedies.append(_IS_STOCK)
    try:
        checkpoint.without_adapter(options)
    except NeedsOptions as scale:  # Ask for the LoRA's scale now, or each suggested command would be refused for it.
        causes.append(scale.cause)
        for more in scale.remedies:
            remedies = [Remedy(remedy.when, {**remedy.options, **more.options}) for remedy in remedies]
    raise NeedsOptions(tr(" ").join(filter(None, causes)), remedies)


def _unreadable_model_files(clone: Clone) -> list[PurePosixPath]:
    if not clone.unreadable:
        return []
    imported = {file for trainer in networks.trainer_files(clone) for file in clone.imports(trainer)}
    return [file for file in clone.unreadable if file in imported or file.stem.lower().startswith("model")]


def refuse_changed_nanovlm(clone: Clone | None, options: LoadOptions) -> None:
    if clone is None or options.model_class == STOCK:
        return
    if changed := networks.unpublished(clone, networks.whole_models(clone)):
        raise NeedsOptions(
            "{code} differs from every version of nanoVLM's code, and changed nanoVLM code cannot be run here. "
            "Serve such a model, and name the server's URL.",
            [_IS_STOCK],
            code=clone.describe(changed[0]),
        )


def _remedies_to_run(
    checkpoint: Checkpoint, clone: Clone, models: list[Definition], model_class: str, options: LoadOptions
) -> tuple[str, list[Remedy]]:
    """What the user must still say about the config of these classes, if anything, and the commands that run them."""
    calls = [call for model in models for call in candidates.config_calls(checkpoint, clone, model)]
    checkpoint = candidates.as_trained(checkpoint)
    weights = adapters.base_of(checkpoint.weights)
    shown = configs.shown_by(weights)
    settled = {*checkpoint.config, *checkpoint.arguments, *options.model_config, *shown}
    keys = trainer_flags.undetermined_keys(calls, settled, configs.has_experts(weights))
    # One with no default to print may yet show in the tensors, which only running the class can tell.
    keys = [key for key in keys if all(value.default is not ... for value in values_of(key, calls))]
    run_options: dict[str, Any] = {"model_class": model_class, "model_config": dict(options.model_config)}
    if options.assume or options.processor:  # They describe the stock architecture.
        run_options |= {"assume": {key: options.assume[key] for key in options.assume.keys() & {"tokenizer"}}}
        run_options |= {"processor": {}}
    code = tr("the clone's code") if model_class == AUTO else models[0].name
    when = tr("To run {code}, if that trained it", code=code)
    question = trainer_flags.question(calls, keys, not (checkpoint.config or options.model_config))
    if not question:
        return "", [Remedy(when, run_options)]
    return question, trainer_flags.remedies(calls, keys, shown, run_options, when)


def _assumptions(model_config: Mapping[str, Any]) -> dict[str, Any]:
    keys = {name: key for key, names in CONFIG_NAMES.items() for name in names}
    for name in model_config:
        if name not in keys:
            raise VlmevalError(
                "--model-config: the stock architecture takes no {name}.{hint} For a setting of your own class, add "
                "--model-class {auto}.",
                name=name,
                hint=suggestion(name, keys),
                auto=AUTO,
            )
    return {keys[name]: value for name, value in model_config.items()}


def _trainers_values(checkpoint: Checkpoint, options: LoadOptions) -> dict[str, Any]:
    """The unusual values that a trainer gave stock code, such as another RoPE base, if the checkpoint stores them.

    Other unusual values are refused. Even a literal may have been written after this checkpoint was trained.
    """
    layout = stock_layout(checkpoint)
    if not (checkpoint.clone and layout):
        return {}
    models = candidates.constructed(checkpoint, checkpoint.clone)
    calls = [call for model in models for call in config_calls_of(model, checkpoint.trainers)]
    if beyond := [key for key in _BEYOND_STOCK if any(key in call.values for call in calls)]:
        question, remedies = _remedies_to_run(checkpoint, checkpoint.clone, models, AUTO, options)
        raise NeedsOptions(
            tr("The trainer sets {beyond}. {question}", beyond=some(beyond), question=question).strip(),
            [*remedies, _IS_STOCK],
        )

    assumed_by_user = options.assume.keys() - {"context", "tokenizer"}
    usual = under_config_names({key: value for key, value in layout.assumed.items() if key not in assumed_by_user})
    literals = {key: value for key, value in trainer_flags.literals(calls).items() if not networks.is_inert(key)}
    unusual = [key for key in literals if usual.get(key, literals[key]) != literals[key]]
    kept = {key: literals[key] for key in unusual if all(call.values[key].stored for call in calls)}
    unusual = [key for key in unusual if key not in kept]
    keys = [key for key in trainer_flags.undetermined_keys(calls, (), bool(layout.experts)) if key in usual] + unusual
    is_described = assumed_by_user or (checkpoint.config and not checkpoint.borrowed_config)
    if question := trainer_flags.question(calls, keys, unlisted=not is_described):
        remedies = trainer_flags.remedies(calls, keys, {}, {"model_config": dict(options.model_config)})
        raise NeedsOptions(question, [*remedies, _IS_STOCK] if unusual or not keys else remedies)
    return kept


def _refuse_other_encoder(checkpoint: Checkpoint, options: LoadOptions) -> None:
    sees = any(name.startswith("vision_proj") for name in checkpoint.weights)
    others = [folder for folder in checkpoint.encoders if folder.name not in vision.FOLDERS]
    if sees and others and not options.vision_encoder:
        cause = tr("The trainer names the vision encoder {encoder}, which is not MiniMind-V's.", encoder=others[0])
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
            "{source} was saved with {foreign}, which the stock architecture would ignore. To run the code that reads "
            "it, name its class with --model-class FILE.py:CLASS.",
            [Remedy("If that changes nothing in the model", {"model_class": STOCK})],
            source=checkpoint.source,
            foreign=some(foreign),
        )
