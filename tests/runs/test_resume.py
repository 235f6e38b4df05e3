"""No answer is thrown away, and no file of the user's is replaced."""

import errno
import shutil
from pathlib import Path

import pytest

import vlmeval
from vlmeval.store.folder import RunFolder
from vlmeval.store.journal import Journal

import making
from harness import assert_same_run
from making import read_json, read_jsonl
from serving import chat_server


def questions(name="q.jsonl", count=4):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return making.jsonl(Path(name), [{"question": f"{n}?", "answer": "a"} for n in range(count)])


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def interrupting(monkeypatch, after):
    add, added = Journal.add, []

    def adding(*arguments):
        added.append(1)
        if len(added) == after + 1:
            raise KeyboardInterrupt
        add(*arguments)

    monkeypatch.setattr(Journal, "add", adding)


def test_mending_a_picture_or_a_cell_costs_only_its_items(cli, vlm, tmp_path, model_calls):
    file = making.picture_questions(tmp_path)
    command = ["run", vlm, file, "--max-new-tokens", 2, "--out"]
    Path("green.png").write_bytes(b"damaged")
    assert cli(*command, "run", "--limit", 4).status == 1

    rows = read_jsonl(making.picture_questions(tmp_path))
    making.jsonl(file, [rows[0] | {"answer": "corrected"}, *rows[1:]])
    model_calls.clear()
    outcome = cli(*command, "run")
    assert outcome.status == 0 and "3 new, 3 altered, 0 gone. 2 of the 7 answers are reused" in outcome.said
    assert len(model_calls) == 5
    cli(*command, "clean")
    assert_same_run("run", "clean")

    model_calls.clear()
    assert "0 new, 0 altered, 5 gone" in cli(*command, "run", "--limit", 2).said
    assert cli(*command, "run").status == 0 and not model_calls


def test_a_row_that_only_moved_is_not_judged_again(cli):
    rows = [{"question": f"{n}?", "answer": f"a{n}"} for n in range(3)]
    judged = []
    with chat_server(lambda *_: "Reply") as url, chat_server(lambda text, _: judged.append(text) or "7") as judge:
        command = ["run", url, "q.jsonl", "--metric", "judge", "--judge", judge, "--out", "run"]
        making.jsonl(Path("q.jsonl"), rows)
        cli(*command)
        making.jsonl(Path("q.jsonl"), [{"question": "New?", "answer": "b"}, *rows[:2], rows[2] | {"answer": "c"}])
        judged.clear()
        cli(*command)
    references = [text.partition("[Reference answer]\n")[2][:1] for text in judged if "[Task]" in text]
    assert sorted(references) == ["a", "a", "b", "c"]  # The two that are stored show that the judge is the same.
    assert len(making.read_jsonl("run/journal/tasks/q.responses.jsonl")) == 4 + 5


def test_other_examples_are_another_way_of_asking(cli, llm):
    source = vlmeval.Source("owner/rows")
    making.copy_of(Path("data"), source, [{"q": f"{n}?"} for n in range(6)])

    def samples(rows):
        return [vlmeval.Sample(row["q"], row["q"], ("a",)) for row in rows]

    task = vlmeval.Task("t", "", (source,), samples, vlmeval.scorer("exact_match"), shots=vlmeval.Shots((source,)))
    options = {"data_root": "data", "shots": 1, "max_new_tokens": 1, "out": "run"}
    vlmeval.evaluate(llm, task, **options)
    with pytest.raises(vlmeval.VlmevalError, match="seed: 1234 against 5"):
        vlmeval.evaluate(llm, task, **options, seed=5)


def test_an_interrupted_overwrite_resumes(cli, llm, monkeypatch, model_calls):
    command = ["run", llm, questions(), "--max-new-tokens", 1, "--out", "run", "--overwrite"]
    cli(*command)
    interrupting(monkeypatch, after=3)
    assert cli(*command).status == 130
    model_calls.clear()
    assert "unfinished --overwrite" in cli(*command).said and len(model_calls) == 1
    assert cli(*command).status == 0 and len(model_calls) == 1 + 4  # It had ended, so this one begins again.


def test_an_overwrite_resumes_only_as_the_next_command(cli, llm, monkeypatch, model_calls):
    options = ["--max-new-tokens", 1, "--out", "run"]
    interrupting(monkeypatch, after=5)
    assert cli("run", llm, questions("a.jsonl"), questions("b.jsonl"), *options, "--overwrite").status == 130
    cli("run", llm, "b.jsonl", *options)
    model_calls.clear()
    assert cli("run", llm, "a.jsonl", "b.jsonl", *options, "--overwrite").status == 0 and len(model_calls) == 8


def test_an_interrupted_overwrite_of_a_sweep_resumes(cli, llm, tmp_path, monkeypatch, model_calls):
    other = making.clone(tmp_path, making.minimind_weights(seed=1))
    command = ["sweep", llm, other, "--task", questions(), "--max-new-tokens", 1, "--overwrite"]
    interrupting(monkeypatch, after=5)
    assert cli(*command).status == 130
    model_calls.clear()
    assert cli(*command).status == 0 and len(model_calls) == 3
    assert cli(*command).status == 0 and len(model_calls) == 3 + 8


def test_an_interrupted_overwrite_of_verdicts_resumes(cli, llm, monkeypatch, model_calls):
    pairs = [{"input": f"Say {n}", "output_1": "a", "output_2": "c", "label": 1} for n in range(2)]
    command = ["judge", making.jsonl(Path("pairs.jsonl"), pairs), "--judge", llm, "--out", "judged", "--overwrite"]
    interrupting(monkeypatch, after=3)
    assert cli(*command).status == 130
    model_calls.clear()
    assert cli(*command).status == 0 and len(model_calls) == 1
    assert cli(*command).status == 0 and len(model_calls) == 1 + 4


def test_a_failed_write_while_adding_a_task_spares_the_finished_one(cli, llm, monkeypatch):
    options = ["--max-new-tokens", 1, "--out", "run"]
    cli("run", llm, questions("a.jsonl"), *options)
    before = files_in("run")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "write_items", full)
        assert cli("run", llm, questions("b.jsonl"), *options).status == 1
    assert files_in("run") == before
    Path("run/results.json").unlink()
    cli("run", llm, "b.jsonl", *options)
    assert [entry["status"] for entry in read_json("run/results.json")["tasks"].values()] == ["complete"] * 2


@pytest.mark.parametrize("overwrite", [[], ["--overwrite"]])
def test_an_input_is_never_replaced(cli, llm, overwrite):
    mine = questions("o/samples/q.jsonl")
    before = files_in("o")
    assert cli("run", llm, mine, "--out", "o", *overwrite).status == 2 and files_in("o") == before

    cli("run", llm, questions(), "--out", "run", "--max-new-tokens", 1)
    shutil.copy("q.jsonl", "run/samples/q.jsonl")
    before = files_in("run")
    refused = cli("run", llm, "run/samples/q.jsonl", "--out", "run", "--max-new-tokens", 1, *overwrite)
    assert "is an input" in refused.said and files_in("run") == before


@pytest.mark.parametrize(
    "name", ["results.json", "report.md", "scores.csv", "journal/run.json", "journal/tasks/q.json", ".lock"]
)
def test_a_file_in_the_way_is_refused_even_under_overwrite(cli, llm, name):
    mine = questions(f"o/{name}", 1)
    before = mine.read_bytes()
    refused = cli("run", llm, questions(), "--out", "o", "--overwrite")
    assert refused.status == 2 and "would be replaced" in refused.said and mine.read_bytes() == before


def test_files_beside_ours_stay_when_another_model_takes_the_folder(cli, llm, vlm):
    for name in ("journal/pictures/cat.jpg", "journal/tasks/notes.txt", "samples/mine.jsonl", "results.json.partial"):
        questions(f"o/{name}")
    before = files_in("o")
    for model, file in ((llm, "a.jsonl"), (vlm, "b.jsonl")):
        assert cli("run", model, questions(file), "--out", "o", "--overwrite", "--max-new-tokens", 1).status == 0
    assert before.items() <= files_in("o").items() and not list(Path("o").rglob("a.*"))


@pytest.mark.parametrize("lost", ["journal/run.json", "journal/tasks/q.json"])
def test_a_folder_that_has_lost_a_record_is_still_ours(cli, llm, lost, model_calls):
    command = ["run", llm, questions(), "--out", "run", "--max-new-tokens", 1]
    cli(*command)
    Path("run", lost).rename("elsewhere")
    refused = cli(*command)
    assert refused.status == 2 and Path(lost).name in refused.said and "--overwrite" in refused.said
    assert cli(*command, "--overwrite").status == 0 and len(model_calls) == 8


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("compare run run --out o", "comparison.md"),
        ("sweep MODEL MODEL --task q.jsonl --max-new-tokens 1 --out o", "comparison.json"),
        ("smoke MODEL --max-new-tokens 1 --prompt Hi --out o", "smoke.html"),
        ("contamination q.jsonl --corpus corpus.txt --out o", "contamination.jsonl"),
        ("judge pairs.jsonl --judge MODEL --out o --overwrite", "judge.md"),
        ("report run --lm-eval o/results.json", "results.json"),
    ],
)
def test_every_command_replaces_its_own_files_and_no_others(cli, llm, command, name):
    cli("run", llm, questions(count=1), "--out", "run", "--max-new-tokens", 1)
    Path("corpus.txt").write_text("Some text.", encoding="utf-8")
    making.jsonl(Path("pairs.jsonl"), [{"input": "Say", "output_1": "a", "output_2": "c", "label": 1}])
    arguments = [llm if word == "MODEL" else word for word in command.split()]
    mine = questions(f"o/{name}", 1)
    before = files_in("o")
    assert "would be replaced" in cli(*arguments).said and files_in("o") == before
    mine.unlink()
    assert [cli(*arguments).status, cli(*arguments).status] == [0, 0] and mine.exists()


def test_a_refusal_names_the_options_that_use_the_stored_answers(cli, llm):
    run = ("run", llm, making.jsonl(Path("t.jsonl"), [{"text": "One two three."}]), "--out", "run")
    cli(*run, "--metric", "perplexity", "--window", 8)
    stored = RunFolder(Path("run")).journal_path("t").read_bytes()
    options = cli(*run).said.partition("To use them, pass ")[2].partition(". Or")[0].split()
    assert cli(*run, *options).status == 0 and RunFolder(Path("run")).journal_path("t").read_bytes() == stored
    assert "To use them" not in cli(*run, "--dtype", "bfloat16").said
