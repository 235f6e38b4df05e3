"""The real hub clients, against a small hub on loopback."""

import base64
import io
import os
import random
import shutil
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlmeval import Source, VlmevalError
from vlmeval.data.sources import read_source
from vlmeval.errors import ItemError
from vlmeval.runs.selection import select
from vlmeval.settings import Settings

import making
from harness import task
from hubs import hub, publish
from serving import free_port

POPE = [
    {"id": str(n), "question": "Is it?", "answer": "yes", "category": "random", "image": making.image_cell()}
    for n in range(2)
]


@pytest.fixture
def command(cli, online, monkeypatch):
    def run(endpoint, *arguments):
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        outcome = cli(*arguments)
        return subprocess.CompletedProcess(arguments, outcome.status, outcome.out, outcome.err)

    return run


def process(endpoint, *arguments, **variables):
    """For `datasets`, which keeps the folders and the token that it found as it was imported."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(Path("hf").resolve())}
    environment |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1", **variables}
    return subprocess.run(
        [sys.executable, "-m", "vlmeval", *arguments], env=environment, capture_output=True, text=True, timeout=300
    )


def test_data_is_downloaded_and_copied_for_offline_use(tmp_path, command):
    root, asked, source = tmp_path / "hub", [], task("pope").sources[0]
    for split in ("test", "train"):
        making.copy_of(root, type(source)(source.repo, split=split), POPE)
    card = "".join(f"  - split: {split}\n    path: default/{split}.parquet\n" for split in ("test", "train"))
    (root / source.repo / "README.md").write_text(
        f"---\nconfigs:\n- config_name: default\n  data_files:\n{card}---\n", encoding="utf-8"
    )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for split in ("dev", "test"):
            zipped.writestr(f"{split}/anatomy.csv", ",Question,A,B,C,D,Answer\n0,几块？,206,007,1.0,None,B\n")
    (root / "haonan-li/cmmlu").mkdir(parents=True)
    (root / "haonan-li/cmmlu/cmmlu_v1_0_1.zip").write_bytes(archive.getvalue())
    with hub(root, asked) as url:
        done = command(url, "download", "pope", "cmmlu_anatomy", "--data-root", "copy")
        mine = Path("mine/haonan-li/cmmlu/cmmlu_v1_0_1.zip")
        mine.parent.mkdir(parents=True)
        mine.write_bytes(b"mine")
        assert "was kept" in command(url, "download", "cmmlu_anatomy", "--data-root", "mine").stdout
    assert done.returncode == 0 and mine.read_bytes() == b"mine", done.stderr
    assert "default/train.parquet" not in asked
    assert [sample.pictures[0].read() for sample in select(task("pope"), Settings(data_root="copy")).samples] == [
        making.png()
    ] * 2
    assert (
        select(task("cmmlu_anatomy"), Settings(data_root="copy", shots=1)).samples[0].prompt
        == "几块？\nA. 206\nB. 007\nC. 1.0\nD. None\n答案："
    )
    for name, question in (("pope", "Is it?"), ("cmmlu_anatomy", "几块")):  # The hub is now gone.
        assert question in command(url, "tasks", name).stdout


def vqav2(root, kinds, rows_per_group, picture_bytes=8):
    """In two files, as the hub holds it in many."""
    draws = random.Random(0)
    rows = [
        {"question_id": n, "question": f"Q{n}?", "answers": [{"answer": "a"}], "answer_type": kind}
        | {"image": {"bytes": draws.randbytes(picture_bytes), "path": None}}
        for n, kind in enumerate(kinds)
    ]
    folder = root / task("vqav2").sources[0].repo
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for number, part in enumerate((rows[: len(rows) // 2], rows[len(rows) // 2 :])):
        pq.write_table(pa.Table.from_pylist(part), folder / f"data/validation-{number}.parquet", rows_per_group)
    card = "---\nconfigs:\n- config_name: default\n  data_files:\n  - split: validation\n    path: data/val*\n---\n"
    (folder / "README.md").write_text(card, encoding="utf-8")


@settings(max_examples=60)
@given(st.lists(st.sampled_from("aaaabbc"), min_size=2, max_size=60), st.integers(1, 20), st.integers(1, 9))
def test_a_limit_takes_from_the_first_rows_what_it_would_from_all(tmp_path, kinds, limit, rows_per_group):
    vqav2(tmp_path, kinds, rows_per_group)
    options = Settings(data_root=tmp_path, limit=limit)
    streamed, whole = (select(replace(task("vqav2"), streamed_categories=count), options) for count in (3, 0))
    assert [sample.id for sample in streamed.samples] == [sample.id for sample in whole.samples]
    assert (streamed.partial, streamed.limit, len(streamed.everything())) == (whole.partial, whole.limit, len(kinds))


def test_absent_pictures_are_told_apart_across_row_groups(tmp_path):
    vqav2(tmp_path, "abc" * 4, rows_per_group=2)
    for file in tmp_path.rglob("*.parquet"):
        pq.write_table(pq.read_table(file).drop_columns("image"), file, 2)
    chosen = select(task("vqav2"), Settings(data_root=tmp_path), asks_model=False)
    assert len({sample.cluster for sample in chosen.samples}) == 12


def test_a_damaged_file_beyond_the_limit_is_named(tmp_path):
    vqav2(tmp_path, "abc" * 4, rows_per_group=2)
    next(tmp_path.rglob("validation-1.parquet")).write_bytes(b"cut short")
    with pytest.raises(VlmevalError, match=r"VQAv2.* cannot be read from"):
        select(task("vqav2"), Settings(data_root=tmp_path, limit=3))


def test_a_limit_fetches_only_the_row_groups_of_its_items(tmp_path, command):
    vqav2(tmp_path / "hub", ["a", "b", "a", "a", "a", "a", "c"] * 30, rows_per_group=10, picture_bytes=20_000)
    making.jsonl(Path("p.jsonl"), [{"id": n, "prediction": "a"} for n in range(210)])
    score, asked = ["score", "vqav2", "--predictions", "p.jsonl", "--out", "run", "--limit"], []
    with hub(tmp_path / "hub", asked) as url:
        assert "--limit kept 6 of 214,354" in command(url, *score, "6").stdout
        assert not [name for name in asked if "parquet" in str(name)]
        assert 400_000 < sum(len(one) for one in asked if isinstance(one, range)) < 600_000  # Of 4.2 MB.
        assert command(url, *score, "60").returncode == 0  # On into the second file.
    ids = [int(line["id"]) for line in making.read_jsonl("run/samples/vqav2.jsonl")]
    assert ids[-2:] == [134, 139] and command(url, *score, "60").returncode == 0  # The hub is now gone.


def test_a_checkpoint_its_tokenizer_and_its_encoder_come_from_the_hub(tmp_path, vlm, command):
    owner = tmp_path / "hub/jingyaogong"
    making.tokenizer().save_pretrained(owner / "minimind-3")
    making.encoder(owner / "siglip2-base-p32-256-ve")
    shutil.copytree(vlm.parent, owner / "minimind-3v-pytorch")
    with hub(tmp_path / "hub", []) as url:
        assert "sft_vlm_32.pth" in command(url, "inspect", "jingyaogong/minimind-3v-pytorch").stderr
        done = command(url, "inspect", "jingyaogong/minimind-3v-pytorch/sft_vlm_32.pth")
    assert done.returncode == 0 and "minimind-3v, 64 tokens" in done.stdout, done.stderr


def test_gated_data_needs_a_login_and_says_so(tmp_path):
    folder = tmp_path / "hub/Idavidrein/gpqa"
    folder.mkdir(parents=True)
    (folder / ".gated").touch()
    card = "---\nconfigs:\n- config_name: gpqa_main\n  data_files: gpqa_main.csv\n---\n"
    (folder / "README.md").write_text(card, encoding="utf-8")
    columns = ",".join(task("gpqa_main").sources[0].columns)
    (folder / "gpqa_main.csv").write_text(f"{columns}\nWhich?,1,2,3,4\nAnd?,a,b,c,d\n", encoding="utf-8")
    with hub(tmp_path / "hub", []) as url:
        refused = process(url, "download", "gpqa_main", "--data-root", "copy")
        assert refused.returncode == 2 and "`hf auth login`" in refused.stderr, refused.stderr
        assert process(url, "download", "gpqa_main", "--data-root", "copy", HF_TOKEN="hf_mine").returncode == 0
    assert len(select(task("gpqa_main"), Settings(data_root="copy")).samples) == 2


def test_a_gated_model_needs_a_login_and_says_so(tmp_path, llm, command):
    shutil.copytree(llm.parent, tmp_path / "hub/someone/closed")
    making.tokenizer().save_pretrained(tmp_path / "hub/someone/words")
    for name in ("closed", "words"):
        (tmp_path / "hub/someone" / name / ".gated").touch()
    with hub(tmp_path / "hub", []) as url:
        for arguments in ([f"someone/closed/{llm.name}"], ["someone/words"]):
            refused = command(url, "inspect", *arguments)
            assert refused.returncode == 2 and "is gated. Accept its terms" in refused.stderr, refused.stderr


RED, BLUE = making.png("red"), making.png("blue")
STORED = {
    "image": [{"bytes": RED, "path": "gone.png"}, None],
    "bytes alone": [{"bytes": RED}, None],
    "path alone": [{"path": "pictures/red.png"}, None],
    "image with a path": [{"bytes": None, "path": "pictures/red.png"}, {"bytes": None, "path": "gone.png"}],
    "bare bytes": [RED, None],
    "large bytes": pa.array([RED, None], pa.large_binary()),
    "bare path": ["pictures/red.png", "gone.png"],
    "base64": [base64.b64encode(RED).decode(), None],
    "list of images": [[{"bytes": RED, "path": None}, {"bytes": BLUE, "path": "b.png"}], []],
    "list of bytes": [[RED, BLUE], None],
}


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("form", STORED)
def test_every_way_of_storing_a_picture(tmp_path, form, suffix):
    publish(tmp_path / "a/b", {("default", "test", f"test-0.{suffix}"): pa.table({"image": STORED[form]})})
    (tmp_path / "a/b/pictures").mkdir()
    (tmp_path / "a/b/pictures/red.png").write_bytes(RED)
    first, second = (row["image"] for row in read_source(Source("a/b", pictures=("image",)), tmp_path))
    if form.startswith("list"):
        assert ([picture.read() for picture in first], second) == ([RED, BLUE], [])
    elif second is None:
        assert first.read() == RED
    else:
        assert first.read() == RED
        with pytest.raises(ItemError, match="item's picture"):
            second.read()


def test_bare_bytes_from_a_slow_mirror_that_has_only_the_former_owners_name(tmp_path, command):
    rows = [row | {"image": RED} for row in POPE]
    publish(tmp_path / "hub/lmms-lab/POPE", {("any", "test", "pope.parquet"): rows})
    with hub(tmp_path / "hub", [], lambda path: threading.Event().wait(6.5 * (path == "/"))) as url:
        done = command(url, "download", "pope", "--data-root", "copy")
    assert done.returncode == 0, done.stderr
    assert [one.pictures[0].read() for one in select(task("pope"), Settings(data_root="copy")).samples] == [RED] * 2
    assert "Is it?" in command(url, "tasks", "pope").stdout  # The hub is now gone.


def test_an_exam_takes_two_requests_a_file(tmp_path, llm, command):
    row = {"question": "Q", "A": "a", "B": "b", "C": "c", "D": "d", "answer": "B"}
    sources = task("ceval-valid").sources
    files = {(one.config, "val", f"{one.config}/val-00000-of-00001.parquet"): [row] for one in sources}
    publish(tmp_path / "hub/ceval/ceval-exam", files)
    requests = []
    with hub(tmp_path / "hub", [], requests.append) as url:
        done = command(url, "run", str(llm), "ceval-valid", "--out", "run")
    assert done.returncode == 0 and len(requests) <= 2 * 52 + 4, done.stderr


def test_a_folder_of_pictures_is_converted_with_progress_and_copied_whole(tmp_path):
    folder = tmp_path / "hub" / task("pope").sources[0].repo / "test"
    folder.mkdir(parents=True)
    (folder / "red.png").write_bytes(RED)
    rows = [{name: cell for name, cell in row.items() if name != "image"} | {"file_name": "red.png"} for row in POPE]
    making.jsonl(folder / "metadata.jsonl", rows)
    with hub(tmp_path / "hub", []) as url:
        done = process(url, "download", "pope", "--data-root", "copy", TQDM_POSITION="-1")
    assert done.returncode == 0 and "Generating test split" in done.stderr, done.stderr
    shutil.rmtree("hf")
    assert [one.pictures[0].read() for one in select(task("pope"), Settings(data_root="copy")).samples] == [RED] * 2


def test_an_unreachable_hub_names_both_remedies(command):
    done = command(f"http://127.0.0.1:{free_port()}", "run", "model.pth", "piqa")
    assert done.returncode == 2 and all(
        word in done.stderr for word in ("cannot be reached", "HF_ENDPOINT", "--data-root")
    )


def test_other_columns_are_named(tmp_path):
    making.copy_of(tmp_path, task("pope").sources[0], [{"id": "1", "text": "Is it?", "label": "yes"}])
    with pytest.raises(
        VlmevalError, match=r"lacks the columns question, answer, category, image\. It has id, text, label"
    ):
        select(task("pope"), Settings(data_root=tmp_path))


def test_the_former_owners_name_is_accepted(tmp_path):
    making.copy_of(tmp_path, task("pope").sources[0].alternative, POPE)
    selection = select(task("pope"), Settings(data_root=tmp_path))
    assert (tmp_path / "lmms-lab/POPE").is_dir() and "2 of the benchmark's 9,000" in str(selection.partial[0])
