"""What was hashed is what was used, although a trainer may overwrite its files at any time."""

from pathlib import Path

import pytest
import transformers

import vlmeval
from vlmeval import VlmevalError, api
from vlmeval.models import stock
from vlmeval.models.checkpoints import hash_tensors, read_checkpoint
from vlmeval.models.opening import open_model
from vlmeval.settings import Settings

import making
from harness import ask, in_order, info, rank
from making import read_jsonl


def scribble(file):
    """In place, as `cp` does."""
    with file.open("r+b") as stream:
        stream.seek(file.stat().st_size // 8 * 4)
        stream.write(b"\x3f" * (file.stat().st_size // 8 * 4))


def test_a_picture_that_is_replaced_during_a_run_fails_its_items(vlm, tmp_path, monkeypatch):
    file, run_task = making.picture_questions(tmp_path), api.run_task

    def replacing(*arguments):
        Path("red.png").write_bytes(making.png("pink"))
        run_task(*arguments)

    monkeypatch.setattr(api, "run_task", replacing)
    vlmeval.evaluate(vlm, file, max_new_tokens=1, out="run")
    errors = [line.get("error", "") for line in read_jsonl("run/samples/pictures.jsonl")]
    assert ["red.png changed during the run" in error for error in errors] == [True] * 2 + [False] * 5


def test_a_live_model_with_another_config_is_another_model(tmp_path):
    folder = making.stock_model(tmp_path / "model")
    load = transformers.AutoModelForCausalLM.from_pretrained
    model = load(folder)
    identity = info(model).identity
    model.config.use_cache = False  # As gradient checkpointing does.
    model.save_pretrained(tmp_path / "saved")
    assert info(model).identity == identity != info(load(folder, rms_norm_eps=0.5)).identity


def test_a_folder_with_no_hash_of_that_config_is_not_resumed(tmp_path, monkeypatch):
    model = transformers.AutoModelForCausalLM.from_pretrained(making.stock_model(tmp_path / "model"))
    file, assemble = making.choice_questions(tmp_path), stock._assemble

    def as_release_one(*arguments, **options):
        del arguments[5]["config"]
        return assemble(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(stock, "_assemble", as_release_one)
        vlmeval.evaluate(model, file, out="run")
    with pytest.raises(VlmevalError, match="another model's results"):
        vlmeval.evaluate(model, file, out="run")


def test_weights_that_are_replaced_between_hashing_and_loading_are_refused(tmp_path, monkeypatch):
    folder, network = making.stock_model(tmp_path / "model"), stock._network
    monkeypatch.setattr(stock, "_network", lambda *given: scribble(folder / "model.safetensors") or network(*given))
    with pytest.raises(VlmevalError, match=r"changed.*loaded"):
        ask(folder)


def test_weights_that_are_overwritten_after_loading_change_nothing(tmp_path):
    folder = making.stock_model(tmp_path / "model")
    request = rank("Is it", " so")
    expected = ask(folder, request)
    weights = read_checkpoint(folder / "model.safetensors").weights
    before = hash_tensors(weights)
    with open_model(folder, Settings()) as backend:
        scribble(folder / "model.safetensors")
        assert in_order(backend, [request]) == expected and hash_tensors(weights) == before


def test_each_task_is_reported_with_its_own_settings(vlm, tmp_path):
    vlmeval.evaluate(vlm, making.choice_questions(tmp_path), out="run")
    options = {"dtype": "bfloat16", "processor": {"resample": 0}, "max_new_tokens": 1}
    vlmeval.evaluate(vlm, making.picture_questions(tmp_path), out="run", **options)
    heading, first, second = Path("run/report.md").read_text(encoding="utf-8").split("### ")
    assert "float32 and bfloat16" in heading and "Settings: dtype float32." in first
    assert "Settings: dtype bfloat16, processor resample=0." in second
    assert making.read_json("run/results.json")["model"]["settings"] == {"dtype": "float32"}
