"""The popular VLMs, each against its own processor, forward pass and `generate`."""

import functools
import io
import json
import shutil
import sys

import making_vlms
import pytest
import torch
import transformers
from making_vlms import FAMILIES, HAS_TORCHVISION, OLD_TRANSFORMERS
from PIL import Image

from vlmeval import VlmevalError
from vlmeval.models.failures import explain
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.settings import Settings

import making
from harness import ask, generate, in_order, info, picture, rank

QUESTION = "What is it?"
CHOICES = ("a red box", "no")
NEED_TORCHVISION = ("lfm2_vl", "smolvlm") if OLD_TRANSFORMERS else ("lfm2_vl",)
RED = ("red", (40, 30))
BLUE = ("blue", (30, 70))


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @functools.cache
    def make(family, loads=True):
        if family not in transformers.CONFIG_MAPPING:
            pytest.skip(f"transformers {transformers.__version__} has no {family}")
        if loads and family in NEED_TORCHVISION and not HAS_TORCHVISION:
            pytest.skip(f"the processor of {family} needs torchvision")
        return making_vlms.vlm(tmp_path_factory.mktemp(family), family)

    return make


class Stock:
    """The model as its documentation uses it. Nothing is shared with vlmeval."""

    def __init__(self, folder):
        self.processor = making_vlms.stock_processor(folder)
        self.network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
        self.chat = bool(self.processor.chat_template)

    def inputs(self, shown, ending=""):
        images = [Image.open(io.BytesIO(making.png(*one))) for one in shown]
        if not self.chat:  # PaliGemma takes the answer apart, and ends it with EOS.
            text = "<image>" * len(shown) + QUESTION
            return self.processor(text=[text], images=[images], suffix=ending or None, return_tensors="pt")
        content = [{"type": "image"} for _ in shown] + [{"type": "text", "text": QUESTION}]
        prompt = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        return self.processor(text=[prompt + ending], images=[images] if images else None, return_tensors="pt")

    @torch.no_grad()
    def logprobs(self, shown, answer):
        """Of each token of the answer, and of the end token after it."""
        start = self.inputs(shown)["input_ids"].shape[1]
        inputs = self.inputs(shown, f" {answer}<|im_end|>" if self.chat else answer)
        table = self.network(**inputs).logits[0, start - 1 : -1].log_softmax(1)
        return table.gather(1, inputs["input_ids"][0, start:, None])[:, 0].tolist()

    def reply(self, shown, tokens):
        inputs = self.inputs(shown)
        inputs.pop("labels", None)
        ids = self.network.generate(**inputs, max_new_tokens=tokens, do_sample=False, eos_token_id=2, pad_token_id=0)
        text = self.processor.tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return text.removeprefix(" " * self.chat)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_ranks_generates_and_takes_a_loss_as_transformers_does(folder_of, family):
    stock = Stock(folder_of(family))
    # One backend answers all, so a shift of positions that is kept from one picture would spoil the next prompt.
    scenes = [(RED,), (), (BLUE, RED)] if stock.chat else [(RED,), (BLUE,)]
    endings = [" " * stock.chat + choice for choice in CHOICES]
    totals = set()
    with open_model(folder_of(family), Settings()) as backend:
        for shown in scenes:
            pictures = tuple(picture(*one) for one in shown)
            conversation = (Message("user", QUESTION, pictures), Message("assistant", CHOICES[0]))
            requests = [
                rank(QUESTION, *endings, pictures=pictures, chat=stock.chat),
                generate(QUESTION, 8, pictures, stock.chat),
                Request("loss", conversation, stock.chat),
            ]
            ranked, generated, loss = in_order(backend, requests)
            expected = [stock.logprobs(shown, choice) for choice in CHOICES]
            assert not (ranked.error or generated.error or loss.error)
            assert ranked.loglikelihoods == pytest.approx([sum(each[:-1]) for each in expected], abs=1e-3)
            assert generated.text == stock.reply(shown, 8)
            turn = expected[0][1:] if stock.chat else expected[0]  # The space after "assistant:" is the template's.
            assert loss.token_counts == (len(turn),)
            assert loss.loglikelihoods[0] == pytest.approx(sum(turn), abs=1e-3)
            totals.add(round(loss.loglikelihoods[0], 2))
    assert len(totals) == len(scenes)  # The picture counts.


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl", "internvl", "llava_onevision", "lfm2_vl"])
def test_questions_on_one_picture_share_its_encoding(folder_of, family):
    questions = [f"Is there a {thing}?" for thing in ("cat", "dog", "long bridge")]
    shown = [(picture(*RED),), (picture(*BLUE),), ()]
    requests = [rank(text, "yes", "no way", pictures=one, chat=True) for one in shown for text in questions]
    requests += [generate(text, 5, one, True) for one in shown for text in questions]
    with open_model(folder_of(family), Settings()) as backend:
        if family == "lfm2_vl" and OLD_TRANSFORMERS:
            pytest.skip("in transformers 4 its cache takes one token at a time")
        assert backend.execution()["path"].startswith("branched")
        passes = []
        backend.model.network.register_forward_pre_hook(lambda *given: passes.append(given[2]), with_kwargs=True)
        answers = in_order(backend, requests)
    assert sum("pixel_values" in one for one in passes) == 2 * 2  # Once to rank, and once to generate.
    for ours, plain in zip(answers, ask(folder_of(family), *requests, plain=True), strict=True):
        assert not ours.error and ours.text == plain.text
        assert ours.loglikelihoods == pytest.approx(plain.loglikelihoods, abs=1e-3)


def test_a_live_qwen_keeps_none_of_our_positions(folder_of):
    folder = folder_of("qwen2_5_vl")
    network = transformers.AutoModelForImageTextToText.from_pretrained(folder)
    request = rank(QUESTION, *CHOICES, pictures=(picture(),), chat=True)
    [answer] = ask(network, request, tokenizer=making_vlms.stock_processor(folder))
    assert not answer.error and network.model.rope_deltas is None


@pytest.mark.parametrize("pictures", [(), (picture(),)], ids=["text", "picture"])
def test_paligemma_never_sees_the_tokens_that_it_is_to_predict(folder_of, pictures):
    question = (Message("user", QUESTION, pictures),)
    requests = [Request("loglikelihood", question, False, (ending,), per_token=True) for ending in ("abcde", "abxyz")]
    first, second = ask(folder_of("paligemma"), *requests)
    assert len(first.loglikelihoods) == 5
    assert first.loglikelihoods[:2] == pytest.approx(second.loglikelihoods[:2], abs=1e-5)


def picture_tokens(folder, size, **processor):
    with open_model(folder, Settings(processor=processor)) as backend:
        model = backend.model
        inputs = model.processor(text=[model.marker], images=[[Image.new("RGB", size)]], return_tensors="pt")
        return int((inputs["input_ids"] == model.processor.image_token_id).sum())


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl"])
def test_qwens_pixel_limits_take_effect(folder_of, family):
    folder = folder_of(family)  # A token is 8 by 8 pixels, and the folder allows 256 to 2,048 pixels.
    assert picture_tokens(folder, (128, 64)) == 32
    assert picture_tokens(folder, (128, 64), max_pixels=512) == 8
    assert picture_tokens(folder, (128, 64), max_pixels=8192) == 128
    assert picture_tokens(folder, (8, 8), min_pixels=1024) == 16
    assert picture_tokens(folder, (8, 8)) == 4
    with pytest.raises(VlmevalError, match=r"min_pixels.*256.*max_pixels.*128"):
        info(folder, processor={"max_pixels": 128})
    with pytest.raises(VlmevalError, match="Set --processor min_pixels and max_pixels"):
        info(folder, processor={"size": 448})
    with pytest.raises(VlmevalError, match="whole number"):
        info(folder, processor={"max_pixels": "256*28*28"})
    with pytest.raises(VlmevalError, match="Did you mean max_pixels"):
        info(folder, processor={"max_pixel": 512})


def test_a_limit_that_was_saved_with_the_tokenizer_does_not_overrule_the_option(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("qwen2_5_vl"), tmp_path / "model")
    file = folder / "tokenizer_config.json"
    file.write_text(json.dumps(making.read_json(file) | {"min_pixels": 256, "max_pixels": 2048}), encoding="utf-8")
    assert picture_tokens(folder, (128, 64), max_pixels=512) == 8


def test_an_option_that_the_processor_would_overrule_is_refused(folder_of):
    folder = folder_of("internvl")
    with pytest.raises(VlmevalError, match=r"would do nothing.*max_patches=1"):
        info(folder, processor={"crop_to_patches": False})
    assert picture_tokens(folder, (64, 32)) == 12
    assert picture_tokens(folder, (64, 32), max_patches=1) == 4


@pytest.mark.skipif(HAS_TORCHVISION, reason="torchvision is installed")
@pytest.mark.parametrize("family", NEED_TORCHVISION)
def test_a_family_that_needs_torchvision_gives_the_command(folder_of, family):
    with pytest.raises(VlmevalError, match=r'needs torchvision.*pip install "\.\[vision\]"'):
        info(folder_of(family, loads=False))


def test_loading_smolvlm_leaves_transformers_as_it_was(folder_of):
    folder = folder_of("smolvlm")
    module = sys.modules[transformers.SmolVLMProcessor.__module__]
    before = module.num2words
    info(folder)
    assert module.num2words is before


@pytest.mark.parametrize(
    ("family", "processor"), [("blip", "BlipProcessor"), ("blip-2", "Blip2Processor"), ("git", "GitProcessor")]
)
def test_a_model_with_no_place_for_a_picture_is_refused_before_its_weights_are_read(tmp_path, family, processor):
    with pytest.raises(VlmevalError, match=f"{family} models are not supported"):
        info(making_vlms.captioner(tmp_path / "model", family, processor))


@pytest.mark.parametrize("package", ["sentencepiece", "timm", "torchvision"])
def test_a_missing_package_is_named_with_its_command(package):
    _, words = transformers.utils.import_utils.BACKENDS_MAPPING[package]
    assert f"`pip install {package}`." in explain(ImportError(words.format("Something")))


def test_any_other_failure_is_told_in_whole_sentences():
    assert explain(ValueError("\nThe file is not\nwhat it seems.\nMore.")) == "The file is not what it seems."
    assert explain(ValueError("No full stop\n\nMore.")) == "No full stop."
    assert explain(KeyError()) == "KeyError."


@pytest.mark.parametrize("text", ["Q", "<image>\nQ"])
def test_qwens_picture_keeps_its_frame_without_a_template(folder_of, text):
    [response] = ask(
        folder_of("qwen2_5_vl"), Request("generate", (Message("user", text, (picture(),)),), False, max_new_tokens=1)
    )
    assert response.prompt == "<|vision_start|><|image_pad|><|vision_end|>\nQ" and not response.error
