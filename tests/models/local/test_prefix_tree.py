"""A faster path gives what the reference path gives, or is not taken."""

import contextlib
from dataclasses import replace

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.overrides import TorchFunctionMode

from vlmeval.models.devices import is_out_of_memory
from vlmeval.models.local import eligibility, logits, onednn
from vlmeval.models.local.backend import LocalBackend
from vlmeval.models.local.batch_sizing import BatchSizer, Sizes
from vlmeval.models.local.kv_reuse import KvReusePath
from vlmeval.models.local.prefix_tree import PrefixTreePath
from vlmeval.models.local.preparing import decoder_of
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.settings import Settings

import making
from harness import ask, generate, in_order, picture, rank

TEXT = [
    rank("The cat sat on", " the mat", " a hat", " the map"),
    rank("The cat sat", " down", " up"),
    rank("", "Empty context"),
    rank("Which? " * 20, "A", "B", chat=True),
    generate("The cat sat on"),
    generate("The", 9),
    generate("A long way " * 9, 3, chat=True),
    generate("The", 5, temperature=1.0, seed=3),
    Request("rolling", (Message("user", "The cat sat on the mat, and the dog did not."),), window=16, stride=5),
]
SHOWN = [(picture("red"),), (picture("blue", (30, 70)),), (picture("blue", (30, 70)), picture("red"))]
VISION = [generate(text, 4, shown, chat=True) for shown in SHOWN for text in ("Colour?", "Count?")]
VISION += [rank("Colour?", "red", "blue", pictures=shown, chat=True) for shown in SHOWN]
VISION += [rank("Is <image> red?", "yes", "no", pictures=SHOWN[0], chat=True), *TEXT[:2]]
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
OPTIONS = {
    "qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 16},
    "qwen3_moe": EXPERTS,
    "mistral": {"sliding_window": None},
}


def agree(fast, plain):
    for ours, theirs in zip(fast, plain, strict=True):
        assert not theirs.error
        assert replace(ours, loglikelihoods=(), stretches=()) == replace(theirs, loglikelihoods=(), stretches=())
        assert sum(ours.stretches, ()) == pytest.approx(sum(theirs.stretches, ()), abs=3e-4)
        assert ours.loglikelihoods == pytest.approx(theirs.loglikelihoods, abs=3e-4)


def check(folder, requests, path):
    with open_model(folder, Settings()) as backend:
        backend._sizer = BatchSizer(Sizes(16, 4096, 256))
        assert backend.execution()["path"].startswith(path), backend.execution()
        answers = in_order(backend, requests)
    agree(answers, ask(folder, *requests, plain=True))
    return answers


@pytest.mark.parametrize("family", eligibility.TEXT_FAMILIES)
def test_text_families_that_share(tmp_path, family):
    own_attention = family == "qwen2_moe" and transformers.__version__.startswith("4.")
    check(
        making.stock_model(tmp_path, family, **OPTIONS.get(family, {})), TEXT, "branched" if own_attention else "shared"
    )


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("mistral", {"sliding_window": 12}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 12, "max_window_layers": 1}),
        ("gemma2", {"sliding_window": 12, "final_logit_softcapping": 2.0}),
        ("gemma3_text", {"sliding_window": 12}),
        ("phi3", {}),
    ],
)
def test_other_architectures_branch_their_own_cache(tmp_path, family, options):
    check(making.stock_model(tmp_path, family, **options), TEXT, "branched: ")


@pytest.mark.parametrize(
    ("family", "options"),
    [("bloom", {}), ("mamba", {"state_size": 4}), ("lfm2", {"layer_types": ["conv", "full_attention"]})],
)
def test_a_self_check_decides_for_caches_that_work_in_some_versions(tmp_path, family, options):
    check(making.stock_model(tmp_path, family, **options), TEXT, ("branched: ", "plain: the self-check"))


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", {"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}),
        ("doge", {"keep_window_size": 40}),
        ("gemma3_text", {"use_bidirectional_attention": True}),
    ],
)
def test_what_a_short_self_check_could_miss_is_read_from_the_config(tmp_path, family, options):
    with open_model(making.stock_model(tmp_path, family, **options), Settings()) as backend:
        assert backend.execution()["path"].startswith("plain: the model's")


@pytest.mark.parametrize(("family", "path"), [("gemma2", "branched"), ("jamba", "plain: jamba")])
def test_in_half_precision_only_tested_families_branch(tmp_path, family, path):
    options = {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False} if family == "jamba" else {}
    with open_model(making.stock_model(tmp_path, family, **options), Settings(dtype="bfloat16")) as backend:
        assert backend.execution()["path"].startswith(path)


def test_an_item_whose_cache_does_not_fit_is_scored_without_one(tmp_path, monkeypatch):
    def too_large(self, trunk, rows):
        raise torch.OutOfMemoryError("CUDA out of memory")

    folder = making.stock_model(tmp_path, "gemma2")
    with open_model(folder, Settings()) as backend:
        assert backend.execution()["path"].startswith("branched")
        monkeypatch.setattr(KvReusePath, "_branch", too_large)
        agree(in_order(backend, TEXT), ask(folder, *TEXT, plain=True))


def test_a_long_window_is_scored_in_parts_with_the_models_own_cap(tmp_path, monkeypatch):
    folder = making.stock_model(tmp_path, "gemma2", final_logit_softcapping=2.0)
    whole = ask(folder, *TEXT, plain=True)
    monkeypatch.setattr(logits, "MOST_LOGITS", 3 * making.VOCABULARY)
    for plain in (True, False):
        with open_model(folder, Settings(plain=plain)) as backend:
            rows = []
            backend.model.network.lm_head.register_forward_hook(
                lambda *given, rows=rows: rows.append(given[2].shape[1])
            )
            agree(in_order(backend, TEXT), whole)
        assert max(rows) == 3


@pytest.mark.parametrize("family", [*eligibility.VISION_FAMILIES, "gemma3"])
def test_vision_families(tmp_path, family):
    folder = making.stock_vlm(tmp_path, family)
    assert making.read_json(folder / "config.json")["model_type"] == family
    answers = check(folder, VISION, "shared" if family in eligibility.VISION_FAMILIES else "branched: ")
    assert len({answer.loglikelihoods for answer in answers[6:9]}) == 3  # Each sees its own pictures.


def test_a_fault_in_sharing_is_caught_by_the_self_check(llm, monkeypatch):
    monkeypatch.setattr(
        "vlmeval.models.local.token_tree.Tree.sees", lambda self, nodes, others: others <= nodes[:, None]
    )
    check(llm, TEXT, "branched: the self-check")


def test_the_self_check_tests_decoding_too(llm, monkeypatch):
    forward = PrefixTreePath._forward

    def shifted_while_decoding(self, tokens, positions, features, step):
        return forward(self, tokens, positions + (step.wanted is None), features, step)

    monkeypatch.setattr(PrefixTreePath, "_forward", shifted_while_decoding)
    monkeypatch.setattr(KvReusePath, "_branch", lambda self, trunk, rows: None)
    check(llm, TEXT, "plain: the self-check disagreed")


@pytest.fixture(scope="module")
def loaded(vlm):
    with open_model(vlm, Settings()) as backend:
        return backend.model


TEXTS = st.lists(st.sampled_from(["a", "b", " the", "中", "国", "\n", "one two three "]), max_size=12).map("".join)
PICTURES = st.sampled_from([(), (), *SHOWN])
REQUESTS = st.one_of(
    st.builds(
        lambda text, endings, shown: rank(text, *endings, pictures=shown),
        TEXTS,
        st.lists(TEXTS.filter(bool), min_size=1, max_size=3),
        PICTURES,
    ),
    st.builds(generate, TEXTS, st.integers(1, 12), PICTURES, st.booleans()),
)


@settings(max_examples=40)
@given(
    st.lists(st.lists(REQUESTS, min_size=1, max_size=8), min_size=1, max_size=2),
    st.integers(1, 8),
    st.sampled_from([3, 17, 384]),
)
def test_any_order_batch_size_and_mix_of_lengths(loaded, calls, batch_size, pack):
    fast, plain = LocalBackend(loaded, Settings(batch_size=batch_size)), LocalBackend(loaded, Settings(plain=True))
    fast._sizer = BatchSizer(Sizes(pack, 4096, batch_size))
    for requests in calls:
        agree(in_order(fast, requests), in_order(plain, requests))


@contextlib.contextmanager
def counting(module, measure):
    seen = []
    with module.register_forward_pre_hook(lambda _, args, kwargs: seen.append(measure(kwargs)), with_kwargs=True):
        yield seen


def test_what_is_shared_is_computed_once(loaded):
    backend = LocalBackend(loaded, Settings(batch_size=2))
    backend.execution()
    requests = [rank(f"{'x' * 50}{n}", "A", "B", pictures=SHOWN[0]) for n in range(10)]
    with (
        counting(loaded.vision_tower.encoder, lambda _: 1) as encoded,
        counting(decoder_of(loaded.network), lambda given: given["inputs_embeds"].shape[1]) as tokens,
    ):
        in_order(backend, requests)
    assert (sum(encoded), sum(tokens)) == (1, 64 + 1 + 50 + 10)


def test_finished_rows_stop_costing(loaded):
    backend = LocalBackend(loaded, Settings())
    backend.execution()
    with counting(decoder_of(loaded.network), lambda given: given["inputs_embeds"].shape[1]) as tokens:
        in_order(backend, [generate("a", 2), generate("b", 2), generate("c", 5)])
    assert tokens == [3, 3, 1, 1, 1]


def test_running_out_of_memory_loses_no_item(loaded, monkeypatch):
    backend, forward = LocalBackend(loaded, Settings()), PrefixTreePath._forward
    full = backend._sizer.sizes

    def small(self, tokens, *rest):
        if len(tokens) > 50:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, tokens, *rest)

    monkeypatch.setattr(PrefixTreePath, "_forward", small)
    requests = [*TEXT, rank("long " * 100, "a", "b")]
    agree(in_order(backend, requests), in_order(LocalBackend(loaded, Settings(plain=True)), requests))
    assert backend._sizer.sizes.pack < full.pack


def test_one_oversized_item_slows_only_the_next_few_batches(loaded, monkeypatch):
    backend, forward = LocalBackend(loaded, Settings(batch_size=4)), PrefixTreePath._forward
    before = backend.execution()

    def short(self, tokens, positions, *rest):
        if positions.max() > 100:
            raise RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes.")
        return forward(self, tokens, positions, *rest)

    monkeypatch.setattr(PrefixTreePath, "_forward", short)
    answers = in_order(backend, [rank("a" * 200, "a", "b"), *(rank(f"b{n}", "a", "b") for n in range(30))])
    assert [bool(answer.error) for answer in answers] == [True] + [False] * 30 and backend.execution() == before
    assert is_out_of_memory(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"))


class Reads(TorchFunctionMode):
    """Counts the calls that would make a GPU wait."""

    count = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        reading = ("item", "tolist", "cpu", "nonzero", "__bool__", "__int__", "__float__", "__index__")
        self.count += function.__name__ in reading
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_the_device_is_read_once_a_step(loaded, temperature):
    backend = LocalBackend(replace(loaded, stop_ids=frozenset()), Settings())
    backend.execution()
    with Reads() as reads:
        in_order(backend, [generate(f"Q{n}", 10, temperature=temperature, seed=n) for n in range(8)])
    assert reads.count == 10


@pytest.mark.parametrize("make", [lambda text: rank(text, "a", "b"), generate])
def test_a_nan_fails_only_its_own_item(tmp_path, make):
    weights = making.minimind_weights()
    weights["model.embed_tokens.weight"][making.tokenizer().encode("!")] = torch.nan
    model, requests = making.clone(tmp_path, weights), [make(text) for text in ("one", "one!", "one#", "two")]
    answers = ask(model, *requests)
    assert ["not finite" in answer.error for answer in answers] == [False, True, False, False]
    agree(answers[2:], ask(model, *requests[2:], plain=True))


def test_onednn_gives_the_same_answers_and_is_used_only_if_it_gains(llm, monkeypatch):
    if not onednn.gain():
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(onednn, "_SMALLEST_WEIGHT", 0)
    for gain in (1.0, 2.0):
        monkeypatch.setattr(onednn, "gain", lambda gain=gain: gain)
        with open_model(llm, Settings()) as backend:
            agree(in_order(backend, TEXT), ask(llm, *TEXT, plain=True))
            assert backend.execution()["onednn"] == (gain > 1)
