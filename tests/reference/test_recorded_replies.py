"""Real models' replies to the exams, IFEval and the vision tasks, with the scores that are known for them."""

import pyarrow.parquet as pq
import pytest

from text_tasks import ifeval
from vlmeval import Response
from vlmeval.runs.selection import select
from vlmeval.settings import Settings

from harness import figures, scored, task, values
from making import copy_of


@pytest.fixture
def recorded(shared):
    return lambda name: pq.read_table(shared / f"data/original/{name}.parquet").to_pylist()


def score_rows(name, rows, ids, tmp_path):
    root = copy_of(tmp_path / "data", task(name).sources[0], rows)  # With no pictures.
    replies = {id: row["prediction"] for id, row in zip(ids, rows, strict=True)}
    return values(scored(name, replies, tmp_path / "run", data_root=root))


@pytest.mark.parametrize("model", ["gpt-4", "qwen2.5-0.5b-instruct"])
def test_ifeval(shared, recorded, model):
    samples = select(task("ifeval"), Settings(data_root=shared / "data/hub")).samples
    stable = [pair for pair in zip(samples, recorded(f"ifeval/{model}"), strict=True) if not pair[1]["random"]]
    assert len(stable) == 539
    for sample, row in stable:
        found = [ifeval.verdicts(sample, row["response"], loose) for loose in (False, True)]
        assert found == [row["strict"], row["loose"]], sample.id


def test_mmlu_pro(shared, recorded):
    """One reply in twenty, as our own reading of them all takes a minute."""
    questions = pq.read_table(shared / "data/hub/TIGER-Lab/MMLU-Pro/default/test.parquet").to_pylist()
    by_id = {row["question_id"]: row for row in questions}
    rows = recorded("more-predictions/mmlu-pro-llama-3-70b")[::20]
    samples = task("mmlu_pro").samples([by_id[row["question_id"]] | {"answer": row["answer"]} for row in rows])
    for sample, row in zip(samples, rows, strict=True):
        score = task("mmlu_pro").scorer.score(sample, Response(text=row["prediction"]))
        assert score.counts["exact_match,custom-extract"] == (row["parsed"] == row["answer"]), sample.id


def test_scienceqa(recorded, tmp_path):
    rows = recorded("more-predictions/scienceqa-img-llava-1.5-13b")
    found = score_rows("scienceqa_img", rows, range(len(rows)), tmp_path)
    assert found["acc"] == found["official_acc"] == 1445 / 2017


def test_mmbench(recorded, tmp_path):
    rows = recorded("more-predictions/mmbench-en-llava-1.5-13b")
    rows = [row | {"category": "any", "L2-category": "any"} for row in rows]
    found = score_rows("mmbench_en", rows, [row["index"] for row in rows], tmp_path)
    assert (found["circular_acc"], found["acc"]) == (796 / 1176, 3346 / 4377)


@pytest.mark.parametrize(("model", "right"), [("llava-1.5-13b", 329), ("qwen-vl", 309)])
def test_mmmu(recorded, model, right):
    rows = [row | {"question": "Q", "image_1": None} for row in recorded(f"more-predictions/mmmu-{model}")]
    pairs = zip(task("mmmu").samples(rows), rows, strict=True)
    marks = [task("mmmu").scorer.score(sample, Response(text=row["prediction"])) for sample, row in pairs]
    assert [mark.counts["official_acc"] for mark in marks] == [row["correct"] for row in rows]
    assert sum(mark.counts["official_acc"] for mark in marks) == right


def test_gqa(recorded):
    rows = recorded("more-predictions/gqa-llava-1.5-13b")
    samples = list(task("gqa").samples(rows, [{"id": row["imageId"], "image": None} for row in rows]))
    found = figures(task("gqa").scorer, samples, [row["prediction"] for row in rows])
    assert found["official_accuracy"] == 1893 / 2912


def test_docvqa(recorded, tmp_path):
    rows = recorded("more-predictions/docvqa-qwen2.5-vl-3b")
    rows = [row | {"questionId": row["row"], "question_types": ["any"]} for row in rows]
    assert score_rows("docvqa", rows, range(100), tmp_path)["official_anls"] == pytest.approx(0.9483, abs=5e-5)
