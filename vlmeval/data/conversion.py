"""Data in the layouts that only `datasets` can read, such as CSV files or folders of pictures."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from vlmeval.errors import some
from vlmeval.languages import tr
from vlmeval.task import Source


@contextlib.contextmanager
def quiet_datasets(bars: bool = False) -> Iterator[None]:
    """A training script gets its own settings back."""
    import datasets

    verbosity = datasets.logging.get_verbosity()
    hide_bars = datasets.is_progress_bar_enabled() and not bars
    if hide_bars:
        datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    try:
        yield
    finally:
        datasets.logging.set_verbosity(verbosity)
        if hide_bars:
            datasets.enable_progress_bars()


def converted(source: Source, location: str) -> list[Path]:
    """One split of a hub id or a folder, as Arrow files. Left to itself, `datasets` would convert every split."""
    import datasets

    config = None if source.config == "default" else source.config
    # Or it would ask the hub's viewer for the columns' types: a mirror has none, and the wait is 100 seconds.
    with quiet_datasets(), mock.patch.object(datasets.config, "USE_PARQUET_EXPORT", False):
        files = datasets.load_dataset_builder(location, config).config.data_files
    if source.split not in files:
        raise ValueError(tr("it has no split {split}, only {splits}", split=source.split, splits=some(map(str, files))))
    with quiet_datasets(bars=True):
        split = datasets.load_dataset(
            location,
            config,
            split=source.split,
            data_files={source.split: files[source.split]},
            verification_mode="no_checks",
            keep_in_memory=False,
        )
    return [Path(file["filename"]) for file in split.cache_files]
