"""Check a file's labelled objects against the list that its replies will be read by, which `--objects` may give."""

from dataclasses import replace
from pathlib import Path

from vlmeval import notices
from vlmeval.data.decoding import decode
from vlmeval.data.tables import read_bytes
from vlmeval.data.user_files.rows import UserFile
from vlmeval.errors import VlmevalError, some
from vlmeval.records import Sample
from vlmeval.scoring.file_metrics.chair import LABELS, OWN_LIST, object_list
from vlmeval.scoring.objects.names import lines_of, own_list
from vlmeval.scoring.writing_systems import script_of
from vlmeval.task import FileTask

_NOTHING = ("无", "没有", "none", "-")
_FEW = 0.25  # As a share of the list.
_HOW = "one on each line with its other names, as in: forklift, 叉车"


def with_object_list(file: UserFile, task: FileTask) -> FileTask:
    """Each item holds the list, so a run is scored without its file, and another list gives another signature."""
    if not (file.metric and file.metric.role == LABELS):
        if file.options.objects:
            raise VlmevalError("--objects is for --metric chair. Add that, or leave it out.")
        return task
    own = {OWN_LIST: _read_list(Path(file.options.objects))} if file.options.objects else {}
    samples = [replace(sample, extra={**sample.extra, **_labels(sample), **own}) for sample in task.samples()]
    if samples:
        _check_labels(file, samples)
        _check_references(file, samples)
    return replace(task, samples=lambda: samples)


def _labels(sample: Sample) -> dict[str, list[str]]:
    """A table has no empty list, so a word stands for one."""
    if LABELS not in sample.extra:
        return {}
    return {LABELS: [label for label in sample.extra[LABELS] if label.lower() not in _NOTHING]}


def _read_list(path: Path) -> str:
    """Without its comments and its own punctuation, which change no score."""
    if path.suffix.lower() in (".json", ".jsonl", ".yaml", ".yml", ".xlsx", ".xls", ".docx"):
        raise VlmevalError(f"--objects takes a plain text file, and not {path.name}. List the objects, {_HOW}")
    text = "\n".join(map(", ".join, lines_of(decode(str(path), read_bytes(path))[0])))
    if not own_list(text).names:
        raise VlmevalError(f"{path} lists no object. Give {_HOW}")
    return text


def _check_labels(file: UserFile, samples: list[Sample]) -> None:
    known = object_list(samples[0])
    labels = dict.fromkeys(label for sample in samples for label in sample.extra.get(LABELS, ()))
    meanings = {label: known.labelled(label) for label in labels}
    if unknown := [label for label, objects in meanings.items() if not objects]:
        problem = f"{file.path} has labels that are not"
        if file.options.objects:
            raise VlmevalError(f"{problem} in {file.options.objects}: {some(unknown, 20)}. Add them to it.")
        raise VlmevalError(
            f"{problem} among COCO's 80 objects: {some(unknown, 20)}. "
            f"Pass --objects FILE, a list of all the objects that were labelled, {_HOW}"
        )
    used = len(set(meanings.values()))
    if not file.options.objects:
        if 0 < used < _FEW * len(known.names):
            file.notes.append(notices.FEW_OBJECTS(count=used))
        return
    # A list typed on one line would be one object, and a cat then as good as a dog.
    if len(known.names) == 1 and len(labels) > 1:
        raise VlmevalError(f"{file.options.objects} has one line, so {some(labels)} are one object. Give {_HOW}")


def _check_references(file: UserFile, samples: list[Sample]) -> None:
    """Otherwise an object that they name would count as absent."""
    for script in sorted({script_of(text) for sample in samples for text in sample.references} & {"chinese", "latin"}):
        if unnamed := object_list(samples[0]).unnamed_in(script):
            language = "Chinese" if script == "chinese" else "English"
            raise VlmevalError(
                f"{file.path} has captions in {language}, and {file.options.objects} has no {language} name for "
                f"{some(unnamed, 20)}. Add one to each of their lines."
            )
