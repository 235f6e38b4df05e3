"""Outputs of MiniMind's own code on tiny checkpoints of every generation."""

import io
import shutil
from dataclasses import replace

import PIL
import pytest
import torch
import transformers
from PIL import Image

import vlmeval
from vlmeval.analysis.comparison import compare
from vlmeval.models.local.preparing import Preparer
from vlmeval.models.local.prompts import Prompter
from vlmeval.models.local.work import Reply, Span
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.settings import Settings

import harness
from making import read_json, read_jsonl

FIXTURES = ["minimind3-dense", "minimind3-moe", "minimind2-dense", "minimind2-moe", "minimind2-legacy"]
FIXTURES += ["minimind3v", "minimind3v-march", "minimind2-v", "minimind3v-shapes"]
OLD_PILLOW = int(PIL.__version__.split(".")[0]) < 13  # It rounds the tall picture otherwise than the goldens' did.


def without_alpha(path):
    buffer = io.BytesIO()
    Image.open(path).convert("RGB").save(buffer, "PNG")  # Upstream drops alpha, where we put white behind it.
    return vlmeval.Picture(path.name, buffer.getvalue)


def request_for(case, folder):
    if "text" in case:
        messages, chat = (Message("user", case["text"]),), False
    elif "template_kwargs" in case:  # We never open a think block, so this prompt is given as rendered.
        messages, chat = (Message("user", case["rendered_prompt"]),), False
    else:
        pictures = tuple(without_alpha(folder / path) for path in case.get("images", ()))
        messages, chat = tuple(Message(m["role"], m["content"], pictures) for m in case["messages"]), True
    return Request("generate", messages, chat, max_new_tokens=12)


@pytest.mark.parametrize("plain", [False, True], ids=["shared", "plain"])
@pytest.mark.parametrize("fixture", FIXTURES)
def test_log_probabilities_and_greedy_tokens(shared, fixture, plain):
    folder = shared / "data/minimind" / fixture
    expected = read_json(folder / "expected.json")
    for run in expected["runs"]:
        for weights in run["weights"]:
            settings = Settings(lora=run.get("lora") and folder / run["lora"], plain=plain)
            with open_model(folder / weights, settings) as backend, torch.inference_mode():
                own_attention = fixture == "minimind2-moe" and transformers.__version__.startswith("4.")
                sharing = "branched" if own_attention else "shared"
                assert backend.execution()["path"].startswith("plain" if plain else sharing)
                prepare = [Preparer(Prompter(backend.model, bos), backend.model.vision_tower) for bos in (False, True)]
                for case in run["cases"]:
                    work = prepare[case.get("bos", False)](request_for(case, folder))
                    ids = work.spans[0].ids
                    placeholder = 34 if fixture == "minimind2-v" else 12
                    assert [placeholder if token < 0 else token for token in ids] == case["prompt_ids"]
                    tail = tuple(case["continuation_ids"])
                    [[(logprobs, _)]] = backend.path.score([replace(work, spans=(Span(ids + tail, len(tail)),))])
                    is_tall = "../images/tall_rgba.png" in case.get("images", ())
                    tolerance = 0.01 if OLD_PILLOW and is_tall else expected["logprob_abs_tolerance"]
                    assert logprobs == pytest.approx(case["continuation_logprobs"], abs=tolerance)
                    reply = Reply(work, replace(backend.model, stop_ids=frozenset()), "")
                    backend.path.generate([reply])
                    assert reply.ids == case["greedy_ids"]


def test_weights_left_beside_a_newer_tokenizer_are_refused(shared, tmp_path):
    goldens = shared / "data/minimind"
    shutil.copytree(goldens / "minimind3-dense/model", tmp_path / "model")
    shutil.copytree(goldens / "minimind2-dense/out", tmp_path / "out")
    with pytest.raises(vlmeval.VlmevalError, match=r"minimind-3's \(T3\).*MiniMind2's"):
        harness.info(tmp_path / "out/full_sft_64.pth")
    with pytest.raises(vlmeval.VlmevalError, match=r"MiniMind2's \(T2\).*minimind-3's"):
        harness.info(goldens / "minimind3-dense/export-qwen3", tokenizer=goldens / "minimind2-dense/model")


def test_the_trained_checkpoints(shared, tmp_path):
    folder = shared / "data/minimind/minimind3v-shapes"
    for run, right in zip(read_json(folder / "expected.json")["runs"], (123, 160), strict=True):
        out = tmp_path / run["name"]
        task = vlmeval.evaluate(folder / run["weights"][0], folder / "test/questions.jsonl", out=out, blind=True).tasks[
            "questions"
        ]
        assert task["metrics"]["exact_match"]["value"] * 160 == pytest.approx(right)
        replies = {line["id"]: line["response"].strip() for line in read_jsonl(out / "samples/questions.jsonl")}
        assert replies == run["results"]["plain"]["answers"]
    assert task["blind"]["without"]["value"] < 0.3 * 160 / 120  # The 40 descriptions have no accuracy.
    assert "about the baseline" in (out / "report.html").read_text(encoding="utf-8")

    def verdicts(*runs):
        """By the reference's own rule. `match` also takes the early model's "yellow square" for yellow."""
        rows = compare([tmp_path / run for run in runs], "exact_match").tasks["questions"].pairs[0].rows
        return {row.category: row.verdict for row in rows}

    assert (
        verdicts("early", "late").items()
        >= {"": "better", "exist": "better", "color": "better", "shape": "no detectable difference"}.items()
    )
    assert set(verdicts("early", "early").values()) == {"no detectable difference"}
