"""lm-eval's own per-document results for SmolLM2-135M-Instruct."""

import contextlib
from pathlib import Path

import pytest

import vlmeval
from vlmeval import api, catalog
from vlmeval.models.opening import open_model
from vlmeval.runs.selection import select
from vlmeval.settings import Settings

import harness
from making import read_json, read_jsonl

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = ["arc_easy", "hellaswag", "openbookqa", "piqa", "social_iqa", "cmmlu_agronomy", "cmmlu_anatomy", "mmlu_anatomy"]
TASKS += ["ceval-valid_college_economics", "ceval-valid_computer_network"]
FILES = [task + variant for task in TASKS for variant in ("", "-chat")] + ["lambada_openai", "wikitext", "gsm8k"]
FILES += [task + variant for task in ("cmmlu_agronomy", "mmlu_anatomy") for variant in ("-5shot", "-chat-5shot")]


def export(cli):
    assert cli("report", "run", "--lm-eval", "exported.json").status == 0
    return read_json("exported.json")


@pytest.fixture(scope="module")
def backend(shared):
    """It answers a request once, so a group's test does not compute its subjects again."""
    with open_model(MODEL, Settings()) as opened:
        known, answer = {}, opened.answer

        def once(requests):
            known.update((one.key, reply) for one, reply in answer([one for one in requests if one.key not in known]))
            return ((one, known[one.key]) for one in requests)

        opened.answer = once
        yield opened


@pytest.mark.downloads
@pytest.mark.parametrize("name", FILES)
def test_documents_and_figures(shared, backend, name, monkeypatch, cli):
    monkeypatch.setattr(api, "open_model", lambda *_, say: contextlib.nullcontext(backend))
    protocol = read_json(shared / "reference/lm-eval/summary.json")["files"][f"{name}.jsonl"]
    expected, task = read_jsonl(shared / f"reference/lm-eval/{name}.jsonl"), protocol["task"]
    options = {"limit": len(expected), "chat": protocol["apply_chat_template"], "shots": protocol["num_fewshot"]}
    if task == "wikitext":
        options["window"] = protocol["max_length"]
    vlmeval.evaluate(MODEL, task, out="run", data_root=shared / "data/hub", **options)
    for theirs, ours in zip(expected, read_jsonl(f"run/samples/{task}.jsonl"), strict=True):
        assert ours["prompt"] == theirs.get("context", theirs.get("text"))
        if task == "gsm8k":
            assert ours["response"] == theirs["generation"]
        elif task == "wikitext":
            assert ours["loglikelihoods"] == pytest.approx([theirs["loglikelihood"]], rel=1e-5)
        else:
            # A float32 softmax rounds differently with AVX2 and AVX-512, and that adds up over a long choice.
            assert ours["loglikelihoods"] == pytest.approx(theirs["loglikelihoods"], abs=1e-3, rel=1e-5)
    exported = export(cli)["results"][task]
    for key, value in protocol["results"].items():
        if "perplexity_stderr" not in key and value != "N/A":  # Theirs is a bootstrap, and ours a jackknife.
            assert exported[key] == pytest.approx(value, rel=1e-4), key


@pytest.mark.downloads
def test_a_group_is_weighted_by_size(shared, backend, monkeypatch, tmp_path, cli):
    monkeypatch.setattr(api, "open_model", lambda *_, say: contextlib.nullcontext(backend))
    copy = tmp_path / "data/ceval/ceval-exam"
    copy.mkdir(parents=True)
    for subject in ("computer_network", "college_economics"):
        (copy / subject).symlink_to(shared / "data/hub/ceval/ceval-exam" / subject)
    vlmeval.evaluate(MODEL, "ceval-valid", out="run", data_root="data", limit=30, chat=False)
    expected = read_json(shared / "reference/lm-eval/summary.json")["groups"]["ceval_pair"]["results"]
    group = export(cli)["groups"]["ceval-valid"]
    assert {key: group[key] for key in expected} == pytest.approx(expected)


@pytest.mark.downloads
def test_gpt2_on_the_first_rows_of_copa_and_blimp(shared):
    expected = {"copa": [-40.6562, -46.2426], "blimp_anaphor_number_agreement": [-36.1023, -40.5281]}
    vlmeval.evaluate("openai-community/gpt2", list(expected), out="run", data_root=shared / "data/hub", limit=1)
    for name, loglikelihoods in expected.items():
        assert read_jsonl(f"run/samples/{name}.jsonl")[0]["loglikelihoods"] == pytest.approx(loglikelihoods, abs=1e-3)


def test_every_whole_split_has_the_size_that_its_task_states(shared):
    for name in ("ceval-valid", "cmmlu", "mmlu", "arc_easy", "arc_challenge", "openbookqa", "piqa", "social_iqa",
                 "lambada_openai", "wikitext", "gsm8k", "humaneval", "mt_bench", "cmmlu-cloze", "sciq", "winogrande",
                 "boolq", "copa", "xcopa_zh", "blimp-mini", "ptb", "ifeval", "mmlu_pro",
                 "mmlu_redux_generative"):  # fmt: skip
        task = harness.task(name)
        assert len(select(task, Settings(data_root=shared / "data/hub")).samples) == task.size, name


@pytest.mark.parametrize(("folder", "name"), [("ceval", "ceval-valid"), ("cmmlu", "cmmlu")])
def test_a_publishers_folder_gives_the_hubs_items(shared, folder, name):
    [task] = catalog.resolve([Path(shared / "data/original" / folder)], Settings())
    published, hub = (
        select(task, Settings(shots=5)),
        select(harness.task(name), Settings(data_root=shared / "data/hub", shots=5)),
    )
    assert task.name == name and published.partial
    assert published.samples == [sample for sample in hub.samples if sample.id in published.examples]
    assert published.examples.items() <= hub.examples.items()
