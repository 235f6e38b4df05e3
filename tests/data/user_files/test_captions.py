"""Caption files and folders of pictures, as they are published."""

import json
from pathlib import Path

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlmeval import Sample, VlmevalError, catalog
from vlmeval.data import user_files
from vlmeval.data.in_memory import read_rows
from vlmeval.remedies import NeedsOptions
from vlmeval.settings import Settings

import making
from harness import figures, scored, values

ENGLISH, CHINESE = "Please illustrate the image through your words.", "请描述这张图中的主要物体和场景。"
CAPTIONS = {
    "red.png": ["A red wall, in the sun.", "A wall that is painted red."],
    "blue.png": ["A blue sky with no cloud.", "The picture is all blue."],
}
PAIRS = [(name, caption) for name, captions in CAPTIONS.items() for caption in captions]
EXPECTED = [(making.png(name[:-4]), ENGLISH, tuple(captions)) for name, captions in CAPTIONS.items()]


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def pictures(folder="."):
    for name in (*CAPTIONS, "green.png"):
        write(f"{folder}/{name}", making.png(name[:-4]))


def compiled(source, **options):
    if isinstance(source, list):
        source = making.jsonl(Path("q.jsonl"), source)
    [task] = catalog.resolve([source], Settings(**options))
    return task


def read(source, **options):
    return [(one.pictures[0].read(), one.prompt, one.references) for one in compiled(source, **options).samples()]


def refusal(source, **options):
    with pytest.raises(VlmevalError) as error:
        compiled(source, **options)
    return error.value


def notes(task):
    return " ".join(map(str, task.notes))


def coco(annotations=None, **more):
    images = [{"id": 7, "file_name": "red.png"}, {"id": 30, "file_name": "blue.png"}]
    captions = [{"id": at, "image_id": (7, 30)[at // 2], "caption": pair[1]} for at, pair in enumerate(PAIRS)]
    return {"info": {"year": 2017}, "images": images, "annotations": annotations or captions, **more}


@pytest.mark.parametrize(
    ("picture", "caption", "kind"),
    [
        *(("image", "caption", kind) for kind in ("jsonl", "csv", "txt", "parquet", "frame")),
        *(("图片", "描述", kind) for kind in ("csv", "xlsx")),
        ("image", "text", "parquet"),
        ("file_name", "text", "csv"),
        ("filename", "description", "jsonl"),
    ],
)
def test_a_row_for_each_caption(picture, caption, kind):
    pictures()
    frame = pandas.DataFrame(PAIRS, columns=[picture, caption])
    name = f"q.{kind}"
    if kind == "jsonl":
        frame.to_json(name, orient="records", lines=True)
    elif kind != "frame":
        {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(kind, frame.to_csv)(name, index=False)
    source = read_rows(frame) if kind == "frame" else name
    assert read(source) == EXPECTED and compiled(source).scorer.name == "caption"


@pytest.mark.parametrize(
    "cells",
    [
        lambda both: {"captions": both},
        lambda both: {"captions": "|".join(both)},
        lambda both: {"caption": json.dumps(both)},
        lambda both: {"caption_0": both[0], "caption_1": both[1]},
        lambda both: {"sentences": [{"raw": one, "tokens": []} for one in both]},
        lambda both: {"prompt": ENGLISH.replace("illustrate", "caption"), "captions": both},
    ],
)
def test_a_row_for_each_picture(cells):
    pictures()
    found = read([{"image": name, **cells(both)} for name, both in CAPTIONS.items()])
    assert [one[::2] for one in found] == [one[::2] for one in EXPECTED]


def test_a_list_as_numpy_prints_it_is_refused():
    pictures()
    assert "no commas" in str(refusal(write("q.csv", "image,captions\nred.png,['A wall.' 'Red.']\n")))


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["red", "blue"]), st.sampled_from(["A cat.", "A dog.", "一只猫", ""]))))
def test_each_caption_is_a_reference_of_its_own_picture_and_language(pairs):
    pairs = [("red", "A hen."), *pairs]
    expected = {}
    for colour, caption in pairs:
        if caption:
            expected.setdefault((making.png(colour), ENGLISH if caption.isascii() else CHINESE), []).append(caption)
    rows = read_rows([{"image": making.png(colour), "caption": caption} for colour, caption in pairs])
    assert {(picture, prompt): list(references) for picture, prompt, references in read(rows)} == expected


def test_both_languages_in_one_row():
    pictures()
    task = compiled([{"id": 5, "image": "red.png", "captions": ["A sign that says 停.", "一个写着 STOP 的牌子"]}])
    found = [(one.id, one.prompt, one.categories["language"]) for one in task.samples()]
    assert found == [("5", ENGLISH, "en"), ("5/2", CHINESE, "zh")]


def test_pictures_with_no_caption_are_counted_and_one_id_is_one_picture():
    pictures()
    rows = [{"id": 1, "image": "red.png", "captions": ["A wall."]}, {"id": 2, "image": "blue.png", "captions": []}]
    assert "1 of 2 pictures have nothing" in notes(compiled(rows)) and len(read(rows)) == 1
    assert "has no captions" in str(refusal(rows[1:]))
    assert "given to two pictures" in str(refusal([rows[0], rows[0] | {"image": "blue.png"}]))


@pytest.mark.parametrize("folder", ["annotations", "val2017", "annotations/val2017", "images", "images/val2017"])
def test_coco(folder):
    file = write("coco/annotations/captions_val2017.json", coco())
    assert "None of the pictures" in str(refusal(file))
    pictures(f"coco/{folder}")
    assert read(file) == EXPECTED and [one.id for one in compiled(file).samples()] == ["7", "30"]


def test_cocos_objects_are_found_beside_its_captions_or_given_alone():
    pictures()
    labels = [{"segmentation": [[1.5]], "image_id": 7, "category_id": 18}] * 2
    instances = write("instances_val.json", coco(labels, categories=[{"id": 18, "name": "dog"}]))
    alone = compiled(instances)
    both = compiled(write("captions_val.json", coco()), metric="chair")
    for task in (alone, both, compiled(instances)):
        assert task.scorer.name == "chair" and [one.extra["objects"] for one in task.samples()] == [["dog"], []]
    assert [len(one.references) for task in (alone, both) for one in task.samples()] == [0, 0, 2, 2]


def test_objects_stand_in_for_captions():
    pictures()
    rows = [
        {"image": "red.png", "captions": ["一只狗"]},
        {"image": "blue.png", "objects": ["cat"]},
        {"image": "green.png", "objects": None},
    ]
    found = [(one.prompt, one.extra.get("objects")) for one in compiled(rows, metric="chair", objects="coco").samples()]
    assert found == [(CHINESE, None), (CHINESE, ["cat"])]
    assert compiled(rows[1:], objects="coco").scorer.name == "chair"


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [([{"image_id": 8, "caption": "A."}], "image_id 8"), ([{"image_id": 7, "caption": 1}], "annotations[0].caption")],
)
def test_a_faulty_coco_file(annotations, cause):
    assert cause in str(refusal(write("q.json", coco(annotations))))


def test_karpathy_keeps_its_test_split():
    pictures("val2014")
    images = [
        {"filepath": "val2014", "filename": name, "imgid": at, "cocoid": 50 + at, "split": "test"}
        | {"sentences": [{"tokens": [], "raw": one} for one in both]}
        for at, (name, both) in enumerate(CAPTIONS.items())
    ]
    others = [images[0] | {"filename": "green.png", "cocoid": 9, "split": "restval"}]
    file = write("dataset_coco.json", {"images": others + images, "dataset": "coco"})
    task = compiled(file)
    assert read(file) == EXPECTED and "test split is used: 2 of 3" in notes(task)
    assert [one.id for one in task.samples()] == ["50", "51"] and len(read(file, categories=("split",))) == 3


@pytest.mark.parametrize("line", ["{}#{}\t{}", "{}#zhc#{} {}", "{0}\t{2}", '"{}#{}"\t"{}"'])
def test_flickrs_list(line):
    pictures("Flicker8k_Dataset")
    text = "\r\n".join(line.format(name, at % 2, caption) for at, (name, caption) in enumerate(PAIRS))
    assert read(write("text/Flickr8k.token.txt", text)) == EXPECTED


@pytest.mark.parametrize(
    "texts", [("STOP", "A1"), ("A MOVE to stop him", "the next meeting of MPs"), ("一楼", "营业时间")]
)
def test_transcriptions_are_no_captions(texts):
    pictures()
    pairs = list(zip(CAPTIONS, texts, strict=True))
    assert compiled(write("labels.txt", "\n".join(map("\t".join, pairs)))).scorer.name == "cer"
    rows = [{"image": name, "text": text} for name, text in pairs]
    as_captions, as_written, as_questions = (compiled(rows, **one.options) for one in refusal(rows).remedies)
    assert as_captions.scorer.name == "caption" and as_written.scorer.name == "cer"
    assert [one.references[0] for one in as_written.samples()] == [one.prompt for one in as_questions.samples()]


def test_a_caption_beside_an_answer_is_no_reference():
    pictures()
    row = {"image": "red.png", "caption": "It is blue."}
    assert read([row | {"question": "Colour?", "answer": "red"}])[0][1:] == ("Colour?", ("red",))
    assert read([row | {"question": "Colour?"}])[0][2] == ()
    claims = [row | {"label": "no"}]
    described, judged = (read(claims, **one.options)[0] for one in refusal(claims).remedies)
    assert described[2] == ("It is blue.",) and judged[1].startswith("It is blue.") and judged[2] == ("no",)


def test_an_image_folder_is_its_metadata():
    pictures("photos")
    making.jsonl(Path("photos/metadata.jsonl"), [{"file_name": name, "text": caption} for name, caption in PAIRS])
    for source in ("photos", "photos/metadata.jsonl"):
        assert read(source) == EXPECTED and compiled(source).name == "photos"


def class_folders(*names):
    for name in names:
        pictures(f"pets/{name}")
    return "pets"


def test_a_subfolder_for_each_class(cli, vlm):
    folder = class_folders("001.Golden_Retriever", "n02123045-cat", ".ipynb_checkpoints")
    found = [(one.references, one.categories["category"]) for one in compiled(folder).samples()]
    assert found == [((name,), name) for name in ("Golden Retriever", "cat") for _ in range(3)]
    assert cli("run", vlm, folder, "--method", "rank", "--limit", "2", "--out", "run").status == 0
    entry = making.read_json("run/results.json")["tasks"]["pets"]
    assert entry["n"] == 2 and values(entry)["acc"] == 0.5  # Both items show one picture.


@pytest.mark.parametrize(
    ("reply", "label", "right"),
    [
        ("Two dogs run after a cat on the lawn.", "dog", 1),
        ("Two dogs run after a cat on the lawn.", "cat", 0),
        ("There is no dog here, only a cat.", "cat", 1),
        ("A hot dog on a plate.", "dog", 0),
        ("A catalogue lies on the table.", "cat", 0),
        ("这张图片展示了一只熊猫，它坐在草地上。", "猫", 0),
        ("这张图片展示了一只棕色的小狗，背景中有一只猫。", "狗", 1),
    ],
)
def test_a_description_gives_the_class_that_it_names_first(reply, label, right):
    classes = ("cat", "dog", "hot dog", "猫", "狗")
    sample = Sample("0", ENGLISH, (label,), classes, classes.index(label))
    assert figures("class_accuracy", [sample], [reply]) == {"class_accuracy": right}


@pytest.mark.parametrize("names", [("0", "1"), ("n01440764", "n01443537"), ("class_0", "class_1")])
def test_classes_that_no_reply_would_name(names):
    refused = refusal(class_folders(*names))
    assert isinstance(refused, NeedsOptions) and names[0] in refused.cause
    assert {one[2] for one in read("pets", **refused.remedies[0].options)} == {(name,) for name in names}


def test_a_guess_does_not_know_a_pictures_class(cli):
    names = [f"{name}/{n}.png" for name in ("cat", "dog") for n in range(12)]
    for at, name in enumerate(names):
        write(f"pets/{name}", making.png(f"#00ff{at:02x}"))
    replies = making.jsonl(Path("p.jsonl"), [{"id": name, "prediction": f"Two {name[:3]}s."} for name in names])
    assert cli("score", "pets", "--predictions", replies, "--out", "run").status == 0
    figure = making.read_json("run/results.json")["tasks"]["pets"]["metrics"]["class_accuracy"]
    assert (figure["value"], figure["baseline"]) == (1, 0.5)


def test_a_train_is_a_class():
    assert len(read(class_folders("bus", "train"))) == 6


@pytest.mark.parametrize("names", [("train", "test"), ("a/cat", "b/dog"), ("cat",), ("cat", "dog", ".")])
def test_subfolders_that_are_no_classes(names):
    assert "subfolder" in str(refusal(class_folders(*names)))


def training_file(copies=1):
    def row(question, reply, colour):
        said = [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
        return {"conversations": json.dumps(said), "image_bytes": making.png(colour)}

    rows = [
        row("你好", "你好！有什么可以帮你？", "black"),
        row("<image>\n描述一下", "一面红色的墙立在那里。", "red"),
        row("<image>\nDescribe it.", "A red wall stands there.", "red"),
        row("<image>\n描述一下", "蓝色的天空中没有云。", "blue"),
        row("描述一下\n<image>", "这面墙被刷成了红色。", "red"),
    ]
    rows += [row("<image>\n描述一下", "一片颜色。", f"#0000{n // 5:02x}") for n in range(5, 5 * copies)]
    pandas.DataFrame(rows).to_parquet("held_out.parquet")
    return "held_out.parquet"


def test_a_training_files_replies_are_references():
    task = compiled(training_file(), metric="caption")
    assert [(one.references, one.categories["language"]) for one in task.samples()] == [
        (("一面红色的墙立在那里。", "这面墙被刷成了红色。"), "zh"),
        (("A red wall stands there.",), "en"),
        (("蓝色的天空中没有云。",), "zh"),
    ]
    assert [note.code for note in task.notes] == ["no-picture", "rows-merged"]
    assert compiled("held_out.parquet").method == "loss"


def test_a_limit_reads_a_large_training_file_only_as_far_as_it_needs(monkeypatch):
    monkeypatch.setattr(user_files, "LARGE", 0)
    task = compiled(training_file(copies=40), metric="caption", limit=4)
    assert task.first_rows_only and 4 < len(task.samples()) < 10


@pytest.mark.parametrize(
    ("file", "ids"),
    [
        ("q.json", {"image_id": (7, 30), "id": (0, 1)}),
        ("q.txt", {"image_id": CAPTIONS}),
        ("q.txt", {"image": CAPTIONS}),
    ],
)
def test_cocos_results_are_scored_without_the_pictures(cli, monkeypatch, file, ids):
    monkeypatch.setenv("PATH", "")  # METEOR's Java is slow to start.
    write("q.json", coco())
    write("q.txt", "\n".join(f"{name}#0\t{caption}" for name, caption in PAIRS))
    results = pandas.DataFrame({key: list(cells) for key, cells in ids.items()})
    results["caption"] = [both[1] for both in CAPTIONS.values()]
    results[::-1].to_json("results.json", orient="records")
    assert cli("score", file, "--predictions", "results.json", "--out", "run").status == 0
    assert values(making.read_json("run/results.json")["tasks"]["q"])["rouge_l"] == pytest.approx(1)


def test_replies_beside_their_captions(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    rows = [{"file_name": name, "caption": caption, "prediction": CAPTIONS[name][1]} for name, caption in PAIRS]
    assert cli("score", making.jsonl(Path("q.jsonl"), rows), "--out", "run").status == 0
    entry = making.read_json("run/results.json")["tasks"]["questions"]
    assert entry["n"] == 2 and values(entry)["rouge_l"] == pytest.approx(1)
    rows[1]["prediction"] = "Another."
    assert "another reply" in cli("score", making.jsonl(Path("q.jsonl"), rows)).said


def test_a_split_keeps_a_pictures_captions_together_or_is_refused(cli):
    for n in range(20):
        write(f"{n}.png", making.png(f"#00ff{n:02x}"))
    rows = [{"file_name": f"{n % 20}.png", "text": f"A shape with {n} sides."} for n in range(60)]
    command = ["split", making.jsonl(Path("q.jsonl"), rows), "--hold-out", "30%", "--out", "."]
    assert "--column image=file_name" in cli(*command).said
    assert cli(*command, "--column", "image=file_name").status == 0
    assert {len(references) for *_, references in read("q_held_out.jsonl")} == {3}
    for file in (write("coco.json", coco()), write("q.txt", "0.png#0\tA shape.")):
        assert "cannot be split" in cli("split", file, *command[2:]).said


@pytest.mark.parametrize("file", ["captions.json", "Flickr8k.token.txt"])
def test_a_caption_file_is_no_model(cli, file):
    write(file, coco() if file.endswith("json") else "0.png#0\tA shape.")
    assert "Name the model first" in cli("run", file, "model.pth").said


def test_a_description_beside_a_question_is_a_note():
    pictures()
    task = compiled([{"image": "red.png", "question": "请描述图中的缺陷", "描述": "第3批样品"}])
    assert [sample.references for sample in task.samples()] == [()]


def test_of_a_conversation_the_first_reply_is_the_caption():
    pictures()
    said = zip(("user", "assistant") * 2, ("<image>描述", "一面红墙", "还有呢", "没有了"), strict=True)
    row = {"image": "red.png", "conversations": [{"role": role, "content": text} for role, text in said]}
    [sample] = compiled([row], metric="caption").samples()
    assert (sample.prompt, sample.references) == ("<image>描述", ("一面红墙",))


@pytest.mark.parametrize("options", [{"metric": "caption"}, {"method": "retrieve"}])
def test_a_limit_reads_past_the_rows_of_text(monkeypatch, options):
    monkeypatch.setattr(user_files, "LARGE", 0)
    pictures()

    def row(question, **more):
        return {
            "conversations": [{"role": "user", "content": question}, {"role": "assistant", "content": "一面墙"}],
            **more,
        }

    rows = [*(row(f"{n}?") for n in range(40)), *(row("<image>", image=name) for name in CAPTIONS)]
    assert sum(bool(sample.pictures) for sample in compiled(rows, limit=2, **options).samples()) == 2


def test_a_class_has_no_baseline_of_its_own():
    replies = {}
    for name, colour in (("cat", "red"), ("dog", "blue")):
        for n in range(3):
            write(f"pets/{name}/{n}.png", making.png(colour, size=(9 + n, 9)))
            replies[f"{name}/{n}.png"] = f"A {name}."
    entry = scored("pets", replies, Path("run"))
    assert entry["metrics"]["class_accuracy"]["baseline"] == 1 / 2
    assert not any("baseline" in one["metrics"]["class_accuracy"] for one in entry["categories"]["category"].values())
