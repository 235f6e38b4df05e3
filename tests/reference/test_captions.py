"""COCO-CN's published scores, from its own word splits."""

from pathlib import Path

import pytest

import making
from harness import scored, values


@pytest.mark.parametrize("system", ["flickr8k-cn", "aic-icc", "coco-mt", "coco-cn", "seqlearn"])
def test_published_scores(shared, tmp_path, system):
    data = Path(shared, "data/original/coco-cn")
    rows = making.read_jsonl(data / "test.jsonl")
    items = [{"id": row["coco_id"], "question": "描述图片。", "answers": row["references"]} for row in rows]
    replies = {row["coco_id"]: row["systems"][system] for row in rows}
    found = values(scored(making.jsonl(tmp_path / "cn.jsonl", items), replies, tmp_path / "run", metric="caption"))
    known = making.read_json(data / "scores.json")[system]
    for name in ("CIDEr", "Bleu_4", "ROUGE_L"):
        assert round(found[f"{name.lower()}_words"], 3) == known["published"][name]
        assert found[name.lower()] == pytest.approx(known["chars"][name], abs=5e-5)
