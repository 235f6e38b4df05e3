"""Load any transformers causal LM or image-text-to-text model, from a folder or as a live object."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, some
from vlmeval.models import adapters, code, devices, loaded
from vlmeval.models.backend import ModelInfo
from vlmeval.models.checkpoints import hash_tensors
from vlmeval.models.custom_code.forward import CustomForward
from vlmeval.models.failures import explain
from vlmeval.models.files import hash_files, locate, read_config, unchanged, weight_files
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.minimind.layout import MINIMIND_2
from vlmeval.models.minimind.tokenizer import check_export, is_minimind, row_length
from vlmeval.models.processors import check_takes_prompts, load_processor
from vlmeval.options import LoadOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.records import content_hash

_FLOAT32_UP_TO = 2_500_000_000  # Bytes of weights. On a GPU a larger model keeps the precision it was saved in.


def load_folder(folder: Path, name: str, source: str, options: LoadOptions) -> LoadedModel:
    _refuse_minimind_options(options)
    if options.tokenizer and not isinstance(options.tokenizer, str | Path):
        raise VlmevalError("For a model in a folder, tokenizer= is a folder or hub id. Leave it out to use its own.")
    files = weight_files(folder)
    with unchanged([*files, *folder.glob("*config.json")]):  # We hash them, and transformers reads them again.
        return _load(folder, files, name, source, options)


def _load(folder: Path, files: list[Path], name: str, source: str, options: LoadOptions) -> LoadedModel:
    adapter = adapters.named_adapter(options)
    config = _config(folder, options)
    sees = _sees(config)
    text_folder = locate(options.tokenizer, "tokenizer", weights=False) if options.tokenizer else folder
    processor = load_processor(folder, config, options) if sees else None
    if processor and not options.tokenizer:
        tokenizer = processor.tokenizer
    else:
        tokenizer = loaded.load_tokenizer(text_folder, options.trust_remote_code)
    if processor:
        processor.tokenizer = tokenizer
    else:
        refuse_idle(options, Case.TEXT_ONLY)
    check_export(tokenizer, config, text_folder, options)

    hashes = _hash_folder(folder, files, sees)
    weight_bytes = sum(file.stat().st_size for file in files)
    network = _network(folder, config, sees, weight_bytes, options)
    detected = {}
    if adapter:
        adapter.apply(network)
        hashes |= adapter.hashes
        detected["LoRA"] = adapter.description
        name = adapters.name_with_adapter(name, options)
    return _assemble(network, tokenizer, processor, name, source, hashes, detected, options)


def _hash_folder(folder: Path, weights: list[Path], sees: bool) -> dict[str, str]:
    stored = read_config(folder / "config.json")
    # These two say how the model was saved, and not what it is.
    described = {key: value for key, value in stored.items() if key not in ("transformers_version", "_name_or_path")}
    hashes = {"weights": hash_files(weights), "config": content_hash(dict(sorted(described.items())), 16)}
    if (folder / "generation_config.json").is_file():  # It names end tokens.
        hashes["generation"] = hash_files([folder / "generation_config.json"])
    if sees:
        hashes["processor"] = hash_files(sorted(folder.glob("*processor_config.json")))
    return hashes


def adopt(network: Any, options: LoadOptions) -> LoadedModel:
    """Use the caller's model where it is, in the precision that it has."""
    _refuse_minimind_options(options)
    refuse_idle(options, Case.LIVE)
    sees = _sees(network.config)
    given = options.tokenizer or network.config.name_or_path
    if not given:
        raise VlmevalError("Pass the model's tokenizer, or for a VLM its processor, as tokenizer=.")
    if isinstance(given, str | Path):
        folder = locate(given, "tokenizer", weights=False)
        if sees:
            given = load_processor(folder, network.config, options)
        else:
            given = loaded.load_tokenizer(folder, options.trust_remote_code)
    if sees and not hasattr(given, "image_processor"):
        raise VlmevalError("This model sees pictures, so pass its processor as tokenizer=.")
    tokenizer = given.tokenizer if sees else given
    processor = given if sees else None
    name = Path(network.config.name_or_path).name or type(network).__name__
    hashes = {"weights": hash_tensors(network.state_dict()), "config": _hash_live_config(network.config)}
    if sees:
        check_takes_prompts(given, network.config)
        hashes["processor"] = content_hash(given.image_processor.to_json_string(), 16)
    return _assemble(network, tokenizer, processor, name, "a live model", hashes, {}, options, borrowed=True)


def _hash_live_config(config: Any) -> str:
    """Equal weights give other numbers under another RoPE or norm. Saving and training set the keys left out."""
    left_out = ("transformers_version", "_name_or_path", "architectures", "dtype", "torch_dtype", "use_cache")

    def described(values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: described(value) for key, value in values.items() if key not in left_out}

    return content_hash(described(json.loads(config.to_json_string(use_diff=False))), 16)


def _refuse_minimind_options(options: LoadOptions) -> None:
    refuse_idle(options, Case.TRANSFORMERS)
    if options.assume.keys() - {"tokenizer"}:
        raise VlmevalError("{flag} {refusal!t}", flag="--assume", refusal=Case.TRANSFORMERS.value)


def _config(folder: Path, options: LoadOptions) -> Any:
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(folder, trust_remote_code=options.trust_remote_code)
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise VlmevalError(
                "{folder} needs custom code. If you trust it, pass --trust-remote-code.", folder=folder
            ) from error
        raise VlmevalError(
            "{file} cannot be used: {cause}", file=folder / "config.json", cause=explain(error)
        ) from error


def _sees(config: Any) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as VLMS

    if config.is_encoder_decoder:
        raise VlmevalError(
            "{model_type} is an encoder-decoder model; only decoder-only models are supported.",
            model_type=config.model_type,
        )
    return config.model_type in VLMS or "AutoModelForImageTextToText" in (getattr(config, "auto_map", None) or {})


def _network(folder: Path, config: Any, sees: bool, weight_bytes: int, options: LoadOptions) -> Any:
    from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

    device = devices.choose_device(options.device)
    default_dtype = "float32" if device == "cpu" or weight_bytes <= _FLOAT32_UP_TO else "auto"
    dtype = options.dtype or default_dtype
    auto_class = AutoModelForImageTextToText if sees else AutoModelForCausalLM
    try:
        network, report = auto_class.from_pretrained(
            folder,
            config=config,
            dtype=getattr(torch, dtype, dtype),
            device_map="auto" if device == devices.SPLIT else None,
            output_loading_info=True,
            trust_remote_code=options.trust_remote_code,
            weights_only=True,
        )
    except Exception as error:
        raise VlmevalError(
            "The model in {folder} cannot be loaded: {cause}", folder=folder, cause=explain(error)
        ) from error
    _refuse_if_not_as_saved(folder, config, report)
    if device != devices.SPLIT:
        network = network.to(device)
    for tensor in (*network.parameters(), *network.buffers()):
        if tensor.device.type == "cpu":  # It may be a view of the file, and would change with it.
            tensor.data = tensor.data.clone()
    return network


def _refuse_if_not_as_saved(folder: Path, config: Any, report: dict[str, Any]) -> None:
    # transformers fills a missing tensor with random numbers, and drops the layers that the config leaves out.
    if missing := sorted(report["missing_keys"]):
        raise VlmevalError(
            "The weights in {folder} lack {missing}. Export the model again.", folder=folder, missing=some(missing)
        )
    if unused := sorted(name for name in report["unexpected_keys"] if name.endswith(".weight")):
        raise VlmevalError(
            "The config in {folder} has no place for {unused}. Export the model again.",
            folder=folder,
            unused=some(unused),
        )
    # It will also load an encoder such as BERT as a causal model, which then sees the tokens that it is to predict.
    causal = any(name.endswith(("CausalLM", "LMHeadModel", "Generation")) for name in config.architectures or [])
    if getattr(config, "is_decoder", None) is False and config.architectures and not causal:
        raise VlmevalError(
            "{folder} holds a {model_type} encoder, not a causal language model.",
            folder=folder,
            model_type=config.model_type,
        )


def _assemble(
    network: Any,
    tokenizer: Any,
    processor: Any,
    name: str,
    source: str,
    hashes: dict[str, str],
    detected: dict[str, Any],
    options: LoadOptions,
    borrowed: bool = False,
) -> LoadedModel:
    """The last steps, which are the same for a folder and for a live model."""
    rows = network.get_input_embeddings().weight.shape[0]
    if tokenizer.vocab_size > rows:
        raise VlmevalError(
            "The tokenizer has {vocab_size} tokens and the model {rows}; see --tokenizer.",
            vocab_size=tokenizer.vocab_size,
            rows=rows,
        )
    template = loaded.hash_template(processor) or loaded.hash_template(tokenizer)
    # Many base models ship a template too.
    base = processor is None and re.search(r"(?<![a-z])(base|pretrain(ed)?)(?![a-z])", name.lower())
    if base:
        stage = "base (by its name)"
    elif template:
        stage = "chat (it has a template)"
    else:
        stage = "base (it has no template)"
    if processor:  # Its class shows whether Pillow or torchvision resizes, and they differ slightly.
        detected = detected | {"image processor": type(processor.image_processor).__name__}
    if sources := code.sources_of(map(type, network.modules())):
        hashes = hashes | {"code": code.hash_code(sources)}
    if borrowed and (sources or _has_switches(network)):
        hashes = hashes | {"output": CustomForward(network, context=0).output_hash()}
    minimind = is_minimind(tokenizer)
    generation = None if "qwen3" in network.config.model_type else MINIMIND_2
    stop_ids = loaded.stop_ids(tokenizer, getattr(network.generation_config, "eos_token_id", None))
    info = ModelInfo(
        name=name,
        source=source,
        hashes=hashes
        | {"tokenizer": loaded.hash_tokenizer(tokenizer)}
        | loaded.hash_special_tokens(tokenizer, stop_ids),
        sees=processor is not None,
        chat=bool(template) and not base,
        template=template,
        context=loaded.context_length(_own_context(network.config.get_text_config(), tokenizer), options),
        settings=loaded.answer_settings(network, options),
        detected={
            "format": "transformers",
            "class": type(network).__name__,
            "parameters": network.num_parameters(),
            "vocabulary": rows,
            **detected,
        },
        assumed={"stage": stage},
        window=row_length(tokenizer, generation) if minimind else None,
    )
    model = LoadedModel(network, tokenizer, info, stop_ids, processor, borrowed=borrowed, minimind=minimind)
    if network.config.model_type == "paligemma":  # Its processor writes BOS after the pictures, and the text follows.
        return replace(model, picture_opening=lambda count: model.marker * count)
    if processor and network.config.model_type == "gemma3":  # In transformers 4, its image_token is the placeholder.
        return replace(model, custom_marker=str(processor.boi_token))
    return model


def _has_switches(network: Any) -> bool:
    """Hooks and peft's adapters change what a live model gives, and leave its weights as they are."""
    has_hooks = any(module._forward_hooks or module._forward_pre_hooks for module in network.modules())
    return has_hooks or hasattr(network, "peft_config")


def _own_context(config: Any, tokenizer: Any) -> int:
    """In lm-eval's order of preference."""
    for name in ("n_positions", "max_position_embeddings", "n_ctx"):
        if getattr(config, name, None):
            return int(getattr(config, name))
    # A tokenizer that names no limit reports a huge one.
    return int(tokenizer.model_max_length) if tokenizer.model_max_length < 1e9 else 2048
