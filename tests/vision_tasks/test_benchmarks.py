"""Each benchmark on rows made to its documented schema: the prompt, and the score of a right and a wrong reply."""

import json
from pathlib import Path

import pytest

import vlmeval
from vision_tasks.chair import mentioned
from vlmeval import Task, catalog
from vlmeval.runs.selection import select
from vlmeval.settings import Settings
from vlmeval.store.folder import RunFolder
from vlmeval.store.journal import read_journal

import making
from harness import scored, task, values

SHORT = "\nAnswer the question using a single word or phrase."
LETTER = "\nAnswer with the option's letter from the given choices directly."
UNANSWERABLE = "\nWhen the provided information is insufficient, respond with 'Unanswerable'."
VQA = {"question_id": 1, "question": "what IS it?", "answers": ["cat"] * 10}
MMBENCH = {
    "index": 3,
    "question": "Q",
    "hint": "nan",
    "A": "x",
    "B": "y",
    "C": "nan",
    "D": "nan",
    "answer": "B",
    "category": "c",
    "L2-category": "l",
}
FIGURE = {
    "category": "VD",
    "subcategory": "illusion",
    "set_id": "0",
    "figure_id": "0",
    "question_id": "0",
    "question": "Q",
}
VISION = {
    "vqav2": (VQA | {"answers": [{"answer": "cat"}] * 10, "answer_type": "other"}, "what IS it?" + SHORT, "A cat."),
    "okvqa": (VQA, "what IS it?" + UNANSWERABLE + SHORT, "Cat"),
    "textvqa": (VQA, "What is it?" + SHORT, "Cat"),
    "vizwiz": (VQA, "What is it?" + UNANSWERABLE + SHORT, "Cat"),
    "gqa": (
        {"id": "1", "imageId": "n1", "question": "Q", "answer": "cat", "types": {"structural": "query"}},
        "Q" + SHORT,
        "Cat.",
    ),
    "docvqa": (
        {"questionId": "1", "question": "Q", "question_types": ["form", "table"], "answers": ["memo"]},
        "Q" + SHORT,
        "Memo",
    ),
    "chartqa": (
        {"type": "human_test", "question": "Q", "answer": "42"},
        "Q\nAnswer the question with a single word.",
        "43",
    ),
    "ocrbench": (
        {"dataset": "HME100k", "question": "Q", "question_type": "formula", "answer": ["y = 1"]},
        "Q",
        "$y=1$",
    ),
    "pope": ({"id": "0", "question": "Q", "answer": "yes", "category": "random"}, "Q" + SHORT, "Yes."),
    "mme": (
        {"question_id": "a", "question": "Q Please answer yes or no.", "answer": "Yes", "category": "color"},
        "Q" + SHORT,
        "yes",
    ),
    "hallusionbench": (FIGURE | {"gt_answer": "1"}, "Q", "Yes"),
    "mmbench_en": (MMBENCH | {"hint": "H"}, "H Q There are several options:\nA. x\nB. y\n" + LETTER, "B"),
    "mmbench_cn": (
        MMBENCH,
        "Q There are several options:\nA. x\nB. y\n\n请直接使用所提供的选项字母作为答案回答。",
        "答案是B",
    ),
    "mmstar": (
        {
            "index": 0,
            "question": "Q\nOptions: A: w, B: x, C: y, D: z",
            "answer": "C",
            "category": "c",
            "l2_category": "l",
        },
        "Q\nOptions: A: w, B: x, C: y, D: z" + LETTER[:-1],
        "(C)",
    ),
    "ai2d": ({"question": "Q", "options": ["x", "y"], "answer": "1"}, "Q\nA. x\nB. y" + LETTER, "B."),
    "scienceqa_img": (
        {"question": "Q", "choices": ["x", "y"], "answer": 0, "hint": "H"},
        "Context: H\nQ\nA. x\nB. y" + LETTER,
        "A",
    ),
    "mmmu": (
        {
            "id": "validation_Art_Theory_1",
            "question": "<image 2> and <image 1>, <image 2>?",
            "options": "['x', 'y']",
            "answer": "B",
            "question_type": "multiple-choice",
        },
        "<image> and <image>, image 2?\nA. x\nB. y" + LETTER,
        "B",
    ),
    "coco_caption": (
        {"question_id": "a.jpg", "answer": ["a red square on white"]},
        "Provide a one-sentence caption for the provided image.",
        "A red square on white.",
    ),
}
# The metric to check, and whether the published rule's figure stands beside it.
METRICS = {
    "vqav2": ("vqa_accuracy", True),
    "okvqa": ("vqa_accuracy", True),
    "textvqa": ("vqa_accuracy", True),
    "vizwiz": ("vqa_accuracy", True),
    "gqa": ("accuracy", True),
    "docvqa": ("anls", True),
    "chartqa": ("relaxed_accuracy", True),
    "ocrbench": ("accuracy", True),
    "pope": ("accuracy", True),
    "mme": ("accuracy", True),
    "hallusionbench": ("accuracy", False),
    "mmbench_en": ("circular_acc", False),
    "mmbench_cn": ("circular_acc", False),
    "mmstar": ("acc", True),
    "ai2d": ("acc", True),
    "scienceqa_img": ("acc", True),
    "mmmu": ("acc", True),
    "coco_caption": ("rouge_l", False),
}
# The benchmarks whose answers are a closed set, which can also be ranked, each with a wrong one of those answers.
WRONG_CHOICE = {
    "pope": "No.",
    "mme": "no",
    "hallusionbench": "No",
    "mmbench_en": "A",
    "mmbench_cn": "答案是A",
    "mmstar": "(B)",
    "ai2d": "A.",
    "scienceqa_img": "B",
    "mmmu": "A",
}


def data_root(name, rows, root):
    sources = task(name).sources
    cells = {
        column: making.image_cell(making.COLOURS[at]) if at < 2 else None
        for at, column in enumerate(sources[0].pictures)
    }
    making.copy_of(root, sources[0], [row | cells for row in rows])
    if name == "gqa":
        making.copy_of(root, sources[1], [{"id": "n1", "image": making.image_cell()}])
    return root


@pytest.mark.parametrize("name", VISION)
def test_prompt_and_scores(name, tmp_path, vlm, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No Java, so no slow METEOR.
    row, prompt, right = VISION[name]
    root = data_root(name, [row], tmp_path / "data")
    [sample] = select(task(name), Settings(data_root=root)).samples
    assert sample.prompt == prompt and sample.pictures[-1].read() == making.png()
    metric, has_official = METRICS[name]
    wrong = WRONG_CHOICE.get(name, "zebra")
    for out, reply, expected in (("right", right, 1), ("wrong", wrong, 0)):
        found = values(scored(name, {sample.id: reply}, tmp_path / out, data_root=root))
        assert found[metric] == pytest.approx(expected)
        if has_official:
            assert found[f"official_{metric}"] == pytest.approx(expected)
        else:
            assert not any(key.startswith("official_") for key in found)

    assert vlmeval.evaluate(vlm, name, data_root=root, out="generated", max_new_tokens=2).ok
    if name in WRONG_CHOICE:
        ranked = vlmeval.evaluate(vlm, name, data_root=root, out="ranked", method="rank")
        assert ranked.ok and "gold_prob" in ranked.tasks[name]["metrics"]


@pytest.mark.parametrize(
    ("name", "reply", "ours", "official"),
    [
        ("vqav2", "cat。", 1, 0),
        ("okvqa", "cat。", 1, 0),
        ("textvqa", "cat。", 1, 0),
        ("vizwiz", "cat。", 1, 0),
        ("gqa", "A cat", 1, 0),
        ("docvqa", "Memo.", 1, 0.8),
        ("chartqa", "$42", 1, 0),
        ("pope", "zebra", 0, 1),
        ("mme", "Eyes", 0, 1),
        ("mmstar", "Cats", 0, 1),
        ("ai2d", "The answer is B", 1, 0),
        ("scienceqa_img", "The answer is A", 1, 0),
        ("ocrbench", "I do not know", 0, 1),
        ("mmmu", "B) y", 1, 0),
        ("mmmu", "Either (A) or (B)", 0, 1),
    ],
)
def test_the_official_figure_is_not_a_copy_of_ours(name, reply, ours, official, tmp_path):
    row = VISION[name][0]
    if name == "ocrbench":  # On a formula the two rules are one.
        row = row | {"dataset": "IIIT5K", "answer": ["No"]}
    root = data_root(name, [row], tmp_path / "data")
    [sample] = select(task(name), Settings(data_root=root)).samples
    found = values(scored(name, {sample.id: reply}, tmp_path / "run", data_root=root))
    metric, _ = METRICS[name]
    assert (found[metric], found[f"official_{metric}"]) == pytest.approx((ours, official))


def test_every_vision_benchmark_is_tested():
    named = {
        name
        for name, entry in catalog.registered().items()
        if isinstance(entry, Task) and any(s.pictures for s in entry.sources)
    }
    assert named == {*VISION, "chair", "vsr", "sugarcrepe"}


def test_circular_scoring_and_a_limit_keep_rotations_together(tmp_path):
    rows = [MMBENCH | {"index": base + turn * 1_000_000, "answer": "BA"[turn]} for turn in (0, 1) for base in (1, 2)]
    root = data_root("mmbench_en", rows, tmp_path / "data")
    entry = scored("mmbench_en", {1: "B", 1000001: "A", 2: "B", 1000002: "B"}, tmp_path / "run", data_root=root)
    assert values(entry) == {"circular_acc": 0.5, "acc": 0.75} and entry["metrics"]["circular_acc"]["chance"] == 0.25
    assert [sample.id for sample in select(task("mmbench_en"), Settings(data_root=root, limit=1)).samples] == [
        "1",
        "1000001",
    ]


def test_hallusionbench_groups(tmp_path):
    rows = [
        FIGURE | {"figure_id": figure, "question_id": asked, "gt_answer": "1"} for figure in "01" for asked in "012"
    ]
    replies = {
        f"VD/illusion/0/{row['figure_id']}/{row['question_id']}": "no" if at == 0 else "yes"
        for at, row in enumerate(rows)
    }
    found = values(
        scored("hallusionbench", replies, tmp_path / "run", data_root=data_root("hallusionbench", rows, tmp_path))
    )
    assert (found["accuracy"], found["figure_accuracy"], found["question_accuracy"]) == pytest.approx(
        (5 / 6, 1 / 2, 2 / 3)
    )


def test_chair(tmp_path):
    words = "person, man, baby\ndog, puppy\nhot dog\nchair, seat\ntoilet\nbird\n"
    assert mentioned("Men eat hot dogs by a toilet seat; a baby bird and puppies.", words) == [
        "person",
        "hot dog",
        "toilet",
        "bird",
        "dog",
    ]
    root = data_root("chair", [{"question_id": n, "gt_object": ["dog", "person"]} for n in (1, 2)], tmp_path)
    (root / "LisaAnne/Hallucination/data").mkdir(parents=True)
    (root / "LisaAnne/Hallucination/data/synonyms.txt").write_text(words, encoding="utf-8")
    found = values(scored("chair", {1: "A dog, a bird and a bird.", 2: "A man."}, tmp_path / "run", data_root=root))
    del found["net_object_recall"]
    expected = {"chair_s": 0.5, "chair_i": 0.5, "recall": 0.5, "length": 4.5}
    assert found == expected | {f"official_{name}": value for name, value in expected.items()}
    assert (
        making.read_jsonl(tmp_path / "run/samples/chair.jsonl")[0]["prompt"] == "Please describe this image in detail."
    )


def test_vsr_from_its_publishers_folder(tmp_path, vlm):
    making.jsonl(
        tmp_path / "vsr/test.jsonl",
        [{"image": "a.png", "image_link": "", "caption": "It is on it.", "label": 0, "relation": "on"}],
    )
    (tmp_path / "vsr/images").mkdir()
    (tmp_path / "vsr/images/a.png").write_bytes(making.png())
    assert vlmeval.evaluate(vlm, tmp_path / "vsr", out="run").ok
    [line] = making.read_jsonl("run/samples/vsr.jsonl")
    assert line["question"] == "It is on it.\nIs this statement about the image true? Answer yes or no."
    assert line["references"] == ["no"]


def test_sugarcrepe_hides_how_a_caption_was_typed_and_ranks_by_the_token(tmp_path, vlm):
    root = data_root("sugarcrepe", [{"question_id": "a.jpg", "answer": ["x"]}], tmp_path)
    pair = {"filename": "a.jpg", "caption": " a red  square \n", "negative_caption": "A red square and a dog."}
    for source in task("sugarcrepe").sources[1:]:
        file = root / source.repo / source.file
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"0": pair, "1": pair | {"filename": "absent.jpg"}}), encoding="utf-8")
    entry = vlmeval.evaluate(vlm, "sugarcrepe", data_root=root, out="run").tasks["sugarcrepe"]
    line = making.read_jsonl("run/samples/sugarcrepe.jsonl")[0]
    assert (line["choices"], line["gold"]) == (["A red square.", "A red square and a dog."], 0)
    assert (entry["n"], entry["status"], len(entry["categories"]["subset"])) == (7, "partial", 7)
    assert list(entry["metrics"])[:2] == ["acc_per_token", "acc"]
    [answer, *_] = read_journal(RunFolder(Path("run")).journal_path("sugarcrepe")).values()
    assert len(answer.loglikelihoods) == 2  # One spelling of each.


def test_probes_from_coco_annotations(cli, tmp_path):
    objects = {1: ["dog"], 2: ["dog", "apple"], 3: ["car"], 4: ["car"], 5: ["car"]}
    coco = {
        "categories": [{"id": name, "name": name} for name in ("dog", "apple", "car", "kite")],
        "images": [{"id": id, "file_name": f"{id}.png"} for id in objects],
        "annotations": [{"image_id": id, "category_id": name} for id, names in objects.items() for name in names],
    }
    Path("coco.json").write_text(json.dumps(coco), encoding="utf-8")
    for id in objects:
        Path(f"{id}.png").write_bytes(making.png())
    assert cli("probes", "coco.json", "--images", ".", "--out", "made/probes.jsonl").status == 0
    samples = {sample.id: sample for sample in catalog.resolve(["made/probes.jsonl"], Settings())[0].samples()}
    assert samples["0/popular/1"].prompt.startswith("Is there a car") and samples["0/adversarial/1"].prompt.startswith(
        "Is there an apple"
    )
    # Six labelled objects in three settings, each with an absent one.
    assert [sample.references[0] for sample in samples.values()] == ["yes", "no"] * 18
