"""A frozen encoder's outputs are kept across checkpoints and runs, and change no answer."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from vlmeval.models import feature_cache
from vlmeval.models.minimind import encoders
from vlmeval.models.minimind.vision import MiniMindVisionTower

import making
from harness import ask, picture, rank

REQUESTS = [rank("Colour?", "red", "blue", pictures=(picture(colour),)) for colour in making.COLOURS]


@pytest.fixture
def batches(monkeypatch):
    """The size of each that reaches the encoder."""
    sizes, encode = [], MiniMindVisionTower._encode
    monkeypatch.setattr(
        MiniMindVisionTower,
        "_encode",
        lambda vision_tower, given: sizes.append(len(given["pixel_values"])) or encode(vision_tower, given),
    )
    return sizes


def likelihoods(model, **options):
    return [value for answer in ask(model, *REQUESTS, **options) for value in answer.loglikelihoods]


def entries():
    return sorted(feature_cache.cache_folder().iterdir())


def other_checkpoint(vlm):
    shutil.copytree(vlm.parents[1], "clone")
    torch.save(making.minimind_weights(seed=5) | making.projector(), "clone/out/next_vlm_32.pth")
    return Path("clone/out/next_vlm_32.pth")


def test_a_second_checkpoint_encodes_only_what_was_damaged(vlm, batches):
    other = other_checkpoint(vlm)
    likelihoods(vlm)
    first, second, *_ = entries()
    first.write_bytes(first.read_bytes()[:-4] + b"\1\2\3\4")
    second.write_bytes(b"")
    found = likelihoods(other)
    assert batches == [7, 2]
    assert found == pytest.approx(likelihoods(other, plain=True), abs=3e-4)


def test_another_encoder_processor_or_precision_is_not_taken_for_it(vlm, batches):
    from safetensors.torch import load_file, save_file

    other = other_checkpoint(vlm)
    [file] = Path("clone/model").glob("*/model.safetensors")
    save_file({name: tensor * 2 for name, tensor in load_file(file).items()}, file)
    for model, options in (
        (vlm, {}),
        (other, {}),
        (vlm, {"dtype": "bfloat16"}),
        (vlm, {"processor": {"do_normalize": False}}),
    ):
        likelihoods(model, **options)
    assert batches == [7] * 4


def test_it_is_bounded_and_deletes_only_its_own(vlm, monkeypatch):
    monkeypatch.setattr(feature_cache, "MOST_BYTES", 15_000)
    feature_cache.cache_folder().mkdir()
    mine = feature_cache.cache_folder() / "mine.features"
    mine.write_bytes(b"x" * 20_000)
    likelihoods(vlm)
    assert mine.exists() and 0 < sum(file.stat().st_size for file in entries() if file != mine) <= 15_000


def test_a_cache_that_cannot_be_written_or_is_off_fails_nothing(vlm, monkeypatch):
    Path("file").touch()
    for setting in ("file", "off"):
        monkeypatch.setenv("VLMEVAL_CACHE", setting)
        assert len(likelihoods(vlm)) == 14 and os.listdir() == ["file"]


def test_a_failed_write_leaves_nothing_behind(vlm):
    likelihoods(vlm)
    before = entries()
    before[0].unlink()
    before[0].mkdir()
    assert len(likelihoods(vlm)) == 14 and entries() == before


def test_a_sweep_loads_its_encoder_once(cli, vlm, monkeypatch):
    other = other_checkpoint(vlm)
    loads, tower = [], encoders._tower
    monkeypatch.setattr(encoders, "_tower", lambda *given: loads.append(1) or tower(*given))
    task = making.picture_questions(Path())
    outcome = cli("sweep", other.with_name(vlm.name), other, "--task", task, "--max-new-tokens", 1)
    assert outcome.status == 0 and loads == [1]
