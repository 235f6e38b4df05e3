import errno
import math
import signal
import sys
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
import torch

import vlmeval
from vlmeval import Metric, Sample, Score, Scorer, Task, api
from vlmeval.store.files import locked
from vlmeval.store.journal import Journal

import making
from harness import ask, assert_same_run, rank, scored, task, text_and_vision_run, values
from making import read_json, read_jsonl
from serving import chat_server


def test_the_run_folder(cli, vlm, tmp_path):
    outcome = cli("run", vlm, making.picture_questions(tmp_path), making.choice_questions(tmp_path))
    [folder] = (tmp_path / "runs").iterdir()
    results = read_json(folder / "results.json")
    assert outcome.status == 0 and folder.name == f"sft_vlm_32-{results['model']['identity'][:8]}"
    assert results["format"] == 2 and {"weights", "tokenizer", "encoder"} <= results["model"]["hashes"].keys()
    entry, lines = results["tasks"]["choices"], read_jsonl(folder / "samples/choices.jsonl")
    assert (entry["status"], entry["n"], entry["counts"]["ok"]) == ("complete", 7, 7)
    assert "shots=0 chat=on method=rank limit=none" in entry["signature"] and entry["settings"]["dtype"] == "float32"
    right = [max(range(3), key=line["loglikelihoods"].__getitem__) == index % 3 for index, line in enumerate(lines)]
    acc = entry["metrics"]["acc"]
    assert acc["low"] <= acc["value"] == pytest.approx(sum(right) / 7) and acc["chance"] == pytest.approx(1 / 3)
    assert {name: part["n"] for name, part in results["tasks"]["pictures"]["categories"]["category"].items()} == {
        "a": 4,
        "b": 3,
    }
    assert read_jsonl(folder / "samples/pictures.jsonl")[0].keys() >= {
        "id",
        "status",
        "prompt",
        "response",
        "references",
        "scores",
    }
    assert all((folder / name).stat().st_size for name in ("report.html", "report.md", "scores.csv"))
    assert max(len(line) for line in outcome.out.splitlines()) <= 80


def test_with_no_task_the_suite_fits_the_model(llm, vlm):
    assert list(vlmeval.evaluate(llm, limit=2).tasks) == ["builtin-pairs", "builtin-prose"]
    results = vlmeval.evaluate(vlm, limit=2)
    assert results.ok and {entry["status"] for entry in results.tasks.values()} == {"partial"}
    looked_at = {name: entry["protocol"]["method"] for name, entry in results.tasks.items() if "controls" in entry}
    assert looked_at == {"builtin-scenes": "generate", "builtin-ocr": "generate", "builtin-ranked": "rank"}
    assert len(results.tasks) == 5 and len(vlmeval.evaluate(vlm, limit=2, method="rank", out="ranked").tasks) == 4


def test_a_limit_spreads_over_categories_and_is_marked(cli, llm, tmp_path):
    rows = [{"question": f"Q{n}", "answer": "a", "category": "xyz"[n // 10]} for n in range(30)]
    outcome = cli(
        "run", llm, making.jsonl(tmp_path / "q.jsonl", rows), "--limit", 5, "--out", "run", "--max-new-tokens", 1
    )
    assert [line["id"] for line in read_jsonl("run/samples/q.jsonl")] == ["0", "1", "10", "11", "20"]
    shown = [
        outcome.out,
        *(Path("run", name).read_text(encoding="utf-8") for name in ("report.md", "report.html", "scores.csv")),
    ]
    assert all("partial" in text for text in shown)


def test_a_finished_run_repeats_with_no_model_work(vlm, tmp_path, model_calls):
    file = making.picture_questions(tmp_path)
    first = vlmeval.evaluate(vlm, file, max_new_tokens=3)
    model_calls.clear()
    assert vlmeval.evaluate(vlm, file, max_new_tokens=3) == first and not model_calls
    assert api.rebuild(first.folder).tasks == first.tasks
    assert "contains" in vlmeval.evaluate(vlm, file, max_new_tokens=3, metric="contains").tasks["pictures"]["metrics"]
    assert not model_calls


def test_identical_requests_run_once(llm, tmp_path, model_calls):
    results = vlmeval.evaluate(llm, making.jsonl(tmp_path / "q.jsonl", [{"question": "Same", "answer": "a"}] * 3))
    assert (len(model_calls), results.tasks["q"]["n"]) == (1, 3)


def retrain(folder):
    torch.save(making.minimind_weights(seed=9) | making.projector(), folder / "out/sft_vlm_32.pth")


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        (retrain, [], "another model's"),
        (
            lambda folder: making.tokenizer(template="> " + making.TEMPLATE).save_pretrained(folder / "model"),
            [],
            "template:",
        ),
        (id, ["--prompt", "Be brief."], "prompt:"),
        (id, ["--dtype", "bfloat16"], "dtype:"),
        (id, ["--max-new-tokens", 2], "decoding:"),
        (id, ["--no-chat"], "chat:"),
        (id, ["--processor", "resample=0"], "processor:"),
    ],
)
def test_old_answers_are_never_reused_after_a_change(cli, tmp_path, model_calls, change, options, named):
    command = [
        "run",
        making.vision_clone(tmp_path),
        making.picture_questions(tmp_path, 2),
        "--out",
        "run",
        "--max-new-tokens",
        1,
    ]
    cli(*command)
    before = Path("run/results.json").read_bytes()
    change(tmp_path)
    refused = cli(*command, *options)
    assert refused.status == 2 and named in refused.said and Path("run/results.json").read_bytes() == before
    assert cli(*command, *options, "--overwrite").status == 0 and len(model_calls) == 4


def test_an_overwritten_checkpoint_gets_its_own_folder(tmp_path):
    model, file = making.vision_clone(tmp_path), making.choice_questions(tmp_path)
    first = vlmeval.evaluate(model, file)
    retrain(tmp_path)
    second = vlmeval.evaluate(model, file)
    assert first.folder != second.folder and first.flat() != second.flat()


def test_two_runs_cannot_write_one_folder(cli, llm, tmp_path):
    with locked(tmp_path / "run"):
        outcome = cli("run", llm, making.choice_questions(tmp_path), "--out", "run")
    assert outcome.status == 2 and "Another run" in outcome.said


def test_a_corrupt_picture_fails_its_items_alone(cli, vlm, tmp_path):
    file = making.picture_questions(tmp_path)
    (tmp_path / "green.png").write_bytes(making.png()[:70])
    outcome = cli("run", vlm, file, "--out", "run", "--max-new-tokens", 2)
    assert outcome.status == 1 and "green.png cannot be read" in outcome.said
    assert [line["status"] == "error" for line in read_jsonl("run/samples/pictures.jsonl")] == [
        n in (2, 3) for n in range(7)
    ]


def test_a_failing_task_spares_the_others(llm, tmp_path):
    broken = Task(
        "broken", "", (), lambda: [Sample("0", "Q")], Scorer(lambda *_: Score({"x": 1 / 0}, ""), (Metric.mean("x"),))
    )
    results = vlmeval.evaluate(llm, [broken, making.choice_questions(tmp_path)], out="run")
    assert not results.ok and [entry["status"] for entry in read_json("run/results.json")["tasks"].values()] == [
        "failed",
        "complete",
    ]
    assert "not measured" in Path("run/report.md").read_text(encoding="utf-8")


# The real command, which signals itself at a chosen point. Each line of input has it run in a new process, forked
# from one that has only imported the slow libraries, and is answered by its status.
DYING = """
import gc, os, signal, sys
gc.set_threshold(200_000)
from vlmeval import cli
from vlmeval.store import folder, journal
from transformers import Qwen3ForCausalLM, SiglipVisionModel
while (line := sys.stdin.readline()) and os.fork():
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
if not line:
    os._exit(0)
os.dup2(2, 1)
point, count, number = line.split()
owner, name = {"answer": (journal.Journal, "add"), "results": (folder.RunFolder, "write_results")}[point]
original, calls = getattr(owner, name), []
def dying(*arguments):
    calls.append(1)
    if len(calls) == int(count):
        os.kill(os.getpid(), int(number))
    return original(*arguments)
setattr(owner, name, dying)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background starts with it ignored.
cli.main()
"""


def test_a_run_killed_at_several_points_resumes_to_the_same_result(cli, vlm, tmp_path, model_calls):
    command, log = text_and_vision_run(vlm, tmp_path), Path("said.log")
    cli(*command, "--out", "unbroken")
    program = [sys.executable, "-c", DYING, *command, "--out", "run"]
    with log.open("wb") as errors, Popen(program, stdin=PIPE, stdout=PIPE, stderr=errors, text=True) as runs:
        for point, count, number, status in [
            ("results", 1, signal.SIGKILL, -9),
            ("answer", 4, signal.SIGKILL, -9),
            ("answer", 3, signal.SIGINT, 130),
            ("results", 2, signal.SIGKILL, -9),
            ("answer", 6, signal.SIGKILL, -9),
        ]:
            print(point, count, int(number), file=runs.stdin, flush=True)
            assert runs.stdout.readline() == f"{status}\n" and b"Traceback" not in log.read_bytes(), log.read_bytes()
            for journal in Path("run/journal/tasks").glob("*.responses.jsonl"):
                journal.write_bytes(journal.read_bytes() + b'{"key": "half a li')
    assert "answers are missing" in cli("report", "run").said
    model_calls.clear()
    assert cli(*command, "--out", "run").status == 0 and len(model_calls) == 2
    assert_same_run("run", "unbroken")


def test_a_full_disk_keeps_finished_work(cli, llm, tmp_path, monkeypatch, model_calls):
    command, add = ["run", llm, making.choice_questions(tmp_path), "--out"], Journal.add
    cli(*command, "unbroken")

    def filling(self, key, response):
        if len(self.responses) == 3:
            self._file.write(b'{"key": "')
            raise OSError(errno.ENOSPC, "No space left on device")
        add(self, key, response)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", filling)
        outcome = cli(*command, "run")
    assert outcome.status == 1 and "No space left" in outcome.said and "Traceback" not in outcome.said
    model_calls.clear()
    assert cli(*command, "run").status == 0 and len(model_calls) == 4
    assert_same_run("run", "unbroken")


def test_ranking_sums_a_choices_two_spellings(vlm, tmp_path):
    file = making.jsonl(
        tmp_path / "q.jsonl", [{"question": "Is it?", "answer": "no"}, {"question": "是吗？", "answer": "是"}]
    )
    entry = vlmeval.evaluate(vlm, file, method="rank", out="run").tasks["q"]
    [each] = ask(vlm, rank("Is it?", "yes", "Yes", "no", "No", chat=True))
    summed = [
        math.log(math.exp(first) + math.exp(second))
        for first, second in (each.loglikelihoods[:2], each.loglikelihoods[2:])
    ]
    lines = read_jsonl("run/samples/q.jsonl")
    assert lines[0]["loglikelihoods"] == pytest.approx(summed, abs=1e-4) and lines[1]["choices"] == ["是", "否"]
    assert "method=rank" in entry["signature"] and {"f1", "gold_prob"} <= entry["metrics"].keys()


def test_a_model_that_ignores_the_picture_is_found_out():
    with chat_server(lambda *_: "Yes.") as url:
        entry = vlmeval.evaluate(url, "builtin-scenes", blind=True, limit=42).tasks["builtin-scenes"]
    assert (
        "No sign" in entry["blind"]["verdict"] and entry["categories"]["skill"]["colour"]["blind"]["gain"]["value"] == 0
    )
    assert any("--method rank" in warning for warning in entry["warnings"])


def test_warnings(tmp_path):
    file = making.jsonl(
        tmp_path / "q.jsonl", [{"question": f"{n}?", "answer": ("yes", "no")[n % 2]} for n in range(40)]
    )
    warnings = " ".join(scored(file, dict.fromkeys(range(40), "Yes."), tmp_path / "yes", metric="yes_no")["warnings"])
    assert "nearly constant" in warnings and "cannot be told from chance" in warnings
    model = making.clone(tmp_path, making.minimind_weights() | {"lm_head.weight": torch.zeros(making.VOCABULARY, 32)})
    tied = making.jsonl(tmp_path / "t.jsonl", [{"question": "Q" * 80, "choices": ["x", "y"], "answer": "y"}])
    first, second = vlmeval.evaluate(model, [tied, file], max_length=70, max_new_tokens=2).tasks.values()
    assert (
        "tied" in " ".join(first["warnings"])
        and first["counts"]["truncated"] == 1
        and "cut off" in " ".join(second["warnings"])
    )


def test_predictions_are_joined_by_id(cli, tmp_path):
    file = making.jsonl(
        tmp_path / "q.jsonl", [{"id": n, "question": "Q", "answer": f"a{n}", "image": "gone.png"} for n in (1, 2, 3)]
    )
    entry = scored(file, {3: "a3", 1: "a1", "x": "a2"}, tmp_path / "run")
    assert values(entry) == pytest.approx({"exact_match": 2 / 3, "match": 2 / 3}) and entry["counts"]["error"] == 1
    assert "missing for 1 of 3 ids: 2." in " ".join(entry["warnings"]) and "left out: x." in " ".join(entry["warnings"])
    making.jsonl(tmp_path / "twice.jsonl", [{"id": 1, "prediction": "a"}] * 2)
    assert (
        "line 2: the id 1 is a duplicate" in cli("score", file, "--predictions", "twice.jsonl", "--out", "other").said
    )


def test_predictions_for_choices_are_letters_or_texts(tmp_path):
    entry = scored(making.choice_questions(tmp_path, 3), {0: "A", 1: "None.", 2: "Hmm"}, tmp_path / "run")
    assert (values(entry), entry["counts"]["unparsed"]) == ({"acc": 2 / 3}, 1)


def test_a_task_is_the_mean_over_items_and_each_category_has_its_own_interval(tmp_path):
    file = making.jsonl(tmp_path / "q.jsonl", [{"question": "Q", "answer": "a", "category": name} for name in "XYYY"])
    entry = scored(file, dict(enumerate("abbb")), tmp_path / "run")
    x, y = (entry["categories"]["category"][name]["metrics"]["exact_match"] for name in "XY")
    assert (values(entry)["exact_match"], x["value"], y["value"]) == (0.25, 1, 0) and x["low"] < 0.3 < 0.5 < y["high"]


def test_majority_vote_and_best_of_n(tmp_path):
    making.copy_of(tmp_path, task("gsm8k").sources[0], [{"question": "Sum?", "answer": "So\n#### 1,200"}])
    drawn = iter(["It is 5.", "#### 1200", "Then 5", "no idea"])

    def verifier(text, body):
        if not body.get("echo"):
            return "x"
        chances = [None] + [-0.1 if "1200" in text and text.endswith("Yes") else -1.0] * len(text)
        logprobs = {"token_logprobs": chances, "top_logprobs": [{"a": 0}] * len(chances)}
        return 200, {"choices": [{"text": text, "logprobs": logprobs}], "usage": {"prompt_tokens": len(text)}}

    with (
        chat_server(lambda _, body: next(drawn) if body["temperature"] else "$1,200.") as url,
        chat_server(verifier) as second,
    ):
        found = vlmeval.evaluate(
            url, "gsm8k", data_root=tmp_path, shots=0, samples=4, verifier=second, batch_size=1
        ).flat()
    expected = {
        "exact_match,flexible-extract": 1,
        "exact_match,strict-match": 0,
        "match": 1,
        "majority_vote": 0,
        "best_of_n": 1,
        "pass@1": 0.25,
        "pass@4": 1,
    }
    assert found == {f"gsm8k/{name}": value for name, value in expected.items()}


def test_samples_depend_on_the_seed_and_not_on_the_batch(llm, tmp_path):
    file = making.jsonl(tmp_path / "q.jsonl", [{"question": "Same", "answer": "a"}] * 3)

    def drawn(out, **options):
        vlmeval.evaluate(llm, file, out=out, samples=2, max_new_tokens=6, **options)
        return [tuple(line["sampled"]) for line in read_jsonl(f"{out}/samples/q.jsonl")]

    assert drawn("a") == drawn("b", batch_size=1) != drawn("c", seed=5) and len(set(drawn("a"))) == 3


def test_a_metric_is_never_silently_unused(cli, llm, tmp_path):
    making.jsonl(tmp_path / "p.jsonl", [{"id": "0", "prediction": "a"}])
    refused = cli("score", "builtin-ocr", "--predictions", "p.jsonl", "--metric", "cer", "--out", "run")
    assert refused.status == 2 and "--metric" in refused.said and "own data" in refused.said
    file = making.jsonl(tmp_path / "q.jsonl", [{"question": "Q", "answer": "a"}])
    tasks = vlmeval.evaluate(llm, [file, "builtin-pairs"], metric="cer", limit=1, max_new_tokens=1).tasks
    codes = [[notice["code"] for notice in entry.get("notices", ())] for entry in tasks.values()]
    assert ["metric-unused" in of_task for of_task in codes] == [False, True]
