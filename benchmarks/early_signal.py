"""Which tasks tell small models from guessing, and from each other, soonest? The suite `tiny` was chosen by this.

    python benchmarks/early_signal.py --work DIR --data-root DATA

A gap's z is its size in standard errors. Its square grows with the number of items, as the time does, so z² for each
second does not depend on the sample's size. A gap in the wrong direction counts as none.
"""

import argparse
import itertools
import json
import statistics
from pathlib import Path

from common import VLMEVAL, timed

MODELS = ("distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M")  # The weakest first.
LIMITS = {"blimp": 15, "ptb": 10, "builtin-prose": 100, "builtin-pairs": 432, "boolq": 150, "hellaswag": 200}
LIMITS |= dict.fromkeys(("sciq", "lambada_openai"), 200)
LIMITS |= dict.fromkeys(("copa", "winogrande", "arc_easy", "piqa", "openbookqa", "social_iqa"), 400)


def z(gap: float, interval: dict) -> float:
    standard_error = (interval["high"] - interval["low"]) / 2 / 1.96
    return max(gap, 0) / standard_error


def results_of(model: str, work: Path, data_root: Path) -> tuple[Path, dict]:
    out = work / Path(model).name
    for task, limit in LIMITS.items():
        command = [*VLMEVAL, "run", model, task, "--limit", limit, "--data-root", data_root, "--out", out]
        timed(command, out.with_suffix(".log"))
    return out, json.loads((out / "results.json").read_bytes())["tasks"]


def compared(before: Path, after: Path, work: Path) -> dict:
    out = work / f"{before.name}-{after.name}"
    timed([*VLMEVAL, "compare", before, after, "--out", out], work / "compare.log")
    return json.loads((out / "comparison.json").read_bytes())["tasks"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--data-root", type=Path, required=True)
    given = parser.parse_args()
    runs = dict(results_of(model, given.work, given.data_root) for model in MODELS)
    comparisons = [compared(before, after, given.work) for before, after in itertools.combinations(runs, 2)]

    print("task, items, seconds, headlines, baseline, z² a minute above the baseline, z² a minute between models")
    for task in LIMITS:
        entries = [tasks[task] for tasks in runs.values()]
        minutes = statistics.mean(entry["execution"]["seconds"] for entry in entries) / 60
        headlines = [next(iter(entry["metrics"].values())) for entry in entries]
        sign = 1 if headlines[0]["higher_is_better"] else -1
        above = [z(sign * (one["value"] - one["baseline"]), one) ** 2 for one in headlines]
        differences = [tasks[task]["pairs"][0]["rows"][0]["difference"] for tasks in comparisons]
        apart = [z(sign * one["value"], one) ** 2 for one in differences]
        values = " ".join(f"{one['value']:.3f}" for one in headlines)
        rates = f"{statistics.mean(above) / minutes:.0f}, {statistics.mean(apart) / minutes:.0f}"
        print(f"{task}, {entries[0]['n']}, {minutes * 60:.0f}, {values}, {headlines[1]['baseline']:.3f}, {rates}")


if __name__ == "__main__":
    main()
