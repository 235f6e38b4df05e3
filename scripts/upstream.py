"""List the fingerprints of every version of MiniMind's model files. Run it again when MiniMind changes them.

python scripts/upstream.py CLONE_OF_MINIMIND CLONE_OF_MINIMIND_V CLONE_OF_MINIMIND_O
"""

import subprocess
import sys
from pathlib import PurePosixPath

from vlmeval.models.code import fingerprint
from vlmeval.models.minimind.upstream import FINGERPRINTS, MODEL_FILE


def git(clone: str, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True).stdout


def versions(clone: str) -> set[tuple[str, str]]:
    """Each model file's name with each blob that it has been."""
    found = set()
    for line in (
        git(clone, "log", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=", "--", "model")
        .decode()
        .splitlines()
    ):
        change, _, path = line.partition("\t")
        if change.endswith((" A", " M")) and MODEL_FILE.fullmatch(PurePosixPath(path).name):
            found.add((PurePosixPath(path).name, change.split()[3]))
    return found


if __name__ == "__main__":
    names = {
        fingerprint(git(clone, "show", blob)): name for clone in sys.argv[1:] for name, blob in sorted(versions(clone))
    }
    lines = [f"{digest} {name}\n" for digest, name in sorted(names.items(), key=lambda pair: pair[::-1])]
    FINGERPRINTS.write_text("".join(lines), encoding="utf-8")
