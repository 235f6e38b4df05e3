"""List the fingerprints of every version of MiniMind's model files. Run it again when MiniMind changes them.

python scripts/upstream.py CLONE_OF_MINIMIND CLONE_OF_MINIMIND_V CLONE_OF_MINIMIND_O
"""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import PurePosixPath

from vlmeval.models.code import fingerprint
from vlmeval.models.minimind.upstream import FINGERPRINTS, is_model_file


def git(clone: str, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=True).stdout


def versions(clone: str) -> Iterator[tuple[str, bytes]]:
    """Each Python file under model/, by name, with each content that it has had."""
    log = git(clone, "log", "-m", "--raw", "--no-abbrev", "--no-renames", "--format=", "--", "model/*.py")
    for line in log.decode().splitlines():
        change, _, path = line.partition("\t")
        if change.endswith((" A", " M")):
            yield PurePosixPath(path).name, git(clone, "show", change.split()[3])


if __name__ == "__main__":
    files = [version for clone in sys.argv[1:] for version in versions(clone)]
    listed = {(name, fingerprint(source)) for name, source in files if is_model_file(name, source)}
    FINGERPRINTS.write_text("".join(f"{digest} {name}\n" for name, digest in sorted(listed)), encoding="utf-8")
