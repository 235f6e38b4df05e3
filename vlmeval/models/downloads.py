"""A model's files from the hub, or from its cache where that holds all of them.

A model loads without some of its files, such as its chat template, and then gives other answers. So the cache is held
against the repository's list of files, which is kept for that.
"""

import contextlib
import functools
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from vlmeval.data.cache import cache_folder, repo_file, store
from vlmeval.data.network import PATIENCE, Unreachable, from_hub
from vlmeval.errors import VlmevalError, some
from vlmeval.languages import tr

Choice = Callable[[Sequence[str]], list[str]]
"""Takes the names of a repository's files, and gives those that are needed."""
_GLANCE = 10  # Seconds to wait for news of a model that is here already.
_WRITES_TEXT = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")


def snapshot(repo: str, choose: Choice, named: Sequence[str] = ()) -> Path:
    """The folder of the chosen files. `named` are files that the user says the repository has."""
    lacking = {folder: _lacking(repo, folder, choose, named) for folder in _cached_snapshots(repo)}
    whole = next((folder for folder, names in lacking.items() if names == []), None)
    listing = functools.partial(_listing, repo, _GLANCE if whole else PATIENCE)
    try:
        revision, names = from_hub(listing, repo, patient=not whole)
    except Unreachable as error:
        if whole:
            said = tr(
                "The hub could not be checked, so the cached {repo} is used ({id}).", repo=repo, id=whole.name[:8]
            )
            print(said, file=sys.stderr)
            return whole
        if not named and (part := next((folder for folder, names in lacking.items() if names), None)):
            raise VlmevalError(
                "The cache holds {repo} without {files}. {cause} If the model needs no more than is there, name its "
                "folder: {folder}",
                repo=repo,
                files=some(lacking[part] or ()),
                cause=error.cause,
                folder=part,
            ) from error
        raise
    try:
        return _download(repo, revision, names, choose)
    except Unreachable as error:
        if whole:
            raise VlmevalError(
                "The hub has newer or more files of {repo} than the cache. {cause} To run what is cached, name "
                "it: {path}",
                repo=repo,
                cause=error.cause,
                path=whole.joinpath(*named),
            ) from error
        raise


def _lacking(repo: str, folder: Path, choose: Choice, named: Sequence[str]) -> list[str] | None:
    """None if it holds nothing that could be chosen. The hub's own list then decides whether to refuse."""
    try:
        needed = named or choose(_kept_names(repo, folder.name) or _likely_names(repo, folder))
    except VlmevalError:
        return None
    return [name for name in needed if not (folder / name).is_file()]


def _download(repo: str, revision: str, names: Sequence[str], choose: Choice) -> Path:
    with contextlib.suppress(OSError):  # A shared cache may be read-only.
        store(_names_path(repo, revision), "\n".join(names).encode())
    for name in choose(names):
        repo_file(repo, name, revision, kind="model")
    # Only now, so that other programs do not take an update that broke off.
    with contextlib.suppress(OSError):
        store(_repo_folder(repo) / "refs" / "main", revision.encode())
    return _repo_folder(repo) / "snapshots" / revision


def _listing(repo: str, timeout: int) -> tuple[str, list[str]]:
    from huggingface_hub import HfApi

    api = HfApi()
    info = api.model_info(repo, revision="main", timeout=timeout)
    if not (info.sha and info.sha.isalnum()):  # It names a folder.
        raise ValueError(f"sha={info.sha!r}")
    names = [file.rfilename for file in info.siblings or ()]
    return info.sha, names or api.list_repo_files(repo)


def _repo_folder(repo: str) -> Path:
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    return Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo, repo_type="model"))


def _cached_snapshots(repo: str) -> list[Path]:
    """That of the main branch, and then those that we fetched as it, the latest first."""
    reference = _repo_folder(repo) / "refs" / "main"
    revisions = [reference.read_text(encoding="utf-8").strip()] if reference.is_file() else []
    listed = _names_path(repo, "").parent.glob("*.txt")
    revisions += [file.stem for file in sorted(listed, key=lambda file: file.stat().st_mtime_ns, reverse=True)]
    folders = (_repo_folder(repo) / "snapshots" / revision for revision in dict.fromkeys(revisions))
    return [folder for folder in folders if folder.is_dir()]


def _names_path(repo: str, revision: str) -> Path:
    return cache_folder() / "models" / repo / f"{revision}.txt"


def _kept_names(repo: str, revision: str) -> list[str]:
    """As we listed them, or else as the client did, in the versions that keep a list."""
    import huggingface_hub

    with contextlib.suppress(OSError):
        return _names_path(repo, revision).read_text(encoding="utf-8").splitlines()
    with contextlib.suppress(Exception):
        return [file.path for file in huggingface_hub.get_cached_repo_tree(repo, revision=revision)]
    return []


def _likely_names(repo: str, folder: Path) -> list[str]:
    """Where another program filled the cache: its files, and those whose lack would go unnoticed in loading.

    transformers asks for each of those, and the cache notes the ones that the repository does not have.
    """
    from huggingface_hub import try_to_load_from_cache

    def holds(name: str, key: str) -> str:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            return str(json.loads((folder / name).read_bytes()).get(key) or "")
        return ""

    present = [file.name for file in folder.iterdir()]
    writes_text = any(kind in holds("config.json", "architectures") for kind in _WRITES_TEXT)
    has_weights = any(name.endswith((".safetensors", ".bin")) for name in present)
    config = "adapter_config.json" if any(name.startswith("adapter_") for name in present) else "config.json"
    likely = [config if has_weights else "model.safetensors"]
    if writes_text:
        likely.append("generation_config.json")
    if writes_text or any(name.startswith("tokenizer") for name in present):
        likely.append("tokenizer_config.json")
        if not holds("tokenizer_config.json", "chat_template") and "chat_template.json" not in present:
            likely.append("chat_template.jinja")
        if not holds("tokenizer_config.json", "added_tokens_decoder"):  # With that, transformers reads neither.
            likely += ["special_tokens_map.json", "added_tokens.json"]
    if writes_text and holds("config.json", "vision_config"):
        likely.append("processor_config.json")
    return present + [name for name in likely if try_to_load_from_cache(repo, name) is None]
