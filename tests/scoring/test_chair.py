"""`--metric chair` on a user's file."""

import json
import math
from pathlib import Path

import pytest

from vlmeval import Metric, Response, Sample, VlmevalError, scorer
from vlmeval.analysis import controls
from vlmeval.analysis.comparison import compare
from vlmeval.analysis.estimates import estimate, tally
from vlmeval.analysis.scored import Scored
from vlmeval.scoring import registry
from vlmeval.scoring.sampling import with_samples

import making
from harness import scored, values


def pictures(count):
    for n in range(count):
        Path(f"{n}.png").write_bytes(making.png(size=(9 + n, 9)))


def run(rows, replies, out="run", objects="coco"):
    pictures(len(rows))
    file = making.jsonl(Path("photos.jsonl"), [{"image": f"{n}.png", **row} for n, row in enumerate(rows)])
    return scored(file, dict(enumerate(replies)), Path(out), metric="chair", objects=objects)


def test_a_worked_example():
    rows = [
        {"objects": ["dog", "Dining_Table"], "answers": ["A dog by a man."]},
        {"objects": ["猫", "沙发"]},
        {"objects": []},
        {"answers": ["一只鸟和一匹马"]},  # Not labelled, so its cat may be there.
        {"objects": ["dog"]},
    ]
    replies = ["<think>猫</think>男人、狗、猫和猫", "A kitten, no dog.", "A cat on a bus.", "鸟和猫", "。。。"]
    entry = run(rows, replies)
    found = values(entry)
    del found["net_object_recall"]
    assert found == {"chair_s": 3 / 4, "chair_i": 4 / 7, "recall": 4 / 8, "length": (6 + 4 + 5 + 3) / 5}
    assert entry["metrics"]["chair_s"]["covers"]["n"] == 4
    assert list(entry["made_up"].items()) == [("cat", 2), ("bus", 1)]
    line = making.read_jsonl("run/samples/photos.jsonl")[0]
    assert [one["span"] for one in line["made_up"]] == [[21, 22], [23, 24]]
    assert line["present"] == ["dog", "dining table", "person"]


def test_a_vague_name_is_right_if_it_can_be():
    rows = [{"objects": ["snowboard", "dining table"]}, {"objects": ["dog"]}, {"objects": ["dog"]}]
    found = values(run(rows, ["桌子上的滑雪板", "桌子上的狗", "滑雪板"]))
    assert (found["chair_s"], found["chair_i"], found["recall"]) == (1 / 3, 1 / 4, 3 / 4)


def test_in_a_table_an_empty_cell_is_not_labelled():
    pictures(3)
    Path("photos.csv").write_text("图片,物体\n0.png,狗、人\n1.png,\n2.png,无\n", encoding="gbk")
    entry = scored(Path("photos.csv"), {0: "狗", 1: "猫", 2: "猫"}, Path("run"), metric="chair", objects="coco")
    assert values(entry)["chair_s"] == 1 / 2


def test_references_alone_give_recall():
    entry = run([{"answers": ["一只狗和一个人"]}, {"answers": ["一只猫"]}], ["A dog on a bed.", "A cat."])
    assert list(values(entry).items())[:2] == [("net_object_recall", (1 / 2 + 1) / 2), ("recall", 2 / 3)]
    assert values(entry)["chair_s"] is None and values(entry)["chair_i"] is None and not entry.get("made_up")
    assert "labelled objects" in entry["metrics"]["chair_i"]["needs"]


@pytest.mark.parametrize(
    ("reply", "beats"), [("一只{}", True), ("第{n}张图很美", False), ("猫、狗、鸟、马、羊，{n}", False), ("", False)]
)
def test_neither_silence_nor_a_list_of_everything_beats_the_baseline(reply, beats):
    animals = [animal for animal in "猫狗鸟马羊" for _ in range(6)]
    rows = [{"objects": [animal]} for animal in animals]
    metrics = run(rows, [reply.format(animal, n=n) for n, animal in enumerate(animals)])["metrics"]
    assert [metrics[name]["beats_baseline"] for name in ("chair_s", "recall")] == [beats, beats]


def test_with_no_labels_naming_everything_is_not_better(cli):
    animals = "猫狗鸟马羊" * 6
    rows = [{"answers": [f"一只{animal}和一个人"]} for animal in animals]
    run(rows, [f"一只{animal}" for animal in animals], "looks")
    assert values(run(rows, ["猫、狗、鸟、马、羊和人"] * len(rows), "lists"))["net_object_recall"] == 0
    [pair] = compare([Path("looks"), Path("lists")]).tasks["photos"].pairs
    assert pair.rows[0].verdict == "worse"


def test_a_control_and_samples_do_not_reward_silence():
    samples = [Sample(str(n), "?", extra={"objects": ["dog"]}, cluster=str(n)) for n in range(20)]
    chair = scorer("chair")

    def answered(reply, **fields):
        responses = [Response(text=reply)] * len(samples)
        return Scored(None, chair, samples, responses, chair.score_all(samples, responses), **fields)

    both = answered("一只狗和一只猫", controls={"blank": answered("一片空白")})
    metrics = {name: estimate(metric, tally(both, both.everything)) for name, metric in both.metrics.items()}
    found = controls.results(both, metrics, both.everything)["blank"]
    assert (found.metric, found.gain.value) == ("recall", 1)

    silent = Response(text="真美", sampled=(Response(text="真美"),) * 2)
    assert math.isnan(with_samples(chair, 2, verified=False).score(samples[0], silent).counts["pass@2"])


def test_what_was_never_labelled_is_not_made_up():
    rows = [{"objects": ["狗"]}, {"objects": ["dog"]}, {"objects": ["猫"]}]
    replies = ["A man with a dog.", "沙发上的狗", "一只狗"]
    assert run(rows, replies, "a", objects="labels")["made_up"] == {"dog": 1}
    assert run(rows, replies, "b", objects="coco")["made_up"] == {"person": 1, "couch": 1, "dog": 1}


def test_cocos_json_says_what_was_labelled():
    pictures(2)
    coco = {
        "images": [{"id": n, "file_name": f"{n}.png"} for n in range(2)],
        "annotations": [{"image_id": n, "category_id": 1} for n in range(2)],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}],
    }
    Path("pets.json").write_text(json.dumps(coco), encoding="utf-8")
    assert scored(Path("pets.json"), {0: "一个人和一只狗", 1: "一只猫"}, Path("run"))["made_up"] == {"cat": 1}


def test_a_list_of_ones_own_is_kept_with_the_run(cli):
    rows = [{"objects": ["叉车"]}, {"objects": ["pallet"]}]
    for out, more in (("a", ""), ("b", "# The same.\n"), ("c", "dog\n")):
        Path("list.txt").write_text(f"forklift，叉车\n托盘 pallet\n{more}", encoding="gbk")
        entry = run(rows, ["A forklift, pallets.", "托盘上的狗"], out, objects="list.txt")
        assert entry["made_up"] == {"托盘": 1} | ({"dog": 1} if out == "c" else {})
    Path("list.txt").unlink()
    assert "最常编造的物体（回答条数）：托盘 1，狗 1" in cli("report", "c", "--lang", "zh").out
    assert cli("compare", "a", "b", "--out", "same").status == 0
    assert cli("compare", "a", "c", "--out", "other").status == 2


def test_replies_in_a_language_that_the_list_lacks_are_not_measured():
    Path("list.txt").write_text("forklift\ndog", encoding="utf-8")
    entry = run([{"objects": ["dog"]}] * 2, ["一辆叉车", "一只猫"], objects="list.txt")
    assert set(values(entry).values()) == {None} and "every listed object" in entry["metrics"]["chair_s"]["needs"]


@pytest.mark.parametrize(
    ("row", "listed", "said"),
    [
        ({"objects": ["dog", "forklift"]}, None, "80 objects: forklift. --objects FILE"),
        ({"objects": ["dog", "cat"]}, None, "only 2 of COCO"),
        ({"objects": ["dog", "cat"]}, "dog\nhorse", "objects lacks: cat"),
        ({"objects": ["dog", "cat"]}, "dog, cat", "one line"),
        ({"objects": ["dog"]}, "# Nothing.", "lists no object"),
        ({"answers": ["一辆叉车"]}, "forklift", "no Chinese name for forklift"),
    ],
)
def test_what_would_give_a_wrong_number_is_refused(row, listed, said):
    Path("list.txt").write_text(listed or "", encoding="utf-8")
    with pytest.raises(VlmevalError, match=said):
        run([row], ["A dog."], objects=listed and "list.txt")


def test_another_recall_takes_nothing_from_this_one():
    of_yes_or_no = next(metric for metric in scorer("yes_no").metrics if metric.name == "recall")
    assert not registry.has_baseline(of_yes_or_no)
    assert not registry.description(Metric.mean("length"))
