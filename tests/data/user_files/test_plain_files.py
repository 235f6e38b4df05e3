"""Stray quotes, OCR lists, pictures' paths, `.txt` files, and columns that would not be used."""

import csv
import json
from pathlib import Path

import pytest

from vlmeval import VlmevalError
from vlmeval.data.user_files import file_task
from vlmeval.remedies import NeedsOptions
from vlmeval.settings import Settings

import making


def compiled(name, content, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content, encoding="utf-8")
    return file_task(Path(name), Settings(**options))


def prompts(task):
    return [sample.prompt for sample in task.samples()]


def draw(*names, colour="red"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(making.png(colour))


@pytest.mark.parametrize("between", [0, 1, 20])
def test_a_stray_quote_swallows_no_rows(between):
    asked = ["First?", '"To be: who wrote it?', *(f"Row {n}?" for n in range(between)), 'How long is 10"', "Last?"]
    lines = ["question\tanswer", *(f"{question}\tx" for question in asked)]
    assert prompts(compiled("q.tsv", "\n".join(lines))) == asked
    with pytest.raises(VlmevalError, match=r"line 3: .*quotation mark"):
        compiled("q.csv", "\n".join(lines).replace("\t", ","))
    with pytest.raises(VlmevalError, match=r"line 3: .*quotation mark"):
        compiled("q.tsv", "\n".join([*lines, '"Quoted ""well"""\tx']))


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("asked", [["Well, then\nwhy?"], ["def f():\n\treturn 1\n\tpass"], ["1,2\n3", "Two\nlines"]])
def test_a_cell_may_have_several_lines(asked, separator):
    with open("q.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("question", "answer"), *((one, "x") for one in asked)])
    assert prompts(file_task(Path("q.csv"), Settings())) == asked


def box(words, x, y):
    return {"transcription": words, "points": [[x, y], [x + 40, y], [x + 40, y + 10], [x, y + 10]], "difficult": False}


def test_paddles_boxes_are_read_in_order_without_the_illegible():
    draw("signs/a.png", "signs/b.png", "signs/c.png")
    boxes = {"a": [box("出口", 0, 30), box("EXIT", 50, 0), box("###", 0, 15), box("NO", 0, 2)], "b": [box("*", 0, 0)]}
    lines = [f"signs/{name}.png\t{json.dumps(boxes.get(name, []))}\n" for name in "abc"]
    task = compiled("signs/Label.txt", "".join(lines))  # PPOCRLabel's paths open with the file's own folder.
    assert (task.scorer.name, [sample.references for sample in task.samples()]) == ("cer", [("NO EXIT\n出口",)])
    assert "2 pictures" in str(task.notes[0]) and "legible" in str(task.notes[0])
    with pytest.raises(VlmevalError, match=r"line 2: .*boxes.*JSON"):
        compiled("signs/Label.txt", lines[0] + lines[0][:-9])


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_an_ocr_list_that_a_spreadsheet_saved(quoting):
    draw("a.png")
    with open("labels.txt", "w", newline="", encoding="utf-8") as file:
        lines = [("a.png", cell) for cell in ('say "hi"', json.dumps([box("EXIT", 0, 0)]), "STOP")]
        csv.writer(file, delimiter="\t", quoting=quoting).writerows(lines)
    samples = file_task(Path("labels.txt"), Settings()).samples()
    assert [sample.references[0] for sample in samples] == ['say "hi"', "EXIT", "STOP"]


def about(*pictures):
    return "image,question,answer\n" + "".join(f"{name},Colour?,red\n" for name in pictures)


@pytest.mark.parametrize(
    ("stored", "written"),
    [("repo/data/img/a.png", "data/img/a.png"), ("img/a.png", "./img/a.png"), ("repo/data/images/a.png", "a.png")],
)
def test_a_path_may_start_elsewhere(stored, written):
    draw(stored)
    [sample] = compiled("repo/data/q.csv", about(written)).samples()
    assert sample.pictures[0].read() == making.png("red")


def test_no_namesake_stands_in_for_a_picture():
    draw("val/img/a.png", "val/images/c.png", "val/images/copy.png", "copy.png")
    draw("img/a.png", "img/b.png", "c.png", colour="blue")
    assert len(list(compiled("val/q.csv", about("copy.png")).samples())) == 1
    assert next(iter(compiled("val/q.csv", about("img/a.png")).samples())).pictures[0].read() == making.png("red")
    for pictures, cause in (
        ("img/a.png img/b.png", "is missing"),
        ("img/b.png img/a.png", "may be"),
        ("c.png", "may be"),
    ):
        with pytest.raises(VlmevalError, match=cause):
            compiled("val/q.csv", about(*pictures.split()))


@pytest.mark.parametrize(
    ("between", "asked"),
    [
        ("\n", ["How do owls hunt?", "Name two lakes.", "Your favourite season"]),
        ("\n\n", ["你有什么特长？", "请用Python写一个排序函数", "推荐一些美食"]),
        ("\n\n", ["Translate this.\nGood day.\nGood night.", "Tom has a cat.\nIt is grey.\nWhat has Tom?"]),
    ],
)
def test_prompts_in_a_text_file(between, asked):
    task = compiled("a.txt", between.join(asked))
    assert (task.method, prompts(task)) == ("generate", asked)
    assert compiled("a.txt", between.join(asked), columns={"text": "text"}).method == "perplexity"


@pytest.mark.parametrize(
    "content",
    [
        "The ferry left at nine, and\nnobody saw it go. Why?\nNobody was awake.",
        "Is it open?\nYes, until six.\nIs it free?\nOn Sundays.",
        "Is it open?\nYes, until six.\n\nWhat does it cost?\nNothing.",
        "床前明月光\n疑是地上霜\n举头望明月\n低头思故乡",
        "\tEach paragraph is indented.\n\tSo is this one.",
        "[1] A note.\n{braces} too.",
    ],
)
def test_a_document_has_a_perplexity(content):
    assert compiled("a.txt", content).method == "perplexity"


@pytest.mark.parametrize(
    ("name", "content"), [("prompts.txt", "A poem on rain\nA joke"), ("a.txt", "Why?\nHow?\nA poem\nA joke")]
)
def test_an_unclear_text_file_is_asked_about(cli, name, content):
    Path(name).write_text(content, encoding="utf-8")
    as_prompts, as_text = cli("tasks", name).commands
    assert "method generate" in cli(*as_prompts).said and "method perplexity" in cli(*as_text).said
    assert prompts(compiled(name, content, columns={"question": "text"})) == content.split("\n")


def test_a_table_saved_as_text_is_no_document():
    for content in ("问题\t答案\nWhy?\tSo\n", '{"question": "Why?", "answer": "So"}\n'):
        assert [(one.prompt, *one.references) for one in compiled("q.txt", content).samples()] == [("Why?", "So")]
    for content in ("A fine film\t1\nA dull film\t0\n", "a.png EXIT\nb.png STOP\n", "Signs\na.png,EXIT\nb.png,STOP"):
        with pytest.raises(VlmevalError, match="a table with no header"):
            compiled("q.txt", content)


def test_questions_about_pictures_are_no_ocr_list():
    with pytest.raises(VlmevalError, match="has questions, but no header"):
        compiled("count.txt", "a.png\tIs there a cat? Please answer yes or no.\tYes\n")


def rows(**columns):
    asked = {"question": ["Who has it?", "Who lost it?"], "answer": ["Ann", "Bob"]} | columns
    return "".join(json.dumps({name: cells[at] for name, cells in asked.items()}) + "\n" for at in range(2))


def test_notes_are_listed_and_no_warning():
    notes = {
        "source": ["A book of riddles"] * 2,
        "language": ["en", "en"],
        "explanation": ["She found it first.", "He was careless."],
        "doc": ["D-1", "D-2"],
        "prompt": ["Who has it?", "Who lost it?"],
        "spellings": [["Ann", "Anna"], ["Bob", "Rob"]],
        "备注": ["见 a.png", ""],
        "comment": ["See b.mp4", ""],
    }
    task = compiled("q.jsonl", rows(**notes))
    assert not task.notes and [name for name, use in task.columns.items() if use == "not used"] == list(notes)


def references(task):
    return [sample.references for sample in task.samples()]


@pytest.mark.parametrize("name", ["其他答案", "其它答案", "可接受答案", "alt_answer", "Aliases"])
def test_a_column_of_other_right_answers(name):
    lines = ["Q1,西红柿,番茄、洋柿子", "Q2,car,auto|motorcar", "Q3,红、黄,红色、黄色", "Q4,2,", "Q5,3,无"]
    wanted = [("西红柿", "番茄", "洋柿子"), ("car", "auto", "motorcar"), ("红、黄", "红色、黄色"), ("2",), ("3",)]
    assert references(compiled("q.csv", "\n".join([f"问题,答案,{name}", *lines]))) == wanted


@pytest.mark.parametrize(
    "header", ["answer,answer2,answer3", "answer,answer_2,answer_3", "答案1,答案2,答案3", "答案,备选答案,别名"]
)
def test_answers_that_may_be_alternatives_or_blanks_are_asked_about(header):
    content = f"question,{header}\nQ1,a,b,c\nQ2,d,e,\n"
    with pytest.raises(NeedsOptions, match="other right answers") as refused:
        compiled("q.csv", content)
    any_one, all_of_them, without = (compiled("q.csv", content, **one.options) for one in refused.value.remedies)
    assert references(any_one) == references(all_of_them) == [("a", "b", "c"), ("d", "e")]
    assert any_one.scorer.name != all_of_them.scorer.name == "keywords"
    assert without.columns[header.split(",")[1]] == "not used"


STORIES = ["Ann has the key.", "Bob lost the key."]


@pytest.mark.parametrize(
    ("columns", "shown"),
    [
        ({"Context": STORIES}, "| Ann has the key. | Who has it?"),
        ({"阅读材料": ["钥匙在安那里。"] * 2}, "| 钥匙在安那里。 | Who has it?"),
        ({"question": ["Who?"] * 2, "snippet": STORIES}, "| Ann has the key. | Who?"),
        ({"system_message": ["Be brief."] * 2}, "system: Be brief."),
        ({"prompt": STORIES}, "| Ann has the key."),
        ({"people": [["Ann", "Bob"]] * 2}, "continuations ' Ann', ' Bob'"),
        ({"备选项": ["Ann|Bob"] * 2}, "continuations ' Ann', ' Bob'"),
        ({"alternatives": [["Ann", "Bob"]] * 2}, "continuations ' Ann', ' Bob'"),
        ({"option1": ["Ann"] * 2, "option2": ["Bob"] * 2}, "continuations ' Ann', ' Bob'"),
        ({"ground_truth": ["Eve", "Bob"]}, "answer Eve"),
        ({"screen shot": ["a.png"] * 2}, "[picture]"),
        ({"answer1": ["Ann"] * 2, "answer2": ["Bob"] * 2}, "continuations ' Ann', ' Bob'"),
        ({"screen shot": ["lost.png"] * 2}, None),
        ({"A": ["Ann"] * 2, "B": ["Bob"] * 2, "其他答案": ["B", "A"]}, None),
        ({"image_id": [17, 18]}, None),
        ({"video_name": ["a", "b"]}, None),
    ],
)
def test_a_column_that_may_change_the_meaning_is_refused_with_commands_that_work(cli, columns, shown):
    draw("a.png")
    Path("q.jsonl").write_text(rows(**columns), encoding="utf-8")
    refused = cli("tasks", "q.jsonl")
    *using, without = refused.commands
    assert refused.status == 2 and "(not used)" in cli(*without).said
    assert shown in cli(*using[0]).said if shown else not using
