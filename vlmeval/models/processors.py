"""Load a VLM's processor without the packages that only videos need, and apply `--processor` to it."""

import contextlib
import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError, suggestion
from vlmeval.languages import tr
from vlmeval.models.failures import explain
from vlmeval.options import LoadOptions

_PIXEL_LIMITS = {"min_pixels": "shortest_edge", "max_pixels": "longest_edge"}
"""Qwen's limits on a picture's area, and the keys of `size` that mean the same."""


def load_processor(folder: Path, config: Any, options: LoadOptions) -> Any:
    try:
        processor = _load(folder, config, options.trust_remote_code)
        check_takes_prompts(processor, config)
        _apply(processor, dict(options.processor))
    except VlmevalError:
        raise
    except Exception as error:
        raise VlmevalError(
            "The processor in {folder} cannot be loaded: {cause}", folder=folder, cause=explain(error)
        ) from error
    return processor


def check_takes_prompts(processor: Any, config: Any) -> None:
    """We put a picture where a marker or a chat template says. Captioners such as BLIP and GIT have neither."""
    if not hasattr(processor, "image_processor"):
        raise VlmevalError(
            "This {model_type} model sees pictures, but has no image processor (preprocessor_config.json). Save its "
            "processor beside it.",
            model_type=config.model_type,
        )
    has_template = processor.chat_template or getattr(processor.tokenizer, "chat_template", None)
    has_place = has_template or hasattr(processor, "image_token")
    # BLIP-2 and InstructBLIP have a marker, but write it themselves and take none from the prompt.
    if not has_place or hasattr(processor, "num_query_tokens"):
        raise VlmevalError(
            "{model_type} models are not supported: their processor takes no picture at a place in the prompt. Make "
            "the replies with the model's own code, and pass them to `vlmeval score`.",
            model_type=config.model_type,
        )


def _load(folder: Path, config: Any, trust_remote_code: bool) -> Any:
    from transformers import AutoProcessor

    try:
        return AutoProcessor.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except (ImportError, ValueError):  # Either may stand for a missing package.
        stock = _stock_class(folder, config, trust_remote_code)
        if stock is None or "video_processor" not in inspect.signature(stock.__init__).parameters:
            raise
    processor = _load_without_video(stock, folder, trust_remote_code)
    _restore_pixel_limits(processor, folder)
    return processor


def _stock_class(folder: Path, config: Any, trust_remote_code: bool) -> Any:
    """The class that AutoProcessor chooses, or None if that may be the folder's own."""
    import transformers

    names = ("processor_config.json", "preprocessor_config.json", "tokenizer_config.json", "config.json")
    stored = [json.loads((folder / name).read_bytes()) for name in names if (folder / name).is_file()]
    if trust_remote_code and any("AutoProcessor" in settings.get("auto_map", ()) for settings in stored):
        return None
    for settings in stored:
        if settings.get("processor_class"):
            return getattr(transformers, settings["processor_class"], None)
    return transformers.PROCESSOR_MAPPING.get(type(config), None)


class _NoVideo(dict[str, Any]):
    """Stands in for a video processor, all of which need torchvision. We never pass a video.

    It is a dict because a processor writes its parts as JSON for the log.
    """

    # SmolVLM reads these two whenever it applies its chat template.
    num_frames = None
    fps = None

    @classmethod
    def from_pretrained(cls, *_: Any, **__: Any) -> "_NoVideo":
        return cls()


def _load_without_video(stock: Any, folder: Path, trust_remote_code: bool) -> Any:
    def find_class(name: str) -> Any:
        return _NoVideo if "VideoProcessor" in name else stock.get_possibly_dynamic_module(name)

    # transformers checks each part against the class that this method finds. Up to 5.20 it also loads the part from
    # there, if the processor names its class.
    members = {
        "get_possibly_dynamic_module": staticmethod(find_class),
        "video_processor_class": "AutoVideoProcessor",
        "__module__": stock.__module__,
    }
    for_pictures: Any = type(stock.__name__, (stock,), members)
    with _without_num2words(sys.modules[stock.__module__]):
        return for_pictures.from_pretrained(folder, video_processor=_NoVideo(), trust_remote_code=trust_remote_code)


@contextlib.contextmanager
def _without_num2words(module: Any) -> Iterator[None]:
    """SmolVLM's processor will not be made without num2words, which only spells out a video's count of frames."""
    missing = getattr(module, "num2words", True) is None
    if missing:
        module.num2words = _NoVideo
    try:
        yield
    finally:
        if missing:
            module.num2words = None


def _restore_pixel_limits(processor: Any, folder: Path) -> None:
    """Without torchvision, transformers 4 drops Qwen's stored `size` for its defaults, and Qwen3-VL stores no other."""
    images = processor.image_processor
    if not _is_qwen(images):
        return
    stored, _ = images.get_image_processor_dict(folder)
    size = stored.get("size") or {}
    limits = {limit: stored.get(limit) or size.get(edge) for limit, edge in _PIXEL_LIMITS.items()}
    processor.image_processor = reconfigure(images, {limit: value for limit, value in limits.items() if value})


def _apply(processor: Any, options: dict[str, Any]) -> None:
    """Reconfigure the image processor, and see that nothing overrules it when the processor calls it."""
    processor.image_processor = reconfigure(processor.image_processor, options)
    fixed = _passed_on_each_call(processor)
    for key, value in options.items():
        if key in fixed and fixed[key] != value:
            hint = tr(" For one tile a picture, use max_patches=1.") if key == "crop_to_patches" else ""
            raise VlmevalError(
                "--processor {key} would do nothing: this processor always uses {fixed}.{hint}",
                key=key,
                fixed=fixed[key],
                hint=hint,
            )
        # A processor that was loaded with a setting and then saved has it among its tokenizer's too, where it wins.
        processor.tokenizer.init_kwargs.pop(key, None)


def _passed_on_each_call(processor: Any) -> dict[str, Any]:
    """Newer processors hold these settings themselves, and older ones in a class beside them."""
    kind = type(processor)
    namespace = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    beside = namespace.get(f"{kind.__name__}Kwargs")
    older = getattr(beside, "_defaults", {}).get("images_kwargs", {})
    return {**getattr(processor, "images_kwargs", {}), **older}


def reconfigure(image_processor: Any, options: dict[str, Any]) -> Any:
    """Apply `--processor`. transformers would accept a misspelt key and ignore it."""
    if not options:
        return image_processor
    current = image_processor.to_dict()
    limits = list(_PIXEL_LIMITS) if _is_qwen(image_processor) else []
    for key, value in options.items():
        if not hasattr(image_processor, key) and key not in limits:
            known = sorted({*current, *limits})
            hint = suggestion(key, known) or tr(" It has: {names}.", names=", ".join(known))
            raise VlmevalError("The image processor has no setting {key}.{hint}", key=key, hint=hint)
        if isinstance(current.get(key), bool) and not isinstance(value, bool):
            raise VlmevalError("--processor {key} must be true or false, not {value!r}.", key=key, value=value)
    settings = current | options
    if limits:
        settings |= _pixel_limits(current["size"], options)
    return type(image_processor).from_dict(settings)


def _is_qwen(image_processor: Any) -> bool:
    """All of Qwen's VLMs share this class, which has a suffix for each backend."""
    return type(image_processor).__name__.startswith("Qwen2VLImageProcessor")


def _pixel_limits(size: dict[str, int], options: dict[str, Any]) -> dict[str, Any]:
    """The limits in both spellings, since which of them is heeded depends on the version of transformers."""
    chosen = options.get("size", {})
    if not isinstance(chosen, dict) or chosen.keys() - _PIXEL_LIMITS.values():
        raise VlmevalError("This image processor keeps a picture's shape. Set --processor min_pixels and max_pixels.")
    size = size | chosen
    limits = {limit: options.get(limit, size[edge]) for limit, edge in _PIXEL_LIMITS.items()}
    for limit, value in limits.items():
        if type(value) is not int or value < 1:
            raise VlmevalError(
                "--processor {limit} must be a whole number of pixels, such as 200704, not {value!r}.",
                limit=limit,
                value=value,
            )
    if limits["min_pixels"] > limits["max_pixels"]:  # Small pictures would be enlarged beyond the maximum.
        raise VlmevalError(
            "min_pixels ({least}) is more than max_pixels ({most}). Set both with --processor.",
            least=limits["min_pixels"],
            most=limits["max_pixels"],
        )
    return limits | {"size": {edge: limits[limit] for limit, edge in _PIXEL_LIMITS.items()}}
