"""Find a model's files on disk or on the hub, and hash them."""

import contextlib
import hashlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from vlmeval.data.network import GATED, PATIENCE, hub_trouble, is_gated
from vlmeval.errors import Unreadable, VlmevalError, first_line, some, suggestion

SMALL_FILES = ("*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken")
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
            "The {what} {source} is no path. For a server, write http://{source}", what=what, source=source
        )
    repo = "/".join(parts[:2])
    file = "/".join(parts[2:])
    # A mistyped path such as `out/full_sft.pth` has the form of a hub id, and must not be looked for there.
    meant_as_path = repo.endswith(RAW_SUFFIXES) or (file and Path(parts[0]).is_dir())
    if meant_as_path or not _HUB_ID.fullmatch(repo):
        nearby = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        raise VlmevalError(
            "The {what} {source} does not exist.{hint}",
            what=what,
            source=source,
            hint=suggestion(path.name, nearby) or " Check the path.",
        )
    try:
        return _download(repo, file, weights, code)
    except VlmevalError:
        raise
    except Exception as error:  # The hub's client raises its own errors and its transport's.
        if is_gated(error):
            raise VlmevalError(f"The {what} {repo} {GATED}") from error
        raise VlmevalError(
            "The {what} {source} is not a path here, and could not be downloaded: {hub_trouble}. Check the name, or "
            "set HF_ENDPOINT to a mirror.",
            what=what,
            source=source,
            hub_trouble=hub_trouble() or first_line(error),
        ) from error


def _download(repo: str, file: str, weights: bool, code: bool) -> Path:
    """The one file, or else the top of the repository: its small files, and weights and code if asked for."""
    from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download, try_to_load_from_cache

    offline = bool(hub_trouble())
    if file:
        return Path(hf_hub_download(repo, file, local_files_only=offline, etag_timeout=PATIENCE))
    names = [] if offline else list_repo_files(repo)
    raw = [name for name in names if name.endswith(".pth")]
    if weights and raw and "config.json" not in names:
        raise VlmevalError(
            "{repo} holds several checkpoints: {raw}. Name one, as in {repo}/{other_raw}.",
            repo=repo,
            raw=some(raw, 12),
            other_raw=raw[0],
        )
    if weights and "config.json" not in names and any(name.endswith(".gguf") for name in names):
        raise _gguf(f"{repo} holds GGUF files", f"--hf-repo {repo}")
    patterns = list(SMALL_FILES)
    if code:
        patterns.append("*.py")
    top_level = [name for name in names if "/" not in name]
    if weights:  # Many repositories hold them in both formats, and one is enough.
        safe = offline or any(name.endswith(".safetensors") for name in top_level)
        patterns.append("*.safetensors" if safe else "pytorch_model*.bin")
    wanted = [name for name in top_level if any(fnmatch(name, pattern) for pattern in patterns)]
    cached = all(isinstance(try_to_load_from_cache(repo, name), str) for name in wanted)
    with _bars(shown=not cached):  # The client would draw a progress bar even with nothing to download.
        return Path(
            snapshot_download(
                repo, allow_patterns=patterns, ignore_patterns="*/*", local_files_only=offline, etag_timeout=PATIENCE
            )
        )


@contextlib.contextmanager
def _bars(shown: bool) -> Iterator[None]:
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars

    hide = not shown and not are_progress_bars_disabled()
    if hide:
        disable_progress_bars()
    try:
        yield
    finally:
        if hide:
            enable_progress_bars()


def refuse_gguf(files: Iterable[Path]) -> None:
    for file in files:
        if file.suffix.lower() == ".gguf":
            raise _gguf(f"{file} is a GGUF file", f"--model {shlex.quote(str(file))}")


def _gguf(what: str, named: str) -> VlmevalError:
    return VlmevalError(
        "{what}, which llama.cpp and Ollama run. Serve the model, and name the server:\n  llama-server {named} --port "
        "8080\n  vlmeval run http://localhost:8080/v1",
        what=what,
        named=named,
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
            "{changed} changed while it was being loaded. If it is being written, try again.", changed=some(changed)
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
