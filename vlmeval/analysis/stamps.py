"""Know when a task's stored scores are still those of its journal, so that a comparison need not score it again."""

import functools
import hashlib
import inspect
from pathlib import Path

from vlmeval.records import content_hash
from vlmeval.scoring.metrics import Scorer
from vlmeval.store.files import write_file
from vlmeval.store.folder import RunFolder
from vlmeval.store.format import TaskResult


def stamp(folder: RunFolder, name: str, scorer: Scorer, result: TaskResult) -> None:
    write_file(folder.stamp_path(name), _fingerprint(folder, name, scorer, result))


def still_valid(folder: RunFolder, name: str, scorer: Scorer) -> TaskResult | None:
    """The stored result, if nothing that it came from has changed: no file of the task, and no code that scores."""
    result = folder.task_results().get(name)
    try:
        is_same = result and folder.stamp_path(name).read_text("ascii") == _fingerprint(folder, name, scorer, result)
    except (OSError, ValueError):
        return None
    return result if is_same else None


def _fingerprint(folder: RunFolder, name: str, scorer: Scorer, result: TaskResult) -> str:
    files = [file for file in folder.task_files(name) if file != folder.stamp_path(name)]
    code = _code_in(Path(__file__).parents[1] / "scoring"), _code_in(Path(__file__).parent), _code_of(scorer)
    return content_hash([code, list(map(_file_hash, files)), result.written()], 32)


def _code_of(scorer: Scorer) -> str:
    """A pack's scorer lies in the pack."""
    file = inspect.getsourcefile(scorer.score) if inspect.isfunction(scorer.score) else None
    return _file_hash(Path(file)) if file and Path(file).is_file() else ""


@functools.cache
def _code_in(package: Path) -> list[str]:
    return [_file_hash(file) for file in sorted(package.rglob("*.py"))]


def _file_hash(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()
