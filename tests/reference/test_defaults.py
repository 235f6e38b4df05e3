"""Files that once got a wrong number with no options, through the command line."""

import shutil
from pathlib import Path

import pytest

from harness import values
from making import read_json, read_jsonl

VLM, LLM = "minimind3v-shapes/out/sft_vlm_64.pth", "minimind3-dense/out/full_sft_64.pth"


@pytest.fixture
def enter(shared):
    """Copy a case here."""
    return lambda case: shutil.copytree(shared / "cases/defaults" / case, ".", dirs_exist_ok=True)


@pytest.fixture
def run(cli, shared):
    return lambda model, *files: cli("run", shared / "data/minimind" / model, *files, "--out", "run")


def entry(folder="run"):
    [only] = read_json(Path(folder, "results.json"))["tasks"].values()
    return only | {"headline": next(iter(only["metrics"]), "")}


@pytest.mark.parametrize(
    ("case", "files", "share"),
    [
        *((case, "q.jsonl p.jsonl", 1) for case in ("sentence-reply", "sentence-gold", "worked-gold")),
        *((case, "q.jsonl p.jsonl", 1) for case in ("year-then-more", "two-part-answer")),
        *(
            (f"predictions-{fault}", "q.csv p.csv", 1)
            for fault in ("joined-on-wrong-id", "numbered-from-1", "pandas-ids")
        ),
        ("root", "q.jsonl p.jsonl", 0),
        ("match-credits-wrong-label", "colors.jsonl colors_p.jsonl", 0),
        ("match-credits-wrong-label", "zh.jsonl zh_p.jsonl", 0),
        ("lf-pred", "generated_predictions.jsonl", 1),
    ],
)
def test_scored_replies(cli, enter, case, files, share):
    enter(case)
    questions, *replies = files.split()
    assert cli("score", questions, *(f"--predictions={file}" for file in replies), "--out", "run").status == 0
    assert (entry()["headline"], values(entry())["match"], "rouge_l" in entry()["metrics"]) == ("match", share, False)


@pytest.mark.parametrize(
    ("case", "files", "verdict"),
    [
        ("sentences-called-worse", "q.csv p60.csv psent.csv", "better"),
        ("duplicated-rows", "q.jsonl a.jsonl b.jsonl", "no detectable difference"),
    ],
)
def test_verdicts(cli, enter, case, files, verdict):
    enter(case)
    questions, *replies = files.split()
    for out, file in zip("ab", replies, strict=True):
        cli("score", questions, "--predictions", file, "--out", out)
    assert cli("compare", "a", "b", "--out", "both").status == 0
    assert read_json("both/comparison.json")["tasks"]["q"]["pairs"][0]["rows"][0]["verdict"] == verdict


def test_several_letters(cli, enter):
    enter("several-letters")
    cli("score", "q.jsonl", "--predictions", "p.jsonl", "--out", "run")
    assert values(entry())["acc"] == 1


def test_an_edited_rule_is_refused(cli, enter):
    enter("yaml-scorer-changed")
    cli("score", "t.yaml", "--predictions", "p.jsonl", "--out", "a")
    Path("t.yaml").write_bytes(Path("t.yaml").read_bytes().replace(b"ignore_case: false", b"ignore_case: true"))
    cli("score", "t.yaml", "--predictions", "p.jsonl", "--out", "b")
    refused = cli("compare", "a", "b")
    assert refused.status == 2 and "ignore_case" in refused.said


@pytest.mark.parametrize(
    ("case", "model", "file", "items", "headline", "figures"),
    [
        ("label-accuracy", VLM, "q.jsonl", 8, "loss", {"label_accuracy": 0, "token_accuracy": 0.5}),
        ("value-parts", VLM, "q.jsonl", 4, "loss", {"label_accuracy": 1}),
        ("img-tag", VLM, "q.jsonl", 6, "match", {"match": 1}),
        ("paths-from-root", VLM, "data/q.jsonl", 3, "match", {"match": 1}),
        ("paddle-boxes", VLM, "Label.txt", 3, "cer", {}),
        ("unwanted-replies", LLM, "q.jsonl", 2, "loss", {}),
        ("rejected-response", LLM, "q.jsonl", None, "acc", {}),
        ("dpo-ties", LLM, "dpo_same.jsonl", None, "acc", {"acc": 0.5}),
        ("prompts-in-txt", LLM, "prompts.txt", 4, "", {}),
        ("tsv-quote-swallows-rows", LLM, "q.tsv", 30, "match", {}),
        ("mixed-rows", LLM, "q.jsonl", 2, "match", {}),
        ("some-rows-have-choices", LLM, "input.jsonl", None, "match", {}),
    ],
)
def test_files_that_are_run(enter, run, case, model, file, items, headline, figures):
    enter(case)
    assert run(model, file).status == 0
    assert (entry()["n"], entry()["headline"]) == (items or len(read_jsonl(file)), headline)
    assert values(entry()).items() >= figures.items()
    if headline == "cer":
        texts = [text for line in read_jsonl("run/samples/Label.jsonl") for text in line["references"]]
        assert not any("###" in text or "points" in text for text in texts)


@pytest.mark.parametrize(("case", "cause"), [("mark-no-picture", "<image>"), ("video", "video")])
def test_files_that_are_refused(enter, run, case, cause):
    enter(case)
    refused = run(VLM, "q.jsonl")
    assert refused.status == 2 and cause in refused.said and not Path("run").exists()


def test_masked_turns_are_left_out(enter, run):
    enter("masked-turns")
    run(LLM, "masked.jsonl", "plain.jsonl")
    masked, plain = (read_jsonl(f"run/samples/{name}.jsonl") for name in ("masked", "plain"))
    assert all(one["scores"]["tokens"] < other["scores"]["tokens"] for one, other in zip(masked, plain, strict=True))


def test_control_tokens_are_no_bytes(enter, run):
    enter("marks-as-bytes")
    run(LLM, "mm1_text.jsonl", "text_plain.jsonl")
    found = [values(task)["bits_per_byte"] for task in read_json("run/results.json")["tasks"].values()]
    assert found == pytest.approx([5.40, 5.40], abs=0.005)


def test_keywords_inside_the_answer(enter, run):
    enter("keywords-inside-gold")
    assert run(LLM, "input.jsonl").status == 0 and entry()["headline"] == "keywords"


@pytest.mark.parametrize(
    ("case", "file", "references"),
    [
        ("caption-json", "captions.json", ["A red shape."]),
        ("caption-list", "Flickr8k.token.txt", ["A red shape .", "One small red shape ."]),
    ],
)
def test_caption_files(enter, run, monkeypatch, case, file, references):
    monkeypatch.setenv("PATH", "")  # METEOR's Java is slow to start.
    enter(case)
    assert run(VLM, file).status == 0 and entry()["n"] == 3 and "cider" in entry()["metrics"]
    assert read_jsonl(f"run/samples/{Path(file).stem}.jsonl")[1]["references"] == references
