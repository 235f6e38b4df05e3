"""A column that is not used is listed if it is only a note. One that may change the meaning is refused."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from vlmeval import notices
from vlmeval.data.columns import LETTERS, CellError, items, structure, text
from vlmeval.data.picture_cells import PictureCells
from vlmeval.data.pictures import SUFFIXES as PICTURE_SUFFIXES
from vlmeval.data.user_files import layouts
from vlmeval.data.user_files.roles import NOTE, OTHER_ANSWER, ROLES, Columns, is_empty
from vlmeval.data.user_files.rows import UserFile
from vlmeval.languages import tr
from vlmeval.notices import Notice
from vlmeval.remedies import NeedsOptions, Remedy, with_columns

_PICTURE_NAME = re.compile(
    r"(image|img|pic|picture|photo)s?[_ ]?(id|name|url|link|base64)?s?|video[_ ]?(id|name)"
    r"|图[片像](名称?|链接|地址|编号|id)"
)
_BASE64 = ("data:image/", "/9j/", "iVBORw0KGgo")
_CONTEXT_NAME = re.compile(
    r"(retrieved_|source_)?(context|passage|document|doc|article|paragraph|story|background|premise|hypothesis|table"
    r"|hint|instruction|content|text|sentence|schema)(s|_text|_?\d)?"
    r"|上下文|(阅读|背景|参考)?(材料|资料)|背景(信息|知识)?|文章|文档|段落|短文|原文|文本|正文|内容|提示|指令"
)
_NUMBERED_CHOICE = re.compile(r"(option|choice|opt?|ending|sol|选项)[_ ]?(\d|[a-h])|answer[_ ]?[a-h]")
_OTHER_NAMES = {
    "choices": r"(answer|candidate)[_ ](choices|options)|(option|choice)(_list)?|candidates|endings"
    r"|[备候]选项|选项列表",
    "answer": r"(gold|gt|correct|reference|expected|true)[_ ]answers?|gold|gt|ground[_ ]truth|labels"
    r"|(标准|正确|参考)答案",
    "question": r"prompt|提示词",
    "system": r"system([_ ](prompt|message))?|系统提示词?",
    "history": r"(chat_)?history|历史对话",
    "tools": r"tools|functions",
    "conversations": r"conversations?|messages",
}
"""For a role, the columns that may be meant to have it."""
_TAG = re.compile(r"[!-~]{,40}|\S{,4}")


def refuse_meaningful(file: UserFile) -> None:
    """A model that is asked without its pictures, context or choices still gets a score, and a believable one."""
    for key in file.columns.unused():
        filled = [row.cells[key] for row in file.columns.rows if not is_empty(row.cells.get(key))]
        for check in (_as_pictures, _as_choices, _as_answers, _as_role, _as_context):
            if ambiguity := check(file, key, filled):
                what, remedies = ambiguity
                raise NeedsOptions(
                    "{path}: the column {column} {what}, and would not be used.",
                    remedies,
                    path=file.path,
                    column=file.columns.names[key],
                    what=what,
                )
    is_meant = file.columns.is_chosen("image") or file.columns.is_chosen("input")
    if notices.SAME_PROMPT() in file.notes and not is_meant:
        as_it_is = with_columns("To ask them as they are", file.options, image="")
        raise NeedsOptions("{name}: {text}", [as_it_is], name=file.path, text=notices.SAME_PROMPT())


_Ambiguity = tuple[str, list[Remedy]] | None
"""What a column may be, and the ways to settle that."""


def _without(file: UserFile, role: str) -> Remedy:
    """`--column` that leaves a role as it is says that the user has seen the other candidates."""
    kept = file.columns.names.get(file.columns.column(role), "")
    return with_columns("To go without it", file.options, **{role: kept})


def _as_pictures(file: UserFile, key: str, filled: list[Any]) -> _Ambiguity:
    columns = file.columns
    if not file.asks_model or columns.is_chosen("image"):
        return None
    if key in ROLES["image"].names or _names_the_shown_pictures(columns, key):
        return None  # Data sets often give each picture twice, as `image` and as `image_path` or `filename`.
    without = _without(file, "image")
    if sum(map(_is_picture, filled)) > len(filled) / 2:
        if any(_is_found(file, cell) for cell in filled[:100]):
            showing = with_columns("To show them", file.options, image=columns.names[key])
            return tr("holds pictures"), [showing, without]
        if not NOTE.fullmatch(key):  # A note may end in a file's name: "see a.png".
            return tr("names pictures that are not found from {folder}", folder=file.path.parent.resolve()), [without]
    # Beside pictures, it may tell where those came from.
    if _PICTURE_NAME.fullmatch(key) and columns.has("question") and not columns.has("image", "more images"):
        return tr("stands for pictures, but has no paths that a column image could take"), [without]
    return None


def _names_the_shown_pictures(columns: Columns, key: str) -> bool:
    def file_name(cell: Any) -> str:
        path = cell.get("path") if isinstance(cell, dict) else cell
        return PureWindowsPath(path).name if isinstance(path, str) else ""  # It takes either kind of slash.

    if not columns.has("image"):
        return False
    if key in ("filename", "file_name", "image_name", "文件名"):
        return True
    pairs = [(file_name(row.cells.get(key)), file_name(columns.peek(row, "image"))) for row in columns.rows]
    return any(own for own, _ in pairs) and all(own == shown for own, shown in pairs)


def _is_picture(cell: Any) -> bool:
    if isinstance(cell, list):
        return _is_picture(cell[0]) if cell else False
    if isinstance(cell, dict):  # As `datasets` stores one.
        return _is_picture(cell.get("bytes") or cell.get("path"))
    if isinstance(cell, str):
        return cell.startswith(_BASE64) or cell.strip().rstrip("\"']").lower().endswith(PICTURE_SUFFIXES)
    return isinstance(cell, bytes)


def _is_found(file: UserFile, cell: Any) -> bool:
    try:
        return bool([PictureCells(file.path.parent, required=True).open(one, "") for one in items(cell)])
    except CellError:
        return False


def _as_choices(file: UserFile, key: str, filled: list[Any]) -> _Ambiguity:
    """Under any name: a column for each choice, or lists among which the answer stands."""
    columns = file.columns
    if columns.has("choices", "a") or columns.is_chosen("choices") or not columns.has("answer"):
        return None
    numbered = [columns.names[other] for other in columns.unused() if _NUMBERED_CHOICE.fullmatch(other)]
    if len(numbered) > 1 and columns.names[key] in numbered:
        roles = dict(zip(LETTERS, sorted(numbered), strict=False))
    elif _lists_the_answers(columns, key):
        roles = {"choices": columns.names[key]}
    else:
        return None
    return tr("may hold choices"), [with_columns("To offer them", file.options, **roles), _without(file, "choices")]


def _lists_the_answers(columns: Columns, key: str) -> bool:
    """By their letters, or in varying places. A list that always opens with the answer has its other spellings."""
    places = []
    for row in columns.rows:
        with contextlib.suppress(CellError):
            cell = structure(row.cells.get(key))
            listed = list(map(text, cell if isinstance(cell, dict) else items(cell)))
            answer = text(columns.peek(row, "answer"))
            for names in (listed, list(LETTERS[: len(listed)])):
                if len(listed) > 1 and answer in names:
                    places.append(names.index(answer))
                    break
    return len(places) > 0.8 * len(columns.rows) and any(places)


def _as_answers(file: UserFile, key: str, filled: list[Any]) -> _Ambiguity:
    """`answer2` may be as right as the answer, or the second blank's, or the second choice."""
    columns, options = file.columns, file.options
    is_waived = columns.is_chosen("alternatives") or (columns.is_chosen("choices") and not columns.has("choices"))
    if not OTHER_ANSWER.fullmatch(key) or is_waived:
        return None
    if _is_corpus(columns) or layouts.is_preference(columns) or layouts.wants_loss(columns, options):
        return None
    others = [columns.names[other] for other in columns.unused() if OTHER_ANSWER.fullmatch(other)]
    remedies = []
    if not columns.has("choices", "a", "keywords", "tool_calls"):
        own = columns.names.get(columns.column("answers") or columns.column("answer"))
        if own and len(others) > 1 and others[0].endswith(("0", "1")):
            remedies.append(with_columns("If they are choices", options, **dict(zip(LETTERS, others, strict=False))))
        first, *rest = filter(None, [own, *others])
        roles = {"alternatives": ",".join(rest)} if own else {"answer": first, "alternatives": ",".join(rest)}
        remedies.append(with_columns("If any one of the answers is right", options, **roles))
        if rest:
            remedies.append(with_columns("If a reply must give them all", options, keywords=",".join([first, *rest])))
    return tr("may hold other right answers"), [*remedies, _without(file, "alternatives")]


def _as_role(file: UserFile, key: str, filled: list[Any]) -> _Ambiguity:
    columns = file.columns
    role = next((role for role, names in _OTHER_NAMES.items() if re.fullmatch(names, key)), "")
    if not role or columns.is_chosen(role) or _is_corpus(columns):
        return None
    if role == "choices":
        matters = not columns.has("choices", "a")
    elif role == "answer":  # Beside `gold`, `answer` may well be what some model said.
        differs = any(row.cells.get(key) != columns.peek(row, role) for row in columns.rows)
        matters = columns.has("answer") and differs and columns.column("answer") != key
    else:
        matters = file.asks_model and _says_more(columns, key)
    if not matters:
        return None
    using = with_columns("To use it", file.options, **{role: columns.names[key]})
    without = with_columns("To go without it", file.options, **{role: ""})
    remedies = [using, without if columns.column(role) == key else _without(file, role)]
    return tr("may be meant as the {role}", role=role), remedies


def _as_context(file: UserFile, key: str, filled: list[Any]) -> _Ambiguity:
    columns = file.columns
    if not file.asks_model or _is_corpus(columns) or columns.is_chosen("input"):
        return None
    # Where all ask the same and their answers differ, whatever else differs is what they ask about.
    is_all_that_differs = notices.SAME_PROMPT() in file.notes and len(set(map(str, filled))) > 1
    if not is_all_that_differs and not (_CONTEXT_NAME.fullmatch(key) and _says_more(columns, key)):
        return None
    parts = [f"{{{key}}}", "" if file.fields() else "{question}", file.options.prompt]
    using = Remedy("To put it before each question", {"prompt": "\n".join(filter(None, parts))})
    return tr("may be what the questions are about"), [using, _without(file, "input")]


def _is_corpus(columns: Columns) -> bool:
    return "text" in columns.uses().values()


def _says_more(columns: Columns, key: str) -> bool:
    """Whether it has a text that the used columns do not, and that is no mere tag, as `v2` is under `prompt`."""
    used = columns.names.keys() - columns.unused()
    for row in columns.rows:
        said = " ".join(part for other in used for part in _texts(row.cells.get(other)))
        if any(part not in said and not _TAG.fullmatch(part) for part in _texts(row.cells.get(key))):
            return True
    return False


def _texts(cell: Any) -> list[str]:
    cell = structure(cell)
    if isinstance(cell, list | dict):
        return [part for inner in (cell.values() if isinstance(cell, dict) else cell) for part in _texts(inner)]
    return [cell.strip()] if isinstance(cell, str) else []


def notes(file: UserFile) -> Iterator[Notice]:
    table = file.table
    if table.inferred_encoding:
        yield notices.NOT_UTF8(file=file.path.name, encoding=table.inferred_encoding)
    if table.other_sheets and not file.options.sheet:
        yield notices.OTHER_SHEETS(sheet=table.sheet, others=notices.first_of(table.other_sheets))
    if table.illegible:
        yield notices.ILLEGIBLE(count=table.illegible)
    if file.unplaced_pictures and file.options.method != "retrieve":  # That leaves such rows out, and says so.
        yield notices.UNPLACED_PICTURES(count=file.unplaced_pictures)
    if file.unscored_rows:
        yield notices.UNSCORED_ROWS(count=file.unscored_rows)
    yield from file.notes
