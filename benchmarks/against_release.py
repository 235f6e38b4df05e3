"""Time this checkout against another, such as the last release. The two take turns, and medians are printed."""

import argparse
import functools
import itertools
import json
import os
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import large_data
from against_lm_eval import copy_data

from vlmeval import catalog

from common import (
    CORES,
    SMOL_LM,
    VLMEVAL,
    Figures,
    Timing,
    compile_checkout,
    in_turns,
    random_minimind,
    read_jsonl,
    timed,
)

HERE = Path(__file__).resolve().parents[1]


def both(given: argparse.Namespace, run: Callable[[Path, Path], Figures]) -> dict[str, Callable[[], Figures]]:
    """`run` takes a checkout, and a folder of that side's own."""
    checkouts = {"release": given.release, "now": HERE}
    return {side: functools.partial(run, checkout, given.work / side) for side, checkout in checkouts.items()}


def command(checkout: Path, *arguments: object, out: Path, threads: int = CORES) -> Timing:
    shutil.rmtree(out, ignore_errors=True)
    os.environ["PYTHONPATH"] = str(checkout)
    return timed([*VLMEVAL, *arguments, "--out", out], out.with_suffix(".log"), threads)


def answering_seconds(run: Path) -> float:
    return sum(
        task["execution"]["seconds"] for task in json.loads((run / "results.json").read_bytes())["tasks"].values()
    )


def text(given: argparse.Namespace) -> None:
    """MiniMind's seven tasks, on the first 10 documents of each, or the first of each subject."""
    tasks = list(catalog.registered()["minimind"].tasks)
    data = given.work / "seven"
    if not data.exists():
        copy_data(tasks, 10, given.data_root, data)
    models = {"minimind-3": random_minimind(given.work / "llm", given.minimind_tokenizer), "SmolLM2": SMOL_LM}
    for name, model in models.items():

        def run(checkout: Path, folder: Path, model: object = model) -> Figures:
            command(checkout, "run", model, *tasks, "--data-root", data, "--chat", out=folder / "text")
            return {"seconds": answering_seconds(folder / "text")}

        in_turns(name, both(given, run))
        check_answers(name, given.work, "text", tasks)


def check_answers(title: str, work: Path, run: str, tasks: list[str]) -> None:
    before, now = (
        [line["loglikelihoods"] for task in tasks for line in read_jsonl(work / side / run / f"samples/{task}.jsonl")]
        for side in ("release", "now")
    )
    gap = max(abs(one - other) for pair in zip(before, now, strict=True) for one, other in zip(*pair, strict=True))
    same = sum(old.index(max(old)) == new.index(max(new)) for old, new in zip(before, now, strict=True))
    print(f"{title}: {same} of {len(now)} answers are the same, and log-likelihoods within {gap:.0e}")
    assert same == len(now)
    assert gap < 1e-3


def host(given: argparse.Namespace) -> None:
    """Four whole tasks on --tiny-model, which leaves mostly the host's work. Idle threads spin, so it gets one."""
    tasks = ["ceval-valid", "arc_easy", "piqa", "social_iqa"]
    for checkout in (given.release, HERE):
        compile_checkout(checkout)

    def run(checkout: Path, folder: Path) -> Figures:
        arguments = ["run", given.tiny_model, *tasks, "--data-root", given.data_root]
        cost = command(checkout, *arguments, out=folder / "host", threads=1)
        return {"CPU seconds": cost.cpu_seconds, "MB": cost.peak_mb}

    in_turns("four tasks", both(given, run))
    check_answers("four tasks", given.work, "host", tasks)


def sweep(given: argparse.Namespace) -> None:
    """Two minimind-3v checkpoints, ranked on 98 built-in scenes. Each round begins with an empty cache."""
    import torch

    first = random_minimind(given.work / "vlm", given.minimind_tokenizer, sees=True)
    second = first.with_name("next_vlm_768.pth")
    torch.save({name: tensor * 1.01 for name, tensor in torch.load(first).items()}, second)

    def run(checkout: Path, folder: Path) -> Figures:
        os.environ["VLMEVAL_CACHE"] = str(folder / "cache")
        shutil.rmtree(folder / "cache", ignore_errors=True)
        task = ["--task", "builtin-scenes", "--method", "rank", "--limit", 98]
        whole = command(checkout, "sweep", first, second, *task, out=folder / "sweep")
        each = {model.stem: answering_seconds(next(folder.glob(f"sweep/{model.stem}-*"))) for model in (first, second)}
        return each | {"whole command": whole.seconds}

    in_turns("sweep", both(given, run))


def reads(given: argparse.Namespace) -> None:
    """Calls that would make a GPU wait, while 16 replies of 20 tokens are written."""
    model = random_minimind(given.work / "llm", given.minimind_tokenizer)

    def run(checkout: Path, folder: Path) -> Figures:
        os.environ["PYTHONPATH"] = str(checkout)
        timed([sys.executable, HERE / "benchmarks/count_reads.py", model], folder / "reads.log")
        return {"reads": float((folder / "reads.log").read_text(encoding="utf-8").split()[-1])}

    in_turns("generating", both(given, run))


def vqav2(given: argparse.Namespace, items: int) -> Path:
    """Made in another process, since a command's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as maker:
        return maker.submit(large_data.vqav2, given.work / f"vqav2-{items}", items).result()


def limit(given: argparse.Namespace) -> None:
    """With `score`, as a model's memory would hide the data's."""
    for items in (2000, large_data.VQAV2_ITEMS):
        options = ["--data-root", vqav2(given, items), "--predictions", vqav2(given, 2000) / "a.jsonl", "--limit", 10]

        def run(checkout: Path, folder: Path, options: list = options) -> Figures:
            cost = command(checkout, "score", "vqav2", *options, out=folder / "limit")
            return {"seconds": cost.seconds, "MB": cost.peak_mb}

        in_turns(f"--limit 10 of {items:,}", both(given, run))


def large(given: argparse.Namespace) -> None:
    """Each side scores one file of predictions in every round, and compares that run with another."""
    root = vqav2(given, large_data.VQAV2_ITEMS)

    def score(checkout: Path, folder: Path, name: str) -> Timing:
        options = ["--data-root", root, "--predictions", root / f"{name}.jsonl"]
        return command(checkout, "score", "vqav2", *options, out=folder / name)

    def run(checkout: Path, folder: Path) -> Figures:
        scoring = score(checkout, folder, "a")
        if not (folder / "b").exists():
            score(checkout, folder, "b")
        comparing = command(checkout, "compare", folder / "a", folder / "b", out=folder / "compared")
        figures = {"score, CPU seconds": scoring.cpu_seconds, "score, MB": scoring.peak_mb}
        return figures | {"compare, CPU seconds": comparing.cpu_seconds, "compare, MB": comparing.peak_mb}

    in_turns("VQAv2", both(given, run))


def long_text(given: argparse.Namespace) -> None:
    """With a model so small that the text is what costs. The release is left out, as it takes over 6 GB."""
    import transformers

    model = given.work / "smallest"
    file = large_data.long_text(given.work / "long.txt", 50)
    with file.open(encoding="utf-8") as lines:  # It has few words, so a small vocabulary does.
        tokenizer = transformers.AutoTokenizer.from_pretrained(given.minimind_tokenizer)
        tokenizer = tokenizer.train_new_from_iterator(itertools.islice(lines, 1000), 400)
    tokenizer.save_pretrained(model)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes)).save_pretrained(model)

    def run() -> Figures:
        cost = command(HERE, "run", model, file, "--window", 128, out=given.work / "long")
        return {"seconds": cost.seconds, "MB": cost.peak_mb}

    in_turns("50 MB of text", {"now": run})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (text, host, sweep, reads, limit, large, long_text)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    for option in ("--release", "--work", "--data-root", "--minimind-tokenizer"):
        parser.add_argument(option, type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--tiny-model", type=lambda path: Path(path).resolve(), help="One of almost no size.")
    arguments = parser.parse_args()
    if "host" in arguments.parts and not arguments.tiny_model:
        parser.error("host needs --tiny-model")
    arguments.work.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.work)  # Within a checkout, Python would import that one for both sides.
    for name in arguments.parts:
        parts[name](arguments)
