"""Folders that a release wrote open, compare and resume. Add to tests/stored/, and never change what is there."""

import csv
import os
import re
import shutil
from pathlib import Path

import pytest

import making
import released
from harness import task
from making import read_json, read_jsonl

STORED = Path(__file__).parents[1] / "stored"
FOLDERS = {name: STORED / release / name for release, names in released.RELEASES.items() for name in names}
FINISHED = [name for name in FOLDERS if name not in ("unfinished", "judged")]


@pytest.fixture(autouse=True)
def the_tiny_encoder_passes_for_a_published_one(monkeypatch):
    """Its few heads would give the model another identity than it had before they were part of it."""
    monkeypatch.setattr("vlmeval.models.minimind.loader.unusual_settings", lambda config: {})


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("inputs"), os.getcwd()
    os.chdir(folder)
    try:
        released.make_inputs()
    finally:
        os.chdir(before)
    return folder


def assert_kept(old, new, place=""):
    """All that was there is still there, with the same value. Keys may have been added."""
    if isinstance(old, dict):
        for key in old:
            if "mt_bench" in place + key and re.search(r"(^|/)(judge_score|grade|warnings|notices)$", key):
                continue  # Corrected: its judge's grades cannot be read, and they counted as 1.
            assert key in new, f"{place}/{key} is gone"
            assert_kept(old[key], new[key], f"{place}/{key}")
    elif place.endswith("/warnings"):
        assert set(old) <= set(new), place
    elif place.endswith("/blind/verdict"):  # Corrected: these runs have too few pictures for any other.
        assert new.startswith("Too few"), place
    elif place.endswith("/f1/low"):  # Corrected: F1's interval is wider where few items bear on it.
        assert float(new) <= float(old) + 1e-6, place
    elif place.endswith("/f1/high"):
        assert float(new) >= float(old) - 1e-6, place
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for at, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{place}/{at}")
    else:
        assert new == pytest.approx(old), place


def assert_same_results(old, new, named_window=False):
    before = read_json(old / "results.json")["tasks"]
    if named_window:  # It has no warning that the window was assumed.
        assert before["text"]["notices"].pop()["code"] == "assumed-window"
        before["text"]["warnings"].pop()
    assert_kept(before, read_json(new / "results.json")["tasks"])
    for name in before:
        assert_kept(read_jsonl(old / f"samples/{name}.jsonl"), read_jsonl(new / f"samples/{name}.jsonl"), name)
    assert_kept(filled_cells(old), filled_cells(new))


def filled_cells(folder):
    with (folder / "scores.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    cells = {}
    for row in rows:
        place = "/".join(row[column] for column in ("task", "axis", "category", "metric"))
        cells[place] = {column: cell for column, cell in row.items() if cell}
    return cells


def journals(folder):
    files = [*folder.glob("journal/tasks/*.responses.jsonl"), *folder.glob("journal/verdicts.jsonl")]
    return {file.name: file.read_bytes() for file in files}


def keys(folder):
    """Of the model's answers. A review's key now covers what it shows, and a stored one is adopted."""
    items = [item for file in folder.glob("journal/*/*.items.jsonl") for item in read_jsonl(file)]
    reviews = {key for item in items for key in item.get("reviews", {}).values()}
    files = folder.glob("journal/*/*.responses.jsonl")
    return {file.name: {line["key"] for line in read_jsonl(file)} - reviews for file in files}


@pytest.mark.parametrize("stored", [STORED / "format-1", *map(FOLDERS.get, FINISHED)], ids=lambda folder: folder.name)
def test_its_journal_alone_gives_its_results(cli, stored):
    shutil.copytree(stored / "journal", "run/journal")
    assert cli("report", "run").status == 0
    assert_same_results(stored, Path("run"))
    assert_kept(read_json(stored / "results.json"), read_json("run/results.json"))
    has_pictures = (stored / "journal/pictures").is_dir()
    assert ("data:image/jpeg" in Path("run/report.html").read_text(encoding="utf-8")) == has_pictures


@pytest.mark.parametrize("name", [name for name in FINISHED if name != "served"])
def test_it_resumes_with_no_work_and_compares_with_a_new_run(cli, name, inputs, model_calls, request):
    if name == "executed":
        request.getfixturevalue("sandbox")
    stored = FOLDERS[name]
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    shutil.copytree(stored, "resumed")
    shutil.copytree(stored, "untouched")

    upgrade = {
        "trained": ["--window", "32768"],
        "yaml": ["--metric", "perplexity"],
        "sampled": ["--metric", "exact_match"],
    }  # See CHANGELOG.md.
    command = [*released.COMMANDS[name], *upgrade.get(name, [])]
    assert cli(*command, "--out", "resumed").status == 0
    assert not model_calls and journals(Path("resumed")) == journals(stored)
    assert_same_results(stored, Path("resumed"), named_window=name == "trained")

    assert cli(*command, "--out", "new").status == 0
    assert keys(Path("new")) == keys(stored)
    compared = cli("compare", "untouched", "new", "--out", "both")
    assert compared.status == 0 and "is left out for" not in compared.said
    tasks = read_json("both/comparison.json")["tasks"]
    assert list(tasks) == read_json(stored / "journal/run.json")["tasks"]
    for compared_task in tasks.values():
        difference = compared_task["pairs"][0]["rows"][0]["difference"]["value"]
        assert difference is None if name == "graded" else difference == pytest.approx(0, abs=1e-4)


def test_stored_grades_that_cannot_be_read_give_no_score(cli):
    shutil.copytree(FOLDERS["graded"], "run")
    assert "4 of 4 grades could not be read" in cli("report", "run").said
    entry = read_json("run/results.json")["tasks"]["mt_bench"]
    assert entry["metrics"]["judge_score"]["value"] is None


def test_an_unfinished_folder_opens_compares_and_resumes(cli, inputs, model_calls):
    stored = STORED / "baa0118/unfinished"
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    shutil.copytree(stored, "run")
    reported = cli("report", "run")
    assert reported.status == 1 and "2 of 4 answers are missing" in reported.said
    assert_kept(read_json(stored / "results.json"), read_json("run/results.json"))

    assert cli(*released.COMMANDS["unfinished"], "--out", "new").status == 0
    compared = cli("compare", "run", "new")
    assert compared.status == 0 and "pictures is left out for run" in compared.said

    model_calls.clear()
    assert cli(*released.COMMANDS["unfinished"], "--out", "run").status == 0
    assert len(model_calls) == 10 - released.ANSWERS_WHEN_INTERRUPTED
    assert keys(Path("run")) == keys(Path("new"))


def test_a_judges_verdicts_resume_with_no_work(cli, inputs, model_calls):
    stored = STORED / "baa0118/judged"
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    shutil.copytree(stored, "judged")
    assert cli(*released.COMMANDS["judged"], "--out", "judged").status == 0
    assert not model_calls and journals(Path("judged")) == journals(stored)
    assert_kept(read_json(stored / "judge.json"), read_json("judged/judge.json"))


def test_a_stored_folder_takes_changed_items(cli, inputs, model_calls):
    shutil.copytree(inputs, ".", dirs_exist_ok=True)
    shutil.copytree(STORED / "baa0118/graded", "run")
    conversations = [{"prompt": [f"First {n}", "Second"], "category": "math", "reference": ["R", "S"]} for n in (0, 1)]
    conversations[1]["reference"][1] = "Corrected"
    making.copy_of(Path("data"), task("mt_bench").sources[0], conversations)
    assert "1 altered" in cli(*released.COMMANDS["graded"], "--out", "run").said
    [review] = model_calls
    assert "Corrected" in review.messages[0].text
