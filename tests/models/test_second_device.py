"""Runs `on_second_device.py` in a process of its own, as its stand-in for a GPU cannot be taken out of torch again."""

import subprocess
import sys
from pathlib import Path

import pytest

import stand_in


@pytest.mark.skipif(bool(stand_in.lacking()), reason=stand_in.lacking())
def test_every_path_and_fault_on_a_second_device(tmp_path, request):
    cases = Path(__file__).with_name("on_second_device.py")
    # As in the command line: the collector would walk torch's million lasting objects many times.
    start = "import gc, sys, pytest; gc.set_threshold(200_000); status = pytest.main(); gc.freeze(); sys.exit(status)"
    command = [sys.executable, "-c", start, cases, "-q", "-p", "no:cacheprovider", "--basetemp", tmp_path / "cases"]
    ended = subprocess.run(
        command, cwd=request.config.rootpath, capture_output=True, encoding="utf-8", errors="replace"
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
