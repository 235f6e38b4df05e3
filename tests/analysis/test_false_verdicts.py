"""No verdict comes from copies of a row, from items that we failed to ask, or from a change in the scoring."""

import functools
import random
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.sparse.csgraph import connected_components

import vlmeval
from vlmeval import Metric, Sample, Score, Scorer, Task, catalog, scorer
from vlmeval.analysis.duplicates import clustered

import making
from harness import scored
from making import read_json
from serving import chat_server


def compared(cli, *arguments):
    """The only task of a comparison."""
    outcome = cli("compare", *arguments, "--out", "both")
    assert outcome.status == 0, outcome.said
    [task] = read_json("both/comparison.json")["tasks"].values()
    return task


def first_rows(task):
    return [pair["rows"][0] for pair in task["pairs"]]


def sheet(count):
    return making.jsonl(Path("q.jsonl"), [{"question": f"Question {n}?", "answer": f"w{n}"} for n in range(count)])


# Equal rows


def test_copies_of_a_question_are_one_cluster(cli):
    rows = [{"question": f"Question {n % 8}?", "answer": f"w{n % 8}"} for n in range(80)]
    rows[-1]["question"] = "question  7"
    file = making.jsonl(Path("q.jsonl"), rows)
    for name, known in (("a", 4), ("b", 5)):
        scored(file, {n: f"w{n % 8}" if n % 8 < known else "other" for n in range(80)}, Path(name))
    [row] = first_rows(compared(cli, "a", "b"))
    assert (row["n"], row["clusters"]["count"], row["corrected_p"]) == (80, 8, 1)  # One flip is a coin's toss.


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"text": f"Text {n}."},
        lambda n: {"conversations": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": f"Go {n}"}]},
        lambda n: {"question": "Hi", "chosen": "Hello", "rejected": f"No {n}"},
    ],
)
def test_copies_of_a_training_row_are_one_cluster(llm, row):
    file = making.jsonl(Path("t.jsonl"), [row(n % 3) for n in range(12)])
    assert vlmeval.evaluate(llm, file).tasks["t"]["clusters"] == {"count": 3, "kind": "groups"}


def test_one_question_about_other_pictures_is_no_copy():
    rows = [{"image": f"{n}.png", "question": "What is it?", "answer": "cat"} for n in range(5)]
    entry = scored(making.jsonl(Path("q.jsonl"), rows), dict.fromkeys(range(5), "cat"), Path("run"))
    assert entry["clusters"]["count"] == 5


@pytest.mark.parametrize("seed", range(5))
def test_clusters_are_joined_through_any_chain_of_copies(seed):
    draws = random.Random(seed)
    samples = [Sample(str(n), f"Q{draws.randrange(40)}", cluster=str(draws.randrange(40))) for n in range(40)]
    linked = [[one.prompt == other.prompt or one.cluster == other.cluster for other in samples] for one in samples]
    count, parts = connected_components(np.array(linked))
    names = [sample.cluster for sample in clustered(samples)]
    assert len(set(names)) == len(set(zip(names, parts, strict=True))) == count


def test_lm_evals_standard_error_still_counts_each_copy(cli):
    rows = [{"question": f"Q{n % 4}", "answer": "a"} for n in range(20)]
    right = [n % 4 == 0 for n in range(20)]
    scored(making.jsonl(Path("q.jsonl"), rows), {n: "ba"[one] for n, one in enumerate(right)}, Path("run"))
    cli("report", "run", "--lm-eval", "out.json")
    assert read_json("out.json")["results"]["q"]["exact_match_stderr,none"] == pytest.approx(stats.sem(right))


# Items with no answer


def test_a_server_that_turns_requests_away_is_no_worse_than_itself(cli, monkeypatch):
    monkeypatch.setattr("vlmeval.models.server.connection.BACK_OFF", 0.001)

    def reply(turned_away, text, _):
        number = int(text[9:-1]) if text.startswith("Question") else -1
        return (429, {"error": "Slow down"}, {"Retry-After": 0}) if number in turned_away else f"w{number}"

    for name, turned_away in (("a", ()), ("b", range(0, 50, 5))):
        with chat_server(functools.partial(reply, turned_away)) as url:
            cli("run", url, sheet(50), "--out", name)
    assert read_json("b/results.json")["tasks"]["q"]["counts"]["error"] == 10
    task = compared(cli, "a", "b")
    [row] = first_rows(task)
    assert (row["n"], row["difference"]["value"], row["verdict"]) == (40, 0, "no detectable difference")
    assert [(one["value"], one["n"], one["mark"], one["partial"]) for one in task["scores"]] == [
        (1, 40, "best", True)
    ] * 2
    assert not task["pairs"][0]["flips"] and "10 items of q failed" in Path("both/table.md").read_text(encoding="utf-8")


def test_missing_the_hard_items_wins_no_bold_and_costs_other_pairs_nothing(cli):
    file = sheet(40)
    for name, right, given in (("a", 18, 40), ("b", 30, 40), ("c", 19, 20)):
        scored(file, {n: f"w{n}" if n < right else "other" for n in range(given)}, Path(name))
    task = compared(cli, "a", "b", "c")
    assert [(one["value"], one["mark"]) for one in task["scores"]] == [(0.9, "tied"), (1, "best"), (0.95, "tied")]
    assert [(row["n"], row["verdict"]) for row in first_rows(task)] == [
        (40, "better"),
        (20, "no detectable difference"),
    ]


def test_runs_with_no_answered_item_in_common_have_no_best(cli):
    for name, given in (("a", range(10)), ("b", range(5)), ("c", range(5, 10))):
        scored(sheet(10), {n: f"w{n}" if n in given else None for n in range(10)}, Path(name))
    assert [one.get("mark") for one in compared(cli, "a", "b", "c")["scores"]] == [None] * 3
    assert "no items in common" in cli("compare", "b", "c").said


def test_a_failed_item_takes_its_group_with_it(cli, monkeypatch):
    samples = [Sample(str(n), f"Q{n}", ("a",), group=str(n // 2)) for n in range(40)]
    task = Task("pairs", "Pairs", (), lambda: samples, scorer("exact_match").with_groups("both"))
    monkeypatch.setitem(catalog.registered(), "pairs", task)
    for name, missing in (("a", ()), ("b", range(0, 20, 2))):
        scored("pairs", {n: None if n in missing else "a" for n in range(40)}, Path(name))
    [row] = first_rows(compared(cli, "a", "b", "--metric", "both"))
    assert (row["n"], row["difference"]["value"]) == (20, 0)


def test_failures_are_no_sign_that_a_model_does_better_without_the_question():
    def reply(text, _):
        return (400, {"error": "Lost"}) if text.startswith("Q") and int(text[1:3]) % 2 else "yes"

    rows = [{"question": f"Q{n:02}?\nBe brief.", "answer": "yes"} for n in range(30)]
    with chat_server(reply) as url:
        entry = vlmeval.evaluate(url, making.jsonl(Path("q.jsonl"), rows), controls="no-question").tasks["q"]
    control = entry["controls"]["no-question"]
    assert entry["counts"]["error"] == 15 and control["gain"]["value"] == 0 and control["verdict"].startswith("No sign")


def test_failures_put_no_model_below_chance():
    rows = [{"question": f"Q{n}", "answer": ("yes", "no")[n % 2]} for n in range(100)]
    entry = scored(making.jsonl(Path("q.jsonl"), rows), {n: rows[n]["answer"] for n in range(20)}, Path("run"))
    assert entry["metrics"]["exact_match"]["beats_baseline"] and "chance" not in " ".join(entry["warnings"])


@pytest.mark.parametrize(("turned_away", "pairs"), [("[13579]", [(3, 1)]), ("[0-9]", [])])
def test_a_judge_decides_only_what_it_was_asked(cli, turned_away, pairs):
    file = making.jsonl(Path("q.jsonl"), [{"question": f"Say {n}"} for n in range(8 if pairs else 1)])
    scored(file, dict.fromkeys(range(8), "bad"), Path("a"), metric="judge")
    scored(file, dict.fromkeys(range(6), "good"), Path("b"), metric="judge")

    def judge(text, _):
        if re.search(f"Say {turned_away}", text):
            return 400, {"error": "Lost"}
        return "A" if "[Reply A]\ngood" in text else "B"

    with chat_server(judge) as url:
        assert cli("judge", "a", "b", "--judge", url, "--out", "judged", "--allow-different").status == 1
    found = read_json("judged/judge.json")["pairs"]
    assert [(pair["n"], pair["second_share"]["value"]) for pair in found] == pairs


# How a task is scored


def by_yaml(folder, options):
    making.jsonl(Path("d.jsonl"), [{"q": f"Q{n}", "a": f"cat{n}"} for n in range(20)])
    Path("t.yaml").write_text(
        "task: t\ndataset_path: json\ndataset_kwargs: {data_files: {test: d.jsonl}}\ntest_split: test\n"
        f"doc_to_text: q\ndoc_to_target: a\nmetric_list: [{{metric: exact_match, {options}}}]\n",
        encoding="utf-8",
    )
    scored(Path("t.yaml"), {n: f"Cat{n}" for n in range(20)}, Path(folder))


def test_an_edited_yaml_rule_is_refused_and_both_remedies_work(cli):
    by_yaml("a", "ignore_case: false")
    by_yaml("b", "ignore_case: true")
    refused = cli("compare", "a", "b")
    assert refused.status == 2 and "ignore_case: unset against True" in refused.said
    assert [one["value"] for one in compared(cli, "a", "b", "--allow-different")["scores"]] == [1, 1]
    assert "scored by the rule of b" in Path("both/table.md").read_text(encoding="utf-8")
    by_yaml("a", "ignore_case: true, ignore_numbers: false")
    assert [one["value"] for one in compared(cli, "a", "b")["scores"]] == [1, 1]


def by_pack(monkeypatch, folder, scoring):
    task = Task("mine", "Mine", (), lambda: [Sample(str(n), f"Q{n}", ("a",)) for n in range(20)], scoring)
    monkeypatch.setitem(catalog.registered(), "mine", task)
    scored("mine", dict.fromkeys(range(20), "a"), Path(folder))


def test_a_corrected_pack_scores_both_runs(cli, monkeypatch):
    def giving(mark):
        return Scorer(lambda *_: Score({"right": mark}, "a"), (Metric.mean("right"),))

    by_pack(monkeypatch, "a", giving(0))
    by_pack(monkeypatch, "b", giving(1))
    assert [one["value"] for one in compared(cli, "a", "b")["scores"]] == [1, 1]


def test_a_pack_that_has_left_a_scorer_of_ours_is_refused(cli, monkeypatch):
    by_pack(monkeypatch, "a", scorer("exact_match"))
    by_pack(monkeypatch, "b", replace(scorer("exact_match"), score=lambda *_: Score({"exact_match": 0}, "a")))
    assert "scorer: exact_match against the task's own" in cli("compare", "a", "b").said
