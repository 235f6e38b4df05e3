"""Where each record of a run folder lies, and how it is read and written."""

import contextlib
import functools
import hashlib
import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from vlmeval.errors import VlmevalError
from vlmeval.records import Conversation, Message, Picture, Sample, content_hash, dumps, with_digest, with_tuples
from vlmeval.store import upgrade
from vlmeval.store.files import (
    MALFORMED,
    Damaged,
    as_line,
    parse_line,
    read_json,
    read_lines,
    read_record,
    write_file,
    write_json,
    write_record,
    write_report,
)
from vlmeval.store.format import FORMAT, Invocation, ItemKeys, Manifest, TaskHeader
from vlmeval.store.results import (
    RunResults,
    SampleLine,
    TaskResult,
    results_json,
    task_fields,
    with_blind_apart,
    with_blind_joined,
)

_RENDERED = ("report.html", "report.md", "scores.csv")
REPORTS = ("results.json", *_RENDERED)


class Item(msgspec.Struct, frozen=True):
    sample: Sample
    keys: ItemKeys
    sample_json: str = ""
    """`dumps(sample)`, if that is at hand."""


_PARTS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def _item_line(item: Item) -> bytes:
    """The sample comes first, as the very text that is hashed."""
    sample = item.sample_json or dumps(item.sample)
    return b'{"sample": %b, %b' % (sample.encode(errors="replace"), as_line(item.keys).removeprefix(b"{"))


def _parse_item(line: bytes, with_sample: bool) -> tuple[dict[str, Any], str]:
    """Its fields, and its sample's `content_hash`. That is taken from the stored text, to spare writing it again."""
    try:
        parts = _PARTS.decode(line)
        text = parts["sample"] if with_sample else parts.pop("sample")
        return {name: msgspec.json.decode(part) for name, part in parts.items()}, hashlib.sha256(text).hexdigest()[:12]
    except msgspec.DecodeError:  # It refuses NaN and half a character.
        fields = json.loads(line)
        return fields, content_hash(fields["sample"])


def _sample(stored: dict[str, Any], picture: Callable[[str], Picture], shared: dict[str, Any]) -> Sample:
    """It changes `stored`. `shared` keeps one mapping of categories for all the items that have it."""
    references = tuple(map(sys.intern, stored.pop("references", ())))  # Few of a large task's differ.
    pictures = tuple(map(picture, stored.pop("pictures", ())))
    categories = stored.pop("categories", {})
    if (text := repr(categories)) not in shared:
        shared[text] = with_tuples(categories)
    if talk := stored.get("conversation"):
        turns, *endings = (_messages(one, picture) for one in (talk["turns"], *talk.get("endings", ())))
        stored["conversation"] = Conversation(turns, talk.get("tools", ""), tuple(endings))
    return Sample(references=references, pictures=pictures, categories=shared[text], **with_tuples(stored))


def _messages(turns: list[dict[str, Any]], picture: Callable[[str], Picture]) -> tuple[Message, ...]:
    return tuple(replace(Message(**one), pictures=tuple(map(picture, one.get("pictures", ())))) for one in turns)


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
                raise VlmevalError(
                    "{path} holds a smoke test, which has no scores. Use a folder from `vlmeval run`.", path=path
                )
            raise VlmevalError("{path} is not a run folder: it has no journal/run.json. Check the path.", path=path)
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
        return self.path.joinpath("journal", "pictures", f"{os.path.basename(digest)}.{kind}")

    def _task_file(self, name: str, kind: str) -> Path:
        return self.path / "journal" / "tasks" / f"{name}.{kind}"

    # The journal

    def manifest(self) -> Manifest:
        stored = read_json(self.manifest_path)
        format = stored.get("format") if isinstance(stored, dict) else None
        if isinstance(format, int) and format > FORMAT:  # Its other keys may mean something else.
            raise VlmevalError(
                "{path} has format {format}, from a newer vlmeval. Upgrade.", path=self.path, format=format
            )
        return read_record(self.manifest_path, Manifest, upgrade.manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        write_record(self.manifest_path, manifest)

    def header(self, name: str) -> TaskHeader:
        path = self._task_file(name, "json")
        if not path.exists():
            raise Damaged(
                "{path} is missing, so nothing says how its answers were asked for. Run with --overwrite.", path=path
            )
        return read_record(path, TaskHeader, upgrade.header)

    def write_header(self, header: TaskHeader) -> None:
        write_record(self._task_file(header.name, "json"), header)

    def items(self, name: str, samples: Sequence[Sample] = ()) -> list[Item]:
        """All of them, as their header's signature describes them. Fewer would give a believable wrong score.

        `samples` are those of another folder with the same hash of its data. They are not built a second time.
        """
        path = self._task_file(name, "items.jsonl")
        hashes: list[str] = []
        picture = functools.cache(self._picture)
        categories: dict[str, Any] = {}

        def item(line: bytes) -> Item:
            is_known = len(hashes) < len(samples)
            fields, sample_hash = _parse_item(line, with_sample=not is_known)
            sample = samples[len(hashes)] if is_known else _sample(fields["sample"], picture, categories)
            hashes.append(sample_hash)
            return Item(sample, msgspec.convert(upgrade.item(fields), ItemKeys))

        items = list(read_lines(path, item)) if path.exists() else []
        if content_hash(hashes, 8) != self.header(name).protocol.data:
            raise Damaged("{path} does not hold the items that were run. The run's own command restores it.", path=path)
        return items

    def write_items(self, name: str, items: Iterable[Item]) -> None:
        write_file(self._task_file(name, "items.jsonl"), map(_item_line, items))

    def _picture(self, digest: str) -> Picture:
        # The original is kept only for a judge, so it cannot be hashed again.
        return with_digest(Picture(digest, lambda: self.picture_path(digest, "original").read_bytes()), digest)

    def remove_task(self, name: str) -> None:
        for file in reversed(self.task_files(name)):  # Its items go last, as they show that the rest is ours.
            file.unlink(missing_ok=True)

    # What derives from it

    def task_results(self) -> dict[str, TaskResult]:
        """The tasks in results.json. They can be rebuilt, so a damaged one counts as absent, and spares the others."""
        try:
            stored = read_json(self.path / "results.json")
            entries = dict(stored["tasks"])
        except (OSError, VlmevalError, *MALFORMED):
            return {}
        results = {}
        for name, entry in entries.items():
            with contextlib.suppress(*MALFORMED):
                fields = upgrade.task_result(task_fields(entry), stored["format"])
                results[name] = msgspec.convert(fields, TaskResult, strict=False)  # A program may give 1 for true.
        return results

    def write_results(self, tasks: Mapping[str, TaskResult]) -> RunResults:
        """Of those tasks that the manifest lists, in its order."""
        manifest = self.manifest()
        listed = {name: tasks[name] for name in manifest.tasks if name in tasks}
        latest = manifest.history[-1] if manifest.history else Invocation(date="", command="")
        results = RunResults(
            format=FORMAT,
            model=manifest.model,
            environment=manifest.environment,
            tasks=listed,
            label=manifest.label,
            date=latest.date,
            command=latest.command,
            missing=manifest.missing,
        )
        write_json(self.path / "results.json", results_json(results))
        return results

    def sample_lines(self, name: str) -> Iterator[SampleLine]:
        def sample_line(line: bytes) -> SampleLine:
            return msgspec.convert(upgrade.sample_line(with_blind_joined(parse_line(line))), SampleLine)

        return read_lines(self.samples_path(name), sample_line)

    def write_sample_lines(self, name: str, lines: Iterable[SampleLine]) -> None:
        laid_out = (with_blind_apart(line.written()) if line.controls else line for line in lines)
        write_file(self.samples_path(name), map(as_line, laid_out))

    def withdraw_results(self, names: Collection[str]) -> None:
        """No score may outlive the items and answers that it came from. The other tasks' scores stay."""
        stored = self.task_results()
        kept = {name: result for name, result in stored.items() if name not in names}
        if len(kept) < len(stored) or not kept:
            for report in _RENDERED:
                write_report(self.path / report, None)
            if kept:
                self.write_results(kept)
            else:
                (self.path / "results.json").unlink(missing_ok=True)
        for name in names:
            self.samples_path(name).unlink(missing_ok=True)

    # Whose files they are

    def task_files(self, name: str) -> list[Path]:
        in_journal = [self._task_file(name, kind) for kind in ("items.jsonl", "json", "responses.jsonl")]
        return [*in_journal, self.samples_path(name)]

    def own_tasks(self) -> set[str] | None:
        """The tasks whose files we wrote, also where the manifest is lost. None if nothing here is a run's."""
        items = self.path.glob("journal/tasks/*.items.jsonl")
        names = {file.name.removesuffix(".items.jsonl") for file in items}
        with contextlib.suppress(OSError, VlmevalError):
            return names | set(self.manifest().tasks)
        return names or None
