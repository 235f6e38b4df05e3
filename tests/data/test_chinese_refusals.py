"""In Chinese a refusal has no English left in it, and the language changes nothing but words."""

import base64
import json
import pickle
import re
from pathlib import Path

import msgspec
import openpyxl
import pytest

import vlmeval
from vlmeval import VlmevalError, catalog
from vlmeval.data.joining import join_predictions
from vlmeval.data.places import at_line, at_sheet
from vlmeval.data.splitting.draws import Rule
from vlmeval.data.splitting.split import split
from vlmeval.data.user_files import file_task
from vlmeval.languages import speaking, tr
from vlmeval.records import content_hash
from vlmeval.remedies import NeedsOptions
from vlmeval.settings import Settings

import making

ASKED = {"question": "问", "answer": "答"}
QUIZ = [["question", "answer"], ["问", "答"]]
YAML = "task: t\ndataset_path: json\ntest_split: train\ndoc_to_target: answer\n"
NO_BASE64 = "A" * 65


def write(name, content):
    """Text, rows of JSONL, or a workbook's sheets by their names."""
    path = Path(name)
    if isinstance(content, list):
        return making.jsonl(path, content)
    if isinstance(content, dict):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in content.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def compiling(path):
    return catalog.resolve([path], Settings())[0]


def joining(path):
    task = compiling(write("task.jsonl", [{"id": name, **ASKED} for name in "ab"]))
    return join_predictions(path, task, task.samples(), Settings())


def splitting(path):
    split([path], 0.5, Path("out"), Rule(0), lambda *_: None)


def english_in(text):
    """Two words in a row, or a word of a place or a list. A flag's value is no word."""
    prose = re.sub(r"--[\w-]+ \S+|^  python .*", "", text, flags=re.MULTILINE)
    return re.findall(r"[A-Za-z]{2,} [a-z]{2,}|\b(?:line|row|item|sheet|cell|more|and|comma)\b", prose)


def refusal(act, path, language):
    """What it says, and the flags that it offers."""
    with speaking(language):
        with pytest.raises(VlmevalError) as raised:
            act(path)
        error = raised.value
        if isinstance(error, NeedsOptions):
            whens = [tr(remedy.when) for remedy in error.remedies]
            return "\n".join([error.cause, *whens]), [remedy.flags for remedy in error.remedies]
        return str(error), []


BAD_FILES = [
    (compiling, "q.jsonl", [{"甲": "1", "answer": "2"}], "q.jsonl 没有 question 列"),
    (compiling, "q.jsonl", [{f"列{n}": "1" for n in range(32)}], "列29, … (+2)。请把"),
    (compiling, "q.csv", "question,answer\n问,答\n又问,\n", "q.csv 第 3 行：答案为空。"),
    (compiling, "q.csv", "question,answer\n问,答,多\n", "第 2 行：表头只有 2 列"),
    (compiling, "q.csv", "question\n问\n又问\n一,二\n", "被逗号分成了 2 个"),
    (compiling, "q.csv", 'question,answer\n"问,答\n', "第 2 行：引号没有闭合"),
    (compiling, "q.csv", "id,question,answer\n1,问,答\n1,问,答\n", "另一处：q.csv 第 2 行"),
    (compiling, "q.csv", "question,A,B,answer\n问,甲,乙,丙\n", "答案 '丙' 不在 2 个选项之中"),
    (compiling, "q.csv", b"question,answer\nIt\x92s,caf\xe9\n", "第 2 行：文本不是有效的 UTF-8"),
    (compiling, "q.csv", "question,answer,答案2\n问,答,另\n", "答案2 列里可能是其他正确答案"),
    (compiling, "q.csv", "question,answer\n问,甲\n问,乙\n", "所有题目的提示都相同"),
    (compiling, "q.jsonl", json.dumps(ASKED) + '\n{"question": "问" "answer"}', "第 2 行：不是有效的 JSON（缺少逗号"),
    (compiling, "q.jsonl", '{"question": "问", "question": "又"}', "键 question 出现了两次"),
    (compiling, "q.json", json.dumps([ASKED, 3]), "q.json 第 2 项：这里应是 JSON 对象"),
    (compiling, "q.jsonl", [ASKED | {"image": "a.png"}], "第 1 行：找不到图片 a.png"),
    (compiling, "q.jsonl", [ASKED | {"video": "a.mp4"}], "video 列里是视频或音频"),
    (compiling, "q.jsonl", [{"messages": [{"role": "user", "content": "问", "mood": 1}]}], "含义不明的键 mood"),
    (compiling, "q.parquet", "question,answer\n", "没有 Parquet 标记"),
    (compiling, "q.xlsx", "question,answer\n", "不是 zip 格式"),
    (compiling, "q.xlsx", {"一": QUIZ, "二": QUIZ}, "一（表头在第 1 行）、二（表头在第 1 行）"),
    (compiling, "q.xlsx", {"一": [*QUIZ, ["又问"]], "二": []}, "q.xlsx 工作表 一 第 3 行：答案为空"),
    (compiling, "q.xlsx", {"一": [*QUIZ, ["又问", "=1+1"]]}, "工作表 一 单元格 B3：公式没有保存计算结果"),
    (compiling, "q.xlsx", {"一": [*QUIZ, ["又问", "#N/A"]]}, "单元格 B3：内容是错误值 #N/A"),
    (compiling, "t.yaml", "task: t\ndoc_to_text: Q: {{question}}\n", "第 2 行：不是有效的 YAML（这里不能"),
    (compiling, "t.yaml", YAML + "num_fewshot: 五\n", "t.yaml：num_fewshot 必须是非负整数"),
    (compiling, "t.yaml", YAML + "include: lost.yaml\n", "无法读取 lost.yaml：文件或目录不存在"),
    (joining, "p.jsonl", [{"id": "a", "甲": "答"}], "如果 甲 列是模型的回答"),
    (joining, "p.jsonl", [{"id": "x", "prediction": "答"}], "文件里的 id 是 x；任务的是 a、b。"),
    (joining, "p.jsonl", [{"id": "a", "prediction": "答"}] * 2, "第 2 行：id a 重复了"),
    (splitting, "t.csv", "text\n文\n", "转成 JSONL"),
    (splitting, "t.jsonl", [{"text": "文"}] * 3, "很多数据的图片或第一个问题相同"),
    (splitting, "t.jsonl", [{"text": "文", "image": "a.png"}], "t.jsonl 第 1 行：找不到图片"),
    (splitting, "t.jsonl", '{\n"text": "文"\n}\n', "t.jsonl 第 1 行：这不是一条完整的数据"),
]


@pytest.mark.parametrize(("act", "name", "content", "cause"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_refusal_names_its_cause_in_chinese_and_offers_the_same_commands(act, name, content, cause):
    path = write(name, content)
    (english, offered), (chinese, offered_in_chinese) = (refusal(act, path, language) for language in ("en", "zh"))
    assert cause in chinese
    assert english_in(english) and not english_in(chinese)
    assert offered == offered_in_chinese
    flags = re.compile(r"--[a-z-]+|^  python .*", re.MULTILINE)
    assert flags.findall(english) == flags.findall(chinese)


def in_both_languages(act):
    return [speaking(language)(act)() for language in ("en", "zh")]


def encoded(colour):
    return base64.b64encode(making.png(colour)).decode()


@pytest.mark.parametrize(
    ("name", "content", "metric"),
    [
        ("q.jsonl", [ASKED | {"image": cell} for cell in (encoded("red"), NO_BASE64)], None),
        ("q.jsonl", [{"image": encoded(colour), "caption": "一面墙"} for colour in ("red", "red", "blue")], None),
        ("q.csv", "question,A,B,answer,\n问,甲,乙,A,旁注\n", "loss"),
        ("q.jsonl", [{"question": "问", **{f"列{n}": "1" for n in range(32)}}], "match"),
        ("q.xlsx", {"题": QUIZ} | {f"表{n}": [["备忘"]] for n in range(7)}, None),
    ],
    ids=["unreadable picture", "captions", "unfit metric", "no answers", "other sheets"],
)
def test_a_good_file_gives_the_same_task_in_both_languages(name, content, metric):
    path = write(name, content)

    def stored():
        task = file_task(path, Settings(metric=metric))
        samples = [(one.id, content_hash(one), [picture.name for picture in one.pictures]) for one in task.samples()]
        return task.name, task.summary, task.columns, samples, msgspec.json.encode(task.notes)

    english, chinese = in_both_languages(stored)
    assert english == chinese
    with speaking("zh"):
        assert not english_in("\n".join(map(tr, file_task(path, Settings(metric=metric)).notes)))


def test_a_run_has_the_same_signature_and_notices_in_both_languages():
    questions = write("q.jsonl", [ASKED | {"image": cell} for cell in (encoded("red"), NO_BASE64)])
    replies = write("p.jsonl", [{"id": number, "prediction": "答"} for number in range(9)])
    english, chinese = (
        vlmeval.score(questions, replies, lang=language, out=language).tasks["q"] for language in ("en", "zh")
    )
    assert english["signature"] and english == chinese


def test_split_writes_the_same_files_and_speaks_chinese(cli):
    path = write("t.jsonl", "".join(f'{{"text": "第 {number} 篇"}}\n' for number in range(20)) + "坏\n")
    _, chinese = (cli("split", path, "--hold-out", 5, "--out", one, "--lang", one) for one in ("en", "zh"))
    for part in ("t_train.jsonl", "t_held_out.jsonl"):
        assert Path("en", part).read_bytes() == Path("zh", part).read_bytes()
    assert "读取 t.jsonl" in chinese.err and "t.jsonl第21行" in "".join(chinese.said.split())
    assert not english_in(re.sub("  vlmeval .*", "", chinese.out + chinese.err))


def test_a_place_reaches_another_process_whole():
    place = pickle.loads(pickle.dumps(at_line(at_sheet("{q}.xlsx", "一"), 4)))
    assert in_both_languages(lambda: f"{place}") == ["{q}.xlsx, sheet 一, line 4", "{q}.xlsx 工作表 一 第 4 行"]
    assert place == "{q}.xlsx, sheet 一, line 4"
