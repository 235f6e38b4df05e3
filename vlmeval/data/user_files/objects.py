"""Check a file's labelled objects against the list that its replies will be read by, which `--objects` may give."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vlmeval.data.decoding import decode
from vlmeval.data.tables import read_bytes
from vlmeval.data.user_files.rows import UserFile
from vlmeval.errors import VlmevalError, some
from vlmeval.records import Sample
from vlmeval.remedies import NeedsOptions, Remedy
from vlmeval.scoring.file_metrics.chair import LABELS, OWN_LIST
from vlmeval.scoring.objects.names import ObjectList, coco, lines_of, own_list
from vlmeval.scoring.writing_systems import script_of
from vlmeval.task import FileTask

COCO, AS_LABELLED = "coco", "labels"
"""What `--objects` takes besides a file."""
_NOTHING = ("无", "没有", "none", "-")
_FEW = 0.9  # As a share of COCO's objects. With half of them labelled, people's captions get a chair_s of 26%, not 5%.
_HOW = "one on each line with its other names, as in: forklift, 叉车"


def with_object_list(file: UserFile, task: FileTask) -> FileTask:
    """Each item holds the list, so a run is scored without its file, and another list gives another signature."""
    if not (file.metric and file.metric.role == LABELS):
        if file.options.objects:
            raise VlmevalError("--objects is for --metric chair. Add that, or leave it out.")
        return task
    samples = [replace(sample, extra={**sample.extra, **_labels(sample)}) for sample in task.samples()]
    labels = list(dict.fromkeys(label for sample in samples for label in sample.extra.get(LABELS, ())))
    if text := _own_list(file, labels):
        samples = [replace(sample, extra={**sample.extra, OWN_LIST: text}) for sample in samples]
    known = own_list(text) if text else coco()
    _check_labels(file, labels, known)
    _check_references(file, samples, known)
    return replace(task, samples=lambda: samples)


def _labels(sample: Sample) -> dict[str, list[str]]:
    """A table has no empty list, so a word stands for one."""
    if LABELS not in sample.extra:
        return {}
    return {LABELS: [label for label in sample.extra[LABELS] if label.lower() not in _NOTHING]}


def _own_list(file: UserFile, labels: list[str]) -> str:
    """Its text, or "" for COCO's. It must hold only what was labelled, since all else in it would count as made up."""
    chosen = file.options.objects
    if chosen == COCO:
        return ""
    if chosen == AS_LABELLED and not labels:
        raise VlmevalError("{path} has no labelled objects. Leave out --objects labels.", path=file.path)
    if chosen == AS_LABELLED or (not chosen and file.table.objects):
        names = _usual_names(labels if chosen else file.table.objects)
        return "" if names == sorted(coco().names) else "\n".join(names)
    if chosen:
        return _read_list(Path(chosen))
    only_these = Remedy("If only the kinds that occur in it were labelled", {"objects": AS_LABELLED})
    if unknown := [label for label in labels if not coco().labelled(label)]:
        raise NeedsOptions(
            "{path} has labels that are not among COCO's 80 objects: {labels}. --objects FILE takes your own list, "
            "{how!t}.",
            [only_these] if all(map(own_list("\n".join(_usual_names(labels))).labelled, labels)) else [],
            path=file.path,
            labels=some(unknown, 20),
            how=_HOW,
        )
    if 0 < (used := len(_usual_names(labels))) < _FEW * len(coco().names):
        raise NeedsOptions(
            "{path} has labels for only {count} of COCO's 80 objects, so the others may be there unlabelled.",
            [only_these, Remedy("If all 80 were labelled", {"objects": COCO})],
            path=file.path,
            count=used,
        )
    return ""


def _usual_names(labels: Sequence[str]) -> list[str]:
    """狗 and "dog" are one object."""
    meant = {label: coco().labelled(label) for label in labels}
    return sorted({objects[0] if len(objects) == 1 else label for label, objects in meant.items()})


def _read_list(path: Path) -> str:
    """Without its comments and its own punctuation, which change no score."""
    if path.suffix.lower() in (".json", ".jsonl", ".yaml", ".yml", ".xlsx", ".xls", ".docx"):
        raise VlmevalError(
            "--objects takes a plain text file, and not {name}. List the objects, {how!t}", name=path.name, how=_HOW
        )
    text = "\n".join(map(", ".join, lines_of(decode(str(path), read_bytes(path))[0])))
    if not own_list(text).names:
        raise VlmevalError("{path} lists no object. Give {how!t}", path=path, how=_HOW)
    return text


def _check_labels(file: UserFile, labels: list[str], known: ObjectList) -> None:
    listed = file.options.objects
    if unknown := [label for label in labels if not known.labelled(label)]:
        raise VlmevalError(
            "{path} has labels that the list of objects lacks: {labels}. Give --objects a file with all of them, "
            "{how!t}",
            path=file.path,
            labels=some(unknown, 20),
            how=_HOW,
        )
    # A list typed on one line would be one object, and a cat then as good as a dog.
    if listed != AS_LABELLED and len(known.names) == 1 and len(labels) > 1:
        raise VlmevalError(
            "{file} has one line, so {labels} are one object. Give {how!t}", file=listed, labels=some(labels), how=_HOW
        )


def _check_references(file: UserFile, samples: list[Sample], known: ObjectList) -> None:
    """Otherwise an object that they name would count as absent."""
    for script in sorted({script_of(text) for sample in samples for text in sample.references} & {"chinese", "latin"}):
        if unnamed := known.unnamed_in(script):
            language = "Chinese" if script == "chinese" else "English"
            raise VlmevalError(
                "{path} has captions in {language!t}, and there is no {language!t} name for {objects}. Pass --objects "
                "FILE, with all the objects, {how!t}",
                path=file.path,
                language=language,
                objects=some(unnamed, 20),
                how=_HOW,
            )
