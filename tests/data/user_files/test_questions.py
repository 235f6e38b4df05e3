import base64
import contextlib
import io
import json
from pathlib import Path

import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlmeval import VlmevalError
from vlmeval.data import csv_tables, tables
from vlmeval.data.user_files import file_task
from vlmeval.settings import Settings

import making

CLEAN = 'id,question,answer,category\n1,"天空, 是什么颜色？",蓝色,自然\n2,Agent?,007,NA\n3,"Two\nlines",None,NA\n'
EXPECTED = [
    ("1", "天空, 是什么颜色？", ("蓝色",), "自然"),
    ("2", "Agent?", ("007",), "NA"),
    ("3", "Two\nlines", ("None",), "NA"),
]
ROWS = [
    {"id": id, "question": question, "answer": answer[0], "category": category}
    for id, question, answer, category in EXPECTED
]


def read(content, name="q.csv", **options):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(file_task(Path(name), Settings(**options)).samples())


def plain(samples):
    return [(sample.id, sample.prompt, sample.references, sample.categories["category"]) for sample in samples]


def refusal(content, name="q.csv", **options):
    with pytest.raises(VlmevalError) as error:
        read(content, name, **options)
    return str(error.value)


def separated(separator):
    return CLEAN.replace(",", separator).replace(f"天空{separator}", "天空,")


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r")),
        *map(separated, (";", "\t", ", ")),
        "sep=;\n" + separated(";"),
        'My "quiz, autumn\n,,,\n' + CLEAN + "\n,,,\n  \n",
        CLEAN.replace("id,question,answer,category", " ID ,Question ,ANSWER,Category,"),
        CLEAN.replace("id,question,answer,category", "编号,问题,答案,类别"),
    ],
)
def test_a_csv_as_people_save_it(content):
    assert plain(read(content)) == EXPECTED


def test_every_format_gives_the_same_items():
    frame = pandas.DataFrame(ROWS)
    frame.to_excel("q.xlsx", index=False, startrow=2, startcol=1)
    frame.to_parquet("q.parquet")
    frame.to_csv("q.tsv", sep="\t", index=False)
    making.jsonl(Path("q.jsonl"), ROWS)
    for name in ("q.xlsx", "q.parquet", "q.tsv", "q.jsonl"):
        assert plain(read(None, name)) == EXPECTED, name
    for value in (ROWS, {"version": 1, "data": ROWS}):
        assert plain(read(json.dumps(value, indent=2), "q.JSON")) == EXPECTED
    assert read('{"question": "Price?", "answer": 1.10}', "q.jsonl")[0].references == ("1.10",)


def test_a_workbooks_cells_are_read_as_they_show():
    book = openpyxl.Workbook()
    for row in (["question", "answer", "category"], ["a", 7, "merged"], ["b", 0.45], ["c", 3.0]):
        book.active.append(row)
    book.active["B2"].number_format, book.active["B3"].number_format = "000", "0%"
    book.active.merge_cells("C2:C4")
    book.create_sheet("notes", 0).append(["nothing here"])
    book.save("q.xlsx")
    assert [row[2:] for row in plain(read(None, "q.xlsx"))] == [((answer,), "merged") for answer in ("007", "45%", "3")]


def test_options_name_columns_and_add_a_prompt():
    content = "query,gold,answer,lang\nWhy?,So,ignored,en\n"
    [sample] = read(content, columns={"question": "Query", "answer": "gold"}, categories=("lang",), prompt="Be brief.")
    assert (sample.prompt, sample.references, sample.categories) == ("Why?\nBe brief.", ("So",), {"lang": "en"})
    assert read("question,answer\nWhy?,So\n", prompt="Q: {question} {braces}")[0].prompt == "Q: Why? {braces}"
    said = refusal("提问内容,answer\nQ,a\n")
    assert "提问内容, answer" in said and "--column question=NAME" in said


@pytest.mark.parametrize(
    ("answers", "stated"), [("B,A", None), ("NA,None", None), ("(b),None", None), ("1,0", None), ("2,1", "index1")]
)
def test_gold_as_a_letter_a_text_or_a_number(answers, stated):
    content = "question,A,B,C,D,answer\n" + "".join(f"Q,None,NA,null,007,{answer}\n" for answer in answers.split(","))
    samples = read(content, gold=stated)
    assert [sample.gold for sample in samples] == [1, 0] and samples[0].choices == ("None", "NA", "null", "007")


def test_an_ambiguous_gold_is_not_guessed():
    assert "line 2: the answer '1' is ambiguous" in refusal("question,choices,answer\nQ,cat|dog,1\n")
    assert "--gold text" in refusal('question,choices,answer\nBlood?,"[""B"", ""A""]",A\n')
    assert read("question,choices,answer\nQ,cat|dog,1\n", gold="index0")[0].gold == 1


def test_problems_are_listed_together_with_their_lines(cli):
    Path("q.csv").write_text(
        "id,question,A,B,answer,image\n1,Q,x,y,A,\n1,Q,x,y,A,\n2,Q,x,y,E,\n3,Q,x,y,A,gone.png\n4,,x,y,A,\n",
        encoding="utf-8",
    )
    outcome = cli("run", "no-such-model.pth", "q.csv")  # The data is checked first.
    assert outcome.status == 2
    for problem in (
        "line 3: the id 1 is a duplicate",
        "line 4: the answer 'E' is none",
        "line 5: the picture gone.png",
        "line 6: the question is empty",
    ):
        assert f"q.csv, {problem}" in outcome.said


def test_damaged_files_are_refused_with_the_cause(monkeypatch):
    assert "line 2: 3 cells under 2 columns" in refusal("question,answer\nOne, two,three\n")
    assert "line 2: a quotation mark" in refusal('question,answer\n"Open,a\nNext,b\n')
    assert "line 2: this is not valid JSON" in refusal('{"question": "a", "answer": "b"}\n{"question": \n', "q.jsonl")
    assert "Save the file as UTF-8" in refusal("question,answer\nこんにちは、元気ですか,はい\n".encode("shift_jis"))
    assert "nested more than" in refusal("[" * 100_000, "q.json")
    assert "no rows" in refusal("") and "no rows" in refusal("question,answer\n")
    monkeypatch.setattr(csv_tables, "MAX_CELL", 50)
    assert "more than 50 characters" in refusal("question,answer\n" + "x" * 51 + ",a\n")


def test_pictures_are_found_beside_the_file(tmp_path):
    (tmp_path / "data/照片").mkdir(parents=True)
    (tmp_path / "data/照片/a.png").write_bytes(making.png())
    [sample] = read("question,answer,images\n<image> or <image>?,x,照片\\a.png|照片/a.png\n", "data/q.csv")
    assert [picture.read() for picture in sample.pictures] == [making.png()] * 2
    assert "1 <image> for 2 pictures" in refusal(
        "question,answer,images\n<image>?,x,照片/a.png|照片/a.png\n", "data/q.csv"
    )
    [crop] = read('照片/a.png\t"你好\tbook\n', "data/labels.tsv")
    assert (crop.references, crop.categories, "文字" in crop.prompt) == (('"你好',), {"category": "book"}, True)


def test_vlmevalkit_tsv_with_rotations():
    image = base64.b64encode(making.png()).decode()
    content = (
        f"index\tquestion\thint\tA\tB\tC\tanswer\timage\n7\tQ\tH\tx\ty\t\tA\t{image}\n1000007\tQ\tH\ty\tx\t\tB\t7\n"
    )
    first, second = read(content, "kit.tsv")
    assert first.prompt.startswith("Hint: H\nQ\nA. x\nB. y\n") and (first.gold, second.gold) == (0, 1)
    assert first.group == second.group and second.pictures[0].read() == making.png()


def test_text_files_are_documents():
    assert [sample.prompt for sample in read("One.\r\nTwo.\r\n\r\n三。".encode("gbk"), "book.txt")] == [
        "One.\nTwo.",
        "三。",
    ]
    assert file_task(making.jsonl(Path("p.jsonl"), [{"text": " a "}]), Settings()).method == "text_loss"


@pytest.mark.parametrize("opening", ["a.png", "a.bmp", "a.TIF", "a.webp", "\na.png"])
def test_a_text_file_of_pictures_and_their_labels_is_no_document(opening):
    Path(opening.strip()).write_bytes(making.png())
    Path("labels.txt").write_text(f"{opening}\tEXIT\n", encoding="utf-8")
    task = file_task(Path("labels.txt"), Settings())
    assert task.scorer.name == "cer"
    assert [sample.references for sample in task.samples()] == [("EXIT",)]


CELLS = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "path", "answer"]), inner),
    max_leaves=5,
)
NAMES = st.sampled_from(["id", "question", "answer", "answers", "choices", "A", "B", "image", "category", "text"])
PIECES = st.sampled_from([*',;\t"\n\r[]{}|\0\\', "question", "answer", "choices", "image", "index", "A", "1", "猫"])
CONTENTS = st.one_of(
    st.binary(max_size=60),
    st.lists(PIECES, max_size=40).map(lambda pieces: ("question,answer,choices\n" + "".join(pieces)).encode()),
    st.lists(PIECES, max_size=40).map(lambda pieces: "".join(pieces).encode()),
    st.lists(
        st.fixed_dictionaries({"question": CELLS | st.just("Q"), "answer": CELLS | st.just("A")}).flatmap(
            lambda row: st.dictionaries(NAMES, CELLS).map(row.__or__)
        ),
        max_size=3,
    ).map(lambda rows: json.dumps(rows).encode()),
)


@settings(max_examples=1500)
@given(CONTENTS, st.sampled_from([".csv", ".csv", ".json", ".json", *tables.SUFFIXES]))
def test_any_file_is_read_or_refused(content, suffix):
    with contextlib.suppress(VlmevalError):
        assert all(isinstance(sample.prompt, str) and sample.prompt for sample in read(content, "any" + suffix))


@given(
    st.lists(
        st.text(st.sampled_from('ab猫,;"\n\t '), min_size=1).map(lambda text: f"<{text}>"), min_size=1, max_size=4
    ),
    st.sampled_from(",;\t"),
)
def test_cells_come_back_as_written(texts, separator):
    buffer = io.StringIO()
    pandas.DataFrame({"question": texts, "answer": texts}).to_csv(buffer, sep=separator, index=False)
    assert [(sample.prompt, *sample.references) for sample in read(buffer.getvalue())] == [
        (text, text) for text in texts
    ]
