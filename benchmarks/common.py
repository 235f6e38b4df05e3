"""Timing whole commands, and the random-weight models that the benchmarks use."""

import compileall
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

VLMEVAL = [sys.executable, "-m", "vlmeval"]
SMOL_LM, SMOL_VLM = "HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"
ROUNDS = 3
CORES = len(os.sched_getaffinity(0))
"""Choose them with `taskset`. Both sides of a comparison get the same."""
Figures = dict[str, float]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    cpu_seconds: float


def timed(command: list, log: Path, threads: int = CORES) -> Timing:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb") as output:
        started = time.perf_counter()
        environment = os.environ | {"OMP_NUM_THREADS": str(threads), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
        environment.setdefault("VLMEVAL_CACHE", "off")  # Or a later round would find its pictures encoded.
        environment["HF_DATASETS_CACHE"] = str(log.parent / "cache")  # The shared one takes a changed copy for the old.
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The command failed; see {log}.")
    return Timing(time.perf_counter() - started, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)


def in_turns(title: str, sides: dict[str, Callable[[], Figures]], count: int = ROUNDS) -> None:
    """Print each figure's median and range. The sides take turns, so that a slow spell falls on both."""
    rounds = [{side: run() for side, run in sides.items()} for _ in range(count)]
    for side in sides:
        for name in rounds[0][side]:
            values = [one[side][name] for one in rounds]
            spread = f"{min(values):.1f} to {max(values):.1f}"
            print(f"{title}, {side}, {name}: {statistics.median(values):.1f} ({spread})", flush=True)


def compile_checkout(checkout: Path) -> None:
    """As pip does on installing. Where Python may write no bytecode, each command would compile the source again."""
    for package in ("vlmeval", "text_tasks", "vision_tasks"):
        compileall.compile_dir(checkout / package, quiet=1)


def ours(model: object, *arguments: object, out: Path) -> Timing:
    return timed([*VLMEVAL, "run", model, *arguments, "--out", out, "--overwrite"], out.with_suffix(".log"))


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def random_minimind(folder: Path, tokenizer: Path, sees: bool = False) -> Path:
    """minimind-3's shape (768 x 8) as a Qwen3 export, or minimind-3v's as a clone."""
    import torch
    import transformers

    model = folder / "out/sft_vlm_768.pth" if sees else folder
    if (model if sees else folder / "config.json").exists():
        return model
    torch.manual_seed(0)
    sizes = {"hidden_size": 768, "intermediate_size": 2432, "num_hidden_layers": 8, "vocab_size": 6400, "head_dim": 96}
    sizes |= {"num_attention_heads": 8, "num_key_value_heads": 4, "tie_word_embeddings": True, "rope_theta": 1e6}
    network = transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**sizes))
    transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder / "model" if sees else folder)
    if not sees:
        network.save_pretrained(folder)
        return model
    encoder = folder / "model/siglip2-base-p32-256-ve"
    transformers.SiglipVisionModel(transformers.SiglipVisionConfig(image_size=256, patch_size=32)).save_pretrained(
        encoder
    )
    (encoder / "preprocessor_config.json").write_text(
        '{"size": {"height": 256, "width": 256}, "resample": 2}', encoding="utf-8"
    )
    nn = torch.nn
    projector = nn.Sequential(nn.LayerNorm(768), nn.Linear(768, 768), nn.GELU(), nn.Linear(768, 768))
    model.parent.mkdir()
    torch.save(network.state_dict() | projector.state_dict(prefix="vision_proj.mlp."), model)
    return model
