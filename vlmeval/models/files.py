"""Find a model's files on disk or on the hub, and hash them."""

import contextlib
import functools
import hashlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from vlmeval.data.network import Unreachable
from vlmeval.errors import Unreadable, VlmevalError, some, suggestion
from vlmeval.languages import tr
from vlmeval.models.downloads import snapshot

_SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken")
_OF_TRAINING = re.compile(r"trainer_state\.json|\w+_results\.json")
RAW_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def locate(source: str | Path, what: str = "model", weights: bool = True, code: bool = False) -> Path:
    """A local path as it is; else `owner/name` or `owner/name/file.pth`, downloaded from the hub."""
    path = Path(source).expanduser()
    if path.exists():
        return path
    parts = str(source).split("/")
    if re.fullmatch(r"[\w.-]+:\d+", parts[0]):
        raise VlmevalError(
            "The {what!t} {source} is no path. For a server, write http://{source}", what=what, source=source
        )
    repo = "/".join(parts[:2])
    file = "/".join(parts[2:])
    # A mistyped path such as `out/full_sft.pth` has the form of a hub id, and must not be looked for there.
    meant_as_path = repo.endswith(RAW_SUFFIXES) or (file and Path(parts[0]).is_dir())
    if meant_as_path or not _HUB_ID.fullmatch(repo):
        nearby = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        raise VlmevalError(
            "The {what!t} {source} does not exist.{hint}",
            what=what,
            source=source,
            hint=suggestion(path.name, nearby) or tr(" Check the path."),
        )
    try:
        if file:
            return snapshot(repo, functools.partial(_one_file, repo, file), named=[file]) / file
        return snapshot(repo, functools.partial(_top_files, repo, weights, code))
    except Unreachable as error:
        raise VlmevalError(
            "The {what!t} {source} is not a path here, and could not be downloaded. Check the name. {cause}",
            what=what,
            source=source,
            cause=error.cause,
        ) from error


def _one_file(repo: str, file: str, names: Sequence[str]) -> list[str]:
    if file not in names:
        raise VlmevalError("{repo} has no file {file}.{hint}", repo=repo, file=file, hint=suggestion(file, names))
    return [file]


def _top_files(repo: str, weights: bool, code: bool, names: Sequence[str]) -> list[str]:
    """From the top of the repository: its small files, and weights and code if asked for."""
    raw = [name for name in names if name.endswith(".pth")]
    if weights and raw and "config.json" not in names:
        raise VlmevalError(
            "{repo} holds several checkpoints: {names}. Name one, as in {repo}/{first}.",
            repo=repo,
            names=some(raw, 12),
            first=raw[0],
        )
    if weights and "config.json" not in names and any(name.endswith(".gguf") for name in names):
        raise _gguf(tr("{repo} holds GGUF files", repo=repo), f"--hf-repo {repo}")
    patterns = list(_SMALL_FILES)
    if code:
        patterns.append("*.py")
    top_level = [name for name in names if "/" not in name and not _OF_TRAINING.fullmatch(name)]
    if weights:  # Many repositories hold them in both formats, and one is enough.
        safe = any(name.endswith(".safetensors") for name in top_level)
        patterns.append("*.safetensors" if safe else "pytorch_model*.bin")
    wanted = [name for name in top_level if any(fnmatch(name, pattern) for pattern in patterns)]
    if not wanted:
        raise VlmevalError("{repo} has no model's files at its top. Check the name.", repo=repo)
    return wanted


def refuse_gguf(files: Iterable[Path]) -> None:
    for file in files:
        if file.suffix.lower() == ".gguf":
            raise _gguf(tr("{file} is a GGUF file", file=file), f"--model {shlex.quote(str(file))}")


def _gguf(finding: str, option: str) -> VlmevalError:
    return VlmevalError(
        "{finding}, which llama.cpp and Ollama run. Serve the model, and name the server:\n"
        "  llama-server {option} --port 8080\n  vlmeval run http://localhost:8080/v1",
        finding=finding,
        option=option,
    )


def weights_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def weight_files(folder: Path) -> list[Path]:
    """Of a folder that must have some."""
    files = weights_in(folder)
    if not files:
        refuse_gguf(folder.iterdir())
        raise VlmevalError("{folder} holds no weights: expected model.safetensors or pytorch_model.bin.", folder=folder)
    return files


def read_config(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text(encoding="utf-8")))
    except (ValueError, TypeError) as error:
        raise VlmevalError("{file} is not valid JSON: {error}.", file=file, error=error) from error


def read_optional_config(file: Path) -> dict[str, Any]:
    """Empty if the file is absent or holds no JSON object."""
    try:
        config = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return config if isinstance(config, dict) else {}


@contextlib.contextmanager
def unchanged(files: Iterable[Path]) -> Iterator[None]:
    """Refuse files that are written while the block reads them, as a trainer's are. Their hash would be another's."""
    before = {file: version_of(file) for file in files}
    yield
    if changed := [str(file) for file, version in before.items() if version_of(file) != version]:
        raise Unreadable(
            "{files} changed while it was being loaded. If it is being written, try again.", files=some(changed)
        )


def version_of(file: Path) -> tuple[int, ...] | None:
    """It changes whenever the file is written. None if there is no such file."""
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def hash_files(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(1 << 22):
                digest.update(block)
    return digest.hexdigest()[:16]
