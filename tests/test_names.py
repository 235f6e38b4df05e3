"""Our own axes and categories have Chinese names, which files for programs and users' own words do not get."""

import csv
import re
from pathlib import Path

import pytest

import text_tasks
from vlmeval import Task, catalog
from vlmeval.languages import speaking
from vlmeval.languages.names import _names, axis_name, category_name
from vlmeval.runs.selection import select
from vlmeval.settings import Settings

import making
from harness import scored

AS_THEY_ARE = ("paradigm", "relation")
"""The first are the ids of the authors' files, and the second are words of the English questions."""


def assert_named(task, settings):
    by_axis = {}
    for sample in select(task, settings).samples:
        for axis in sample.categories:
            by_axis.setdefault(axis, set()).update(sample.categories_on(axis))
    with speaking("zh"):
        for axis, categories in by_axis.items():
            assert not axis_name(axis, "").isascii(), (task.name, axis)
            shown = {category_name(category, "") for category in categories}
            assert len(shown) == len(categories), (task.name, axis)
            assert axis in AS_THEY_ARE or [name for name in shown if name.isascii() and not name.isdigit()] == []
    assert by_axis


def test_every_built_in_axis_and_category_has_a_name_of_its_own():
    for task in catalog.registered().values():
        if isinstance(task, Task) and task.name.startswith("builtin-"):
            assert_named(task, Settings())


@pytest.mark.parametrize("name", ["mmlu_pro", "supergpqa", "mt_bench", "ocrbench", "chartqa", "mme", "mmbench_en"])
def test_so_has_each_in_the_real_data(shared, name):
    assert_named(catalog.registered()[name], Settings(data_root=shared / "data/hub"))


def test_so_has_every_subject_of_an_exam():
    with (Path(text_tasks.__file__).with_name("subjects.csv")).open(encoding="utf-8") as file, speaking("zh"):
        named = [(row["exam"], category_name(row["subject"], "")) for row in csv.DictReader(file)]
    assert len(set(named)) == len(named) == 52 + 67 + 57
    assert [name for _, name in named if name.isascii()] == []


def test_the_figures_font_has_every_name():
    for names in _names("zh").values():
        assert "".join(names.values()).encode("gb2312", errors="replace").count(b"?") == 0


def test_reports_and_comparisons_use_them_and_files_for_programs_do_not(cli):
    samples = select(catalog.registered()["builtin-scenes"], Settings(limit=84)).samples
    for folder, weak in (("a", "spatial"), ("b", "counting")):
        replies = {one.id: "" if one.categories["skill"] == weak else one.answers[0] for one in samples}
        scored("builtin-scenes", replies, Path(folder), limit=84)
    reported = cli("report", "a", "--lang", "zh", "--verbose").out
    compared = cli("compare", "a", "b", "--lang", "zh", "--out", "both").out
    files = ("a/report.md", "both/comparison.md", "both/details.md")
    for text in (reported, compared, *(Path(file).read_text(encoding="utf-8") for file in files)):
        assert "空间关系" in text and "能力" in text and "spatial" not in text and "skill" not in text
    assert re.search("最弱.*：空间关系", reported)
    for file in ("a/scores.csv", "a/results.json", "both/table.csv", "both/comparison.json"):
        text = Path(file).read_text(encoding="utf-8")
        assert "spatial" in text and "空间关系" not in text


def test_a_users_own_names_stay(cli):
    rows = [{"question": f"Q{n}", "answer": f"a{n}", "category": ("counting", "other")[n % 2]} for n in range(4)]
    file = making.jsonl(Path("q.jsonl"), [row | {"level": "xy"[n % 2]} for n, row in enumerate(rows)])
    scored(file, dict.fromkeys(range(4), "a0"), Path("run"), categories=("level",))
    shown = cli("report", "run", "--lang", "zh", "--verbose").out
    assert "counting" in shown and "计数" not in shown and "难度" not in shown and "类别" in shown
