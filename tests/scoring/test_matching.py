"""`match`: the part of a reference that answers, and the rivals that a file shows. All cases are model-written."""

import pytest

from vlmeval.records import Response, Sample
from vlmeval.scoring.matching import MATCH, can_be_matched, with_rivals


def passes(sample, reply):
    return bool(MATCH.score(sample, Response(text=reply)).counts["match"])


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        ("How many plums?", "3 * 4 = <<3*4=12>>12 plums.\n#### 12", "The answer is 12.", "4"),
        ("日本的首都是哪里？", "日本的首都是东京", "东京。", "日本的首都是大阪"),
        ("What colour is a lime?", "It is green.", "A lime is green.", "It is red."),
    ],
)
def test_a_reference_is_its_answering_part(question, reference, right, wrong):
    sample = Sample("", question, (reference,))
    assert can_be_matched(sample) and passes(sample, right) and not passes(sample, wrong)


def test_a_description_cannot_be_matched():
    assert not can_be_matched(Sample("", "Describe it.", ("A man rides a brown horse along the beach.",)))


def test_a_list_of_all_labels_is_no_answer():
    sample = with_rivals([Sample("", "Which pet?", (pet,)) for pet in ("cat", "dog") * 3])[0]
    assert passes(sample, "A cat.") and not passes(sample, "It shows a dog and a cat.")
