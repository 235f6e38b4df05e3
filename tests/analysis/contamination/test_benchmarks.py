"""A corpus holds a benchmark's text as its authors wrote it, and not as it is posed."""

from pathlib import Path

import pytest

import making
from harness import task

QUESTIONS = ["Which lepton is heaviest?", "Which quark came last?"]
LETTERED = {"options": ["one", "two"], "answer": "A", "answer_letter": "A", "category": "law"}
LETTERED |= {"discipline": "Science", "difficulty": "easy", "field": "Physics"}
ROWS = {
    "gpqa_main": lambda text: (
        {"Question": text, "Correct Answer": "a"} | {f"Incorrect Answer {n}": f"b{n}" for n in (1, 2, 3)}
    ),
    "supergpqa": lambda text: {"uuid": text[6:11], "question": text, **LETTERED},
    "leaderboard_mmlu_pro": lambda text: {"question_id": len(text), "question": text, **LETTERED},
    "mmlu_pro": lambda text: {"question_id": len(text), "question": text, "cot_content": "So A.", **LETTERED},
    "winogrande": lambda text: {
        "sentence": f"Which _ {text.split(maxsplit=2)[2]}",
        "option1": "boson",
        "option2": text.split()[1],
        "answer": "2",
    },
    "blimp_wh_island": lambda text: {"sentence_good": text, "sentence_bad": text[::-1], "linguistics_term": "island"},
}


def search(cli, name):
    rows = list(map(ROWS[name], QUESTIONS))
    making.copy_of(Path("data"), task(name).sources[0], rows)
    if name.endswith("mmlu_pro"):
        making.copy_of(Path("data"), task(name).shots.sources[0], [ROWS["mmlu_pro"](f"Is it {n}?") for n in range(5)])
    Path("corpus.txt").write_text(f"They asked: {QUESTIONS[0]} Nobody knew.", encoding="utf-8")
    return cli("contamination", name, "--corpus", "corpus.txt", "--data-root", "data", "--out", "found")


@pytest.mark.parametrize("name", ROWS)
def test_an_item_is_found_without_its_template_or_options(cli, name):
    outcome = search(cli, name)
    assert [item["flagged"] for item in making.read_jsonl("found/contamination.jsonl")] == [True, False], outcome


def test_gpqas_text_is_in_no_output(cli):
    said = search(cli, "gpqa_main").said
    written = "".join(file.read_text(encoding="utf-8") for file in Path("found").glob("contamination.*"))
    assert "corpus.txt:1" in said and "lepton" not in said + written
