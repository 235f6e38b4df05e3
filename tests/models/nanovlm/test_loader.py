import io
import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from tokenizers import processors
from torch.nn import functional as F

from vlmeval import Picture, VlmevalError
from vlmeval.models.local.vision_checks import check_vision
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.settings import Settings

import making
from harness import ask, generate, in_order, info, rank

BASE = making.VOCABULARY
IMAGE = {"image_token": "<|image|>"}
OVERVIEW = {"global_image_token": "<|all|>"}
TILES = {f"r{row}c{column}": f"<tile {row} {column}>" for row in (1, 2, 3) for column in (1, 2, 3)}
TEMPLATE = (
    "{% for turn in messages %}[{{ turn.role }}]{{ turn.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
FIRST = {
    "vit_hidden_dim": 12,
    "vit_inter_dim": 20,
    "vit_patch_size": 4,
    "vit_img_size": 16,
    "vit_n_heads": 2,
    "vit_n_blocks": 2,
    "vit_ln_eps": 1e-2,
    "vit_cls_flag": False,
    "lm_hidden_dim": 32,
    "lm_inter_dim": 24,
    "lm_rms_eps": 1e-2,
    "lm_re_base": 100,
    "lm_max_position_embeddings": 256,
    "lm_vocab_size": BASE,
    "lm_n_heads": 4,
    "lm_n_kv_heads": 2,
    "lm_n_blocks": 2,
    "lm_attn_scaling": 1.0,
    "lm_use_tokens": False,
    "lm_tie_weights": True,
    "lm_dropout": 0.1,
    "mp_pixel_shuffle_factor": 2,
}
TOKEN = FIRST | {
    "lm_base_vocab_size": BASE,
    "lm_vocab_size": BASE + 11,
    "mp_image_token_length": 4,
    "vlm_extra_tokens": IMAGE,
}
CHAT = TOKEN | {"lm_chat_template": TEMPLATE}
TILED = CHAT | {"max_img_size": 48, "vlm_extra_tokens": IMAGE | TILES}
CURRENT = TILED | {"vlm_extra_tokens": IMAGE | OVERVIEW | TILES, "resize_to_max_side_len": True}
UNUSUAL = CURRENT | {"resize_to_max_side_len": False, "lm_tie_weights": False, "lm_attn_scaling": 1.3}


def save(folder, config=CURRENT, tokenizer=None):
    shapes = {
        "decoder.head.weight": (config["lm_vocab_size"], 32),
        "decoder.norm.weight": (32,),
        "MP.proj.weight": (32, 48),
        "vision_encoder.patch_embedding.position_embedding": (1, 16, 12),
    }
    if not config["lm_tie_weights"]:
        shapes["decoder.token_embedding.weight"] = shapes["decoder.head.weight"]
    biased = {"patch_embedding.conv": (12, 3, 4, 4), "layer_norm": (12,)}
    language = {"attn.q_proj": (32, 32), "attn.k_proj": (16, 32), "attn.v_proj": (16, 32), "attn.out_proj": (32, 32)}
    language |= {"mlp.gate_proj": (24, 32), "mlp.up_proj": (24, 32), "mlp.down_proj": (32, 24)}
    language |= {"norm1": (32,), "norm2": (32,)}
    vision = {"attn.qkv_proj": (36, 12), "attn.out_proj": (12, 12), "mlp.fc1": (20, 12), "mlp.fc2": (12, 20)}
    vision |= {"ln1": (12,), "ln2": (12,)}
    for block in range(2):
        shapes |= {f"decoder.blocks.{block}.{name}.weight": shape for name, shape in language.items()}
        biased |= {f"blocks.{block}.{name}": shape for name, shape in vision.items()}
    for name, shape in biased.items():
        shapes[f"vision_encoder.{name}.weight"] = shape
        shapes[f"vision_encoder.{name}.bias"] = shape[:1]

    generator = torch.Generator().manual_seed(0)
    weights = {name: 0.3 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    for name, tensor in weights.items():
        if tensor.ndim == 1 and name.endswith("weight"):
            tensor += 1
    weights["decoder.rotary_embd.inv_freq"] = torch.tensor([1, 0.4, 0.1, 0.02])  # Not those of lm_re_base.
    (tokenizer or making.tokenizer()).save_pretrained(folder / "words")
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | {"lm_tokenizer": str(folder / "words")}), "utf-8")
    return folder


def edit(folder, **changes):
    """Change the config. None removes a key."""
    config = making.read_json(folder / "config.json") | changes
    kept = {key: value for key, value in config.items() if value is not None}
    (folder / "config.json").write_text(json.dumps(kept), "utf-8")


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


def shown(*images):
    pictures = []
    for image in images:
        buffer = io.BytesIO()
        image.save(buffer, "PNG")
        pictures.append(Picture(str(image.size), buffer.getvalue))
    return tuple(pictures)


class ByHand:
    """The model in plain torch, on the tensors as they are saved."""

    def __init__(self, folder):
        self.config = making.read_json(folder / "config.json")
        self.weights = load_file(folder / "model.safetensors")
        self.table = self.weights.get("decoder.token_embedding.weight", self.weights["decoder.head.weight"])
        self.tokenizer = making.tokenizer()

    def text(self, text):
        return self.table[self.tokenizer.encode(text)]

    def label(self, key):
        return self.table[BASE + list(self.config["vlm_extra_tokens"]).index(key)][None]

    def picture(self, image, grid):
        def tensor(size, resampling):
            return torch.tensor(np.array(image.resize(size, resampling))).movedim(2, 0) / 255

        if not grid:
            return self.square(tensor((16, 16), Image.Resampling.BILINEAR))
        whole = tensor((16 * grid[0], 16 * grid[1]), Image.Resampling.BICUBIC)
        rows = []
        if "global_image_token" in self.config["vlm_extra_tokens"]:
            small = F.interpolate(whole[None], 16, mode="bilinear", antialias=True)[0]
            rows += [self.label("global_image_token"), self.square(small)]
            if grid == (1, 1):
                return torch.cat(rows)
        for row, strip in enumerate(whole.split(16, 1), 1):
            for column, tile in enumerate(strip.split(16, 2), 1):
                rows += [self.label(f"r{row}c{column}"), self.square(tile)]
        return torch.cat(rows)

    def square(self, pixels):
        def pair(name):
            return self.weights[f"vision_encoder.{name}.weight"], self.weights[f"vision_encoder.{name}.bias"]

        def norm(rows, name):
            return F.layer_norm(rows, (12,), *pair(name), eps=1e-2)

        rows = F.conv2d(pixels, *pair("patch_embedding.conv"), stride=4).flatten(1).T
        rows = rows + self.weights["vision_encoder.patch_embedding.position_embedding"][0]
        for block in ("blocks.0.", "blocks.1."):
            fused = F.linear(norm(rows, block + "ln1"), *pair(block + "attn.qkv_proj"))
            mixed = F.scaled_dot_product_attention(*fused.view(16, 3, 2, 6).permute(1, 2, 0, 3))
            rows = rows + F.linear(mixed.transpose(0, 1).flatten(1), *pair(block + "attn.out_proj"))
            inner = F.linear(norm(rows, block + "ln2"), *pair(block + "mlp.fc1"))
            rows = rows + F.linear(F.gelu(inner, approximate="tanh"), *pair(block + "mlp.fc2"))
        blocks = norm(rows, "layer_norm")[torch.tensor([[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]])]
        return F.linear(blocks.flatten(1), self.weights["MP.proj.weight"])

    def logprobs(self, rows):
        angles = torch.arange(len(rows))[:, None] * self.weights["decoder.rotary_embd.inv_freq"]
        turns = self.config["lm_attn_scaling"] * torch.exp(1j * angles)

        def linear(rows, name):
            return F.linear(rows, self.weights[f"decoder.{name}.weight"])

        def norm(rows, name):
            return F.rms_norm(rows, (32,), self.weights[f"decoder.{name}.weight"], eps=1e-2)

        def heads(rows):
            split = rows.unflatten(1, (-1, 8)).transpose(0, 1)
            return split.repeat_interleave(4 // len(split), 0)

        def turned(rows):
            pairs = torch.complex(*rows.chunk(2, -1)) * turns
            return torch.cat([pairs.real, pairs.imag], -1)

        for block in ("blocks.0.", "blocks.1."):
            normed = norm(rows, block + "norm1")
            query, key, value = (heads(linear(normed, f"{block}attn.{part}_proj")) for part in "qkv")
            mixed = F.scaled_dot_product_attention(turned(query), turned(key), value, is_causal=True)
            rows = rows + linear(mixed.transpose(0, 1).flatten(1), block + "attn.out_proj")
            normed = norm(rows, block + "norm2")
            inner = F.silu(linear(normed, block + "mlp.gate_proj")) * linear(normed, block + "mlp.up_proj")
            rows = rows + linear(inner, block + "mlp.down_proj")
        return linear(norm(rows, "norm"), "head").log_softmax(1)

    def likelihood(self, prompt, ending):
        ids = self.tokenizer.encode(ending)
        table = self.logprobs(torch.cat([prompt, self.table[ids]]))[len(prompt) - 1 :]
        return pytest.approx(sum(float(table[at, token]) for at, token in enumerate(ids)), abs=2e-4)

    def greedy(self, prompt, count=6):
        ids = []
        while len(ids) < count and self.tokenizer.eos_token_id not in ids:
            ids.append(int(self.logprobs(torch.cat([prompt, self.table[ids]]))[-1].argmax()))
        return self.tokenizer.decode([token for token in ids if token < BASE], skip_special_tokens=True)

    def prompt(self, *pictures):
        if "lm_chat_template" not in self.config:
            return torch.cat([*pictures, self.text("Question: Why? Answer:")])
        return torch.cat([self.text("[user]"), *pictures, self.text("Why?<|im_end|>[assistant]")])


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(
    ("config", "generation", "grids"),
    [
        (CURRENT, "September", {(10, 10): (3, 3), (70, 30): (3, 2), (9, 40): (1, 3)}),
        (UNUSUAL, "September", {(10, 10): (1, 1), (20, 9): (2, 1), (60, 100): (2, 3)}),
        (TILED, "July", {(10, 10): (1, 1), (70, 30): (3, 2)}),
        (CHAT, "June", {(16, 16): None, (70, 30): None}),
        (TOKEN, "v0.2", {(70, 30): None}),
        (FIRST, "v0.1", {(9, 40): None}),
    ],
)
def test_each_generation_answers_as_by_hand(tmp_path, config, generation, grids, plain):
    hand = ByHand(save(tmp_path, config))
    with open_model(tmp_path, Settings(plain=plain)) as backend:
        assert generation in backend.info.detected["generation"]
        assert (backend.execution()["path"] == "shared") != plain
        for size, grid in grids.items():
            pictures = shown(noise(*size))
            requests = [rank("Why?", "red", pictures=pictures, chat=True), generate("Why?", 6, pictures, chat=True)]
            ranked, written = in_order(backend, requests)
            prompt = hand.prompt(hand.picture(noise(*size), grid))
            assert ranked.loglikelihoods[0] == hand.likelihood(prompt, "red")
            assert written.text == hand.greedy(prompt)


def test_several_tiled_pictures_are_numbered(tmp_path):
    hand = ByHand(save(tmp_path))
    wide, tall = noise(40, 9), noise(9, 40)
    [ranked] = ask(tmp_path, rank("Why?", "red", pictures=shown(wide, tall), chat=True))
    first = [hand.text("<image: 0>"), hand.picture(wide, (3, 1))]
    second = [hand.text("<image: 1>"), hand.picture(tall, (1, 3))]
    assert ranked.loglikelihoods[0] == hand.likelihood(hand.prompt(*first, *second), "red")


def test_a_tile_without_a_token_fails_its_item(tmp_path):
    edit(save(tmp_path), max_img_size=64)
    [ranked] = ask(tmp_path, rank("Why?", "red", pictures=shown(noise(40, 9)), chat=True))
    assert "r1c4" in ranked.error


def test_the_first_generation_takes_one_picture_and_puts_it_first(tmp_path):
    save(tmp_path, FIRST)
    one = generate("Why<image>?", 1, shown(noise(9, 9)), chat=True)
    two = generate("Why?", 1, shown(noise(9, 9), noise(8, 8)), chat=True)
    moved, refused = ask(tmp_path, one, two)
    assert moved.prompt == "<|image|>Question: Why? Answer:"
    assert "one picture at most" in refused.error


@pytest.mark.parametrize("spaces", [0, 2])
def test_the_first_generations_loss_is_of_the_answer_and_its_end(tmp_path, spaces):
    hand = ByHand(save(tmp_path, FIRST))
    turns = (Message("user", "Why?"), Message("assistant", "red"))
    [response] = ask(tmp_path, Request("loss", turns, True), assume={"answer_spaces": spaces})
    assert response.prompt == f"Question: Why? Answer:{' ' * spaces}red<|im_end|>"
    prompt = torch.cat([hand.prompt(), hand.table[hand.tokenizer.encode(" " * spaces)]])
    assert response.loglikelihoods[0] == hand.likelihood(prompt, "red<|im_end|>")


def test_a_tokenizers_own_bos_is_left_out_as_in_training(tmp_path):
    tokenizer = making.tokenizer()
    opening = processors.TemplateProcessing("<|im_start|> $A", special_tokens=[("<|im_start|>", 1)])
    tokenizer.backend_tokenizer.post_processor = opening
    hand = ByHand(save(tmp_path, CURRENT, tokenizer))
    assert ask(tmp_path, rank("Why?", "red", chat=True))[0].loglikelihoods[0] == hand.likelihood(hand.prompt(), "red")
    with pytest.raises(VlmevalError, match="adds tokens to every text"):
        info(save(tmp_path, FIRST, tokenizer))


def test_the_smoke_test_sees_every_square(tmp_path):
    with open_model(save(tmp_path), Settings(dtype="bfloat16")) as backend:
        seen = check_vision(backend.prompter, generate("Why?", 1, shown(noise(40, 9))))
    assert seen.placeholders == seen.features == 16 and seen.finite


def test_the_identity_is_what_changes_answers(tmp_path):
    identities = [info(save(tmp_path)).identity]
    edit(tmp_path, lm_dropout=0.5, lm_tokenizer="gone/a/b.pth")
    assert info(tmp_path, tokenizer=tmp_path / "words", dtype="bfloat16").identity == identities[0]
    changes = [
        {"resize_to_max_side_len": False},
        {"max_img_size": 32},
        {"vit_n_heads": 3},
        {"lm_chat_template": TEMPLATE + " "},
        {"vlm_extra_tokens": IMAGE | TILES | OVERVIEW},
    ]
    for change in changes:
        edit(save(tmp_path), **change)
        identities.append(info(tmp_path).identity)
    weights = load_file(save(tmp_path) / "model.safetensors")
    weights["vision_encoder.layer_norm.bias"] = torch.zeros(12)
    save_file(weights, tmp_path / "model.safetensors")
    identities.append(info(tmp_path).identity)
    assert len(set(identities)) == len(identities)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lm_rope_factor": 0.7}, "YaRN"),
        ({"mp_depth": 2}, "has mp_depth"),
        ({"lm_n_heads": None}, "lm_n_heads"),
        ({"lm_n_heads": 0}, "must be positive"),
        ({"vit_cls_flag": True}, "class token"),
        ({"mp_image_token_length": 64}, "64, for 4 features"),
        ({"resize_to_max_side_len": None}, "Add resize_to_max_side_len"),
        ({"max_img_size": 40}, "whole number of tiles"),
        ({"vlm_extra_tokens": IMAGE}, "without row and column tokens"),
        ({"vlm_extra_tokens": IMAGE | TILES | {"boi_token": "<b>"}}, "boi_token"),
        ({"lm_n_blocks": 1}, "has decoder.blocks.1"),
        ({"vit_n_blocks": 3}, "lacks vision_encoder.blocks.2"),
        ({"lm_inter_dim": 8}, r"has shape \(24, 32\)"),
        ({"lm_tie_weights": False}, "lacks decoder.token_embedding"),
        ({"lm_tokenizer": "/no/such/folder"}, "--tokenizer"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(tmp_path, changes, message):
    edit(save(tmp_path), **changes)
    with pytest.raises(VlmevalError, match=message):
        info(tmp_path)


def test_tied_tensors_must_be_equal(tmp_path):
    edit(save(tmp_path, UNUSUAL), lm_tie_weights=True)
    with pytest.raises(VlmevalError, match="differ"):
        info(tmp_path)


def test_a_tokenizer_that_would_shift_the_extra_tokens_is_refused(tmp_path):
    making.tokenizer(extra=["<more>"]).save_pretrained(tmp_path / "larger")
    for config, message in ((CURRENT, "and the model 310"), (CHAT, "was trained with 299")):
        with pytest.raises(VlmevalError, match=message):
            info(save(tmp_path, config), tokenizer=tmp_path / "larger")


@pytest.mark.parametrize(
    "option",
    [{"lora": "x.pth"}, {"vision_encoder": "x"}, {"processor": {"size": 8}}, {"assume": {"answer_spaces": 1}}],
)
def test_options_that_cannot_apply_are_refused(tmp_path, option):
    with pytest.raises(VlmevalError, match="cannot be applied"):
        info(save(tmp_path), **option)
