"""lm-eval's own YAML, from its installed package, gives what our built-in tasks give."""

import importlib.util
from pathlib import Path

import pytest

import vlmeval

from making import read_jsonl


@pytest.mark.parametrize("shots", [0, 2])
@pytest.mark.parametrize(
    ("name", "file"),
    [("arc_easy", "arc/arc_easy"), ("arc_challenge", "arc/arc_challenge"), ("piqa", "piqa/piqa"), ("hellaswag", "hellaswag/hellaswag"),
     ("ceval-valid", "ceval/_ceval-valid"), ("mmlu", "mmlu/default/_mmlu"), ("lambada_openai", "lambada/lambada_openai"),
     ("wikitext", "wikitext/wikitext"), ("gsm8k", "gsm8k/gsm8k")],
)  # fmt: skip
def test_same_prompts_and_scores(shared, name, file, shots):
    installed = importlib.util.find_spec("lm_eval")
    if installed is None:
        pytest.skip("lm-eval is not installed")
    if shots and name in ("lambada_openai", "wikitext", "mmlu"):
        pytest.skip("the task takes no examples, or repeats what C-Eval shows")
    model, limit = shared / "data/minimind/minimind3-dense/out/full_sft_64.pth", 40 if name[:2] in ("ar", "pi", "he", "la") else 2
    options = {"data_root": shared / "data/hub", "limit": limit, "shots": shots, "trust_remote_code": True, "max_length": 1024}
    ours = vlmeval.evaluate(model, name, out="ours", **options).flat()
    theirs = vlmeval.evaluate(model, Path(installed.origin).parent / f"tasks/{file}.yaml", out="theirs", **options).flat()
    assert theirs == pytest.approx(ours, rel=1e-5)
    prompts = [{line["id"]: line["prompt"] for line in read_jsonl(f"{run}/samples/{name}.jsonl")} for run in ("ours", "theirs")]
    assert prompts[0] == prompts[1]
