import csv
import json
from pathlib import Path

import openpyxl
import pytest

from vlmeval import VlmevalError
from vlmeval.data.decoding import decode, encoding_of
from vlmeval.data.tables import read_file

EXPECTED = (
    *("id", "question", "answer", "choices", "image", "hint", "text", "category", "label", "prompt", "input", "output"),
    *("conversations", "messages", "chosen", "rejected", "题目", "题干", "答案", "题型", "难度"),
)
TURNS = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "好"}]
SHARED_TURNS = [{"from": "human", "value": "你好"}, {"from": "gpt", "value": "好"}]


def cells(content, name="q.csv"):
    Path(name).write_text(content, encoding="utf-8")
    return [row.cells for row in read_file(Path(name), EXPECTED, sheet="ignored").rows]


def refusal(content, name="q.csv"):
    with pytest.raises(VlmevalError) as error:
        cells(content, name)
    return str(error.value)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    ("titles", "table"),
    [
        ("", "question,A,B,C,D,answer\nq0,a,b,c,d,A\nWhich tag?,text,image,id,hint,B"),
        ("", "question,A,B,C,D,key\nWhich tag?,text,image,id,hint,B"),
        ("", "stem,A,B,C,D,key\nWhich tag?,text,image,id,hint,B"),
        ("", "question,answer\ninput,output\nq,a"),
        ("", "question,answer,note\ninput,output,label"),
        ("", "review,sentiment\ngood,yes\ntext,no"),
        ("", "prompt\ntext\ninput"),
        ("Shop reviews\n\n", "review,sentiment\ngood,yes\nbad,label"),
        ("题目\n", "题目,答案\nq,a"),
        ("Quiz\nauthor,me\n", "question,answer\nq,a"),
        ("Quiz,autumn,2024\n", "question,answer,note\nq,a,n"),
        ("题型,单选\n", "题目,答案\nq,a"),
        ("题型,单选,难度,易\n", "question,A,B,C,D,answer\nq,a,b,c,d,A"),
        ("题干,答案\n", "question,answer\nq,a"),
        ("My corpus\n", "text\none\ntwo"),
        ("My corpus\n", "text,source\none,web"),
    ],
)
def test_the_header_is_below_titles_and_above_data(titles, table, suffix):
    path = Path("q").with_suffix(suffix)
    if suffix == ".csv":
        path.write_text(titles + table, encoding="utf-8")
    else:
        book = openpyxl.Workbook()
        for row in csv.reader((titles + table).split("\n")):
            book.active.append(row)
        book.save(path)
    assert [row.cells for row in read_file(path, EXPECTED).rows] == list(csv.DictReader(table.split("\n")))


def test_names_in_a_cell_do_not_choose_the_separator():
    [row] = cells("question,choices,answer\nWhich?,a|text|image|id|hint|label|b,B\n")
    assert row["choices"] == "a|text|image|id|hint|label|b"


@pytest.mark.parametrize("separator", ",;\t")
def test_unknown_columns_come_back_whatever_separates_them(separator):
    assert cells("review,sentiment\ngood,yes\n".replace(",", separator)) == [{"review": "good", "sentiment": "yes"}]


def test_no_cell_vanishes_under_an_empty_or_repeated_name():
    assert cells(",question,note,note,\n0,q1,a,b,\n1,q2,c,d,stray\n") == [
        {"(column A)": "0", "question": "q1", "note (column C)": "a", "note": "b"},
        {"(column A)": "1", "question": "q2", "note (column C)": "c", "note": "d", "(column E)": "stray"},
    ]
    assert "line 1: the column answer is there twice" in refusal("question,answer,Answer\nq,a,b\n")


def test_prompts_with_unquoted_commas():
    assert "line 3: the only column is prompt, but a comma splits" in refusal("prompt\nHi\nCompare, text, image\n")
    assert "has no header row" in refusal("Hi there\nHello\nWell, why not\n")
    assert cells('prompt\n"Well, why"\n你好，世界\n') == [{"prompt": "Well, why"}, {"prompt": "你好，世界"}]


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": TURNS},
        {"dialogue": TURNS},
        {"dialogue": SHARED_TURNS},
        {"chosen": TURNS, "rejected": TURNS},
        {"Prompt": "q", "documents": [{"id": "a", "text": "b"}]},
        {"choices": [{"text": "a"}, {"text": "b"}]},
    ],
)
def test_a_file_of_one_row(row):
    assert cells(json.dumps(row), "q.jsonl") == [row]


@pytest.mark.parametrize(
    ("beside", "key", "row"),
    [
        ({}, "conversations", {"conversations": TURNS}),
        ({}, "conversations", {"turns": SHARED_TURNS}),
        ({"version": 1}, "data", {"review": "good"}),
        ({"version": 1}, "data", {"messages": TURNS}),
        ({"category": "maths"}, "data", {"question": "q", "answer": "a"}),
    ],
)
def test_a_wrapper_holds_the_rows(beside, key, row):
    assert cells(json.dumps({**beside, key: [row, row]}), "q.json") == [row, row]


def test_a_corpus_that_holds_replacement_characters_is_still_utf8():
    assert encoding_of("caf\ufffd cr\ufffdme br\ufffdl\ufffde\n".encode()) == "utf-8"


@pytest.mark.parametrize("word", ["élève", "It’s", "Müller"])
def test_a_western_file_is_not_taken_for_gbk(word):
    text = f"question,answer\n{word},A\n"
    with pytest.raises(VlmevalError, match=r"line 2.*UTF-8"):
        decode("q.csv", text.encode("cp1252"))


@pytest.mark.parametrize("text", ["q,a\n∑∫√≠,±\n", "问,答\n猫,狗\n", "q,a\nÃ©Ã¨,Â\n"])
def test_utf8_that_is_valid_gbk_too_is_utf8(text):
    assert decode("q.csv", text.encode()) == (text, "")


def test_utf16_whose_byte_order_does_not_show_is_refused():
    with pytest.raises(VlmevalError, match="UTF-8"):
        decode("q.txt", "一个人在桥上走。".encode("utf-16-le"))


def test_utf8_that_lost_a_byte_is_not_taken_for_gbk():
    content = '{"question": "对比报告", "answer": "不在任务中"}\n'.encode()
    for at in (at for at, byte in enumerate(content) if byte > 127):
        with pytest.raises(VlmevalError, match="line 1"):
            decode("q.jsonl", content[:at] + content[at + 1 :])
