"""The rows of a benchmark: from a data root if one is given, else from the hub through `datasets`."""

import functools
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from vlmeval.data.network import hub_trouble
from vlmeval.data.tables import read_table
from vlmeval.errors import ItemError, VlmevalError, first_line, some
from vlmeval.records import Picture, content_hash
from vlmeval.task import Source

Row = dict[str, Any]
LOCAL = "folder:"
"""Before a path, in place of a hub id."""
_REMEDY = "Set HF_ENDPOINT to a mirror, or pass --data-root with a copy made by `vlmeval download`."


class NotInCopy(VlmevalError):
    """A local copy of a data set lacks the config or split."""


def read_source(source: Source, root: Path | None, need_pictures: bool = True) -> list[Row]:
    source, folder = _local_copy(source, root)
    rows = _from_hub(source) if folder is None else _read_copy(source, folder)
    present = rows[0].keys() if rows else {*source.columns, *source.pictures}
    wanted = source.columns + (source.pictures if need_pictures else ())
    if missing := [name for name in wanted if name not in present]:
        raise VlmevalError(
            f"{describe(source)} lacks the columns {', '.join(missing)}. It has {', '.join(present)}. "
            "Check that this is the right data set; its layout may have changed."
        )
    for name in set(source.pictures) - set(present):
        for index, row in enumerate(rows):
            row[name] = Picture(f"{source.repo} row {index}", functools.partial(_cell_bytes, lambda: None))
    for row in rows if source.links else ():
        name = Path(row[source.pictures[0]]).name
        read = (folder / "images" / name).read_bytes if folder else functools.partial(_linked, row[source.links], name)
        row[source.pictures[0]] = Picture(name, read)
    return rows


def describe(source: Source) -> str:
    return f"{source.repo} ({source.file if source.url else f'{source.config}, {source.split}'})"


def _local_copy(source: Source, root: Path | None) -> tuple[Source, Path | None]:
    if source.repo.startswith(LOCAL):
        return source, Path(source.repo.removeprefix(LOCAL))
    if root is None:
        return source, None
    for candidate in (source, source.alternative):
        if candidate and (root / candidate.repo).is_dir():
            return candidate, root / candidate.repo
    raise VlmevalError(f"--data-root has no folder {root / source.repo}. Make it with `vlmeval download`.")


def _read_copy(source: Source, folder: Path) -> list[Row]:
    """Parquet is read directly: `datasets` takes seconds to start, and a tenth of one for each subject."""
    try:
        if files := _parquet_files(source, folder):
            return [row for file in files for row in _parquet_rows(file, source)]
        if source.file and (folder / source.file).is_file():
            return _file_rows(source, (folder / source.file).read_bytes())
        if source.archive and (folder / source.archive).is_file():
            return _archive_rows(source, folder / source.archive)
        listed = any(config["config_name"] == source.config for config in _card(folder))
        if (source.file or _card(folder)) and not (
            listed and any(map(any, map(folder.glob, _patterns(source, folder))))
        ):
            raise NotInCopy(f"{folder} does not hold {describe(source)}. Copy it with `vlmeval download`.")
        return _through_datasets(source, str(folder))
    except VlmevalError:
        raise
    except Exception as error:  # Arrow, YAML and datasets each raise their own.
        raise VlmevalError(f"{describe(source)} cannot be read from {folder}: {first_line(error)}.") from error


def _from_hub(source: Source) -> list[Row]:
    try:
        if source.url or source.links:
            return _file_rows(source, download(source).read_bytes())
        if source.archive:
            return _archive_rows(source, download(source))
        return _through_datasets(source, source.repo)
    except Exception as error:
        cause = first_line(error) if source.url else hub_trouble() or first_line(error)
        raise VlmevalError(f"{describe(source)} cannot be downloaded: {cause}. {_REMEDY}") from error


def download(source: Source) -> Path:
    """The cached file of a source that `datasets` does not load."""
    from huggingface_hub import hf_hub_download

    if source.url:
        return _cached(source.url, f"{source.repo}/{source.file}")
    offline = bool(hub_trouble())
    return Path(
        hf_hub_download(source.repo, source.archive or source.file, repo_type="dataset", local_files_only=offline)
    )


def _cached(url: str, name: str) -> Path:
    import httpx

    path = _cache_folder() / name
    if not path.exists():
        _store(path, httpx.get(url, timeout=10, follow_redirects=True).raise_for_status().content)
    return path


def _cache_folder() -> Path:
    from huggingface_hub import cached_assets_path

    return Path(cached_assets_path("vlmeval"))


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".partial").write_bytes(content)
    path.with_suffix(".partial").replace(path)


def _linked(url: str, name: str) -> bytes:
    import httpx

    try:
        return _cached(url, f"pictures/{name}").read_bytes()
    except httpx.HTTPError as error:
        raise ItemError(f"The picture {url} cannot be downloaded: {first_line(error)}.") from error


def _archive_rows(source: Source, path: Path) -> list[Row]:
    with zipfile.ZipFile(path) as archive:
        return _file_rows(source, archive.read(source.file))


def _file_rows(source: Source, content: bytes) -> list[Row]:
    if source.file.endswith(".txt"):
        return [{"text": line} for line in content.decode().splitlines() if line.strip()]
    return [row.cells for row in read_table(source.file, content, source.columns).rows]


def _card(folder: Path) -> list[dict[str, Any]]:
    readme = folder / "README.md"
    return _card_configs(readme.read_text(encoding="utf-8")) if readme.is_file() else []


@functools.lru_cache(maxsize=4)
def _card_configs(card: str) -> list[dict[str, Any]]:
    import yaml

    header = yaml.safe_load(card.split("\n---")[0]) if card.startswith("---") else None
    return list((header or {}).get("configs", []))


def _patterns(source: Source, folder: Path) -> list[str]:
    configs = _card(folder)
    if source.config != "default" or len(configs) > 1:
        configs = [config for config in configs if config["config_name"] == source.config]
    entries = [entry for config in configs for entry in config.get("data_files", []) if isinstance(entry, dict)]
    paths = [entry["path"] for entry in entries if entry["split"] == source.split]
    return [pattern for path in paths for pattern in ([path] if isinstance(path, str) else path)]


def _parquet_files(source: Source, folder: Path) -> list[Path]:
    for patterns in (_patterns(source, folder), [f"{source.config}/{source.split}.parquet"]):
        files = [file for pattern in patterns for file in sorted(folder.glob(pattern))]
        if files and all(file.suffix == ".parquet" for file in files):
            return files
    return []


def _parquet_rows(path: Path, source: Source) -> Iterator[Row]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        pictures = [name for name in source.pictures if name in file.schema_arrow.names]
        # An image's `path` shows whether the cell is empty, without reading its bytes.
        columns = [f"{name}.path" if name in pictures else name for name in file.schema_arrow.names]
        for group in range(file.num_row_groups):
            for index, row in enumerate(file.read_row_group(group, columns).to_pylist()):
                for name in pictures:
                    if row.get(name, True) is not None:
                        cell = functools.partial(_parquet_cell, path, path.stat().st_mtime_ns, group, name, index)
                        label = f"{name} of {path.name}, group {group}, row {index}"
                        row[name] = Picture(label, functools.partial(_cell_bytes, cell))
                yield row


def _parquet_cell(path: Path, version: int, group: int, name: str, index: int) -> Any:
    return _parquet_column(path, version, group, name)[index].as_py()


@functools.lru_cache(maxsize=8)
def _parquet_column(path: Path, version: int, group: int, name: str) -> Any:
    import pyarrow.parquet as pq

    # As a dictionary, a picture that many rows repeat is held once.
    with pq.ParquetFile(path, read_dictionary=[f"{name}.bytes"]) as file:
        return file.read_row_group(group, [name]).column(0)


def _cell_bytes(cell: Callable[[], Any]) -> bytes:
    image = cell() or {}
    if not image.get("bytes"):
        raise ItemError("This copy of the data set does not hold the item's picture.")
    return bytes(image["bytes"])


def quiet_datasets() -> Any:
    import datasets

    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    return datasets


def load_split(source: Source, location: str) -> Any:
    """One split as a `datasets.Dataset`. Left to itself, `datasets` would download every split."""
    datasets = quiet_datasets()
    config, index = None if source.config == "default" else source.config, None
    if location == source.repo:
        # Remembering where the split is cached spares several requests for each subject, and works offline.
        index = _cache_folder() / "splits" / f"{content_hash([source.repo, source.config, source.split], 24)}.txt"
        cached = index.read_text(encoding="utf-8").splitlines() if index.exists() else []
        if cached and all(Path(file).is_file() for file in cached):
            return datasets.concatenate_datasets([datasets.Dataset.from_file(file) for file in cached])
        if trouble := hub_trouble():
            raise ConnectionError(trouble)
    files = datasets.load_dataset_builder(location, config).config.data_files
    if source.split not in files:
        raise ValueError(f"it has no split {source.split}, only {some(map(str, files))}")
    wanted = {source.split: files[source.split]}
    split = datasets.load_dataset(
        location, config, split=source.split, data_files=wanted, verification_mode="no_checks"
    )
    if index:
        _store(index, "\n".join(file["filename"] for file in split.cache_files).encode())
    return split


def _through_datasets(source: Source, location: str) -> list[Row]:
    table = load_split(source, location).data.table  # Memory-mapped, so pictures stay on disk.
    pictures = [name for name in source.pictures if name in table.column_names]
    rows: list[Row] = table.drop_columns(pictures).to_pylist()
    for name in pictures:
        column = table.column(name)
        for index, (row, present) in enumerate(zip(rows, column.is_valid().to_pylist(), strict=True)):
            read = functools.partial(_cell_bytes, functools.partial(_arrow_cell, column, index))
            row[name] = Picture(f"{name} of {source.repo}, row {index}", read) if present else None
    return rows


def _arrow_cell(column: Any, index: int) -> Any:
    return column[index].as_py()
