"""Real replies, with what each says."""

import pytest

from vlmeval import Response, Sample
from vlmeval.scoring.extraction.letters import read_choice
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.yes_no import read_yes_no
from vlmeval.scoring.matching import MATCH, can_be_matched, with_rivals

from harness import one
from making import read_jsonl


def read(kind, row):
    if kind == "choice":
        return read_choice(row["reply"], row["options"]).answer
    return {"yes_no": read_yes_no, "number": read_number}[kind](row["reply"], row["question"]).answer


def test_the_known_cases(shared):
    for row in read_jsonl(shared / "cases/replies.jsonl"):
        if row["kind"] == "mark":
            found = one(row["metric"], row["reply"], row["answer"], prompt=row["question"])
            assert found[row["metric"]] == row["mark"], row
        else:
            assert read(row["kind"], row) in (row["reading"], row.get("also", row["reading"])), row


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("gaokao-choice", "choice"),
        ("halluqa-yes-no", "yes_no"),
        ("mathvista-choice", "choice"),
        ("mathvista-count", "number"),
        ("mmmu-pro-choice", "choice"),
    ],
)
def test_few_are_unread_and_hardly_any_misread(shared, name, kind):
    rows = read_jsonl(shared / f"data/original/real-replies/{name}.jsonl")
    answers = [read(kind, row) for row in rows]
    misread = sum(answer not in (None, str(row["reading"])) for answer, row in zip(answers, rows, strict=True))
    assert answers.count(None) <= 0.05 * len(rows) and misread <= 0.005 * len(rows)


def test_match_passes_no_wrong_short_answer_and_fails_few_right_ones(shared):
    rows = read_jsonl(shared / "data/original/real-replies/short-answers.jsonl")
    answers = [[row["answer"]] if isinstance(row["answer"], str) else row["answer"] for row in rows]
    samples = with_rivals([Sample("", row["question"], tuple(own)) for row, own in zip(rows, answers, strict=True)])
    passed_wrong = failed_right = 0
    for row, sample in zip(rows, samples, strict=True):
        passed = MATCH.score(sample, Response(text=row["reply"])).counts["match"]
        passed_wrong += passed and not row["right"]
        failed_right += row["right"] and not (passed and can_be_matched(sample))
    assert passed_wrong == 0 and failed_right <= 11
