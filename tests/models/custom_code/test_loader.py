"""A model whose code was changed is scored by its own forward pass, or else refused."""

import importlib
import json
import shutil
import sys

import pytest
import torch
import transformers
from forking import (
    PROMPT,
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
from hypothesis import given
from hypothesis import strategies as st

import vlmeval
from vlmeval import VlmevalError
from vlmeval.data.pictures import open_picture
from vlmeval.models.code import fingerprint
from vlmeval.models.opening import open_model
from vlmeval.settings import Settings

import harness
import making

ROTATION = "rotate(part, positions, self.base)"
CHANGES = {
    "no RoPE": (ROTATION, "part"),
    "partial RoPE": (ROTATION, "torch.cat([rotate(part[..., :2], positions, self.base), part[..., 2:]], -1)"),
    "zero-centred norm": ("self.weight * x", "(1 + self.weight) * x"),
    "window": ("distance >= 0", "(distance >= 0) & (distance < 6)"),
    "window that its cache forgets": ("distance >= 0", "(distance >= 0) & ((distance < 6) | bool(past))"),
}
POOLING = [
    ("self.vision_proj(patches)", "self.vision_proj(patches.unflatten(1, (16, 4)).mean(2))"),
    ("image_token_len = 64", "image_token_len = 16"),
]


def path_of(model, **options):
    with open_model(model, Settings(**options)) as backend:
        return backend.execution()["path"]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_no_tensor_shows(tmp_path, change):
    checkpoint = fork(tmp_path, CHANGES[change])
    expected = by_forward(live(checkpoint))
    assert by_us(checkpoint, model_class=TEXT_CLASS) == expected
    assert path_of(checkpoint, model_class=TEXT_CLASS).startswith("batched:")
    assert remedies(checkpoint) == [{"model_class": "auto"}, {"model_class": "stock"}]
    assert by_us(checkpoint, model_class="auto") == expected
    assert by_us(checkpoint, model_class="stock") == by_forward(live(fork(tmp_path / "baseline"))) != expected


def test_unchanged_code_takes_the_fast_path(tmp_path):
    checkpoint = fork(tmp_path, ("class Norm(nn.Module):", 'class Norm( nn.Module ):  # 注释\n    """Words."""\n'))
    expected = by_forward(live(checkpoint))
    assert by_us(checkpoint) == expected
    assert path_of(checkpoint, model_class=TEXT_CLASS).startswith("shared")
    for plain in (False, True):
        assert by_us(checkpoint, model_class=TEXT_CLASS, plain=plain) == expected


@pytest.mark.parametrize(("window", "path"), [(1500, "batched"), (2100, "shared")])
def test_a_window_counts_however_wide_it_is(tmp_path, window, path):
    checkpoint = fork(tmp_path, ("distance >= 0", f"(distance >= 0) & (distance < {window})"))
    prompt = "a" * 600 + "bcd" * 700
    assert path_of(checkpoint, model_class=TEXT_CLASS).startswith(path)
    expected = by_forward(live(checkpoint), prompt)
    assert by_us(checkpoint, prompt, model_class=TEXT_CLASS) == expected
    assert by_us(checkpoint, prompt, model_class="stock")[0] != expected[0]


@pytest.mark.parametrize(("change", "cached"), [("window", True), ("window that its cache forgets", False)])
def test_a_cache_is_used_only_if_it_changes_nothing(tmp_path, change, cached):
    with open_model(fork(tmp_path, CHANGES[change]), Settings(model_class=TEXT_CLASS)) as backend:
        assert backend.model.network.cache_holds(20) == cached


@pytest.mark.parametrize("changes", [[], POOLING], ids=["unchanged", "pooled"])
def test_pictures(tmp_path, changes, cli):
    checkpoint = fork(tmp_path, *changes, sees=True)
    network = live(checkpoint, sees=True)
    pictures = (harness.picture("red"), harness.picture("blue"))
    for shown in (pictures[:1], pictures):
        places = [*[12] * network.config.image_token_len, *making.tokenizer().encode("\n")] * len(shown)
        each = [network.processor(open_picture(picture), "pt")["pixel_values"] for picture in shown]
        expected = by_forward(network, before=places, pixel_values={"pixel_values": torch.cat(each)})
        assert by_us(checkpoint, pictures=shown, model_class=VISION_CLASS) == expected
        assert by_us(network, pictures=shown, tokenizer=making.tokenizer()) == expected
    assert path_of(checkpoint, model_class=VISION_CLASS).startswith("batched" if changes else "shared")
    if changes:
        assert "TinyVLM in" in refusal(checkpoint).cause
    assert by_us(checkpoint, pictures=shown, model_class="auto" if changes else None) == expected
    smoke = cli("smoke", checkpoint, "--model-class", VISION_CLASS, "--plain", "--max-new-tokens", "2")
    assert f"{network.config.image_token_len} places for {network.config.image_token_len} features" in smoke.said


def test_an_encoder_saved_in_half_precision_runs_in_the_models(tmp_path):
    checkpoint = fork(tmp_path, sees=True)
    folder = tmp_path / "model/siglip2-base-p32-256-ve"
    transformers.SiglipVisionModel.from_pretrained(folder).half().save_pretrained(folder)
    likelihoods, text = by_us(checkpoint, pictures=(harness.picture(),))
    own = by_us(checkpoint, pictures=(harness.picture(),), model_class=VISION_CLASS, plain=True)
    assert own == (pytest.approx(likelihoods, abs=1e-3), text)


def test_a_change_to_the_eyes_is_none_to_a_text_model(tmp_path):
    checkpoint = fork(tmp_path, *POOLING)
    assert by_us(checkpoint) == by_forward(live(checkpoint))


def test_new_tensors_are_refused_with_the_command_that_takes_them(tmp_path):
    gate = ("        self.config = config\n", "        self.config = config\n        self.gain = nn.Linear(1, 1)\n")
    checkpoint = fork(tmp_path, gate, ("self.model.norm(x))", "self.model.norm(x)) * self.gain.weight"))
    with pytest.raises(VlmevalError, match=r"the file lacks, gain.weight"):
        by_us(checkpoint, model_class=TEXT_CLASS)
    network = live(checkpoint)
    torch.save(network.state_dict(), checkpoint)
    assert remedies(checkpoint) == [{"model_class": "auto"}]
    assert by_us(checkpoint, model_class="auto") == by_forward(network)


def test_the_code_and_its_config_are_part_of_the_identity(tmp_path):
    def identity(name, *changes, **config):
        return harness.info(fork(tmp_path / name, *changes), model_class=TEXT_CLASS, model_config=config).identity

    plain = identity("a")
    assert identity("b", ("distance >= 0", "(distance>=0)  # Only a comment.")) == plain
    assert len({plain, identity("c", CHANGES["window"]), identity("d", rope_theta=100)}) == 3
    assert not [name for name in sys.modules if name.startswith(("_vlmeval_clone", "model."))]


def test_a_setting_comes_from_the_flag_or_else_from_a_stored_config(tmp_path, cli):
    checkpoint = fork(tmp_path)
    expected = by_forward(live(checkpoint, rope_theta=10))
    assert by_us(checkpoint, model_class=TEXT_CLASS, model_config={"rope_theta": 10}) == expected
    stored = tmp_path / "out/best.pt"
    torch.save({"model_state_dict": torch.load(checkpoint), "config": {"rope_theta": 10}}, stored)
    assert by_us(stored, model_class=TEXT_CLASS) == expected
    assert (
        "rope_theta=10"
        in cli("inspect", checkpoint, "--model-class", TEXT_CLASS, "--model-config", "rope_theta=10").said
    )


BARE = """
import torch
from helpers import squash


class Bigram(torch.nn.Module):
    def __init__(self, vocab_size, dim, sharpness=1.0):
        super().__init__()
        self.embed = torch.nn.Embedding(vocab_size, dim)
        self.head = torch.nn.Linear(dim, vocab_size)
        self.sharpness = sharpness

    def forward(self, ids):
        return self.head(squash(self.embed(ids).cumsum(1))) * self.sharpness
"""


def test_a_bare_module_with_no_config_and_no_cache(tmp_path):
    (tmp_path / "net.py").write_text(BARE, encoding="utf-8")
    (tmp_path / "helpers.py").write_text("from torch import tanh as squash", encoding="utf-8")
    namespace = {"squash": torch.tanh}
    exec(BARE.replace("from helpers import squash", ""), namespace)
    torch.manual_seed(0)
    network = namespace["Bigram"](making.VOCABULARY, 8, sharpness=3)
    checkpoint = making.clone(tmp_path, network.state_dict())
    expected = by_forward(network)
    assert by_us(checkpoint, model_class="net.py:Bigram", model_config={"sharpness": 3}) == expected
    assert by_us(network, tokenizer=making.tokenizer()) == expected


@pytest.mark.parametrize("model_type", ["minimind", "my-mind"])
def test_a_trusted_export_runs_its_own_code(tmp_path, model_type):
    checkpoint = fork(tmp_path / "clone", CHANGES["partial RoPE"])
    network = live(checkpoint, rope_theta=50)
    export = tmp_path / "export"
    shutil.copytree(tmp_path / "clone/model", export, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(checkpoint, export / "pytorch_model.bin")
    classes = {"AutoConfig": "model_minimind.TinyConfig", "AutoModelForCausalLM": "model_minimind.TinyForCausalLM"}
    config = {"model_type": model_type, "auto_map": classes, "rope_theta": 50}
    (export / "config.json").write_text(json.dumps(config), encoding="utf-8")
    assert by_us(export, trust_remote_code=True) == by_forward(network)
    if model_type == "minimind":
        assert str(export / "model_minimind.py") in refusal(export).cause
        assert by_us(export, model_class="auto") == by_forward(network)


def test_a_live_model_runs_its_own_code_and_is_left_as_it_was(tmp_path):
    network = live(fork(tmp_path, CHANGES["zero-centred norm"]))
    expected = by_forward(network)
    before = {name: tensor.clone() for name, tensor in network.train().state_dict().items()}
    words = making.tokenizer()
    assert by_us(network, tokenizer=words) == expected
    assert network.training and all(tensor.equal(before[name]) for name, tensor in network.state_dict().items())
    assert remedies(network, tokenizer=words, assume={"rope_base": 10}) == [{"model_class": "stock"}]
    stock = by_forward(live(fork(tmp_path / "baseline"), rope_theta=10))
    assert by_us(network, tokenizer=words, assume={"rope_base": 10}, model_class="stock") == stock


def test_no_code_runs_unless_it_is_named(tmp_path):
    checkpoint = fork(tmp_path, ("class Norm(", "raise SystemExit('It ran')\nclass Norm("))
    assert vlmeval.evaluate(checkpoint, making.choice_questions(tmp_path), trust_remote_code=True).flat()
    with pytest.raises(VlmevalError, match="SystemExit: It ran"):
        by_us(checkpoint, model_class=TEXT_CLASS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_class": "TinyForCausalLM"}, "takes auto, stock or FILE.py:CLASS"),
        ({"model_class": "model/gone.py:Tiny"}, "neither here"),
        ({"model_class": "model/model_minimind.py:TinyForCausalLm"}, "TinyForCausalLM"),
        ({"model_class": TEXT_CLASS, "model_config": {"rope_thata": 1}}, "no setting rope_thata.*rope_theta"),
        ({"model_class": TEXT_CLASS, "model_config": {"hidden_size": 64}}, "another shape"),
        ({"model_class": TEXT_CLASS, "assume": {"rope_base": 10}}, "Use --model-config"),
        ({"model_config": {"window": 10}}, "takes no window.*--model-class auto"),
    ],
)
def test_refusals(tmp_path, options, message):
    with pytest.raises(VlmevalError, match=message):
        by_us(fork(tmp_path), PROMPT, **options)


SOURCE = 'def f(x, *, y=1.0):\n    return f"{x!r:>{y}} {x}" + u"é" if x[1:] else None\n'


def test_a_fingerprint_is_the_same_on_every_python():
    """The list of upstream's is made once. This value was computed on Python 3.10 to 3.14."""
    assert fingerprint(SOURCE) == "ca8224c62c97711d"


@given(st.text(st.characters(categories=["L", "N"]), max_size=9), st.sampled_from(["\n", "\r\n"]), st.integers(1, 8))
def test_layout_and_comments_change_no_fingerprint(comment, line_end, indent):
    relaid = f"# 注 {comment}\n\n{SOURCE}".replace("    ", " " * indent).replace("\n", line_end)
    assert fingerprint(relaid.encode()) == fingerprint(SOURCE) != fingerprint(SOURCE.replace("1.0", "1.5"))


def test_a_config_works_out_what_depends_on_a_setting(tmp_path):
    derived = "self.rope_theta = rope_theta\n", "self.rope_theta = 10 if more.get('short') else 1e6\n"
    checkpoint = fork(tmp_path, derived)
    expected = by_forward(live(checkpoint, short=True))
    torch.save({"model": torch.load(checkpoint), "config": {"rope_theta": 1e6}}, checkpoint)
    assert by_us(checkpoint, model_class=TEXT_CLASS, model_config={"short": True}) == expected


def test_a_stored_config_stands_over_what_the_weights_suggest(tmp_path):
    blocks = "range(config.num_hidden_layers)", f"range({making.LAYERS})"
    looped = "enumerate(self.model.layers)", "enumerate(([*self.model.layers] * 9)[: self.config.num_hidden_layers])"
    checkpoint = fork(tmp_path, blocks, looped)
    expected = by_forward(live(checkpoint, num_hidden_layers=6))
    torch.save({"model": torch.load(checkpoint), "config": {"num_hidden_layers": 6}}, checkpoint)
    assert by_us(checkpoint, model_class=TEXT_CLASS) == expected


def test_another_clones_code_is_never_taken_for_this_ones(tmp_path, monkeypatch):
    absolute = "from .model_minimind", "from model.model_minimind"
    fork(tmp_path / "a", absolute, sees=True)
    checkpoint = fork(tmp_path / "b", absolute, CHANGES["no RoPE"], sees=True)
    expected = by_forward(live(checkpoint, sees=True))
    monkeypatch.chdir(tmp_path / "a")
    with pytest.raises(VlmevalError, match=r"may mean \./model/model_minimind.py or .*b/model/model_minimind.py"):
        by_us(checkpoint, model_class=TEXT_CLASS)
    monkeypatch.syspath_prepend(tmp_path / "a")
    try:
        theirs = importlib.import_module("model.model_minimind")
        assert by_us(checkpoint, model_class=str(tmp_path / "b" / VISION_CLASS)) == expected
        assert sys.modules["model.model_minimind"] is theirs
    finally:
        del sys.modules["model.model_minimind"], sys.modules["model"]


def test_changed_code_is_found_under_any_name_and_from_deep_in_the_clone(tmp_path):
    checkpoint = fork(tmp_path, CHANGES["no RoPE"])
    (tmp_path / "model/model_minimind.py").rename(tmp_path / "model/nope.py")
    deep = tmp_path / "out/sweep/run1"
    deep.mkdir(parents=True)
    moved = checkpoint.rename(deep / "x.pth")
    (tmp_path / "model/model_vlm.py").unlink()
    assert f"TinyForCausalLM in {tmp_path / 'model/nope.py'}" in refusal(moved).cause


def test_a_change_that_only_large_pictures_show(tmp_path):
    shrunk = "    resized = ", "    images.thumbnail((64, 64))\n    resized = "
    assert path_of(fork(tmp_path, shrunk, sees=True), model_class=VISION_CLASS).startswith("batched")


def test_a_hook_makes_a_live_model_another(tmp_path):
    network, words = live(fork(tmp_path)), making.tokenizer()
    before = harness.info(network, tokenizer=words).identity
    with network.model.norm.register_forward_hook(lambda module, inputs, output: output * 2):
        assert harness.info(network, tokenizer=words).identity != before
    assert harness.info(network, tokenizer=words).identity == before


def test_a_live_model_as_training_leaves_it(tmp_path):
    network, words = live(fork(tmp_path, sees=True), sees=True), making.tokenizer()
    network.vision_encoder.half()
    network.aux_loss = network.lm_head.weight.sum()
    assert by_us(network, pictures=(harness.picture(),), tokenizer=words, device="cpu")
    assert network.vision_encoder.dtype == torch.float16

    network.float()
    layer = network.lm_head
    layer.forward = lambda x: x @ layer.weight.T * 2
    assert by_us(network, tokenizer=words, device="cpu", dtype="float32") == by_forward(network)
