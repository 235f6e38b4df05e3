"""Windows refuses to replace or remove a file that a program has open. That is simulated here."""

import errno
import os
from pathlib import Path

import pytest
import safetensors.torch
import torch

import vlmeval
from vlmeval import api, sweep
from vlmeval.atomic import replacing

import making
from making import read_json


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that another program has open."""
    names = set()

    def guarded(act):
        def attempt(*paths, **options):
            if Path(paths[-1]).name in names and os.path.exists(paths[-1]):
                raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
            return act(*paths, **options)

        return attempt

    monkeypatch.setattr(Path, "replace", guarded(Path.replace))
    monkeypatch.setattr(Path, "unlink", guarded(Path.unlink))
    return names


def replies(right, name="t.jsonl"):
    rows = [{"question": f"Q{n}?", "answer": f"a{n}", "prediction": f"a{n}" if n < right else "b"} for n in range(8)]
    return making.jsonl(Path(name), rows)


@pytest.mark.parametrize("name", ["scores.csv", "report.md"])
def test_the_other_reports_are_written_and_the_open_one_is_named(cli, opened, name):
    command = ["score", "t.jsonl", "--out", "run", "--overwrite"]
    replies(2)
    cli(*command)
    replies(6)
    opened.add(name)
    outcome = cli(*command)
    assert outcome.status == 1 and "75.0" in outcome.out
    assert f"{Path('run', name)} cannot be replaced" in outcome.err and "partial" not in outcome.err
    for report in ("scores.csv", "report.md", "report.html"):
        assert ("75.0" in Path("run", report).read_text(encoding="utf-8")) == (report != name)
    with pytest.raises(PermissionError, match=name):
        vlmeval.score("t.jsonl", out="run")
    opened.clear()
    assert cli(*command).status == 0 and "75.0" in Path("run", name).read_text(encoding="utf-8")


def test_a_table_that_was_open_is_not_taken_for_the_users_own(cli, opened, monkeypatch):
    monkeypatch.setattr("vlmeval.reports.figures.draw", lambda compared: {"t.svg": repr(compared.tasks)})
    for right in (2, 4, 6):
        vlmeval.score(replies(right), out=f"r{right}")
    cli("compare", "r2", "r4", "--out", "out")
    opened.update(["table.csv", "t.svg"])
    outcome = cli("compare", "r2", "r6", "--out", "out")
    assert outcome.status == 1 and "table.csv" in outcome.err and "t.svg" in outcome.err
    assert all("75.0" in Path("out", name).read_text(encoding="utf-8") for name in ("table.md", "comparison.html"))
    opened.clear()
    assert cli("compare", "r2", "r6", "--out", "out").status == 0
    assert "75" in Path("out/table.csv").read_text(encoding="utf-8")


def test_no_error_names_a_temporary_file(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder") as failure, replacing(tmp_path / "folder") as partial:
        partial.touch()
    assert "vlmeval-partial" not in str(failure.value)


def holds(file):
    """Whether this process has it open or mapped."""
    descriptors = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
    return str(file) in descriptors or str(file) in Path("/proc/self/maps").read_text(encoding="utf-8")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's list of open files")
@pytest.mark.parametrize("kind", ["pth", "safetensors", "transformers"])
def test_a_watched_file_is_let_go_before_the_model_runs(tmp_path, cli, opened, monkeypatch, kind):
    if kind == "transformers":
        making.stock_model(tmp_path / "model")
        file = tmp_path / "model/model.safetensors"
    else:
        file = making.clone(tmp_path / "clone")
    if kind == "safetensors":
        weights = {name: tensor.clone() for name, tensor in torch.load(file).items()}
        safetensors.torch.save_file(weights, file := file.with_suffix(".safetensors"))
    held = []
    run_task = api.run_task
    monkeypatch.setattr(api, "run_task", lambda *given: held.append(holds(file)) or run_task(*given))
    monkeypatch.setattr("vlmeval.reports.figures.draw", lambda compared: {})

    def trainer():
        yield from range(2)
        opened.add("table.csv")
        os.utime(file, ns=(1, 1))
        yield from range(3)
        raise KeyboardInterrupt

    acts = trainer()
    monkeypatch.setattr(sweep, "time", type("Clock", (), {"sleep": lambda _: held.append(holds(file)) or next(acts)}))
    making.jsonl(Path("t.jsonl"), [{"text": "a b c"}, {"text": "b c d"}])
    outcome = cli("sweep", "--watch", file, "--task", "t.jsonl", "--out", "sweep")
    assert outcome.status == 130 and "table.csv is out of date" in outcome.said
    assert read_json("sweep/comparison.json")["tasks"] and held == [False] * 8


def test_a_file_is_not_read_while_its_successor_is_written(tmp_path, monkeypatch):
    file, successor = tmp_path / "sft.pth", tmp_path / "sft.pth.tmp"
    file.write_bytes(b"old")

    def trainer():
        for size in range(1, 4):
            yield successor.write_bytes(b"n" * size)
        yield successor.replace(file)
        yield (tmp_path / "sft.log").write_bytes(b"A log does not hold it up.")

    successor.touch()
    acts = trainer()
    monkeypatch.setattr(sweep, "time", type("Clock", (), {"sleep": lambda _: next(acts)}))
    sweep._next_version(file, None)
    assert file.read_bytes() == b"nnn"
