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
    VISION_CLASS,
    by_forward,
    by_us,
    fork,
    live,
    refusal,
    remedies,
    unchanged_files_count_as_upstream,  # noqa: F401
)
from safetensors.torch import save_file

from vlmeval import VlmevalError
from vlmeval.models.minimind import tokenizer as tokenizers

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
    assert by_us(path) == expected


@pytest.mark.parametrize("other", [{"hidden_size": 64}, {"num_hidden_layers": 16}])
def test_another_models_config_in_the_folder_is_not_taken(tmp_path, other):
    checkpoint = fork(tmp_path)
    checkpoint.with_name("config.json").write_text(json.dumps(CONFIG | other), encoding="utf-8")
    assert by_us(checkpoint) == by_forward(live(checkpoint))


@pytest.mark.parametrize("setting", ["partial_rotary_factor", "attn_logit_softcapping"])
def test_a_stored_setting_that_minimind_lacks_is_named(tmp_path, setting):
    checkpoint = making.clone(tmp_path, {"model": making.minimind_weights(), "config": {setting: 0.5, "log_window": 9}})
    assert f"saved with {setting}, which" in refusal(checkpoint).cause
    assert by_us(checkpoint, model_class="stock") == by_us(making.clone(tmp_path / "plain"))


@pytest.mark.parametrize(
    "stored",
    [{"use_rope": False}, {"loops": 2}, {"rope_scaling": {"type": "linear", "factor": 2}}],
    ids=str,
)
def test_a_models_own_config_has_no_setting_that_may_be_ignored(tmp_path, stored):
    checkpoint = making.clone(tmp_path, {"model": making.minimind_weights(), "config": {"hidden_size": 32, **stored}})
    assert next(iter(stored)) in refusal(checkpoint).cause


def test_a_trainers_settings_are_not_the_models(tmp_path):
    stored = {"lr": 1e-3, "warmup": 9, "grad_norm": 1, "max_seq_len": 340, "max_position_embeddings": 4096}
    checkpoint = making.clone(tmp_path, {"model": making.minimind_weights(), "config": stored})
    assert harness.info(checkpoint).context == 4096
    del stored["max_position_embeddings"]
    torch.save({"model": making.minimind_weights(), "config": stored}, checkpoint)
    assert harness.info(checkpoint).context == 32768


SCALED_LORA = """
class LoRA(nn.Module):
    def __init__(self, rank=4, alpha=16):
        self.scale = alpha / rank
"""


def lora_on(network, scale):
    """A LoRA's tensors, which the network then adds so many times."""
    torch.manual_seed(0)
    down, up = torch.randn(4, making.WIDTH) * 0.2, torch.randn(making.WIDTH, 4) * 0.2
    layer = "model.layers.0.self_attn.q_proj"
    network.get_submodule(layer).register_forward_hook(lambda _, x, y: y + x[0] @ down.T @ up.T * scale)
    return {f"{layer}.lora.A.weight": down, f"{layer}.lora.B.weight": up}


def test_a_lora_whose_code_differs_needs_its_scale(tmp_path):
    checkpoint = fork(tmp_path)
    (tmp_path / "model/model_lora.py").write_text(SCALED_LORA, encoding="utf-8")
    network = live(checkpoint)
    assert by_us(checkpoint) == by_forward(network)
    torch.save(lora_on(network, 4), "lora.pth")
    for options in ({}, {"model_class": TEXT_CLASS}):
        assert remedies(checkpoint, lora="lora.pth", **options) == [{"lora_scale": 4}]
        assert by_us(checkpoint, lora="lora.pth", lora_scale=4, **options) == by_forward(network)
    assert remedies(making.stock_model(tmp_path / "export"), lora="lora.pth") == [{"lora_scale": 4}]
    assert len({harness.info(checkpoint, lora="lora.pth", lora_scale=scale).identity for scale in (1, 4)}) == 2
    with pytest.raises(VlmevalError, match="Name it with --lora"):
        by_us(checkpoint, lora_scale=2)


@pytest.mark.parametrize(
    ("stored", "scale"),
    [
        ({"adapter_config": {"rank": 4, "alpha": 8}}, 2),
        ({"alpha": 12}, 3),
        ({"args": {"lora_alpha": 2, "lora_rank": 4, "rank": 0}}, 0.5),
        ({"lora_config": {"r": 4, "lora_alpha": 8, "use_rslora": True}}, 4),
        ({"args": {"alpha": 0.5, "rank": 0}}, 1),
    ],
    ids=str,
)
def test_a_stored_alpha_and_rank_are_used(tmp_path, stored, scale):
    checkpoint = fork(tmp_path)
    network = live(checkpoint)
    torch.save({"state_dict": lora_on(network, scale), **stored}, "lora.pth")
    assert by_us(checkpoint, lora="lora.pth") == by_forward(network)


@pytest.mark.parametrize("change", ["alpha / rank**0.5", "alpha / rank; self.act = nn.ReLU()"])
def test_a_lora_that_does_more_than_scale_is_not_merged_by_its_alpha(tmp_path, change):
    checkpoint = fork(tmp_path)
    (tmp_path / "model/model_lora.py").write_text(SCALED_LORA.replace("alpha / rank", change), encoding="utf-8")
    torch.save({"state_dict": lora_on(live(checkpoint), 1), "alpha": 8}, "lora.pth")
    with pytest.raises(VlmevalError, match="does more than scale"):
        by_us(checkpoint, lora="lora.pth")


def test_a_stored_rank_must_be_that_of_the_tensors(tmp_path):
    checkpoint = fork(tmp_path)
    torch.save({"state_dict": lora_on(live(checkpoint), 1), "alpha": 8, "rank": 16}, "lora.pth")
    with pytest.raises(VlmevalError, match=r"rank 16.*rank 4.*--lora-scale"):
        by_us(checkpoint, lora="lora.pth")


def test_a_whole_peft_state_is_merged_once_its_scale_is_known(tmp_path):
    checkpoint = fork(tmp_path)
    wrapped = adapted(live(checkpoint), modules_to_save=["model.norm"])
    wrapped.base_model.model.model.norm.modules_to_save["default"].weight.data *= 2
    torch.save(wrapped.state_dict(), checkpoint)
    assert "alpha / 2" in refusal(checkpoint).cause
    assert by_us(checkpoint, lora_scale=3) == by_us(checkpoint, lora_scale=3, model_class="auto") == by_forward(wrapped)
    torch.save({"model": wrapped.state_dict(), "peft_config": {"r": 2, "lora_alpha": 6}}, checkpoint)
    assert by_us(checkpoint) == by_forward(wrapped)


@pytest.mark.parametrize("model_class", [None, VISION_CLASS])
def test_a_trained_part_of_the_encoder_is_laid_over_its_folder(tmp_path, model_class):
    checkpoint = fork(tmp_path, sees=True)
    network = live(checkpoint, sees=True)
    pictures = (harness.picture(),)
    untrained = by_us(checkpoint, pictures=pictures)
    trained = {name: tensor.mul_(3) for name, tensor in network.state_dict().items() if ".mlp.fc" in name}
    torch.save(torch.load(checkpoint) | trained, checkpoint)
    likelihoods, text = by_us(network, pictures=pictures, tokenizer=making.tokenizer(), plain=True)
    expected = pytest.approx(likelihoods, abs=1e-3), text
    assert by_us(checkpoint, pictures=pictures, model_class=model_class) == expected != untrained


@pytest.mark.parametrize("model_class", [None, VISION_CLASS])
def test_the_encoders_config_is_part_of_the_identity(tmp_path, model_class):
    checkpoint = fork(tmp_path, sees=True)
    file = tmp_path / "model/siglip2-base-p32-256-ve/config.json"

    def identity(**changes):
        file.write_text(json.dumps(making.read_json(file) | changes), encoding="utf-8")
        return harness.info(checkpoint, model_class=model_class).identity

    assert identity() == identity(transformers_version="4.0.0") != identity(hidden_act="relu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model_class", [None, "auto"])
def test_quantized_weights_are_told_how_to_be_served(tmp_path, model_class):
    checkpoint = fork(tmp_path)
    whole = {name: (tensor * 100).to(torch.int8) for name, tensor in torch.load(checkpoint).items()}
    packed = torch.ao.quantization.quantize_dynamic(live(checkpoint)).state_dict()
    for weights in (whole, packed):
        torch.save(weights, checkpoint)
        with pytest.raises(VlmevalError, match=r"quantized weights \(int8\).*vlmeval run http://"):
            by_us(checkpoint, model_class=model_class)


def test_a_gguf_file_is_told_how_to_be_served(tmp_path):
    (tmp_path / "q4").mkdir()
    (tmp_path / "q4/my model.gguf").write_bytes(b"GGUF")
    for named in ("q4", "q4/my model.gguf"):
        with pytest.raises(VlmevalError, match=r"(?s)GGUF.*llama-server --model 'q4/my model.gguf'"):
            by_us(named)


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
    with pytest.raises(VlmevalError, match=r"base model.*--lora adapter"):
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


@pytest.mark.parametrize("learnt", [False, True])
def test_a_new_tokenizer_of_minimind_size_is_taken_only_if_the_weights_know_it(tmp_path, monkeypatch, learnt):
    checkpoint = fork(tmp_path)
    monkeypatch.setattr(tokenizers, "_SIZE", making.VOCABULARY)
    monkeypatch.setattr(tokenizers, "_KINDS", {})
    if not learnt:
        assert remedies(checkpoint) == [{"tokenizer": str(tmp_path / "model")}, {"tokenizer": "jingyaogong/minimind-3"}]
        assert by_us(checkpoint, tokenizer=tmp_path / "model") == by_forward(live(checkpoint))
        return
    network = live(checkpoint)
    ids = torch.tensor([making.tokenizer().encode("We went to the park, and it was a good day to take a long walk.")])
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(8):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(ids)["logits"][0, :-1], ids[0, 1:]).backward()
        optimizer.step()
    torch.save(network.state_dict(), checkpoint)
    assert by_us(checkpoint) == by_forward(network)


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
