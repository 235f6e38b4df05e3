"""No file that we did not write is ever replaced, even under `--overwrite`. Commands check that before they work.

Each command has one file by whose content it knows its own output. It writes that one first.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError, some

_TABLES = ("table.md", "table.csv", "table.tex", "table.docx", "table.xlsx", "details.md", "details.tex")
_WRITTEN_BY_COMPARE = r"(table|details)\.\w+|figures/[\w.+-]+"


def refuse_foreign(paths: Iterable[Path], remedy: str = "choose another --out") -> None:
    """None of these is known to be ours, so none may exist."""
    if found := [str(path) for path in paths if os.path.lexists(path)]:
        raise VlmevalError(
            "{found} would be replaced, and is not as vlmeval wrote it. Move it, or {remedy!t}.",
            found=some(found),
            remedy=remedy,
        )


def claim_comparison(folder: Path, names: Iterable[str] = _TABLES) -> list[str]:
    """`names` are its files beside comparison.*. Gives those that are as the last comparison wrote them."""
    content = _content(folder / "comparison.json")
    if not _has_keys(content, "runs", "steps", "tasks"):
        refuse_foreign(folder / f"comparison.{kind}" for kind in ("json", "md", "html"))
        content = {}
    listed = [name for name in content.get("files", []) if re.fullmatch(_WRITTEN_BY_COMPARE, str(name))]
    ours = [name for name in listed if not _is_edited(folder / name, content.get("digests", {}).get(name))]
    refuse_foreign(folder / name for name in names if name not in ours)
    return ours


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode(errors="replace") if isinstance(content, str) else content).hexdigest()[:16]


def _is_edited(path: Path, written: str | None) -> bool:
    """People restyle a table in Word, and save it where it was."""
    try:
        return written is not None and path.is_file() and digest(path.read_bytes()) != written
    except PermissionError:  # On Windows it is open, and so cannot be replaced either.
        return not os.access(path, os.R_OK)


def claim_smoke_test(folder: Path) -> None:
    if not _has_keys(_content(folder / "smoke.json"), "notice", "model", "checks", "replies"):
        refuse_foreign([folder / "smoke.json", folder / "smoke.html"])


def claim_contamination(folder: Path) -> None:
    if not _has_keys(_content(folder / "contamination.jsonl"), "id", "flagged", "text", "evidence"):
        refuse_foreign([folder / "contamination.jsonl", folder / "contamination.md"])


def claim_judgement(folder: Path) -> None:
    if not isinstance(_content(folder / "journal" / "judge.json"), str):  # It holds the judge's identity.
        in_journal = ("journal/judge.json", "journal/served.json", "journal/verdicts.jsonl")
        refuse_foreign(folder / name for name in (*in_journal, "judge.json", "judge.md"))


def claim_lm_eval_export(file: Path) -> None:
    """lm-eval's own results have the same keys, but name another model type."""
    content = _content(file)
    is_ours = _has_keys(content, "config") and _has_keys(content["config"], "model")
    if not (is_ours and content["config"]["model"] == "vlmeval"):
        refuse_foreign([file], "give --lm-eval another name")


def _content(path: Path) -> Any:
    """Its JSON, or that of its first line. None if it has none."""
    try:
        with path.open("rb") as file:
            return json.loads(file.readline() if path.suffix == ".jsonl" else file.read())
    except (OSError, ValueError):
        return None


def _has_keys(content: Any, *keys: str) -> bool:
    return isinstance(content, dict) and content.keys() >= set(keys)
