"""Tiny random VLMs of the popular families, in folders laid out as the published ones are."""

import importlib.util
import json
import sys
from types import SimpleNamespace
from unittest import mock

import torch
import transformers

import making

HAS_TORCHVISION = importlib.util.find_spec("torchvision") is not None
OLD_TRANSFORMERS = transformers.__version__.startswith("4.")

_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_VISION |= {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
_SQUARE = {"height": 32, "width": 32}


def _write(folder, name, **settings):
    (folder / f"{name}.json").write_text(json.dumps(settings), encoding="utf-8")


def _template(folder, picture):
    _write(folder, "chat_template", chat_template=making.VLM_TEMPLATE.replace("PICTURE", picture))


def _text(family, words, **options):
    return making.text_config(family, len(words), **options).to_dict()


def _qwen(folder, family):
    marks = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    marks |= {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    words = making.tokenizer(template=None, extra=marks.values())
    _template(folder, "<|vision_start|><|image_pad|><|vision_end|>")
    vision = {"depth": 2, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "patch_size": 4}
    vision |= {"out_hidden_size": making.WIDTH, "initializer_range": 0.3}
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1]}
    text = {"vocab_size": len(words), "hidden_size": making.WIDTH, "intermediate_size": 48, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
    text |= {"bos_token_id": 1, "eos_token_id": 2, "rope_theta": 100.0, "rope_scaling": rope}
    images = {"patch_size": 4, "merge_size": 2, "temporal_patch_size": 2}
    if family == "qwen2_5_vl":
        vision |= {"window_size": 16, "fullatt_block_indexes": [1]}
        images |= {"min_pixels": 256, "max_pixels": 2048, "processor_class": "Qwen2_5_VLProcessor"}
        _write(folder, "preprocessor_config", **images, image_processor_type="Qwen2VLImageProcessor")
    else:
        vision |= {"num_position_embeddings": 16, "deepstack_visual_indexes": [0] if family == "qwen3_vl" else []}
        text["head_dim"] = 8
        images |= {"size": {"shortest_edge": 256, "longest_edge": 2048}, "processor_class": "Qwen3VLProcessor"}
        _write(folder, "preprocessor_config", **images, image_processor_type="Qwen2VLImageProcessorFast")
        _write(folder, "video_preprocessor_config", **images, video_processor_type="Qwen3VLVideoProcessor")
    if family == "qwen3_5":
        text |= {"layer_types": ["linear_attention", "full_attention"], "head_dim": 32}
        text |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
        text |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    ids = {f"{name}_token_id": words.convert_tokens_to_ids(mark) for name, mark in marks.items()}
    return words, {"text_config": text, "vision_config": vision, **ids}


def _internvl(folder, family):
    marks = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    words = making.tokenizer(template=None, video_token="<video>", **marks)
    _template(folder, "<IMG_CONTEXT>\n")
    images = {"size": _SQUARE, "crop_to_patches": False, "min_patches": 1, "max_patches": 4}
    _write(folder, "preprocessor_config", **images, image_processor_type="GotOcr2ImageProcessorFast")
    _write(folder, "video_preprocessor_config", size=_SQUARE, video_processor_type="InternVLVideoProcessor")
    _write(folder, "processor_config", image_seq_length=4, processor_class="InternVLProcessor")
    vision = _VISION | {"image_size": [32, 32], "patch_size": [8, 8]}
    options = {"image_token_id": words.context_image_token_id, "image_seq_length": 4}
    return words, {"text_config": _text("qwen2", words), "vision_config": vision, **options}


def _llava_onevision(folder, family):
    words = making.tokenizer(template=None, extra=["<image>", "<video>"])
    _template(folder, "<image>\n")
    grids = {"image_grid_pinpoints": [[32, 32], [32, 64], [64, 32], [64, 64]]}
    _write(folder, "preprocessor_config", size=_SQUARE, **grids, image_processor_type="LlavaOnevisionImageProcessor")
    _write(folder, "video_preprocessor_config", size=_SQUARE, video_processor_type="LlavaOnevisionVideoProcessor")
    settings = {"num_image_tokens": 16, "vision_feature_select_strategy": "full"}
    _write(folder, "processor_config", **settings, processor_class="LlavaOnevisionProcessor")
    vision = _VISION | {"model_type": "siglip_vision_model", "vision_use_head": False}
    ids = {f"{name}_token_index": words.convert_tokens_to_ids(f"<{name}>") for name in ("image", "video")}
    return words, {"text_config": _text("qwen2", words), "vision_config": vision, **grids, **ids}


def _lfm2_vl(folder, family):
    marks = {"image_token": "<image>", "image_start_token": "<|image_start|>", "image_end_token": "<|image_end|>"}
    words = making.tokenizer(template=None, image_thumbnail="<|img_thumbnail|>", **marks)
    _template(folder, "<image>")
    images = {"encoder_patch_size": 8, "tile_size": 32, "min_image_tokens": 2, "max_image_tokens": 8}
    _write(folder, "preprocessor_config", **images, image_processor_type="Lfm2VlImageProcessorFast")
    _write(folder, "processor_config", processor_class="Lfm2VlProcessor")
    text = _text("lfm2", words, layer_types=["conv", "full_attention"], block_auto_adjust_ff_dim=False)
    vision = _VISION | {"model_type": "siglip2_vision_model", "num_patches": 16, "vision_use_head": False}
    options = {"image_token_id": words.image_token_id, "projector_hidden_size": 16}
    return words, {"text_config": text, "vision_config": vision, **options}


def _smolvlm(folder, family):
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    marks = ["<image>", "<fake_token_around_image>", "<end_of_utterance>", "<global-img>", *tiles]
    words = making.tokenizer(template=None, extra=marks)
    _template(folder, "<image>")
    images = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 32}}
    images["video_sampling"] = {"fps": 1, "max_frames": 64, "video_size": {"longest_edge": 32}}
    _write(folder, "preprocessor_config", **images, image_processor_type="SmolVLMImageProcessor")
    _write(folder, "processor_config", image_seq_len=4, processor_class="SmolVLMProcessor")
    options = {"image_token_id": words.convert_tokens_to_ids("<image>"), "scale_factor": 4, "pad_token_id": 0}
    vision = _VISION | {"patch_size": 4}  # transformers 5.20 wants a tile's tokens to be a multiple of it.
    return words, {"text_config": _text("llama", words), "vision_config": vision, **options}


def _paligemma(folder, family):
    words = making.tokenizer(template=None, extra=["<image>"])
    images = {"size": _SQUARE, "image_seq_length": 16, "processor_class": "PaliGemmaProcessor"}
    _write(folder, "preprocessor_config", **images, image_processor_type="SiglipImageProcessor")
    vision = _VISION | {"model_type": "siglip_vision_model", "vision_use_head": False}
    options = {"image_token_index": words.convert_tokens_to_ids("<image>"), "projection_dim": making.WIDTH}
    return words, {"text_config": _text("gemma", words), "vision_config": vision, **options}


FAMILIES = {
    "qwen2_5_vl": _qwen,
    "qwen3_vl": _qwen,
    "qwen3_5": _qwen,
    "internvl": _internvl,
    "llava_onevision": _llava_onevision,
    "lfm2_vl": _lfm2_vl,
    "smolvlm": _smolvlm,
    "paligemma": _paligemma,
}


def vlm(folder, family):
    folder.mkdir(exist_ok=True)
    words, settings = FAMILIES[family](folder, family)
    words.save_pretrained(folder)
    torch.manual_seed(7)
    config = transformers.AutoConfig.for_model(family, **settings)
    network = transformers.AutoModelForImageTextToText.from_config(config)
    for parameter in network.parameters():
        if parameter.dim() == 2:  # Some families start so small that the picture would hardly count.
            parameter.data.normal_(std=0.3)
    network.save_pretrained(folder)
    # transformers 4 saves lfm2_vl under a name that it cannot load.
    _write(folder, "config", **making.read_json(folder / "config.json") | {"model_type": family})
    return folder


def captioner(folder, family, processor_class):
    """All of a folder but its weights, which are empty: it is to be refused before they are read."""
    transformers.AutoConfig.for_model(family).save_pretrained(folder)
    (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n", encoding="utf-8")
    _write(folder, "tokenizer_config", tokenizer_class="BertTokenizer")
    _write(folder, "preprocessor_config", image_processor_type="BlipImageProcessor", processor_class=processor_class)
    (folder / "model.safetensors").touch()
    return folder


def stock_processor(folder):
    """transformers' own. Without torchvision it is put together from its parts, around a dummy for videos."""
    if HAS_TORCHVISION or transformers.AutoConfig.from_pretrained(folder).model_type == "paligemma":
        return transformers.AutoProcessor.from_pretrained(folder)
    images = making.read_json(folder / "preprocessor_config.json")
    own = folder / "processor_config.json"
    settings = making.read_json(own) if own.exists() else {"processor_class": images["processor_class"]}
    kind = getattr(transformers, settings.pop("processor_class"))
    if kind.__name__ == "Qwen3VLProcessor":  # In version 4, the class that uses Pillow heeds only this spelling.
        images |= {"min_pixels": images["size"]["shortest_edge"], "max_pixels": images["size"]["longest_edge"]}
    name = images["image_processor_type"].removesuffix("Fast")
    image_class = getattr(transformers, name if OLD_TRANSFORMERS else f"{name}Pil")
    with (
        mock.patch.object(kind, "check_argument_for_proper_class"),
        mock.patch.object(sys.modules[kind.__module__], "num2words", str, create=True),
    ):
        return kind(
            image_processor=image_class.from_dict(images),
            tokenizer=transformers.AutoTokenizer.from_pretrained(folder),
            video_processor=SimpleNamespace(num_frames=None, fps=None),
            **making.read_json(folder / "chat_template.json"),
            **settings,
        )
