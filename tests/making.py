"""Tiny models, tokenizers, pictures and data, made on the spot."""

import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WIDTH, LAYERS = 32, 2
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n\n</think>\n\n{% endif %}"
)
VLM_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {% for part in m.content %}"
    "{{ part.text if part.type == 'text' else 'PICTURE' }}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:{% endif %}"
)


def tokenizer(kind="T3", template=TEMPLATE, extra=(), **special):
    """Byte-level, with MiniMind's telltales: token 1, and `@` at 67 (T3) or 34. 中国 is one token."""
    marks = ["<unk>", "<s>", "</s>"] if kind == "T1" else ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    padding = [f"<|unused{number}|>" for number in range(33)]
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    merges = [("ä", "¸"), ("ä¸", "Ń"), ("å", "Ľ"), ("åĽ", "½"), ("ä¸Ń", "åĽ½"), ("Ġ", "t"), ("h", "e")]
    tokens = marks + (padding + alphabet if kind == "T3" else alphabet + padding) + [a + b for a, b in merges]
    backend = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, merges))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    made = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token=marks[0],
        bos_token=marks[1],
        eos_token=marks[2],
        model_input_names=["input_ids", "attention_mask"],
        extra_special_tokens=special,
    )
    made.add_tokens(list(extra), special_tokens=True)
    made.chat_template = template
    return made


VOCABULARY = 3 + 33 + 256 + 7


def minimind_weights(generation="3", experts=0, layers=LAYERS, seed=0):
    """A state dict as MiniMind saves it, under today's names."""
    random = torch.Generator().manual_seed(seed)
    size = WIDTH // 8
    shapes = {"model.embed_tokens": (VOCABULARY, WIDTH), "model.norm": (WIDTH,)}
    for index in range(layers):
        keys = size * (4 if generation == "3" else 2)
        layer = {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
        layer |= {f"self_attn.{name}_proj": (WIDTH if name in "qo" else keys, WIDTH) for name in "qkvo"}
        layer |= {"self_attn.q_norm": (size,), "self_attn.k_norm": (size,)} if generation == "3" else {}
        blocks = [f"mlp.experts.{number}" for number in range(experts)] or ["mlp"]
        if experts:
            layer["mlp.gate"] = (experts, WIDTH)
            blocks += ["mlp.shared_experts.0"] * (generation != "3")
        for block in blocks:
            layer |= {
                f"{block}.gate_proj": (48, WIDTH),
                f"{block}.up_proj": (48, WIDTH),
                f"{block}.down_proj": (WIDTH, 48),
            }
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    weights = {f"{n}.weight": torch.randn(s, generator=random) * 0.25 + (len(s) == 1) for n, s in shapes.items()}
    return weights | {"lm_head.weight": weights["model.embed_tokens.weight"].clone()}


def clone(folder, weights=None, kind="T3", name="full_sft_32.pth"):
    tokenizer(kind).save_pretrained(folder / "model")
    (folder / "out").mkdir(exist_ok=True)
    torch.save(minimind_weights() if weights is None else weights, folder / "out" / name)
    return folder / "out" / name


def projector(inputs=16):
    torch.manual_seed(1)
    nn = torch.nn
    layers = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
    return {f"vision_proj.mlp.{name}": tensor * 3 for name, tensor in layers.state_dict().items()}


def encoder(folder, patch=32, width=16):
    torch.manual_seed(2)
    sizes = {"hidden_size": width, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.SiglipVisionModel(
        transformers.SiglipVisionConfig(**sizes, image_size=256, patch_size=patch)
    ).save_pretrained(folder)
    preprocessing = {
        "size": {"height": 256, "width": 256},
        "resample": 2,
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing), encoding="utf-8")
    return folder


def vision_clone(folder, seed=0):
    encoder(folder / "model" / "siglip2-base-p32-256-ve")
    return clone(folder, minimind_weights(seed=seed) | projector(), name="sft_vlm_32.pth")


def march_clone(folder):
    """The variant with a SigLIP2 encoder, which takes any number of patches, and a projector that merges four."""
    torch.manual_seed(5)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    home = folder / "model" / "siglip2-base-p16-ve"
    transformers.Siglip2VisionModel(transformers.Siglip2VisionConfig(**sizes, num_patches=256)).save_pretrained(home)
    (home / "preprocessor_config.json").write_text(json.dumps({"max_num_patches": 256}), encoding="utf-8")
    nn = torch.nn
    layers = nn.Sequential(nn.Linear(4 * 16, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))
    weights = {f"vision_proj.mlp.{name}": tensor for name, tensor in layers.state_dict().items()}
    return clone(folder, minimind_weights() | weights, name="sft_vlm_32.pth")


def clip_clone(folder):
    """MiniMind2-V, whose encoder gives a class token before its 196 patches."""
    torch.manual_seed(6)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    home = folder / "model" / "vision_model" / "clip-vit-base-patch16"
    transformers.CLIPVisionModel(transformers.CLIPVisionConfig(**sizes, patch_size=16)).save_pretrained(home)
    (home / "preprocessor_config.json").write_text(json.dumps({"size": 224, "crop_size": 224}), encoding="utf-8")
    layer = torch.nn.Linear(16, WIDTH)
    weights = {f"vision_proj.vision_proj.0.{name}": tensor for name, tensor in layer.state_dict().items()}
    return clone(folder, minimind_weights("2") | weights, "T2", name="sft_vlm_32.pth")


def text_config(family, vocabulary=VOCABULARY, **options):
    sizes = {"vocab_size": vocabulary, "hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "initializer_range": 0.3}
    if family != "gpt2":
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 2048}
    return transformers.AutoConfig.for_model(family, **sizes | options)


def stock_model(folder, family="llama", **options):
    torch.manual_seed(3)
    transformers.AutoModelForCausalLM.from_config(text_config(family, **options)).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def _image_processor(family, **options):
    return (
        getattr(transformers, f"{family}ImageProcessorPil", None) or getattr(transformers, f"{family}ImageProcessor")
    )(**options)


def stock_vlm(folder, family):
    torch.manual_seed(4)
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    vision |= {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
    template = VLM_TEMPLATE.replace("PICTURE", "<start_of_image>" if family == "gemma3" else "<image>")
    if family == "gemma3":
        words = tokenizer(image_token="<image>", boi_token="<start_of_image>", eoi_token="<end_of_image>")
        images = _image_processor("Gemma3", size={"height": 32, "width": 32})
        processor = transformers.Gemma3Processor(images, words, chat_template=template, image_seq_length=4)
        options = {
            "mm_tokens_per_image": 4,
            "image_token_index": words.image_token_id,
            "boi_token_index": words.boi_token_id,
        }
    elif family == "llava":
        words, images = tokenizer(extra=["<image>"]), _image_processor("CLIP", size=32, crop_size=32)
        processor = transformers.LlavaProcessor(
            images,
            words,
            patch_size=8,
            vision_feature_select_strategy="default",
            chat_template=template,
            num_additional_image_tokens=1,
        )
        options = {"image_token_index": words.convert_tokens_to_ids("<image>"), "vision_feature_layer": -1}
    else:  # Idefics3, and SmolVLM, whose own processor needs torchvision and num2words.
        tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
        words = tokenizer(extra=["<image>", "<fake_token_around_image>", "<end_of_utterance>", "<global-img>", *tiles])
        images = _image_processor("Idefics3", size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
        processor = transformers.Idefics3Processor(images, words, image_seq_len=4, chat_template=template)
        options = {"image_token_id": words.convert_tokens_to_ids("<image>"), "scale_factor": 2, "pad_token_id": 0}
        if family == "smolvlm":  # transformers 5.20 wants a tile's tokens to be a multiple of the patch's size.
            vision["patch_size"] = options["scale_factor"] = 4
    text = text_config("gemma3_text" if family == "gemma3" else "llama", len(words)).to_dict()
    config = transformers.AutoConfig.for_model(family, text_config=text, vision_config=vision, **options)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    for name, parameter in model.named_parameters():
        if "mm_input_projection" in name:  # It starts as zeros.
            parameter.data.normal_()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def png(colour="red", size=(40, 30), format="PNG"):
    image, buffer = Image.new("RGB", size, colour), io.BytesIO()
    image.paste("white", (0, 0, size[0] // 3, size[1] // 2))
    image.save(buffer, format)
    return buffer.getvalue()


def jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def read_json(path):
    return json.loads(Path(path).read_bytes())


def copy_of(root, source, rows):
    """Put rows into a data root, where a task's source will find them."""
    path = root / source.repo / source.config / f"{source.split}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return root


def image_cell(colour="red"):
    return {"bytes": png(colour), "path": None}


COLOURS = ("red", "green", "blue", "yellow", "purple", "black", "orange")


def picture_questions(folder, count=7):
    rows = []
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        colour = COLOURS[index // 2 % len(COLOURS)]
        (folder / f"{colour}.png").write_bytes(png(colour))
        question = f"Question {index}: " + "what colour is it? " * (1 + index % 3)
        rows.append(
            {
                "id": f"q{index}",
                "image": f"{colour}.png",
                "question": question,
                "answer": colour,
                "category": "ab"[index % 2],
            }
        )
    return jsonl(folder / "pictures.jsonl", rows)


def choice_questions(folder, count=7):
    rows = [
        {
            "question": f"What is {n} + {n}?" + " Think." * (n % 4),
            "choices": [f"it is {2 * n}", "none", "猫"],
            "answer": "ABC"[n % 3],
        }
        for n in range(count)
    ]
    return jsonl(folder / "choices.jsonl", rows)


def pass_for_minimind():
    """MiniMind's are known by their whole vocabulary, which the tests' small ones cannot share."""
    from vlmeval.models.minimind import tokenizer as known

    for kind in ("T1", "T2", "T3"):
        made = tokenizer(kind)
        known._KINDS[made.convert_ids_to_tokens(1), known._fingerprint(made)] = kind
