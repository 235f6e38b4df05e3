import base64
import json
import random
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vlmeval.data.picture_cells import PictureCells
from vlmeval.data.pictures import encode
from vlmeval.data.splitting import formats
from vlmeval.data.splitting.draws import Rule, draws
from vlmeval.data.splitting.split import split
from vlmeval.data.table_types import TableRow
from vlmeval.errors import VlmevalError

from making import jsonl, png, read_jsonl

ASKED = "What is the capital of France?"
BLACK = encode(Image.new("RGB", (8, 8)), "JPEG")


def turns(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def chats(numbers, name="sft.jsonl"):
    return jsonl(Path(name), [{"conversations": turns(f"第 {number} 个问题", "yes")} for number in numbers])


def picture(number):
    return png((number % 256, number // 256, 9), (6, 4))


def draw(cells, **options):
    return draws(TableRow("", cells), PictureCells(Path(), required=True), Rule(1234, **options))[0]


def parts(name, read=read_jsonl, out="out"):
    file = Path(out, name)
    return [read(file.with_stem(file.stem + side)) for side in ("_train", "_held_out")]


def parquet_rows(path):
    return pq.read_table(path).to_pylist()


def test_the_draw_never_changes():
    """Users' earlier splits rest on it. From: printf '1234\\nhelloworld' | sha256sum"""
    assert draw({"text": "Hello World."}) == [0x21BDEDD01950 / 2**48]


@pytest.mark.parametrize(
    "cells",
    [
        {"conversations": json.dumps(turns(ASKED, "Paris")), "image_bytes": BLACK},
        {"conversations": [{"from": "human", "value": " what is the  capital of ＦＲＡＮＣＥ"}], "id": 7},
        {"messages": [{"role": "system", "content": "Be brief."}, *turns(ASKED, "Lyon", "Are you sure?", "No")]},
        {"messages": turns([{"type": "text", "text": ASKED}], "Paris")},
        {"chosen": turns(ASKED, "Paris"), "rejected": turns(ASKED, "Lyon")},
        {"prompt": ASKED, "chosen": "Paris", "rejected": "Lyon"},
        {"prompt": turns(ASKED), "completion": [{"role": "assistant", "content": "Paris"}]},
        {"instruction": "What is the capital of", "input": "France?", "output": "Paris"},
        {"instruction": "And of Spain?", "input": "", "history": [[ASKED, "Paris"]], "output": "Madrid"},
        {"问题": ASKED, "答案": "Paris", "image": None},
        {"text": f"<|im_start|>{ASKED}<|im_end|>"},
    ],
)
def test_one_question_has_one_draw_in_every_layout(cells):
    assert draw(cells) == draw({"conversations": turns(ASKED, "Paris")})


def test_one_picture_has_one_draw_however_it_is_given():
    Path("a.png").write_bytes(picture(1))
    rows = [
        {"conversations": json.dumps(turns("<image>one", "yes")), "image_bytes": [picture(1)]},
        {"question": "two", "image": "a.png"},
        {"question": "three", "image": {"bytes": picture(1), "path": "lost.png"}},
        {"question": "four", "images": [base64.b64encode(picture(1)).decode()]},
        {"messages": turns([{"type": "image_url", "image_url": {"url": "a.png"}}], "five")},
        {"conversations": turns("<img>a.png</img>six", "yes")},
    ]
    assert [draw(row) for row in rows] == [draw({"image_bytes": picture(1)})] * len(rows)


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"conversations": turns("<image>描述这张图片", "yes"), "image_bytes": picture(n)},
        lambda n: {"conversations": turns(f"第 {n} 个问题", "yes"), "image_bytes": BLACK},
        lambda n: {"conversations": turns("你好！", "你好", f"第 {n} 个问题", "yes")},
        lambda n: {"instruction": "Translate this into French.", "input": str(n), "output": "oui"},
        lambda n: {"unknown": n, "columns": "same"},
    ],
)
def test_what_all_rows_share_does_not_tie_them(row):
    assert len({draw(row(number))[0] for number in range(20)}) == 20


@settings(settings.get_profile("seeded"), max_examples=40)
@given(st.lists(st.integers(0, 40), min_size=30, max_size=80), st.integers(1, 15), st.integers(0, 9), st.randoms())
def test_any_split_keeps_every_line_and_parts_no_question(numbers, count, seed, chance):
    numbers += range(41, 51)
    lines = [json.dumps({"prompt": f"q{n}", "completion": at}).encode() for at, n in enumerate(numbers)]
    lines = [line + chance.choice([b"\n", b"\r\n"]) for line in (*lines, b"", b'{"prompt": "cut\xff', b"[1]")]
    lines[1:] = chance.sample(lines[1:], len(lines) - 1)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "a.jsonl")
        file.write_bytes(b"".join(lines))
        try:
            split([file], count, file.parent, Rule(seed), lambda *_: None)
        except VlmevalError:
            assert max(map(numbers.count, numbers)) > 25
            return
        train, held_out = parts("a.jsonl", lambda path: path.read_bytes().splitlines(keepends=True), folder)
    asked = {json.loads(line)["prompt"] for line in held_out}
    assert held_out == [line for line in lines if b"completion" in line and json.loads(line)["prompt"] in asked]
    assert train == [line for line in lines if line not in held_out]
    assert abs(len(held_out) - count) < max(map(numbers.count, numbers))


def test_a_count_is_met_and_its_printed_share_repeats_it_for_another_file(cli):
    first = cli("split", chats(range(300)), "--hold-out", 37, "--seed", 5, "--out", "out")
    held_out = parts("sft.jsonl")[1]
    assert len(held_out) == 37
    other = chats(range(600, -1, -1), "more.jsonl")
    assert cli(*shlex.split(first.out.splitlines()[-1].replace("FILE", str(other)))[1:]).status == 0
    known = read_jsonl(Path("sft.jsonl"))
    assert [row for row in reversed(parts("more.jsonl")[1]) if row in known] == held_out
    cli("split", "sft.jsonl", "--hold-out", 37, "--out", "other")
    assert parts("sft.jsonl", out="other")[1] != held_out


def test_a_share_in_any_spelling_gives_the_same_files_again(cli):
    chats(range(2000))
    for share in ("0.07", "7%", "７％"):
        assert cli("split", "sft.jsonl", "--hold-out", share, "--out", ".").status == 0
    assert 106 < len(parts("sft.jsonl", out=".")[1]) < 174  # 140, with an SD of 11.4.


def test_minimind_vs_files_share_no_picture_and_keep_their_schema(cli, monkeypatch):
    monkeypatch.setattr(formats, "_ROW_GROUP", 2000)
    captions = [(turns("<image>描述这张图片", f"图 {n}"), picture(n)) for n in range(100)]
    others = [(turns(f"<image>问 {n}", "yes"), picture(n % 100)) for n in range(200)]
    others += [(turns(f"第 {n} 个问题", "yes"), BLACK) for n in range(100)]
    schema = pa.schema({"conversations": pa.string(), "image_bytes": pa.large_binary()}, {"mine": "kept"})
    for name, rows in (("pretrain.parquet", captions), ("sft.parquet", captions + others)):
        cells = [{"conversations": json.dumps(said), "image_bytes": shown} for said, shown in rows]
        pq.write_table(pa.Table.from_pylist(cells, schema), name, compression="zstd")
    assert cli("split", "pretrain.parquet", "sft.parquet", "--hold-out", "20%", "--out", "out").status == 0

    (pretrain, _), (train, held_out) = parts("pretrain.parquet", parquet_rows), parts("sft.parquet", parquet_rows)
    assert {row["image_bytes"] for row in pretrain + train} & {row["image_bytes"] for row in held_out} == {BLACK}
    assert train == [row for row in parquet_rows("sft.parquet") if row not in held_out]
    assert len(train + held_out) == 400
    written = pq.ParquetFile("out/sft_train.parquet")
    assert written.schema_arrow.equals(schema, check_metadata=True) and written.num_row_groups > 1
    assert written.metadata.row_group(0).column(0).compression == "ZSTD"
    assert datasets.Dataset.from_parquet("out/sft_train.parquet", cache_dir="cache").to_list() == train


def test_a_row_with_several_pictures_has_one_that_is_never_trained_on(cli):
    chance = random.Random(0)
    rows = [{"images": [picture(n) for n in chance.sample(range(60), 1 + row % 3)]} for row in range(150)]
    pq.write_table(pa.Table.from_pylist(rows), "a.parquet")
    said = cli("split", "a.parquet", "--hold-out", 30, "--out", "out").said
    train, held_out = parts("a.parquet", parquet_rows)
    trained = {one for row in train for one in row["images"]}
    assert all(set(row["images"]) - trained for row in held_out)
    assert f"! {len(trained & {one for row in held_out for one in row['images']})} pictures" in said


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk"])
def test_an_array_and_other_encodings_split_alike(cli, encoding):
    rows = read_jsonl(chats(range(50)))
    Path("array.json").write_text(json.dumps(rows, indent=2, ensure_ascii=False), encoding=encoding)
    Path("saved.jsonl").write_text(Path("sft.jsonl").read_text(encoding="utf-8").strip(), encoding=encoding)
    cli("split", "sft.jsonl", "array.json", "saved.jsonl", "--hold-out", 30, "--out", "out")
    expected = parts("sft.jsonl")
    assert len(expected[1]) == 10
    assert parts("array.json", lambda path: json.loads(path.read_bytes())) == expected
    assert parts("saved.jsonl", lambda path: list(map(json.loads, path.read_text(encoding).splitlines()))) == expected


def test_the_advice_for_a_table_works(cli):
    Path("a.csv").write_text("问题;答案\n" + "".join(f"第{n}题;00{n}\n" for n in range(9)), encoding="gbk")
    refused = cli("split", "a.csv", "--hold-out", 2, "--out", "out")
    subprocess.run([sys.executable, *shlex.split(refused.err.splitlines()[-1])[1:]], check=True)
    assert cli("split", "a.jsonl", "--hold-out", 2, "--out", "out").status == 0
    assert sorted(row["答案"] for side in parts("a.jsonl") for row in side) == [f"00{n}" for n in range(9)]


def test_columns_that_we_do_not_know_are_refused_until_they_are_named(cli):
    jsonl(Path("web.jsonl"), [{"body": f"Page {n % 100}", "site": n} for n in range(300)])
    command = ["split", "web.jsonl", "--hold-out", "20%", "--out", "out"]
    assert "--column text=" in cli(*command).said and not Path("out/web_train.jsonl").exists()
    assert "--column text=body" in cli(*command, "--column", "text=body").said
    train, held_out = ({row["body"] for row in read_jsonl(f"out/web_{side}.jsonl")} for side in ("train", "held_out"))
    assert held_out and not train & held_out

    again = ["split", "out/web_train.jsonl", "--hold-out", "20%", "--out", "more", "--column", "text=body"]
    assert "--seed" in cli(*again).said and cli(*again, "--seed", 1).status == 0


def test_one_prompt_throughout_needs_whole_rows(cli):
    jsonl(Path("a.jsonl"), [{"id": n, "conversations": turns("写一首诗", f"诗 {n // 2}")} for n in range(40)])
    for amount in (10, "20%"):
        refused = cli("split", "a.jsonl", "--hold-out", amount, "--out", "out")
        assert refused.status == 2 and "--whole-rows" in refused.err
    cli("split", "a.jsonl", "--hold-out", 10, "--out", "out", "--whole-rows")
    train, held_out = ({row["id"] // 2 for row in side} for side in parts("a.jsonl"))
    assert (len(train), len(held_out)) == (15, 5)


def test_a_large_group_is_named_and_never_swells_the_held_out_file(cli):
    chats([0] * 200 + list(range(1, 200)))
    outcomes = [cli("split", "sft.jsonl", "--hold-out", 0.2, "--seed", seed, "--out", seed) for seed in range(12)]
    assert {outcome.status for outcome in outcomes} == {0, 2}
    assert all("--whole-rows" in outcome.said for outcome in outcomes)
    assert all(len(read_jsonl(file)) < 80 for file in Path().glob("*/sft_held_out.jsonl"))


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        *((f"sft.jsonl --hold-out {amount}", "a share") for amount in ("0", "1.0", "100%", "-3", "nan", "ten")),
        ("sft.jsonl --hold-out 20", "none to train on"),
        ("sft.jsonl --hold-out 1e-9", "larger"),
        ("sft.jsonl --hold-out 0.999999", "smaller"),
        ("sft.jsonl other/sft.jsonl --hold-out 5", "one name"),
        ("lost.jsonl --hold-out 5", "cannot be read"),
        ("empty.jsonl --hold-out 5", "no rows"),
        ("indented.jsonl --hold-out 5", "on each line"),
        ("bad.parquet --hold-out 5", "not a readable"),
        ("unseen.jsonl --hold-out 5", "lost.png"),
        ("other/seen.jsonl --hold-out 1", "--out other"),
    ],
)
def test_a_refusal_writes_nothing(cli, arguments, word):
    chats(range(20))
    chats(range(20), "other/sft.jsonl")
    Path("empty.jsonl").write_bytes(b"\n")
    Path("indented.jsonl").write_bytes(b'{\n"text": "a"\n}\n')
    Path("bad.parquet").write_bytes(b"PAR1")
    jsonl(Path("unseen.jsonl"), [{"image": "lost.png"}])
    Path("other/a.png").write_bytes(picture(1))
    jsonl(Path("other/seen.jsonl"), [{"image": "a.png"}, {"text": "a"}])
    refused = cli("split", *arguments.split(), "--out", "out")
    assert refused.status == 2 and word in refused.said and not Path("out").exists()


def test_no_file_is_replaced(cli):
    before = {file: file.read_bytes() for file in (chats(range(50)), chats(range(9), "sft_held_out.jsonl"))}
    assert cli("split", "sft.jsonl", "--hold-out", 5, "--out", ".").status == 2
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_an_interrupted_split_leaves_no_file():
    def progress(name, done, total):
        if name == "writing b.jsonl" and done > 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        split([chats(range(50), "a.jsonl"), chats(range(50), "b.jsonl")], 0.2, Path("out"), Rule(0), progress)
    assert not list(Path("out").iterdir())
