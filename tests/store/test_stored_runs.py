"""Folders that a release wrote open and compare. Add to tests/stored/, and never change what is there."""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from vlmeval.analysis.scorers import find_scorer, is_in_doubt
from vlmeval.store.folder import RunFolder

import released
from making import read_json, read_jsonl
from serving import chat_server

STORED = Path(__file__).parents[1] / "stored"
FOLDERS = [f"{release}/{name}" for release, names in released.RELEASES.items() for name in names]
FINISHED = [folder for folder in FOLDERS if not folder.endswith(("unfinished", "partial", "judged", "program"))]
NOT_KEPT = ("format", "protocol", "guess", "blind_error", "notice", "notices", "verdict")
"""Keys that format 2 has typed or dropped, and those whose wording may change. `signature` shows the protocol."""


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


@pytest.fixture
def with_inputs(inputs):
    shutil.copytree(inputs, ".", dirs_exist_ok=True)


def assert_kept(old, new, place=""):
    """All that was there is still there, with the same value. Keys may have been added."""
    if isinstance(old, dict):
        for key in old.keys() - NOT_KEPT:
            if key == "warnings":
                assert len(new.get("notices", ())) >= len(old[key]) or "mt_bench" in place, place
                continue
            if "mt_bench" in place + key and re.search(r"(^|/)(judge_score|grade)$", key):
                continue  # Corrected: its judge's grades cannot be read, and they counted as 1.
            assert key in new, f"{place}/{key} is gone"
            assert_kept(old[key], new[key], f"{place}/{key}")
    elif place.endswith("/f1/low"):  # Corrected: F1's interval is wider where few items bear on it.
        assert float(new) <= float(old) + 1e-6, place
    elif place.endswith("/f1/high"):
        assert float(new) >= float(old) - 1e-6, place
    elif place.endswith("/summary"):  # A YAML group's no longer counts its tasks.
        assert new and old.startswith(new), place
    elif isinstance(old, list):
        assert len(old) == len(new), place
        for at, pair in enumerate(zip(old, new, strict=True)):
            assert_kept(*pair, f"{place}/{at}")
    else:
        assert new == pytest.approx(old), place


def assert_same_results(old, new):
    before = read_json(old / "results.json")["tasks"]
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


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def edit(path, change):
    path = Path(path)
    path.write_text(json.dumps(read_json(path) | change), encoding="utf-8")


def keys(folder):
    """Of the model's answers. The first release filed a review under another key."""
    items = [item for file in folder.glob("journal/*/*.items.jsonl") for item in read_jsonl(file)]
    reviews = {key for item in items for key in item.get("reviews", {}).values()}
    files = folder.glob("journal/*/*.responses.jsonl")
    return {file.name: {line["key"] for line in read_jsonl(file)} - reviews for file in files}


@pytest.mark.parametrize("name", ["format-1", *FINISHED])
def test_its_journal_alone_gives_its_results(cli, name):
    stored = STORED / name
    shutil.copytree(stored / "journal", "run/journal")
    assert cli("report", "run").status == 0
    assert_same_results(stored, Path("run"))
    assert_kept(read_json(stored / "results.json"), read_json("run/results.json"))
    has_pictures = (stored / "journal/pictures").is_dir()
    assert ("data:image/jpeg" in Path("run/report.html").read_text(encoding="utf-8")) == has_pictures


@pytest.mark.parametrize("folder", [folder for folder in FINISHED if not folder.endswith("served")])
def test_it_compares_with_a_new_run(cli, folder, with_inputs, request):
    stored = STORED / folder
    if stored.name == "executed":
        request.getfixturevalue("sandbox")
    shutil.copytree(stored, "old")
    as_then = {
        "trained": ["--window", "32768"],
        "yaml": ["--metric", "perplexity"],
        "sampled": ["--metric", "exact_match"],
    }  # See CHANGELOG.md.
    options = as_then.get(stored.name, []) if stored.parent.name in released.FORMAT_1 else []
    assert cli(*released.COMMANDS[stored.name], *options, "--out", "new").status == 0
    assert keys(Path("new")) == keys(stored)
    compared = cli("compare", "old", "new", "--out", "both")
    assert compared.status == 0 and "is left out for" not in compared.said
    tasks = read_json("both/comparison.json")["tasks"]
    assert list(tasks) == read_json(stored / "journal/run.json")["tasks"]
    for name, compared_task in tasks.items():
        difference = compared_task["pairs"][0]["rows"][0]["difference"]["value"]
        assert difference is None if stored.name == "graded" else difference == pytest.approx(0, abs=1e-4)
        assert RunFolder(Path("old")).header(name).protocol == RunFolder(Path("new")).header(name).protocol


def test_a_request_that_was_stored_in_the_clear_compares_with_a_new_run_and_is_shown_nowhere(cli, with_inputs):
    shutil.copytree(STORED / "4cc2a38/served", "old")
    in_clear = {"request": '{"style":"wordy"}'}
    header, manifest = "old/journal/tasks/choices.json", "old/journal/run.json"
    edit(header, {"protocol": read_json(header)["protocol"] | in_clear})
    edit(header, {"settings": read_json(header)["settings"] | in_clear})
    edit(manifest, {"model": read_json(manifest)["model"] | {"settings": in_clear}})
    edit(manifest, {"history": [{"date": "2026-01-01", "command": "vlmeval run URL --request style=wordy"}]})
    with chat_server(lambda *_: "A") as url:
        cli("run", url, "choices.jsonl", "--method", "generate", "--request", "style=wordy", "--out", "new")
    refused = cli("compare", "old", "new")  # The server may have thought then, and does not now.
    assert refused.status == 2 and "(vlmeval: <0.3 against 0.3+)" in refused.said
    assert cli("compare", "old", "new", "--out", "both", "--allow-different").status == cli("report", "old").status == 0
    assert "settings-differ" not in [notice["code"] for notice in read_json("both/comparison.json")["notices"]]
    shown = [*files_in("both").values(), *(file.read_bytes() for file in Path("old").glob("*.*"))]
    assert not any(b"wordy" in content for content in shown)

    edit(header, {"protocol": read_json(header)["protocol"] | {"judge": 'big@0123abcd{"api_key":"wordy"}'}})
    assert RunFolder(Path("old")).header("choices").protocol.judge == 'big@0123abcd{"api_key":"[secret]"}'


def test_a_folder_that_is_reported_again_says_its_new_format(cli):
    """An older release would otherwise take the new results.json for a damaged one, and replace it."""
    shutil.copytree(STORED / "4cc2a38/program", "run")
    cli("report", "run")
    assert read_json("run/journal/run.json")["format"] == read_json("run/results.json")["format"] == 2


def test_a_sweep_over_old_folders_is_sent_to_a_new_one(cli, with_inputs):
    stored = STORED / "4cc2a38/unfinished"
    shutil.copytree(stored, f"sweep/sft_vlm_32-{read_json(stored / 'results.json')['model']['identity'][:8]}")
    refused = cli("sweep", released.VLM, released.JUDGE, "--task", "choices.jsonl", "--out", "sweep")
    assert refused.status == 2 and {command[-1] for command in refused.commands} == {"sweep-2"}
    assert cli(*refused.commands[-1]).status == 0


@pytest.mark.parametrize("release", released.FORMAT_1)
def test_another_metric_scores_it_and_does_not_make_it_resumable(cli, release, with_inputs):
    shutil.copytree(STORED / release / "predictions", "run")
    for metric in (["--metric", "contains"], []):
        assert cli("report", "run", *metric).status == 0
        entry = read_json("run/results.json")["tasks"]["yes-no"]
        assert entry["file"] == "yes-no.jsonl" and entry["metrics"]["contains"]["value"] == 0.5
    assert "older vlmeval" in cli(*released.COMMANDS["predictions"], "--out", "run").said


def test_judge_and_contamination_take_it(cli, with_inputs):
    shutil.copytree(STORED / "baa0118/graded", "graded")
    assert cli("judge", "graded", "graded", "--judge", released.JUDGE, "--out", "judged").status == 0
    assert len(read_json("judged/judge.json")["items"]) == 4
    shutil.copytree(STORED / "4cc2a38/unfinished", "run")
    checked = cli("contamination", "choices.jsonl", "--corpus", "text.jsonl", "--run", "run", "--out", "checked")
    assert checked.status == 0 and "acc" in checked.said


@pytest.mark.parametrize(
    "notice",
    [
        {"code": "retired", "arguments": {}},
        {"code": "partial", "arguments": {"reason": {"code": "retired", "arguments": {}}}},
        {"code": "partial", "arguments": {"renamed": 1}},
    ],
)
def test_a_notice_that_has_no_wording_today_keeps_its_sentence(cli, notice):
    shutil.copytree(STORED / "4cc2a38/predictions", "run")
    known = {"code": "limited", "arguments": {"count": 3, "total": 4}}
    edit("run/journal/tasks/yes-no.json", {"notes": ["As it was.", "Reworded."], "notices": [notice, known]})
    assert "As it was." in cli("report", "run").said
    entry = read_json("run/results.json")["tasks"]["yes-no"]
    assert "As it was." in entry["warnings"] and known in entry["notices"]


@pytest.mark.parametrize("release", released.RELEASES)
def test_a_programs_own_scores_stand(cli, release):
    """One of its scorers has our scorer's name, in a task that has a benchmark's."""
    stored = STORED / release / "program"
    shutil.copytree(stored, "run")
    for _ in range(2):  # The second reads what the first has written.
        assert cli("report", "run").status == 0
        tasks = read_json("run/results.json")["tasks"]
        for name in ("gsm8k", "loose"):
            assert_kept(read_json(stored / "results.json")["tasks"][name]["metrics"], tasks[name]["metrics"])
        assert tasks["loose"]["blind"]["gain"]["value"] == 0 and tasks["loose"]["counts"]["control_errors"]
    cli("compare", "run", "run", "--out", "both")
    assert list(read_json("both/comparison.json")["tasks"]) == ["talk"]  # Its scorer is ours.


@pytest.mark.parametrize(("release", "status"), [("baa0118", 2), ("4cc2a38", 0), ("0.3.0", 0)])
def test_only_a_conversation_that_was_in_order_compares_with_a_new_run(cli, release, status, with_inputs):
    shutil.copytree(STORED / release / "program", "old")
    released.run_program("new")
    compared = cli("compare", "old", "new")
    assert compared.status == status and ("(prompt: " in compared.said) == bool(status)


def test_each_released_benchmark_is_still_found():
    """Its scorer is found by its name, version and summary. To change a summary, map the old one in the upgrade."""
    shutil.copytree(STORED / "baa0118/graded", "run")
    header = read_json("run/journal/tasks/mt_bench.json")
    for release, tasks in read_json(STORED / "tasks.json").items():
        for name, (version, summary, scorer) in tasks.items():
            change = {"name": name, "summary": summary, "protocol": header["protocol"] | {"version": version}}
            change |= {"scorer": scorer} if release == "baa0118" else {"scorer": "", "scorer_from": "pack"}
            Path("run/journal/tasks/t.json").write_text(json.dumps(header | change), encoding="utf-8")
            upgraded = RunFolder(Path("run")).header("t")
            assert find_scorer(upgraded) and not is_in_doubt(upgraded), (release, name)


def test_stored_grades_that_cannot_be_read_give_no_score(cli):
    shutil.copytree(STORED / "baa0118/graded", "run")
    assert "4 of 4" in cli("report", "run").said
    entry = read_json("run/results.json")["tasks"]["mt_bench"]
    assert entry["metrics"]["judge_score"]["value"] is None


@pytest.mark.parametrize("release", released.FORMAT_1)
def test_an_unfinished_folder_is_refused_untouched_and_still_opens(cli, release, with_inputs, model_calls):
    stored = STORED / release / "unfinished"
    default = f"runs/sft_vlm_32-{read_json(stored / 'results.json')['model']['identity'][:8]}"
    shutil.copytree(stored, default)
    before = files_in(default)
    refused = cli(*released.COMMANDS["unfinished"])
    assert refused.status == 2 and not model_calls and files_in(default) == before

    [command] = refused.commands
    assert cli(*command).status == 0 and len(model_calls) == 10 and files_in(default) == before
    compared = cli("compare", default, command[-1])
    assert compared.status == 0 and "pictures is left out" in compared.said
    reported = cli("report", default)
    assert reported.status == 1 and "2 of 4" in reported.said
    assert_kept(read_json(stored / "results.json"), read_json(f"{default}/results.json"))


def test_new_tasks_join_it_and_overwrite_clears_only_those_that_are_named(cli, with_inputs, model_calls):
    stored = STORED / "baa0118/ranked"
    shutil.copytree(stored, "run")
    run = ["run", released.VLM, "--out", "run"]
    assert cli(*run, "text.jsonl").status == cli(*run, "choices.jsonl", "--overwrite").status == 0
    assert len(model_calls) == 2 + 4
    assert cli(*run, "text.jsonl", "choices.jsonl").status == 0 and len(model_calls) == 2 + 4
    assert "older vlmeval" in cli(*run, "yes-no.jsonl").said
    assert journals(Path("run"))["yes-no.responses.jsonl"] == journals(stored)["yes-no.responses.jsonl"]
    old, new = (read_json(f"{folder}/results.json")["tasks"]["yes-no"] for folder in (stored, "run"))
    assert_kept(old, new)


def test_an_unfinished_folder_of_format_2_resumes(cli, with_inputs, model_calls):
    shutil.copytree(STORED / "0.3.0/unfinished", "run")
    assert cli(*released.COMMANDS["unfinished"], "--out", "run").status == 0
    assert len(model_calls) == 10 - released.ANSWERS_WHEN_INTERRUPTED


def test_a_partial_suite_stays_partial(cli):
    stored = STORED / "0.3.0/partial"
    shutil.copytree(stored / "journal", "run/journal")
    reported = cli("report", "run")
    assert reported.status == 1 and "sling-mini" in reported.said
    assert_same_results(stored, Path("run"))
    assert read_json("run/results.json")["missing"].keys() == read_json(stored / "results.json")["missing"].keys()


@pytest.mark.parametrize("release", ["baa0118", "0.3.0"])
def test_a_judges_verdicts_resume_with_no_work(cli, release, with_inputs, model_calls):
    stored = STORED / release / "judged"
    shutil.copytree(stored, "judged")
    assert cli(*released.COMMANDS["judged"], "--out", "judged").status == 0
    assert not model_calls and journals(Path("judged")) == journals(stored)
    assert_kept(read_json(stored / "judge.json"), read_json("judged/judge.json"))


def test_a_warning_about_its_model_travels_with_a_comparison(cli):
    stored = STORED / "4cc2a38/replying"
    warning = read_json(stored / "journal/run.json")["model"]["warnings"][0]
    for name in "ab":
        shutil.copytree(stored, name)
    cli("compare", "a", "b", "--out", "both", "--lang", "zh")
    first = read_json("both/comparison.json")["notices"][0]
    assert (first["code"], first["arguments"]["name"]) == ("of-models", "a, b")
    assert f"a, b：{warning[:20]}" in Path("both/table.md").read_text(encoding="utf-8")


def test_its_published_rule_never_stands_in_for_the_headline():
    shutil.copytree(STORED / "4cc2a38/replying", "old")
    results = read_json("old/results.json")
    name, task = next(iter(results["tasks"].items()))
    measured = next(iter(task["metrics"].values()))
    task["metrics"] = {"acc": measured | {"value": None}, "official_acc": measured, "f1": measured}
    edit("old/results.json", results)
    assert RunFolder(Path("old")).task_results()[name].headline == "f1"
