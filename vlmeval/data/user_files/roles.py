"""Give a file's columns their roles, and keep a record of how each was used."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from vlmeval.data.columns import LETTERS
from vlmeval.data.table_types import TableRow, column_key
from vlmeval.errors import VlmevalError, suggestion
from vlmeval.languages import enumerated
from vlmeval.notices import Notice, first_of
from vlmeval.scoring.file_metrics import file_metrics

UNUSED = "not used"
REPLIES = ("output", "response", "completion", "回答", "输出")
LABELS = ("label_text", "label", "标签")
"""Alone, such a column is the answer. Beside a reply it may as well be a topic, or a verdict on that reply."""


@dataclass(frozen=True)
class Role:
    names: tuple[str, ...]
    """Columns that always have the role. Where a file has several, a row takes the first that is filled."""
    usual_names: tuple[str, ...] = ()
    """Columns that might mean something else. The first of them has the role, if no column above is there."""


ROLES = {
    "id": Role(("id", "index", "question_id", "编号", "序号")),
    "question": Role(
        ("question", "问题", "题目"),
        ("prompt", "query", "instruction", "input", "sentence", "review", "题干", "提问", "指令", "输入", "提示词"),
    ),
    "input": Role((), ("input", "输入")),
    "answer": Role(
        ("answer", "答案"),
        (
            *("gold", "gold_answer", "ground_truth", "gt", "correct_answer", "reference_answer", "expected_answer"),
            *("expected_output", "expected", "reference", "target", "标准答案", "参考答案", "正确答案"),
            *REPLIES,
            *LABELS,
        ),
    ),
    "answers": Role(("answers",)),
    "alternatives": Role(
        (
            *("aliases", "answer_aliases", "alt_answer", "alt_answers", "alternative_answer"),
            *("alternative_answers", "accepted_answers", "acceptable_answers", "other_answers"),
            *("其他答案", "其它答案", "可接受答案", "可接受的答案", "其他正确答案", "同义答案"),
        )
    ),
    "keywords": Role((), ("keywords", "expected_keywords", "关键词", "关键字")),
    "image": Role(
        ("image", "images", "image_path", "图片"),
        ("image_bytes", "img", "img_path", "image_file", "picture", "photo", "图片路径", "图像", "图像路径", "照片"),
    ),
    "choices": Role(("choices", "options", "选项")),
    "category": Role(("category", "类别", "分类"), ("题型", "question_type", "类型")),
    "hint": Role(("hint",)),
    "caption": Role(
        (), ("captions", "caption", "sentences", "description", "描述", "图片描述", "图像描述", "图片说明")
    ),
    "text": Role(("text",), ("文本",)),
    "conversations": Role((), ("conversations", "messages", "conversation")),
    "system": Role(("system_prompt", "系统提示词"), ("system",)),
    "history": Role((), ("history",)),
    "chosen": Role((), ("chosen", "chosen_messages", "chosen_response", "preferred_output")),
    "rejected": Role((), ("rejected", "rejected_messages", "rejected_response", "non_preferred_output")),
    "wanted": Role(("kto_tag",)),
    "tools": Role((), ("tools", "functions")),
    "tool_calls": Role((), ("tool_calls",)),
    "extras": Role(()),  # No column has it. `--column extras=` waives what `unsupported.py` refuses.
    **{metric.role: Role((), metric.columns) for metric in file_metrics().values() if metric.role},
}
_IN_SEVERAL = ("alternatives", "keywords", "caption")
"""All their columns are read, so `--column` may list several."""
OTHER_ANSWER = re.compile(
    r"(answer|(标准|参考|正确)?答案)[_ ]?[\d一二三四五]+|[备候]选答案|别名|alternatives|"
    + "|".join(ROLES["alternatives"].names)
)
"""Those that have no role may also be choices, or the answers to further blanks."""
NOTE = re.compile(r"(note|comment|remark|explanation)s?|备注|说明|注释|解析")
_LETTERED = ("{}", "选项{}", "选项 {}", "{}选项", "option_{}", "option {}", "option{}", "choice_{}", "choice {}")
"""The ways to name a column for one choice."""
_NUMBERED_PICTURE = re.compile(r"(?:image|img|picture|图片)[_ ]?\d+")


def expected_names(mapping: Mapping[str, str]) -> list[str]:
    names = [name for role in ROLES.values() for name in (*role.names, *role.usual_names)]
    return [*names, *filter(None, mapping.values())]


def is_empty(cell: Any) -> bool:
    return cell is None or cell in ("", [])


class Columns:
    """A file's rows, read by role. Whatever is read through here counts as used."""

    def __init__(self, rows: list[TableRow], mapping: Mapping[str, str], file: str) -> None:
        """`mapping` is `--column`: for a role, the column that has it, or "" for none."""
        self.file = file
        self.names = {column_key(str(name)): str(name) for row in rows for name in row.cells}
        """Each column as it is compared, and as the file writes it."""
        self.rows = [TableRow(row.place, {column_key(str(k)): v for k, v in row.cells.items()}) for row in rows]
        self._mapped = {role.lower(): self._listed(role, column) for role, column in mapping.items()}
        self._uses: dict[str, str] = {}
        for role in mapping:
            if role not in ROLES and role.upper() not in tuple(LETTERS):
                raise VlmevalError(
                    "--column has no role {role}.{hint} It has {roles}, A, B…",
                    role=role,
                    hint=suggestion(role, ROLES),
                    roles=enumerated(ROLES),
                )
            self.require(self._mapped[role.lower()])
        self._sources = self._assign()

    def _listed(self, role: str, given: str) -> list[str]:
        is_list = role in _IN_SEVERAL and column_key(given) not in self.names
        return list(filter(None, given.split(",") if is_list else [given]))

    def _assign(self) -> dict[str, list[str]]:
        """For each role, its columns. A column that `--column` names loses the role that its name would give it."""
        sources = {role: list(map(column_key, listed)) for role, listed in self._mapped.items()}
        free = [key for key in self.names if not any(key in keys for keys in sources.values())]
        for name, role in ROLES.items():
            if name in sources:
                continue
            sure = [key for key in role.names if key in free]
            usual = [key for key in role.usual_names if key in free]
            sources[name] = sure or usual[:1]
            for key in usual:
                if self._takes_turns(key, sources[name]):
                    sources[name].append(key)
            free = [key for key in free if key not in sources[name]]
        if "answer" not in self._mapped and sources["answers"] and not self._has_sure_name("answer", sources):
            sources["answer"] = []
        if "image" not in self._mapped:
            sources["more images"] = sorted(filter(_NUMBERED_PICTURE.fullmatch, free), key=lambda key: (len(key), key))
        style = next((style for style in _LETTERED if {style.format("a"), style.format("b")} <= set(free)), "{}")
        for letter in LETTERS.lower():
            key = style.format(letter)
            sources.setdefault(letter, [key] if key in free else [])
        return sources

    def _takes_turns(self, key: str, others: list[str]) -> bool:
        """Whether only rows without the others have this column, as when two files were joined."""
        having = (row.cells for row in self.rows if row.cells.get(key) is not None)
        return key not in others and all(cells.get(other) is None for cells in having for other in others)

    @staticmethod
    def _has_sure_name(role: str, sources: Mapping[str, list[str]]) -> bool:
        return any(key in ROLES[role].names for key in sources[role])

    def require(self, columns: Iterable[str]) -> None:
        for column in columns:
            if column_key(column) not in self.names:
                raise VlmevalError(
                    "{file} has no column {column}.{hint} It has {columns}.",
                    file=self.file,
                    column=column,
                    hint=suggestion(column, self.names.values()),
                    columns=self.listing(),
                )

    def listing(self) -> str | Notice:
        return first_of((name[:40] for name in self.names.values()), 30)

    def has(self, *roles: str) -> bool:
        """Whether it has any of these."""
        return any(self._sources.get(role) for role in roles)

    def has_role(self, column: str) -> bool:
        return any(column in keys for keys in self._sources.values())

    def is_chosen(self, role: str) -> bool:
        """Whether `--column` speaks of the role."""
        return role in self._mapped

    def is_sure(self, role: str) -> bool:
        """Whether the role has a column that the user chose, or whose name can mean nothing else."""
        return self.has(role) and (self.is_chosen(role) or self._has_sure_name(role, self._sources))

    def column(self, role: str) -> str:
        """The first that has the role, or ""."""
        return next(iter(self._sources.get(role, ())), "")

    def assign(self, role: str, *columns: str) -> None:
        self._sources[role] = list(filter(None, columns))

    def move(self, role: str, to: str) -> None:
        self._sources[to], self._sources[role] = self._sources[role], []

    def peek(self, row: TableRow, role: str) -> Any:
        """A role's cell, without using it."""
        return row.cells.get(self._column_in(row, role))

    def cell(self, row: TableRow, role: str, use: str = "") -> Any:
        if key := self._column_in(row, role):
            self._uses.setdefault(key, use or role)
        return row.cells.get(key)

    def _column_in(self, row: TableRow, role: str) -> str:
        """The first of a role's columns that this row fills."""
        present = [key for key in self._sources.get(role, ()) if key in row.cells]
        filled = [key for key in present if not is_empty(row.cells[key])]
        return next(iter(filled or present), "")

    def cells(self, row: TableRow, role: str, use: str) -> list[Any]:
        """From every column of the role."""
        return [self.named(row, key, use) for key in self._sources.get(role, ())]

    def named(self, row: TableRow, column: str, use: str) -> Any:
        """The cell of a column, or else of a role, of that name."""
        if self.has(column) and column in ROLES:
            return self.cell(row, column, use)
        if column in self.names:
            self._uses.setdefault(column, use)
        return row.cells.get(column)

    def mark_unused(self, name: str) -> None:
        """Record something within a cell that is not used, such as a key of a conversation's turns."""
        self._uses.setdefault(name, UNUSED)

    def unused(self) -> list[str]:
        """The columns that hold something and were never read."""
        idle = [key for key in self.names if key not in self._uses]
        return [key for key in idle if not all(is_empty(row.cells.get(key)) for row in self.rows)]

    def uses(self) -> dict[str, str]:
        """By the file's own names, in its order."""
        uses = self._uses | dict.fromkeys(self.unused(), UNUSED)
        ordered = [key for key in dict.fromkeys([*self.names, *uses]) if key in uses]
        return {self.names.get(key, key): uses[key] for key in ordered}
