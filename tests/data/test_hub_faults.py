"""A hub or a mirror that fails, and a blocked GitHub. Both are stand-ins on loopback."""

import io
import re
import shlex
import shutil
import threading
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

import vlmeval
from vlmeval import Sample, Source, Suite, Task, VlmevalError, catalog, scorer
from vlmeval.data import hub as downloads
from vlmeval.data import network
from vlmeval.data.sources import read_parts, read_source
from vlmeval.models import downloads as model_downloads
from vlmeval.models.files import locate

from harness import task
from hubs import SHA, hub, publish
from making import read_json
from serving import chat_server, free_port, server

MODEL = {
    "config.json": '{"architectures": ["LlamaForCausalLM"]}',
    "generation_config.json": "{}",
    "tokenizer_config.json": "{}",
    "special_tokens_map.json": "{}",
    "added_tokens.json": "{}",
    "chat_template.jinja": "{{ messages }}",
    "model.safetensors": "weights",
}
ROWS = [{"text": f"Question {number}?"} for number in range(4)]


@dataclass
class Mirror:
    root: Path
    sha: str = SHA
    requests: list[str] = field(default_factory=list)
    faults: dict[str, list] = field(default_factory=dict)
    """For the paths that match a pattern, the next responses. None lets a request through."""

    def respond(self, path):
        self.requests.append(path)
        return next((left.pop(0) for pattern, left in self.faults.items() if left and re.search(pattern, path)), None)

    def fail(self, pattern, status):
        self.faults[pattern] = [(status, b"")] * 1000
        downloads._listing.cache_clear()

    def put(self, repo, files):
        (self.root / repo).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (self.root / repo / name).write_bytes(content.encode() if isinstance(content, str) else content)


@pytest.fixture
def mirror(tmp_path, online, monkeypatch):
    """The variable is set after the client was imported, as a program may do."""
    state = Mirror(tmp_path / "mirror")
    state.put("a/model", MODEL | {"weights.pth": "raw"})
    publish(state.root / "a/data", {("default", "test", f"test-{n}.parquet"): ROWS[2 * n : 2 * n + 2] for n in (0, 1)})
    with hub(state.root, [], state.respond, lambda: state.sha) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        yield state


def files_of(folder):
    return {file.name: file.read_text(encoding="utf-8") for file in folder.iterdir() if file.suffix != ".pth"}


def assert_all_can_be_had():
    assert files_of(locate("a/model")) == MODEL
    assert locate("a/model/weights.pth").read_bytes() == b"raw"
    assert read_source(Source("a/data"), None) == ROWS


@pytest.mark.parametrize("fault", [503, 403, 429, 404, "a page", "no connection", "no answer", "offline"])
def test_what_is_cached_whole_needs_no_hub(mirror, monkeypatch, fault):
    assert_all_can_be_had()
    mirror.requests.clear()
    over = threading.Event()
    if fault == "no connection":
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    elif fault == "no answer":
        monkeypatch.setattr(model_downloads, "_GLANCE", 0.05)
        mirror.faults = type("Silent", (), {"items": lambda _: over.wait() and ()})()
    elif fault == "offline":
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    else:
        mirror.fail("", 200 if fault == "a page" else fault)
    try:
        assert_all_can_be_had()
    finally:
        over.set()
    assert len([path for path in mirror.requests if "/a/" in path]) <= 4  # A look at each model, and one more try.


@pytest.mark.parametrize("name", MODEL)
@pytest.mark.parametrize("how", ["broken off", "deleted", "by another program"])
def test_half_a_model_is_refused_until_it_is_whole(mirror, how, name):
    if how == "broken off":
        mirror.fail(name, 403)
        with pytest.raises(VlmevalError, match="error 403"):
            locate("a/model")
    elif how == "deleted":
        (locate("a/model") / name).unlink()
    else:
        for other in MODEL.keys() - {name}:
            network.from_hub(lambda other=other: huggingface_hub.hf_hub_download("a/model", other), "a/model")
    mirror.fail("", 503)
    with pytest.raises(VlmevalError, match="HF_ENDPOINT") as refusal:
        locate("a/model")
    assert how == "broken off" or f"without {name}" in str(refusal.value)
    mirror.faults.clear()
    assert files_of(locate("a/model")) == MODEL


def test_a_cache_that_transformers_filled_is_whole(mirror):
    (mirror.root / "a/model/chat_template.jinja").unlink()
    for name in MODEL:  # As transformers does, it asks for the template too.
        try:
            network.from_hub(lambda name=name: huggingface_hub.hf_hub_download("a/model", name), "a/model")
        except network.Unreachable:
            assert name == "chat_template.jinja"
    mirror.fail("", 503)
    assert files_of(locate("a/model")).keys() == MODEL.keys() - {"chat_template.jinja"}


def test_a_cached_tokenizer_is_no_cached_model(mirror):
    locate("a/model", weights=False)
    mirror.fail("", 503)
    assert (locate("a/model", weights=False) / "chat_template.jinja").is_file()
    with pytest.raises(VlmevalError, match=r"without model\.safetensors"):
        locate("a/model")


def test_a_version_that_is_known_to_be_old_runs_only_by_its_path_or_with_a_word(mirror, capsys):
    old = locate("a/model")
    newer = MODEL | {"chat_template.jinja": "newer", "model.safetensors": "newer weights"}
    mirror.put("a/model", newer)
    mirror.sha = "b" * 40
    mirror.fail("safetensors", 403)
    with pytest.raises(VlmevalError, match="newer") as refusal:
        locate("a/model")
    assert str(refusal.value).endswith(str(old)) and files_of(locate(old)) == MODEL
    mirror.fail("", 503)
    assert files_of(locate("a/model")) == MODEL
    assert f"the cached a/model is used ({SHA[:8]})" in capsys.readouterr().err
    mirror.faults = {"api/models": [(502, b"")]}
    assert files_of(locate("a/model")) == newer


def test_fetching_a_part_of_a_later_version_does_not_hide_what_is_whole(mirror):
    assert_all_can_be_had()
    mirror.sha = "b" * 40
    locate("a/model", weights=False)
    mirror.fail("", 503)
    assert_all_can_be_had()


def test_an_adapter_that_peft_cached_is_whole(mirror):
    adapter = {"adapter_config.json": "{}", "adapter_model.safetensors": "weights"}
    mirror.put("a/lora", adapter)
    for name in adapter:
        network.from_hub(lambda name=name: huggingface_hub.hf_hub_download("a/lora", name), "a/lora")
    mirror.fail("", 503)
    assert files_of(locate("a/lora")) == adapter


def test_a_trainers_logs_are_no_part_of_a_model(mirror):
    mirror.put("a/model", {"trainer_state.json": "{}", "all_results.json": "{}"})
    assert files_of(locate("a/model")) == MODEL


def test_a_mirror_with_no_scheme_is_refused_and_its_password_is_not_shown(github, models, cli, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "bob:s3cret@" + network.endpoint().removeprefix("http://"))
    outcome = cli("run", models[0], "three", "--out", "a")
    assert outcome.status == 2 and "https://" in outcome.err and "s3cret" not in outcome.said


def test_half_a_split_is_refused(mirror):
    mirror.fail("test-1", 403)
    for _ in range(2):
        with pytest.raises(VlmevalError, match="error 403"):
            read_source(Source("a/data"), None)
        mirror.fail("", 403)


@pytest.mark.parametrize("at", [0, 1], ids=["its size", "its bytes"])
@pytest.mark.parametrize("pattern", ["api/models", "api/datasets", "safetensors", "README", "parquet"])
def test_a_passing_fault_is_tried_again(mirror, pattern, at):
    mirror.faults[pattern] = [(502, b"")] * 2 if "api" in pattern else [None] * at + [(502, b"")]
    assert_all_can_be_had()
    assert mirror.faults[pattern] == []


@pytest.mark.parametrize("at", range(3))
def test_a_passing_fault_in_the_first_rows(mirror, at):
    mirror.faults["api/datasets" if at < 2 else "parquet"] = [None] * at + [(502, b"")]
    assert [row for part in read_parts(Source("a/data"), None, True, few=True) for row in part] == ROWS
    assert not any(mirror.faults.values())


@pytest.mark.parametrize("is_ours", [True, False], ids=["through vlmeval", "by the client alone"])
def test_a_large_file_comes_from_the_mirror_and_not_by_xet(mirror, monkeypatch, is_ours):
    """A mirror passes on the hub's headers, and the client then turns to the hub's own storage."""
    pytest.importorskip("hf_xet")
    headers = {"X-Repo-Commit": SHA, "ETag": '"e"', "X-Xet-Hash": "f" * 64, "X-Xet-Refresh-Route": "http://127.0.0.1:1"}
    mirror.faults["weights.pth"] = [(200, b"raw", headers)] * 2
    by_xet = []
    monkeypatch.setattr("huggingface_hub.file_download.xet_get", lambda **given: by_xet.append(given) or 1 / 0)
    if is_ours:
        assert locate("a/model/weights.pth").read_bytes() == b"raw"
        assert not by_xet and not constants.HF_HUB_DISABLE_XET
    else:
        with pytest.raises(ZeroDivisionError):
            huggingface_hub.hf_hub_download("a/model", "weights.pth", endpoint=network.endpoint())


def cmmlu(question):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for split in ("dev", "test"):
            zipped.writestr(f"{split}/anatomy.csv", f",Question,A,B,C,D,Answer\n0,{question},1,2,3,4,B\n")
    return {"cmmlu_v1_0_1.zip": archive.getvalue()}


@pytest.mark.parametrize("repo", ["haonan-li/cmmlu", "lmlmcat/cmmlu"])
def test_cmmlu_under_either_name(mirror, cli, repo):
    [source] = task("cmmlu_anatomy").sources
    mirror.put(repo, cmmlu("几块？"))
    assert cli("download", "cmmlu_anatomy", "--data-root", "copy").status == 0
    mirror.fail("", 503)
    mirror.requests.clear()
    for root in (None, Path("copy")):
        assert read_source(source, root)[0]["Question"] == "几块？"
    assert not mirror.requests and Path("copy", repo).is_dir()


def test_a_copy_under_the_former_name_is_not_hidden_by_a_new_one(mirror, cli):
    mirror.put("lmlmcat/cmmlu", cmmlu("Published?"))
    Mirror(Path("copy")).put("haonan-li/cmmlu", cmmlu("Mine?"))
    assert "was kept" in cli("download", "cmmlu_anatomy", "--data-root", "copy").out
    assert read_source(task("cmmlu_anatomy").sources[0], Path("copy"))[0]["Question"] == "Mine?"


# Suites


@pytest.fixture
def github(mirror, monkeypatch):
    """The suite `three` has two tasks on the hub and one elsewhere. Gives the statuses that this host is to answer."""

    def samples(rows):
        return [Sample(str(number), row["text"], references=("yes",)) for number, row in enumerate(rows)]

    statuses = [403] * 100
    with server(lambda *_: (statuses.pop(), b"") if statuses else (200, b"One?\nTwo?\n")) as url:
        first = Task("first", "", (Source("a/data"),), samples, scorer("exact_match"))
        outside = replace(first, name="outside", sources=(Source("b/text", file="lines.txt", url=f"{url}/lines.txt"),))
        entries = [first, outside, replace(first, name="last"), Suite("three", "", ("first", "outside", "last"))]
        monkeypatch.setattr(catalog, "_load_packs", lambda: ({entry.name: entry for entry in entries}, []))
        yield statuses


@pytest.fixture
def models():
    with chat_server(lambda *_: "yes", "one") as one, chat_server(lambda *_: "no", "two") as two:
        yield f"{one}/v1", f"{two}/v1"


def test_a_suite_is_partial_wherever_it_is_shown_until_it_is_filled_in(github, models, cli):
    said = "The suite three is partial: outside did not run"
    outcome = cli("run", models[0], "three", "--out", "a")
    assert outcome.status == 1 and said in outcome.said and "HF_ENDPOINT" not in outcome.said
    results = read_json("a/results.json")
    assert (list(results["tasks"]), list(results["missing"])) == (["first", "last"], ["outside"])
    assert "outside,missing" in Path("a/scores.csv").read_text(encoding="utf-8")
    second = vlmeval.evaluate(models[1], "three", out="b")
    assert not second.ok and said in repr(second) and "missing" in set(second.table()["status"])

    assert cli("run", models[0], "first", "--out", "a").status == 0  # That is whole, but the folder's suite is not.
    assert cli("report", "a").status == 1
    assert all(said in Path("a", page).read_text(encoding="utf-8") for page in ("report.html", "report.md"))
    assert said in cli("compare", "a", "b").said
    assert vlmeval.compare([second, second]).record.average is None

    github[:] = [502]
    assert cli("run", models[0], "three", "--out", "a").status == 0
    assert "missing" not in read_json("a/results.json")
    compared = vlmeval.compare(["a", "b"])
    assert compared.record.average is None and said in repr(compared)
    assert vlmeval.evaluate(models[1], "three", out="b").ok
    assert vlmeval.compare(["a", "b"]).record.averaged == ["first", "last", "outside"]


@pytest.mark.parametrize("names", [["outside"], ["three", "outside"], ["first,outside"]])
def test_a_task_that_is_named_is_refused(github, cli, names):
    for command in (["run", "model.pth"], ["download", "--data-root", "copy"]):
        outcome = cli(*command, *names)
        assert outcome.status == 2 and "error 403" in outcome.err and "HF_ENDPOINT" not in outcome.err


def test_a_suite_with_nothing_to_run_is_refused(github, mirror, cli):
    mirror.fail("", 403)
    for command in (["run", "model.pth"], ["download", "--data-root", "copy"]):
        outcome = cli(*command, "three")
        assert outcome.status == 2 and "HF_ENDPOINT" in outcome.err and "outside" in outcome.err


def test_faulty_data_is_not_passed_over(github, mirror, cli):
    mirror.put("a/data", {"test-0.parquet": "cut short"})
    github.clear()
    assert cli("run", "model.pth", "three").err.count("cannot be downloaded and read") == 2


def test_the_advice_for_a_partial_copy_works(github, models, cli):
    partial = cli("download", "three", "--data-root", "data")
    assert partial.status == 1 and "Not copied: outside" in partial.out
    run = ["run", models[0], "three", "--out", "a", "--data-root", "data"]
    outcome = cli(*run, "--lang", "zh")
    assert outcome.status == 1 and "不完整" in outcome.out and "partial" not in outcome.out
    github.clear()
    [advice] = [line for line in partial.out.splitlines() if line.startswith("  vlmeval ")]
    assert cli(*shlex.split(advice)[1:]).status == 0
    shutil.rmtree(constants.HF_ASSETS_CACHE)
    github.append(403)
    assert cli(*run).status == 0
