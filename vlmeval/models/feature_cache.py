"""Keep a frozen encoder's outputs on disk, for other checkpoints and later runs. Losing them costs only time."""

import contextlib
import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from vlmeval.atomic import replacing

MOST_BYTES = 2 << 30
_TRIMS_WHILE_FILLING = 20
_ENTRY = re.compile(r"\.?[0-9a-f]{40}\.features(\.\d+\.vlmeval-partial)?")  # Also what a killed worker left.
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path | None:
    named = os.environ.get("VLMEVAL_CACHE")
    if named == "off":
        return None
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "vlmeval")
    return Path(named or usual).expanduser() / "features"


class FeatureCache:
    def __init__(self, encoder: str) -> None:
        """`encoder` names all that the output depends on, besides the input."""
        self._encoder = encoder
        self._added_since_trim = MOST_BYTES  # So the first entry that is added trims what earlier runs left.

    def entry(self, inputs: Mapping[str, torch.Tensor]) -> Path | None:
        """The pixels, as the encoder gets them, stand for the picture and for every setting of its processor."""
        digest = hashlib.sha256(self._encoder.encode() + _as_bytes(inputs)).hexdigest()[:40]
        folder = cache_folder()
        return folder and folder / f"{digest}.features"

    def get(self, entry: Path) -> torch.Tensor | None:
        try:
            content = entry.read_bytes()
        except OSError:
            return None
        checksum, stored = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(stored).digest() != checksum:
            return None
        with contextlib.suppress(OSError):
            os.utime(entry)  # Those that were used last are kept longest.
        return safetensors.torch.load(stored)["rows"]

    def put(self, entry: Path, rows: torch.Tensor) -> None:
        stored = _as_bytes({"rows": rows})
        with contextlib.suppress(OSError):  # A full or read-only disk must not fail the item.
            with replacing(entry, shared=True) as partial:
                partial.write_bytes(hashlib.sha256(stored).digest() + stored)
            self._added_since_trim += len(stored)
            if self._added_since_trim >= MOST_BYTES / _TRIMS_WHILE_FILLING:
                self._added_since_trim = 0
                _trim(entry.parent)


def _as_bytes(tensors: Mapping[str, torch.Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()})


def _trim(folder: Path) -> None:
    """Leave room for what will be added before the next trim."""
    room = MOST_BYTES - MOST_BYTES / _TRIMS_WHILE_FILLING
    entries = [(file.stat(), file) for file in folder.iterdir() if _ENTRY.fullmatch(file.name)]
    for found, file in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        room -= found.st_size
        if room < 0:
            file.unlink(missing_ok=True)
