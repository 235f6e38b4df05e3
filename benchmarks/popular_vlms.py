"""Rank 1 and 18 questions on one photograph, with random weights in the shapes of five popular VLMs.

Each has about its smallest release's widths, vocabulary and picture settings, and a fraction of both towers' layers.
LFM2-VL needs torchvision.
"""

import argparse
import statistics
import time
from pathlib import Path

import torch
import transformers
from PIL import Image

from vlmeval.data.pictures import encode
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Picture, Request
from vlmeval.settings import Settings

from common import ROUNDS, SMOL_LM

THINGS = "cat dog car bus chair table person bottle cup bowl knife clock book bench horse boat kite bed"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for part in m.content %}"
    "{% if part.type == 'image' %}PICTURE{% else %}{{ part.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def sizes(width: int, inner: int, layers: int, heads: int, **others: object) -> dict:
    named = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers}
    return named | {"num_attention_heads": heads} | others


def words(**special: str):
    return transformers.AutoTokenizer.from_pretrained(SMOL_LM, extra_special_tokens=special)


def qwen(third: bool) -> tuple:
    marks = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    marks |= {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    tokenizer = words(**{f"{name}_token": mark for name, mark in marks.items()})
    config = {f"{name}_token_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()}
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [24, 20, 20] if third else [16, 24, 24]}
    text = {"vocab_size": 151_936, "rope_parameters": rope}
    if third:  # 4 of 28 layers, and 3 of 24.
        config["text_config"] = sizes(2048, 6144, 4, 16, num_key_value_heads=8, head_dim=128, **text)
        vision = {"hidden_size": 1024, "intermediate_size": 4096, "depth": 3, "deepstack_visual_indexes": [1]}
    else:  # 4 of 36, and 4 of 32.
        config["text_config"] = sizes(2048, 11008, 4, 16, num_key_value_heads=2, **text)
        vision = {"hidden_size": 1280, "intermediate_size": 3420, "depth": 4, "fullatt_block_indexes": [3]}
    config["vision_config"] = vision | {"out_hidden_size": 2048}
    kind = transformers.Qwen3VLProcessor if third else transformers.Qwen2_5_VLProcessor
    videos = transformers.Qwen3VLVideoProcessor if third else transformers.Qwen2VLVideoProcessor
    processor = kind(transformers.Qwen2VLImageProcessor(patch_size=16 if third else 14), tokenizer, videos())
    return config, processor, "<|vision_start|><|image_pad|><|vision_end|>"


def gemma3() -> tuple:
    tokenizer = words(image_token="<image_soft_token>", boi_token="<start_of_image>", eoi_token="<end_of_image>")
    config = {  # 4 of 34 layers, and 3 of 27.
        "text_config": sizes(2560, 10240, 4, 8, num_key_value_heads=4, vocab_size=262_208, sliding_window=1024),
        "vision_config": sizes(1152, 4304, 3, 16, image_size=896, patch_size=14, vision_use_head=False),
        "image_token_index": tokenizer.image_token_id,
        "boi_token_index": tokenizer.boi_token_id,
    }
    images = transformers.Gemma3ImageProcessor(size={"height": 896, "width": 896})
    return config, transformers.Gemma3Processor(images, tokenizer), "<start_of_image>"


def internvl() -> tuple:
    marks = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<IMG_CONTEXT>"}
    tokenizer = words(video_token="<video>", **marks)
    config = {  # 2 of 24 layers in each.
        "text_config": sizes(896, 4864, 2, 14, num_key_value_heads=2, vocab_size=151_674, model_type="qwen2"),
        "vision_config": sizes(1024, 4096, 2, 16),
        "image_token_id": tokenizer.context_image_token_id,
    }
    images = transformers.GotOcr2ImageProcessor(size={"height": 448, "width": 448})
    videos = transformers.InternVLVideoProcessor()
    return config, transformers.InternVLProcessor(images, tokenizer, videos), "<IMG_CONTEXT>\n"


def lfm2_vl() -> tuple:
    marks = {"image_token": "<image>", "image_start_token": "<|image_start|>", "image_end_token": "<|image_end|>"}
    tokenizer = words(image_thumbnail="<|img_thumbnail|>", **marks)
    layers = ["conv", "conv", "full_attention", "conv"]
    config = {  # 4 of 16 layers, and 3 of 12.
        "text_config": sizes(1024, 6656, 4, 16, num_key_value_heads=8, layer_types=layers, model_type="lfm2"),
        "vision_config": sizes(768, 3072, 3, 12, vision_use_head=False, model_type="siglip2_vision_model"),
        "image_token_id": tokenizer.image_token_id,
    }
    return config, transformers.Lfm2VlProcessor(transformers.Lfm2VlImageProcessor(), tokenizer), "<image>"


FAMILIES = {
    "qwen2_5_vl": lambda: qwen(third=False),
    "qwen3_vl": lambda: qwen(third=True),
    "gemma3": gemma3,
    "internvl": internvl,
    "lfm2_vl": lfm2_vl,
}


def make(family: str, folder: Path) -> Path:
    if not (folder / "config.json").exists():
        settings, processor, picture = FAMILIES[family]()
        processor.chat_template = TEMPLATE.replace("PICTURE", picture)
        processor.save_pretrained(folder)
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, tie_word_embeddings=True, **settings)
        transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    return folder


def seconds(backend, questions: int, turn: int) -> float:
    """Each call has a picture of its own, so that nothing is left from the last."""
    photograph = Image.open(Path(__file__).parents[1] / "images/cat.jpg").resize((640, 480))
    photograph.putpixel((0, 0), (questions, turn, 0))
    content = encode(photograph)
    picture = Picture("photograph", lambda: content)
    requests = []
    for thing in THINGS.split()[:questions]:
        question = f"Is there a {thing} in the image?\nAnswer the question using a single word or phrase."
        requests.append(Request("loglikelihood", (Message("user", question, (picture,)),), True, ("yes", "no")))
    started = time.perf_counter()
    errors = [response.error for _, response in backend.answer(requests) if response.error]
    assert not errors, errors
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    given = parser.parse_args()
    for family in given.families:
        with open_model(make(family, given.work / family), Settings()) as backend:
            path = backend.execution()["path"]  # Its trial is the warm-up.
            rounds = [[seconds(backend, questions, turn) for questions in (1, 18)] for turn in range(ROUNDS)]
        one, all_of_them = map(statistics.median, zip(*rounds, strict=True))
        print(f"{family}: {one:.1f} and {all_of_them:.1f} s, {all_of_them / one:.2f}x ({path})", flush=True)


if __name__ == "__main__":
    main()
