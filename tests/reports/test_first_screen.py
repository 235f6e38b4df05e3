"""What a reader sees first: on the terminal, and at the top of the reports."""

import random
from pathlib import Path

import pytest
from msgspec.structs import replace
from scipy import stats

from vlmeval import api, notices
from vlmeval.reports import extremes, first_screen
from vlmeval.settings import Settings
from vlmeval.store.results import CategoryResult, Estimate

import making


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-screen")
    rows = [
        {"question": f"{name} {n}?", "answer": f"{name}{n}", "category": name, "prediction": f"{name}{n}" * (n < right)}
        for name, right in (("easy", 40), ("middling", 28), ("hard", 10))
        for n in range(40)
    ]
    return api.score(making.jsonl(folder / "q.jsonl", rows), None, Settings(), folder / "run", progress=False)


@pytest.fixture(scope="module")
def task(run):
    [only] = run.record.tasks.values()
    return only


def rate(right, items, **more):
    low, high = stats.binomtest(right, items).proportion_ci(method="wilson")
    estimate = Estimate(value=right / items, low=low, high=high, percent=True, higher_is_better=True, **more)
    return CategoryResult(n=items, metrics={"match": estimate})


def loss(value):
    estimate = Estimate(value=value, low=value - 0.1, high=value + 0.1, percent=False, higher_is_better=False)
    return CategoryResult(n=50, metrics={"match": estimate})


def about(task, **categories):
    [sentence] = extremes.sentences({"q": replace(task, categories={"skill": categories})})
    return sentence


def test_every_report_opens_with_the_weakest_and_the_strongest(cli, run):
    page = (run.folder / "report.html").read_text(encoding="utf-8").partition("<h2>")[0]
    markdown = (run.folder / "report.md").read_text(encoding="utf-8").partition("|")[0]
    for top in (cli("report", run.folder).said, page, markdown):
        assert "Weakest: hard (25.0%). Strongest: easy (100.0%)." in top


@pytest.mark.parametrize(
    ("categories", "expected"),
    [
        ({"a": rate(96, 100), "b": rate(60, 100)}, "Weakest: b (60.0%). Strongest: a (96.0%)."),
        ({"a": loss(2.5), "b": loss(4)}, "Weakest: b (4.000). Strongest: a (2.500)."),
        ({"a": rate(2, 2), "b": rate(0, 2)}, "range from b (0.0%) to a (100.0%), which may be luck"),
        ({"a": rate(52, 100), "b": rate(50, 100)}, "range from b (50.0%) to a (52.0%), which may be luck"),
        ({"a": rate(5, 10), "b": rate(10, 20)}, "Every category scores 50.0%."),
        ({"a": rate(52, 100, beats_baseline=False), "b": rate(2, 100)}, "not shown to beat guessing: a (52.0%)."),
        (
            {"a": rate(30, 100, beats_baseline=False, worse_than_baseline=True), "b": rate(4, 100)},
            "still worse than guessing: a (30.0%).",
        ),
        (
            {
                "a": rate(50, 100, baseline=0.5, beats_baseline=False),
                "b": rate(20, 100, baseline=0.01, beats_baseline=True),
            },
            "The lowest, b (20.0%, baseline 1.0%), beats guessing. The highest, a (50.0%, baseline 50.0%), does not.",
        ),
        (
            {"a": rate(510, 1000, chance=0.5), "b": rate(90, 1000, chance=0.1)},
            "range from b (9.0%, chance 10.0%) to a (51.0%, chance 50.0%). Allowing for chance, that may be luck.",
        ),
        ({"a": rate(90, 100), "b": rate(20, 100), "c": rate(0, 1)}, "a (90.0%). Too few items to rank: c (0.0%)."),
        (
            {"a": rate(500, 1000, chance=0.5), "b": rate(400, 1000, chance=0.1)},
            "allowing for chance: a (50.0%, chance 50.0%). Furthest above it: b (40.0%, chance 10.0%).",
        ),
    ],
)
def test_no_more_is_claimed_than_the_items_show(task, categories, expected):
    assert expected in about(task, **categories)


@pytest.mark.parametrize(("count", "items"), [(3, 10), (40, 25)])
def test_equal_categories_are_seldom_ranked(task, count, items):
    draws = random.Random(0)
    by_right = [rate(right, items) for right in range(items + 1)]
    ranked = 0
    for _ in range(300):
        categories = {f"c{at}": by_right[sum(draws.random() < 0.5 for _ in range(items))] for at in range(count)}
        ranked += "Weakest" in about(task, **categories)
    assert ranked <= 0.07 * 300


@pytest.mark.parametrize("verbose", [False, True])
def test_a_suite_takes_one_screen_and_loses_no_serious_warning(capsys, run, task, verbose):
    tasks = {f"task-{n}": replace(task, notices=[notices.TIED(count=n, total=99)]) for n in range(7)}
    tasks["task-6"].notices.append(notices.TRUNCATED(count=3, total=99))
    first_screen.show(Path("run"), replace(run.record, tasks=tasks), verbose)
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines) <= 30) != verbose and max(map(len, lines)) <= 80
    screen = "\n".join(lines).rpartition(" id ")[2]  # From the title on.
    assert all(name in screen for name in tasks) and screen.endswith("report.html")
    assert screen.count("  ! ") == 1 and "! task-6: 3 of 99 prompts were longer" in screen
    tied = " ".join(lines).count("are tied")
    assert tied == 7 if verbose else f"Notes not shown here: {7 - tied}." in screen
