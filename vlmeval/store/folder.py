"""Where each record of a run folder lies, and how it is read and written."""

import contextlib
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from vlmeval.errors import VlmevalError
from vlmeval.records import Conversation, Message, Picture, Sample, dumps, with_digest, with_tuples
from vlmeval.store.files import read_json, read_lines, read_record, write_file, write_lines, write_record
from vlmeval.store.format import FORMAT, ItemKeys, Manifest, RunResults, SampleLine, TaskHeader, TaskResult

REPORTS = ("results.json", "report.html", "report.md", "scores.csv")


@dataclass(frozen=True)
class Item:
    sample: Sample
    keys: ItemKeys


def default_path(within: Path, name: str, identity: str) -> Path:
    return within / (re.sub(r"[^\w.+-]+", "-", name) + f"-{identity[:8]}")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        """An existing run, named by its folder or its results.json."""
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

    def journal_path(self, name: str) -> Path:
        return self._task_file(name, "responses.jsonl")

    def samples_path(self, name: str) -> Path:
        return self.path / "samples" / f"{name}.jsonl"

    def picture_path(self, digest: str, kind: str = "jpg") -> Path:
        return self.path / "journal" / "pictures" / f"{Path(digest).name}.{kind}"

    def _task_file(self, name: str, kind: str) -> Path:
        return self.path / "journal" / "tasks" / f"{name}.{kind}"

    # The journal

    def manifest(self) -> Manifest:
        stored = read_json(self.manifest_path)
        if isinstance(stored, dict) and stored.get("format") != FORMAT:  # Its other keys may mean something else.
            raise VlmevalError(f"{self.path} has format {stored.get('format')}, from a newer vlmeval. Upgrade.")
        return read_record(self.manifest_path, Manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        write_record(self.manifest_path, manifest)

    def header(self, name: str) -> TaskHeader:
        return read_record(self._task_file(name, "json"), TaskHeader)

    def write_header(self, header: TaskHeader) -> None:
        write_record(self._task_file(header.name, "json"), header)

    def items(self, name: str) -> list[Item]:
        return list(read_lines(self._task_file(name, "items.jsonl"), self._item))

    def write_items(self, name: str, items: Iterable[Item]) -> None:
        lines = (dumps({"sample": item.sample, **item.keys.written()}) + "\n" for item in items)
        write_file(self._task_file(name, "items.jsonl"), lines)

    def _item(self, line: dict[str, Any]) -> Item:
        fields = with_tuples(line["sample"])
        fields["categories"] = with_tuples(fields.get("categories", {}))
        fields["pictures"] = tuple(map(self._picture, fields.get("pictures", ())))
        if "conversation" in fields:
            fields["conversation"] = self._conversation(fields["conversation"])
        return Item(Sample(**fields), msgspec.convert(line, ItemKeys))

    def _conversation(self, stored: dict[str, Any]) -> Conversation:
        endings = tuple(map(self._messages, stored.get("endings", ())))
        return Conversation(self._messages(stored["turns"]), stored.get("tools", ""), endings)

    def _messages(self, stored: list[dict[str, Any]]) -> tuple[Message, ...]:
        messages = []
        for fields in stored:
            pictures = tuple(map(self._picture, fields.get("pictures", ())))
            messages.append(replace(Message(**fields), pictures=pictures))
        return tuple(messages)

    def _picture(self, digest: str) -> Picture:
        # The original is kept only for a judge, so it cannot be hashed again.
        return with_digest(Picture(digest, self.picture_path(digest, "original").read_bytes), digest)

    def remove_answers(self, name: str) -> None:
        self.journal_path(name).unlink(missing_ok=True)
        self.samples_path(name).unlink(missing_ok=True)

    def remove_tasks(self) -> None:
        for inner in ("tasks", "pictures"):
            shutil.rmtree(self.path / "journal" / inner, ignore_errors=True)

    # What derives from it

    def task_results(self) -> dict[str, TaskResult]:
        """The tasks in results.json. They can be rebuilt, so a damaged one counts as absent, and spares the others."""
        try:
            stored = dict(read_json(self.path / "results.json")["tasks"])
        except (OSError, VlmevalError, LookupError, TypeError, ValueError):
            return {}
        results = {}
        for name, entry in stored.items():
            with contextlib.suppress(msgspec.ValidationError):
                results[name] = msgspec.convert(entry, TaskResult)
        return results

    def write_results(self, tasks: Mapping[str, TaskResult]) -> RunResults:
        """Of those tasks that the manifest lists, in its order."""
        manifest = self.manifest()
        listed = {name: tasks[name] for name in manifest.tasks if name in tasks}
        results = RunResults(format=FORMAT, model=manifest.model, environment=manifest.environment, tasks=listed)
        write_record(self.path / "results.json", results)
        return results

    def sample_lines(self, name: str) -> Iterator[SampleLine]:
        return read_lines(self.samples_path(name), lambda line: msgspec.convert(line, SampleLine))

    def write_sample_lines(self, name: str, lines: Iterable[SampleLine]) -> None:
        write_lines(self.samples_path(name), lines)

    def remove_reports(self) -> None:
        for report in REPORTS:
            (self.path / report).unlink(missing_ok=True)
