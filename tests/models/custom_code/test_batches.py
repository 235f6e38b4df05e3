"""A user's class runs in batches only where that changes no answer."""

import copy
import math
import random
from types import SimpleNamespace

import pytest
import torch
import transformers
from forking import VISION_CLASS, fork
from forks.model_minimind import TinyConfig, TinyForCausalLM
from torch import nn

from vlmeval.models.custom_code.state import state_restored
from vlmeval.models.local import custom_batches
from vlmeval.models.opening import open_model
from vlmeval.settings import Settings

import harness
import making

WORDS = making.tokenizer()


class Changed(TinyForCausalLM):
    """`change` takes the model and the hidden states after its first layer, and gives what is added to them."""

    def __init__(self, change=None, cache=True):
        super().__init__(TinyConfig(making.WIDTH, making.LAYERS, making.VOCABULARY))
        self.load_state_dict(making.minimind_weights())
        self.register_buffer("mean", torch.zeros(making.WIDTH), persistent=False)
        self.gain = nn.Parameter(torch.ones(1))  # No stock class has it.
        self.change, self.has_cache, self.longest, self.last = change, cache, 0, None
        self.OUT = transformers.modeling_outputs.CausalLMOutputWithPast()  # As MiniMind2 keeps.
        self.eval()

    def forward(self, input_ids, past_key_values=None, use_cache=False):
        x = self.embed(input_ids)
        self.is_step = past_key_values is not None
        presents = []
        for at, layer in enumerate(self.model.layers):
            with torch.autocast("cpu", x.dtype, enabled=x.dtype != torch.float32):
                x, present = layer(x, past_key_values[at] if past_key_values else None)
            x = x + self.change(self, x) if self.change and at == 0 else x
            presents.append(present)
        return {
            "logits": self.lm_head(self.model.norm(x) * self.gain),
            "past_key_values": presents if self.has_cache else None,
        }


def experts(capacity):
    """Four experts, of which each takes only its first so many tokens."""

    def change(model, x):
        chosen = nn.functional.one_hot(x[..., :4].argmax(-1).flatten(), 4)
        taken = (chosen.cumsum(0) * chosen).sum(1) <= capacity(len(chosen))
        return x.roll(1, -1) * taken.view(*x.shape[:2], 1)

    return change


def expert_choice(model, x):
    scores = x[..., 0].flatten()
    return x.roll(1, -1) * (scores >= scores.median()).view(*x.shape[:2], 1)


def running_mean(model, x):
    return model.mean.lerp_(x.mean((0, 1)), 0.1).clone()


def longest_yet(model, x):
    """As dynamic RoPE was first written: what was made for a long input stays."""
    model.longest = max(model.longest, x.shape[1])
    return x.roll(1, -1) * max(model.longest / 40 - 1, 0)


def token_shift(model, x):
    """Its state is on the model, and not in the cache."""
    before = model.last if model.is_step else torch.zeros_like(x[:, :1])
    model.last = x[:, -1:]
    return torch.cat([before, x[:, :-1]], 1)


def scaled_by_the_prompt(model, x):
    """As Qwen's first dynamic RoPE: what was set when a prompt was read serves for all its steps."""
    if not model.is_step:
        model.longest = x.shape[1]
    return x.roll(1, -1) * (model.longest > 10)


def pooled_blocks(model, x):
    blocks = [block.mean(1, keepdim=True).expand_as(block) for block in x.split(4, 1)]
    return torch.cat(blocks, 1)


UNSAFE = {
    "a capacity": experts(lambda tokens: math.ceil(3 * tokens / 4)),
    "a fixed capacity": experts(lambda tokens: 200),
    "expert choice": expert_choice,
    "batch statistics": lambda model, x: -x.mean(0),
    "sequence statistics": lambda model, x: -x.mean(1, keepdim=True),
    "a look at the next token": lambda model, x: nn.functional.pad(x[:, 1:], (0, 0, 0, 1)),
    "pooled blocks": pooled_blocks,
    "scaling past a length": lambda model, x: x.roll(1, -1) * (x.shape[1] > 70),
    "the longest input yet": longest_yet,
    "a running mean": running_mean,
    "row 0 for all": lambda model, x: x[0].roll(1, -1),
    "one row only": lambda model, x: x.view(1, x.shape[1], making.WIDTH),
}


def requests(seed=0, count=8):
    draws = random.Random(seed)

    def text(least, most):
        return "".join(draws.choices("abc de中", k=draws.randint(least, most)))

    ranked = [harness.rank(text(1, 70) + "?", "a", "b", "ab", "c" + text(1, 9)) for _ in range(count)]
    return ranked + [harness.generate(text(9, 14), draws.randint(1, 7)) for _ in range(count)]


def run(model, asked, **options):
    """The responses, the path, and the shape of each pass."""
    shapes = []
    with open_model(model, Settings(tokenizer=WORDS, **options)) as backend:
        network = getattr(backend.model.network, "network", backend.model.network)
        with network.register_forward_pre_hook(lambda module, args: shapes.append(tuple(args[0].shape))):
            responses = harness.in_order(backend, asked)
        return SimpleNamespace(responses=responses, path=backend.execution()["path"], shapes=shapes)


def assert_same(found, expected, tolerance=1e-3):
    assert not any(response.error for response in found.responses)
    for one, other in zip(found.responses, expected.responses, strict=True):
        assert one.loglikelihoods == pytest.approx(other.loglikelihoods, abs=tolerance)
        assert (one.text, one.greedy, one.tokens) == (other.text, other.greedy, other.tokens)


def against_plain(model, asked, **options):
    plain = run(copy.deepcopy(model), asked, plain=True, **options)
    assert plain.path == "plain: asked for" and {rows for rows, _ in plain.shapes} == {1}
    found = run(model, asked, **options)
    assert_same(found, plain)
    return found, plain


@pytest.mark.parametrize("cache", [True, False])
def test_batches_give_the_same_answers_in_fewer_passes(cache):
    model = Changed(experts(lambda tokens: tokens), cache)
    sampled = [harness.generate("abc de", 5, temperature=1.0, seed=each) for each in range(3)]
    found, plain = against_plain(model, requests(1, 14) + sampled)
    assert found.path.startswith("batched: the model has " + ("custom code" if cache else "no cache"))
    assert len(found.shapes) < len(plain.shapes) * 2 / 3


@pytest.mark.parametrize("name", UNSAFE)
def test_what_a_batch_would_change_goes_one_at_a_time(name):
    asked = [harness.rank(prompt, "ab", "cde") for prompt in ("abc de" * 11, "de cba" * 13)]
    found, _ = against_plain(Changed(UNSAFE[name]), [*asked, harness.generate("a", 2), harness.generate("bc", 2)])
    assert found.path.startswith(("plain: the model's answers depend", "plain: the self-check failed ("))


@pytest.mark.parametrize("change", [UNSAFE["a capacity"], UNSAFE["row 0 for all"], token_shift])
def test_decoding_has_a_check_of_its_own(change):
    asked = [harness.generate(f"{letter}bc"[: 1 + at % 3], 4) for at, letter in enumerate("abcdefgh")]
    found, _ = against_plain(Changed(change), asked)
    assert not found.path.startswith("batched:")


def test_the_terminal_says_why_a_class_goes_one_at_a_time(tmp_path, cli):
    checkpoint = fork(tmp_path, ("x = x + mixed", "x = x + mixed - mixed.mean(0) / 2"))
    said = cli("run", checkpoint, making.choice_questions(tmp_path), "--model-class", "auto").said
    assert said.count("slower path, as the model's answers depend on the rest of their batch") == 1


def test_a_longer_batch_is_checked_again():
    short = [harness.rank("a" * length, "bc", "cd") for length in (5, 9)]
    long = [harness.rank("a" * length, "bc", "cd") for length in (66, 80)]
    model = Changed(UNSAFE["scaling past a length"])
    with open_model(model, Settings(tokenizer=WORDS)) as backend:
        found = harness.in_order(backend, short)
        assert backend.execution()["path"].startswith("batched")
        found += harness.in_order(backend, long)
        assert backend.execution()["path"].startswith("plain")
    assert_same(SimpleNamespace(responses=found), run(model, short + long, plain=True))


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (None, "batched: "),
        (lambda model, x: x.mean(1, keepdim=True) / 300, "plain: the model's answers"),
        (lambda model, x: x.mean(0) / 300, "plain: the model's answers"),
        (lambda model, x: x.roll(1, -1) * (math.log(x.shape[1]) / 5000), "plain: the model's arithmetic"),
    ],
    ids=["sound", "leak", "batch", "length"],
)
def test_half_precision_does_not_hide_a_small_fault(change, path):
    model = Changed(change).bfloat16()
    asked = requests()[:2]
    found = run(model, asked)
    assert found.path.startswith(path)
    assert_same(found, run(model, asked, plain=True), 0.3 if change is None else 0)


def test_a_span_that_begins_another_takes_no_row():
    asked = [harness.rank("pq", "a", "b", "cd", "cde"), harness.rank("pqc", "x"), harness.rank("rstu", "a", "b")]
    assert run(Changed(), asked).shapes[-1] == (2, 4)  # pqcd and rstu


def test_a_reply_joins_at_its_prompts_end_and_leaves_when_done():
    asked = [harness.generate("abcde", 6), harness.generate("abcdefg", 2), harness.generate("b" * 20, 2)]
    steps = [(1, 5), (1, 1), (1, 1), (1, 7), (2, 1), (1, 1), (1, 1), (1, 20), (1, 1)]
    assert run(Changed(), asked).shapes[-len(steps) :] == steps


def test_a_pass_is_bounded_by_its_logits(monkeypatch):
    monkeypatch.setattr(custom_batches, "MOST_LOGITS", 512 * making.VOCABULARY)
    found, _ = against_plain(Changed(), requests(count=12)[:12])
    tokens = [rows * width for rows, width in found.shapes]
    assert 400 < max(tokens) <= 512


def test_batches_halve_when_memory_runs_out():
    def small_card(model, x):
        if len(x) > 1 and x.shape[0] * x.shape[1] > 300:
            raise torch.OutOfMemoryError
        return 0

    found, _ = against_plain(Changed(small_card), requests()[:8])
    assert found.path.startswith("batched:")
    assert any(rows > 1 and width < 64 for rows, width in found.shapes)


def test_padding_that_overflows_spoils_no_answer():
    def overflow(model, x):
        return x * math.nan if x.shape == (2, 4, making.WIDTH) else 0

    found, _ = against_plain(Changed(overflow), [harness.rank("abc", "d"), harness.rank("bcde", "f")])
    assert (2, 4) in found.shapes


def test_a_transformers_model_with_custom_code_is_batched_through_its_own_cache():
    class Softer(transformers.LlamaForCausalLM):
        def forward(self, input_ids, **more):
            output = super().forward(input_ids, **more)
            output.logits = output.logits / 2
            return output

    torch.manual_seed(0)
    found, _ = against_plain(Softer(making.text_config("llama")).eval(), requests(count=4))
    assert found.path.startswith("batched:")
    assert any(rows > 1 and width == 1 for rows, width in found.shapes[-30:])


def test_replies_about_pictures_share_steps_though_the_class_places_them_in_row_0(tmp_path):
    checkpoint = fork(tmp_path, ("last_hidden_state", "last_hidden_state.flip(1)"), sees=True)
    shown = [(harness.picture(colour),) for colour in ("red", "blue", "green")]
    asked = [harness.generate("a" * (1 + at), 6, pictures) for at, pictures in enumerate(shown)]
    asked += [harness.rank("a", "bc", "cd", pictures=pictures) for pictures in shown] + requests(count=2)
    found, _ = against_plain(checkpoint, asked, model_class=VISION_CLASS)
    assert found.path.startswith("batched, except in scoring with pictures")
    assert (3, 1) in found.shapes


def test_a_live_model_can_train_after_a_check_put_its_state_back():
    model = Changed(running_mean)
    run(model, requests(count=2))
    assert not model.mean.is_inference()
    (model.mean * model.lm_head.weight).sum().backward()


def test_what_a_class_keeps_of_the_last_prompt_reaches_no_other_reply():
    asked = [harness.generate("abc de"[:2] * count, 8) for count in (1, 2, 3, 12, 13)]
    found, _ = against_plain(Changed(scaled_by_the_prompt), asked)
    assert found.path.startswith("batched, except in decoding")


def test_a_batch_size_of_one_batches_nothing():
    assert {rows for rows, _ in run(Changed(), requests(), batch_size=1).shapes} == {1}


def test_a_check_copies_no_large_table():
    model = Changed()
    model.register_buffer("mask", torch.zeros(1 << 20), persistent=False)
    with torch.profiler.profile(profile_memory=True) as profile, state_restored(model):
        pass
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < model.mask.nbytes
