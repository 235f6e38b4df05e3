"""lm-eval's own YAML, from its installed package, gives what our built-in tasks give."""

import importlib.util
from pathlib import Path

import pytest

import vlmeval

from making import read_jsonl

FILES = {"arc_easy": "arc/arc_easy", "arc_challenge": "arc/arc_challenge", "piqa": "piqa/piqa"}
FILES |= {"hellaswag": "hellaswag/hellaswag", "ceval-valid": "ceval/_ceval-valid", "gsm8k": "gsm8k/gsm8k"}
WITHOUT_SHOTS = {
    "mmlu": "mmlu/default/_mmlu",
    "lambada_openai": "lambada/lambada_openai",
    "wikitext": "wikitext/wikitext",
}


@pytest.mark.parametrize(
    ("name", "file", "shots"),
    [(*pair, 0) for pair in (FILES | WITHOUT_SHOTS).items()] + [(*pair, 2) for pair in FILES.items()],
)
def test_same_prompts_and_scores(shared, name, file, shots):
    installed = importlib.util.find_spec("lm_eval")
    if installed is None:
        pytest.skip("lm-eval is not installed")
    model, limit = (
        shared / "data/minimind/minimind3-dense/out/full_sft_64.pth",
        2 if name in ("ceval-valid", "mmlu", "gsm8k", "wikitext") else 40,
    )
    options = {
        "data_root": shared / "data/hub",
        "limit": limit,
        "shots": shots,
        "trust_remote_code": True,
        "max_length": 1024,
    }
    ours = vlmeval.evaluate(model, name, out="ours", **options).flat()
    theirs = vlmeval.evaluate(
        model, Path(installed.origin).parent / f"tasks/{file}.yaml", out="theirs", **options
    ).flat()
    ours.pop("gsm8k/match", None)  # Our own reading, beside lm-eval's.
    assert theirs == pytest.approx(ours, rel=1e-5)
    prompts = [
        {line["id"]: line["prompt"] for line in read_jsonl(f"{run}/samples/{name}.jsonl")} for run in ("ours", "theirs")
    ]
    assert prompts[0] == prompts[1]
