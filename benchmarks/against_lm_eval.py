"""Time lm-eval and vlmeval on the same model, documents, precision and cores, and check that they agree."""

import argparse
import functools
import json
import re
import shutil
import subprocess
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import pyarrow.parquet as pq
from changed_class import CLASS, changed_minimind, difference_from_plain

from vlmeval import catalog
from vlmeval.settings import Settings

from common import CORES, SMOL_LM, Figures, in_turns, ours, random_minimind, read_jsonl, timed

FOLDERS = ("ceval", "cmmlu", "arc", "piqa", "openbookqa", "hellaswag", "siqa")


def copy_data(names: list[str], documents: int, data_root: Path, copy: Path) -> None:
    """The first documents of each task, spread over its subjects, with the few-shot splits whole."""
    for task in catalog.resolve(names, Settings()):
        for source in (*task.sources, *task.shots.sources):
            file = Path(source.repo, source.config, f"{source.split}.parquet")
            if not (copy / source.repo).exists():
                shutil.copytree(data_root / source.repo, copy / source.repo, copy_function=shutil.copyfile)
            if source in task.sources:
                pq.write_table(
                    pq.read_table(data_root / file).slice(0, -(-documents // len(task.sources))), copy / file
                )


def copy_yaml(python: Path, data: Path, copy: Path) -> None:
    """lm-eval's own task files, pointed at the copy."""
    where = "import importlib.util as u; print(u.find_spec('lm_eval').submodule_search_locations[0])"
    tasks = Path(subprocess.check_output([python, "-c", where], text=True).strip(), "tasks")
    for folder in FOLDERS:
        shutil.copytree(tasks / folder, copy / folder)
    for file in copy.rglob("*yaml"):
        text = file.read_text(encoding="utf-8").replace("allenai/social_i_qa", "lighteval/siqa")
        file.write_text(re.sub(r"(?m)^dataset_path: ", f"dataset_path: {data}/", text), encoding="utf-8")


def prepare_peer(python: Path, tasks: Sequence[str], data: Path, work: Path) -> None:
    copy_yaml(python, data, work / "yaml")
    # lm-eval converts each data set on first use. That is done here, off the clock.
    fill = "import sys; from lm_eval.tasks import TaskManager as M; "
    fill += "M(include_path=sys.argv[1], include_defaults=False).load(sys.argv[2:])"
    timed([python, "-c", fill, work / "yaml", *tasks], work / "fill.log")


def lm_eval(python: Path, model: object, names: list[str], batch: int, options: list[str], work: Path, out: Path):
    """The whole command's seconds, and those from the first request on."""
    command = [
        python,
        "-m",
        "lm_eval",
        "--model",
        "hf",
        "--model_args",
        f"pretrained={model},dtype=float32",
        "--device",
        "cpu",
    ]
    command += [
        "--tasks",
        ",".join(names),
        "--include_path",
        work / "yaml",
        "--batch_size",
        batch,
        "--apply_chat_template",
    ]
    seconds = timed([*command, *options, "--log_samples", "--output_path", out], out.with_suffix(".log")).seconds
    begun = re.search(r"(\S+)\s+INFO.*Running loglikelihood", out.with_suffix(".log").read_text(encoding="utf-8"))[1]
    return seconds, (datetime.now() - datetime.strptime(begun, "%Y-%m-%d:%H:%M:%S")).total_seconds()


def largest_difference(theirs: Path, run: Path) -> tuple[int, float]:
    expected = {}
    for file in theirs.rglob("samples_*.jsonl"):
        for line in read_jsonl(file):
            choices = tuple(call["arg_1"] for call in line["arguments"].values())
            expected[line["arguments"]["gen_args_0"]["arg_0"], choices] = [
                float(one[0]) for one in line["filtered_resps"]
            ]
    lines = [line for file in (run / "samples").iterdir() for line in read_jsonl(file)]
    found = {(line["prompt"], tuple(line["choices"])): line["loglikelihoods"] for line in lines}
    assert found.keys() == expected.keys(), "The two were not given the same prompts."
    return len(lines), max(abs(a - b) for key in found for a, b in zip(found[key], expected[key], strict=True))


def check_against_plain(arguments: list, work: Path) -> None:
    """lm-eval cannot check a changed class's answers, so some of them are made again one at a time."""
    tasks = json.loads((work / "ours/results.json").read_bytes())["tasks"].values()
    assert all(task["execution"]["path"].startswith("batched") for task in tasks if task["execution"])
    ours(*arguments, "--plain", "--limit", 5, out=work / "plain")
    documents, gap = difference_from_plain(work / "ours", work / "plain")
    print(f"{documents} documents agree with --plain within {gap:.1e}")
    assert gap < 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, required=True, help="The Python of an environment with lm-eval[hf].")
    parser.add_argument("--data-root", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="A new folder.")
    parser.add_argument("--minimind-tokenizer", type=Path, help="Use a random minimind-3 with it, not SmolLM2.")
    parser.add_argument("--tasks", nargs="+", default=list(catalog.registered()["minimind"].tasks))
    parser.add_argument("--documents", type=int, default=100)
    parser.add_argument("--shots", type=int, default=0)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16], help="lm-eval's best one counts.")
    parser.add_argument("--changed", action="store_true", help="We run a changed class, and lm-eval the stock one.")
    given = parser.parse_args()
    if given.changed and not given.minimind_tokenizer:
        parser.error("--changed needs --minimind-tokenizer")
    work = given.work.resolve()
    model = random_minimind(work / "model", given.minimind_tokenizer) if given.minimind_tokenizer else SMOL_LM
    copy_data(given.tasks, given.documents, given.data_root, work / "data")
    prepare_peer(given.peer, given.tasks, work / "data", work)

    arguments = [model, *given.tasks, "--data-root", work / "data", "--chat", "--shots", given.shots]
    if given.changed:
        arguments[0] = changed_minimind(work / "clone", given.minimind_tokenizer, model)
        arguments += ["--model-class", CLASS]

    def own() -> Figures:
        return {"seconds": ours(*arguments, out=work / "ours").seconds}

    def theirs(batch: int) -> Figures:
        options = ["--num_fewshot", str(given.shots)]
        whole, scoring = lm_eval(given.peer, model, given.tasks, batch, options, work, work / f"theirs-{batch}")
        return {"seconds": whole, "of them start-up": whole - scoring}

    peers = {f"lm-eval at batch {batch}": functools.partial(theirs, batch) for batch in given.batch_sizes}
    in_turns(f"{model}, {CORES} cores", {"vlmeval": own} | peers)
    for batch in given.batch_sizes:
        documents, gap = largest_difference(work / f"theirs-{batch}", work / "ours")
        if given.changed:
            print(f"At batch {batch}, {documents} documents have the same prompts; the change moves them {gap:.1e}")
        else:
            print(f"At batch {batch}, {documents} documents agree within {gap:.1e}")
        assert (gap > 1e-3) == given.changed
    if given.changed:
        check_against_plain(arguments, work)


if __name__ == "__main__":
    main()
