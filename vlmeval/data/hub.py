"""Data that is downloaded once: splits, the first rows of a split, and single files."""

import contextlib
import functools
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from vlmeval.data import arrow, cards
from vlmeval.data.cache import cache_folder, in_cache, repo_file, store
from vlmeval.data.conversion import converted
from vlmeval.data.network import PATIENCE, Unreachable, endpoint, fetch, from_hub
from vlmeval.errors import ItemError
from vlmeval.records import content_hash
from vlmeval.task import Source


class _Listing(NamedTuple):
    revision: str | None
    files: list[str]
    card: str


@functools.cache  # An exam's subjects share it.
def _listing(repo: str) -> _Listing:
    from huggingface_hub import HfApi

    info = from_hub(lambda: HfApi().dataset_info(repo, timeout=PATIENCE), repo)
    files = sorted(file.rfilename for file in info.siblings or ())
    card = repo_file(repo, "README.md", info.sha).read_text(encoding="utf-8") if "README.md" in files else ""
    return _Listing(info.sha, files, card)


def as_published(source: Source) -> Source:
    """The source under the first of its names that the cache knows, or else the hub. A mirror may have only the old."""
    if source.url or not source.alternative:
        return source
    for candidate in (source, source.alternative):
        if _is_cached(candidate) or _groups_folder(candidate).is_dir():
            return candidate
    for candidate in (source, source.alternative):
        with contextlib.suppress(Unreachable):  # If neither is there, the first name's failure is met again, and told.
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
        files = [repo_file(source.repo, name, _listing(source.repo).revision) for name in names]
    else:
        files = _converted(source)
    store(_index(source), "\n".join(map(str, files)).encode())
    return files


def _converted(source: Source) -> list[Path]:
    import datasets

    # It has its own copy of the endpoint, and would report each load to a host of its own.
    with mock.patch.multiple(datasets.config, HF_ENDPOINT=endpoint(), HF_UPDATE_DOWNLOAD_COUNTS=False):
        return from_hub(lambda: converted(source, source.repo), source.repo)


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
    remote = HfFileSystem(endpoint=endpoint())
    for name in names:
        opening = functools.partial(remote.open, f"datasets/{source.repo}/{name}", cache_type="none")
        with from_hub(opening, source.repo) as stream:
            file = from_hub(functools.partial(pq.ParquetFile, stream, pre_buffer=True), source.repo)
            for group, number in zip(range(file.num_row_groups), numbers, strict=False):
                if number >= cached:
                    content = io.BytesIO()
                    pq.write_table(from_hub(functools.partial(file.read_row_group, group), source.repo), content)
                    store(folder / f"{number}.parquet", content.getvalue())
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
    return any(_is_cached(candidate) for candidate in (source, source.alternative) if candidate)


def _is_cached(source: Source) -> bool:
    if source.url:
        return _file_path(source).exists()
    if source.archive or source.links:
        return in_cache(source.repo, source.archive or source.file) is not None
    return bool(cached_split(source))


def _index(source: Source) -> Path:
    """Where the names of a split's cached files are kept."""
    return cache_folder() / "splits" / f"{content_hash([source.repo, source.config, source.split], 24)}.txt"


def _groups_folder(source: Source) -> Path:
    return _index(source).with_suffix("")


def _file_path(source: Source) -> Path:
    """Where a file from outside the hub is kept."""
    return cache_folder() / f"{source.repo}/{source.file}"


def download(source: Source) -> Path:
    """The cached file of a source that is one file, and no split."""
    if source.url:
        return _cached(source.url, _file_path(source))
    return repo_file(source.repo, source.archive or source.file)


def linked_picture(url: str, name: str) -> bytes:
    try:
        return _cached(url, cache_folder() / f"pictures/{name}").read_bytes()
    except Unreachable as error:
        raise ItemError("The picture {url} is missing. {cause}", url=url, cause=error.cause) from error


def _cached(url: str, path: Path) -> Path:
    if not path.exists():
        store(path, fetch(url))
    return path
