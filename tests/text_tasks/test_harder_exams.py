"""MMLU-Pro, MMLU-Redux, SuperGPQA and GPQA, on rows written here."""

from collections import Counter
from pathlib import Path

import pytest

import vlmeval
from vlmeval.runs.selection import select
from vlmeval.settings import Settings

import making
from harness import figures, task

PRO = {"question_id": 1, "question": "1 + 2?", "options": ["one ", "two", "three"], "answer": "C"}
PRO |= {"category": "computer science", "cot_content": "A: Let's think step by step. Add. The answer is (C)."}
REDUX = {"question": " 1 + 2? ", "choices": ["one", "two", "three", "four"], "answer": 2, "error_type": "ok"}
SUPER = {"uuid": "u", "question": "1 + 2?", "options": ["one", "two", "three"], "answer_letter": "C"}
SUPER |= {"discipline": "Science", "difficulty": "easy", "field": "Mathematics"}
WORKING = "".join(f"We carry x{n} to the other side. " for n in range(10))


def first_prompt(llm, name, rows, examples=(), **options):
    first, *others = task(name).sources
    making.copy_of(Path("data"), first, rows)
    for source in others:
        making.copy_of(Path("data"), source, [REDUX | {"error_type": "no_correct_answer"}])
    if examples:
        making.copy_of(Path("data"), task(name).shots.sources[0], examples)
    assert vlmeval.evaluate(llm, name, data_root="data", out="run", chat=False, max_new_tokens=1, **options).ok
    [line] = making.read_jsonl(f"run/samples/{name}.jsonl")
    return line["prompt"]


def test_mmlu_pro_shows_reasoning_from_the_same_subject(llm):
    asked = "Question:\n1 + 2?\nOptions:\nA. one\nB. two\nC. three\nAnswer: Let's think step by step."
    examples = [PRO | {"question_id": 2, "category": "law", "question": "Is it legal?"}, PRO | {"question_id": 3}]
    assert first_prompt(llm, "mmlu_pro", [PRO], examples, shots=1) == (
        "The following are multiple choice questions (with answers) about computer science. Think step by step and "
        'then finish your answer with "the answer is (X)" where X is the correct letter choice.\n'
        f"{asked} Add. The answer is (C).\n\n{asked}"
    )


def test_mmlu_redux_asks_only_the_faultless_questions(llm):
    assert first_prompt(llm, "mmlu_redux_generative", [REDUX | {"error_type": "wrong_groundtruth"}, REDUX]) == (
        "The following are multiple choice questions (with answers) about abstract algebra.\n\n"
        "1 + 2?\nA. one\nB. two\nC. three\nD. four\n"
        "Please respond with the correct letter (A, B, C or D) without any additional comments, "
        "only the correct letter:"
    )


def test_supergpqa_has_its_authors_prompt(llm):
    prompt = first_prompt(llm, "supergpqa", [SUPER])
    assert prompt.startswith("Answer the following multiple choice question. There is only one correct answer. The")
    assert prompt.endswith("G, H, I, or J.\n\n1 + 2?\nA) one\nB) two\nC) three\n")


@pytest.mark.parametrize(
    ("name", "reply", "published", "ours"),
    [
        ("mmlu_pro", "So the answer is (C).", 1, 1),
        ("mmlu_pro", "Answer: C", 0, 1),
        ("mmlu_pro", "The answer is Cheese.", 1, 0),
        ("mmlu_pro", "The answer is (B).", 0, 0),
        ("mmlu_redux_generative", " C", 1, 1),
        ("mmlu_redux_generative", "Answer: C", 0, 1),
        ("mmlu_redux_generative", "Could be anything.", 1, 0),
        ("supergpqa", "It is not two.\nAnswer: $\\boxed{C}$", 1, 1),
        ("supergpqa", "answer: c", 0, 1),
        ("supergpqa", "The answer is three.", 1, 1),
        ("supergpqa", "C or B, I cannot tell.", 1, 0),
        ("supergpqa", "", 0, 0),
        ("supergpqa", "The terms are three. " + WORKING, 0, 0),
        ("supergpqa", WORKING + "So the sum is three.", 0, 1),
        ("mmlu_pro", "The terms are three. " + WORKING, 0, 0),
        ("mmlu_pro", "The sum is (C). " + WORKING, 0, 1),
    ],
)
def test_our_reading_stands_beside_the_published_one(name, reply, published, ours):
    row, metric = {
        "mmlu_pro": (PRO, "exact_match,custom-extract"),
        "mmlu_redux_generative": (REDUX, "exact_match,default"),
        "supergpqa": (SUPER, "official_acc"),
    }[name]
    others = [[]] * (len(task(name).sources) - 1)
    found = figures(task(name).scorer, list(task(name).samples([row], *others)), [reply])
    assert (found[metric], found["acc" if name == "supergpqa" else "match"]) == (published, ours)
    assert next(iter(found)) == ("acc" if name == "supergpqa" else "match")


def test_right_replies_that_the_published_rule_misreads_are_not_called_a_habit(cli):
    rows = [REDUX | {"question": f"Q{n}?", "answer": n % 4} for n in range(40)]
    first, *others = task("mmlu_redux_generative").sources
    making.copy_of(Path("data"), first, rows)
    for source in others:
        making.copy_of(Path("data"), source, [REDUX | {"error_type": "no_correct_answer"}])
    replies = [{"id": f"abstract_algebra/{n}", "prediction": f"Answer: {'ABCD'[n % 4]}"} for n in range(40)]
    making.jsonl(Path("p.jsonl"), replies)
    said = cli("score", "mmlu_redux_generative", "--predictions", "p.jsonl", "--data-root", "data", "--out", "run").said
    assert "exact_match,default 25.0%" in said and "match 100.0%" in said
    assert "It beats a rule that knows nothing" in said and "nearly constant" not in said


def gpqa_rows(count):
    wrong = {f"Incorrect Answer {n}": f"quark{n}" for n in (1, 2, 3)}
    return [{"Question": f"Which lepton {n}?", "Correct Answer": " muon  pair ", **wrong} for n in range(count)]


def test_gpqas_order_of_options_depends_on_the_question_alone():
    rows = gpqa_rows(400)
    samples = list(task("gpqa_main").samples(rows))
    assert [sample.prompt for sample in task("gpqa_diamond").samples(rows[::-1])] == [s.prompt for s in samples[::-1]]
    assert all(f"\n{sample.answers[0]} muon pair\n" in sample.prompt for sample in samples)
    assert min(Counter(sample.gold for sample in samples).values()) > 70
    assert samples[0].prompt.startswith("What is the correct answer to this question:Which lepton 0?\nChoices:\n(A) ")


def test_no_report_holds_gpqas_text(cli, llm, tmp_path):
    root = making.copy_of(tmp_path / "data", task("gpqa_main").sources[0], gpqa_rows(24))
    other = making.clone(tmp_path / "other", making.minimind_weights(seed=3))
    for model, out in ((llm, "a"), (other, "b")):
        assert cli("run", model, "gpqa_main", making.choice_questions(tmp_path), "--data-root", root, "--out", out).out
    assert cli("compare", "a", "b", "--out", "both").status == 0
    assert making.read_json("both/comparison.json")["tasks"]["gpqa_main"]["pairs"][0]["flips"]
    shared = [file for file in (*Path("a").iterdir(), *Path("both").iterdir()) if file.is_file()]
    assert [file.name for file in shared if b"lepton" in file.read_bytes() or b"muon" in file.read_bytes()] == []
    assert "What is 1 + 1?" in Path("a/report.html").read_text(encoding="utf-8")
    assert len(select(task("gpqa_main"), Settings(data_root=root)).samples) == 24
