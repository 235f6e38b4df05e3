"""Make a `LoadedModel` of the user's own class: named with `--model-class`, trusted in an export, or live."""

import contextlib
import copy
import functools
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import torch

from vlmeval.errors import ItemError, VlmevalError, first_line
from vlmeval.languages import tr
from vlmeval.models import adapters, code, devices, loaded
from vlmeval.models.backend import ModelInfo
from vlmeval.models.checkpoints import Weights, hash_tensors, unwrap
from vlmeval.models.clone.config_calls import ConfigCall
from vlmeval.models.clone.finding import clone_around
from vlmeval.models.clone.trainers import trains_on_import
from vlmeval.models.custom_code import building, candidates, configs
from vlmeval.models.custom_code.building import Built
from vlmeval.models.custom_code.equivalent_stock import equivalent_of
from vlmeval.models.custom_code.forward import CustomForward, processor_of, random_picture
from vlmeval.models.custom_code.importing import importing
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.minimind import loader as minimind
from vlmeval.models.minimind import tokenizer as tokenizers
from vlmeval.models.minimind.vision import MARKER
from vlmeval.options import LoadOptions
from vlmeval.records import content_hash
from vlmeval.remedies import NeedsOptions, Remedy

_ASSUMED_CONTEXT = 2048


def load_class(
    checkpoint: minimind.Checkpoint, file: Path, name: str, options: LoadOptions, lifetime: contextlib.ExitStack
) -> LoadedModel:
    _refuse_stock_options(options)
    if not (checkpoint.clone and _name_in(checkpoint.clone.root, file) in checkpoint.clone.sources):
        checkpoint = checkpoint.within(clone_around(file.parent))
    built = make(checkpoint, file, name, options, lifetime)
    if built.refusal:
        raise built.refusal
    return _assemble(_adjusted(built, options), checkpoint, options)


def make(
    checkpoint: minimind.Checkpoint, file: Path, name: str, options: LoadOptions, lifetime: contextlib.ExitStack
) -> Built:
    calls = _config_calls(checkpoint, file, name)
    imported = lifetime.enter_context(importing(file, name))
    if adapters.lora_in(checkpoint.weights) and not (options.lora or options.lora_scale):
        with contextlib.suppress(VlmevalError):  # The class may have its own place for a LoRA.
            return building.build(imported, checkpoint, calls, options)
    weights, adapter = checkpoint.without_adapter(options)
    built = building.build(imported, replace(checkpoint, weights=weights), calls, options)
    return replace(built, adapter=adapter)


def _config_calls(checkpoint: minimind.Checkpoint, file: Path, name: str) -> list[ConfigCall]:
    clone = checkpoint.clone
    if clone is None or (inside := _name_in(clone.root, file)) not in clone.sources:
        return []
    if trains_on_import(clone, inside):
        raise VlmevalError(
            "Importing {file} would run its training. Move {name} to a file of its own, in model/.",
            file=file,
            name=name,
        )
    return [call for model in clone.defined(inside, name) for call in candidates.config_calls(checkpoint, clone, model)]


def _name_in(root: Path, file: Path) -> PurePosixPath:
    inside = Path(os.path.abspath(file))
    with contextlib.suppress(ValueError):
        inside = inside.relative_to(os.path.abspath(root))
    return PurePosixPath(inside.as_posix())


def adopt(network: Any, options: LoadOptions) -> LoadedModel:
    """A live model runs where it is. Only if it must be changed is it copied first."""
    _refuse_stock_options(options)
    built = Built(network, adapter=adapters.named_adapter(options))
    if must_change(network, options):
        if is_patched(network):
            raise VlmevalError("A live model with a LoRA on it is used as it is. Leave out lora=, dtype= and device=.")
        device = options.device or str(next(network.parameters()).device)
        dtype = options.dtype or ("float32" if len(_precisions(network)) > 1 else None)
        built = _adjusted(replace(built, network=_copy(network)), replace(options, device=device, dtype=dtype))
    checkpoint = minimind.Checkpoint({}, name=type(network).__name__)
    return _assemble(built, checkpoint, options)


def must_change(network: Any, options: LoadOptions) -> bool:
    """A model of mixed precisions runs only under its trainer's autocast, so it is made float32."""
    precisions = _precisions(network)
    is_cast = len(precisions) > 1 or options.dtype not in (None, *precisions)
    here = next(network.parameters()).device
    is_moved = options.device not in (None, devices.SPLIT, here.type, str(here))
    return bool(options.lora) or is_cast or is_moved


def is_patched(network: Any) -> bool:
    """MiniMind's LoRA replaces layers' `forward` by functions that, in a copy, would still call the original."""
    return any("forward" in vars(module) for module in network.modules())


def _precisions(network: Any) -> set[str]:
    parameters = (parameter for part in building.parts_of(network) for parameter in part.parameters())
    return {str(parameter.dtype).removeprefix("torch.") for parameter in parameters if parameter.is_floating_point()}


def _copy(network: Any) -> Any:
    """A training step leaves results on some layers, such as an MoE's auxiliary loss, which torch refuses to copy."""
    kept = [value for module in network.modules() for value in vars(module).values() if torch.is_tensor(value)]
    return copy.deepcopy(network, {id(value): value.detach() for value in kept if not value.is_leaf}).eval()


def has_stock_options(options: LoadOptions) -> bool:
    """Whether they describe the stock architecture, and so mean nothing to a model's own code."""
    return bool(options.assume.keys() - {"tokenizer"} or options.processor)


def _refuse_stock_options(options: LoadOptions) -> None:
    if has_stock_options(options):
        raise VlmevalError("--assume and --processor do not reach a model's own code. Use --model-config KEY=VALUE.")


def _adjusted(built: Built, options: LoadOptions) -> Built:
    """With its adapter merged, on its device and in its precision."""
    if built.adapter:
        built.adapter.apply(built.network)
    device = devices.one_device(options.device)
    # Not `to(dtype)`, which would also strip the imaginary part from a table of rotations.
    casts = {"float32": "float", "float16": "half", "bfloat16": "bfloat16"}
    for module in building.parts_of(built.network):
        if options.dtype:  # First, as it may fit on the device only then.
            getattr(module, casts[options.dtype])()
        module.to(device)
    return built


def _assemble(built: Built, checkpoint: minimind.Checkpoint, options: LoadOptions) -> LoadedModel:
    network = built.network
    if built.imported:  # The tokenizer and the encoder may lie beside the class.
        checkpoint = replace(checkpoint, roots=[*checkpoint.roots, built.imported.root])
    weights = {name: tensor.detach().cpu() for name, tensor in unwrap(network.state_dict()).items()}
    settings = {**built.values, **configs.settings_of(network)}
    own_context = configs.context_of(settings)
    context = loaded.context_length(own_context or options.max_length or _ASSUMED_CONTEXT, options)
    placeholders = _placeholders(network, settings, weights)
    forward = CustomForward(network, context, placeholders)
    try:
        vocabulary = forward.vocabulary
    except Exception as error:
        raise VlmevalError(
            "{kind}(input_ids) fails: {exception}: {error}.",
            kind=type(network).__name__,
            exception=type(error).__name__,
            error=first_line(error),
        ) from error
    if forward.sees:
        _check_pictures(built, forward, settings, options)

    as_stock = replace(checkpoint, weights=weights, config=settings, arguments={})
    layout = minimind.stock_layout(as_stock)
    generation = layout.generation if layout else None
    named = checkpoint.tokenizers  # Changed code may have one generation's tensors and another's tokenizer.
    expected = None if named and not options.tokenizer else generation
    tokenizer, origin = tokenizers.find(expected, vocabulary, checkpoint.roots, options, named)
    is_minimind = not checkpoint.generic_export or tokenizers.is_minimind(tokenizer)
    base = not forward.sees and _is_base(checkpoint.name, is_minimind)
    template = loaded.hash_template(tokenizer)
    assumed: dict[str, Any] = {"stage": "base (by its name)" if base else "chat (by its name)"}
    if not configs.context_of({**checkpoint.config, **options.model_config}):
        assumed["context"] = context
    detected = {"format": checkpoint.format, **_describe(built, forward)}
    detected["tokenizer"] = f"{tokenizers.kind_of(tokenizer)} from {origin}"
    hashes = _hashes(built, weights, settings) | {"tokenizer": loaded.hash_tokenizer(tokenizer)}
    if built.imported is None:
        hashes["output"] = forward.output_hash()
    stop_ids = loaded.stop_ids(tokenizer, checkpoint.end_tokens)
    info = ModelInfo(
        name=adapters.name_with_adapter(checkpoint.name, options),
        source=checkpoint.source,
        hashes=hashes | loaded.hash_special_tokens(tokenizer, stop_ids),
        sees=forward.sees,
        chat=bool(template) and not base,
        template=template,
        context=context,
        settings=loaded.answer_settings(forward, options),
        detected=detected | dict(checkpoint.progress),
        assumed=assumed,
        window=tokenizers.row_length(tokenizer, generation) if is_minimind else None,
    )

    stock_options = replace(
        options,
        tokenizer=copy.deepcopy(tokenizer),
        vision_encoder=built.encoder_folder or options.vision_encoder,
        device=str(forward.device),
        lora=None,
        lora_scale=None,
    )
    if forward.sees:
        tokenizer.add_tokens([MARKER], special_tokens=True)
    custom = LoadedModel(
        forward,
        tokenizer,
        info,
        stop_ids,
        minimind=is_minimind,
        custom_marker=MARKER if forward.sees else "",
        picture_opening=(lambda count: MARKER * count) if placeholders == [] else None,
        picture_last=minimind.is_omni(weights),
    )
    if generation is None or (forward.sees and not _has_encoder_nearby(stock_options, checkpoint)):
        return custom
    return replace(custom, find_equivalent=functools.partial(equivalent_of, custom, as_stock, stock_options))


def _check_pictures(built: Built, forward: CustomForward, settings: Mapping[str, Any], options: LoadOptions) -> None:
    """Refuse a model that cannot be given a picture, or that does not put it where its config says."""
    name = type(built.network).__name__
    try:
        forward.picture_inputs([random_picture(0)])
    except ItemError as error:
        raise VlmevalError(
            "{error} {name} must take pixel_values, and either put pictures in front of the text, or in the place of "
            "the tokens that its config names as image_ids.",
            error=error,
            name=name,
        ) from error
    if forward.placeholders and forward.puts_pictures_in_front() and "image_ids" not in options.model_config:
        ids = settings["image_ids"]
        remedies = [
            Remedy("If its texts had no such tokens", {"model_config": {**options.model_config, "image_ids": []}}),
            Remedy("If they had", {"model_config": {**options.model_config, "image_ids": ids}}),
        ]
        cause = tr("{name} puts pictures in front of the text, yet its config has image_ids={ids}.", name=name, ids=ids)
        raise NeedsOptions(cause, remedies if built.imported else [])


def _is_base(name: str, is_minimind: bool) -> bool:
    """Among MiniMind's forks, "base" names a size or a baseline as often as a stage."""
    pattern = "pretrain" if is_minimind else "pretrain|(?<![a-z])base(?![a-z])"
    return re.search(pattern, name.lower()) is not None


def _describe(built: Built, forward: CustomForward) -> dict[str, Any]:
    trained = [tensor for name, tensor in built.network.named_parameters() if not name.startswith("vision_encoder.")]
    vision = f"{len(forward.placeholders)} tokens a picture" if forward.placeholders else "in front of the text"
    described = {
        "class": f"{type(built.network).__name__} from {built.imported.file if built.imported else 'its own code'}",
        "parameters": sum(tensor.numel() for tensor in trained),
        "vocabulary": forward.vocabulary,
        "config": " ".join(f"{key}={value}" for key, value in built.values.items()),
        "LoRA": built.adapter.description if built.adapter else "",
        "vision": vision if forward.sees else "",
        "encoder": str(built.encoder_folder or ""),
    }
    return {key: value for key, value in described.items() if value}


def _has_encoder_nearby(options: LoadOptions, checkpoint: minimind.Checkpoint) -> bool:
    """An equivalent stock model is not worth a download."""
    if options.vision_encoder:
        return True
    return any(any(root.glob("model/**/preprocessor_config.json")) for root in checkpoint.roots)


def _placeholders(network: Any, settings: Mapping[str, Any], weights: Weights) -> list[int] | None:
    """The tokens that stand for a picture, as MiniMind-V's configs give them: all 196, or one and a count.

    None if it does not see.
    """
    if processor_of(network) is None:
        if not any(name.startswith("vision_proj") for name in weights):
            return None
        raise VlmevalError(
            "{kind} has a projector but no .processor, so it did not load its vision encoder. Check --vision-encoder.",
            kind=type(network).__name__,
        )
    tokens = settings.get("image_ids") or []
    return list(tokens) if len(tokens) > 1 else list(tokens) * settings.get("image_token_len", 1)


def _hashes(built: Built, weights: Weights, settings: Mapping[str, Any]) -> dict[str, str]:
    """Of the tensors as they run, so an adapter and the encoder are among them."""
    network = built.network
    config = getattr(network, "config", None)
    sources = built.imported.sources if built.imported else []
    sources = sources or code.sources_of([type(config), *map(type, network.modules())])
    tensors = {building.unnested(name): tensor for name, tensor in weights.items()}
    encoder = getattr(network, "vision_encoder", None)
    if isinstance(encoder, torch.nn.Module) and not any(name.startswith("vision_encoder.") for name in tensors):
        tensors |= {f"vision_encoder.{name}": tensor for name, tensor in encoder.state_dict().items()}  # MiniMind-O's.
    hashes = {
        "weights": hash_tensors(tensors),
        "code": content_hash([type(network).__name__, code.hash_code(sources)], 16),
        "config": content_hash(dict(sorted(settings.items())), 16),
    }
    if encoder_settings := configs.settings_of(encoder):
        hashes["encoder config"] = content_hash(dict(sorted(encoder_settings.items())), 16)
    processor = processor_of(network)
    image_processor = getattr(processor, "image_processor", processor)
    if hasattr(image_processor, "to_json_string"):
        hashes["processor"] = content_hash(image_processor.to_json_string(), 16)
    return hashes
