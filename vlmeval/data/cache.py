"""The hub client's cache of files, and our own folder beside it."""

import contextlib
import functools
from pathlib import Path

from vlmeval.atomic import InUse, replacing
from vlmeval.data.network import PATIENCE, from_hub


def repo_file(repo: str, name: str, revision: str | None = None, kind: str = "dataset") -> Path:
    """The hub is asked only if the cache lacks it."""
    from huggingface_hub import hf_hub_download

    get = functools.partial(hf_hub_download, repo, name, repo_type=kind, revision=revision, etag_timeout=PATIENCE)
    return in_cache(repo, name, revision, kind) or Path(str(from_hub(get, repo)))


def in_cache(repo: str, name: str, revision: str | None = None, kind: str = "dataset") -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repo, name, revision=revision, repo_type=kind)
    return Path(found) if isinstance(found, str) else None


def cache_folder() -> Path:
    from huggingface_hub import cached_assets_path, constants

    return Path(cached_assets_path("vlmeval", assets_dir=constants.HF_ASSETS_CACHE))


def store(path: Path, content: bytes) -> None:
    # On Windows, another process that has just stored the same may be reading it.
    with contextlib.suppress(InUse), replacing(path, shared=True) as partial:
        partial.write_bytes(content)
