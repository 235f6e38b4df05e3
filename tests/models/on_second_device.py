"""Each path gives the CPU's answers on a stand-in for a GPU, and each fault of a GPU ends with a command that works.

`test_second_device.py` runs this file in a process of its own. To work on it, name it to pytest alone.
"""

import gc
import random
from dataclasses import replace
from pathlib import Path

import forking
import numpy as np
import pytest
import torch
from forking import unchanged_files_count_as_upstream  # noqa: F401
from hypothesis import given, settings
from hypothesis import strategies as st

from vlmeval.models import devices
from vlmeval.models.local import attention, logits
from vlmeval.models.local.backend import LocalBackend
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.remedies import DeviceFault
from vlmeval.settings import Settings

import making
import stand_in
from harness import ask, assert_same_run, generate, in_order, picture, rank

TEXT = [
    rank("The cat sat on", " the mat", " a hat", " the map"),
    rank("Which? " * 3, "A", "B", chat=True),
    generate("The cat sat on", 3),
    generate("The cat", 4),
    generate("A dog", 3, temperature=1.0, seed=3),
    Request("rolling", (Message("user", "The cat sat on the mat."),), window=16, stride=5),
    Request("loss", (Message("user", "Who sat?"), Message("assistant", "The cat.")), True),
]
PICTURES = [
    generate("Colour?", 3, (picture("red"),), chat=True),
    generate("Colour?", 2, (picture("blue"),), chat=True),
    rank("Colour?", "red", "blue", pictures=(picture("blue"),), chat=True),
]
CHANGED = ("seen = distance >= 0", "seen = (distance >= 0) & (distance < 6)")
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors might be late."


@pytest.fixture(autouse=True)
def as_the_default_device(monkeypatch):
    stand_in.install()
    monkeypatch.setattr(devices, "_best_device", lambda: stand_in.NAME)


def check(model, requests, path, **options):
    with open_model(model, Settings(**options)) as backend:
        answers = in_order(backend, requests)
        assert backend.execution()["device"] == f"{stand_in.NAME}:0" and path in backend.execution()["path"]
    for ours, theirs in zip(answers, ask(model, *requests, **options, device="cpu"), strict=True):
        assert not ours.error
        assert replace(ours, loglikelihoods=(), stretches=()) == replace(theirs, loglikelihoods=(), stretches=())
        assert ours.loglikelihoods == pytest.approx(theirs.loglikelihoods, abs=3e-4)


def test_the_stand_in_is_as_strict_as_cuda():
    with stand_in.watching() as usage:
        ones = torch.ones(4, device=stand_in.NAME)
        assert (ones + torch.tensor(2))[torch.tensor([1])].tolist() == [3]
        for misuse in (lambda: ones + torch.ones(4), ones.numpy):
            with pytest.raises((RuntimeError, TypeError), match="device"):
                misuse()
    assert (usage.live, usage.calls["add"]) == (16, 1)


def test_the_prefix_tree_needs_no_kernel_that_macs_lack_and_leaves_nothing_behind(vlm):
    def mps(name, args):
        if name.startswith("index_copy"):
            raise NotImplementedError(f"The operator 'aten::{name}' is not currently implemented for the MPS device.")

    with stand_in.watching(mps) as usage:
        check(vlm, TEXT + PICTURES, "shared")
    gc.collect()
    assert usage.peak > 0 and usage.live == 0


def test_the_reference_path(vlm):
    check(vlm, TEXT + PICTURES, "plain", plain=True)


def test_experts(tmp_path):
    check(making.clone(tmp_path, making.minimind_weights(experts=4)), TEXT[:4], "shared")


def test_kv_reuse(tmp_path):
    check(making.stock_vlm(tmp_path, "gemma3"), TEXT + PICTURES, "branched")


def test_a_users_class(tmp_path):
    model = forking.fork(tmp_path, CHANGED, sees=True)
    check(model, TEXT + PICTURES, "custom code", model_class=f"{tmp_path}/{forking.VISION_CLASS}")


def test_retrieval(cli, vlm):
    rows = [{"image": f"{colour}.png", "caption": f"a {colour} wall"} for colour in making.COLOURS[:4]]
    for colour in making.COLOURS[:4]:
        Path(f"{colour}.png").write_bytes(making.png(colour))
    command = ["run", vlm, making.jsonl(Path("captions.jsonl"), rows), "--method", "retrieve", "--out"]
    assert cli(*command, "here").status == cli(*command, "cpu", "--device", "cpu").status == 0
    assert making.read_json("here/results.json")["tasks"]["captions"]["execution"]["device"] != "cpu"
    assert_same_run("here", "cpu")


@settings(max_examples=25)
@given(st.integers(2, 20), st.integers(0, 30), st.sampled_from([torch.float32, torch.float16]), st.integers(0, 999))
def test_split_attention_is_masked_attention(rows, slots, dtype, seed):
    draws = np.random.default_rng(seed)
    earlier = draws.random((rows, slots)) < draws.choice([0, 0.1, 0.5, 1], slots)
    earlier[0] |= seed % 2 == 0  # A row that may be too long for its list.
    visible = np.hstack([earlier, np.eye(rows, dtype=bool)])
    scale = 200 if dtype == torch.float16 else 1  # Its scores would overflow.
    query = torch.tensor(draws.normal(0, scale, (1, 4, rows, 8)), dtype=dtype)
    held = torch.tensor(draws.normal(0, scale, (2, 2, slots + rows, 8)), dtype=dtype)
    expected = torch.nn.functional.scaled_dot_product_attention(
        query.double(), held[:1].double(), held[1:].double(), torch.from_numpy(visible), enable_gqa=True
    )
    split = attention._split(visible, stand_in.NAME)
    found = attention._attend_split(query.to(stand_in.NAME), held.to(stand_in.NAME), split, None)
    torch.testing.assert_close(found.cpu(), expected.transpose(1, 2).to(dtype))


def test_the_split_of_the_docstring():
    split = attention._split(np.array([[1, 1, 1, 1, 0], [1, 1, 0, 0, 1]], bool), torch.device("cpu"))
    assert split.common == slice(0, 2) and split.own.tolist()[:3] == [3, 2, 4]
    assert split.mask[:, 0].isinf().tolist() == [[False] * 4, [False, False, False, True]]


def decoding_step(model, prompts):
    """One step's operator calls, the pairs of a row and a slot that a layer computes, and the slots that it copies."""
    work = []

    def count(name, args):
        if name == "scaled_dot_product_attention":
            work.append((args[0].shape[:-1].numel() * args[1].shape[2] / heads, 0))
        elif name == "_softmax":
            work.append((args[0].numel() / heads, 0))
        elif name == "index_select" and args[0].ndim == 4:
            work.append((0, len(args[2])))

    heads = model.network.config.num_attention_heads
    backend = LocalBackend(replace(model, stop_ids=frozenset()), Settings())
    backend.execution()
    totals = []
    for tokens in (1, 2):
        work.clear()
        backend.path.forget()
        with stand_in.watching(count) as usage:
            in_order(backend, [generate(prompt, tokens) for prompt in prompts])
        totals.append([usage.calls.total(), *np.sum(work, 0) / making.LAYERS])
    return np.diff(totals, axis=0)[0]


@pytest.mark.parametrize("examples", ["", "x" * 150])
def test_a_row_attends_to_little_more_than_it_needs(llm, examples):
    draws = random.Random(0)
    questions = ["".join(draws.choices("abcdefg", k=draws.randint(10, 30))) for _ in range(40)]
    own = sum(len(question) + 1 for question in questions)
    with open_model(llm, Settings()) as backend:
        calls, pairs, copied = decoding_step(backend.model, [examples + question for question in questions])
        calls_alone, _, _ = decoding_step(backend.model, questions[:1])
    needed = own + len(examples) * len(questions)
    assert needed <= pairs <= 2 * needed
    assert copied <= 2 * own + len(examples)
    assert calls < 1.5 * calls_alone


def test_logits_are_held_a_part_at_a_time(tmp_path, monkeypatch):
    vocabulary = 20_000
    monkeypatch.setattr(logits, "MOST_LOGITS", 20 * vocabulary)
    document = Request("rolling", (Message("user", "ab " * 40),), window=128, stride=128)
    with open_model(making.stock_model(tmp_path, vocabulary=vocabulary), Settings()) as backend:
        backend.execution()
        for requests in ([document], [generate(f"{n}", 2) for n in range(80)]):
            with stand_in.watching() as usage:
                assert not any(answer.error for answer in in_order(backend, requests))
            assert 1 < usage.peak / (4 * 20 * vocabulary) < 3.5


@pytest.fixture
def run(cli):
    questions = making.choice_questions(Path())
    return lambda model, *options: cli("run", model, questions, "--out", "run", *options)


def test_a_card_with_no_kernels_is_refused_before_any_item(cli, run, llm):
    def unsupported(name, args):
        if name == "mm":
            raise RuntimeError(NO_KERNELS)

    with stand_in.watching(unsupported):
        refused = run(llm)
        assert refused.status == 2 and "Install a build of torch" in refused.said and not Path("run").exists()
        assert [cli(*command).status for command in refused.commands] == [0]


@pytest.mark.parametrize("is_stock", [True, False])
def test_no_room_for_the_model_is_refused_with_commands_that_fit(cli, tmp_path, is_stock):
    model = making.stock_model(tmp_path) if is_stock else forking.fork(tmp_path)
    named = [] if is_stock else ["--model-class", forking.TEXT_CLASS]
    if not is_stock:  # Its rotations are float32, and attention takes one precision.
        code = tmp_path / "model/model_minimind.py"
        code.write_text(code.read_text("utf-8").replace("self.base) for", "self.base).to(v) for"), "utf-8")
    with stand_in.watching(room=100_000):
        refused = cli("inspect", model, *named)
    assert refused.status == 2 and "no room" in refused.said
    assert [command[-2:] for command in refused.commands] == [["--device", "cpu"], ["--dtype", "bfloat16"]]
    for command in refused.commands:
        with stand_in.watching(room=100_000):
            assert cli(*command).status == 0


@pytest.mark.parametrize(
    "change",
    [
        ("torch.arange(half, device=x.device)", "torch.arange(half)"),
        ("seen = distance >= 0", "seen = distance >= (0 if x.shape[1] < 9 else torch.zeros(1))"),  # Only in the run.
    ],
)
def test_a_class_that_makes_cpu_tensors_gets_its_remedy(cli, run, tmp_path, change):
    refused = run(forking.fork(tmp_path, change), "--model-class", forking.TEXT_CLASS)
    assert refused.status == 2 and "device=x.device" in refused.said
    assert [cli(*command).status for command in refused.commands] == [0]


class Poisoned:
    """A card that fails at this token, and at every operator from then on."""

    def __init__(self, token, words):
        self.token = token
        self.words = words
        self.failures = 0

    def __call__(self, name, args):
        if self.failures or (name == "embedding" and self.token in stand_in._to_cpu(args[1])):
            self.failures += 1
            raise RuntimeError(f"CUDA error: {self.words}")


@pytest.mark.parametrize("words", ["device-side assert triggered", "an illegal memory access was encountered"])
def test_a_cuda_assert_ends_the_run_and_fails_no_item(cli, run, llm, model_calls, words):
    card = Poisoned(making.tokenizer().encode("4")[0], words)
    with stand_in.watching(card):
        ended = run(llm, "--batch-size", 1)
    assert ended.status == 2 and words in ended.said and card.failures <= 2
    [journal] = Path("run/journal").rglob("*responses.jsonl")
    assert "CUDA" not in journal.read_text(encoding="utf-8")
    asked = len(model_calls)
    assert [cli(*command).status for command in ended.commands] == [0]
    assert 0 < len(model_calls) - asked < asked


def test_a_live_model_is_not_offered_an_option_that_it_refuses(tmp_path):
    with open_model(making.stock_model(tmp_path), Settings()) as backend:
        live = backend.model.network
    card = Poisoned(making.tokenizer().encode("4")[0], "device-side assert triggered")
    with stand_in.watching(card), pytest.raises(DeviceFault, match="move the model") as fault:
        ask(live, rank("4", "a", "b"))
    assert not fault.value.remedies


def test_a_token_that_the_model_lacks_never_reaches_the_device(tmp_path):
    making.stock_model(tmp_path)
    making.tokenizer(extra=["<image>"]).save_pretrained(tmp_path)
    with stand_in.watching(Poisoned(making.VOCABULARY, "device-side assert triggered")):
        answers = ask(tmp_path, rank("An <image> tag", "a", "b"), rank("A tag", "a", "<image>"), rank("No", "a", "b"))
    assert ["<image>" in answer.error for answer in answers] == [True, True, False]


def test_a_buffer_too_large_for_a_mac_halves_the_batch(llm):
    def mps(name, args):
        if name == "embedding" and args[1].numel() > 30:
            raise RuntimeError("Invalid buffer size: 9.31 GB")

    with stand_in.watching(mps):
        check(llm, [rank("a long prompt " * 3, "a", "b")], "shared")


def test_an_item_that_never_fits_says_what_to_do(llm):
    with open_model(llm, Settings(plain=True)) as backend, stand_in.watching(room=0):
        [answer] = in_order(backend, TEXT[:1])
    assert "--device cpu" in answer.error
