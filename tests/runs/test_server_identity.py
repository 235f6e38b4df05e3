"""Another model behind the same address never gets the last one's answers, and the same model resumes."""

import json
import random
import shutil
from pathlib import Path

import pytest

import vlmeval

import making
from making import read_json, read_jsonl
from serving import chat_server, completion, minimind_server, printed_command


def questions(name="q", count=40):
    rows = [{"question": f"{name}{n}", "answer": "right"} for n in range(count)]
    return making.jsonl(Path(f"{name}.jsonl"), rows)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def interrupt(folder, kept):
    journal = Path(folder, "journal/tasks/q.responses.jsonl")
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:kept]))
    return journal.read_bytes()


@pytest.fixture
def served():
    """Its checkpoints differ only in their `answer` to a task's questions, and in their `chatter` to all else."""
    model = {"answer": "wrong", "chatter": "Hi"}
    with minimind_server(lambda text: model["answer" if text[-1].isdigit() else "chatter"]) as url:
        yield url, model


def test_each_checkpoint_gets_its_own_score_and_finds_its_folder_again(cli, served):
    url, model = served
    first = vlmeval.evaluate(url, questions())
    before = contents(first.folder)
    model["answer"] = "right"
    second = vlmeval.evaluate(url, "q.jsonl")
    assert (first.flat()["q/exact_match"], second.flat()["q/exact_match"]) == (0, 1)
    assert contents(first.folder) == before
    assert vlmeval.evaluate(url, "q.jsonl").folder == second.folder
    model["answer"] = "wrong"
    assert vlmeval.evaluate(url, "q.jsonl").folder == first.folder

    assert "better" in cli("compare", first.folder, second.folder, "--out", "both").said
    assert len({run["model"]["identity"] for run in read_json("both/comparison.json")["runs"]}) == 2


@pytest.mark.parametrize("task", ["q", "added"])
@pytest.mark.parametrize("changed", ["answer", "chatter"])
def test_a_named_folder_is_refused_with_a_command_that_works(cli, served, changed, task):
    url, model = served
    cli("run", url, questions(), "--out", "run")
    before = contents("run")
    model[changed] = "right"
    refused = cli("run", url, questions(task), "--out=run")
    assert refused.status == 2 and "another model's results" in refused.said and contents("run") == before
    assert cli(*printed_command(refused)).status == 0
    old, new = (read_json(f"{folder}/results.json") for folder in ("run", "run-2"))
    assert new["tasks"][task]["metrics"]["exact_match"]["value"] == (changed == "answer")
    assert old["model"]["identity"] != new["model"]["identity"]


def test_from_a_server_that_repeats_itself_one_other_answer_is_enough():
    wrong = {"q7"}
    with chat_server(lambda text, _: "wrong" if text in wrong else "right") as url:
        assert vlmeval.evaluate(url, questions(count=20)).flat()["q/exact_match"] == 0.95
        wrong.clear()
        assert vlmeval.evaluate(url, "q.jsonl").flat()["q/exact_match"] == 1


def test_a_server_that_does_not_repeat_itself_resumes_and_is_still_told_from_another():
    draws, model = random.Random(0), ["first"]

    def reply(text, body):
        """One reply in five takes another turn somewhere."""
        words = [random.Random(f"{model}{text}{n}").choice(["ab", "cd", "ef"]) for n in range(20)]
        turn = draws.randrange(100)
        return " ".join([*words[:turn], *(f"x{draws.random():.1}" for _ in words[turn:])][: body["max_tokens"]])

    with chat_server(reply) as url:
        first = vlmeval.evaluate(url, questions(), batch_size=1)
        kept = interrupt(first.folder, 25)
        assert vlmeval.evaluate(url, "q.jsonl", batch_size=1).folder == first.folder
        journal = (first.folder / "journal/tasks/q.responses.jsonl").read_bytes()
        assert journal.startswith(kept) and len(journal.splitlines()) == 40
        model[0] = "second"
        assert vlmeval.evaluate(url, "q.jsonl", batch_size=1).folder != first.folder


@pytest.mark.parametrize(
    ("before", "now", "rival", "gap", "resumes"),
    [
        ("It is red", ["It", " is", " blue"], " red", 0.05, True),
        ("It is red", ["It", " is", " blue"], " red", 2, False),
        ("It is red", ["It", " is", " blue"], " green", 0.05, False),
        ("It is", ["It", " is", " blue"], "<|im_end|>", 0.05, True),
        ("It is a cat", ["It", " is", " an"], " a", 0.05, True),
        ("It is an owl", ["It", " is", " a"], " an", 0.05, True),
    ],
)
@pytest.mark.parametrize("chat", [True, False])
def test_unfinished_work_goes_on_where_replies_part_at_a_tie(chat, before, now, rival, gap, resumes):
    restarted = []

    def reply(text, body):
        if not (restarted and text.startswith("q0")):
            return before
        tops = [*({token: -0.1} for token in now[:-1]), {now[-1]: -1, rival: -1 - gap}]
        logprobs = {"tokens": now, "token_logprobs": [max(top.values()) for top in tops], "top_logprobs": tops}
        if chat:
            listed = [[{"token": token, "logprob": value} for token, value in top.items()] for top in tops]
            logprobs = {"content": [top[0] | {"top_logprobs": top} for top in listed]}
        status, whole = completion("".join(now))
        whole["choices"][0]["logprobs"] = logprobs if body.get("logprobs") else None
        return status, whole

    with chat_server(reply) as url:
        first = vlmeval.evaluate(url, questions(count=3), chat=chat).folder
        restarted.append(True)
        finished = vlmeval.evaluate(url, "q.jsonl", chat=chat).folder
        assert finished != first
        shutil.rmtree(finished)
        assert (vlmeval.evaluate(url, questions(count=4), chat=chat).folder == first) == resumes


def test_replies_that_never_repeat_are_no_evidence():
    draws = random.Random(0)
    with chat_server(lambda *_: str(draws.randrange(10**9))) as url:
        assert vlmeval.evaluate(url, questions()).folder != vlmeval.evaluate(url, "q.jsonl").folder


def test_log_likelihoods_may_wobble_but_not_move(tmp_path):
    draws, level = random.Random(0), [-1.0]

    def echoing(text, body):
        if not body.get("echo"):
            return "x"
        values = [None, *(level[0] + draws.gauss(0, 0.002) for _ in text)]
        logprobs = {"token_logprobs": values, "top_logprobs": [{"a": 0}] * len(values)}
        return 200, {"choices": [{"text": text, "logprobs": logprobs}], "usage": {"prompt_tokens": len(text)}}

    with chat_server(echoing) as url:
        run = {"model": url, "tasks": making.choice_questions(tmp_path), "chat": False, "batch_size": 1}
        first = vlmeval.evaluate(**run).folder
        assert vlmeval.evaluate(**run).folder == first
        level[0] = -1.03
        assert vlmeval.evaluate(**run).folder != first


def test_failures_are_no_evidence_either_way(cli):
    down = []
    with chat_server(lambda text, _: (400, b"no") if down and text[0] == "q" else "right") as url:
        cli("run", url, questions())
        down.append(True)
        refused = cli("run", url, "q.jsonl")
    assert refused.status == 2 and "asked again" in refused.said and len(list(Path("runs").iterdir())) == 1


@pytest.mark.parametrize(("reply", "status"), [("A", 0), ("B", 2)])
def test_a_folder_with_no_fingerprint_goes_by_its_answers(cli, reply, status):
    replies = ["A"]
    with chat_server(lambda *_: replies[-1]) as url:
        cli("run", url, questions(), "--out", "new")
        shutil.move("new", "old")
        manifest = read_json("old/journal/run.json")
        del manifest["served"], manifest["model"]["hashes"]["replies"]
        manifest["model"]["identity"] = vlmeval.records.content_hash(manifest["model"]["hashes"], 16)
        manifest["model"]["warnings"] = []
        Path("old/journal/run.json").write_text(json.dumps(manifest | {"format": 1}), encoding="utf-8")
        replies.append(reply)
        assert cli("run", url, "q.jsonl", "--out", "old").status == status


def test_another_judge_does_not_get_the_last_ones_grades(cli):
    grade = ["3"]
    with (
        chat_server(lambda *_: "Reply") as url,
        chat_server(lambda text, _: grade[-1] if "[Task]" in text else "Hi") as judge,
    ):
        run = ["run", url, questions(count=3), "--metric", "judge", "--judge", judge]
        assert [cli(*run, "--out", out).status for out in ("a", "a", "b")] == [0, 0, 0]
        grade.append("9")
        refused = cli(*run, "--out", "a")
        assert refused.status == 2 and "another protocol (judge:" in refused.said
        assert cli(*printed_command(refused)).status == 0
    assert [read_jsonl(f"{out}/samples/q.jsonl")[0]["review"] for out in ("a", "a-2")] == ["3", "9"]
    assert cli("compare", "a", "b").status == 0 and "run differently" in cli("compare", "a", "a-2").said


def test_another_judge_does_not_get_the_last_ones_verdicts(cli):
    verdict = ["A"]
    pairs = making.jsonl(Path("pairs.jsonl"), [{"input": "Say", "output_1": "a", "output_2": "b", "label": 1}])
    with chat_server(lambda text, _: completion(verdict[-1] if "[Task]" in text else "Hi")) as url:
        command = ["judge", pairs, "--judge", url, "--out", "judged"]
        assert cli(*command).status == cli(*command).status == 0
        verdict.append("tie")
        refused = cli(*command)
        assert refused.status == 2 and cli(*printed_command(refused)).status == 0
    assert read_json("judged-2/judge.json")["items"][0]["verdicts"] == ["tie", "tie"]
