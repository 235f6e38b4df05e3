import shutil
import socket

import pytest

from vlmeval.runs import sandbox as sandboxing
from vlmeval.runs.sandbox import run_program

import making
from harness import scored, task, values


@pytest.mark.parametrize(
    ("program", "outcome"),
    [
        ("import math, hashlib\nassert math.sqrt(4) == 2\nopen('scratch', 'w').write('x')", "passed"),
        ("assert 1 == 2", "failed: AssertionError"),
        ("import sys; sys.exit(0)", "failed: SystemExit"),
        ("import os; print('passed', flush=True); os._exit(0)", "failed: it ended before"),
        ("data = bytearray(8 << 30)", "failed: MemoryError"),
        ("open('large', 'w').write('x' * (50 << 20))", "failed: OSError"),
        (
            "import os, time\nfor _ in range(100):\n    if not os.fork(): time.sleep(2); os._exit(0)",
            "failed: BlockingIOError",
        ),
    ],
)
def test_outcomes(sandbox, program, outcome):
    assert run_program(program, confined=True).startswith(outcome)


@pytest.mark.parametrize(
    "program", ["while True: pass", "while True: print('x' * 1000)", "import time; time.sleep(60)"]
)
def test_an_endless_program_is_stopped(sandbox, program):
    assert run_program(program, confined=True, seconds=0.5) == "failed: timed out"


def test_files_and_the_network_are_out_of_reach(sandbox, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("mine", encoding="utf-8")
    with socket.create_server(("127.0.0.1", 0)) as server:
        programs = [f"open({str(secret)!r}).read()", f"open({str(tmp_path / 'new')!r}, 'w')"]
        programs.append(f"import socket; socket.create_connection({server.getsockname()}, 2)")
        assert all(run_program(program, confined=True).startswith("failed") for program in programs)
        assert not (tmp_path / "new").exists()
        assert all(run_program(program, confined=False) == "passed" for program in programs)  # So the sandbox did it.


@pytest.fixture
def bwrap_that(tmp_path, monkeypatch):
    """Gives the trouble with a bwrap that first runs these lines of shell, and then the real one."""
    real = shutil.which("bwrap")

    def trouble(lines, mode=0o755):
        (tmp_path / "bwrap").write_text(f'#!/bin/sh\n{lines}\nexec {real} "$@"', encoding="utf-8")
        (tmp_path / "bwrap").chmod(mode)
        monkeypatch.setenv("PATH", str(tmp_path))
        return sandboxing.sandbox_trouble.__wrapped__()

    return trouble


def test_a_bubblewrap_without_size_works(sandbox, bwrap_that):
    assert bwrap_that('case "$*" in --help) echo --perms; exit;; *" --size "*) exit 1; esac') == ""
    assert run_program("open('scratch', 'w').write('x')", confined=True) == "passed"


def test_a_setuid_bubblewrap_is_not_given_a_size(sandbox, bwrap_that):
    assert bwrap_that('case "$*" in *" --size "*) exit 1; esac', mode=0o4755) == ""


@pytest.mark.parametrize("restricted", [False, True])
def test_bubblewraps_own_words_are_passed_on(bwrap_that, tmp_path, monkeypatch, restricted):
    (tmp_path / "switch").write_text(f"{restricted:d}\n", encoding="utf-8")
    monkeypatch.setattr(sandboxing, "_APPARMOR_SWITCH", tmp_path / "switch")
    trouble = bwrap_that("echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    assert "uid map: Permission denied" in trouble and "install" not in trouble
    assert ("AppArmor" in trouble) == restricted


@pytest.fixture
def problem(tmp_path):
    row = {"task_id": "T/0", "prompt": 'def one():\n    "Give 1."\n', "canonical_solution": "", "entry_point": "one"}
    return making.copy_of(
        tmp_path, task("humaneval").sources[0], [row | {"test": "def check(f):\n    assert f() == 1"}]
    )


def test_pass_at_k_from_sampled_predictions(sandbox, problem, tmp_path):
    samples = ["    return 2", "    return 1", "```python\ndef one():\n    return 1\n```", "", "    exit(0)"]
    found = values(scored("humaneval", {"T/0": samples}, tmp_path / "run", data_root=problem, run_code=True))
    assert (found["pass@1"], found["pass@5"]) == pytest.approx((0.4, 1))


def test_rows_of_one_id_are_its_samples(sandbox, problem, cli, tmp_path):
    making.jsonl(tmp_path / "p.jsonl", [{"task_id": "T/0", "completion": f"    return {n}"} for n in range(4)])
    outcome = cli(
        "score", "humaneval", "--predictions", "p.jsonl", "--data-root", problem, "--run-code", "--out", "run"
    )
    assert "pass@1 25.0%" in outcome.said and "pass@4 100.0%" in outcome.said


def test_code_runs_only_when_asked_and_without_a_sandbox_only_if_accepted(cli, llm, problem, monkeypatch):
    command = ["run", llm, "humaneval", "--data-root", problem, "--max-new-tokens", 3]
    assert "--run-code" in cli(*command).err
    monkeypatch.setattr(sandboxing, "sandbox_trouble", lambda: "bwrap is not installed")
    refused = cli(*command, "--run-code")
    assert refused.status == 2 and "--unsafe-no-sandbox" in refused.err
    assert cli(*command, "--run-code", "--unsafe-no-sandbox").status == 0
