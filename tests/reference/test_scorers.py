"""Outputs of the benchmarks' real scoring functions, and real predictions with known scores."""

import shutil

import pytest

from vision_tasks import mme, pope
from vlmeval import Sample
from vlmeval.scoring.captions import tokenise

import harness
from harness import one, scored, task, values
from making import copy_of, read_json, read_jsonl


@pytest.mark.parametrize(
    ("file", "name", "metric", "implementation"),
    [
        ("anls", "docvqa", "anls", None),
        ("chartqa_relaxed", "chartqa", "relaxed_accuracy", None),
        ("vqa_accuracy", "vqav2", "vqa_accuracy", None),
        ("vqa_accuracy", "textvqa", "vqa_accuracy", "lmms-eval:textvqa"),
        ("ocrbench", "ocrbench", "accuracy", None),
        ("pope_parse", "pope", "accuracy", None),
        ("mme_parse", "mme", "accuracy", None),
    ],
)
def test_published_rules(shared, file, name, metric, implementation):
    for case in read_jsonl(shared / f"reference/scorers/{file}.jsonl"):
        fields = {"extra": {"formula": case.get("dataset") == "HME100k"}, "categories": {"subtask": "color"}}
        found = one(task(name).scorer, case["prediction"], *case["references"], **fields)[f"official_{metric}"]
        assert found == pytest.approx(
            case["by_implementation"][implementation] if implementation else case["expected"], abs=1e-6
        ), case
        if "parsed" in case:
            assert ({"pope": pope, "mme": mme}[name].official(None, case["prediction"]) or "other") == case["parsed"]


def test_captions(shared):
    reference = read_json(shared / "reference/scorers/coco_caption.json")
    items = reference["items"]
    assert [tokenise(item["prediction"]) for item in items] == [item["prediction_tokenized"] for item in items]
    samples = [Sample(str(item["image_id"]), "", tuple(item["references"])) for item in items]
    found = harness.figures("caption", samples, [item["prediction"] for item in items])
    for name, value in reference["corpus"].items():
        if name != "METEOR" or shutil.which("java"):
            assert found[name.lower()] == pytest.approx(value, abs=1e-6), name


@pytest.fixture
def predictions(shared):
    return shared / "data/original/vision-predictions"


def score_rows(name, rows, replies, tmp_path):
    root = copy_of(tmp_path / "data", task(name).sources[0], rows)  # With no pictures.
    entry = scored(name, replies, tmp_path / "run", data_root=root)
    assert entry["status"] == "complete"
    return entry


def percent(value):
    return pytest.approx(value / 100, abs=5.1e-5)


def test_chartqa(predictions, tmp_path):
    lines = read_jsonl(predictions / "chartqa-test-qwen2.5-vl-7b.jsonl")
    rows = [{"type": line["split"], "question": line["query"], "answer": line["answer"]} for line in lines]
    entry = score_rows("chartqa", rows, dict(enumerate(line["prediction"] for line in lines)), tmp_path)
    assert values(entry)["official_relaxed_accuracy"] == percent(87.84)
    assert values(entry["categories"]["author"]["test_human"])["official_relaxed_accuracy"] == percent(80.72)


def test_mme(predictions, tmp_path):
    rows, replies = [], {}
    for file in (predictions / "mme-lavin").iterdir():
        for index, line in enumerate(file.read_text(encoding="utf-8").splitlines()):
            image, question, answer, reply = line.split("\t")
            rows.append(
                {"question_id": f"{file.stem}/{image}", "question": question, "answer": answer, "category": file.stem}
            )
            replies[f"{file.stem}/{image}/{index % 2}"] = reply
    entry = score_rows("mme", rows, replies, tmp_path)
    assert (values(entry)["official_perception"], values(entry)["official_cognition"]) == pytest.approx(
        (963.61, 249.64), abs=0.005
    )
    assert values(entry["categories"]["subtask"]["count"])["official_points"] == pytest.approx(88.33, abs=0.005)


def test_mmstar(predictions, tmp_path):
    lines = read_jsonl(predictions / "mmstar-llava-next-34b.jsonl")
    entry = score_rows("mmstar", lines, {line["index"]: line["prediction"] for line in lines}, tmp_path)
    assert values(entry)["official_acc"] == percent(52.07)


def test_textvqa(predictions, tmp_path):
    lines = read_jsonl(predictions / "textvqa-val-qwen2.5-vl.jsonl")
    entry = score_rows("textvqa", lines, {line["question_id"]: line["prediction"] for line in lines}, tmp_path)
    assert values(entry)["official_vqa_accuracy"] == pytest.approx(0.67552, abs=5e-6)


def test_pope(shared, predictions, tmp_path):
    table = {
        "random": (87.00, 96.64, 76.67, 85.50, 39.67),
        "popular": (85.90, 94.03, 76.67, 84.47, 40.77),
        "adversarial": (83.33, 88.58, 76.53, 82.12, 43.20),
    }
    rows, replies = [], {}
    for setting in table:
        for line in read_jsonl(shared / f"data/original/pope/coco_pope_{setting}.json"):
            rows.append(
                {
                    "id": f"{setting}{line['question_id']}",
                    "question": line["text"],
                    "answer": line["label"],
                    "category": setting,
                }
            )
        replies |= {
            f"{setting}{line['question_id']}": line["text"]
            for line in read_jsonl(predictions / f"pope-llava-1.5-7b/{setting}.jsonl")
        }
    entry = score_rows("pope", rows, replies, tmp_path)
    for setting, expected in table.items():
        found = values(entry["categories"]["setting"][setting])
        for prefix in ("", "official_"):
            assert [found[prefix + name] for name in ("accuracy", "precision", "recall", "f1", "yes_ratio")] == list(
                map(percent, expected)
            )


def test_chair_is_near_its_unconfirmed_figures(shared, predictions, tmp_path):
    lines, words = read_jsonl(predictions / "chair-llava-1.5-7b.jsonl"), tmp_path / "data/LisaAnne/Hallucination/data"
    words.mkdir(parents=True)
    shutil.copy(shared / "data/original/coco/chair_synonyms.txt", words / "synonyms.txt")
    rows = [{"question_id": line["image_id"], "gt_object": line["gt_object"]} for line in lines]
    found = values(score_rows("chair", rows, {line["image_id"]: line["caption"] for line in lines}, tmp_path))
    names = ("chair_s", "chair_i", "recall")
    assert [found[f"official_{name}"] for name in names] == pytest.approx([0.500, 0.154, 0.771], abs=0.02)
    assert [found[name] for name in names] == pytest.approx([0.500, 0.154, 0.771], abs=0.02)  # By our own list.


@pytest.mark.parametrize("solved", [True, False])
def test_humaneval(shared, tmp_path, solved, sandbox):
    import pandas

    problems = pandas.read_parquet(shared / "data/hub/openai/openai_humaneval/openai_humaneval/test.parquet")
    replies = {row.task_id: row.canonical_solution if solved else "    pass\n" for row in problems.itertuples()}
    entry = scored("humaneval", replies, tmp_path / "run", data_root=shared / "data/hub", run_code=True)
    assert (entry["n"], values(entry)["pass@1"]) == (164, solved)


def test_vlmevalkit_files(shared, tmp_path):
    import pandas

    folder = shared / "data/original/vlmevalkit-tsv"
    rows = pandas.read_csv(folder / "AOKVQA_circular.tsv", sep="\t", dtype=str, keep_default_na=False)
    replies = dict(zip(rows["index"], rows["answer"], strict=True))
    replies[rows["index"][0]] = "I cannot tell"
    entry = scored(folder / "AOKVQA_circular.tsv", replies, tmp_path / "circular")
    assert values(entry) == pytest.approx({"circular_acc": 42 / 43, "acc": 171 / 172})
    assert len(list((tmp_path / "circular/journal/pictures").iterdir())) == 40
    rows = pandas.read_csv(folder / "ChartQA_sample.tsv", sep="\t", dtype=str, keep_default_na=False)
    entry = scored(
        folder / "ChartQA_sample.tsv", dict(zip(rows["index"], rows["answer"], strict=True)), tmp_path / "open"
    )
    assert (entry["n"], values(entry)["exact_match"]) == (24, 1)
