"""Count what a GPU is asked to do, in this checkout and another, on the tests' stand-in for one. It times nothing.

The models are narrow and random. Counts of slots and operators do not depend on width, and nor does the logits' peak.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import torch
import transformers

from vlmeval.models.local import attention
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.settings import Settings

HERE = Path(__file__).resolve().parents[1]
sys.path.append(str(HERE / "tests"))
import stand_in  # noqa: E402

HEADS = 2
QWEN_VOCABULARY = 151_936


class Changed(transformers.Qwen3ForCausalLM):
    """A user's class."""


def network(layers: int, vocabulary: int = 6400, kind: type = transformers.Qwen3ForCausalLM) -> torch.nn.Module:
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "head_dim": 8, "initializer_range": 0.3}
    sizes |= {"num_attention_heads": HEADS, "num_key_value_heads": 1, "num_hidden_layers": layers}
    return kind(transformers.Qwen3Config(vocab_size=vocabulary, **sizes)).to(stand_in.NAME)


def ask(model: torch.nn.Module, tokenizer: object, requests: list[Request], hook=None) -> tuple[list, stand_in.Usage]:
    with open_model(model, Settings(tokenizer=tokenizer)) as backend:
        backend.execution()  # Its self-check is not counted.
        with stand_in.watching(hook) as usage:
            found = {request.key: response for request, response in backend.answer(requests)}
    if errors := [response.error for response in found.values() if response.error]:
        sys.exit(errors[0])
    return [found[request.key] for request in requests], usage


def decoding(root: Path, tokenizer: object, shots: int, shared: bool) -> dict:
    """Each reply is as long as its reference, so that rows end at different steps, as a trained model's do."""
    train, test = (pq.read_table(root / f"openai/gsm8k/main/{name}.parquet").to_pylist() for name in ("train", "test"))
    requests = []
    for number, row in enumerate(test[:128]):
        examples = random.Random(0 if shared else number).sample(train, shots)
        prompt = "".join(f"Question: {one['question']}\nAnswer: {one['answer']}\n\n" for one in examples)
        message = Message("user", f"{prompt}Question: {row['question']}\nAnswer:")
        length = min(len(tokenizer.encode(row["answer"])), 256)
        requests.append(Request("generate", (message,), max_new_tokens=length))

    counts = Counter()
    latest = None

    def count(name: str, args: tuple) -> None:
        nonlocal latest
        step = attention._STEP.get(None)
        if step is None or step.wanted is not None:  # It is no decoding step.
            return
        if step is not latest:
            latest = step
            counts.update(steps=1, needed=int(step.visible.sum()), held=step.visible.shape[1])
        counts["calls"] += not name.startswith("empty")
        if name == "scaled_dot_product_attention":
            counts["pairs"] += args[0].shape[:-1].numel() * args[1].shape[2] / HEADS
        elif name == "_softmax":
            counts["pairs"] += args[0].numel() / HEADS
        elif name == "index_select" and args[0].ndim == 4:
            counts["copied"] += len(args[2])

    responses, _ = ask(network(layers=1), tokenizer, requests, count)
    figures = {
        "attention's work against what the rows need": counts["pairs"] / counts["needed"],
        "slots copied against slots held": counts["copied"] / counts["held"],
        "operator calls a step, with 1 layer": counts["calls"] / counts["steps"],
    }
    return {"figures": figures, "texts": [response.text for response in responses]}


def scoring(root: Path, tokenizer: object, items: int, model: torch.nn.Module) -> dict:
    requests = []
    for row in pq.read_table(root / "allenai/ai2_arc/ARC-Easy/test.parquet").to_pylist()[:items]:
        choices = tuple(f" {text}" for text in row["choices"]["text"])
        message = Message("user", f"Question: {row['question']}\nAnswer:")
        requests.append(Request("loglikelihood", (message,), continuations=choices))
    responses, usage = ask(model, tokenizer, requests)
    tokens = sum(sum(response.token_counts) for response in responses)
    figures = {
        "operator calls for 1,000 scored tokens": 1000 * usage.calls.total() / tokens,
        "peak MB beside the weights": usage.peak / 1e6,
    }
    return {"figures": figures, "numbers": [value for response in responses for value in response.loglikelihoods]}


def long_text(root: Path, tokenizer: object) -> dict:
    rows = pq.read_table(root / "openai/gsm8k/main/test.parquet").to_pylist()[:100]
    text = tokenizer.decode(tokenizer.encode(" ".join(row["question"] for row in rows))[:4000])
    request = Request("rolling", (Message("user", text),), window=1000, stride=1000)
    [response], usage = ask(network(1, QWEN_VOCABULARY), tokenizer, [request])
    return {
        "figures": {"peak MB beside the weights": usage.peak / 1e6},
        "numbers": [response.loglikelihoods[0] / response.tokens],
    }


def measure(root: Path, tokenizer: object) -> dict[str, dict]:
    return {
        "GSM8K, no examples": decoding(root, tokenizer, 0, shared=False),
        "GSM8K, 5 examples for each item": decoding(root, tokenizer, 5, shared=False),
        "GSM8K, the same 5 examples for all": decoding(root, tokenizer, 5, shared=True),
        "ARC-Easy, 8 layers": scoring(root, tokenizer, 200, network(8)),
        "ARC-Easy, 8 layers of a user's class": scoring(root, tokenizer, 32, network(8, kind=Changed)),
        "4,000 tokens with Qwen's vocabulary": long_text(root, tokenizer),
    }


def in_checkout(checkout: Path) -> dict[str, dict]:
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, *sys.argv, "--one-side"]
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True, help="the other checkout")
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--tokenizer", type=Path, required=True, help="MiniMind's")
    parser.add_argument("--one-side", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.one_side:
        stand_in.install()
        print(json.dumps(measure(given.data_root, transformers.AutoTokenizer.from_pretrained(given.tokenizer))))
        return
    release, now = in_checkout(given.release), in_checkout(HERE)
    for title, after in now.items():
        before = release[title]
        for name, value in after["figures"].items():
            print(f"{title}, {name}: release {before['figures'][name]:,.1f}, now {value:,.1f}")
        numbers = zip(before.get("numbers", ()), after.get("numbers", ()), strict=True)
        if before.get("texts") != after.get("texts") or any(abs(one - other) > 1e-3 for one, other in numbers):
            sys.exit(f"{title}: the answers differ.")
    print("The answers are the same.")


if __name__ == "__main__":
    main()
