"""Count the forward passes of a changed MiniMind, in batches and with --plain, and check that the answers agree."""

import argparse
import shutil
import time
from collections import Counter
from pathlib import Path

import vlmeval

from common import random_minimind, read_jsonl

CLASS = "model/model_minimind.py:TinyForCausalLM"
_CODE = Path(__file__).parents[1] / "tests/forks/model_minimind.py"


def changed_minimind(folder: Path, tokenizer: Path, stock: Path | None = None) -> Path:
    """A clone with the weights of the export `stock`, or else of minimind-3's shape. No stock class has its norm."""
    import torch
    import transformers

    network = transformers.AutoModelForCausalLM.from_pretrained(stock or random_minimind(folder / "stock", tokenizer))
    code = _CODE.read_text(encoding="utf-8").replace("48", str(network.config.intermediate_size))
    code = code.replace("x.pow(2).mean(-1, keepdim=True)", "x.var(-1, keepdim=True)")
    shutil.copytree(tokenizer, folder / "model", copy_function=shutil.copyfile, dirs_exist_ok=True)
    (folder / "model").chmod(0o755)
    (folder / "model" / _CODE.name).write_text(code, encoding="utf-8")
    checkpoint = folder / "out" / f"full_sft_{network.config.hidden_size}.pth"
    checkpoint.parent.mkdir(exist_ok=True)
    torch.save(network.state_dict(), checkpoint)
    return checkpoint


def difference_from_plain(run: Path, plain: Path) -> tuple[int, float]:
    """The items of the plain run, and the largest gap in a log-likelihood. Their replies must be the same."""
    gaps = []
    for file in (plain / "samples").iterdir():
        found = {line["id"]: line for line in read_jsonl(run / "samples" / file.name)}
        for line in read_jsonl(file):
            other = found[line["id"]]
            assert (line["prompt"], line.get("response")) == (other["prompt"], other.get("response")), line["id"]
            pairs = zip(line.get("loglikelihoods") or [], other.get("loglikelihoods") or [], strict=True)
            gaps.append(max((abs(one - another) for one, another in pairs), default=0.0))
    return len(gaps), max(gaps)


def main() -> None:
    import torch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="A new folder.")
    parser.add_argument("--minimind-tokenizer", type=Path, required=True)
    parser.add_argument("--stock", type=Path, help="A Qwen3 export of minimind-3, to take the weights from.")
    parser.add_argument("--task", default="arc_easy")
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--max-new-tokens", type=int)
    given = parser.parse_args()
    checkpoint = changed_minimind(given.work / "clone", given.minimind_tokenizer, given.stock)
    options = {"data_root": given.data_root, "limit": given.limit, "max_new_tokens": given.max_new_tokens}
    counts = Counter()

    def count(module: torch.nn.Module, args: tuple) -> None:
        """Loading's passes and the self-checks' count too, the stock class's among them."""
        if type(module).__name__.endswith("ForCausalLM"):
            counts.update(passes=1, tokens=args[0].numel())

    for side in ("batched", "plain"):
        counts.clear()
        started = time.process_time()
        with torch.nn.modules.module.register_module_forward_pre_hook(count):
            results = vlmeval.evaluate(
                checkpoint, given.task, model_class=CLASS, plain=side == "plain", out=given.work / side, **options
            )
        path = results.tasks[given.task]["execution"]["path"]
        assert path.startswith(side), path
        seconds = time.process_time() - started
        print(f"{path}: {counts['passes']:,} passes, {counts['tokens']:,} tokens, {seconds:.1f} CPU-seconds")
    items, gap = difference_from_plain(given.work / "batched", given.work / "plain")
    print(f"{items} items agree within {gap:.1e}")
    assert gap < 1e-3


if __name__ == "__main__":
    main()
