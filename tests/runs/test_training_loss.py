from pathlib import Path

import pytest
from forking import fork, unchanged_files_count_as_upstream  # noqa: F401

from vlmeval.runs.training_loss import training_loss

from making import jsonl, read_json

TRAINER = """
import argparse, torch
from model.model_minimind import TinyConfig, TinyForCausalLM

parser = argparse.ArgumentParser()
parser.add_argument("--data_path", default="../dataset/all.jsonl")
parser.add_argument("--val_data", default="../dataset/val.jsonl")
args = parser.parse_args()
model = TinyForCausalLM(TinyConfig())
model(args.data_path).loss.backward()
torch.save(model.state_dict(), "out.pth")
"""


def texts(name, count=4):
    return jsonl(Path(name), [{"text": f"the pine {number}"} for number in range(count)])


def test_a_run_on_the_trainers_file_says_so_before_any_score(cli):
    checkpoint = fork(Path("clone"))
    Path("clone/trainer").mkdir()
    Path("clone/trainer/train_full_sft.py").write_text(TRAINER, encoding="utf-8")
    ran = cli("run", checkpoint, texts("clone/dataset/val.jsonl"), texts("clone/dataset/all.jsonl"), "--out", "run")
    tasks = read_json("run/results.json")["tasks"]
    assert [name for name in tasks if "training-loss" in str(tasks[name]["notices"])] == ["all"]
    assert ran.out.split()[:2] == ["!", "all.jsonl"]
    assert "training loss" in Path("run/report.html").read_text(encoding="utf-8").partition("<h2>")[0]


@pytest.mark.parametrize(
    ("name", "count", "noticed"),
    [
        ("copy/all.jsonl", 4, True),
        ("held/all.jsonl", 2, False),
        ("disk/moved.jsonl", 9, True),
        ("dataset/other.jsonl", 4, False),
        ("split/all_train.jsonl", 3, True),
        ("split/all_held_out.jsonl", 1, False),
        ("split/gsm_train.jsonl", 3, False),
    ],
)
def test_which_files_look_like_it(name, count, noticed):
    texts("split/all_held_out.jsonl", 1)
    defaults = [texts("dataset/all.jsonl"), Path("dataset/moved.jsonl")]
    assert bool(training_loss(texts(name, count), defaults)) == noticed
