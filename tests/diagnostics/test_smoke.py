import json
import re
from pathlib import Path

import pytest
import torch

from vlmeval.models.minimind.vision import MiniMindVisionTower

import making


def checks(cli, model, *options):
    outcome = cli("smoke", model, "--out", "smoke", "--max-new-tokens", 4, *options)
    found = making.read_json("smoke/smoke.json")["checks"]
    failed = [check["name"] for check in found if not check["passed"]]
    assert (
        outcome.status == bool(failed) and all(check["reason"] for check in found) and "not a benchmark" in outcome.said
    )
    return len(found), failed


def test_a_sound_model_passes_and_gets_no_score(cli, vlm, llm):
    assert checks(cli, llm) == (4, []) and checks(cli, vlm) == (6, [])
    assert sorted(file.name for file in Path("smoke").iterdir()) == ["smoke.html", "smoke.json"]
    assert Path("smoke/smoke.html").read_text(encoding="utf-8").count("<img src") == 2 * 6  # In each language.
    refused = cli("compare", "smoke", "smoke", "--allow-different")
    assert refused.status == 2 and "smoke test" in refused.said


@pytest.mark.parametrize("family", ["idefics3", "gemma3"])
def test_a_transformers_vlm_passes(cli, tmp_path, family):
    assert checks(cli, making.stock_vlm(tmp_path / "model", family)) == (6, [])


@pytest.mark.parametrize(
    ("tensors", "value", "check"),
    [
        (["vision_proj.mlp.3.weight"], 0, "The picture changes the output"),
        (["vision_proj.mlp.3.weight", "vision_proj.mlp.3.bias"], 0, "Encoder and projector are loaded"),
        (["model.norm.weight"], torch.nan, "Logits are finite"),
    ],
)
def test_broken_weights_fail_their_check(cli, tmp_path, tensors, value, check):
    model, weights = making.vision_clone(tmp_path), making.minimind_weights() | making.projector()
    torch.save(weights | {name: torch.full_like(weights[name], value) for name in tensors}, model)
    assert check in checks(cli, model)[1]


def test_too_few_features_fail(cli, vlm, monkeypatch):
    see = MiniMindVisionTower.__call__
    monkeypatch.setattr(MiniMindVisionTower, "__call__", lambda self, image: see(self, image)[:40])
    assert checks(cli, vlm)[1] == ["Placeholders match features"]


def placeholder_check():
    """Whether it passed, and the numbers that it names."""
    found = making.read_json("smoke/smoke.json")["checks"]
    [check] = [check for check in found if check["name"] == "Placeholders match features"]
    return check["passed"], [float(number) for number in re.findall(r"\d+(?:\.\d+)?", check["reason"])]


@pytest.mark.parametrize(("make", "count"), [(making.march_clone, 64), (making.clip_clone, 196)])
def test_older_variants_pass_with_their_own_counts(cli, tmp_path, make, count):
    assert checks(cli, make(tmp_path)) == (6, [])
    assert placeholder_check() == (True, [count, count])


@pytest.mark.parametrize(
    ("make", "option", "places", "features"),
    [
        (making.vision_clone, 'size={"height": 224, "width": 224}', 64, 49),
        # The encoder does not refuse a single patch: it adds it to each of its 64 position embeddings.
        (making.vision_clone, 'size={"height": 32, "width": 32}', 64, 1),
        (making.march_clone, "max_num_patches=1024", 64, 256),
        (making.clip_clone, "crop_size=192", 196, 144),
    ],
)
def test_a_picture_of_the_wrong_size_fails_with_both_counts(cli, tmp_path, make, option, places, features):
    _, failed = checks(cli, make(tmp_path), "--processor", option)
    assert placeholder_check() == (False, [places, features])
    assert "Encoder and projector are loaded" not in failed


def test_another_encoders_preprocessor_config_fails(cli, tmp_path):
    model = making.vision_clone(tmp_path)
    config = tmp_path / "model/siglip2-base-p32-256-ve/preprocessor_config.json"
    config.write_text(json.dumps({"size": {"height": 384, "width": 384}}), encoding="utf-8")
    checks(cli, model)
    assert placeholder_check() == (False, [64, 144])


def test_patches_left_over_are_not_rounded_away(cli, tmp_path):
    checks(cli, making.march_clone(tmp_path), "--processor", "max_num_patches=257")
    assert placeholder_check() == (False, [64, 64.25, 257, 4])


def test_an_unrepeatable_reply_fails(cli):
    from serving import chat_server

    replies = map(str, range(100))
    with chat_server(lambda *_: next(replies)) as url:
        assert checks(cli, url)[1] == ["A repeat gives the same reply"]


def test_own_pictures(cli, vlm, llm, tmp_path):
    (tmp_path / "good.png").write_bytes(making.png())
    (tmp_path / "bad.jpg").write_bytes(b"no")
    assert checks(cli, vlm, "--images", tmp_path)[1] == ["Every prompt is answered"]
    assert "text-only" in cli("smoke", llm, "--images", tmp_path).err


def test_pictures_whose_names_differ_in_case_are_shown_apart(cli, vlm):
    Path("own").mkdir()
    Path("own/Cat.png").write_bytes(making.png("red"))
    Path("own/cat.png").write_bytes(b"no picture")
    if len(list(Path("own").iterdir())) == 1:
        pytest.skip("this file system ignores case")
    cli("smoke", vlm, "--images", "own", "--max-new-tokens", 2, "--out", "smoke")
    page = Path("smoke/smoke.html").read_text(encoding="utf-8")
    assert "<h3>Cat.png</h3>" in page and "<h3>cat.png</h3>" in page and 'class="failure"' in page
