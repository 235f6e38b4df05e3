"""Other ways of saving a model: wrapped weights, adapters, a tokenizer of one's own, and MiniMind-O."""

import argparse
import json
from pathlib import Path

import peft
import pytest
import torch
import transformers
from forking import (
    TEXT_CLASS,
    by_forward,
    by_us,
    fork,
    live,
    unchanged_files_count_as_upstream,  # noqa: F401
    warnings,
)
from safetensors.torch import save_file

from vlmeval import VlmevalError

import harness
import making

CONFIG = {"hidden_size": making.WIDTH, "rope_theta": 10}


class TrainConfig:
    def __init__(self):
        vars(self).update(CONFIG, device=torch.device("cpu"))


@pytest.mark.parametrize(
    ("name", "key", "more"),
    [
        ("best.pt", "model_state_dict", {"config": CONFIG, "optimizer": {"state": {}}}),
        ("last.bin", "state_dict", {"args": argparse.Namespace(**CONFIG, max_seq_len=8, grad_clip_norm=1.0)}),
        ("step.pth", "my_weights", {"config": TrainConfig(), "loss": 1.5}),
        ("beside.safetensors", None, {}),
    ],
)
def test_weights_under_a_key_with_their_config(tmp_path, name, key, more):
    checkpoint = fork(tmp_path)
    buffers = {"model.freqs_cos": torch.ones(4), "model.layers.0.self_attn.mask": torch.ones(2, 2)}
    weights = torch.load(checkpoint) | buffers
    path = checkpoint.with_name(name)
    if key:
        torch.save({key: weights, **more}, path)
    else:
        save_file(weights, path)
        path.with_name("config.json").write_text(json.dumps(CONFIG), encoding="utf-8")
    expected = by_forward(live(checkpoint, rope_theta=10))
    assert by_us(path) == expected and not warnings(path)


@pytest.mark.parametrize("other", [{"hidden_size": 64}, {"num_hidden_layers": 16}])
def test_another_models_config_in_the_folder_is_not_taken(tmp_path, other):
    checkpoint = fork(tmp_path)
    checkpoint.with_name("config.json").write_text(json.dumps(CONFIG | other), encoding="utf-8")
    assert by_us(checkpoint) == by_forward(live(checkpoint))


@pytest.mark.parametrize("setting", ["partial_rotary_factor", "attn_logit_softcapping"])
def test_a_stored_setting_that_minimind_lacks_is_named(tmp_path, setting):
    checkpoint = making.clone(tmp_path, {"model": making.minimind_weights(), "config": {setting: 0.5, "log_window": 9}})
    assert f"sets {setting}, which" in warnings(checkpoint)["unknown-settings"]


def test_a_lora_that_is_scaled_by_alpha_over_rank(tmp_path):
    checkpoint = fork(tmp_path)
    (tmp_path / "model/model_lora.py").write_text("SCALE = 16 / 4", encoding="utf-8")
    torch.manual_seed(0)
    down, up = torch.randn(4, making.WIDTH) * 0.2, torch.randn(making.WIDTH, 4) * 0.2
    layer = "model.layers.0.self_attn.q_proj"
    torch.save({f"{layer}.lora.A.weight": down, f"{layer}.lora.B.weight": up}, "lora.pth")
    network = live(checkpoint)
    network.get_submodule(layer).register_forward_hook(lambda _, x, y: y + x[0] @ down.T @ up.T * 4)
    expected = by_forward(network)
    for options in ({}, {"model_class": TEXT_CLASS}):
        assert by_us(checkpoint, lora="lora.pth", lora_scale=4, **options) == expected
        assert not warnings(checkpoint, lora="lora.pth", lora_scale=4, **options)
        assert "--lora-scale" in warnings(checkpoint, lora="lora.pth", **options)["changed-lora"]
    assert not warnings(checkpoint)
    assert "changed-lora" in warnings(making.stock_model(tmp_path / "export"), lora="lora.pth")
    assert len({harness.info(checkpoint, lora="lora.pth", lora_scale=scale).identity for scale in (None, 1, 4)}) == 2
    with pytest.raises(VlmevalError, match="Name it with --lora"):
        by_us(checkpoint, lora_scale=2)


def adapted(network, **options):
    torch.manual_seed(1)
    config = peft.LoraConfig(r=2, lora_alpha=6, init_lora_weights=False, **{"target_modules": ["q_proj"]} | options)
    wrapped = peft.get_peft_model(network, config).eval()
    wrapped.save_pretrained("adapter", save_embedding_layers=False)
    return wrapped


@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings")
@pytest.mark.parametrize(
    "options", [{}, {"use_dora": True}, {"target_modules": ["lm_head"]}, {"modules_to_save": ["model.norm"]}], ids=str
)
def test_a_peft_folder_as_the_model_or_as_its_lora(options):
    base = making.stock_model(Path("base"), tie_word_embeddings=True)
    wrapped = adapted(transformers.AutoModelForCausalLM.from_pretrained(base), **options)
    expected = by_forward(wrapped)
    assert by_us("adapter") == by_us(base, lora="adapter") == expected
    assert by_us(wrapped, tokenizer=making.tokenizer()) == expected
    assert by_us(base)[0] != expected[0]
    assert harness.info("adapter").name == "base+adapter"
    enabled = harness.info(wrapped, tokenizer=making.tokenizer()).identity
    with wrapped.disable_adapter():
        assert harness.info(wrapped, tokenizer=making.tokenizer()).identity != enabled


def test_a_peft_folder_on_a_minimind_file(tmp_path):
    checkpoint = fork(tmp_path)
    expected = by_forward(adapted(live(checkpoint)))
    assert by_us(checkpoint, lora="adapter") == expected
    assert by_us(checkpoint, lora="adapter", model_class=TEXT_CLASS) == expected
    with pytest.raises(VlmevalError, match=r"does not say what its base model is.*--lora adapter"):
        by_us("adapter")
    with pytest.raises(VlmevalError, match="trained for another model"):
        by_us(making.clone(tmp_path / "shallow", making.minimind_weights(layers=1)), lora="adapter")


def test_a_tokenizer_with_the_same_size_and_special_tokens_is_still_custom(tmp_path):
    checkpoint = making.clone(tmp_path)
    assert harness.info(checkpoint).detected["tokenizer"].startswith("T3")
    file = tmp_path / "model/tokenizer.json"
    stored = making.read_json(file)
    ids = stored["model"]["vocab"]
    ids["he"], ids["Ġt"] = ids["Ġt"], ids["he"]
    file.write_text(json.dumps(stored), encoding="utf-8")
    assert harness.info(checkpoint).detected["tokenizer"].startswith("custom")
    assert "own-tokenizer" in warnings(checkpoint)


def test_a_missing_tokenizer_config_is_named(tmp_path):
    checkpoint = making.clone(tmp_path)
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        (tmp_path / "model" / name).unlink(missing_ok=True)
    with pytest.raises(VlmevalError, match=r"has no tokenizer_config.json"):
        by_us(checkpoint)


def test_minimind_o_is_minimind_3v_with_the_picture_after_the_text(tmp_path):
    vlm = making.vision_clone(tmp_path)
    omni = vlm.with_name("sft_omni_32.pth")
    torch.save(torch.load(vlm) | {"talker.norm.weight": torch.ones(3), "audio_proj.mlp.0.bias": torch.ones(3)}, omni)
    pictures = (harness.picture(),)
    assert by_us(omni, "What?", pictures) == by_us(vlm, "What?\n\n<image>", pictures) != by_us(vlm, "What?", pictures)
