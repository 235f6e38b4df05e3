"""What a clone's code and trainers say of a checkpoint, read without running them: it is scored rightly, or refused."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from forking import (
    FORKS,
    TEXT_CLASS,
    by_forward,
    by_us,
    commands,
    fork,
    live,
    refusal,
    remedies,
    trainer,
    unchanged_files_count_as_upstream,  # noqa: F401
)
from hypothesis import given
from hypothesis import strategies as st

import vlmeval
from vlmeval import VlmevalError
from vlmeval.data.pictures import open_picture
from vlmeval.models.opening import open_model
from vlmeval.options.record import json_or_text
from vlmeval.remedies import Remedy
from vlmeval.settings import Settings

import harness
import making

RELU = ("nn.functional.silu(", "nn.functional.relu(")
AUTO, STOCK = {"model_class": "auto"}, {"model_class": "stock"}
TEXT = "the pine is the tree that we were told of"


def loss_by_forward(network):
    ids = torch.tensor([[1, *making.tokenizer().encode(TEXT), 2]])
    loss = torch.nn.functional.cross_entropy(network(ids)["logits"][0, :-1], ids[0, 1:])
    return pytest.approx(loss.item(), abs=1e-4)


def loss_in(folder):
    [task] = making.read_json(folder / "results.json")["tasks"].values()
    return task["metrics"]["loss"]["value"]


def test_the_refusal_comes_before_any_work_and_its_commands_work(tmp_path, cli, model_calls):
    checkpoint = fork(tmp_path / "my clone", RELU)
    rows = making.jsonl(tmp_path / "rows.jsonl", [{"text": TEXT}])
    own, stock = commands(cli("run", checkpoint, rows, "--metric", "loss"))
    assert not model_calls and not (tmp_path / "runs").exists()
    assert cli(*own, "--out", "own").status == cli(*stock, "--out", "stock").status == 0
    assert loss_in(tmp_path / "own") == loss_by_forward(live(checkpoint)) != loss_in(tmp_path / "stock")
    assert loss_in(tmp_path / "stock") == loss_by_forward(live(fork(tmp_path / "baseline")))
    with pytest.raises(VlmevalError, match=r"(?s)model_class='auto'.*model_class='stock'"):
        vlmeval.evaluate(checkpoint, rows)


def test_a_sweep_is_refused_with_its_own_command(tmp_path, cli):
    first = fork(tmp_path, RELU)
    second = first.with_name("dpo_32.pth")
    torch.save(making.minimind_weights(seed=1), second)
    own, _ = commands(cli("sweep", first, second, "--task", making.choice_questions(tmp_path)))
    assert cli(*own).status == 0


@pytest.mark.parametrize(
    "edit",
    [
        ("def rotate(x, positions, base):", "def rotate(x: torch.Tensor, positions, base: float) -> torch.Tensor:"),
        ("        distance = ", "        print(q.shape)\n        assert start >= 0\n        distance = "),
        ("hidden_size=64, num_hidden_layers=8", "hidden_size=512, num_hidden_layers=12"),
        ("    def generate(", "    def size(self):\n        return 1\n\n    def generate("),
        ('raise AssertionError("A model', 'raise KeyError("No model'),
        ("class Norm(", "def count(model):\n    return len(model.state_dict())\n\n\nclass Norm("),
        (
            "import torch\nfrom torch import nn\nfrom transformers import Pre",
            "import os, torch\nimport torch.nn as nn\nfrom transformers import Pre",
        ),
    ],
)
def test_an_edit_that_cannot_change_the_forward_pass_is_not_refused(tmp_path, edit):
    checkpoint = fork(tmp_path, edit)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/lesson.py").write_text(source(RELU), encoding="utf-8")
    assert by_us(checkpoint) == by_forward(live(checkpoint))


@pytest.mark.parametrize(
    "edit",
    [
        ("vocab_size=6400, rope_theta=1e6", "vocab_size=6400, rope_theta=1e2"),
        ("class Attention(", "from torch.nn import RMSNorm as Norm\n\n\nclass Attention("),
        ("class TinyForCausalLM(", "Norm.forward = lambda self, x: x\n\n\nclass TinyForCausalLM("),
    ],
)
def test_a_change_outside_the_networks_is_refused(tmp_path, edit):
    checkpoint = fork(tmp_path, edit)
    assert remedies(checkpoint) == [AUTO, STOCK]
    assert by_us(checkpoint, **AUTO) == by_forward(live(checkpoint))


def source(*changes):
    text = (FORKS / "model_minimind.py").read_text(encoding="utf-8")
    for old, new in changes:
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("place", ["src/model/net.py", "lab/mine.py", "mine.py", "model/variants/relu.py"])
def test_the_class_that_the_trainer_imports_is_found_wherever_it_lies(tmp_path, place):
    checkpoint = fork(tmp_path / "clone")
    file = tmp_path / "clone" / place
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(source(RELU), encoding="utf-8")
    imports = f"import {place.removesuffix('.py').replace('/', '.')} as mine"
    trainer(tmp_path / "clone", "model = mine.TinyForCausalLM(mine.TinyConfig())", imports=imports)
    assert remedies(checkpoint) == [AUTO, STOCK]
    assert by_us(checkpoint, **AUTO) == by_forward(live(fork(tmp_path / "relu", RELU)))


def test_a_changed_class_that_no_trainer_constructs_now_is_named(tmp_path):
    checkpoint = fork(tmp_path / "clone")
    (tmp_path / "clone/model/model_relu.py").write_text(source(RELU), encoding="utf-8")
    trainer(tmp_path / "clone", "model = TinyForCausalLM(TinyConfig())")
    named, stock = remedies(checkpoint)
    assert stock == STOCK and by_us(checkpoint, **named) == by_forward(live(fork(tmp_path / "relu", RELU)))


def test_of_several_classes_the_one_that_fits_is_taken_and_none_is_guessed(tmp_path):
    checkpoint = fork(tmp_path, RELU)
    other = tmp_path / "model/model_other.py"
    choice = "model = (TinyForCausalLM if args.relu else other.TinyForCausalLM)(config)"
    trainer(tmp_path, "from model import model_other as other", choice)
    other.write_text(source(("48", "64")), encoding="utf-8")
    assert by_us(checkpoint, **AUTO) == by_forward(live(checkpoint))
    other.write_text(source(), encoding="utf-8")
    assert len(remedies(checkpoint, **AUTO)) == 2
    other.write_text("import flash_attn\n" + source(), encoding="utf-8")
    assert "could not be tried" in refusal(checkpoint, **AUTO).cause


def test_a_checkpoint_saved_elsewhere_is_held_to_the_minimind_that_we_are_run_in(tmp_path, monkeypatch):
    checkpoint = fork(tmp_path / "clone", RELU, ("class TinyForCausalLM(", "class MiniMindForCausalLM("))
    moved = making.clone(tmp_path / "disk")
    shutil.copy(checkpoint, moved)
    assert by_us(moved)
    monkeypatch.chdir(tmp_path / "clone")
    assert remedies(moved) == [AUTO, STOCK]


def test_a_project_beside_the_checkpoint_is_not_its_clone(tmp_path):
    fork(tmp_path / "another", RELU)
    assert by_us(making.clone(tmp_path / "downloads")) == by_forward(live(fork(tmp_path / "baseline")))


def test_a_model_file_that_cannot_be_parsed_is_not_taken_for_stock(tmp_path):
    assert "cannot be read as Python" in refusal(fork(tmp_path, ("class Norm(", "class Norm(("))).cause


def test_an_export_to_a_stock_class_is_held_to_its_clone(tmp_path, monkeypatch):
    fork(tmp_path, RELU)
    export = making.stock_model(tmp_path / "export")
    assert by_us(export)
    monkeypatch.setattr("vlmeval.models.stock.is_minimind", lambda tokenizer: True)
    assert remedies(export)[-1] == STOCK and by_us(export, **STOCK)


FLAG = 'parser.add_argument("--rope-base", type=float, default=100.0)'
PASSINGS = {
    "keyword": ["config = TinyConfig(rope_theta=args.rope_base)"],
    "position": ["config = TinyConfig(32, 2, len(tokenizer), float(args.rope_base))"],
    "dict": ["given = dict(hidden_size=32)", "given['rope_theta'] = args.rope_base", "config = TinyConfig(**given)"],
    "attribute": ["config = TinyConfig()", "config.rope_theta = args.rope_base"],
    "helper": ["def make(rope_base):", "    return TinyConfig(rope_theta=rope_base)", "config = make(args.rope_base)"],
}


@pytest.mark.parametrize("changes", [[], [RELU]], ids=["stock", "changed"])
@pytest.mark.parametrize("passing", PASSINGS)
def test_a_flag_that_no_tensor_shows_is_asked_for(tmp_path, passing, changes):
    checkpoint = fork(tmp_path, *changes)
    trainer(tmp_path, FLAG, *PASSINGS[passing], "model = TinyForCausalLM(config)")
    filled = {"model_config": {"rope_theta": 100.0}}
    assert remedies(checkpoint)[0] == (AUTO if changes else {}) | filled
    assert remedies(checkpoint, model_class=TEXT_CLASS) == [filled]
    assert by_us(checkpoint, **remedies(checkpoint)[0]) == by_forward(live(checkpoint, rope_theta=100))


@pytest.mark.parametrize(
    "making_it",
    [
        "config = TinyConfig(rope_theta=BASE)",
        "config = partial(TinyConfig, rope_theta=50)()",
        "conf = TinyConfig(); conf.rope_theta = 50",
        "config = TinyConfig(); config.update({'rope_theta': 50})",
        "config = TinyConfig(); config.rope_theta, config.dropout = 50, 0.1",
    ],
)
def test_a_literal_is_used_once_the_user_says_that_this_code_trained_it(tmp_path, making_it):
    checkpoint = fork(tmp_path)
    trainer(tmp_path, "BASE = 50", making_it, "model = TinyForCausalLM(config)")
    filled, stock = remedies(checkpoint)
    assert by_us(checkpoint, **filled) == by_us(checkpoint, **AUTO) == by_forward(live(checkpoint, rope_theta=50))
    assert by_us(checkpoint, **stock) == by_forward(live(checkpoint))


@pytest.mark.parametrize("model_class", [None, "auto"])
def test_a_stored_flag_needs_nothing(tmp_path, model_class):
    checkpoint = fork(tmp_path)
    expected = by_forward(live(checkpoint, rope_theta=7))
    trainer(tmp_path, FLAG, "model = TinyForCausalLM(TinyConfig(rope_theta=args.rope_base))")
    torch.save({"model": torch.load(checkpoint), "args": {"rope_base": 7}}, checkpoint)
    assert by_us(checkpoint, model_class=model_class) == expected


def test_a_default_in_an_exports_config_is_no_proof(tmp_path, monkeypatch):
    checkpoint = fork(tmp_path / "clone")
    trainer(tmp_path / "clone", "model = TinyForCausalLM(TinyConfig(rope_theta=50))")
    export = tmp_path / "clone/export"
    with open_model(checkpoint, Settings(**STOCK)) as backend:
        backend.model.network.save_pretrained(export)
    making.tokenizer().save_pretrained(export)
    monkeypatch.setattr("vlmeval.models.stock.is_minimind", lambda tokenizer: True)
    assert by_us(export, **remedies(export)[0]) == by_forward(live(checkpoint, rope_theta=50))


def test_the_encoder_that_the_trainer_names_is_asked_about(tmp_path):
    checkpoint = fork(tmp_path, sees=True)
    mine = shutil.copytree(tmp_path / "model/siglip2-base-p32-256-ve", tmp_path / "model/mine")
    imports = "from model.model_vlm import *"
    trainer(tmp_path, "model = TinyVLM(TinyVLMConfig(), '../model/mine')", imports=imports)
    assert remedies(checkpoint) == [{"vision_encoder": str(mine)}, STOCK]
    assert harness.info(checkpoint, **AUTO).detected["encoder"] == str(mine)


@pytest.mark.parametrize("model_class", [None, "auto"])
def test_sizes_and_inert_flags_need_nothing(tmp_path, model_class):
    checkpoint = fork(tmp_path)
    passed = "hidden_size=args.width, num_hidden_layers=args.depth, max_position_embeddings=args.n, dropout=args.p"
    trainer(tmp_path, 'parser.add_argument("--width", default=768)', f"model = TinyForCausalLM(TinyConfig({passed}))")
    assert by_us(checkpoint, model_class=model_class) == by_forward(live(checkpoint))


def test_only_the_trainers_that_may_have_written_it_count(tmp_path):
    checkpoint = fork(tmp_path)
    trainer(tmp_path, "model = TinyForCausalLM(TinyConfig())")
    trainer(tmp_path, "model = TinyForCausalLM(TinyConfig(rope_theta=50))", name="train_dpo.py")
    assert by_us(checkpoint) == by_forward(live(checkpoint))
    assert len(remedies(shutil.copy(checkpoint, tmp_path / "out/mine_from_sft.pth"))) == 2
    trainer(tmp_path, "model = TinyForCausalLM(TinyConfig(rope_theta=9))", name="train_ablation.py")
    assert remedies(checkpoint) == [{"model_config": {"rope_theta": base}} for base in (1e6, 9)]


def test_a_flag_that_adds_tensors_is_read_from_them(tmp_path):
    setting = (
        "        self.rope_theta = rope_theta\n",
        "        self.rope_theta = rope_theta\n        self.gained = more.get('gained', False)\n",
    )
    layer = (
        "        self.config = config\n",
        "        self.config = config\n        self.gain = nn.Linear(1, 1) if config.gained else None\n",
    )
    checkpoint = fork(tmp_path, setting, layer, ("self.model.norm(x))", "self.model.norm(x)) * self.gain.weight"))
    network = live(checkpoint, gained=True)
    torch.save(network.state_dict(), checkpoint)
    flag = 'parser.add_argument("--gained", action="store_true")'
    trainer(tmp_path, flag, "model = TinyForCausalLM(TinyConfig(gained=args.gained))")
    assert by_us(checkpoint, **AUTO) == by_forward(network)
    [by_default] = remedies(checkpoint)
    assert remedies(checkpoint, **by_default) == [{"model_config": {"gained": True}}]


def test_a_size_that_the_tensors_only_seem_to_show_is_asked_for(tmp_path):
    blocks = "range(config.num_hidden_layers)", f"range({making.LAYERS})"
    looped = "enumerate(self.model.layers)", "enumerate(([*self.model.layers] * 9)[: self.config.num_hidden_layers])"
    checkpoint = fork(tmp_path, blocks, looped)
    flag = 'parser.add_argument("--depth", default=6)'
    trainer(tmp_path, flag, "model = TinyForCausalLM(TinyConfig(num_hidden_layers=args.depth))")
    [filled] = remedies(checkpoint, **AUTO)
    assert by_us(checkpoint, **AUTO, **filled) == by_forward(live(checkpoint, num_hidden_layers=6))


@pytest.mark.parametrize("model_class", [None, "auto"])
def test_settings_from_a_file_must_be_given_or_stored(tmp_path, model_class):
    checkpoint = fork(tmp_path)
    trainer(tmp_path, "model = TinyForCausalLM(TinyConfig(**yaml.safe_load(file)))")
    assert "yaml.safe_load(file)" in refusal(checkpoint, model_class=model_class).cause
    expected = by_forward(live(checkpoint, rope_theta=10))
    assert by_us(checkpoint, model_class=model_class, model_config={"rope_theta": 10}) == expected
    checkpoint.with_suffix(".json").write_text(json.dumps({"hidden_size": 32, "rope_theta": 10}), encoding="utf-8")
    assert by_us(checkpoint, model_class=model_class) == expected


PATCHES = [
    "model.model.layers[0].self_attn.base = 5",
    "Norm.forward = lambda self, x: x",
    "model.lm_head.register_forward_hook(double)",
    "model.model.add_module('norm', nn.Identity())",
]


@pytest.mark.parametrize("model_class", [None, "auto"])
@pytest.mark.parametrize("patch", PATCHES)
def test_a_trainer_that_patches_the_model_is_refused(tmp_path, patch, model_class):
    checkpoint = fork(tmp_path)
    trainer(tmp_path, "model = TinyForCausalLM(TinyConfig())", patch)
    assert "train_full_sft.py:5" in refusal(checkpoint, model_class=model_class).cause


def test_a_module_that_patches_on_import_is_refused(tmp_path):
    checkpoint = fork(tmp_path)
    (tmp_path / "mend.py").write_text("from model.model_minimind import Norm\nNorm.forward = abs", encoding="utf-8")
    trainer(tmp_path, "import mend", "model = TinyForCausalLM(TinyConfig())")
    assert "mend.py:2" in refusal(checkpoint).cause


@pytest.mark.parametrize("switch", ["model.use_short()", "model(ids, loops=2)"])
def test_a_switch_outside_the_config_is_not_left_off_by_auto(tmp_path, switch):
    method = (
        "    def embed(self, input_ids):\n",
        "    def use_short(self):\n        self.model.norm = None\n\n    def embed(self, input_ids):\n",
    )
    checkpoint = fork(tmp_path, method, ("use_cache=False, **pictures", "use_cache=False, loops=1, **pictures"))
    trainer(tmp_path, "model = TinyForCausalLM(TinyConfig())", switch)
    assert "train_full_sft.py:5" in refusal(checkpoint, **AUTO).cause


def test_what_only_looks_like_a_patch_is_not_refused(tmp_path):
    checkpoint = fork(tmp_path)
    lines = ["stats.norm = 0.0", "ema.model = deepcopy(model)", "model.model = torch.compile(model.model)"]
    trainer(tmp_path, "model = TinyForCausalLM(TinyConfig())", *lines)
    assert by_us(checkpoint) == by_forward(live(checkpoint))


def test_a_class_inside_a_script_that_trains_on_import_is_not_imported(tmp_path):
    checkpoint = making.clone(tmp_path)
    script = source(RELU) + "\ndef main():\n    open('trained', 'w')\n    TinyForCausalLM(TinyConfig())\nmain()\n"
    (tmp_path / "train.py").write_text(script, encoding="utf-8")
    with pytest.raises(VlmevalError, match="would run its training"):
        by_us(checkpoint, **AUTO)
    (tmp_path / "train.py").write_text(script.replace("\nmain()", "\nif __name__ == '__main__': main()"), "utf-8")
    assert by_us(checkpoint, **AUTO) and not (tmp_path / "trained").exists()


def test_the_tokenizer_is_the_one_that_the_trainer_names(tmp_path):
    checkpoint = fork(tmp_path)
    making.tokenizer(template="{{ messages[0].content }}").save_pretrained(tmp_path / "my_tokenizer")
    trainer(tmp_path, "words = load('../my_tokenizer')", "model = TinyForCausalLM(TinyConfig())")
    assert harness.info(checkpoint).detected["tokenizer"].endswith("my_tokenizer")


ON_LLAMA = """
from transformers import LlamaForCausalLM

class Doubled(LlamaForCausalLM):
    def forward(self, input_ids):
        return super().forward(input_ids).logits * 2
"""


def test_a_class_on_a_librarys_model_does_not_get_the_librarys_defaults(tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "intermediate_size": 48, "vocab_size": making.VOCABULARY}
    unseen = {"num_attention_heads": 8, "num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 1e6}
    network = transformers.LlamaForCausalLM(transformers.LlamaConfig(initializer_range=0.3, **sizes, **unseen)).eval()
    expected = by_forward(lambda ids: network(ids).logits * 2, kind="T2")
    checkpoint = making.clone(tmp_path, network.state_dict(), kind="T2")
    (tmp_path / "model/doubled.py").write_text(ON_LLAMA, encoding="utf-8")
    assert remedies(checkpoint)[0] == AUTO | {"model_config": unseen}
    assert by_us(checkpoint, **AUTO, model_config=unseen) == expected
    passed = ", ".join(f"{key}={value}" for key, value in unseen.items())
    imports = "from model.doubled import Doubled; from transformers import LlamaConfig"
    trainer(tmp_path, f"model = Doubled(LlamaConfig({passed}))", imports=imports)
    assert by_us(checkpoint, **AUTO) == expected


IN_FRONT = [
    ("        self.image_ids = [12]\n", ""),
    ("x[0, places] = features", "x = torch.cat([features[None], x], 1)"),
]


def test_a_class_that_puts_its_pictures_in_front_of_the_text(tmp_path, cli):
    checkpoint = fork(tmp_path, *IN_FRONT, sees=True)
    network, picture = live(checkpoint, sees=True), harness.picture()
    pixels = network.processor(open_picture(picture), "pt")
    expected = by_forward(lambda ids: network(ids, pixel_values=pixels)["logits"][:, 64:])
    assert by_us(checkpoint, pictures=(picture,), **AUTO) == expected != by_us(checkpoint, **AUTO)
    assert (
        "64 places for 64 features" in cli("smoke", checkpoint, "--model-class", "auto", "--max-new-tokens", "2").said
    )


def test_its_config_may_still_name_tokens_for_a_picture(tmp_path):
    checkpoint = fork(
        tmp_path, IN_FRONT[1], ("self.image_ids = [12]", "self.image_ids = more.get('image_ids', [12])"), sees=True
    )
    without, kept = remedies(checkpoint, **AUTO)
    shown = (harness.picture(),)
    expected = by_us(fork(tmp_path / "plain", *IN_FRONT, sees=True), pictures=shown, **AUTO)
    assert (
        by_us(checkpoint, pictures=shown, **AUTO, **without)
        == expected
        != by_us(checkpoint, pictures=shown, **AUTO, **kept)
    )


@pytest.mark.parametrize("placing", ["x = torch.cat([x, features[None]], 1)", "pass"])
def test_a_class_that_puts_them_elsewhere_is_refused(tmp_path, placing):
    checkpoint = fork(tmp_path, IN_FRONT[0], (IN_FRONT[1][0], placing), sees=True)
    with pytest.raises(VlmevalError, match="cannot be given a picture"):
        by_us(checkpoint, **AUTO)


FROZEN = """
import dataclasses, torch

@dataclasses.dataclass(frozen=True)
class ToyConfig:
    vocab_size: int = 6400
    hidden_size: int = 8
    n_layers: int = 5
    gain: float = 1.0

class Toy(torch.nn.Module):
    def __init__(self, config: ToyConfig):
        super().__init__()
        self.config = config
        self.embed_tokens = torch.nn.Embedding(config.vocab_size, config.hidden_size)
        self.block_layers = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(config.n_layers)))

    def forward(self, ids):
        return self.config.gain * self.block_layers(self.embed_tokens(ids)) @ self.embed_tokens.weight.T
"""


def test_a_frozen_config_and_layers_under_another_name(tmp_path):
    namespace = {}
    exec(FROZEN, namespace)
    network = namespace["Toy"](namespace["ToyConfig"](making.VOCABULARY, n_layers=2, gain=3))
    checkpoint = making.clone(tmp_path, network.state_dict())
    (tmp_path / "model/toy.py").write_text(FROZEN, encoding="utf-8")
    assert by_us(checkpoint, **AUTO, model_config={"gain": 3}) == by_forward(network)


VALUES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.lists(st.integers())


@given(VALUES)
def test_a_printed_value_is_read_back_as_it_was(value):
    [_, pair] = Remedy("", {"model_config": {"key": value}}).flags
    read = json_or_text(pair.removeprefix("key="))
    assert read == value and type(read) is type(value)


def test_a_remedy_takes_the_place_of_what_was_given():
    given = ["run", "x.pth", "--model-config", "a=1", "--model-config=b=2", "--limit", "3"]
    amended = Remedy("", {"model_config": {"a": 2}}).applied_to(given)
    assert amended == ["run", "x.pth", "--limit", "3", "--model-config", "a=2"]


def test_a_refusal_prints_no_secret(tmp_path, cli):
    judged = ["--samples", "2", "--verifier", "judge.pth", "--request", "judge.api_key=sk-mine"]
    said = cli("run", fork(tmp_path, RELU), making.picture_questions(tmp_path), *judged).said
    assert "--model-class auto" in said and "sk-mine" not in said


def test_a_judge_is_not_offered_options_that_would_go_to_the_model(tmp_path, cli, vlm):
    verified = ["--samples", "2", "--verifier", fork(tmp_path / "judge", RELU)]
    refused = cli("run", vlm, making.picture_questions(tmp_path), *verified)
    assert not commands(refused) and "Serve it" in refused.said


MINIMIND_2 = {"num_attention_heads": 8, "num_key_value_heads": 2, "rms_norm_eps": 1e-5, "rope_theta": 1e6}


@pytest.mark.parametrize(
    ("case", "options", "expected"),
    [
        ("code-under-src", {}, [AUTO | {"model_config": MINIMIND_2}, STOCK]),
        ("trainer-flag-unseen", {}, [AUTO | {"model_config": {"gain": 3.0}}]),
        ("trainer-flag-unseen", AUTO, [{"model_config": {"gain": 3.0}}]),
        ("whole-peft-state", {}, [{"lora_scale": 2.0}]),
        ("lora-alpha-in-file", {"lora": "out/lora.pth"}, "scaled by 2"),
        ("frozen-config", AUTO | {"model_config": {"gain": 3}}, "gain=3"),
        ("layers-by-another-name", AUTO, "num_hidden_layers=2"),
        ("part-of-the-encoder", {}, "weights from the checkpoint"),
    ],
)
def test_the_shapes_of_public_forks(shared, tmp_path, case, options, expected):
    shutil.copytree(shared / "cases/checkpoints" / case, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    subprocess.run([sys.executable, "make.py", shared / "data/minimind"], check=True)
    checkpoint = next(file for file in (tmp_path / "out").iterdir() if file.stem != "lora")
    if isinstance(expected, str):
        assert expected in str(harness.info(checkpoint, **options).detected)
    else:
        assert remedies(checkpoint, **options) == expected
        assert vlmeval.evaluate(checkpoint, "row.jsonl", **options | expected[0]).flat()
