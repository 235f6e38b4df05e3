"""A run folder's files. docs/run-folder.md describes the format, which every later release must open."""

import contextlib
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vlmeval.errors import ItemError, VlmevalError
from vlmeval.records import Picture, Sample, dumps, with_tuples
from vlmeval.runs.planning import Item, Plan

FORMAT = 1
MAX_THUMBNAILS = 2000  # For each task; more would make the report too large to send.
_REPORTS = ("results.json", "report.html", "report.md", "scores.csv")


def write_file(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Whole or not at all, so that a crash or a full disk leaves the old file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    try:
        with partial.open("wb") as file:
            for part in [content] if isinstance(content, str | bytes) else content:
                file.write(part.encode(errors="replace") if isinstance(part, str) else part)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise VlmevalError(f"{path} is damaged ({error}). Run again with --overwrite.") from error


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield json.loads(line)
            except ValueError as error:
                raise VlmevalError(f"{path}, line {number} is damaged. Run the same command again.") from error


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise VlmevalError(f"Another run is writing {folder}. Wait for it, or choose another --out.") from error
    except OSError as error:
        raise VlmevalError(f"{folder} cannot be written: {error.strerror}. Choose another --out.") from error
    with lock:
        yield


def default_path(within: Path, name: str, identity: str) -> Path:
    return within / (re.sub(r"[^\w.+-]+", "-", name) + f"-{identity[:8]}")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        folder = cls(Path(path).parent if Path(path).name == "results.json" else Path(path))
        if not folder.manifest_path.is_file():
            if (folder.path / "smoke.json").is_file():
                raise VlmevalError(f"{path} holds a smoke test, which has no scores. Use a folder from `vlmeval run`.")
            raise VlmevalError(f"{path} is not a run folder: it has no journal/run.json. Check the path.")
        folder.manifest()
        return folder

    @property
    def manifest_path(self) -> Path:
        return self.path / "journal" / "run.json"

    def task_file(self, name: str, kind: str) -> Path:
        return self.path / "journal" / "tasks" / f"{name}.{kind}"

    def samples_path(self, name: str) -> Path:
        return self.path / "samples" / f"{name}.jsonl"

    def picture_path(self, digest: str, kind: str = "jpg") -> Path:
        return self.path / "journal" / "pictures" / f"{Path(digest).name}.{kind}"

    def manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = read_json(self.manifest_path)
        if manifest.get("format") != FORMAT:
            raise VlmevalError(f"{self.path} has format {manifest.get('format')}, from a newer vlmeval. Upgrade.")
        return manifest

    def header(self, name: str) -> dict[str, Any]:
        return dict(read_json(self.task_file(name, "json")))

    def stored_tasks(self) -> dict[str, Any]:
        """The tasks in results.json. It can be rebuilt, so a damaged one counts as none."""
        try:
            return dict(read_json(self.path / "results.json")["tasks"])
        except (OSError, VlmevalError, KeyError, TypeError):
            return {}

    def write_results(self, tasks: Mapping[str, Any]) -> dict[str, Any]:
        manifest = self.manifest()
        results = manifest | {"tasks": {name: tasks[name] for name in manifest["tasks"] if name in tasks}}
        write_file(self.path / "results.json", dumps(results, indent=1) + "\n")
        return results

    def items(self, name: str) -> list[Item]:
        return [self._item(record) for record in read_lines(self.task_file(name, "items.jsonl"))]

    def _item(self, record: dict[str, Any]) -> Item:
        fields = with_tuples(record["sample"])
        fields["categories"] = with_tuples(fields.get("categories", {}))
        fields["pictures"] = tuple(map(self._picture, fields.get("pictures", ())))
        return Item(**with_tuples({**record, "sample": Sample(**fields)}))

    def _picture(self, digest: str) -> Picture:
        picture = Picture(digest, self.picture_path(digest, "original").read_bytes)
        vars(picture)["digest"] = digest
        return picture

    def admit(
        self, model: Mapping[str, Any], environment: Mapping[str, Any], plans: Sequence[Plan], overwrite: bool
    ) -> None:
        """Record what is about to run, unless the folder holds something else."""
        names, changed = self._compatible_tasks(model, plans, overwrite)
        kept = {name: entry for name, entry in self.stored_tasks().items() if name in names and name not in changed}
        for report in _REPORTS:  # No score may outlive the answers that it came from.
            (self.path / report).unlink(missing_ok=True)
        for name in changed:
            self.task_file(name, "responses.jsonl").unlink(missing_ok=True)
            self.samples_path(name).unlink(missing_ok=True)
        if not names:
            for inner in ("tasks", "pictures"):
                shutil.rmtree(self.path / "journal" / inner, ignore_errors=True)
        for plan in plans:
            earlier = self.header(plan.name) if plan.name in names and plan.name not in changed else {}
            write_file(self.task_file(plan.name, "items.jsonl"), (dumps(item) + "\n" for item in plan.items))
            self.write_header({key: earlier[key] for key in ("execution",) if key in earlier} | plan.header)
        names = list(dict.fromkeys([*names, *(plan.name for plan in plans)]))
        manifest = {"format": FORMAT, "model": model, "environment": environment, "tasks": names}
        write_file(self.manifest_path, dumps(manifest, indent=1) + "\n")
        self.write_results(kept)

    def write_header(self, header: Mapping[str, Any]) -> None:
        write_file(self.task_file(header["name"], "json"), dumps(header, indent=1) + "\n")

    def _compatible_tasks(
        self, model: Mapping[str, Any], plans: Sequence[Plan], overwrite: bool
    ) -> tuple[list[str], list[str]]:
        """The stored tasks that stay listed, and those whose answers must go."""
        remedy = "Choose another --out, or pass --overwrite to replace them."
        if not self.manifest_path.exists():
            if not overwrite and any((self.path / name).exists() for name in (*_REPORTS, "smoke.json")):
                raise VlmevalError(f"{self.path} holds files that are not a run's. {remedy}")
            return [], []
        try:
            stored = self.manifest()
        except VlmevalError:
            if not overwrite:
                raise
            return [], []
        if stored["model"]["identity"] != model["identity"]:
            if not overwrite:
                other = f"{stored['model']['name']}, {stored['model']['identity'][:8]}"
                raise VlmevalError(f"{self.path} holds another model's results ({other}). {remedy}")
            return [], stored["tasks"]
        again = [plan for plan in plans if plan.name in stored["tasks"]]
        if overwrite:
            return stored["tasks"], [plan.name for plan in again]
        for plan in again:
            before, now = self.header(plan.name), json.loads(dumps(plan.header))
            for role in {"judge", "verifier"} - before["protocol"].keys():  # One may be added to finished replies.
                now["protocol"].pop(role, None)
            if changes := differences(before["protocol"] | before["settings"], now["protocol"] | now["settings"]):
                raise VlmevalError(
                    f"{self.path} holds {plan.name} results under another protocol ({changes}). {remedy}"
                )
        return stored["tasks"], []

    def keep_pictures(self, plan: Plan) -> None:
        """Thumbnails for the report, and the originals if a judge may need them later."""
        from vlmeval.data.pictures import thumbnail

        pictures = {picture.digest: picture for item in plan.items for picture in item.sample.pictures}
        for number, (digest, picture) in enumerate(pictures.items()):
            with contextlib.suppress(ItemError, FileNotFoundError):  # Its item has failed, and says why.
                if number < MAX_THUMBNAILS and not self.picture_path(digest).exists():
                    write_file(self.picture_path(digest), thumbnail(picture))
                if plan.header["judged"]:
                    write_file(self.picture_path(digest, "original"), picture.read())


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    names = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    return "; ".join(f"{name}: {before.get(name, 'unset')} against {after.get(name, 'unset')}" for name in names)
