"""Recipes of several training seeds, and the average of several tasks."""

import runpy
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import vlmeval
from vlmeval.analysis.comparison import compare
from vlmeval.errors import VlmevalError
from vlmeval.reports.model_table import wide
from vlmeval.scoring import seeds
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import Tally
from vlmeval.store.folder import RunFolder

import making
from harness import scored
from making import read_json

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/seeds.py"))
ACC = Metric.mean("acc")
NUMBER = Metric.mean("acc", kind="number")


def tallies(runs):
    return [Tally(("n", "acc"), np.column_stack([np.ones(len(run)), run])) for run in runs]


def plain_test(before, after):
    """The gap, its standard error and degrees of freedom, from arrays of seeds by items."""
    changes = after.mean(0) - before.mean(0)
    items = stats.sem(changes) ** 2
    old, new = before.mean(1), after.mean(1)
    both = len(old) + len(new) - 2
    welch = [(stats.sem(side) ** 2, len(side) - 1) for side in (old, new)]
    student = [((changes.mean() / stats.ttest_ind(old, new).statistic) ** 2, both)]
    found = []
    for parts in (welch, student):
        error = (items + sum(size for size, _ in parts)) ** 0.5
        weighed = [(items, len(changes) - 1), *((size * both / stats.chi2.ppf(0.2, both), df) for size, df in parts)]
        degrees = sum(size for size, _ in weighed) ** 2 / sum(size**2 / df for size, df in weighed)
        found.append((stats.t.ppf(0.975, degrees) * error, error, degrees))
    return changes.mean(), *max(found)[1:]


def plain_p(before, after):
    gap, error, degrees = plain_test(before, after)
    return 2 * stats.t.sf(abs(gap) / error, degrees)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 5), st.integers(2, 5))
def test_the_variances_of_items_and_seeds_are_added(seed, old, new):
    random = np.random.default_rng(seed)
    before, after = (random.normal(random.normal(5, 0.3, (count, 1)), 1, (count, 40)) for count in (old, new))
    gap, error, degrees = plain_test(before, after)
    found, its_degrees = seeds.difference(NUMBER, tallies(before), tallies(after))
    assert (found.low, found.high) == pytest.approx(stats.t.interval(0.95, degrees, gap, error))
    assert (found.p, its_degrees) == pytest.approx((plain_p(before, after), degrees), abs=1e-3)
    power = stats.nct.sf(stats.t.ppf(0.975, degrees), degrees, found.detectable / error)
    assert 0.7 < power < 0.85


def test_six_losses_of_real_trainings():
    texts = np.linspace(-1, 1, 200)
    before, after = ([texts + loss for loss in side] for side in ((6.514, 6.457, 6.438), (6.491, 6.368, 6.388)))
    assert round(seeds.difference(NUMBER, tallies(before), tallies(after))[0].p, 2) == 0.30
    assert seeds.difference(NUMBER, tallies(before[:1]), tallies(before[1:2]))[0].p < 0.001
    # One run against three is held to their prediction interval.
    lone, _ = seeds.difference(NUMBER, tallies(before), tallies(after[1:2]))
    assert lone.p == pytest.approx(stats.ttest_ind_from_stats(6.46967, 0.03955, 3, 6.368, 0, 1).pvalue, abs=1e-3)


@pytest.mark.parametrize("scenario", SIMULATION["SCENARIOS"])
def test_equal_recipes_are_rarely_called_different(scenario):
    assert SIMULATION["called_different"](SIMULATION["ACCURACY"], (3, 3), scenario, trials=200) <= 0.05


def test_seeds_that_score_alike_are_no_surer_than_their_items():
    wrong, five_right = np.zeros(100), np.arange(100) < 5
    found, _ = seeds.difference(ACC, tallies([wrong] * 3), tallies([five_right] * 3))
    assert found.p == pytest.approx(2 / 32)
    same, _ = seeds.difference(ACC, tallies([wrong] * 3), tallies([wrong] * 3))
    assert same.p == 1 and same.low < 0 < same.high
    assert seeds.estimate(ACC, tallies([wrong] * 3)).high == pytest.approx(0.037, abs=1e-3)  # Wilson's, for 0 of 100.
    assert seeds.difference(ACC, tallies([[0], [0]]), tallies([[1], [1]]))[0].p == 1


def run(name, label="", **tasks):
    """A folder in which each task's items are right or wrong as given. `copy` has the questions of `q`."""
    for task, right in tasks.items():
        asked = "q" if task == "copy" else task
        rows = [{"question": f"{asked} {n}?", "answer": f"w{n}", "category": "ab"[n % 2]} for n in range(len(right))]
        replies = {n: f"w{n}" if is_right else "unsure" for n, is_right in enumerate(right)}
        scored(making.jsonl(Path(f"{task}.jsonl"), rows), replies, Path(f"{name}-{task}"), label=label or None)
        shutil.copytree(f"{name}-{task}", name, dirs_exist_ok=True)
    folder = RunFolder(Path(name))
    folder.write_manifest(msgspec.structs.replace(folder.manifest(), tasks=list(tasks)))
    return folder.path


def drawn(seed, rates, items=60):
    return np.random.default_rng(seed).random((len(rates), items)) < np.array(rates)[:, None]


def test_runs_with_one_label_are_seeds(cli):
    before, after = drawn(0, [0.2, 0.3, 0.4]), drawn(1, [0.5, 0.95, 0.6])
    folders = [
        run(f"{label}{n}", label, q=side[n]) for n in range(3) for label, side in (("old", before), ("new", after))
    ]
    said = cli("compare", *folders, "--out", "both").said
    compared = read_json("both/comparison.json")
    assert [(row["label"], len(row["seeds"])) for row in compared["runs"]] == [("old", 3), ("new", 3)]
    task = compared["tasks"]["q"]
    assert task["scores"][1]["by_seed"] == pytest.approx(after.mean(1))
    assert [score["mark"] for score in task["scores"]] == ["tied", "best"]
    [pair] = task["pairs"]
    expected = [plain_p(before[:, part], after[:, part]) for part in (slice(None), slice(0, None, 2))]
    assert [row["difference"]["p"] for row in pair["rows"][:2]] == pytest.approx(expected, abs=1e-3)
    fixed = [int(flip["id"]) for flip in pair["flips"] if flip["change"] == "fixed"]
    assert fixed and fixed == list(np.flatnonzero(after.all(0) & ~before.any(0)))
    for text in (said, *(Path(f"both/comparison.{kind}").read_text(encoding="utf-8") for kind in ("md", "html"))):
        assert f"{after.mean():.1%} ± {100 * after.mean(1).std(ddof=1):.1f}" in text
        assert text.count("about the recipes") == 1 and "two checkpoints" not in text

    alone = cli("compare", *folders[::2], "--out", "alone")
    assert alone.status == 0 and f"{before.mean():.1%} ±" in alone.said
    lone = cli("compare", "old0", "new1", "--label", "a", "--label", "b").said
    assert "better" in lone and lone.count("two checkpoints") == 1 and "42 + epoch" in lone


def test_only_given_labels_group_and_a_sweep_has_no_seeds(cli, llm):
    folders = [run(name, q=right) for name, right in zip("abc", drawn(0, [0.5] * 3), strict=True)]
    assert len(compare(folders).runs) == 3
    assert [len(row.seeds) for row in compare(folders, labels=["x", "y", "x "]).runs] == [2, 0]
    assert len(compare(folders, labels=["x"] * 3, is_sweep=True).runs) == 3
    assert "vlmeval compare" in cli("sweep", llm, llm, "--label", "x", "--label", "x").said


def test_two_seeds_far_apart_are_too_few():
    rates = [0.1, 0.8, 0.5, 0.52]
    folders = [run(name, q=right) for name, right in zip("abcd", drawn(0, rates), strict=True)]
    row = compare(folders, labels="xxyy").tasks["q"].pairs[0].rows[0]
    assert (row.verdict, row.difference.detectable) == ("too few seeds to tell", None)


def test_identical_replies_are_not_two_seeds():
    right = drawn(0, [0.5])[0]
    first, other = run("a", "x", q=right), run("b", "x", q=~right)
    replies = {n: f"w{n}" if right[n] else "unsure" for n in reversed(range(60))}
    scored(Path("q.jsonl"), replies, Path("reversed"), label="x")
    for twin in (first, Path("reversed")):
        with pytest.raises(VlmevalError, match="identical replies"):
            compare([first, other, twin])
    itself = compare([first, first])
    assert len(itself.runs) == 2 and itself.notices[0].arguments["text"].code == "not-seeds"


def test_seeds_are_told_by_their_weights(llm, tmp_path):
    shutil.copytree(llm.parents[1] / "model", tmp_path / "model")
    text, more = (making.jsonl(Path(f"{name}.jsonl"), [{"text": f"{name} {n}."} for n in range(9)]) for name in "tu")
    for name, seed, task in (("step1", 1, text), ("step2", 2, text), ("copy", 1, text), ("rest", 1, more)):
        torch.save(making.minimind_weights(seed=seed), f"{name}.pth")
        vlmeval.evaluate(f"{name}.pth", task, out=name, label="x", chat=False)
    with pytest.raises(VlmevalError, match="identical weights"):
        compare([Path("step1"), Path("step2"), Path("copy")])
    compared = compare([Path("step1"), Path("step2"), Path("rest")])
    assert compared.runs[0].seeds == ["step1", "step2"] and compared.average is None
    assert [notice.code for notice in compared.notices] == ["seeds-missing", "of-models"]  # Their steps differ.
    assert [len(task.scores[0].by_seed) for task in compared.tasks.values()] == [2, 0]


def test_the_table_shows_no_difference_that_is_of_other_items_than_its_scores():
    rows = [{"question": f"{n}?", "answer": f"w{n}"} for n in range(10)]
    right = {"a": range(6, 10), "b": range(2), "c": ()}
    for name, ids in right.items():
        replies = {n: f"w{n}" if n in ids else name for n in range(6 if name == "c" else 10)}
        scored(making.jsonl(Path("q.jsonl"), rows), replies, Path(name))
    a, b, *_ = wide(compare(list(map(Path, right)))).rows
    assert [cell.text for cell in (a[1], *b[1:])] == ["0.0", "33.3", "–"]  # On all ten items, b is 20 points behind.
    assert wide(compare([Path("a"), Path("b")])).rows[1][2].text == "−20.0"


def test_the_folders_of_one_models_tasks_are_not_counted_as_seeds(cli):
    for name, seed in (("a", 1), ("b", 2)):
        run(name, label=name, **dict(zip("qr", drawn(seed, [0.5, 0.5]), strict=True)))
    assert cli("compare", "a-q", "a-r", "b-q", "b-r", "--out", "out").status == 0
    table = Path("out/table.md").read_text(encoding="utf-8")
    assert "Seeds" not in table and "checkpoints" in table


def test_the_table_says_that_it_is_of_training_loss(cli, llm):
    for side in ("train", "held_out"):
        making.jsonl(Path(f"d_{side}.jsonl"), [{"text": f"{side} {n}."} for n in range(6)])
    cli("run", llm, "d_train.jsonl", "--out", "run")
    cli("compare", "run", "run", "--out", "out")
    assert "training loss" in Path("out/table.md").read_text(encoding="utf-8")


def test_a_quoted_score_must_say_whether_it_is_normalised(cli, llm):
    task = making.choice_questions(Path())
    cli("run", llm, task, "--out", "run")
    Path("p.csv").write_text(f"model,task,score,source\nTheirs,{task.stem},30%,A paper\n", encoding="utf-8")
    command = ["compare", "run", "run", "--quoted", "p.csv"]
    refused = cli(*command)
    assert refused.status == 2 and "acc_norm" in refused.said
    assert "Theirs" in cli(*command, "--metric", "acc_norm").out


def test_the_average_of_two_runs():
    small, large = drawn(0, [0.3, 0.6], 40), drawn(1, [0.4, 0.5], 200)
    folders = [run("a", q=small[0], r=large[0], extra=small[0]), run("b", q=small[1], r=large[1])]
    compared = compare(folders)
    assert compared.averaged == ["q", "r"]
    scores = compared.average.scores
    assert [score.value for score in scores] == pytest.approx((small.mean(1) + large.mean(1)) / 2)
    assert scores[0].baseline == pytest.approx((1 / 40 + 1 / 200) / 2) and scores[0].beats_baseline
    [row] = compared.average.pairs[0].rows
    error = np.hypot(*(stats.sem(1.0 * task[1] - task[0]) for task in (small, large))) / 2
    assert row.difference.high - row.difference.value == pytest.approx(1.97 * error, rel=0.02)
    assert row.corrected_p == row.difference.p and (row.verdict, scores[1].mark) == ("better", "best")
    wholes = [compared.tasks[name].pairs[0].rows[0] for name in "qr"]
    least = min(wholes, key=lambda whole: whole.difference.p)
    assert least.corrected_p == pytest.approx(4 * least.difference.p)  # Two tasks, in one of two families.


def test_the_average_of_seeds_counts_a_shared_item_once():
    before, after = drawn(0, [0.2, 0.3, 0.4]), drawn(1, [0.5, 0.7, 0.6])
    folders = [run(f"s{n}", q=right, copy=right) for n, right in enumerate([*before, *after])]
    average = compare(folders, labels="xxxyyy").average
    assert average.scores[0].sd == pytest.approx(before.mean(1).std(ddof=1))
    assert average.pairs[0].rows[0].difference.p == pytest.approx(plain_p(before, after), abs=1e-3)
