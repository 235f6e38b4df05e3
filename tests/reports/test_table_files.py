"""The wide table in each format, and the scores that are quoted in it."""

import csv
import io
import statistics
from pathlib import Path

import docx
import msgspec
import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from vlmeval.analysis.quoted import with_quoted
from vlmeval.errors import VlmevalError
from vlmeval.reports import model_table, table_files
from vlmeval.reports.formatting import one_line
from vlmeval.store.format import ModelRecord
from vlmeval.store.outputs import ComparedPair, ComparedRow, ComparedRun, ComparedTask, Comparison, RunScore
from vlmeval.store.results import Clusters, Difference

SEVEN = ["ceval-valid", "cmmlu", "arc_easy", "piqa", "openbookqa", "hellaswag", "social_iqa"]
TEN = [*SEVEN, "winogrande", "lambada_openai", "arc_challenge"]
ITEMS = Clusters(count=1000, kind="items")


def task(labels, values, seeds, loss=False, chance=0.25):
    """The second is the best, and better than the first. A third cannot be told from either."""
    scores = []
    for value, mark in zip(values, ["", "best", "tied"], strict=False):
        by_seed = [value - 0.01, value, value + 0.01] if seeds else []
        unit = {"percent": not loss, "higher_is_better": not loss, "chance": None if loss else chance}
        spread = {"low": value - 0.02, "high": value + 0.02, "by_seed": by_seed, "sd": 0.01 if seeds else None}
        scores.append(RunScore(value=value, n=1000, clusters=ITEMS, partial=False, mark=mark, **unit, **spread))
    metric = "loss" if loss else "acc"
    pairs = []
    for label, score, verdict in zip(labels[1:], scores[1:], ["better", "no detectable difference"], strict=False):
        gap = Difference(value=score.value - values[0], low=None, high=None, p=None, detectable=None)
        about = {"axis": "", "category": "", "metric": metric, "n": 1000, "clusters": ITEMS, "corrected_p": None}
        row = ComparedRow(before=scores[0], after=score, difference=gap, verdict=verdict, **about)
        pairs.append(ComparedPair(base=labels[0], run=label, rows=[row], flips=[]))
    return ComparedTask(metric=metric, model_judged=False, scores=scores, pairs=pairs)


def comparison(names=(), losses=(), labels=("base", "wide", "deep"), seeds=True, average=True):
    fields = msgspec.structs.fields(ModelRecord)
    model = ModelRecord(**{field.name: None for field in fields if field.required})
    runs = [ComparedRun(label=label, folder="", model=model, seeds=["0", "1", "2"] * seeds) for label in labels]
    tasks = {name: task(labels, [6.5, 6.25, 6.375], seeds, loss=True) for name in losses}
    tasks |= {name: task(labels, [0.3, 0.35, 0.32], seeds, chance=None if name == "gsm8k" else 0.25) for name in names}
    mean = task(labels, [0.3, 0.35, 0.32], seeds) if average and len(names) > 1 else None
    averaged = list(names) if mean else []
    return Comparison(runs=runs, steps=None, notices=[], tasks=tasks, average=mean, averaged=averaged)


def quoting(compared, *lines, header="model,task,score,source"):
    Path("quoted.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    return with_quoted(compared, Path("quoted.csv"))


def shown(compared):
    grid = model_table.wide(compared)
    return [[title[0] for title in grid.header], *([cell.text + cell.sign for cell in row] for row in grid.rows)]


def word_tables(files):
    return docx.Document(io.BytesIO(files["table.docx"])).tables


def sheet_of(files):
    return openpyxl.load_workbook(io.BytesIO(files["table.xlsx"])).active


def test_the_formats_show_one_table():
    files = table_files.render(comparison(["piqa", "copa"]))
    assert "| wide | 3 | **35.0** ± 1.0 | **35.0** ± 1.0 | **35.0** ± 1.0 | +5.0\\* |" in files["table.md"]
    assert r"\textbf{35.0}" in files["table.tex"] and r"+5.0\textsuperscript{{*}}" in files["table.tex"]
    [table] = word_tables(files)
    assert [cell.text for cell in table.rows[3].cells] == ["deep", "3", *["32.0† ± 1.0"] * 3, "+2.0"]
    ruled = [row._tr.xpath("w:tc[1]//w:tcBorders/*") for row in table.rows]
    assert set(table._tbl.xpath(".//w:rFonts/@w:eastAsia")) == {"宋体"}
    assert list(map(len, ruled)) == [2, 0, 0, 0, 1]
    assert [cell.value for cell in sheet_of(files)[4]] == pytest.approx(["wide", 3, 35, 1, 35, 1, 35, 1, 5])
    line = next(csv.DictReader(io.StringIO(files["table.csv"])))
    assert list(line.items())[-3:] == [("status", "complete"), ("seeds", "3"), ("sd", "1.0")]


def test_a_single_run_has_its_interval_and_no_sd():
    text = table_files.render(comparison(["piqa"], seeds=False))["table.md"]
    assert "| base | 30.0 [28.0, 32.0] | – |" in text and "±" not in text and "checkpoints" in text


def test_a_loss_has_its_own_difference():
    assert shown(comparison(losses=["held_out"]))[2] == ["wide", "3", "6.250", "−0.250*"]
    header, _, row, *_ = shown(comparison(["piqa", "copa"], ["held_out"]))
    assert list(zip(header, row, strict=True))[4:] == [
        *(("Average", "35.0"), ("Δ", "+5.0*")),
        *(("held_out", "6.250"), ("Δ", "−0.250*")),
    ]


def test_no_difference_is_shown_from_another_run_than_the_first():
    compared = comparison(["piqa"])
    pairs = compared.tasks["piqa"].pairs
    pairs[:] = [msgspec.structs.replace(pairs[1], base="wide")]
    assert [row[-1] for row in shown(compared)[1:4]] == ["–"] * 3


@pytest.mark.parametrize("average", [True, False])
def test_ten_tasks_are_one_table_with_their_differences(average):
    files = table_files.render(comparison(TEN, average=average))
    [table] = word_tables(files)
    assert files["table.tex"].count(r"\caption") == 1
    assert sum(cell.text == "+5.0*" for row in table.rows for cell in row.cells) == (1 if average else 10)


def test_a_table_in_parts_loses_no_score():
    tables = word_tables(table_files.render(comparison([f"task{n}" for n in range(20)])))
    assert len(tables) == 2
    assert sum(cell.text.startswith("35.0") for table in tables for cell in table.rows[2].cells) == 21


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.text(min_size=1).filter(str.strip))
@example("=1+1")
@example("#N/A")
@example("a_b & 50% <b>\x1b\x00\uffff")
def test_a_label_stays_text(label):
    files = table_files.render(comparison(["piqa"], labels=(label, "other", "third")))
    cell = sheet_of(files)["A3"]
    assert (cell.value, cell.data_type) == (one_line(label), "s")
    assert word_tables(files)[0].cell(1, 0).text == one_line(label)
    assert "<b>" not in files["table.md"] and "50% " not in files["table.tex"]


def test_quoted_rows_have_their_source_and_an_average_only_if_whole():
    lines = ["GPT-2,ARC-Easy,43.8,Paper", "gpt-2,PIQA,62.9％,Paper", "Half,piqa,70,Blog", "Half,arc easy,-,Blog"]
    compared = quoting(comparison(["arc_easy", "piqa"]), *lines, lines[0], header="模型,任务,得分,来源")
    whole, half = model_table.wide(compared).groups[1]
    assert [cell.number for cell in whole[2:5]] == pytest.approx([43.8, 62.9, statistics.mean([43.8, 62.9])])
    assert [cell.text for cell in half] == ["Half (quoted)", "–", "–", "70.0", "–", "–"]
    assert (whole[0].sign, half[0].sign) == ("a", "b") and not any(cell.bold for cell in whole + half)
    assert "(a) Paper; (b) Blog" in table_files.render(compared)["table.md"]


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (["m,piqa,0.26,s", "m,gsm8k,0.02,s"], [0.26, 0.02]),
        (["m,piqa,0.26,s", "n,piqa,26 ± 1.5,t"], [0.26, 0.26]),
        (["m,gsm8k,0.8%,s", "m,held_out,0.9,s"], [0.008, 0.9]),
        (["m,gsm8k,0.125,s"], [0.125]),
    ],
)
def test_quoted_scales(lines, values):
    compared = quoting(comparison(["piqa", "gsm8k"], ["held_out"]), *lines)
    assert [score.value for score in compared.quoted] == pytest.approx(values)


@pytest.mark.parametrize(
    ("lines", "word"),
    [
        (["m,gsm8k,0.8,s"], "80%"),
        (["m,piqa,0.6,s", "m,gsm8k,2.5,s"], "60%"),
        (["m,piqa,260,s"], "100%"),
        (["m,held_out,26%,s"], "percent"),
        (["m,piqa,nan,s"], "number"),
        (["m,PIQ,26,s"], "mean piqa"),
        (["m,piqa,26,s", "M,PIQA,27,s"], "already"),
        (["m,piqa,26,"], "source"),
        (["Base,piqa,26,s"], "label"),
        (["m,piqa,26,s,acc_norm"], "acc_norm"),
    ],
)
def test_a_doubtful_quotation_is_refused(lines, word):
    with pytest.raises(VlmevalError, match=f"line [23].*{word}"):
        quoting(comparison(["piqa", "gsm8k"], ["held_out"]), *lines, header="model,task,score,source,metric")


def test_cider_times_100_is_refused():
    compared = comparison(["captions"])
    scores = compared.tasks["captions"].scores
    scores[:] = [msgspec.structs.replace(score, percent=False) for score in scores]
    assert quoting(compared, "m,captions,1.13,s").quoted[0].value == 1.13
    with pytest.raises(VlmevalError, match="scale"):
        quoting(compared, "m,captions,113.0,s")


def test_a_workbooks_percent_cell_is_a_percentage():
    book = openpyxl.Workbook()
    for row in (["模型", "数据集", "分数", "出处"], ["m", "GSM8K", 0.008, "s"], ["m", "PIQA", 62.5, "s"]):
        book.active.append(row)
    book.active["C2"].number_format = "0.0%"
    book.save("quoted.xlsx")
    compared = with_quoted(comparison(["piqa", "gsm8k"]), Path("quoted.xlsx"))
    assert [score.value for score in compared.quoted] == pytest.approx([0.008, 0.625])
