"""What needs no peer: start-up, use of the processor, growth with items and workers, shards, and the corpus scan."""

import argparse
import json
import random
import sys
import time
from functools import partial
from pathlib import Path

from vlmeval import Picture, catalog
from vlmeval.records import Message, Request
from vlmeval.runs import prompting, sharding
from vlmeval.runs.selection import select
from vlmeval.settings import Settings

from common import CORES, VLMEVAL, ours, random_minimind, read_jsonl, timed


def startup(given: argparse.Namespace) -> None:
    for command in ("--help", "tasks"):
        times = sorted(timed([*VLMEVAL, command], given.work / "startup.log").seconds for _ in range(9))
        print(f"vlmeval {command}: median {times[4]:.2f} s")


def flops(given: argparse.Namespace) -> None:
    """Of a run that against_lm_eval.py left in --work. Useful work is that of linear layers on distinct prefixes."""
    import torch

    from vlmeval.models.local import onednn
    from vlmeval.models.local.token_tree import grow
    from vlmeval.models.opening import open_model
    from vlmeval.runs.planning import plan

    peak = 0.0
    for size in (512, 1024, 2048) * 80:  # Long enough to outlast a slow spell, which would flatter our share.
        matrix = torch.ones(size, size)
        for multiply in (matrix.mm, onednn._packed(matrix, None)):
            started = time.perf_counter()
            multiply(matrix)
            peak = max(peak, 2 * size**3 / (time.perf_counter() - started))
    results, settings, useful = (
        json.loads((given.work / "ours/results.json").read_bytes()),
        Settings(data_root=given.work / "data"),
        0,
    )
    with open_model(results["model"]["source"], settings) as backend:
        network = backend.model.network
        last = network.model.layers[-1]
        where_scored = torch.nn.ModuleList([last.self_attn.q_proj, last.self_attn.o_proj, last.mlp])
        sizes = [
            sum(p.numel() for p in part.parameters() if p.ndim == 2)
            for part in (network.model.layers, where_scored, network.lm_head)
        ]
        for task in catalog.resolve(results["tasks"], settings):
            jobs = plan(select(task, settings), backend.info, settings, {}).jobs.values()
            spans = [span for job in jobs for span in backend._prepare(job.make()).spans]
            tree = grow([span.ids[:-1] for span in spans], [span.scored for span in spans])
            scored = len({node for tail in tree.tails for node in tail})
            useful += 2 * (len(tree.tokens) * (sizes[0] - sizes[1]) + scored * (sizes[1] + sizes[2]))
    rate = useful / sum(task["execution"]["seconds"] for task in results["tasks"].values())
    print(f"{rate / 1e9:.1f} of {peak / 1e9:.1f} GFLOP/s on {CORES} cores: {rate / peak:.0%}")


def growth(given: argparse.Namespace) -> None:
    model = random_minimind(given.work / "vlm", given.minimind_tokenizer, sees=True)
    for name, count, options in (
        ("piqa", 60, ["--data-root", given.data_root, "--limit"]),
        ("builtin-scenes", 14, ["--max-new-tokens", 4, "--fresh"]),
    ):
        small, large = (ours(model, name, *options, items, out=given.work / "growth") for items in (count, 10 * count))
        print(f"{name}, {count} and {10 * count} items: {small.seconds:.1f} and {large.seconds:.1f} s "
              f"({large.seconds / small.seconds:.1f}x), "
              f"{small.peak_mb:.0f} and {large.peak_mb:.0f} MB ({large.peak_mb / small.peak_mb:.2f}x)")  # fmt: skip


def workers(given: argparse.Namespace) -> None:
    model = random_minimind(given.work / "llm", given.minimind_tokenizer)
    for count in (1, 2):
        launch = [
            sys.executable,
            "-m",
            "torch.distributed.run",
            "--master-addr",
            "127.0.0.1",
            "--nproc-per-node",
            count,
        ]
        command = [*launch, "-m", "vlmeval", "run", model, "arc_easy", "--limit", 400, "--data-root", given.data_root]
        whole = timed([*command, "--out", given.work / "workers", "--overwrite"], given.work / "workers.log", threads=1)
        working = json.loads((given.work / "workers/results.json").read_bytes())["tasks"]["arc_easy"]["execution"][
            "seconds"
        ]
        print(f"{count} single-threaded workers: {whole.seconds:.1f} s, of which {working} s answering")


def shards(given: argparse.Namespace) -> None:
    """POPE's whole list comes from its authors' three files, in --pope."""
    rows = [row for file in sorted(given.pope.glob("coco_pope_*.json")) for row in read_jsonl(file)]
    asked = [Message("user", row["text"], (Picture(row["image"], partial(str.encode, row["image"])),)) for row in rows]
    lists = {"POPE": [Request("generate", (message,), max_new_tokens=128) for message in asked]}
    for shots in (0, 5):
        chosen = select(catalog.registered()["cmmlu"], Settings(data_root=given.data_root, shots=shots))
        posed = (
            prompting.messages(chosen.task, sample, chosen.examples.get(sample.id, ()), True)
            for sample in chosen.samples
        )
        lists[f"CMMLU {shots}-shot"] = [
            Request("loglikelihood", messages, continuations=tuple("ABCD")) for messages in posed
        ]
    for name, requests in lists.items():
        for count in (8, 64):
            costs = [
                sharding.cost(shard) for shard in sharding.shard(list({r.key: r for r in requests}.values()), count)
            ]
            largest = max(costs) * count / sum(costs)
            print(f"{name}, {len(requests):,} items, {count} workers: the largest shard is {largest:.3f} of the mean")


def scan(given: argparse.Namespace) -> None:
    """The corpus is WikiText and CMMLU questions in shuffled pieces, half of its records in each language."""
    settings, generator = Settings(data_root=given.data_root), random.Random(0)
    sources = [
        "\n".join(sample.prompt for sample in select(catalog.registered()[name], settings).samples)
        for name in ("wikitext", "cmmlu")
    ]
    for megabytes in (100, 1000):
        corpus = given.work / "corpus.jsonl"
        with corpus.open("wb") as file:
            while file.tell() < megabytes * 10**6:
                for text in sources:
                    start = generator.randrange(len(text))
                    file.write(json.dumps({"text": text[start : start + 1000]}, ensure_ascii=False).encode() + b"\n")
        command = [*VLMEVAL, "contamination", "ceval-valid", "--data-root", given.data_root]
        cost = timed([*command, "--corpus", corpus, "--out", given.work / "scan"], given.work / "scan.log")
        print(f"{megabytes} MB: {cost.seconds:.1f} s, {megabytes / cost.seconds:.0f} MB/s, peak {cost.peak_mb:.0f} MB")
        corpus.unlink()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (startup, flops, growth, workers, shards, scan)}
    parser = argparse.ArgumentParser(description=__doc__)
    # One at a time: a command's peak memory is never reported as less than that of the process that started it.
    parser.add_argument("part", choices=parts)
    parser.add_argument("--work", type=Path, required=True)
    for option in ("--data-root", "--minimind-tokenizer", "--pope"):
        parser.add_argument(option, type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    parts[arguments.part](arguments)
