import shutil
from pathlib import Path

import pytest
import torch

import vlmeval
from vlmeval.analysis.training_steps import steps_in
from vlmeval.runs import selection

import making
from harness import scored
from making import read_json


def run_with(right, name, tmp_path, task="q", **options):
    answers = ["yes", "no"] * 26
    file = making.jsonl(tmp_path / f"{task}.jsonl", [{"question": f"{n}?", "answer": answers[n]} for n in range(50)])
    scored(file, {n: answers[n + (n not in right)] for n in range(50)}, tmp_path / name, metric="yes_no", **options)
    return name


def test_ten_fixed_and_one_broken(cli, tmp_path):
    runs = run_with(range(20), "a", tmp_path), run_with(range(1, 30), "b", tmp_path)
    outcome = cli("compare", *runs, "--out", "both")
    [pair] = read_json("both/comparison.json")["tasks"]["q"]["pairs"]
    [row] = pair["rows"]
    assert (row["verdict"], round(row["corrected_p"], 3), row["difference"]["value"]) == (
        "better",
        0.012,
        pytest.approx(0.18),
    )
    assert [flip["id"] for flip in pair["flips"] if flip["change"] == "broken"] == ["0"] and "Fixed: 10" in outcome.said
    assert (
        "worse" in cli("compare", *runs[::-1]).out
        and "no detectable difference +0.0 (-7.1 to +7.1) 1.000 16.0" in cli("compare", "a", "a").said
    )


def test_different_signatures_are_refused_unless_overridden(cli, tmp_path):
    runs = run_with(range(20), "a", tmp_path), run_with(range(20), "b", tmp_path, limit=10)
    refused = cli("compare", *runs)
    assert refused.status == 2 and "limit: none against 10" in refused.said
    assert "signatures differ" in cli("compare", *runs, "--allow-different", "--out", "both").said
    assert all(
        "signatures differ" in Path(f"both/comparison.{kind}").read_text(encoding="utf-8") for kind in ("md", "html")
    )


def test_a_difference_that_all_tasks_share_is_said_once_with_its_flag(cli, llm, tmp_path):
    files = [making.choice_questions(tmp_path), shutil.copy(tmp_path / "choices.jsonl", "more.jsonl")]
    cli("run", llm, *files, "--out", "a", "--no-chat")
    cli("run", llm, *files, "--out", "b")
    refused = cli("compare", "a", "b").said
    assert "choices, more: run differently for a and b (chat: off against on)." in refused and "--no-chat" in refused
    cli("compare", "a", "b", "--allow-different", "--out", "both")
    assert Path("both/comparison.md").read_text(encoding="utf-8").count("signatures differ") == 1


def test_three_runs_show_their_gaps(cli, tmp_path):
    runs = (
        run_with(range(20), "a", tmp_path),
        run_with(range(40), "b", tmp_path),
        run_with(range(9), "c", tmp_path, task="other"),
    )
    assert cli("compare", *runs, "--out", "all").said.count("not measured") == 3
    assert "Above the baseline" in Path("all/comparison.html").read_text(encoding="utf-8")
    assert "no items in common" in cli("compare", "a", "c").said


def test_perplexity_across_tokenizers_and_windows(cli, llm, tmp_path):
    file = making.jsonl(tmp_path / "text.jsonl", [{"text": f"Text number {n}."} for n in range(9)])
    for name, model, window in (
        ("a", llm, 64),
        ("b", making.clone(tmp_path, making.minimind_weights("2"), "T2"), 64),
        ("c", llm, 8),
    ):
        vlmeval.evaluate(model, file, out=name, window=window)
    allowed = cli("compare", "a", "b")
    assert allowed.status == 0 and "bits_per_byte" in allowed.out and "token_perplexity" not in allowed.out
    assert "only as bits_per_byte" in cli("compare", "a", "b", "--metric", "token_perplexity").said
    assert "window: 64 against 8" in cli("compare", "a", "c").said


def test_a_sweep_plots_checkpoints_over_steps(cli, llm, tmp_path):
    shutil.copytree(llm.parents[1] / "model", tmp_path / "model")
    for step in (1000, 200, 30):
        torch.save(making.minimind_weights(seed=step), f"step{step}.pth")
    outcome = cli(
        "sweep", *sorted(tmp_path.glob("*.pth")), "--task", making.choice_questions(tmp_path), "--out", "sweep"
    )
    assert outcome.status == 0 and read_json("sweep/comparison.json")["steps"] == [30, 200, 1000]
    assert Path("sweep/comparison.html").read_text(encoding="utf-8").count("<circle") == 2 * 3  # In each language.


@pytest.mark.parametrize(("options", "tasks"), [(["--task", "choices.jsonl"], 1), (["--limit", 2], 2)])
def test_a_sweep_prepares_its_tasks_once(cli, llm, tmp_path, monkeypatch, options, tasks):
    making.choice_questions(tmp_path)
    other = making.clone(tmp_path, making.minimind_weights(seed=1))
    selected, select = [], selection.select
    monkeypatch.setattr(selection, "select", lambda task, *rest: selected.append(task) or select(task, *rest))
    assert cli("sweep", llm, other, *options).status == 0 and len(selected) == tasks


def test_a_width_or_a_version_is_not_taken_for_a_step():
    for names in (["sft_512.pth", "sft_768.pth"], ["v1/a.pth", "v2/a.pth"], ["early.pth", "late.pth"]):
        assert steps_in(names) is None
    assert steps_in(["rank128.pth", "rank256.pth"], is_sweep=False) is None


def on_pictures(pictures, right, name, tmp_path):
    rows = [{"image": f"{n % pictures}.png", "question": f"{n}?", "answer": "a", "category": "c"} for n in range(200)]
    scored(making.jsonl(tmp_path / "q.jsonl", rows), {n: "ab"[n >= right] for n in range(200)}, tmp_path / name)
    return name


@pytest.mark.parametrize(
    ("pictures", "verdict"),
    # With a category there are two tests, and 6 pictures can reach no lower than 2 * 2/64.
    [(5, "too few pictures to tell"), (6, "too few pictures to tell"), (7, "better")],
)
def test_few_pictures_are_not_taken_for_no_difference(cli, tmp_path, pictures, verdict):
    runs = on_pictures(pictures, 40, "a", tmp_path), on_pictures(pictures, 180, "b", tmp_path)
    said = cli("compare", *runs, "--out", "both").said
    row = read_json("both/comparison.json")["tasks"]["q"]["pairs"][0]["rows"][0]
    assert row["verdict"] == verdict and (row["difference"]["detectable"] is None) == (verdict != "better")
    assert "items pictures score" in said and f"a 200 {pictures} 20.0%" in said
    for page in ("both/comparison.html", "a/report.html", "a/report.md"):
        assert f"200 items on {pictures} pictures" in Path(page).read_text(encoding="utf-8")


def test_a_sweep_goes_on_past_what_it_cannot_run(cli, llm, tmp_path):
    shutil.copytree(llm.parents[1] / "model", tmp_path / "model")
    for step in (1000, 200, 30):
        torch.save(making.minimind_weights(seed=step), f"step{step}.pth")
    Path("step500.pth").write_bytes(Path("step30.pth").read_bytes()[:5000])
    torch.save({"model.layers.0.self_attn.q_proj.lora.A.weight": torch.zeros(2, 32)}, "lora_medical.pth")
    task = ["--task", making.choice_questions(tmp_path)]
    outcome = cli("sweep", *sorted(Path().glob("*.pth")), *task, "--out", "sweep")
    compared = read_json("sweep/comparison.json")
    assert outcome.status == 1 and compared["steps"] == [30, 200, 1000]
    assert [notice["arguments"]["model"] for notice in compared["notices"]] == ["lora_medical.pth", "step500.pth"]
    assert "nothing to compare" in cli("sweep", "step30.pth", "step500.pth", *task).said


@pytest.mark.parametrize(
    ("stray", "message"), [("q.csv", "--task q.csv"), ("piqa", "--task piqa"), ("gone.pth", "does not exist")]
)
def test_a_sweep_checks_its_arguments_first(cli, llm, model_calls, stray, message):
    outcome = cli("sweep", llm, llm, stray)
    assert outcome.status == 2 and message in outcome.said and not model_calls


def test_clusters_that_cannot_change_do_not_make_up_for_too_few(cli, tmp_path):
    rows = [{"image": f"{n % 5}.png", "question": f"{n}?", "answer": "yes"} for n in range(200)]
    file = making.jsonl(tmp_path / "q.jsonl", [*rows, {"question": "Text?", "answer": "yes"}])
    for name, right in (("a", 40), ("b", 180)):
        scored(file, {n: "yes" if n < right else "no" for n in range(201)}, tmp_path / name)
    assert "match too few groups to tell" in cli("compare", "a", "b").said

    file = making.jsonl(file, [{"question": f"{n}?", "answer": "yes" if n < 4 else "no"} for n in range(200)])
    for name in ("yes", "no"):
        scored(file, dict.fromkeys(range(200), name), tmp_path / name, metric="yes_no")
    assert "recall too few items to tell" in cli("compare", "no", "yes", "--metric", "recall").said


def test_runs_side_by_side_keep_their_own_baselines(cli, tmp_path):
    """They share the rules that depend on no model. A commonest reply is each model's own."""
    rows = [{"question": f"{n}?", "answer": ["red", "red", "blue", "green"][n % 4]} for n in range(40)]
    file = making.jsonl(tmp_path / "q.jsonl", rows)
    for name, reply in (("a", "red blue"), ("b", "green"), ("c", "red blue green")):
        scored(file, dict.fromkeys(range(40), reply), tmp_path / name, metric="contains")
    cli("compare", "a", "b", "c", "--out", "all")
    assert [score["baseline"] for score in read_json("all/comparison.json")["tasks"]["q"]["scores"]] == [0.75, 0.5, 1]
