"""From a caption file's rows to its items: one for each picture and question, with all that describes it."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from vlmeval import notices
from vlmeval.data.columns import CellError, items, text
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.table_types import TableRow
from vlmeval.data.user_files import answers
from vlmeval.data.user_files.rows import UserFile
from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.records import PICTURE_MARK, Picture, Sample, content_hash
from vlmeval.scoring.file_metrics import DESCRIBE, FileMetric, file_metrics

_LANGUAGES = ("en", "zh")
_HELD_OUT = ("test", "val", "valid", "validation", "dev")
_SPLITS = (*_HELD_OUT, "train", "restval")
_AS_NUMPY_PRINTS = re.compile(r"""\s*\[(["']).*?\1\s+["'].*\]\s*""", re.DOTALL)


def keep_one_split(file: UserFile) -> None:
    """Karpathy's file also has the pictures that a model was trained on. `--category split` asks for all."""
    columns = file.columns
    splits = [str(row.cells.get("split")).strip().lower() for row in columns.rows]
    kept = next((split for split in _HELD_OUT if split in splits), "")
    if not kept or len(set(splits) & set(_SPLITS)) < 2 or "split" in map(str.lower, file.options.categories):
        return
    columns.rows = [row for row, split in zip(columns.rows, splits, strict=True) if split == kept]
    columns.named(columns.rows[0], "split", "split")
    file.notes.append(notices.ONE_SPLIT(split=kept, count=len(columns.rows), total=len(splits)))


def in_row(file: UserFile, row: TableRow) -> tuple[str, ...]:
    """A row's captions, of which it may have none."""
    listed = [one for cell in file.columns.cells(row, "caption", "caption") for one in _in_cell(file, cell)]
    # `datasets` keeps Karpathy's sentences as they are.
    return tuple(filter(None, (text(one.get("raw", one) if isinstance(one, dict) else one) for one in listed)))


def _in_cell(file: UserFile, cell: Any) -> list[Any]:
    listed = items(cell, split=False)
    if isinstance(cell, str) and len(listed) == 1 and _AS_NUMPY_PRINTS.fullmatch(cell):  # Python would join them.
        raise CellError('{cell} has no commas between its captions. Write ["a", "b"]', cell=cell[:60])
    if listed == [cell] and isinstance(cell, str) and file.columns.column("caption") == "captions":
        return answers.listed_in(cell)
    return listed


def labelled(file: UserFile, row: TableRow, metric: FileMetric) -> dict[str, list[str]]:
    """For `Sample.extra`: what any metric of descriptions reads. An empty cell says nothing, and `[]` says none."""
    extra: dict[str, list[str]] = {}
    for reader in (one for one in file_metrics().values() if one.describes):
        try:
            if file.columns.peek(row, reader.role) not in (None, ""):
                extra |= answers.in_own_column(file, row, reader)
        except CellError:
            if reader is metric:
                raise
    return extra


def by_picture(file: UserFile, rows: list[Sample], metric: FileMetric) -> list[Sample]:
    """`rows` has a sample for each row. Those with no picture, or with nothing to be scored against, are left out."""
    shown = [row for row in rows if row.pictures]
    if shown and len(shown) < len(rows):
        file.notes.append(notices.NO_PICTURE(count=len(rows) - len(shown), total=len(rows)))
        file.unplaced_pictures = 0
    rows = shown or rows
    if not (file.columns.has("question", "conversations") or file.options.prompt):
        rows = list(_asked_by_language(rows))
    groups: dict[tuple[Any, ...], list[Sample]] = {}
    for row in rows:
        groups.setdefault((*(_pictures(row) or [row.id]), _question(row)), []).append(row)
    merged = [_merged(group) for group in groups.values()]
    if len(merged) < len(rows):
        file.notes.append(notices.ROWS_MERGED(rows=len(rows), count=len(merged)))
    samples = [sample for sample in merged if sample.references or metric.role in sample.extra]
    if not samples and not file.problems:
        raise VlmevalError("{path} has no captions: all of its cells for them are empty.", path=file.path)
    if len(samples) < len(merged):
        file.notes.append(notices.NO_CAPTION(count=len(merged) - len(samples), total=len(merged)))
    return _with_distinct_ids(file, _with_languages(samples))


def _language(caption: str) -> str:
    """An English caption may quote a Chinese sign, and a Chinese one a brand."""
    return "zh" if len(re.findall("[一-鿿]", caption)) >= max(1, len(re.findall("[A-Za-z]+", caption))) else "en"


def _asked_by_language(rows: list[Sample]) -> Iterator[Sample]:
    """A row with captions in both languages is asked in both. One with none is asked as most of the others are."""
    captions = [caption for row in rows for caption in row.references]
    languages = list(map(_language, captions or (one for row in rows for own in row.extra.values() for one in own)))
    usual = max(_LANGUAGES, key=languages.count)
    for row in rows:
        if row.conversation:  # It has a system message, and its question is already among its turns.
            yield row
            continue
        for language in dict.fromkeys(map(_language, row.references)) or [usual]:
            own = tuple(caption for caption in row.references if _language(caption) == language)
            yield replace(row, prompt=DESCRIBE[_LANGUAGES.index(language)], references=own)


def _pictures(row: Sample) -> list[str]:
    """A file is known by its path, so that none has to be read. A picture within a row is known by its content."""
    return [posixpath.normpath(one.name.replace("\\", "/")) if _is_file(one) else one.digest for one in row.pictures]


def _is_file(picture: Picture) -> bool:
    return picture.name.lower().endswith(PICTURE_SUFFIXES)


def _question(row: Sample) -> str:
    return content_hash(row.conversation) if row.conversation else row.prompt.replace(PICTURE_MARK, "").strip()


def _merged(rows: list[Sample]) -> Sample:
    """With the first row's id. A caption that two people wrote stays twice, as CIDEr counts it so."""
    extra = {key: _distinct(row.extra.get(key, ()) for row in rows) for one in rows for key in one.extra}
    categories: dict[str, str | tuple[str, ...]] = {}
    for axis in _distinct(row.categories for row in rows):
        values = _distinct(row.categories_on(axis) for row in rows)
        categories[axis] = values[0] if len(values) == 1 else tuple(values)
    references = tuple(caption for row in rows for caption in row.references)
    return replace(rows[0], references=references, extra=extra, categories=categories)


def _distinct(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(one for listed in lists for one in listed))


def _with_languages(samples: list[Sample]) -> list[Sample]:
    """Scores in two languages are on two scales, so each is also reported alone."""
    languages = [_language((*sample.references, sample.prompt)[0]) for sample in samples]
    if len(set(languages)) < 2:
        return samples
    return [
        replace(sample, categories={"language": language, **sample.categories})
        for sample, language in zip(samples, languages, strict=True)
    ]


def _with_distinct_ids(file: UserFile, samples: list[Sample]) -> list[Sample]:
    """An id may be a picture's. Its later questions then get `7/2` and so on."""
    sharing: dict[str, list[Sample]] = {}
    named = []
    for sample in samples:
        earlier = sharing.setdefault(sample.id, [])
        if earlier and _pictures(earlier[0]) != _pictures(sample):
            fault = tr("the id {id} is given to two pictures (--column id= numbers rows instead)", id=sample.id)
            file.add_problem(sample, fault)
        earlier.append(sample)
        named.append(sample if len(earlier) == 1 else replace(sample, id=f"{sample.id}/{len(earlier)}"))
    return named
