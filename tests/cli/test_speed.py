"""`vlmeval speed`, on a clock that the model's passes move."""

import os
from types import SimpleNamespace

import pytest
import transformers
from forking import TEXT_CLASS, VISION_CLASS, fork

from vlmeval.models.local import timing
from vlmeval.models.minimind.vision import MiniMindVisionTower

import making
from serving import chat_server

SHORT = ("--prompt-tokens", 20, "--max-new-tokens", 5)


def test_the_figures_are_those_of_the_clock(cli, vlm, monkeypatch):
    """A prompt takes 0.4 s, a further token 0.1 s and a picture 0.3 s. The very first pass takes a minute more."""
    now, forward, encode = [0.0], transformers.Qwen3Model.forward, MiniMindVisionTower.encode

    def passing(model, input_ids, **given):
        now[0] += (0.4 if input_ids.shape[1] == 20 else 0.1) + 60 * (not now[0])
        return forward(model, input_ids=input_ids, **given)

    def encoding(vision_tower, image):
        now[0] += 0.3
        return encode(vision_tower, image)

    monkeypatch.setattr(transformers.Qwen3Model, "forward", passing)
    monkeypatch.setattr(MiniMindVisionTower, "encode", encoding)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    said = cli("speed", vlm, *SHORT).said
    for row in ("token, ms 400.0 400.0 to 400.0", "prompt, tokens/s 50.0", "decoding, tokens/s 10.0", "ms 300.0"):
        assert row in said
    assert "A stock class ran: Qwen3ForCausalLM" in said and not os.listdir()


@pytest.mark.parametrize(("sees", "named"), [(False, TEXT_CLASS), (True, VISION_CLASS)])
def test_a_users_own_class_is_what_is_timed(cli, tmp_path, sees, named):
    said = cli("speed", fork(tmp_path, sees=sees), "--model-class", named, *SHORT).said
    assert "Your own code ran" in said and ("picture, ms" in said) == sees


def test_a_stock_vlm_is_timed_and_what_cannot_be_is_refused(cli, llm, tmp_path):
    assert "picture, ms" in cli("speed", making.stock_vlm(tmp_path, "llava"), *SHORT).said
    assert "must fit the context" in cli("speed", llm, "--max-length", 100).said
    with chat_server(lambda *_: "a") as url:
        assert cli("speed", url).status == 2
