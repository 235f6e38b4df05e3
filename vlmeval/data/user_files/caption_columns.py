"""Tell a table of captions from the others that have a picture and a text: OCR labels, questions and claims."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.table_types import Table, column_key
from vlmeval.data.user_files.roles import LABELS, Columns, is_empty
from vlmeval.languages import tr
from vlmeval.options import FileOptions
from vlmeval.remedies import NeedsOptions, Remedy, with_columns
from vlmeval.scoring.extraction.words import ANY, pattern
from vlmeval.scoring.file_metrics import asked_method, asked_metric, file_metrics

_FILE_NAMES = ("file_name", "filename", "image_name", "image_id", "文件名", "图片名", "图片名称")
ONE_OF_SEVERAL = re.compile(r"(captions?|(图[片像])?描述)[_ ]?(\d+|zh|cn|en)|(zh|cn|en)_captions?|[中英]文描述")
_ASKS_FOR_PROSE = pattern(ANY.asks_for_prose)
_WORD = re.compile(r"[A-Za-z]+|[一-鿿]{1,2}")
_OPENS_AS_CAPTION = re.compile(
    r"(?i)(an?|two|three|some|several|there (is|are)|(in )?(the|this) (image|picture|photo))\s(?-i:[a-z])"
    r"|[一两三几] ?[个只名位群辆张条架匹头盘]|这[是张幅]|图[中片]|画面|照片"
)
_NAMED_AS_CAPTIONS = re.compile("(?i)caption|flickr|描述")


def infer_captions(columns: Columns, table: Table, path: Path, options: FileOptions, asks_model: bool) -> None:
    """Afterwards a column has the role `caption` only if its cells are the references."""
    metric = asked_metric(options.metric)
    if not columns.is_chosen("caption"):
        several = [key for key in columns.names if ONE_OF_SEVERAL.fullmatch(key) and not columns.has_role(key)]
        columns.assign("caption", columns.column("caption"), *several)
    is_unnamed = not columns.has("image") and not columns.is_chosen("image")
    is_corpus = columns.is_chosen("text") or asked_method(options.metric) in ("loss", "perplexity")
    is_asked = columns.has("question", "conversations") and not (columns.has("caption") and not asks_model)
    if is_unnamed and not is_corpus and (path.stem == "metadata" or not is_asked):
        columns.assign("image", column_of_file_names(columns.rows[0].cells))
    if columns.has("image") and not columns.has("caption") and not columns.is_chosen("caption"):
        _infer_from_text(columns, table, path, options)
    if not _are_references(columns, options, asks_model):
        columns.assign("caption", "")
    elif metric and not (metric.describes or metric.judged):
        columns.move("caption", to="answer")
    elif not columns.has("id") and not columns.is_chosen("id") and "image_id" in columns.names:
        columns.assign("id", "image_id")


def own_metric(columns: Columns, table: Table) -> str | None:
    """What a file's layout says that it is scored by, where no metric is asked for."""
    if table.metric or columns.has("caption"):
        return table.metric or "caption"
    if table.labels:
        return "cer"
    if not columns.has("image") or columns.has("question", "conversations", "answer", "answers", "keywords"):
        return None
    return next((name for name, one in file_metrics().items() if one.describes and columns.has(one.role)), None)


def column_of_file_names(cells: Mapping[str, object]) -> str:
    """The one that names this row's picture, as `file_name` does in an image folder's metadata. Or ""."""
    return next((key for key in _FILE_NAMES if str(cells.get(key)).strip().lower().endswith(PICTURE_SUFFIXES)), "")


def _infer_from_text(columns: Columns, table: Table, path: Path, options: FileOptions) -> None:
    """`datasets` calls a caption `text`, and a transcription too. A list with no header has either."""
    role = "answer" if table.labels else "text"
    if not table.labels and (
        not columns.has("text") or columns.is_chosen("text") or _is_placed(columns, role, options)
    ):
        return
    if not table.labels and columns.has("question", "conversations", "answer", "answers", "keywords", "choices", "a"):
        return
    metric = asked_metric(options.metric)
    if table.labels and metric and not metric.describes:
        return
    seem_captions = _seem_captions(columns, role, path)
    if (
        metric
        or options.method == "retrieve"
        or (seem_captions and (_NAMED_AS_CAPTIONS.search(path.stem) or not table.labels))
    ):
        columns.move(role, to="caption")
        return
    remedies = [
        Remedy("If they describe the pictures", {"metric": "caption"}),
        Remedy("If they are what is written in the pictures", {"metric": "cer"}),
    ]
    if not table.labels:
        name = columns.names[columns.column("text")]
        remedies.append(with_columns("If they are questions", options, question=name))
        raise NeedsOptions(
            "{path}: nothing shows what the texts in the column {column} are.", remedies, path=path, column=name
        )
    if not options.prompt and (seem_captions or _share_pictures(columns, role)):  # Otherwise it is a list for OCR.
        raise NeedsOptions("{path}: its texts may be captions, or what an OCR model should read.", remedies, path=path)


def _sentences(columns: Columns, role: str) -> list[str]:
    """The texts, if most are sentences that ask nothing. Otherwise none."""
    cells = [columns.peek(row, role) for row in columns.rows]
    texts = [str(cell[0] if isinstance(cell, list) else cell).strip() for cell in cells if not is_empty(cell)]
    return texts if _mostly(len(_WORD.findall(one)) > 2 and not one.endswith(("?", "？")) for one in texts) else []


def _seem_captions(columns: Columns, role: str, path: Path) -> bool:
    """They open as captions do, or their file is called so."""
    is_named = _NAMED_AS_CAPTIONS.search(path.stem)
    return _mostly(bool(is_named or _OPENS_AS_CAPTION.match(one)) for one in _sentences(columns, role))


def _share_pictures(columns: Columns, role: str) -> bool:
    paths = {str(columns.peek(row, "image")) for row in columns.rows}
    return 2 * len(paths) <= len(set(_sentences(columns, role)))


def _are_references(columns: Columns, options: FileOptions, asks_model: bool) -> bool:
    """Beside a question and its answer, a caption is only a note."""
    if not columns.has("caption") or columns.is_chosen("caption"):
        return columns.has("caption")
    has_pictures = columns.has("image") or (not asks_model and columns.column("caption").startswith("caption"))
    has_label = columns.column("answer") in LABELS and not columns.is_chosen("answer")
    has_answers = columns.has("answers", "conversations", "choices", "a") or (columns.has("answer") and not has_label)
    if not has_pictures or has_answers or _is_placed(columns, "caption", options):
        return False
    if metric := asked_metric(options.metric):
        return metric.describes or not (has_label or columns.has("question", "keywords"))
    if options.method == "retrieve":
        return True
    if has_label and not (columns.has("question") or options.prompt):
        name, label = (columns.names[columns.column(role)] for role in ("caption", "answer"))
        remedies = [
            with_columns("If the model is to describe the pictures", options, caption=name),
            Remedy(
                tr("If {label} says whether it is true", label=label),
                {"prompt": f"{{{column_key(name)}}}\nIs this true? Yes or no."},
            ),
        ]
        raise NeedsOptions(
            "{file}: either {caption} or {label} may hold the right answer.",
            remedies,
            file=columns.file,
            caption=name,
            label=label,
        )
    if has_label or columns.has("keywords"):
        return False
    if not (asks_model and columns.has("question")):
        return True
    asked = (str(columns.peek(row, "question")) for row in columns.rows)
    is_named = columns.column("caption").startswith("caption")  # A `description` may be a note on the question.
    return is_named and all(map(_ASKS_FOR_PROSE.search, asked))


def _is_placed(columns: Columns, role: str, options: FileOptions) -> bool:
    """Whether `--prompt` gives it to the model."""
    return any(f"{{{name}}}" in (options.prompt or "") for name in (role, columns.column(role)))


def _mostly(truths: Iterable[bool]) -> bool:
    listed = list(truths)
    return 2 * sum(listed) > len(listed)
