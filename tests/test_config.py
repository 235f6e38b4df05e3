"""A run records its date and command, and run.toml repeats it."""

import os
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import making
from making import read_json
from serving import chat_server


def test_a_run_is_repeated_on_another_model_from_another_folder(cli, llm, tmp_path):
    making.choice_questions(tmp_path)
    cli("run", llm, "choices.jsonl", "--limit", 4, "--no-chat", "--seed", 7, "--label", "first", "--out", "a")
    first = read_json("a/results.json")
    assert "--limit 4 --no-chat" in first["command"]
    assert datetime.now(timezone.utc) - datetime.fromisoformat(first["date"]) < timedelta(hours=1)

    other = making.clone(tmp_path, making.minimind_weights(seed=1))
    os.chdir(other.parent)
    cli("run", other, "--config", "../a/run.toml", "--out", "b")
    assert read_json("b/results.json")["tasks"]["choices"]["signature"] == first["tasks"]["choices"]["signature"]
    assert "first" not in Path("b/report.md").read_text(encoding="utf-8")
    cli("run", other, "--config", "../a/run.toml", "--limit", 2, "--chat", "--out", "c")
    entry = read_json("c/results.json")["tasks"]["choices"]
    assert (entry["n"], entry["protocol"]["chat"]) == (2, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trust_remote_code = true", "pass --trust-remote-code"),
        ("run-code = true", "pass --run-code"),
        ('model_class = "x.py:X"', "pass --model-class"),
        ("overwrite = true", "pass --overwrite"),
        ('judge = "http://127.0.0.1:9/v1"', "Pass --judge"),
        ("limt = 3", "limit"),
        ('limit = "many"', "limit cannot be 'many'"),
        ("limit = ", "not valid TOML"),
    ],
)
def test_a_file_gives_no_consent_and_its_slips_are_named(cli, llm, model_calls, text, message):
    Path("run.toml").write_text(text, encoding="utf-8")
    outcome = cli("run", llm, "--config", "run.toml")
    assert outcome.status == 2 and message in outcome.said and not model_calls


def test_the_users_own_lines_and_the_built_in_tasks_stay(cli, llm, tmp_path):
    cli("run", llm, "--limit", 2, "--out", "a")
    file = Path("a/run.toml")
    file.write_text(file.read_text(encoding="utf-8") + 'label = "mine" # Why.\n', encoding="utf-8")
    cli("run", llm, "--config", file, "--out", "a")
    assert "# Why." in file.read_text(encoding="utf-8")
    cli("run", llm, making.choice_questions(tmp_path), "--limit", 2, "--out", "a")
    assert all(word in file.read_text(encoding="utf-8") for word in ("builtin-pairs", "choices.jsonl", "mine"))


def test_no_key_is_stored(cli, monkeypatch):
    monkeypatch.setenv("VLMEVAL_API_KEY", "s3cret")
    file = making.jsonl(Path("q.jsonl"), [{"question": "Q", "answer": "a"}])
    with chat_server(lambda *_: "a") as url:
        assert cli("run", url, file, "--out", "run").status == 0
    assert not [file for file in Path("run").rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()]


def test_someone_elses_run_toml_is_kept(cli, llm, tmp_path):
    Path("run").mkdir()
    Path("run/run.toml").write_text("limit = 2", encoding="utf-8")
    assert cli("run", llm, making.choice_questions(tmp_path), "--out", "run").status == 2
    assert Path("run/run.toml").read_text(encoding="utf-8") == "limit = 2"
