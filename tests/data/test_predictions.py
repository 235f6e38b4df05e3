"""`vlmeval score` gives each reply to the item that it was made for, or refuses."""

import contextlib
import os
import random
import subprocess
import sys
from pathlib import Path

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlmeval import Sample, Task, VlmevalError, api, catalog, scorer
from vlmeval.data.joining import join_predictions
from vlmeval.settings import Settings

import making
from making import read_json, read_jsonl

COUNT = 12
QUESTIONS = [f"What is {n} + 1?" for n in range(COUNT)]
ANSWERS = [str(n + 1) for n in range(COUNT)]
RIGHT = {str(n): [answer] for n, answer in enumerate(ANSWERS)}
FROM_0, FROM_1 = list(range(COUNT)), list(range(1, COUNT + 1))


def table(name, **columns):
    pandas.DataFrame(columns).to_csv(name, index=False)
    return Path(name)


def joined(asked, **predictions):
    task = asked if isinstance(asked, Task) else catalog.resolve([asked], Settings(method="generate"), False)[0]
    return join_predictions(table("p.csv", **predictions), task, list(task.samples()), Settings()).by_id


def sums(**columns):
    return table("q.csv", **columns, question=QUESTIONS, answer=ANSWERS)


def pairs(folder="run"):
    """Each item's right answer and reply, as they were stored."""
    [file] = Path(folder, "samples").iterdir()
    return [(*line["references"], line["response"]) for line in read_jsonl(file)]


def test_the_column_of_ids_is_the_tasks():
    others = FROM_0[::-1]
    assert joined(sums(index=FROM_0, question_id=others), question_id=others, index=FROM_0, pred=ANSWERS) == RIGHT
    assert joined(sums(id=[float(n) for n in FROM_0]), id=[float(n) for n in FROM_0], prediction=ANSWERS) == RIGHT
    assert joined(sums(), 编号=others, 模型回答=ANSWERS[::-1]) == RIGHT
    with pytest.raises(VlmevalError, match="id and index each fit"):
        joined(sums(), id=FROM_0, index=others, prediction=ANSWERS)


def test_ids_from_another_of_the_tasks_columns(cli):
    sums(index=FROM_0, question_id=FROM_0[::-1])
    table("p.csv", question_id=FROM_0[::-1], prediction=ANSWERS)
    [command] = cli("score", "q.csv", "--predictions", "p.csv", "--out", "run").commands
    assert cli(*command).status == 0 and pairs() == list(zip(ANSWERS, ANSWERS, strict=True))


@pytest.mark.parametrize(
    ("own", "given"),
    [(FROM_0, FROM_1), (FROM_0, FROM_1[:5]), (FROM_1, FROM_0), (FROM_1, FROM_0[:5]), (list(range(0, 24, 2)), FROM_0)],
)
@pytest.mark.parametrize("limit", [None, 3])
def test_another_numbering_is_refused(own, given, limit):
    predictions = table("p.csv", id=given, prediction=ANSWERS[: len(given)])
    with pytest.raises(VlmevalError, match="number its rows"):
        api.score(sums(id=own), predictions, Settings(limit=limit), Path("run"))


@pytest.mark.parametrize("first", [1, 2, 5])
def test_row_positions_must_start_at_0(first):
    with pytest.raises(VlmevalError, match="has no id 0"):
        joined(sums(), id=FROM_0[first:], prediction=ANSWERS[:-first])


def test_replies_may_be_missing():
    rest = {"id": FROM_0[1:], "prediction": ANSWERS[1:]}
    assert joined(sums(id=FROM_0), **rest).keys() == RIGHT.keys() - {"0"}
    assert joined(sums(), **rest, question=QUESTIONS[1:]).keys() == RIGHT.keys() - {"0"}
    making.jsonl(Path("p.jsonl"), [{"id": n, "prediction": ["", None, "3"][n]} for n in range(3)])
    entry = api.score(sums(), Path("p.jsonl"), Settings(limit=3), None).tasks["q"]
    assert entry["counts"]["error"] == 1 and "missing for 1 of 3 ids: 1." in " ".join(entry["warnings"])


def test_questions_join_where_ids_do_not():
    assert joined(sums(), id=FROM_1, question=QUESTIONS, prediction=ANSWERS) == RIGHT
    assert joined(sums(), 问题=QUESTIONS[::-1], 回答=ANSWERS[::-1]) == RIGHT
    assert joined(sums(), prompt=[f"user\n{one}\nassistant\n" for one in QUESTIONS], predict=ANSWERS) == RIGHT
    with pytest.raises(VlmevalError, match="has no column id"):
        joined(sums(), prediction=ANSWERS)


def test_replies_to_other_questions_are_refused():
    with pytest.raises(VlmevalError, match=r"p\.csv, line 2.*question or picture.*item 0"):
        joined(sums(), id=FROM_0, question=[f"What is {n + 5} + 1?" for n in FROM_0], prediction=ANSWERS)


def test_each_side_may_have_its_own_template():
    samples = [Sample(str(n), f"Question: {one}\nAnswer:", ("x",)) for n, one in enumerate(QUESTIONS)]
    task = Task("sums", "", (), lambda: samples, scorer("match"))
    prompts = [f"Q: {one} Reply with a number." for one in QUESTIONS]
    assert joined(task, id=FROM_0, prompt=prompts, prediction=ANSWERS) == RIGHT
    with pytest.raises(VlmevalError, match="question or picture"):
        joined(task, id=FROM_0, prompt=prompts[::-1], prediction=ANSWERS[::-1])


def test_pictures_tell_apart_items_with_one_question():
    pictures = [f"{n}.png" for n in FROM_0]
    asked = table("q.csv", image=pictures, question=["How many?"] * COUNT, answer=ANSWERS)
    elsewhere = [f"D:\\data\\{name}" for name in pictures]
    assert joined(asked, id=FROM_0, image=elsewhere[::-1], prediction=ANSWERS[::-1]) == RIGHT


@given(st.integers(0, 999), st.integers(-2, 2), st.integers(3, COUNT), st.booleans())
def test_no_reply_goes_to_another_question(seed, offset, kept, templated):
    rows = random.Random(seed).sample(FROM_0, kept)
    asked = [f"Q: {QUESTIONS[n]} A:" if templated else QUESTIONS[n] for n in rows]
    with contextlib.suppress(VlmevalError) if offset and templated else contextlib.nullcontext():
        found = joined(sums(), id=[n + offset for n in rows], question=asked, prediction=[ANSWERS[n] for n in rows])
        assert found == {str(n): [ANSWERS[n]] for n in rows}


def test_a_copy_of_the_answers_is_no_reply(cli):
    table("q.csv", instruction=QUESTIONS, output=ANSWERS)
    table("p.csv", id=FROM_0, output=ANSWERS, **{"my model": ["0"] * COUNT})
    *_, command = cli("score", "q.csv", "--predictions", "p.csv", "--out", "run").commands
    assert cli(*command).status == 0 and pairs() == [(answer, "0") for answer in ANSWERS]


@pytest.mark.parametrize("right", ["答案", "标准答案", "answer", "ground_truth", "label"])
@pytest.mark.parametrize("task", [[], ["q.csv", "--predictions"]])
def test_right_answers_are_never_offered_as_replies(cli, task, right):
    sums()
    table("p.csv", 问题=QUESTIONS, **{right: ANSWERS}, minimind=["0"] * COUNT)
    [command] = cli("score", *task, "p.csv").commands
    assert "prediction=minimind" in command
    assert not cli("score", *task, table("p.csv", 问题=QUESTIONS, **{right: ANSWERS})).commands


def test_an_answer_beside_ids_alone_may_be_the_reply(cli):
    table("p.csv", question_id=FROM_0, answer=["0"] * COUNT)
    [command] = cli("score", sums(), "--predictions", "p.csv", "--out", "run").commands
    assert cli(*command).status == 0 and pairs() == [(answer, "0") for answer in ANSWERS]


@pytest.mark.parametrize("name", ["模型结果", "生成结果"])
def test_chinese_names_of_replies(name):
    assert joined(sums(), 问题=QUESTIONS, 答案=["0"] * COUNT, **{name: ANSWERS}) == RIGHT


@pytest.mark.parametrize("replies", [[], ["--predictions", "p.csv"]])
def test_a_refusal_keeps_the_column_of_replies(cli, replies):
    sums(答案2=QUESTIONS, minimind=ANSWERS)
    table("p.csv", id=FROM_0, minimind=ANSWERS)
    command, *_ = cli("score", "q.csv", *replies, "--column", "prediction=minimind").commands
    assert cli(*command).status == 0


def scored_alone(rows):
    return api.score(making.jsonl(Path("r.jsonl"), rows), None, Settings(), None).tasks["questions"]


@pytest.mark.parametrize(
    ("asked", "labels"),
    [
        ({"prompt": "user\n<image>What is it?"}, ["cat"]),
        ({"prompt": "<|vision_start|><|image_pad|><|vision_end|>What is it?"}, ["cat"]),
        ({"prompt": "@" * 196 + "What is it?"}, ["cat"]),
        ({"prompt": "What is it?"}, ["cat", "dog"]),
        ({}, ["cat"]),
    ],
)
def test_rows_that_lack_their_picture_or_question_are_no_copies(asked, labels):
    entry = scored_alone([{**asked, "predict": "cat", "label": label} for label in labels * 6])
    assert entry["clusters"]["count"] == entry["n"] and "same prompt" not in " ".join(entry["warnings"])


def test_a_rows_position_is_no_number_of_its_question():
    rows = [{"prediction": f"I see {n} dogs on 20 sofas", "answer": str(n)} for n in range(2, 9)]
    in_place = [{"prediction": "1", "answer": "1"}] * 2 + rows
    assert [scored_alone(one)["metrics"]["match"]["value"] for one in (rows, in_place)] == [1, 1]


def turns(*said):
    return [{"role": role, "content": words} for role, words in zip(("user", "assistant"), said, strict=False)]


@pytest.mark.parametrize(
    "row",
    [
        lambda asked, right, said: {"prompt": f"<|im_start|>user\n{asked}", "predict": said, "label": f"{right}\n"},
        lambda _, right, said: {"label": f"<think>\n\n</think>\n\n{right}<|im_end|>\n", "predict": f"{said}<|im_end|>"},
        lambda asked, right, said: {
            "response": said,
            "labels": right,
            "logprobs": None,
            "messages": turns(asked, said),
        },
        lambda asked, right, said: {
            **{"response": said, "labels": right, "messages": turns(f"<image>{asked}", said)},
            "images": [{"bytes": None, "path": "https://example.com/1.png"}],
        },
        lambda asked, right, said: {"system": None, "query": asked, "response": said, "label": right, "history": []},
        lambda asked, right, said: {"instruction": asked, "input": "", "output": right, "predict": said},
        lambda asked, right, said: {"messages": turns(asked, right), "prediction": said},
        lambda asked, right, said: {"问题": asked, "标准答案": right, "回答": said, "背景": "It was in the prompt."},
    ],
)
def test_one_file_with_replies_and_answers(cli, row):
    replies = ["1", "2", "7", "4"]
    making.jsonl(Path("result.jsonl"), list(map(row, QUESTIONS, ANSWERS, replies)))
    assert cli("score", "result.jsonl").status == 0
    [folder] = Path("runs").iterdir()
    assert pairs(folder) == [("1", "1"), ("2", "2"), ("3", "7"), ("4", "4")]
    assert read_json(folder / "results.json")["tasks"]["questions"]["metrics"]["match"]["value"] == 0.75


def test_two_models_sheets_can_be_compared(cli):
    for name, replies in (("before", ["0"] * COUNT), ("after", ANSWERS)):
        pandas.DataFrame({"问题": QUESTIONS, "答案": ANSWERS, "模型回答": replies}).to_excel(f"{name}.xlsx")
        cli("score", f"{name}.xlsx", "--out", name)
    assert "+100.0" in cli("compare", "before", "after").said


@pytest.mark.parametrize(
    ("reply", "right"), [("answer", "gold"), ("response", "label"), ("MiniMind 的回答", "答案"), ("pred", "answer")]
)
def test_unclear_columns_are_asked_about(cli, reply, right):
    second = {"prediction": ["9"] * COUNT} if reply == "pred" else {}
    table("r.csv", question=QUESTIONS, **{reply: ["0"] * COUNT, right: ANSWERS}, **second)
    refused = cli("score", "r.csv", "--out", "run")
    assert refused.status == 2 and cli(*refused.commands[0]).status == 0
    assert pairs() == [(answer, "0") for answer in ANSWERS]


def test_replies_are_never_scored_against_themselves(cli):
    making.jsonl(Path("r.jsonl"), [{"response": "a", "messages": turns("Q", "a")}])
    assert "--column answer=" in cli("score", "r.jsonl").said
    assert "must hold both" in cli("score", "r.jsonl", "--predictions", "r.jsonl").said
    making.jsonl(Path("r.jsonl"), [{"response": "a", "labels": None, "messages": turns("Q", "a")}])
    assert cli("score", "r.jsonl").status == 2
    forgotten = cli("score", sums())
    assert "name it with --predictions" in forgotten.said and not forgotten.commands
    assert "Name their file with --predictions" in cli("score", "pope").said


def test_chinese_headers_are_scored_under_an_ascii_locale():
    Path("r.csv").write_text("问题,答案,模型回答\n首都是哪里？,北京,北京。\n", encoding="utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "vlmeval", "score", "r.csv", "--out", "run"]
    subprocess.run(command, env=os.environ | locale, check=True, capture_output=True)
    assert pairs() == [("北京", "北京。")]
