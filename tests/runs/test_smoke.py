from pathlib import Path

import pytest
import torch

from vlmeval.models.minimind.vision import MiniMindEyes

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
    assert Path("smoke/smoke.html").read_text(encoding="utf-8").count("<img") == 6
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
    see = MiniMindEyes.__call__
    monkeypatch.setattr(MiniMindEyes, "__call__", lambda self, image: see(self, image)[:40])
    assert checks(cli, vlm)[1] == ["Placeholders match features"]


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
