"""The table of models, the figures, and the training curves of `compare` and `sweep`."""

import csv
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from PIL import Image

from vlmeval import sweep
from vlmeval.reports import figures

import making
from harness import scored
from making import read_json

ODD = r"颜色 & 50%_$x^2$ \input{nothing} [a]"


@pytest.fixture
def runs():
    """Of 60 items, the three have the first 50, 48 and 10 right."""
    rows = [{"question": f"{n}?", "answer": f"w{n}", "category": ("count", ODD)[n % 2]} for n in range(60)]
    file = making.jsonl(Path("q.jsonl"), rows)
    for name, right in (("a", 50), ("b", 48), ("c", 10)):
        scored(file, {n: f"w{n + (n >= right)}" for n in range(60)}, Path(name), label=f"模型_{name}")
    return ["a", "b", "c"]


def test_the_best_is_marked_and_so_are_those_that_cannot_be_told_from_it(cli, runs):
    cli("compare", *runs, "--out", "all")
    with open("all/table.csv", encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if not row["category"]]
    assert [(row["run"], row["mark"]) for row in rows] == [("模型_a", "best"), ("模型_b", "tied"), ("模型_c", "")]
    assert [float(row["value"]) for row in rows] == pytest.approx([5000 / 60, 80, 1000 / 60], abs=1e-3)
    markdown = Path("all/table.md").read_text(encoding="utf-8")
    # Wilson's intervals of 50 and 48 in 60, and of 25 in 30.
    assert "| **83.3** [72.0, 90.7] |" in markdown and "| 80.0† [68.2, 88.2] |" in markdown
    assert "| Guessing | 1.7 |" in markdown and "| −66.7\\* |" in markdown and "| count |" not in markdown
    assert "| count | **83.3** [66.4, 92.7] |" in Path("all/details.md").read_text(encoding="utf-8")


def test_quoted_scores_are_shown_everywhere(cli, runs):
    Path("quoted.csv").write_text("model,task,score,source\nBig,Q,91.5,<Paper>", encoding="utf-8")
    said = cli("compare", *runs, "--quoted", "quoted.csv", "--out", "all").said
    files = [Path("all", name).read_text(encoding="utf-8") for name in ("table.md", "table.tex", "comparison.html")]
    assert all("91.5" in text for text in (said, *files)) and not any("<Paper>" in text for text in files)


def test_a_table_says_where_runs_were_unlike_or_too_small_to_tell(cli, runs):
    scored(Path("q.jsonl"), {n: f"w{n}" for n in range(60)}, Path("all right"))
    for name, replies in (("two", {0: "w0", 1: "w1"}), ("none", {0: "?", 1: "?"})):
        scored(Path("q.jsonl"), replies, Path(name), limit=2)
    cli("compare", "two", "all right", "a", "none", "--allow-different", "--out", "all")
    marks = [score.get("mark", "") for score in read_json("all/comparison.json")["tasks"]["q"]["scores"]]
    assert marks == ["best", "best", "", "untested"]
    for table in ("all/table.md", "all/table.tex"):
        text = Path(table).read_text(encoding="utf-8")
        assert "signatures differ" in text and "two 2 items" in text


def test_labels_are_given_in_order(cli, runs):
    cli("compare", "a", "b", "--label", "new", "--label", "old", "--out", "all")
    assert [run["label"] for run in read_json("all/comparison.json")["runs"]] == ["new", "old"]
    assert cli("compare", *runs, "--label", "one").status == 2


@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_latex_compiles_and_keeps_text_as_text(cli, runs, language):
    if not shutil.which("xelatex") or not shutil.which("pdftotext"):
        pytest.skip("xelatex and pdftotext are not on the PATH")
    cli("compare", *runs, *runs, *(f"--label=SFT-lr3e-4-ep{n}" for n in range(6)), "--out", "all", "--lang", language)
    Path("thesis.tex").write_text(
        r"\documentclass[12pt,a4paper]{ctexart}\usepackage[margin=25mm]{geometry}"
        r"\usepackage{booktabs,graphicx}\begin{document}\input{all/table}\input{all/details}\end{document}",
        encoding="utf-8",
    )
    subprocess.run(["xelatex", "-halt-on-error", "thesis"], check=True, capture_output=True, stdin=subprocess.DEVNULL)
    text = subprocess.run(["pdftotext", "thesis.pdf", "-"], check=True, capture_output=True, encoding="utf-8").stdout
    assert "83.3" in text and r"\input{nothing}" in text and "50%" in text
    assert "Overfull" not in Path("thesis.log").read_text(encoding="utf-8", errors="replace")


def test_figures_have_their_chinese_without_a_system_font(cli, runs, monkeypatch):
    from matplotlib.ft2font import FT2Font

    cli("compare", *runs, "--out", "all", "--lang", "zh")
    drawn = sorted(file.name for file in Path("all/figures").iterdir())
    assert drawn == ["q-by-category.pdf", "q-by-category.png", "q.pdf", "q.png"]
    assert Image.open("all/figures/q.png").width == 1260
    assert all(map(FT2Font(str(figures.FONT)).get_char_index, map(ord, "模型颜色（含置信区间）猜测水平训练步数检查点")))


def test_an_older_comparisons_folder_is_reused_but_not_a_users_word_file_in_it(cli, runs):
    Path("all").mkdir()
    older = {"runs": [], "steps": None, "tasks": {}, "files": ["table.md", "table.csv", "table.tex"]}
    making.jsonl(Path("all/comparison.json"), [older])
    for name in (*older["files"], "table.docx"):
        Path("all", name).write_bytes(b"before")
    assert cli("compare", *runs, "--out", "all").status == 2 and Path("all/table.docx").read_bytes() == b"before"
    Path("all/table.docx").unlink()
    assert cli("compare", *runs, "--out", "all").status == 0 and Path("all/table.md").read_bytes() != b"before"


def test_only_our_own_tables_and_figures_are_replaced(cli, runs):
    Path("all").mkdir()
    Path("all/table.tex").write_text("mine", encoding="utf-8")
    assert (
        cli("compare", *runs, "--out", "all").status == 2
        and Path("all/table.tex").read_text(encoding="utf-8") == "mine"
    )
    Path("all/table.tex").unlink()
    assert [cli("compare", *runs, "--out", "all").status for _ in range(2)] == [0, 0]
    Path("all/table.docx").write_bytes(b"restyled")
    refused = cli("compare", *runs, "--out", "all")
    assert refused.status == 2 and "table.docx" in refused.said and Path("all/table.docx").read_bytes() == b"restyled"


def checkpoint(llm, path, seed, **resume):
    if not Path("model").exists():
        shutil.copytree(llm.parents[1] / "model", "model")
    Path(path).parent.mkdir(exist_ok=True)
    weights = making.minimind_weights(seed=seed)
    torch.save({"model": weights, **resume} if resume else weights, path)
    return path


def texts():
    return ["--task", making.jsonl(Path("t.jsonl"), [{"text": f"Text number {n}."} for n in range(9)])]


def test_a_sweep_names_its_runs_and_its_best(cli, llm):
    files = [checkpoint(llm, f"step{step}/sft.pth", step) for step in (100, 200, 300)]
    said = cli("sweep", *files, *texts(), "--out", "sweep").said
    compared = read_json("sweep/comparison.json")
    labels = [run["label"] for run in compared["runs"]]
    assert all(f"step{step}" in label for step, label in zip((100, 200, 300), labels, strict=True))
    bits = [score["value"] for score in compared["tasks"]["t"]["scores"]]
    assert f"best is {labels[bits.index(min(bits))]}" in said
    assert f"The last, {labels[2]}, against {labels[1]}:" in said and f"{bits[2] - bits[1]:+.3f}" in said


def test_steps_count_across_epochs(cli, llm):
    places = {"a": (1, 100), "b": (0, 100), "c": (0, 500)}
    files = [checkpoint(llm, f"out/{name}.pth", ord(name), epoch=at[0], step=at[1]) for name, at in places.items()]
    assert "500 steps" in cli("sweep", *files, *texts(), "--out", "sweep").said
    compared = read_json("sweep/comparison.json")
    assert compared["steps"] == [100, 500, 600]
    assert compared["notices"] == [{"code": "steps-assumed", "arguments": {"steps": 500}}]


def test_watching_takes_each_whole_version(cli, llm, monkeypatch):
    file = Path(checkpoint(llm, "out/sft.pth", 0))
    whole = file.read_bytes()

    def trainer():
        """It acts while the watcher sleeps, and each state lasts for three looks."""
        yield from range(3)
        file.write_bytes(whole[:5000])
        yield from range(3)
        checkpoint(llm, file, 1)
        yield from range(3)
        raise KeyboardInterrupt

    acts = trainer()
    monkeypatch.setattr(sweep, "time", type("Clock", (), {"sleep": lambda _: next(acts)}))
    outcome = cli("sweep", "--watch", file, *texts(), "--out", "sweep")
    compared = read_json("sweep/comparison.json")
    assert outcome.status == 130 and len({run["label"] for run in compared["runs"]}) == 2
    assert len({score["value"] for score in compared["tasks"]["t"]["scores"]}) == 2
