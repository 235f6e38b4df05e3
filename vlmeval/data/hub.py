"""Downloads, and their cache: splits through `datasets`, and single files."""

import contextlib
import functools
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vlmeval.data.network import hub_trouble
from vlmeval.errors import ItemError, first_line, some
from vlmeval.records import content_hash
from vlmeval.task import Source


@contextlib.contextmanager
def quiet_datasets() -> Iterator[None]:
    """Only the hub client's download bars are left. A training script gets its own settings back."""
    import datasets

    verbosity = datasets.logging.get_verbosity()
    bars = datasets.is_progress_bar_enabled()
    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    try:
        yield
    finally:
        datasets.logging.set_verbosity(verbosity)
        if bars:
            datasets.enable_progress_bars()


@quiet_datasets()
def load_split(source: Source, location: str) -> Any:
    """One split as a `datasets.Dataset`. Left to itself, `datasets` would download every split."""
    import datasets

    from_hub = location == source.repo
    if from_hub and (cached := cached_split(source)):
        return datasets.concatenate_datasets([datasets.Dataset.from_file(file) for file in cached])
    wanted = {source.split: _files_of(source, location)}
    split = datasets.load_dataset(
        location, _config(source), split=source.split, data_files=wanted, verification_mode="no_checks"
    )
    if from_hub:
        listing = "\n".join(file["filename"] for file in split.cache_files)
        _store(_index(source), listing.encode())
    return split


def _config(source: Source) -> str | None:
    return None if source.config == "default" else source.config


@quiet_datasets()
def _files_of(source: Source, location: str) -> Any:
    import datasets

    if location == source.repo and (trouble := hub_trouble()):
        raise ConnectionError(trouble)
    files = datasets.load_dataset_builder(location, _config(source)).config.data_files
    if source.split not in files:
        raise ValueError(f"it has no split {source.split}, only {some(map(str, files))}")
    return files[source.split]


def row_groups(source: Source) -> Iterator[Path]:
    """A Parquet split's row groups, each as a cached file. One is fetched, by range requests, only when it is taken.

    A row group is the least that Parquet can give, and `datasets` puts 100 pictures in one.
    """
    import pyarrow.parquet as pq
    from huggingface_hub import HfFileSystem

    folder = _index(source).with_suffix("")
    cached = 0
    while (folder / f"{cached}.parquet").is_file():
        yield folder / f"{cached}.parquet"
        cached += 1
    numbers = itertools.count()
    for address in _files_of(source, source.repo):
        with HfFileSystem().open(address, cache_type="none") as remote, pq.ParquetFile(remote, pre_buffer=True) as file:
            for group, number in zip(range(file.num_row_groups), numbers, strict=False):
                if number >= cached:
                    content = io.BytesIO()
                    pq.write_table(file.read_row_group(group), content)
                    _store(folder / f"{number}.parquet", content.getvalue())
                    yield folder / f"{number}.parquet"


def cached_split(source: Source) -> list[str]:
    """The split's files in the cache. Remembering them spares several requests a subject, and works offline."""
    index = _index(source)
    if not index.exists():
        return []
    files = index.read_text(encoding="utf-8").splitlines()
    return files if all(Path(file).is_file() for file in files) else []


def _index(source: Source) -> Path:
    """Where the names of a split's cached files are kept."""
    return _cache_folder() / "splits" / f"{content_hash([source.repo, source.config, source.split], 24)}.txt"


def download(source: Source) -> Path:
    """The cached file of a source that `datasets` does not load."""
    if source.url:
        return _cached(source.url, f"{source.repo}/{source.file}")
    return _repo_file(source.repo, source.archive or source.file)


@functools.cache  # Each subject asks for the same archive.
def _repo_file(repo: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repo, name, repo_type="dataset", local_files_only=bool(hub_trouble())))


def linked_picture(url: str, name: str) -> bytes:
    import httpx

    try:
        return _cached(url, f"pictures/{name}").read_bytes()
    except httpx.HTTPError as error:
        raise ItemError(f"The picture {url} cannot be downloaded: {first_line(error)}.") from error


def _cached(url: str, name: str) -> Path:
    import httpx

    path = _cache_folder() / name
    if not path.exists():
        response = httpx.get(url, timeout=10, follow_redirects=True)
        response.raise_for_status()
        _store(path, response.content)
    return path


def _cache_folder() -> Path:
    from huggingface_hub import cached_assets_path

    return Path(cached_assets_path("vlmeval"))


def _store(path: Path, content: bytes) -> None:
    """By way of another name, so that an interrupted write is never taken for the cached file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)
