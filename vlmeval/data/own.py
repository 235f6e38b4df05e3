"""Compile a user's data file to a task. docs/own-data.md is the specification."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from vlmeval import notices
from vlmeval.data import columns
from vlmeval.data.columns import LETTERS, CellError, items, text
from vlmeval.data.decoding import decode
from vlmeval.data.gold import gold_indices
from vlmeval.data.tables import Table, TableRow, column_key, read_bytes, read_file
from vlmeval.errors import VlmevalError, refuse_all, suggestion
from vlmeval.notices import Notice
from vlmeval.options import FileOptions
from vlmeval.records import PICTURE_MARK, Picture, Sample
from vlmeval.scoring.named import scorer
from vlmeval.scoring.reading import is_chinese, read_yes_no
from vlmeval.task import Task

METRICS = ("exact_match", "contains", "vqa_accuracy", "anls", "relaxed_accuracy", "cer", "yes_no", "caption", "judge")
_NEW_TOKENS = {"cer": 128, "judge": 512}
_ROTATION = 1_000_000  # VLMEvalKit adds this to a question's index for each rotation of its options.


@dataclass(frozen=True)
class _File:
    path: Path
    options: FileOptions
    need_pictures: bool
    kit_pictures: dict[str, str] | None
    """In VLMEvalKit's TSV, each row's picture by its index, since other rows refer to it."""


def own_task(path: Path, options: FileOptions, need_pictures: bool = True) -> Task:
    if options.metric not in (None, "acc", *METRICS):
        hint = suggestion(str(options.metric), METRICS)
        raise VlmevalError(f"There is no metric {options.metric}.{hint} There are: acc, {', '.join(METRICS)}.")
    table = _read(path, options)
    rows = columns.by_role(table.rows, options.columns, str(path))
    present = list(dict.fromkeys(key for row in rows for key in row.cells))
    columns.require_columns(options.categories, present, str(path))
    if table.labels:
        options = replace(options, metric=options.metric or "cer")
    is_text = "text" in present and not {"question", "answer", "answers", "image"} & set(present)
    if not is_text:
        _check_columns(path, present, options)
    file = _File(path, options, need_pictures, _kit_pictures(path, table, rows))
    samples = _samples(rows, file, is_text)
    notes: tuple[Notice, ...] = ()
    if table.inferred_encoding:
        notes = (notices.NOT_UTF8(file=path.name, encoding=table.inferred_encoding),)
    task = Task(
        path.stem, f"Your file {path.name}", (), lambda: samples, scorer("perplexity"), from_file=True, notes=notes
    )
    if is_text:
        return replace(task, method="perplexity", use_chat=False)
    if samples[0].choices:
        return _choice_task(task, samples, file)
    return _open_task(task, samples, [row.place for row in rows], file)


def _read(path: Path, options: FileOptions) -> Table:
    if path.suffix.lower() == ".txt":
        content, encoding = decode(str(path), read_bytes(path))
        is_label_list = re.match(r"[^\t\n]+\.(?i:png|jpe?g)\t", content)
        if not is_label_list:
            lines = "\n".join(line.rstrip() for line in content.replace("\xa0", " ").split("\n"))
            documents = [part for part in re.split(r"\n\n+", lines.strip("\n")) if part]
            if not documents:
                raise VlmevalError(f"{path} has no text.")
            return Table([TableRow(str(path), {"text": document}) for document in documents], encoding)
    return read_file(path, columns.expected_names(options.columns))


def _check_columns(path: Path, present: list[str], options: FileOptions) -> None:
    needs = {
        "question": not options.prompt and options.metric not in ("cer", "caption"),
        "answer": "answers" not in present and options.metric != "judge",
    }
    for role, needed in needs.items():
        if needed and role not in present:
            raise VlmevalError(
                f"{path} has no column {role}. It has {', '.join(present)}. "
                f"Rename one, or name it with --column {role}=NAME."
            )


def _kit_pictures(path: Path, table: Table, rows: list[TableRow]) -> dict[str, str] | None:
    if path.suffix.lower() != ".tsv" or "index" not in map(column_key, table.rows[0].cells):
        return None
    return {text(row.cells["id"]): text(row.cells.get("image")) for row in rows}


def _samples(rows: list[TableRow], file: _File, is_text: bool) -> list[Sample]:
    samples: list[Sample] = []
    places: list[str] = []
    problems: list[str] = []
    first_at: dict[str, str] = {}
    has_ids = any(row.cells.get("id") not in (None, "") for row in rows)
    has_pictures = any(row.cells.get("image") for row in rows)
    for number, row in enumerate(rows):
        try:
            name = text(row.cells.get("id")) if has_ids else str(number)
            name = re.sub(r"^(\d+)\.0$", r"\1", name)  # pandas writes 7 as 7.0 in a column that has gaps.
            if not name:
                raise CellError("the id is empty")
            if name in first_at:
                earlier_line = first_at[name].rpartition(", ")[2]
                raise CellError(f"the id {name} is a duplicate of the one at {earlier_line}")
            first_at[name] = row.place
            if has_pictures and PICTURE_MARK in text(row.cells.get("question")) and not row.cells.get("image"):
                raise CellError(f"the question has {PICTURE_MARK}, but the row has no picture")
            sample = _document(name, row) if is_text else _question(name, row, file)
            samples.append(replace(sample, categories=dict(_categories(row, file))))
            places.append(row.place)
        except CellError as error:
            problems.append(f"{row.place}: {error}.")
    if any(sample.choices for sample in samples):
        samples = _with_gold(samples, places, problems, file.options.gold)
    refuse_all(problems)
    return samples


def _categories(row: TableRow, file: _File) -> Iterator[tuple[str, str | tuple[str, ...]]]:
    for axis in ("category", "l2-category", *map(column_key, file.options.categories)):
        texts = map(text, items(row.cells.get(axis), split=False))
        values = tuple(value for value in texts if value)
        if values:
            yield axis, values[0] if len(values) == 1 else values


def _document(name: str, row: TableRow) -> Sample:
    cell = row.cells.get("text")
    if not text(cell):
        raise CellError("the text is empty")
    if isinstance(cell, str):  # Not trimmed or normalised: that would change its loss.
        return Sample(name, cell.encode(errors="replace").decode())
    return Sample(name, text(cell))


def _question(name: str, row: TableRow, file: _File) -> Sample:
    cells = row.cells
    metric = file.options.metric
    listed = items(cells.get("answers")) or cells.get("answer")
    if not isinstance(listed, list):
        listed = items(listed, split=False) if file.kit_pictures is not None else [listed]
    answers = [one.get("answer", one) if isinstance(one, dict) else one for one in listed]  # VQAv2 has dicts.
    references = tuple(answer for answer in map(text, answers) if answer)
    if not references and metric != "judge":
        raise CellError("the answer is empty")
    question = text(cells.get("question"))

    def fill(field: re.Match[str]) -> str:
        """Braces that name no column stay as they are."""
        return text(cells[field[1]]) if field[1] in cells else field[0]

    if template := file.options.prompt:
        fields = set(re.findall(r"\{([^{}]+)\}", template)) & cells.keys()
        if question and not fields:
            template = "{question}\n" + template
        if "{question}" in template and not question:
            raise CellError("the question is empty")
        question = re.sub(r"\{([^{}]+)\}", fill, template)
    elif not question and "question" not in cells and metric in ("cer", "caption"):
        question = _default_prompt(metric, references)
    if not question:
        raise CellError("the question is empty")
    if file.kit_pictures is not None and text(cells.get("hint")):
        question = f"Hint: {text(cells['hint'])}\n{question}"
    pictures = _pictures(row, file)
    marks = question.count(PICTURE_MARK)
    if pictures and marks not in (0, len(pictures)):
        raise CellError(f"the question has {marks} {PICTURE_MARK} for {len(pictures)} pictures")
    return Sample(name, question, references, _choices(row), pictures=pictures)


def _default_prompt(metric: str, references: tuple[str, ...]) -> str:
    chinese = is_chinese(references[0])
    if metric == "cer":
        if chinese:
            return "图中的文字是什么？只输出文字。"
        return "What is written in the image? Answer with the text only."
    return "用一句话描述这张图片。" if chinese else "Provide a one-sentence caption for the provided image."


def _pictures(row: TableRow, file: _File) -> tuple[Picture, ...]:
    cell = row.cells.get("image")
    if file.kit_pictures is not None:
        cell = file.kit_pictures.get(text(cell)) or cell
    return tuple(columns.picture(one, file.path.parent, row.place, file.need_pictures) for one in items(cell))


def _choices(row: TableRow) -> tuple[str, ...]:
    listed = row.cells.get("choices")
    if isinstance(listed, dict):  # As ARC stores them, or by letter.
        listed = listed.get("text") or [listed[letter] for letter in sorted(listed)]
    choices = list(map(text, items(listed)))
    if not choices and "a" in row.cells and "b" in row.cells:
        letters = itertools.takewhile(lambda letter: letter in row.cells, LETTERS.lower())
        choices = [text(row.cells[letter]) for letter in letters]
    while choices and not choices[-1]:
        choices.pop()
    if "" in choices:
        raise CellError(f"choice {LETTERS[choices.index('') % 26]} is empty, but a later one is not")
    if len(choices) == 1 or len(choices) > len(LETTERS):
        raise CellError(f'there must be 2 to 26 choices, not {len(choices)}. Write ["a", "b"], or a|b')
    return tuple(choices)


def _with_gold(samples: list[Sample], places: list[str], problems: list[str], stated: str | None) -> list[Sample]:
    """The samples with each answer turned into the index of a choice. Faults are added to `problems`."""
    kept = []
    for sample, place in zip(samples, places, strict=True):
        if not sample.choices:
            problems.append(f"{place}: there are no choices, though other rows have them. Use a file for each kind.")
        elif len(sample.references) != 1:
            problems.append(f"{place}: a question with choices takes one answer, not {len(sample.references)}.")
        else:
            kept.append((sample, place))
    questions = [(sample.references[0], sample.choices) for sample, _ in kept]
    golds = gold_indices(questions, [place for _, place in kept], stated)
    for (sample, place), gold in zip(kept, golds, strict=True):
        if gold is None:
            problems.append(
                f"{place}: the answer {sample.references[0]!r} is none of the {len(sample.choices)} choices."
            )
    return [replace(sample, references=(), gold=gold) for (sample, _), gold in zip(kept, golds, strict=True)]


def _choice_task(task: Task, samples: list[Sample], file: _File) -> Task:
    if file.options.metric not in (None, "acc"):
        raise VlmevalError(f"{file.path} has choices, so its metric is acc. Leave out --metric {file.options.metric}.")
    from_kit = file.kit_pictures is not None
    if not from_kit and file.options.method != "generate":
        return replace(task, samples=lambda: samples, scorer=scorer("acc_norm"), method="rank", as_reply=True)
    circular = from_kit and _is_circular({sample.id for sample in samples})
    lettered = [_lettered(sample, circular) for sample in samples]
    return replace(task, samples=lambda: lettered, scorer=scorer("circular" if circular else "choice"), as_reply=True)


def _is_circular(ids: set[str]) -> bool:
    """Whether some ids are rotations, and each rotation's question is there too."""
    if not all(name.isascii() and name.isdigit() for name in ids):
        return False
    return any(int(name) >= _ROTATION for name in ids) and all(str(int(name) % _ROTATION) in ids for name in ids)


def _lettered(sample: Sample, circular: bool) -> Sample:
    letters = tuple(LETTERS[: len(sample.choices)])
    listing = "".join(f"\n{letter}. {option}" for letter, option in zip(letters, sample.choices, strict=True))
    if is_chinese(sample.prompt):
        ask = "请直接回答选项的字母。"
    else:
        ask = "Answer with the option's letter from the given choices directly."
    group = str(int(sample.id) % _ROTATION) if circular else ""
    prompt = f"{sample.prompt}{listing}\n{ask}"
    return replace(sample, prompt=prompt, choices=letters, extra={"options": sample.choices}, group=group)


def _open_task(task: Task, samples: list[Sample], places: list[str], file: _File) -> Task:
    if file.options.metric == "acc":
        raise VlmevalError(f"{file.path} has no choices, so it has no acc. Leave out --metric, or pick another.")
    said = [_yes_or_no(sample) for sample in samples]
    closed_by_default = all(said) and (file.options.method == "rank" or file.kit_pictures is not None)
    metric = file.options.metric or ("yes_no" if closed_by_default else "exact_match")
    if metric == "yes_no":
        neither = [place for place, answer in zip(places, said, strict=True) if not answer]
        refuse_all([f"{place}: the answer is not yes or no." for place in neither])
        samples = [_closed(sample, answer) for sample, answer in zip(samples, said, strict=True)]
    return replace(
        task,
        samples=lambda: samples,
        scorer=scorer(metric),
        max_new_tokens=_NEW_TOKENS.get(metric, 64),
        as_reply=True,
        judged=metric == "judge",
    )


def _yes_or_no(sample: Sample) -> str | None:
    """What the reference says, if it is a bare yes or no. A longer one may merely begin so: `No entry`."""
    if sample.references and len(sample.references[0]) < 8:
        return read_yes_no(sample.references[0])
    return None


def _closed(sample: Sample, answer: str | None) -> Sample:
    choices = ("是", "否") if is_chinese(sample.prompt) else ("yes", "no")
    return replace(sample, choices=choices, gold=1 if answer == "no" else 0)
