"""List the fingerprints of every version of the published models. Run it again when one of them changes.

python scripts/upstream.py CLONE_OF_MINIMIND CLONE_OF_MINIMIND_V CLONE_OF_MINIMIND_O CLONE_OF_NANOVLM
"""

import ast
import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from vlmeval.models.clone import networks
from vlmeval.models.clone.patches import patches_of
from vlmeval.models.clone.source import Clone, dotted, targets_of
from vlmeval.models.clone.trainers import trainers_of


@functools.cache
def git(repository: str, *arguments: str) -> bytes:
    return subprocess.run(["git", "-C", repository, *arguments], capture_output=True, check=True).stdout


def versions(repository: str) -> Iterator[Clone]:
    """Its Python files, at each commit that changed one."""
    for commit in git(repository, "rev-list", "--full-history", "HEAD", "--", "*.py").decode().split():
        entries = (line.split(maxsplit=3) for line in git(repository, "ls-tree", "-r", commit).decode().splitlines())
        blobs = {PurePosixPath(path): blob for _, _, blob, path in entries if path.endswith(".py")}
        yield Clone(Path("/"), {path: git(repository, "show", blob) for path, blob in blobs.items()})


def fingerprints(clone: Clone) -> Iterator[str]:
    for definition in (*networks.whole_models(clone), *networks.lora_code(clone)):
        yield f"{networks.fingerprint(clone, definition)} {definition.name}\n"
        for config in filter(networks.is_config, clone.reach(definition)):
            names = (dotted(target) for node in ast.walk(config.node) for target in targets_of(node))
            yield from (f"{name.removeprefix('self.')} a-setting\n" for name in names if name.startswith("self."))
    for trainer in trainers_of(clone):
        yield from (f"{digest} a-trainer's-patch\n" for _, digest in patches_of(trainer))


if __name__ == "__main__":
    lines = {line for repository in sys.argv[1:] for clone in versions(repository) for line in fingerprints(clone)}
    networks.FINGERPRINTS.write_text("".join(sorted(lines, key=lambda line: line.split()[::-1])), encoding="utf-8")
