"""The shapes in which users keep their files, and what becomes of each column."""

import json
import re
from pathlib import Path

import pandas
import pytest
from PIL import Image

import vlmeval
from vlmeval import VlmevalError, catalog
from vlmeval.data import user_files
from vlmeval.records import Message
from vlmeval.scoring.file_metrics import DEFAULT
from vlmeval.settings import Settings

import making
from harness import scored, values
from serving import chat_server


def compiled(content, name=None, **options):
    """From CSV text, or from rows for JSONL."""
    if isinstance(content, str):
        path = Path(name or "q.csv")
        path.write_text(content, encoding="utf-8")
    else:
        path = making.jsonl(Path(name or "q.jsonl"), content)
    [task] = catalog.resolve([path], Settings(**options))
    return task


def first(content, **options):
    return next(iter(compiled(content, **options).samples()))


def refusal(content, **options):
    with pytest.raises(VlmevalError) as error:
        compiled(content, **options)
    return str(error.value)


def notes(task):
    return " ".join(map(str, task.notes))


def chat(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


TWO_TURNS = (Message("system", "S"), *(Message(turn["role"], turn["content"]) for turn in chat("a", "b", "c", " d")))
SHAREGPT = [
    {"from": who, "value": turn.text} for who, turn in zip(["system", *["human", "gpt"] * 2], TWO_TURNS, strict=True)
]


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [{"role": "system", "content": "S"}, *chat("a", "b", "c", " d")]},
        {"messages": json.dumps(chat("a", "b", "c", " d")), "system": "S"},
        {"messages": chat([{"type": "text", "text": "a"}], "b", "c", " d"), "system": "S"},
        {"id": 7, "conversations": SHAREGPT},
        {"instruction": "c", "input": "", "output": " d", "system": "S", "history": [["a", "b"]]},
    ],
)
def test_a_training_row_has_a_loss_and_can_be_continued(row):
    task = compiled([row])
    assert (task.method, next(iter(task.samples())).conversation.turns, task.notes) == ("loss", TWO_TURNS, ())
    for options in ({"method": "generate"}, {"metric": "contains"}):
        sample = first([row], **options)
        assert (sample.conversation.turns, sample.references) == (TWO_TURNS[:-1], ("d",))


def test_a_flat_file_has_a_loss_when_asked():
    sample = first("prompt,response\nQ,a|b\n", metric="loss")
    assert sample.conversation.turns == (Message("user", "Q"), Message("assistant", "a|b"))


def test_llavas_pictures_go_to_their_marks():
    for name in ("red", "blue"):
        Path(f"{name}.png").write_bytes(making.png(name))
    turns = first(
        [{"image": ["red.png", "blue.png"], "conversations": chat("<image>", "a", "<image>", "b")}]
    ).conversation.turns
    assert [[picture.name for picture in turn.pictures] for turn in turns] == [["red.png"], [], ["blue.png"], []]
    assert first([{"image": "red.png", "conversations": chat("Q", "a")}]).conversation.turns[0].pictures
    assert "1 <image> for 2 pictures" in refusal([{"image": ["red.png"] * 2, "conversations": chat("<image>", "a")}])


@pytest.mark.parametrize(
    ("turns", "message"),
    [
        ("hello", "must be a list of turns"),
        ([{"role": "narrator", "content": "x"}], "the role 'narrator'"),
        ([{"role": "user", "text": "x"}], "has no content, only role, text"),
        (chat("Q"), "no reply of the assistant's"),
        ([*chat("Q"), {"role": "assistant", "tool_calls": "add(1)"}], "a tool call must be like"),
    ],
)
def test_a_faulty_conversation_is_refused_with_its_line(turns, message):
    said = refusal([{"messages": chat("Q", "a")}, {"messages": turns}])
    assert "q.jsonl, line 2" in said and message in said


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "Q", "chosen": "a", "rejected": "b"},
        {"chosen": chat("Q", "a"), "rejected": chat("Q", "b")},
        {"prompt": chat("Q"), "chosen": chat("Q", "a")[1:], "rejected": chat("Q", "b")[1:]},
        {"conversations": [{"from": "human", "value": "Q"}]}
        | {"chosen": {"from": "gpt", "value": "a"}, "rejected": {"from": "gpt", "value": "b"}},
    ],
)
def test_preference_pairs(row):
    read = first([row, row]).conversation
    assert (read.turns, read.endings) == (
        (Message("user", "Q"),),
        ((Message("assistant", "a"),), (Message("assistant", "b"),)),
    )
    assert "must answer one question" in refusal([{"chosen": chat("Q", "a"), "rejected": chat("Other", "b")}])


def test_a_large_training_file_is_read_only_as_far_as_the_limit(llm, monkeypatch):
    monkeypatch.setattr(user_files, "LARGE", 100)
    for name, row in (("chat", {"messages": chat("Q", "a")}), ("text", {"text": "Some text."})):
        path = making.jsonl(Path(f"{name}.jsonl"), [row] * 20)
        path.write_bytes(path.read_bytes() + b"{damaged\n")
        entry = vlmeval.evaluate(llm, path, limit=3).tasks[name]
        assert (entry["n"], entry["status"]) == (3, "partial") and "not read" in entry["warnings"][0]
    questions = [{"question": "Q", "answer": "a", "category": "xy"[n // 10]} for n in range(20)]
    assert len(list(compiled(questions, limit=2).samples())) == 20  # Its limit still takes from each category.


@pytest.mark.parametrize(
    ("row", "options", "scorer", "references"),
    [
        ({"prompt": "Q", "keywords": ["a", "b"]}, {}, "keywords", ("a", "b")),
        ({"prompt": "Q", "关键词": "红，1,000、b"}, {}, "keywords", ("红", "1,000", "b")),
        ({"question": "Q", "answer": ["a", "b"]}, {"metric": "keywords"}, "keywords", ("a", "b")),
        ({"question": "Q", "answer": "c", "keywords": ["a"]}, {}, "exact_match", ("c",)),
        ({"conversations": chat("Q", ""), "gt": ["156", "63"]}, {}, "all_keywords", ("156", "63")),
        ({"conversations": chat("Q"), "answer": 8}, {}, "exact_match", ("8",)),
        ({"prompt": "Q", "gold_plan": {"n": 2, "s": "2", "x": 1.5}}, {}, "json", ('{"n": 2, "s": "2", "x": 1.5}',)),
        ({"question": "Q", "answer": '{"n":2}'}, {}, "json", ('{"n": 2}',)),
        ({"question": "Q", "answer": {"answer": "cat"}}, {}, "exact_match", ("cat",)),
        ({"prompt": "Q"}, {"metric": "json"}, "json_valid", ()),
        ({"prompt": "Q"}, {}, "none", ()),
        ({"conversations": chat("Q", "a", "Q", "")}, {}, "none", ()),
        ({"prompt": "Q", "tools": [{"name": "f"}], "tool_calls": []}, {}, "tool_calls", ("[]",)),
        ({"prompt": "Q", "tool_calls": {"name": "f", "arguments": '{"x": 1}'}}, {}, "tool_calls", None),
        (
            {"messages": chat("Q", '<tool_call>{"name": "f", "arguments": {"x": 1}}</tool_call>')},
            {"metric": "tool_calls"},
            "tool_calls",
            None,
        ),
        (
            {"messages": [*chat("Q"), {"from": "function_call", "value": '{"name": "f", "arguments": {"x": 1}}'}]},
            {"method": "generate"},
            "tool_calls",
            None,
        ),
    ],
)
def test_the_metric_follows_from_the_columns(row, options, scorer, references):
    task = compiled([row], **options)
    expected = ('[{"name": "f", "arguments": {"x": 1}}]',) if references is None else references
    scorer = DEFAULT if scorer == "exact_match" and "metric" not in options else scorer
    assert (task.scorer.name, next(iter(task.samples())).references) == (scorer, expected)


def test_prompts_alone_get_no_score_and_are_described(cli, tmp_path):
    file = making.jsonl(tmp_path / "q.jsonl", [{"prompt": f"Say {n}", "category": "a"} for n in range(4)])

    def reply(text, _):
        looping = text.endswith("0")
        return 200, {
            "choices": [
                {
                    "message": {"content": "la " * 11 if looping else "Fine"},
                    "finish_reason": "length" if looping else "stop",
                }
            ]
        }

    with chat_server(reply) as url:
        outcome = cli("run", url, file, "--samples", 2, "--out", "run")
        results = vlmeval.evaluate(url, file, out="other")
    assert outcome.status == 0 and "no score" in outcome.out and "75% ended by themselves" in outcome.said
    assert results.flat() == {"q/reply_length": (32 + 3 * 4) / 4, "q/ended": 0.75, "q/loops": 0.25}
    assert results.tasks["q"]["metrics"] == {} and "no score" in Path("run/report.html").read_text(encoding="utf-8")
    assert "loops" in cli("compare", "other", "other").out


LABELLED = [{"text": f"Review {n}", "label": ("好评", "差评")[n % 2]} for n in range(3)]


def test_a_few_labels_are_a_closed_set(llm, tmp_path):
    file = making.jsonl(tmp_path / "q.jsonl", LABELLED)
    entry = scored(file, {0: "好评", 1: "好评", 2: "好评"}, tmp_path / "run")
    assert (entry["metrics"]["exact_match"]["value"], entry["metrics"]["exact_match"]["chance"]) == (2 / 3, 0.5)
    assert (
        vlmeval.evaluate(llm, file, method="rank", limit=1, out="ranked").tasks["q"]["metrics"]["acc"]["chance"] == 0.5
    )
    assert making.read_jsonl("ranked/samples/q.jsonl")[0]["choices"] == ["好评", "差评"]
    as_chat = [{"messages": chat(row["text"], row["label"])} for row in LABELLED]
    assert compiled(as_chat, method="rank").method == "rank" and compiled(as_chat[:2], method="rank").method == "loss"


@pytest.mark.parametrize("answers", [["a", "b", "c", "a"], ["yes", "no", "3"] * 3, ["red", "红"] * 3, ["a"] * 4])
def test_other_answers_are_not(answers):
    task = compiled([{"question": f"Q{n}", "answer": answer} for n, answer in enumerate(answers)])
    assert task.scorer.metrics[0].chance is None


def test_several_right_options(tmp_path):
    Path("q.csv").write_text(
        '题干,选项A,选项B,选项C,正确答案\n哪些？,x,y,z,AC\n哪些？,x,y,z,B\n哪些？,x,y,z,"B, C"\n', encoding="utf-8"
    )
    entry = scored("q.csv", {0: "C和A", 1: "AB", 2: "B"}, tmp_path / "run")
    assert (values(entry), entry["metrics"]["acc"]["chance"]) == ({"acc": 1 / 3}, pytest.approx(1 / 7))
    assert making.read_jsonl("run/samples/q.jsonl")[0]["prompt"].startswith(
        "哪些？\nA. x\nB. y\nC. z\n正确的选项可能不止一个"
    )
    assert first("question,A,B,C,answer\nQ,DC,AC,none,AC\n").gold == 1


def test_usual_names_yield_to_sure_ones_and_the_rest_are_named():
    Path("a.png").write_bytes(making.png())
    task = compiled("Prompt,input,图片路径,标准答案,response,题型,备注,空\nQ,more,a.png,a,b,t,x,\n")
    [sample] = task.samples()
    assert (sample.prompt, sample.references, dict(sample.categories)) == ("Q\nmore", ("a",), {"category": "t"})
    assert task.columns == {"Prompt": "question", "input": "question", "图片路径": "image", "标准答案": "answer"} | {
        "response": "not used",
        "题型": "category",
        "备注": "not used",
    }
    assert not task.notes

    task = compiled("question,prompt,answer,output,system\nQ,P,a,o,nervous\n")
    assert next(iter(task.samples())) == first("question,answer\nQ,a\n")
    assert "messages.name" in compiled([{"messages": [*chat("Q"), chat("Q", "a")[1] | {"name": "Bo"}]}]).columns
    assert compiled([{"text": "T", "source": "web"}]).columns == {"text": "text", "source": "not used"}


def test_every_run_prints_its_columns(cli, llm):
    compiled("问题,answer,note\nQ,a,x\n")
    outcome = cli("run", llm, "q.csv", "--max-new-tokens", 1, "--out", "run")
    for shown in (outcome.said, *(Path(f"run/report.{kind}").read_text(encoding="utf-8") for kind in ("md", "html"))):
        assert "Columns: 问题 (question), answer, note (not used)." in shown


def test_an_unused_column_of_pictures_is_refused():
    for name in ("a", "b"):
        Path(f"{name}.png").write_bytes(making.png())
    content = "question,answer,截图\nQ,x,a.png\n"
    assert "截图 holds pictures" in refusal(content)
    assert first(content, columns={"image": "截图"}).pictures and not first(content, columns={"image": ""}).pictures
    assert len(first("question,answer,图片1,图片2\nQ,x,a.png,b.png\n").pictures) == 2
    assert "--column image=img" in refusal("question,answer,img,mask\nQ,x,a.png,b.png\n")


def test_a_template_places_documents_and_a_lost_input_is_noticed():
    row = {"question": "When?", "answer": "9", "documents": [{"id": "D0", "text": "At six."}, {"text": "At nine."}]}
    assert first([row], prompt="{documents}\n{question}").prompt == "At six.\nAt nine.\nWhen?"
    rows = [
        {"instruction": "Opposite?", "input": word, "output": other} for word, other in (("up", "down"), ("in", "out"))
    ]
    assert first(rows, columns={"question": "instruction", "answer": "output"}).prompt == "Opposite?\nup"
    assert "same prompt" in notes(compiled(rows, columns={"input": ""}, method="generate"))


def test_a_files_own_lettered_prompt_is_offered():
    row = {"question": "Q", "options": {"A": "x", "B": "y"}, "answer": "B", "conversations": chat("Q A.x B.y", "B")}
    assert "--column conversations=conversations" in refusal([row])
    sample = first([row], columns={"conversations": "conversations"})
    assert (sample.prompt, sample.choices, sample.gold) == ("Q A.x B.y", ("A", "B"), 1)


@pytest.mark.parametrize(
    ("cell", "references"),
    [("cat|kitten", ("cat", "kitten")), ('["cat", "kitten"]', ("cat", "kitten"))]
    + [(cell, (cell,)) for cell in ("|x|", "a || b", "[1, 2]", "ls | wc", "P(A|B)")],
)
def test_a_list_under_answer(cell, references):
    content = pandas.DataFrame([{"question": "Q", "answer": cell}]).to_csv(index=False)
    assert first(content).references == references
    assert first(content, metric="cer").references == first([{"question": "Q", "answer": cell}]).references == (cell,)


def test_each_file_keeps_its_own_metric_where_the_commands_cannot_apply(llm, tmp_path):
    opened = making.jsonl(tmp_path / "open.jsonl", [{"question": "Q", "answer": "a"}])
    choices = making.choice_questions(tmp_path)
    results = vlmeval.evaluate(llm, [opened, choices], metric="contains", max_new_tokens=1)
    assert [next(iter(entry["metrics"])) for entry in results.tasks.values()] == ["contains", "acc"]
    assert "--metric contains" in results.tasks["choices"]["warnings"][-1]
    with pytest.raises(VlmevalError, match=r"cannot apply to .*choices.jsonl: It has choices"):
        vlmeval.evaluate(llm, choices, metric="contains")
    assert "no column answer, only prompt, 解答" in refusal("prompt,解答\nQ,a\n", metric="contains")


def test_two_files_may_have_one_name():
    def names(*files):
        for file in files:
            making.jsonl(Path(file), [{"question": "Q", "answer": "a"}])
        return [task.name for task in catalog.resolve([*files, "gsm8k"], Settings())][:-1]

    assert names("zh/test.jsonl", "en/test.jsonl", "other.jsonl") == ["zh-test", "en-test", "other"]
    assert names("a/x/test.jsonl", "b/x/test.jsonl") == ["a-x-test", "b-x-test"]
    assert names("test.jsonl", "Test.json", "gsm8k.jsonl") == ["test-jsonl", "Test-json", "gsm8k-jsonl"]


def test_the_sheet_is_named_and_can_be_chosen(cli, llm):
    with pandas.ExcelWriter("q.xlsx") as book:
        pandas.DataFrame([{"id": 1, "category": "a"}]).to_excel(book, sheet_name="legend", index=False)
        pandas.DataFrame([{"question": "Q", "answer": "a"}]).to_excel(book, sheet_name="题目", index=False)
    assert re.search(r"sheet 题目.* legend", cli("tasks", "q.xlsx").said)
    assert "has no column question" in cli("tasks", "q.xlsx", "--sheet", "legend").said
    assert "--sheet is for workbooks" in refusal("question,answer\nQ,a\n", sheet="题目")


@pytest.mark.parametrize(
    "row",
    [
        {"instruction": "Q", "output": "a", "label": "math"},
        {"messages": chat("Q", "a"), "label": True},
        {"prompt": chat("Q"), "completion": chat("Q", "a")[1:]},
    ],
)
def test_a_trainers_reply_is_what_is_scored(row):
    assert compiled([row]).method == "loss"
    assert first([row]).conversation.turns == (Message("user", "Q"), Message("assistant", "a"))
    assert first([row], method="generate").references == ("a",)


def test_a_label_beside_a_reply_needs_a_word_from_the_user():
    content = "问题,回答,标签\nQ,a,数学\n"
    assert re.search(r"--column answer=回答 .*--column answer=标签", refusal(content))
    assert first(content, categories=("标签",)).references == ("a",)
    assert first(content, columns={"answer": "标签"}).references == ("数学",)


@pytest.mark.parametrize("more", [{"reference": "wiki"}, {"keywords": ["k"]}])
def test_a_corpus_stays_one_whatever_it_says_about_its_documents(more):
    assert compiled([{"text": "Words."} | more]).method == "text_loss"


def test_what_is_no_answer():
    assert first([{"prompt": "A poem", "expected_length": 100}]).references == ()
    rows = [{"conversations": chat("Q", "空")}, {"conversations": chat("R", "空")}]
    assert compiled(rows).method == "generate" and first(rows).references == ()
    assert compiled([rows[0], {"conversations": chat("R", "满")}]).method == "loss"


def test_chinese_keywords_may_be_parted_by_spaces():
    assert first([{"prompt": "Q", "keywords": "北京 上海, New York"}]).references == ("北京", "上海", "New York")


@pytest.mark.parametrize("key", ["arguments", "parameters", "args"])
def test_a_wanted_call_keeps_its_arguments_and_its_tools(key):
    call = {"name": "add", key: {"a": 1}}
    asking = {"question": "Q", "tools": [{"name": "add"}]}
    older = {"messages": [*chat("Q"), {"role": "assistant", "function_call": call}], "functions": asking["tools"]}
    for row in (asking | {"tool_calls": [call]}, asking | {"answer": call}, older):
        sample = first([row], metric="tool_calls")
        assert json.loads(sample.references[0]) == [{"name": "add", "arguments": {"a": 1}}]
        assert json.loads(sample.conversation.tools) == asking["tools"]
    assert "a tool call must be like" in refusal([asking | {"tool_calls": [{"name": "add", "with": {"a": 1}}]}])


def test_a_preference_pair_follows_its_history():
    sample = first([{"instruction": "c", "history": [["a", "b"]], "chosen": "x", "rejected": "y"}])
    assert [turn.text for turn in sample.conversation.turns] == ["a", "b", "c"]


def test_a_second_column_may_name_the_same_pictures():
    for name in ("a.png", "b.png"):
        Image.new("RGB", (4, 4)).save(name)
    assert len(first("question,answer,image,source\nQ,x,a.png,old/a.png\n").pictures) == 1
    assert "source holds pictures" in refusal("question,answer,image,source\nQ,x,a.png,b.png\n")


@pytest.mark.parametrize(("prompt", "asked"), [("Good?", "Review 0\nGood?"), ("Is {text} good?", "Is Review 0 good?")])
def test_a_prompt_never_replaces_a_labelled_text(prompt, asked):
    assert first(LABELLED, prompt=prompt).prompt == asked
