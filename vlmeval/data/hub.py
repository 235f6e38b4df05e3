"""Downloads, and their cache: splits, the first rows of a split, and single files."""

import contextlib
import functools
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vlmeval.atomic import replacing
from vlmeval.data import arrow, cards
from vlmeval.data.conversion import converted
from vlmeval.data.network import PATIENCE, fetch, hub_trouble
from vlmeval.errors import ItemError, first_line
from vlmeval.records import content_hash
from vlmeval.task import Source


class _Listing(NamedTuple):
    revision: str | None
    files: list[str]
    card: str


@functools.cache  # An exam's subjects share it.
def _listing(repo: str) -> _Listing:
    from huggingface_hub import dataset_info

    if trouble := hub_trouble():
        raise ConnectionError(trouble)
    info = dataset_info(repo, timeout=PATIENCE)
    files = sorted(file.rfilename for file in info.siblings or ())
    card = _repo_file(repo, "README.md", info.sha).read_text(encoding="utf-8") if "README.md" in files else ""
    return _Listing(info.sha, files, card)


def as_published(source: Source) -> Source:
    """The source under the first of its names that the cache knows, or else the hub. A mirror may have only the old."""
    if source.url or not source.alternative:
        return source
    for candidate in (source, source.alternative):
        if cached_split(candidate) or _groups_folder(candidate).is_dir():
            return candidate
    for candidate in (source, source.alternative):
        with contextlib.suppress(Exception):  # If neither is there, the first name's failure is met again, and told.
            _listing(candidate.repo)
            return candidate
    return source


def _files_in_card(source: Source) -> list[str]:
    from fsspec.utils import glob_translate

    listing = _listing(source.repo)
    patterns = map(glob_translate, cards.patterns(listing.card, source))
    return [file for pattern in patterns for file in listing.files if re.match(pattern, file)]


def split_files(source: Source) -> list[Path]:
    """A split, downloaded, as Parquet or Arrow files."""
    if cached := cached_split(source):
        return cached
    names = _files_in_card(source)
    if arrow.are_readable(names):
        files = [_repo_file(source.repo, name, _listing(source.repo).revision) for name in names]
    else:
        files = converted(source, source.repo)
    _store(_index(source), "\n".join(map(str, files)).encode())
    return files


def row_groups(source: Source) -> Iterator[Path]:
    """A Parquet split's row groups, each as a cached file. One is fetched, by range requests, only when it is taken.

    A row group is the least that Parquet can give, and `datasets` puts 100 pictures in one.
    """
    import pyarrow.parquet as pq
    from huggingface_hub import HfFileSystem

    folder = _groups_folder(source)
    cached = 0
    while (folder / f"{cached}.parquet").is_file():
        yield folder / f"{cached}.parquet"
        cached += 1
    names = _files_in_card(source)
    if not cached and {Path(name).suffix for name in names} != {".parquet"}:
        yield from split_files(source)
        return
    numbers = itertools.count()
    for name in names:
        address = f"datasets/{source.repo}/{name}"
        with HfFileSystem().open(address, cache_type="none") as remote, pq.ParquetFile(remote, pre_buffer=True) as file:
            for group, number in zip(range(file.num_row_groups), numbers, strict=False):
                if number >= cached:
                    content = io.BytesIO()
                    pq.write_table(file.read_row_group(group), content)
                    _store(folder / f"{number}.parquet", content.getvalue())
                    yield folder / f"{number}.parquet"


def cached_split(source: Source) -> list[Path]:
    """The split's files in the cache. Remembering them spares every request, and works offline."""
    index = _index(source)
    if not index.exists():
        return []
    files = list(map(Path, index.read_text(encoding="utf-8").splitlines()))
    return files if all(file.is_file() for file in files) else []


def is_cached(source: Source) -> bool:
    """Whether the source can be read with no download, under either of its names."""
    from huggingface_hub import try_to_load_from_cache

    if source.url:
        return _file_path(source).exists()
    if source.archive or source.links:
        found = try_to_load_from_cache(source.repo, source.archive or source.file, repo_type="dataset")
        return isinstance(found, str)
    return any(cached_split(candidate) for candidate in (source, source.alternative) if candidate)


def _index(source: Source) -> Path:
    """Where the names of a split's cached files are kept."""
    return _cache_folder() / "splits" / f"{content_hash([source.repo, source.config, source.split], 24)}.txt"


def _groups_folder(source: Source) -> Path:
    return _index(source).with_suffix("")


def _file_path(source: Source) -> Path:
    """Where a file from outside the hub is kept."""
    return _cache_folder() / f"{source.repo}/{source.file}"


def download(source: Source) -> Path:
    """The cached file of a source that is one file, and no split."""
    if source.url:
        return _cached(source.url, _file_path(source))
    return _repo_file(source.repo, source.archive or source.file)


@functools.cache  # Each subject asks for the same archive.
def _repo_file(repo: str, name: str, revision: str | None = None) -> Path:
    from huggingface_hub import hf_hub_download

    offline = bool(hub_trouble())
    return Path(
        hf_hub_download(
            repo, name, repo_type="dataset", revision=revision, local_files_only=offline, etag_timeout=PATIENCE
        )
    )


def linked_picture(url: str, name: str) -> bytes:
    try:
        return _cached(url, _cache_folder() / f"pictures/{name}").read_bytes()
    except Exception as error:  # Of whichever library the hub's client uses.
        raise ItemError("The picture {url} cannot be downloaded: {error}.", url=url, error=first_line(error)) from error


def _cached(url: str, path: Path) -> Path:
    if not path.exists():
        _store(path, fetch(url))
    return path


def _cache_folder() -> Path:
    from huggingface_hub import cached_assets_path

    return Path(cached_assets_path("vlmeval"))


def _store(path: Path, content: bytes) -> None:
    with replacing(path, shared=True) as partial:
        partial.write_bytes(content)
