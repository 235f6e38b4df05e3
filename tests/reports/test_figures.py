"""What the figures draw, read back from matplotlib."""

import math

import pytest

from vlmeval.reports import figures
from vlmeval.store.format import ModelRecord
from vlmeval.store.outputs import ComparedRun, ComparedTask, Comparison, QuotedScore, RunScore
from vlmeval.store.results import Clusters


def task(*values, percent=True, higher_is_better=True):
    common = {"n": 50, "clusters": Clusters(count=50, kind="items"), "partial": False, "baseline": 0.25}
    common |= {"percent": percent, "higher_is_better": higher_is_better}
    scores = [value and RunScore(value=value, low=value - 0.05, high=value + 0.05, **common) for value in values]
    return ComparedTask(metric="m", model_judged=False, scores=scores, pairs=[])


def comparison(tasks, **quoted):
    model = ModelRecord(name="m", identity="0", source="")
    runs = [ComparedRun(label=label, folder="", model=model) for label in ("_old", "new")]
    scores = [QuotedScore(model="paper", task=name, value=value, source="x") for name, value in quoted.items()]
    return Comparison(runs=runs, steps=None, notices=[], tasks=tasks, quoted=scores)


SHARES = {"a": task(0.3, 0.4), "b": task(0.5, None), "c": task(0.6, 0.7)}
OTHERS = {"loss": task(6.4, 6.5, percent=False, higher_is_better=False), "cer": task(0.1, 0.2, higher_is_better=False)}


def test_the_radar_has_one_scale_from_zero_and_gaps():
    radar = dict(figures._figures(comparison(SHARES | OTHERS, a=0.9)))["radar"]
    [axes] = radar.axes
    lines = {line.get_label().strip("\u200b"): list(line.get_ydata()[:-1]) for line in axes.lines}
    expected = {"_old": [30, 50, 60], "new": [40, math.nan, 70], "paper (quoted)": [90, math.nan, math.nan]}
    for label, values in (expected | {"guessing": [25] * 3}).items():
        assert lines[label] == pytest.approx(values, nan_ok=True)
    assert axes.get_ylim() == (0, 100) and len(radar.legends[0].texts) == 4


def test_losses_are_points_and_shares_are_bars_on_one_scale():
    drawn = dict(figures._figures(comparison({"a": SHARES["a"], "b": SHARES["b"]} | OTHERS, a=0.9)))
    a, b, loss, _ = drawn["all-tasks"].axes
    assert [bar.get_width() for bar in (*a.patches, *b.patches)] == pytest.approx([30, 40, 90, 50])
    assert [bool(bar.get_hatch()) for bar in a.patches] == [False, False, True]
    assert a.get_xlim() == b.get_xlim() and a.get_xlim()[0] == 0
    for axes in (loss, *drawn["loss"].axes):
        assert not axes.patches and 6 < axes.get_xlim()[0] < 6.35
    assert "radar" not in drawn


def test_a_task_keeps_a_name_that_is_also_ours():
    drawn = figures.draw(comparison({"All-tasks": SHARES["a"], "b": SHARES["b"]}))
    assert [name for name in drawn if name.endswith(".png")] == ["All-tasks.png", "b.png", "all-tasks+.png"]
