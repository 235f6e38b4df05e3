"""A folder of training data may hold files that cannot be searched. They must not pass for clean."""

from pathlib import Path

import pytest

import making

QUESTION = "Which river rises in the Tanggula Mountains and reaches the sea at Shanghai?"


@pytest.fixture
def search(cli, tmp_path):
    """It searches the folder `corpus`, which so far holds one clean file."""
    task = making.jsonl(tmp_path / "q.jsonl", [{"question": QUESTION, "answer": "the Yangtze"}])
    Path("corpus").mkdir()
    making.jsonl(tmp_path / "corpus/clean.jsonl", [{"text": "Nothing of rivers."}])
    return lambda: cli("contamination", task, "--corpus", "corpus", "--out", "found")


def test_files_of_other_kinds_are_named(search, tmp_path):
    for name in ("sft.json", "shard.jsonl.zst"):
        making.jsonl(tmp_path / "corpus" / name, [{"text": QUESTION}])
    outcome = search()
    assert outcome.status == 0 and "0 of 1 items are flagged" in outcome.said
    for said in (outcome.said, Path("found/contamination.md").read_text(encoding="utf-8")):
        assert "not searched" in said and "sft.json" in said and "shard.jsonl.zst" in said


def test_links_that_are_not_followed_are_named(search, tmp_path):
    Path("elsewhere").mkdir()
    making.jsonl(tmp_path / "elsewhere/leak.jsonl", [{"text": QUESTION}])
    Path("corpus/linked").symlink_to(tmp_path / "elsewhere")
    Path("corpus/gone.jsonl").symlink_to(tmp_path / "nowhere.jsonl")
    said = search().said
    assert "not searched" in said and "linked" in said and "gone.jsonl" in said


def test_subfolders_are_searched_and_hidden_files_are_not_named(search, tmp_path):
    for folder in ("corpus/inner", "corpus/.git"):
        Path(folder).mkdir()
    making.jsonl(tmp_path / "corpus/inner/leak.jsonl", [{"text": QUESTION}])
    for name in (".DS_Store", ".git/HEAD"):
        Path("corpus", name).touch()
    said = search().said
    assert "1 of 1 items are flagged" in said and "not searched" not in said


def test_a_folder_with_nothing_to_search_is_refused(search):
    Path("corpus/clean.jsonl").rename("corpus/clean.json")
    outcome = search()
    assert outcome.status == 2 and "holds no .txt" in outcome.said
