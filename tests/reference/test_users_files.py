"""The trainers' own losses, and the shapes of files that MiniMind's forks keep."""

import json

import pytest
import torch
import transformers

import vlmeval
from vlmeval import catalog
from vlmeval.scoring.file_metrics import DEFAULT
from vlmeval.settings import Settings

from harness import one, values
from making import read_json, read_jsonl


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("name", ["pretrain.jsonl", "sft.jsonl", "dpo.jsonl", "vlm.parquet"])
def test_the_trainers_figures(shared, name, plain):
    folder = shared / "data/minimind/training-files"
    expected = read_json(folder / "expected.json")[name]
    results = vlmeval.evaluate(folder.parent / expected["weights"], folder / name, out="run", plain=plain)
    [(task, entry)] = results.tasks.items()
    assert entry["execution"]["path"].startswith("plain") == plain
    for row, line in zip(expected["rows"], read_jsonl(f"run/samples/{task}.jsonl"), strict=True):
        if "nll" in row:
            assert (-line["loglikelihoods"][0], line["scores"]["tokens"]) == pytest.approx(
                (row["nll"], row["tokens"]), abs=2e-3
            )
        else:
            found = [*line["loglikelihoods"], line["scores"]["chosen_tokens"], line["scores"]["rejected_tokens"]]
            assert found == pytest.approx(
                [row[key] for key in ("chosen", "rejected", "chosen_tokens", "rejected_tokens")], abs=2e-3
            )
    headline = "margin" if "margin" in expected else "loss"
    assert values(entry)[headline] == pytest.approx(expected[headline], abs=2e-4)


def test_an_export_has_its_checkpoints_loss(shared):
    folder = shared / "data/minimind"
    found = vlmeval.evaluate(folder / "minimind3-dense/export-qwen3", folder / "training-files/sft.jsonl").flat()
    assert found["sft/loss"] == pytest.approx(
        read_json(folder / "training-files/expected.json")["sft.jsonl"]["loss"], abs=2e-3
    )


@pytest.mark.downloads
def test_smollm2_has_a_plain_masked_cross_entropy(shared):
    name, file = "HuggingFaceTB/SmolLM2-135M-Instruct", shared / "data/minimind/training-files/sft.jsonl"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    header = tokenizer.encode("<|im_start|>assistant\n")
    vlmeval.evaluate(name, file, out="run")
    for row, line in zip(read_jsonl(file), read_jsonl("run/samples/sft.jsonl"), strict=True):
        ids = tokenizer.encode(tokenizer.apply_chat_template(row["conversations"], tokenize=False))
        labels, inside = [], False
        for at, token in enumerate(ids):
            inside = inside or ids[max(at - len(header), 0) : at] == header
            labels.append(token if inside else -100)
            inside = inside and token != tokenizer.eos_token_id
        with torch.no_grad():
            loss = network(torch.tensor([ids]), labels=torch.tensor([labels])).loss.item()
        assert -line["scores"]["loglikelihood"] / line["scores"]["tokens"] == pytest.approx(loss, abs=1e-4)
        assert line["scores"]["tokens"] == sum(label >= 0 for label in labels)


def read(shared, case, **options):
    [file] = (shared / "cases/files" / case).glob("input.*")
    [task] = catalog.resolve([file], Settings(**options))
    return task, list(zip(task.samples(), read_json(file.with_name("expected.json"))["items"], strict=True))


def context(sample):
    turns = sample.conversation.turns if sample.conversation else ()
    return [{"role": turn.role, "content": turn.text} for turn in turns] or [{"role": "user", "content": sample.prompt}]


CASES = {
    **dict.fromkeys(
        ["alpaca", "chat-conversations", "chat-messages", "chat-one-row"], ({"method": "generate"}, DEFAULT)
    ),
    **dict.fromkeys(["labels", "text-and-label"], ({"method": "rank"}, "acc_norm")),
    **dict.fromkeys(["preference-flat", "preference-turns"], ({}, "preference")),
    "chat-tools-gt": ({}, "all_keywords"),
    "chat-with-answer": ({}, DEFAULT),
    "choices-with-own-prompt": ({"columns": {"conversations": "conversations"}}, "choice"),
    "json-gold": ({}, "json"),
    "keywords": ({}, "keywords"),
    "prompts-only": ({}, "none"),
    "query-gold": ({}, "acc_norm"),
    "with-documents": ({"prompt": "{documents}\n{question}"}, DEFAULT),
}


@pytest.mark.parametrize("case", CASES)
def test_a_forks_file_is_read_as_expected(shared, case):
    assert {folder.name for folder in (shared / "cases/files").iterdir()} == CASES.keys()
    options, scorer = CASES[case]
    task, items = read(shared, case, **options)
    assert task.scorer.name == scorer
    for at, (sample, expected) in enumerate(items):
        readers = {
            "prompt": lambda s: s.prompt,
            "context": context,
            "reference": lambda s: s.references[0],
            "reference_object": lambda s: json.loads(s.references[0]),
            "all_of": lambda s: list(s.references),
            "choices": lambda s: list(s.choices),
            "gold": lambda s: s.choices[s.gold],
            "tools": lambda s: json.loads(s.conversation.tools),
            "chosen": lambda s: s.conversation.endings[0][0].text,
            "rejected": lambda s: s.conversation.endings[1][0].text,
            "pictures": lambda s: len(s.pictures),
        }
        for key, value in expected.items():
            if key == "loss_on":
                turns = read(shared, case)[1][at][0].conversation.turns
                assert [turn.text for turn in turns if turn.role == "assistant"] == value
            elif key == "prompt_contains":
                assert all(part in sample.prompt for part in value)
            elif key == "score":
                assert one(task.scorer, expected["reply"], *sample.references)["keywords"] == value
            elif key != "reply":
                assert readers[key](sample) == value, key


@pytest.mark.parametrize("file", ["img.csv", "embedded.xlsx"])
def test_a_sheets_pictures_are_shown(shared, file):
    model = shared / "data/minimind/minimind3v-shapes/out/sft_vlm_64.pth"
    assert list(vlmeval.evaluate(model, shared / "cases/faults/no-pictures" / file).flat().values()) == [1, 1]


@pytest.mark.parametrize(("case", "file"), [("answer-list", "q.csv"), ("xlsx-shown", "q.xlsx")])
def test_a_cell_is_read_as_the_user_sees_it(shared, cli, case, file):
    folder = shared / "cases/faults" / case
    cli("score", folder / file, "--predictions", folder / "p.csv", "--out", "run")
    assert values(read_json("run/results.json")["tasks"]["q"]) == {"exact_match": 1, "match": 1}
