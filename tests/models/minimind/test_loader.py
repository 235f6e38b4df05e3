import json
import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import silu

import vlmeval
from vlmeval import VlmevalError

import making
from harness import ask, generate, info, picture, rank

PROMPT, ENDING = "Hello there", " world"


def plain_logprobs(w, ids, generation, heads=8, base=1e6, interleaved=False):
    """The architecture written out from its description, sharing nothing with transformers."""
    eps, top = (1e-6, 1) if generation == "3" else (1e-5, 2)

    def norm(x, name):
        return x * (x.pow(2).mean(-1, keepdim=True) + eps).rsqrt() * w[f"{name}.weight"]

    def linear(x, name):
        return x @ w[f"{name}.weight"].T

    def feed(x, name):
        return linear(silu(linear(x, f"{name}.gate_proj")) * linear(x, f"{name}.up_proj"), f"{name}.down_proj")

    def rotate(x):
        angles = torch.arange(len(ids))[:, None, None] * base ** (-torch.arange(0, size, 2) / size)
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)

    x, size = w["model.embed_tokens.weight"][ids], making.WIDTH // heads
    for layer in (f"model.layers.{index}" for index in range(making.LAYERS)):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (linear(h, f"{layer}.self_attn.{name}_proj").view(len(ids), -1, size) for name in "qkv")
        if generation == "3":
            q, k = norm(q, f"{layer}.self_attn.q_norm"), norm(k, f"{layer}.self_attn.k_norm")
        k, v = (part.repeat_interleave(heads // part.shape[1], 1) for part in (rotate(k), v))
        scores = torch.einsum("ihd,jhd->hij", rotate(q), k) / size**0.5 + torch.full((len(ids),) * 2, -torch.inf).triu(
            1
        )
        x = x + linear(torch.einsum("hij,jhd->ihd", scores.softmax(-1), v).flatten(1), f"{layer}.self_attn.o_proj")
        h = norm(x, f"{layer}.post_attention_layernorm")
        if f"{layer}.mlp.gate.weight" not in w:
            x = x + feed(h, f"{layer}.mlp")
            continue
        chances, chosen = linear(h, f"{layer}.mlp.gate").softmax(-1).topk(top)
        for expert in range(4):
            x = x + ((chosen == expert) * chances).sum(1, True) / chances.sum(1, True) * feed(
                h, f"{layer}.mlp.experts.{expert}"
            )
        x = x + (0 if generation == "3" else feed(h, f"{layer}.mlp.shared_experts.0"))
    return linear(norm(x, "model.norm"), "lm_head").log_softmax(-1)


def expected(weights, kind, generation, **options):
    words = making.tokenizer(kind)
    ids, start = words.encode(PROMPT + ENDING), len(words.encode(PROMPT))
    table = plain_logprobs(weights, ids, generation, **options)
    return pytest.approx(sum(float(table[at - 1, ids[at]]) for at in range(start, len(ids))), abs=1e-4)


def found(model, **options):
    return ask(model, rank(PROMPT, ENDING), **options)[0].loglikelihoods[0]


def legacy_names(weights):
    renames = {"model.embed_tokens": "tok_embeddings", "lm_head": "output", "model.": "", "mlp.": "feed_forward."}
    renames |= {f"self_attn.{name}_proj": f"attention.w{name}" for name in "qkvo"} | {
        "shared_experts.0": "shared_experts"
    }
    renames |= {"post_attention_layernorm": "ffn_norm", "input_layernorm": "attention_norm"}
    for old, new in (renames | {"gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"}).items():
        weights = {name.replace(old, new): tensor for name, tensor in weights.items()}
    return weights


@pytest.mark.parametrize("experts", [0, 4])
@pytest.mark.parametrize(("generation", "kind"), [("3", "T3"), ("2", "T2"), ("legacy", "T1")])
def test_each_generation_equals_a_plain_implementation(tmp_path, generation, kind, experts):
    weights, legacy = making.minimind_weights(generation, experts), generation == "legacy"
    model = making.clone(tmp_path, legacy_names(weights) if legacy else weights, kind)
    assert found(model) == expected(weights, kind, generation, interleaved=legacy)


def test_v1_has_sixteen_heads_and_a_smaller_rope_base(tmp_path):
    weights = {name: tensor for name, tensor in making.minimind_weights().items() if "_norm" not in name}
    model = making.clone(tmp_path, legacy_names(weights) | {"layers.0.attention.mask": torch.zeros(1)}, "T1")
    assert info(model).detected["generation"] == "minimind-v1"
    assert found(model) == expected(weights, "T1", "legacy", heads=16, base=1e4, interleaved=True)


def test_assumed_values_are_shown_and_can_be_replaced(llm, cli):
    assert "rope_base 1000000.0" in cli("inspect", llm).said
    assert found(llm, assume={"rope_base": 100}) == expected(making.minimind_weights(), "T3", "3", base=100)
    assert found(llm, assume={"yarn": True}) != expected(making.minimind_weights(), "T3", "3")
    assert "Did you mean rope_base" in cli("inspect", llm, "--assume", "rope_bass=1").said


def test_depth_is_read_from_the_tensors(tmp_path):
    assert info(making.clone(tmp_path, making.minimind_weights(layers=16))).detected["layers"] == 16


def test_wrapped_resume_and_single_matrix_files_are_the_same_model(tmp_path, llm):
    weights = making.minimind_weights()
    resume = {"model": {f"module._orig_mod.{name}": t for name, t in weights.items()}, "step": 7, "optimizer": {}}
    resumed = making.clone(tmp_path, resume, name="a_resume.pth")
    assert (info(resumed).identity, info(resumed).detected["step"]) == (info(llm).identity, 7)
    del weights["lm_head.weight"]
    assert found(making.clone(tmp_path, weights)) == found(llm)


def test_an_untied_head_is_kept(tmp_path):
    weights = making.minimind_weights() | {"lm_head.weight": making.minimind_weights(seed=1)["lm_head.weight"]}
    assert found(making.clone(tmp_path, weights)) == expected(weights, "T3", "3")


def test_lora_is_added_without_scaling(tmp_path, llm):
    weights, name = making.minimind_weights(), "model.layers.1.self_attn.q_proj"
    adapter = {
        f"{name}.lora.A.weight": torch.linspace(-1, 1, 64).view(2, 32),
        f"{name}.lora.B.weight": torch.ones(32, 2),
    }
    torch.save(adapter, "lora.pth")
    merged = weights | {
        f"{name}.weight": weights[f"{name}.weight"] + torch.ones(32, 2) @ adapter[f"{name}.lora.A.weight"]
    }
    assert found(llm, lora="lora.pth") == expected(merged, "T3", "3")
    assert found(making.clone(tmp_path, weights | adapter)) == expected(merged, "T3", "3")
    assert info(llm, lora="lora.pth").identity != info(llm).identity
    with pytest.raises(VlmevalError, match="LoRA alone"):
        info("lora.pth")


def test_an_export_takes_its_config_and_runs_none_of_its_code(tmp_path):
    weights = making.minimind_weights()
    making.tokenizer().save_pretrained("export")
    save_file(weights, "export/model.safetensors")
    config = {"model_type": "minimind", "rope_theta": 500.0, "auto_map": {"AutoConfig": "code.Config"}}
    (tmp_path / "export/config.json").write_text(json.dumps(config), encoding="utf-8")
    (tmp_path / "export/code.py").write_text("raise SystemExit(9)", encoding="utf-8")
    assert found("export") == expected(weights, "T3", "3", base=500)
    (tmp_path / "export/config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}), encoding="utf-8")
    with pytest.raises(VlmevalError, match=r"lacks model\.layers\.2"):
        info("export")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w.pop("model.layers.1.mlp.up_proj.weight"), "lacks model.layers.1.mlp.up_proj.weight"),
        (lambda w: w.pop("model.layers.0.self_attn.q_norm.weight"), "lacks model.layers.0.self_attn.q_norm.weight"),
        (lambda w: w.pop("vision_proj.mlp.3.bias"), "lacks vision_proj.mlp.3.bias"),
        (lambda w: w.update({"value_head.weight": torch.ones(1)}), "value_head.weight"),
        (lambda w: w.update({"model.norm.weight": torch.ones(5)}), "model.norm.weight has shape (5,)"),
        (lambda w: [w.pop(name) for name in making.projector()], "has no projector"),
    ],
)
def test_every_tensor_is_accounted_for(tmp_path, cli, change, message):
    model, weights = making.vision_clone(tmp_path), making.minimind_weights() | making.projector()
    change(weights)
    torch.save(weights, model)
    outcome = cli("run", model)
    assert (outcome.status, message in outcome.said, (tmp_path / "runs").exists()) == (2, True, False), outcome


def test_a_tokenizer_of_another_generation_is_refused(tmp_path, llm):
    model = making.clone(tmp_path, making.minimind_weights("2"), "T3")
    with pytest.raises(VlmevalError, match=r"minimind-3.*T3.*MiniMind2"):
        info(model)
    assert "T3" in info(model, assume={"tokenizer": "T3"}).detected["tokenizer"]
    making.tokenizer("T2").save_pretrained("older")
    assert "T2 from older" in info(model, tokenizer="older").detected["tokenizer"]


def test_a_missing_or_wrong_encoder_is_refused_by_name(tmp_path):
    model = making.vision_clone(tmp_path)
    shutil.move(tmp_path / "model/siglip2-base-p32-256-ve", tmp_path / "elsewhere")
    with pytest.raises(VlmevalError, match=r"needs the vision encoder model/siglip2-base-p32-256-ve.*--vision-encoder"):
        info(model)
    assert info(model, vision_encoder="elsewhere").sees
    with pytest.raises(VlmevalError, match="not the one"):
        info(model, vision_encoder=making.encoder(tmp_path / "wider", width=24))


def test_p16_merges_each_two_by_two_block(tmp_path):
    from vlmeval.data.pictures import open_picture
    from vlmeval.models.opening import open_model
    from vlmeval.settings import Settings

    making.encoder(tmp_path / "model/siglip2-base-p16-256-ve", patch=16)
    model = making.clone(tmp_path, making.minimind_weights() | making.projector(inputs=64))
    with open_model(model, Settings()) as backend, torch.no_grad():
        vision_tower, image = backend.model.vision_tower, open_picture(picture())
        rows = vision_tower.encoder(
            **vision_tower.image_processor(images=image, return_tensors="pt")
        ).last_hidden_state[0]
        blocks = [
            torch.cat([rows[32 * y + 2 * x + step] for step in (0, 1, 16, 17)]) for y in range(8) for x in range(8)
        ]
        assert torch.allclose(vision_tower(image), vision_tower.projector(torch.stack(blocks)), atol=1e-5)


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    with pytest.raises(VlmevalError, match="would run code"):
        info(making.clone(tmp_path, {"model": RunsCode()}))
    assert not (tmp_path / "ran").exists()


def test_a_half_written_checkpoint_is_refused(tmp_path):
    model = making.clone(tmp_path)
    model.write_bytes(model.read_bytes()[:5000])
    with pytest.raises(VlmevalError, match="still being written"):
        info(model)


def test_chat_is_off_for_a_pretrain_file_only(tmp_path, llm):
    assert info(llm).chat and not info(making.clone(tmp_path, name="pretrain_32.pth")).chat
    making.encoder(tmp_path / "model/siglip2-base-p32-256-ve")
    assert info(making.clone(tmp_path, making.minimind_weights() | making.projector(), name="pretrain_vlm_32.pth")).chat


def test_text_never_takes_a_pictures_place(vlm):
    red, blue = (picture("red"),), (picture("blue"),)
    asked = ask(vlm, *(rank("<image>@@ <|image_pad|>", "x", pictures=one) for one in (red, blue)))
    assert not asked[0].error and asked[0].loglikelihoods != asked[1].loglikelihoods
    assert "2 places" in ask(vlm, generate("<|picture|>", pictures=red))[0].error


class OwnModel(torch.nn.Module):
    """Like MiniMind's own class: its state dict and config, and a forward that we must not need."""

    def __init__(self):
        super().__init__()
        self.config = SimpleNamespace(model_type="minimind", to_dict=lambda: {"rope_theta": 1e6})
        self.weights = {name: tensor.requires_grad_() for name, tensor in making.minimind_weights().items()}

    def state_dict(self):
        return self.weights


def test_a_live_minimind_model_scores_as_its_file_does(tmp_path, llm):
    model, words, questions = OwnModel().train(), making.tokenizer(), making.choice_questions(tmp_path)
    state = torch.get_rng_state()
    live = vlmeval.evaluate(model, questions, tokenizer=words)
    assert torch.equal(state, torch.get_rng_state()) and model.training
    assert all(tensor.equal(making.minimind_weights()[name]) for name, tensor in model.weights.items())
    assert live.flat() == pytest.approx(vlmeval.evaluate(llm, questions).flat())
