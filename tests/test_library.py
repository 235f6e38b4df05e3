"""`evaluate`, `score` and `compare`, on what a notebook holds."""

import copy
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import vlmeval
from vlmeval import VlmevalError, catalog
from vlmeval.data.in_memory import read_rows
from vlmeval.data.pictures import open_picture
from vlmeval.settings import Settings

import making

SUMS = [{"question": f"{n} + 1 = ?", "answer": n + 1} for n in range(20)]
RIGHT = [str(row["answer"]) for row in SUMS]
TURNS = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi there"}]


def items(given):
    [task] = catalog.resolve([given if isinstance(given, Path) else read_rows(given)], Settings())
    return list(task.samples())


def as_parquet_gives(rows):
    """Lists are numpy arrays in it."""
    pd.DataFrame(rows).to_parquet("rows.parquet")
    return pd.read_parquet("rows.parquet")


def as_dataset(rows):
    return datasets.Dataset.from_list(rows).with_format("numpy")


@pytest.mark.parametrize("form", [list, pd.DataFrame, as_parquet_gives, as_dataset])
@pytest.mark.parametrize(
    "rows",
    [
        SUMS,
        [{"question": "Which?", "choices": ["x", "y", "z"][: 2 + n % 2], "answer": "y"} for n in range(3)],
        [{"question": f"{n}?", "A": 5, "B": 6, "C": 7 if n else None, "answer": "B"} for n in range(3)],
        [{"conversations": TURNS}, {"conversations": TURNS * 2}],
        [{"text": "One document."}, {"text": "另一篇。"}],
    ],
)
def test_rows_give_the_items_of_their_file(rows, form):
    assert items(form(rows)) == items(making.jsonl(Path("q.jsonl"), rows))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(-(10**9), 10**9), st.none() | st.integers(0, 9)), min_size=1, max_size=6))
def test_pandas_types_change_no_item(pairs):
    rows = [{"id": at, "question": f"{at}?", "answer": answer, "category": c} for at, (answer, c) in enumerate(pairs)]
    expected = items(making.jsonl(Path("q.jsonl"), rows))
    frame = pd.DataFrame(rows)
    for form in (frame, frame.convert_dtypes(), frame.astype({"answer": float}), frame.set_index("id")):
        assert items(form) == expected


def test_a_run_on_rows_is_that_on_their_file_and_tables_keep_apart(llm):
    file = making.choice_questions(Path())
    rows = making.read_jsonl(file)
    frame = pd.DataFrame(rows, index=range(len(rows), 0, -1))
    before = copy.deepcopy(frame)
    results = vlmeval.evaluate(llm, [file, {"mine": frame}, rows[:4]], progress=False)
    of_file, mine, first = results.tasks.values()
    assert mine["signature"] == of_file["signature"] and first["n"] == 4
    assert mine["metrics"]["gold_prob"] == pytest.approx(of_file["metrics"]["gold_prob"])
    assert frame.equals(before)

    second = vlmeval.evaluate(llm, rows[4:], progress=False)
    assert list(making.read_json(second.folder / "results.json")["tasks"]) == [*results.tasks, *second.tasks]


def test_pictures_in_any_form():
    Path("a.jpg").write_bytes(making.png("red", format="JPEG"))
    content = Path("a.jpg").read_bytes()
    row = {"question": "Colour?", "answer": "red"}
    stored = datasets.Dataset.from_list([row | {"image": {"bytes": content, "path": None}}])
    stored = stored.cast_column("image", datasets.Image())
    with Image.open("a.jpg") as opened:
        cells = ("a.jpg", Path("a.jpg"), content, opened, [opened])
        for rows in (stored, *(pd.DataFrame([row | {"image": cell}]) for cell in cells)):
            assert items(rows)[0].pictures[0].read() == content
        opened.putpixel((0, 0), (1, 2, 3))  # It still names its file.
        assert open_picture(items([row | {"image": opened}])[0].pictures[0]).getpixel((0, 0)) == (1, 2, 3)


def test_a_datasets_labels_order_and_transform_count():
    data = datasets.Dataset.from_dict({"question": ["Good?", "Bad?"], "answer": [1, 0]})
    data = data.cast_column("answer", datasets.ClassLabel(names=["negative", "positive"])).select([1, 0])
    assert [sample.references for sample in items(data)] == [("negative",), ("positive",)]
    shouting = data.with_transform(lambda rows: rows | {"question": [one.upper() for one in rows["question"]]})
    assert items(shouting)[0].prompt.startswith("BAD?")
    assert items([{"question": "Half?", "answer": np.float32(0.1)}])[0].references == ("0.1",)


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        (lambda: datasets.DatasetDict(dev=as_dataset(SUMS)), "splits dev"),
        (lambda: datasets.Dataset.from_list(SUMS).to_iterable_dataset(), "take"),
        (lambda: [*SUMS[:2], None], r"rows\[2\]"),
        (lambda: pd.DataFrame([*SUMS[:2], {"question": "Gap?"}]), r"rows\.iloc\[2\]"),
        (lambda: [SUMS[0] | {"id": 1}] * 2, r"rows\[1\].*duplicate"),
        (lambda: [SUMS[0] | {"image": np.zeros((2, 2, 3))}], "PIL"),
        (lambda: [{"question": "Pet?", "answer": "cat|kitten"}], "one answer or several"),
        (lambda: pd.DataFrame([SUMS[0] | {"id": 2.0**60}]), "digits"),
        (lambda: pd.DataFrame([["a", "b"]], columns=["text", "text"]), "twice"),
        (lambda: pd.DataFrame(), "no rows"),
        (lambda: {"question": ["a"], "answer": ["b"]}, "list of dicts"),
        (lambda: {"../up": SUMS}, "cannot name"),
        (lambda: ["word " * 100], "no task"),
    ],
)
def test_refusals_come_before_the_model_is_opened(tasks, words):
    with pytest.raises(VlmevalError, match=words):
        vlmeval.evaluate("none.pth", tasks())


def test_predictions_in_any_form_score_as_the_command_does(cli):
    replies = [*RIGHT[:15], *["no idea"] * 5]
    rows = [{"id": at, "prediction": reply} for at, reply in enumerate(replies)][::-1]
    file, predictions = making.jsonl(Path("q.jsonl"), SUMS), making.jsonl(Path("p.jsonl"), rows)
    cli("score", file, "--predictions", predictions, "--out", "cli")
    expected = making.read_json("cli/results.json")["tasks"]["q"]
    both = pd.DataFrame(SUMS).assign(prediction=replies)
    calls = [
        (file, "p.jsonl"),
        (file, replies),
        (SUMS, rows),
        (both, both.prediction),
        (both, None),
        ({"q": both}, None),
    ]
    for task, given_replies in calls:
        [found] = vlmeval.score(task, given_replies).tasks.values()
        assert (found["signature"], found["metrics"]) == (expected["signature"], expected["metrics"])
    assert expected["metrics"]["match"]["value"] == 0.75

    [gapped] = vlmeval.score(SUMS, [None, *RIGHT[1:]]).tasks.values()
    assert gapped["counts"]["error"] == 1 and gapped["counts"]["ok"] == 19
    with pytest.raises(VlmevalError, match="19 replies for 20"):
        vlmeval.score(SUMS, RIGHT[1:])
    with pytest.raises(VlmevalError, match="order"):
        vlmeval.score("builtin-scenes", RIGHT)
    with pytest.raises(VlmevalError, match="shots"):
        vlmeval.score(SUMS, RIGHT, shots=2)


def test_compare_does_what_the_command_does_and_shows_text_as_text(cli):
    bad = vlmeval.score(SUMS, [*RIGHT[:5], *["0"] * 15], out="bad")
    good = vlmeval.score(SUMS, RIGHT, out="good")
    compared = vlmeval.compare([bad, "good"], labels=["<b>old", "new"], out="python", lang="zh")
    cli("compare", "bad", "good", "--label", "<b>old", "--label", "new", "--out", "cli", "--lang", "zh")
    for name in ("comparison.md", "table.csv", "table.md"):
        assert Path("python", name).read_bytes() == Path("cli", name).read_bytes()
    table = compared.table()
    assert list(table.value) == [0.25, 1] and (table.difference[1], table.verdict[1]) == (0.75, "better")
    page = compared._repr_html_()
    assert "&lt;b&gt;old" in page and "<b>" not in page and "置信区间" in page and "25.0" in repr(compared)

    assert bad.table().query("metric == 'match'").baseline.item() == 1 / 20  # Always the same one of 20 answers.
    assert all(
        text in shown for text in ("25.0%", " 5.0%") for shown in (repr(bad), bad._repr_html_().replace(">", " "))
    )
    vlmeval.score(SUMS, ["1"] * 20, out="bad", overwrite=True)
    with pytest.raises(VlmevalError, match="replaced"):
        vlmeval.compare([bad, good])


def test_class_numbers_are_no_replies_to_named_classes():
    rows = [{"question": "Good?", "answer": "pos"}, {"question": "Bad?", "answer": "neg"}]
    with pytest.raises(vlmeval.VlmevalError, match="numbers"):
        vlmeval.score(rows, [1, 0])


def test_importing_is_light():
    code = "import sys, vlmeval; assert not {'pandas', 'datasets', 'torch', 'matplotlib', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
