import io
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlmeval import VlmevalError
from vlmeval.data import first_rows
from vlmeval.data.first_rows import read_first_rows
from vlmeval.data.table_types import Number
from vlmeval.data.tables import read_file

EXPECTED = ("conversations", "question", "answer")
ROWS = [
    {"question": f"这是第{number}个问题😀 " + "请介绍一下你自己。" * 11, "answer": number + 0.5}
    for number in range(5000)
]
LAYOUTS = {
    "lines": lambda rows: "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows),
    "escaped": lambda rows: "\r\n\r\n".join(map(json.dumps, rows)),
    "objects": lambda rows: "\n".join(json.dumps(row, ensure_ascii=False, indent=1) for row in rows),
    "array": lambda rows: json.dumps(rows, ensure_ascii=False),
    "indented": lambda rows: json.dumps(rows, ensure_ascii=False, indent=2),
}


@pytest.fixture
def bytes_read(monkeypatch):
    """The size of each read from a file that `Path.open` opened."""
    sizes = []
    plain_open = Path.open

    class Counted(io.FileIO):
        def readinto(self, buffer):
            sizes.append(super().readinto(buffer))
            return sizes[-1]

        def readall(self):
            content = super().readall()
            sizes.append(len(content))
            return content

    def counted_open(path, mode="r", *arguments, **options):
        if mode != "rb":
            return plain_open(path, mode, *arguments, **options)
        return io.BufferedReader(Counted(path), 8192)  # Newer Pythons buffer a tenth of these small files.

    monkeypatch.setattr(Path, "open", counted_open)
    return sizes


def written(content, name="q.json", encoding="utf-8"):
    Path(name).write_bytes(content.encode(encoding) if isinstance(content, str) else content)
    return Path(name)


def as_limited(path, limit):
    """The table that a run with this limit is given."""
    return read_first_rows(path, limit) or read_file(path, EXPECTED)


def outcome(read, *arguments):
    try:
        return read(*arguments)
    except VlmevalError as error:
        return str(error)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_json_is_read_only_as_far_as_needed(layout, encoding, bytes_read):
    path = written(LAYOUTS[layout](ROWS), encoding=encoding)
    first = read_first_rows(path, 299)
    assert 0 < sum(bytes_read) < path.stat().st_size / 6
    assert [row.cells["answer"] for row in first.rows] == [f"{number}.5" for number in range(300)]
    assert isinstance(first.rows[0].cells["answer"], Number)
    whole = read_file(path, EXPECTED)
    assert (first.rows, first.inferred_encoding) == (whole.rows[:300], whole.inferred_encoding)


@pytest.mark.parametrize("listed", [False, True])
def test_one_large_row_group_is_not_read_whole(listed, bytes_read):
    generator = random.Random(0)
    pictures = [generator.randbytes(2000) for _ in range(4000)]
    cells = [[picture] for picture in pictures] if listed else pictures
    table = pa.table({"conversations": ["[]"] * len(cells), "image_bytes": cells})
    pq.write_table(table, "q.parquet", write_batch_size=64)
    path = Path("q.parquet")
    first = read_first_rows(path, 69)
    assert 0 < sum(bytes_read) < path.stat().st_size / 4
    assert [row.cells["image_bytes"] for row in first.rows] == cells[:70]
    assert first.rows == read_file(path, EXPECTED).rows[:70]


def test_parquet_rows_across_row_groups():
    pq.write_table(pa.table({"answer": list(range(7))}), "q.parquet", row_group_size=2)
    for limit in (1, 4, 6):
        first = read_first_rows(Path("q.parquet"), limit)
        assert [row.cells["answer"] for row in first.rows] == list(range(limit + 1))
    assert read_first_rows(Path("q.parquet"), 7) is None


def test_other_kinds_and_shapes_give_none(monkeypatch, bytes_read):
    assert read_first_rows(written("question\nq\n", "q.csv"), 1) is None
    assert read_first_rows(written('```json\n{"question": "q"}\n```'), 1) is None
    assert read_first_rows(written(json.dumps({"data": ROWS[:2]})), 1) is None
    monkeypatch.setattr(first_rows, "_LONGEST_ROW", 100_000)
    for indent in (None, 1):
        bytes_read.clear()
        assert read_first_rows(written(json.dumps({"data": ROWS}, indent=indent)), 1) is None
        assert sum(bytes_read) < 300_000


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b'{"a": 1}\n{"a": \n{"a": 3}\n{"a": 4}\n',
        b'{"a": 1}\n7\n{"a": 3}\n{"a": 4}\n',
        b'{"a": 1}\n{"a": 1, "a": 2}\n{"a": 3}\n',
        b'[{"a": 1}, {"a": 2}, {"a": 3}]\n[{"a": 1}]\n',
        b'[\n{"a": 1},\n{"a" 2},\n{"a": 3}]',
        b'[\n{"a": 1}\n{"a": 2},\n{"a": 3}]',
        b'[\n{"a": 1},\n"text",\n{"a": 3}]',
        b'[\n{"a": 1},\n]',
        b'[{"a": 1}, {"a": "cut',
        b"[" * 100_000,
        '{"a": "你好你好"}\n{"a": "'.encode() + b'\xff"}\n',
    ],
    ids=range(13),
)
def test_faults_are_reported_as_for_the_whole_file(content):
    path = written(content)
    said = outcome(read_file, path, EXPECTED)
    assert isinstance(said, str)
    assert outcome(as_limited, path, 2) == said


def test_unreadable_files_are_refused():
    assert "cannot be read" in outcome(read_first_rows, Path("gone.jsonl"), 1)
    assert "not a readable Parquet file" in outcome(read_first_rows, written("text", "q.parquet"), 1)


@pytest.mark.parametrize("damage", [b'{"question": ', b'{"question": "\xff"}'])
@pytest.mark.parametrize("opening", [b"", b"["])
def test_damage_below_the_first_rows_is_not_their_fault(opening, damage):
    path = written(opening + '{"question": "你好"},\n'.encode() * 2 + damage)
    assert [row.cells for row in read_first_rows(path, 1).rows] == [{"question": "你好"}] * 2


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text('a"\\\n]},猫😀', max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("a"), inner),
    max_leaves=4,
)


@settings(max_examples=500)
@given(
    st.lists(st.dictionaries(st.sampled_from(EXPECTED), VALUES), max_size=5),
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from(["utf-8", "utf-16"]),
    st.integers(16, 80),
    st.integers(1, 5),
)
def test_it_makes_no_difference_where_a_read_ends(monkeypatch, rows, layout, encoding, first_read, limit):
    monkeypatch.setattr(first_rows, "_FIRST_READ", first_read)
    path = written(LAYOUTS[layout](rows), encoding=encoding)
    first = read_first_rows(path, limit)
    if sum(map(bool, rows)) <= limit:
        assert first is None
    else:
        assert repr(first.rows) == repr(read_file(path, EXPECTED).rows[: limit + 1])  # NaN is not equal to itself.
