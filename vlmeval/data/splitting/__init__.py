"""Hold rows out of training files. docs/internals/files.md has the rules and their reasons."""

from pathlib import Path

_TRAIN, _HELD_OUT = "_train", "_held_out"


def outputs(path: Path, out: Path) -> tuple[Path, Path]:
    """The training file, and the held-out one."""
    return out / f"{path.stem}{_TRAIN}{path.suffix}", out / f"{path.stem}{_HELD_OUT}{path.suffix}"


def is_training_part(path: Path) -> bool:
    """Whether it is named as a training file of ours, and has its held-out file beside it."""
    held_out = path.parent / f"{path.stem.removesuffix(_TRAIN)}{_HELD_OUT}{path.suffix}"
    return path.stem.endswith(_TRAIN) and held_out.exists()
