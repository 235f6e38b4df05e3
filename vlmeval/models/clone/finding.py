"""Find the clone around a checkpoint, and its Python files."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from vlmeval.models.clone.networks import whole_models
from vlmeval.models.clone.source import Clone

_STEPS_UP = 4
"""out/sweep/run1/ is usual."""
_DEPTH = 4
_SIGNS_OF_A_PROJECT = (".git", "pyproject.toml", "requirements.txt", "*.py", "model*/*.py", "train*/*.py", "src")
_SIGNS_OF_ANOTHER = (".git", "pyvenv.cfg", "conda-meta", "config.json")
"""A folder inside the clone that is a repository, an environment or a downloaded model."""
_PARTS = ("model", "models", "src", "trainer", "scripts")
_SKIPPED = ("test", "tests", "site-packages", "node_modules", "__pycache__", "vlmeval", "wandb", "swanlog")


def clone_around(folder: Path) -> Clone | None:
    """The nearest project that defines a model, at or above the folder."""
    found = None
    for steps in range(_STEPS_UP + 1):
        # Not resolved: `out/` may be a link to another disk, and the clone is around the link.
        root = Path(os.path.normpath(folder / ("../" * steps)))
        found = clone_at(root) or found
        is_export = (root / "config.json").is_file()  # It may have been downloaded with git.
        is_part = Path(os.path.abspath(root)).name in _PARTS or (root / "__init__.py").is_file()
        if (found and (is_export or not is_part)) or ((root / ".git").exists() and not is_export):
            break
    return found


def clone_at(root: Path) -> Clone | None:
    if not any(any(root.glob(sign)) for sign in _SIGNS_OF_A_PROJECT):
        return None
    sources = {PurePosixPath(file.relative_to(root).as_posix()): file.read_bytes() for file in _python_files(root)}
    clone = Clone(root, sources)
    return clone if whole_models(clone) or clone.unreadable else None


def _python_files(root: Path) -> Iterator[Path]:
    whole = root.resolve()
    holds_many_projects = whole in (Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), whole.parent)
    for place, folders, names in os.walk(root, followlinks=True):
        here = Path(place)
        depth = len(here.relative_to(root).parts)
        folders[:] = sorted(name for name in folders if depth < _DEPTH and _is_part(here / name))
        if holds_many_projects and not depth:
            folders[:] = [name for name in folders if name in _PARTS and name != "src"]
            continue
        files = (here / name for name in sorted(names) if name.endswith(".py") and not name.startswith("test_"))
        yield from (file for file in files if os.access(file, os.R_OK))


def _is_part(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _SKIPPED:
        return False
    return folder.name in _PARTS or not any(os.path.exists(folder / sign) for sign in _SIGNS_OF_ANOTHER)
