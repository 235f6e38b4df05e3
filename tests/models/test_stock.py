import json
import math
import shutil
from pathlib import Path

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import vlmeval
from vlmeval import VlmevalError
from vlmeval.models.local.work import windows
from vlmeval.records import Message, Request

import making
from harness import ask, generate, info, picture, rank


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return making.stock_model(tmp_path_factory.mktemp("llama"))


def by_hand(folder, context, ending):
    network = transformers.AutoModelForCausalLM.from_pretrained(folder)
    table = network(torch.tensor([context + ending])).logits[0].log_softmax(-1).detach()
    return pytest.approx(sum(float(table[len(context) - 1 + at, token]) for at, token in enumerate(ending)), abs=1e-4)


def encode(text):
    return making.tokenizer().encode(text)


def test_a_trailing_space_belongs_to_the_choice(model):
    first, second = ask(model, rank("Answer: ", "two"), rank("Answer:", " two"))
    assert first.loglikelihoods[0] == second.loglikelihoods[0] == by_hand(model, encode("Answer:"), encode(" two"))


def test_a_choice_that_merges_into_the_prompt_is_still_scored(model):
    assert len(encode("中国")) == 1
    assert ask(model, rank("中", "国"))[0].loglikelihoods[0] == by_hand(model, encode("中"), encode("国"))


def test_bos_is_added_only_when_asked_and_never_twice(model):
    assert ask(model, rank("a", "b"))[0].loglikelihoods[0] == by_hand(model, encode("a"), encode("b"))
    assert ask(model, rank("a", "b"), bos=True)[0].loglikelihoods[0] == by_hand(model, [1, *encode("a")], encode("b"))
    assert ask(model, rank("a", "b", chat=True), bos=True) == ask(model, rank("a", "b", chat=True))


def test_under_a_template_the_choice_follows_the_closed_think_block_with_no_space(model, tmp_path):
    file = making.jsonl(tmp_path / "q.jsonl", [{"question": "Which?", "choices": ["A", "B"], "answer": "A"}])
    vlmeval.evaluate(model, file, out="run")
    [line] = making.read_jsonl("run/samples/q.jsonl")
    assert line["prompt"].endswith("assistant\n<think>\n\n</think>\n\n")
    assert line["loglikelihoods"][0] == by_hand(model, encode(line["prompt"].rstrip()), encode("\n\nA"))


def test_a_long_prompt_loses_its_beginning_and_keeps_the_choice(model):
    [response] = ask(model, rank("abcdefghijklmnop", "xyz"), max_length=8)
    assert response.truncated and response.loglikelihoods[0] == by_hand(model, encode("klmnop"), encode("xyz"))
    assert "does not fit" in ask(model, rank("a", "b" * 9), max_length=8)[0].error


def test_a_prompt_is_never_cut_through_a_picture(vlm):
    assert "room for" in ask(vlm, rank("What?", "x", pictures=(picture(),)), max_length=40)[0].error


@given(st.integers(0, 40), st.integers(1, 9), st.integers(1, 9))
def test_windows_predict_each_token_once(length, window, stride):
    spans = list(windows(list(range(length)), -1, window, min(stride, window)))
    assert [token for span in spans for token in span.ids[-span.scored :]] == list(range(length))
    assert all(len(span.ids) == min(window, length) + 1 for span in spans)


@pytest.mark.parametrize("options", [{}, {"window": 4}, {"window": 7, "stride": 2}, {"plain": True}])
def test_a_uniform_model_has_its_vocabulary_size_as_perplexity(tmp_path, options):
    model = making.clone(tmp_path, making.minimind_weights() | {"lm_head.weight": torch.zeros(making.VOCABULARY, 32)})
    file = making.jsonl(tmp_path / "text.jsonl", [{"text": "0123456789"}, {"text": "x" * 100}])
    results = vlmeval.evaluate(model, file, out="run", **options).flat()
    assert results["text/token_perplexity"] == pytest.approx(making.VOCABULARY)
    assert results["text/bits_per_byte"] == pytest.approx(math.log2(making.VOCABULARY))
    assert [line["scores"]["tokens"] for line in making.read_jsonl("run/samples/text.jsonl")] == [11, 101]  # With EOS.


@pytest.mark.parametrize("plain", [False, True])
def test_decoding_is_greedy_whatever_the_checkpoint_says(tmp_path, plain):
    folder = making.stock_model(tmp_path / "model")
    network, ids = transformers.AutoModelForCausalLM.from_pretrained(folder), encode("Once")
    for _ in range(30):
        ids.append(int(network(torch.tensor([ids])).logits[0, -1].argmax()))
    whole = making.tokenizer().decode(ids[4:], skip_special_tokens=True)
    config = {
        "do_sample": True,
        "temperature": 5.0,
        "repetition_penalty": 9.0,
        "no_repeat_ngram_size": 1,
        "max_new_tokens": 2,
    }
    Path(folder, "generation_config.json").write_text(json.dumps(config), encoding="utf-8")
    [response] = ask(folder, generate("Once", 30), plain=plain)
    assert (response.text, response.cut_off) == (whole, True)
    stop = next(letter for letter in whole[3:] if letter.isascii() and letter not in whole[:3])
    [stopped] = ask(folder, generate("Once", 30, stops=(stop,)), plain=plain)
    assert (stopped.text, stopped.cut_off) == (whole.partition(stop)[0], False)
    Path(folder, "generation_config.json").write_text(json.dumps({"eos_token_id": ids[6]}), encoding="utf-8")
    assert ask(folder, generate("Once", 30), plain=plain)[0].tokens == ids[4:].index(ids[6])


def test_sampling_follows_the_models_distribution(model):
    network, draws = transformers.AutoModelForCausalLM.from_pretrained(model), 600
    chances = (network(torch.tensor([encode("a")])).logits[0, -1] / 0.7).softmax(0).detach()
    texts = [making.tokenizer().decode([token], skip_special_tokens=True) for token in range(len(chances))]
    replies = [one.text for one in ask(model, *(generate("a", 1, temperature=0.7, seed=seed) for seed in range(draws)))]
    for token in chances.topk(3).indices:
        chance = float(sum(p for p, text in zip(chances, texts, strict=True) if text == texts[token]))
        assert replies.count(texts[token]) / draws == pytest.approx(chance, abs=4 * math.sqrt(chance / draws))


def test_missing_and_surplus_tensors_are_refused(tmp_path):
    folder = making.stock_model(tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    save_file(
        weights | {"model.layers.2.mlp.up_proj.weight": torch.ones(1)}, folder / "model.safetensors", {"format": "pt"}
    )
    with pytest.raises(VlmevalError, match=r"no place for model\.layers\.2"):
        info(folder)
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(VlmevalError, match=r"lack model\.layers\.1\.mlp\.up_proj"):
        info(folder)


def test_a_folders_weights_file_stands_for_the_folder(model):
    assert info(model / "model.safetensors") == info(model)


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    folder = making.stock_model(tmp_path / "model")
    for file in folder.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(VlmevalError, match="--tokenizer"):
        info(folder)


def test_a_template_that_refuses_a_system_turn_goes_without(tmp_path):
    folder = making.stock_model(tmp_path / "model")
    template = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}" + making.TEMPLATE
    making.tokenizer(template=template).save_pretrained(folder)
    [response] = ask(
        folder, Request("loglikelihood", (Message("system", "Be brief"), Message("user", "Hi")), True, ("a",))
    )
    assert response.prompt.startswith("<|im_start|>user\nHi")


def test_processor_options_apply_and_a_misspelt_one_is_refused(tmp_path):
    folder, request = (
        making.stock_vlm(tmp_path / "model", "idefics3"),
        rank("What?", "x", pictures=(picture(),), chat=True),
    )
    assert ask(folder, request) != ask(folder, request, processor={"do_image_splitting": False})
    with pytest.raises(VlmevalError, match="Did you mean do_image_splitting"):
        info(folder, processor={"do_image_spliting": False})


def test_a_live_model_is_left_as_it_was(model, tmp_path):
    network = transformers.AutoModelForCausalLM.from_pretrained(model, attention_dropout=0.5).train()
    network.model.layers[0].eval()
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    modes, state, attention = (
        [m.training for m in network.modules()],
        torch.get_rng_state(),
        network.config._attn_implementation,
    )
    live = vlmeval.evaluate(network, making.choice_questions(tmp_path), tokenizer=making.tokenizer())
    assert [m.training for m in network.modules()] == modes and torch.equal(state, torch.get_rng_state())
    assert all(tensor.equal(before[name]) for name, tensor in network.state_dict().items())
    assert network.config._attn_implementation == attention
    network(torch.tensor([[5, 6]]), labels=torch.tensor([[5, 6]])).loss.backward()  # It can still be trained.
    assert live.flat() == pytest.approx(vlmeval.evaluate(model, tmp_path / "choices.jsonl").flat())
    assert list(live.table().query("metric == 'acc'").n) == [7]


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("tokenizer_config.json", {"eos_token": "<|endoftext|>"}),
        ("tokenizer_config.json", {"bos_token": "<|endoftext|>"}),
        ("generation_config.json", {"eos_token_id": [2, 7]}),
    ],
)
def test_another_opening_or_end_token_makes_another_model(model, file, change):
    edited = shutil.copytree(model, "edited")
    assert info(edited).identity == info(model).identity
    Path(edited, file).write_text(json.dumps(making.read_json(model / file) | change), encoding="utf-8")
    Path(edited, "special_tokens_map.json").unlink(missing_ok=True)  # transformers 4 writes it, and lets it decide.
    assert info(edited).identity != info(model).identity
