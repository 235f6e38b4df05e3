"""Notice a run on the rows that a model was trained on, whose loss says nothing of new data."""

from collections.abc import Iterable
from pathlib import Path

from vlmeval import notices
from vlmeval.data.splitting import is_training_part
from vlmeval.notices import Notice


def training_loss(file: Path, trainers_files: Iterable[Path]) -> list[Notice]:
    if is_training_part(file) or any(_looks_like(file, other) for other in trainers_files):
        return [notices.TRAINING_LOSS(file=file.name)]
    return []


def _looks_like(file: Path, default: Path) -> bool:
    """A smaller namesake of the trainer's file may well be its held-out rows."""
    if not (default.is_file() and file.is_file()):
        return file.name == default.name
    return file.samefile(default) or (file.name, file.stat().st_size) == (default.name, default.stat().st_size)
