"""The project's .venv, for scripts/demo and scripts/test. It uses only the standard library, and no shell."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
_PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")


def run(program: str, *arguments: str, **variables: str) -> None:
    """A program of .venv. If it fails, this script ends with its status."""
    _call([str(_PROGRAMS / program), *arguments], variables)


def install(requirement: str) -> None:
    if sys.version_info < (3, 10) and "PYTHON" not in os.environ:
        sys.exit(f"vlmeval needs Python 3.10 or newer, and this is {sys.version.split()[0]}.")
    if not any(_PROGRAMS.glob("pip*")):
        _call([os.environ.get("PYTHON", sys.executable), "-m", "venv", ".venv"], {})
    run("pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", requirement)


def _call(command: list[str], variables: dict[str, str]) -> None:
    with subprocess.Popen(command, cwd=ROOT, env={**os.environ, **variables}) as process:
        try:
            process.wait()
        except KeyboardInterrupt:  # The program has had Ctrl-C too, and has its own last words.
            process.wait()
    if process.returncode:
        sys.exit(process.returncode)
